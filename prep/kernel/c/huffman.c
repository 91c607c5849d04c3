#include "huffman.h"

#include <string.h>

static const Symbol INVALID = {0};

static Symbol symbol_of(int code_length, int value, bool is_dc) {
    int size = value & 15, run = value >> 4;
    if (size > (is_dc ? 11 : 10)) /* No 8-bit picture has such a coefficient. */
        return INVALID;
    if (!is_dc && !size && run != 15)
        run = END_OF_BLOCK;
    return (Symbol){(uint8_t)(code_length + size), (uint8_t)run, (uint16_t)((1 << size) - 1)};
}

Outcome build_table(const CodeBook *book, bool is_dc, HuffmanTable *table) {
    int code = 0, number = 0, filled = 0;
    for (int length = 1; length <= 16; length++, code <<= 1) {
        int count = book->counts[length - 1];
        if (code + count >=
            1 << length) /* The code of all ones is reserved, which makes it fit for padding. */
            return DECLINED;
        table->offsets[length] = number - code;
        table->limits[length] = code += count;
        for (; count; count--, number++) {
            if (is_dc && book->symbols[number] > 15)
                return DECLINED;
            Symbol symbol = table->symbols[number] = symbol_of(length, book->symbols[number], is_dc);
            /* Codes count up, so each takes the next stretch of entries: all that begin with it. */
            for (int stop = length > QUICK_BITS ? 0 : filled + (1 << (QUICK_BITS - length)); filled < stop;)
                table->quick[filled++] = symbol;
        }
    }
    memset(table->quick + filled, 0, sizeof table->quick - (size_t)filled * sizeof(Symbol));
    return DONE;
}

void build_skipping_table(const HuffmanTable *ac, HuffmanTable *table) {
    enum { ALL = (1 << QUICK_BITS) - 1 };
    *table = *ac;
    for (int bits = 0; bits <= ALL; bits++) {
        Symbol *all = &table->quick[bits];
        all->mask = 0;
        while (all->length && all->length < QUICK_BITS && all->run != END_OF_BLOCK) {
            /* Zeros stand in for the bits beyond the look-up, so the next code must end before them. */
            Symbol next = ac->quick[bits << all->length & ALL];
            int run = next.run == END_OF_BLOCK ? END_OF_BLOCK : all->run + 1 + next.run;
            bool is_seen =
                next.length && all->length + next.length - __builtin_popcount(next.mask) <= QUICK_BITS;
            if (!is_seen || (run >= LONGEST_SKIP && run != END_OF_BLOCK))
                break;
            *all = (Symbol){(uint8_t)(all->length + next.length), (uint8_t)run, 0};
        }
    }
}

Symbol long_symbol(const HuffmanTable *table, int32_t bits) {
    if (bits >> (16 - QUICK_BITS) < table->limits[QUICK_BITS]) /* a short code, of an invalid symbol */
        return INVALID;
    for (int length = QUICK_BITS + 1; length <= 16; length++)
        if (bits >> (16 - length) < table->limits[length])
            return table->symbols[(bits >> (16 - length)) + table->offsets[length]];
    return INVALID;
}
