/* From the samples of one MCU of 4:2:0 to its quantised coefficients, which are exactly libjpeg-turbo's. */
#pragma once

#include "jpeg_header.h"

enum { PAIRS = MOST_BLOCKS / 2 };

/* The coefficients of two blocks that lie side by side, so that a row has 16. */
typedef struct {
    _Alignas(VECTOR) uint16_t magnitudes[2 * BLOCK];
    int16_t bits[2 * BLOCK]; /* As a file spells them: the magnitude, inverted for a negative value. */
    uint64_t nonzero[2];     /* For each block, a bit for each coefficient in the order of the file. */
} Terms;

/* For each of their coefficients: what is added, and the two fractions of 2^16 that then multiply it. */
typedef struct {
    _Alignas(VECTOR) uint16_t halves[2 * BLOCK], reciprocals[2 * BLOCK], scales[2 * BLOCK];
} Divisors;

typedef struct {
    Divisors divisors[2];    /* Of two luma blocks, and of the two chroma blocks. */
    int8_t zigzag[4][4][16]; /* Shuffles, to each quarter of a block from each quarter. */
} Quantiser;

/* Declines a quantum of 0. */
Outcome prepare_quantiser(Quantiser *quantiser, const JpegHeader *header);

/* Fill the upper luma, the lower luma and the chroma, from three planes of one stride that hold whole MCUs.
 */
void transform_mcu(const Quantiser *quantiser, const Plane *ycbcr, int row, int column, Terms *terms);
