/* Huffman decoding of several stretches of a scan at once.
 *
 * Where a symbol starts is known only once the one before it has been looked up, so one stream is a chain of
 * loads that leaves the CPU mostly idle. Stretches that are independent can fill those gaps for each other.
 */
#pragma once

#include "huffman.h"

enum {
    LANES = 4,
    STINT =
        24 * BLOCK, /* The coefficients that a lane decodes between two checks: whole MCUs of any layout. */
    OVERREAD = STINT * LONGEST_SYMBOL / 8 + 16, /* How far beyond the end of its bits a lane may so get. */
};

/* What the tables are made for. It has no padding, so it can be compared as bytes. */
typedef struct {
    CodeBook books[MOST_COMPONENTS][2];
    uint8_t blocks[MOST_COMPONENTS]; /* In an MCU. */
    uint8_t sides[MOST_COMPONENTS];  /* A block keeps its lowest side x side coefficients, row by row. */
} Coding;

typedef struct {
    Coding coding;
    bool is_ready;
    int mcu_length; /* In coefficients of the file. */
    int mcu_size;   /* In coefficients that are kept. */
    /* For each position in a stint: the offset in `tables` of the one to use, and where the value goes. */
    struct {
        uint16_t table, slot;
    } route[STINT + 1];
    HuffmanTable tables[1 + 3 * MOST_COMPONENTS];
} Entropy;

/* Whole MCUs, between two positions that are counted in bits. */
typedef struct {
    size_t start, end;
    int16_t *coefficients; /* DC values are left as differences. */
    int most;              /* It stops after this many MCUs, */
    bool is_counted;       /* and unless it is known to have that many, also on reaching its end. */
    /* What decoding found: */
    bool is_invalid;
    int mcus;
    size_t reached;
} Stretch;

Outcome prepare_entropy(Entropy *entropy, const Coding *coding);

/* `bits` must be readable for OVERREAD bytes beyond the end of every stretch. */
void decode_stretches(const Entropy *entropy, const uint8_t *bits, Stretch *stretches, int count);
