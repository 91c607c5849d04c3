#include "huffman.h"

#include <string.h>

static const Symbol INVALID = {0};

/* The bit after the code is the value's first, and 0 if that is negative. */
static Symbol symbol_of(int code, int code_length, int meaning, bool is_dc, bool is_negative) {
    int size = meaning & 15, run = meaning >> 4;
    if (size > (is_dc ? 11 : 10)) /* No 8-bit picture has such a coefficient. */
        return INVALID;
    if (!is_dc && !size && run != 15)
        run = END_OF_BLOCK;
    int bias = -(code << size) - (is_negative ? (1 << size) - 1 : 0);
    return (Symbol){(uint8_t)(code_length + size), (uint8_t)run, (uint16_t)bias};
}

/* A code takes all entries that begin with it, if they leave room for the bit after it. */
static void enter(HuffmanTable *table, int code, int length, int meaning) {
    int half = 1 << (QUICK_BITS - length - 1), first = 2 * half * code;
    for (int bit = 0; bit < 2; bit++) {
        Symbol symbol = symbol_of(code, length, meaning, table->is_dc, !bit);
        for (int i = 0; i < half; i++)
            table->quick[first + bit * half + i] = symbol;
    }
    memset(table->code_lengths + first, length, 2 * (size_t)half);
}

Outcome build_table(const CodeBook *book, bool is_dc, HuffmanTable *table) {
    memset(table->quick, 0, sizeof table->quick);
    memcpy(table->meanings, book->symbols, sizeof table->meanings);
    table->is_dc = is_dc;
    for (int length = 1, code = 0, number = 0; length <= 16; length++, code <<= 1) {
        table->offsets[length] = number - code;
        table->limits[length] = code + book->counts[length - 1];
        /* The code of all ones is reserved, which makes it fit for padding. */
        if (table->limits[length] >= 1 << length)
            return DECLINED;
        for (; code < table->limits[length]; code++, number++) {
            if (is_dc && book->symbols[number] > 15)
                return DECLINED;
            if (length < QUICK_BITS)
                enter(table, code, length, book->symbols[number]);
        }
    }
    return DONE;
}

void build_skipping_table(const HuffmanTable *ac, HuffmanTable *table) {
    enum { ALL = (1 << QUICK_BITS) - 1 };
    *table = *ac;
    for (int bits = 0; bits <= ALL; bits++) {
        Symbol *all = &table->quick[bits];
        while (all->length && all->length < QUICK_BITS && all->run != END_OF_BLOCK) {
            /* Zeros stand in for the bits beyond the look-up, so the next code must end before them. */
            int rest = bits << all->length & ALL;
            Symbol next = ac->quick[rest];
            int run = next.run == END_OF_BLOCK ? END_OF_BLOCK : all->run + 1 + next.run;
            bool is_seen = next.length && all->length + ac->code_lengths[rest] <= QUICK_BITS;
            if (!is_seen || (run >= LONGEST_SKIP && run != END_OF_BLOCK))
                break;
            *all = (Symbol){(uint8_t)(all->length + next.length), (uint8_t)run, 0};
        }
    }
}

Symbol long_symbol(const HuffmanTable *table, int32_t bits) {
    for (int length = QUICK_BITS - 1; length <= 16; length++) {
        int code = bits >> (17 - length);
        if (code >= table->limits[length])
            continue;
        if (length < QUICK_BITS) /* a short code, of an invalid symbol */
            break;
        bool is_negative = !(bits >> (16 - length) & 1);
        return symbol_of(code, length, table->meanings[code + table->offsets[length]], table->is_dc,
                         is_negative);
    }
    return INVALID;
}
