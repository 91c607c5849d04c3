/* From a block's coefficients to its pixels, at full or reduced size. */
#pragma once

#include "jpeg_header.h"

typedef struct {
    const int16_t *coefficients, *quantum;
    uint8_t *pixels;
    int stride;
    /* In place of the first coefficient, which is a difference. Stored there, it would stall the wider load
     * that follows. */
    int16_t dc;
} Block;

/* Two whole blocks, with exactly the pixels of libjpeg-turbo's accurate integer transform. */
void invert_pair(const Block *first, const Block *second);

/* What multiplies the `side` squared lowest coefficients in `invert_reduced`. `side` is 1, 2 or 4. */
void reduced_factors(const int16_t *quantum, int side, float *factors);

/* `side` squared pixels, each nearly the mean of those that it stands for. */
void invert_reduced(const int16_t *coefficients, int16_t dc, const float *factors, int side, uint8_t *pixels,
                    int stride);
