#include "fdct.h"

#include <string.h>

#include "dct.h"

Outcome prepare_quantiser(Quantiser *quantiser, const JpegHeader *header) {
    for (int chroma = 0; chroma < 2; chroma++)
        for (int i = 0; i < 2 * BLOCK; i++) {
            /* The transform leaves a factor of 8. Below 2^15, two multiplications divide exactly. */
            int divisor = 8 * header->components[chroma ? 1 + i / 8 % 2 : 0].quantum[i / 16 * 8 + i % 8];
            if (!divisor)
                return DECLINED;
            int shift = 31 - __builtin_clz((unsigned)divisor - 1);
            quantiser->divisors[chroma].halves[i] = (uint16_t)(divisor / 2);
            quantiser->divisors[chroma].reciprocals[i] = (uint16_t)DIVIDE_UP(1 << (16 + shift), divisor);
            quantiser->divisors[chroma].scales[i] = (uint16_t)(1 << (16 - shift));
        }
    memset(quantiser->zigzag, -1, sizeof quantiser->zigzag); /* which takes no byte */
    for (int i = 0; i < BLOCK; i++)
        quantiser->zigzag[i / 16][ZIGZAG[i] / 16][i % 16] = (int8_t)(ZIGZAG[i] % 16);
    return DONE;
}

/* Down all columns at once. */
ALWAYS_INLINE void transform_columns(__m256i *rows, bool is_last) {
    __m256i sums[4], differences[4];
    for (int i = 0; i < 4; i++) {
        sums[i] = _mm256_add_epi16(rows[i], rows[7 - i]);
        differences[i] = _mm256_sub_epi16(rows[i], rows[7 - i]);
    }
    __m256i outer = _mm256_add_epi16(sums[0], sums[3]), inner = _mm256_add_epi16(sums[1], sums[2]);
    rows[0] = _mm256_add_epi16(outer, inner), rows[4] = _mm256_sub_epi16(outer, inner);
    for (int i = 0; i < 8; i += 4)
        rows[i] = is_last ? _mm256_mulhrs_epi16(rows[i], words(1 << (15 - EXTRA_BITS)))
                          : _mm256_slli_epi16(rows[i], EXTRA_BITS);

    int shift = CONSTANT_BITS + (is_last ? EXTRA_BITS : -EXTRA_BITS);
    __m256i half = _mm256_set1_epi32(1 << (shift - 1));
    Wide rounding = {half, half}, even[2], odd[4];
    rotate_even(_mm256_sub_epi16(sums[0], sums[3]), _mm256_sub_epi16(sums[1], sums[2]), even);
    for (int i = 0; i < 2; i++)
        rows[2 + 4 * i] = narrowed(plus(even[i], rounding), shift);
    rotate_odd(differences[0], differences[1], differences[2], differences[3], odd);
    for (int i = 0; i < 4; i++)
        rows[1 + 2 * i] = narrowed(plus(odd[i], rounding), shift);
}

ALWAYS_INLINE __m256i row_in(const uint16_t *values, int row) { return ((const __m256i *)values)[row]; }

ALWAYS_INLINE void find_nonzero(const Quantiser *quantiser, const __m256i *magnitudes, uint64_t *nonzero) {
    uint64_t zero[2] = {0};
    for (int to = 0; to < 4; to++) {
        __m256i sorted = _mm256_setzero_si256();
        for (int from = 0; from < 4; from++) {
            __m256i order = _mm256_broadcastsi128_si256(*(const __m128i *)quantiser->zigzag[to][from]);
            sorted |= _mm256_shuffle_epi8(_mm256_packs_epi16(magnitudes[2 * from], magnitudes[2 * from + 1]),
                                          order);
        }
        uint64_t both = (uint32_t)_mm256_movemask_epi8(_mm256_cmpeq_epi8(sorted, _mm256_setzero_si256()));
        zero[0] |= (both & 0xFFFF) << 16 * to, zero[1] |= both >> 16 << 16 * to;
    }
    nonzero[0] = ~zero[0], nonzero[1] = ~zero[1];
}

static void transform_pair(const Quantiser *quantiser, bool is_chroma, const uint8_t *first,
                           const uint8_t *second, ptrdiff_t stride, Terms *terms) {
    __m256i rows[8];
    for (int i = 0; i < 8; i++, first += stride, second += stride) {
        __m128i bytes = _mm_unpacklo_epi64(_mm_loadl_epi64((const __m128i *)first),
                                           _mm_loadl_epi64((const __m128i *)second));
        rows[i] = _mm256_sub_epi16(_mm256_cvtepu8_epi16(bytes), words(128));
    }
    transpose(rows);
    transform_columns(rows, false);
    transpose(rows);
    transform_columns(rows, true);
    const Divisors *by = quantiser->divisors + is_chroma;
    for (int i = 0; i < 8; i++) {
        __m256i sign = _mm256_srai_epi16(rows[i], 15);
        rows[i] = _mm256_add_epi16(_mm256_abs_epi16(rows[i]), row_in(by->halves, i));
        rows[i] = _mm256_mulhi_epu16(_mm256_mulhi_epu16(rows[i], row_in(by->reciprocals, i)),
                                     row_in(by->scales, i));
        ((__m256i *)terms->magnitudes)[i] = rows[i];
        ((__m256i *)terms->bits)[i] = rows[i] ^ sign;
    }
    find_nonzero(quantiser, rows, terms->nonzero);
}

void transform_mcu(const Quantiser *quantiser, const Plane *ycbcr, int row, int column, Terms *terms) {
    const uint8_t *luma = row_of(ycbcr[0], row * MCU_SIDE) + column * MCU_SIDE;
    int stride = ycbcr->stride;
    transform_pair(quantiser, false, luma, luma + 8, stride, terms);
    transform_pair(quantiser, false, luma + 8 * stride, luma + 8 * stride + 8, stride, terms + 1);
    transform_pair(quantiser, true, row_of(ycbcr[1], 8 * row) + 8 * column,
                   row_of(ycbcr[2], 8 * row) + 8 * column, stride, terms + 2);
}
