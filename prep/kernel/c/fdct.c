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

/* Values that are centred on zero. */
typedef struct {
    __m256i luma, cb, cr;
} Colours;

/* Eight pixels, by libjpeg's 16-bit factors. Those of chroma are negated, since -32768 fits and 32768 does
 * not. */
ALWAYS_INLINE Colours colours_of(__m256i pixels) {
    __m128i order = _mm_setr_epi8(1, -1, 1, -1, 5, -1, 5, -1, 9, -1, 9, -1, 13, -1, 13, -1);
    __m256i red_blue = evens(pixels),
            greens = _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(order));
#define WEIGHED(red, blue, green, more_green)                            \
    _mm256_add_epi32(_mm256_madd_epi16(red_blue, word_pairs(red, blue)), \
                     _mm256_madd_epi16(greens, word_pairs(green, more_green)))
    __m256i under_half = _mm256_set1_epi32(32767);
    return (Colours){
        _mm256_add_epi32(WEIGHED(19595, 7471, 19235, 19235), _mm256_set1_epi32(32768 - (128 << 16))),
        _mm256_sub_epi32(under_half, WEIGHED(11059, -32768, 21709, 0)),
        _mm256_sub_epi32(under_half, WEIGHED(-32768, 5329, 27439, 0)),
    };
}

ALWAYS_INLINE Colours colours_of_row(const uint8_t *row) {
    Colours low = colours_of(load_halves(row, row + 32)), high = colours_of(load_halves(row + 16, row + 48));
    return (Colours){narrowed((Wide){low.luma, high.luma}, 16), narrowed((Wide){low.cb, high.cb}, 16),
                     narrowed((Wide){low.cr, high.cr}, 16)};
}

/* Cb beside Cr, each the mean of four pixels. As in libjpeg, a half is rounded down and up in turn. */
ALWAYS_INLINE __m256i chroma_of(Colours upper, Colours lower) {
    __m256i sums =
        _mm256_hadd_epi16(_mm256_add_epi16(upper.cb, lower.cb), _mm256_add_epi16(upper.cr, lower.cr));
    sums = _mm256_permute4x64_epi64(sums, _MM_SHUFFLE(3, 1, 2, 0));
    return _mm256_srai_epi16(_mm256_add_epi16(sums, word_pairs(1, 2)), 2);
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

static void transform_pair(const Quantiser *quantiser, bool is_chroma, const __m256i *samples, Terms *terms) {
    __m256i rows[8];
    for (int i = 0; i < 8; i++)
        rows[i] = samples[i];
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

/* A whole MCU, in which the last row and column are repeated. */
static Plane filled_up(Plane pixels, uint8_t *room) {
    Plane whole = {room, 4 * MCU_SIDE, MCU_SIDE, MCU_SIDE};
    for (int y = 0; y < MCU_SIDE; y++)
        for (int x = 0; x < MCU_SIDE; x++)
            memcpy(row_of(whole, y) + 4 * x,
                   row_of(pixels, MIN(y, pixels.height - 1)) + 4 * MIN(x, pixels.width - 1), 4);
    return whole;
}

void transform_mcu(const Quantiser *quantiser, Plane pixels, Terms *terms) {
    uint8_t room[4 * MCU_SIDE * MCU_SIDE];
    Plane whole = MIN(pixels.height, pixels.width) < MCU_SIDE ? filled_up(pixels, room) : pixels;
    __m256i rows[8 * PAIRS], *chroma = rows + MCU_SIDE;
    for (int y = 0; y < MCU_SIDE; y += 2) {
        Colours upper = colours_of_row(row_of(whole, y)), lower = colours_of_row(row_of(whole, y + 1));
        rows[y] = upper.luma, rows[y + 1] = lower.luma;
        /* Below the picture, libjpeg repeats the last row of means. */
        chroma[y / 2] = y < pixels.height ? chroma_of(upper, lower) : chroma[y / 2 - 1];
    }
    for (int pair = 0; pair < PAIRS; pair++)
        transform_pair(quantiser, pair == PAIRS - 1, rows + 8 * pair, terms + pair);
}
