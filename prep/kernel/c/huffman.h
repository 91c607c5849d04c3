/* Huffman tables in which one look-up tells all that the decoder must do. */
#pragma once

#include "jpeg_header.h"

enum { QUICK_BITS = 11, END_OF_BLOCK = 63, LONGEST_SYMBOL = 16 + 11, LONGEST_SKIP = 16 };

typedef struct {
    uint8_t length; /* The bits of the code and of the value after it. 0 if the code is long or invalid. */
    uint8_t run; /* The zeros before the value. The end of a block is a run that reaches it from anywhere. */
    uint16_t mask; /* Covers the bits of the value. */
} Symbol;

typedef struct {
    Symbol quick[1 << QUICK_BITS]; /* By the next bits of the stream. */
    /* For longer codes: those of a length lie below its limit, and find their symbols by its offset. */
    int32_t limits[17], offsets[17];
    Symbol symbols[256];
} HuffmanTable;

Outcome build_table(const CodeBook *book, bool is_dc, HuffmanTable *table);

/* A table for coefficients that nobody wants. A look-up passes as many symbols as it can see, with no value.
 * It advances by at most LONGEST_SKIP or ends the block, so it must not be used nearer to a block's end. */
void build_skipping_table(const HuffmanTable *ac, HuffmanTable *table);

/* The symbol that these 16 bits begin with, if its code is too long for `quick`. */
Symbol long_symbol(const HuffmanTable *table, int32_t bits);
