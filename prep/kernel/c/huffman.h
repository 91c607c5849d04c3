/* Huffman tables in which one look-up tells all that the decoder must do. */
#pragma once

#include "jpeg_header.h"

enum { QUICK_BITS = 11, END_OF_BLOCK = 63, LONGEST_SYMBOL = 16 + 11, LONGEST_SKIP = 16 };

typedef struct {
    uint8_t length; /* The bits of the code and of the value after it. 0 if the code is long or invalid. */
    uint8_t run; /* The zeros before the value. The end of a block is a run that reaches it from anywhere. */
    uint16_t bias; /* Added to all those bits, it takes the code away and gives the value its sign. */
} Symbol;

typedef struct {
    Symbol quick[1 << QUICK_BITS]; /* By the next bits of the stream. */
    /* For longer codes: those of a length lie below its limit, and find their symbols by its offset. */
    int32_t limits[17], offsets[17];
    uint8_t meanings[256]; /* The file's: a run and a size. */
    bool is_dc;
    uint8_t code_lengths[1 << QUICK_BITS]; /* Of the quick entries. */
} HuffmanTable;

Outcome build_table(const CodeBook *book, bool is_dc, HuffmanTable *table);

/* A table for coefficients that nobody wants. A look-up passes as many symbols as it can see, with no value.
 * It advances by at most LONGEST_SKIP or ends the block, so it must not be used nearer to a block's end. */
void build_skipping_table(const HuffmanTable *ac, HuffmanTable *table);

/* The symbol that these 17 bits begin with, if `quick` does not have it. */
Symbol long_symbol(const HuffmanTable *table, int32_t bits);
