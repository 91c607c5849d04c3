#include "idct.h"

#include <math.h>
#include <string.h>

#include "vectors.h"

/* The transform is that of Loeffler, Ligtenberg and Moschytz, with libjpeg's 13-bit constants and roundings.
 * A register holds one row of two blocks. Its rotations are arranged as a * x + b * y, which is one
 * multiply-add of 16-bit pairs. */
enum { CONSTANT_BITS = 13, EXTRA_BITS = 2 /* kept between the passes */ };
enum { F0_298 = 2446, F0_390 = 3196, F0_541 = 4433, F0_765 = 6270, F0_899 = 7373, F1_175 = 9633 };
enum { F1_501 = 12299, F1_847 = 15137, F1_961 = 16069, F2_053 = 16819, F2_562 = 20995, F3_072 = 25172 };

/* Eight 32-bit values of each block, or 16-bit pairs that are about to become those. */
typedef struct {
    __m256i low, high;
} Wide;

ALWAYS_INLINE Wide paired(__m256i x, __m256i y) {
    return (Wide){_mm256_unpacklo_epi16(x, y), _mm256_unpackhi_epi16(x, y)};
}

ALWAYS_INLINE Wide weighed(Wide pairs, int a, int b) {
    __m256i factors = _mm256_set1_epi32((int)((unsigned)b << 16 | ((unsigned)a & 0xFFFF)));
    return (Wide){_mm256_madd_epi16(pairs.low, factors), _mm256_madd_epi16(pairs.high, factors)};
}

ALWAYS_INLINE Wide plus(Wide a, Wide b) {
    return (Wide){_mm256_add_epi32(a.low, b.low), _mm256_add_epi32(a.high, b.high)};
}

ALWAYS_INLINE Wide minus(Wide a, Wide b) {
    return (Wide){_mm256_sub_epi32(a.low, b.low), _mm256_sub_epi32(a.high, b.high)};
}

ALWAYS_INLINE __m256i narrowed(Wide values, int shift) {
    return _mm256_packs_epi32(_mm256_srai_epi32(values.low, shift), _mm256_srai_epi32(values.high, shift));
}

/* Down all columns at once. */
ALWAYS_INLINE void invert_columns(__m256i *rows, int shift) {
    __m256i half = _mm256_set1_epi32(1 << (shift - 1));
    Wide rounding = {half, half}, pairs04 = paired(rows[0], rows[4]), pairs26 = paired(rows[2], rows[6]);
    Wide sum = plus(weighed(pairs04, 1 << CONSTANT_BITS, 1 << CONSTANT_BITS), rounding);
    Wide difference = plus(weighed(pairs04, 1 << CONSTANT_BITS, -(1 << CONSTANT_BITS)), rounding);
    Wide outer = weighed(pairs26, F0_541 + F0_765, F0_541), inner = weighed(pairs26, F0_541, F0_541 - F1_847);
    Wide even[4] = {plus(sum, outer), plus(difference, inner), minus(difference, inner), minus(sum, outer)};

    Wide sums = paired(_mm256_add_epi16(rows[7], rows[3]), _mm256_add_epi16(rows[5], rows[1]));
    Wide of73 = weighed(sums, F1_175 - F1_961, F1_175), of51 = weighed(sums, F1_175, F1_175 - F0_390);
    Wide pairs71 = paired(rows[7], rows[1]), pairs53 = paired(rows[5], rows[3]);
    Wide odd[4] = {
        plus(weighed(pairs71, -F0_899, F1_501 - F0_899), of51),
        plus(weighed(pairs53, -F2_562, F3_072 - F2_562), of73),
        plus(weighed(pairs53, F2_053 - F2_562, -F2_562), of51),
        plus(weighed(pairs71, F0_298 - F0_899, -F0_899), of73),
    };
    for (int i = 0; i < 4; i++) {
        rows[i] = narrowed(plus(even[i], odd[i]), shift);
        rows[7 - i] = narrowed(minus(even[i], odd[i]), shift);
    }
}

/* Interleaving the first half of the rows with the second, once for each bit of their number, transposes. */
ALWAYS_INLINE void transpose(__m256i *rows) {
    for (int round = 0; round < 3; round++) {
        __m256i mixed[8];
        for (int i = 0; i < 4; i++) {
            mixed[2 * i] = _mm256_unpacklo_epi16(rows[i], rows[i + 4]);
            mixed[2 * i + 1] = _mm256_unpackhi_epi16(rows[i], rows[i + 4]);
        }
        for (int i = 0; i < 8; i++)
            rows[i] = mixed[i];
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
