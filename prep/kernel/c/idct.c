#include "idct.h"

#include <math.h>
#include <string.h>

#include "dct.h"

/* Down all columns at once. */
ALWAYS_INLINE void invert_columns(__m256i *rows, int shift) {
    __m256i half = _mm256_set1_epi32(1 << (shift - 1));
    Wide rounding = {half, half}, pairs04 = paired(rows[0], rows[4]), turned[2], odd[4];
    Wide sum = plus(weighed(pairs04, 1 << CONSTANT_BITS, 1 << CONSTANT_BITS), rounding);
    Wide difference = plus(weighed(pairs04, 1 << CONSTANT_BITS, -(1 << CONSTANT_BITS)), rounding);
    rotate_even(rows[2], rows[6], turned);
    Wide even[4] = {plus(sum, turned[0]), plus(difference, turned[1]), minus(difference, turned[1]),
                    minus(sum, turned[0])};
    rotate_odd(rows[1], rows[3], rows[5], rows[7], odd);
    for (int i = 0; i < 4; i++) {
        rows[i] = narrowed(plus(even[i], odd[i]), shift);
        rows[7 - i] = narrowed(minus(even[i], odd[i]), shift);
    }
}

ALWAYS_INLINE __m256i row_of_both(const int16_t *first, const int16_t *second, int row) {
    return load_halves(first + 8 * row, second + 8 * row);
}

ALWAYS_INLINE void store_two_rows(__m128i bytes, const Block *block, int row) {
    uint64_t both[2];
    memcpy(both, &bytes, sizeof both);
    memcpy(block->pixels + row * block->stride, both, 8);
    memcpy(block->pixels + (row + 1) * block->stride, both + 1, 8);
}

void invert_pair(const Block *first, const Block *second) {
    Block a = *first, b = *second; /* Copies, which the stores of bytes cannot be suspected of changing. */
    __m256i rows[8];
    for (int i = 0; i < 8; i++)
        rows[i] = row_of_both(a.coefficients, b.coefficients, i);
    rows[0] = _mm256_blend_epi16(rows[0], _mm256_setr_epi64x(a.dc, 0, b.dc, 0), 1);
    for (int i = 0; i < 8; i++)
        rows[i] = _mm256_mullo_epi16(rows[i], row_of_both(a.quantum, b.quantum, i));
    invert_columns(rows, CONSTANT_BITS - EXTRA_BITS);
    transpose(rows);
    invert_columns(rows, CONSTANT_BITS + EXTRA_BITS + 3);
    transpose(rows);
    for (int i = 0; i < 8; i += 2) {
        /* Clipping to signed bytes and turning over their top bit adds the 128 that the encoder took off. */
        __m256i bytes = _mm256_xor_si256(_mm256_packs_epi16(rows[i], rows[i + 1]), _mm256_set1_epi8(-128));
        store_two_rows(_mm256_castsi256_si128(bytes), &a, i);
        store_two_rows(_mm256_extracti128_si256(bytes, 1), &b, i);
    }
}

/* The mean of a cosine over a cell of pixels is its value at the cell's centre, times this. */
static double cell_gain(int frequency, int side) {
    double angle = M_PI * frequency / 16, cell = 8.0 / side;
    return frequency ? sin(angle * cell) / (cell * sin(angle)) : 1;
}

void reduced_factors(const int16_t *quantum, int side, float *factors) {
    double scales[4];
    for (int i = 0; i < side;
         i++) /* with the 1/sqrt(2) of frequency 0, or of the one whose cosines all are that */
        scales[i] = cell_gain(i, side) * (i == 0 || 2 * i == side ? M_SQRT1_2 : 1) / 2;
    for (int row = 0; row < side; row++)
        for (int column = 0; column < side; column++)
            factors[row * side + column] = (float)(quantum[8 * row + column] * scales[row] * scales[column]);
}

/* A transform of four points, down all columns at once. */
ALWAYS_INLINE void invert_four(__m128 *rows) {
    const float near = 0.92387953f, far = 0.38268343f; /* cos(pi/8), cos(3pi/8) */
    __m128 sum = rows[0] + rows[2], difference = rows[0] - rows[2];
    __m128 outer = near * rows[1] + far * rows[3], inner = far * rows[1] - near * rows[3];
    rows[0] = sum + outer, rows[1] = difference + inner, rows[2] = difference - inner, rows[3] = sum - outer;
}

ALWAYS_INLINE __m128 scaled_four(const int16_t *coefficients, const float *factors) {
    return _mm_cvtepi32_ps(_mm_cvtepi16_epi32(_mm_loadl_epi64((const __m128i *)coefficients))) *
           _mm_loadu_ps(factors);
}

ALWAYS_INLINE __m128 first_four(const int16_t *coefficients, int16_t dc, const float *factors) {
    return _mm_move_ss(scaled_four(coefficients, factors), _mm_set_ss((float)dc * factors[0]));
}

/* Sixteen values as pixels. */
ALWAYS_INLINE void to_pixels(const __m128 *rows, uint8_t *pixels) {
    __m128i upper = _mm_packs_epi32(_mm_cvtps_epi32(rows[0]), _mm_cvtps_epi32(rows[1]));
    __m128i lower = _mm_packs_epi32(_mm_cvtps_epi32(rows[2]), _mm_cvtps_epi32(rows[3]));
    _mm_storeu_si128((__m128i *)pixels, _mm_xor_si128(_mm_packs_epi16(upper, lower), _mm_set1_epi8(-128)));
}

void invert_reduced(const int16_t *coefficients, int16_t dc, const float *factors, int side, uint8_t *pixels,
                    int stride) {
    uint8_t found[16];
    if (side == 4) {
        __m128 rows[4] = {first_four(coefficients, dc, factors)};
        for (int i = 1; i < 4; i++)
            rows[i] = scaled_four(coefficients + 4 * i, factors + 4 * i);
        for (int pass = 0; pass < 2; pass++) {
            invert_four(rows);
            _MM_TRANSPOSE4_PS(rows[0], rows[1], rows[2], rows[3]);
        }
        to_pixels(rows, found);
        for (int i = 0; i < 4; i++)
            memcpy(pixels + i * stride, found + 4 * i, 4);
    } else if (side == 2) { /* Sums and differences: first of the columns, and then of the rows. */
        __m128 values = first_four(coefficients, dc, factors);
        values = _mm_moveldup_ps(values) + _mm_movehdup_ps(values) * _mm_setr_ps(1, -1, 1, -1);
        values = _mm_movelh_ps(values, values) + _mm_movehl_ps(values, values) * _mm_setr_ps(1, 1, -1, -1);
        to_pixels((__m128[]){values, values, values, values}, found);
        memcpy(pixels, found, 2);
        memcpy(pixels + stride, found + 2, 2);
    } else {
        int value = _mm_cvtss_si32(_mm_set_ss((float)dc * factors[0])) + 128;
        *pixels = (uint8_t)CLAMP(value, 0, 255);
    }
}
