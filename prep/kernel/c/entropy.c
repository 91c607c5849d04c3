#include "entropy.h"

#include <string.h>

/* Table 0 has no valid entry and stands at the end of the route. So the one test for a long code also notices
 * that a stint is over. */
enum { STOP_TABLE = 0, TABLE_UNIT = sizeof(Symbol) };
_Static_assert(sizeof(((Entropy *)0)->tables) / TABLE_UNIT <= UINT16_MAX, "An offset must fit the route.");

static uint16_t offset_of(int table) { return (uint16_t)((size_t)table * sizeof(HuffmanTable) / TABLE_UNIT); }

/* The table, and with `side` the place, of each coefficient of one block whose kept ones start at `first`. */
static void route_block(Entropy *entropy, int position, int dc_table, int side, int first, int unwanted) {
    int last_kept = 0;
    for (int i = 0; i < BLOCK; i++) {
        int row = ZIGZAG[i] / 8, column = ZIGZAG[i] % 8;
        bool is_kept = row < side && column < side;
        entropy->route[position + i].slot = (uint16_t)(is_kept ? first + row * side + column : unwanted);
        last_kept = is_kept ? i : last_kept;
    }
    for (int i = 0; i < BLOCK; i++) {
        bool may_skip = last_kept < i && i + LONGEST_SKIP < BLOCK;
        entropy->route[position + i].table = offset_of(dc_table + (i > 0) + may_skip);
    }
}

Outcome prepare_entropy(Entropy *entropy, const Coding *coding) {
    if (entropy->is_ready && !memcmp(&entropy->coding, coding, sizeof *coding))
        return DONE; /* The images of a dataset mostly share their tables. */
    entropy->is_ready = false;
    entropy->coding = *coding;
    entropy->mcu_length = entropy->mcu_size = 0;
    int dc_tables[MOST_COMPONENTS] = {0};
    for (int i = 0; i < MOST_COMPONENTS && coding->blocks[i]; i++) {
        entropy->mcu_length += coding->blocks[i] * BLOCK;
        entropy->mcu_size += coding->blocks[i] * coding->sides[i] * coding->sides[i];
        /* Tables that are alike are shared, to spare the cache. */
        bool is_like_last = i == 2 && !memcmp(coding->books[1], coding->books[2], sizeof coding->books[1]) &&
                            coding->sides[1] == coding->sides[2];
        HuffmanTable *tables = entropy->tables + (dc_tables[i] = 1 + 3 * (i - is_like_last));
        if (is_like_last)
            continue;
        TRY(build_table(&coding->books[i][0], true, tables));
        TRY(build_table(&coding->books[i][1], false, tables + 1));
        if (coding->sides[i] < 8)
            build_skipping_table(tables + 1, tables + 2);
    }
    /* Unwanted values are written too, since that is cheaper than asking: all to one spare slot of their MCU.
     */
    entropy->mcu_size += entropy->mcu_size < entropy->mcu_length;
    for (int position = 0, mcu = 0; position < STINT; mcu += entropy->mcu_size)
        for (int i = 0, first = mcu; i < MOST_COMPONENTS; i++)
            for (int block = 0, side = coding->sides[i]; block < coding->blocks[i]; block++) {
                route_block(entropy, position, dc_tables[i], side, first, mcu + entropy->mcu_size - 1);
                position += BLOCK, first += side * side;
            }
    memset(entropy->tables + STOP_TABLE, 0, sizeof(HuffmanTable));
    entropy->route[STINT].table = offset_of(STOP_TABLE);
    entropy->is_ready = true;
    return DONE;
}

typedef struct {
    size_t bit, position; /* In the scan, and on the route. */
    uintptr_t slots; /* The address of slot 0. A short stint starts further on, so this may lie outside. */
    Stretch *stretch;
} Lane;

/* At least 57 bits from this one on, at the top. Reading afresh each time means that a lane holds no bits. */
ALWAYS_INLINE uint64_t peek(const uint8_t *bits, size_t bit) {
    uint64_t word;
    memcpy(&word, bits + bit / 8, sizeof word);
    return __builtin_bswap64(word) << bit % 8;
}

ALWAYS_INLINE const HuffmanTable *table_at(const Entropy *entropy, size_t position) {
    return (const HuffmanTable *)((const char *)entropy->tables +
                                  (size_t)entropy->route[position].table * TABLE_UNIT);
}

/* There is no branch here: what kind of symbol comes next is nothing that the CPU could predict. */
ALWAYS_INLINE void take(const Entropy *entropy, const Symbol *symbol, uint64_t next, Lane *lane) {
    size_t length = symbol->length, position = lane->position;
    position = MIN(position + symbol->run, position | (BLOCK - 1));
    ((uint16_t *)lane->slots)[entropy->route[position].slot] =
        (uint16_t)((next >> (-length & 63)) + symbol->bias);
    lane->bit += length, lane->position = position + 1;
}

/* Take turns until a lane meets something that is not in its quick table, and return that lane. */
ALWAYS_INLINE Lane *run(const Entropy *entropy, const uint8_t *bits, Lane *lanes, int count) {
    Lane own[LANES]; /* With `count` a constant, these live in registers. */
    int stopped;
    for (int i = 0; i < count; i++)
        own[i] = lanes[i];
    for (;;) {
#pragma GCC unroll 4
        for (int i = 0; i < count; i++) {
            uint64_t next = peek(bits, own[i].bit);
            const Symbol *symbol = &table_at(entropy, own[i].position)->quick[next >> (64 - QUICK_BITS)];
            if (__builtin_expect(!symbol->length, 0)) {
                stopped = i;
                goto stop;
            }
            take(entropy, symbol, next, &own[i]);
        }
    }
stop:
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        lanes[i].bit = own[i].bit, lanes[i].position = own[i].position;
    return lanes + stopped;
}

/* Set the lane to the next MCUs of its stretch. False if the stretch has ended. */
static inline bool next_stint(const Entropy *entropy, const uint8_t *bits, Lane *lane) {
    Stretch *stretch = lane->stretch;
    int per_stint = STINT / entropy->mcu_length, mcus = MIN(stretch->most - stretch->mcus, per_stint);
    stretch->reached = lane->bit;
    if (!mcus || lane->bit >= stretch->end)
        return false;
    if (!stretch->is_counted) {
        size_t left = stretch->end - lane->bit;
        if (left < 8 &&
            !(~peek(bits, lane->bit) >> (64 - left))) /* the ones that fill the scan's last byte */
            return false;
        if (left < STINT * LONGEST_SYMBOL) /* It might pass its end in mid-stint. */
            mcus = 1;
    }
    int16_t *first = stretch->coefficients + (size_t)stretch->mcus * (size_t)entropy->mcu_size;
    memset(first, 0, (size_t)(mcus * entropy->mcu_size) * sizeof *first);
    stretch->mcus += mcus;
    lane->position = (size_t)(STINT - mcus * entropy->mcu_length);
    lane->slots = (uintptr_t)first - (size_t)((per_stint - mcus) * entropy->mcu_size) * sizeof *first;
    return true;
}

/* Take a symbol that is not in the quick table. */
static void take_long(const Entropy *entropy, const uint8_t *bits, Lane *lane) {
    uint64_t next = peek(bits, lane->bit);
    Symbol symbol = long_symbol(table_at(entropy, lane->position), (int32_t)(next >> 47));
    if (!symbol.length) { /* Going on is harmless, and a stretch that starts at a guess has to. */
        lane->stretch->is_invalid = true;
        symbol = (Symbol){1, END_OF_BLOCK, 0};
    }
    take(entropy, &symbol, next, lane);
}

void decode_stretches(const Entropy *entropy, const uint8_t *bits, Stretch *stretches, int count) {
    Lane lanes[LANES];
    int busy = 0;
    for (Stretch *waiting = stretches; busy || waiting < stretches + count;) {
        if (busy < LANES && waiting < stretches + count) {
            waiting->mcus = 0, waiting->is_invalid = false;
            lanes[busy] = (Lane){.bit = waiting->start, .stretch = waiting};
            busy += next_stint(entropy, bits, lanes + busy);
            waiting++;
            continue;
        }
        Lane *lane = busy == 4   ? run(entropy, bits, lanes, 4)
                     : busy == 3 ? run(entropy, bits, lanes, 3)
                     : busy == 2 ? run(entropy, bits, lanes, 2)
                                 : run(entropy, bits, lanes, 1);
        if (lane->position < STINT)
            take_long(entropy, bits, lane);
        else if (!next_stint(entropy, bits, lane))
            *lane = lanes[--busy];
    }
}
