/* Down the rows, one instruction weighs many bytes alike. Across them every pixel has weights of its own,
 * which costs more than transposing does. So strips of 32 rows are turned on their side, filtered and turned
 * back. */
#include "resample.h"

#include <string.h>

#include "vectors.h"

enum { TILE = 16 };

/* One vector of a new row, from the rows that start at `from`. */
ALWAYS_INLINE __m256i weighed_sum(const uint8_t *from, ptrdiff_t stride, const int16_t *weights, int taps) {
    __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi32(1 << (WEIGHT_BITS - 1));
    __m256i sums[4] = {half, half, half, half};
    for (int tap = 0; tap < taps; tap += 2, from += 2 * stride) {
        int32_t two;
        memcpy(&two, weights + tap, sizeof two);
        __m256i both = _mm256_set1_epi32(two);
        __m256i upper = load(from), lower = load(from + stride);
        /* Each pixel beside the one below it, as 16 bits, so that one multiply-add takes both taps. */
        __m256i left = _mm256_unpacklo_epi8(upper, lower), right = _mm256_unpackhi_epi8(upper, lower);
        sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(left, zero), both));
        sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(left, zero), both));
        sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(right, zero), both));
        sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(right, zero), both));
    }
    for (int i = 0; i < 4; i++)
        sums[i] = _mm256_srai_epi32(sums[i], WEIGHT_BITS);
    return _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]), _mm256_packs_epi32(sums[2], sums[3]));
}

/* `from` holds the old rows from number `skipped` on. */
ALWAYS_INLINE void filter_with(Plane from, int skipped, const Weights *weights, int taps, Plane to,
                               int width) {
    const int16_t *values = weights->values;
    const int *firsts = weights->firsts;
    for (int y = 0, count = weights->count; y < count; y++, values += taps) {
        const uint8_t *old = row_of(from, firsts[y] - skipped);
        uint8_t *new = row_of(to, y);
        for (int x = 0; x < width; x += VECTOR)
            store(new + x, weighed_sum(old + x, from.stride, values, taps));
    }
}

/* Enlarging and slight shrinking get copies of the loop with their taps unrolled. */
ALWAYS_INLINE void filter_down(Plane from, int skipped, const Weights *weights, Plane to, int width) {
    if (weights->taps == 2)
        filter_with(from, skipped, weights, 2, to, width);
    else if (weights->taps == 4)
        filter_with(from, skipped, weights, 4, to, width);
    else
        filter_with(from, skipped, weights, weights->taps, to, width);
}

/* Two tiles of 16 x 16 bytes, one in each half of the registers. See `transpose` in dct.h. Two rounds on
 * four rows at a time keep to the 16 registers that there are. */
ALWAYS_INLINE void interleave_twice(__m256i a, __m256i b, __m256i c, __m256i d, __m256i *to) {
    __m256i ac[2] = {_mm256_unpacklo_epi8(a, c), _mm256_unpackhi_epi8(a, c)};
    __m256i bd[2] = {_mm256_unpacklo_epi8(b, d), _mm256_unpackhi_epi8(b, d)};
    for (int i = 0; i < 2; i++)
        to[2 * i] = _mm256_unpacklo_epi8(ac[i], bd[i]), to[2 * i + 1] = _mm256_unpackhi_epi8(ac[i], bd[i]);
}

ALWAYS_INLINE void transpose_tiles(const __m256i *from, __m256i *to) {
    __m256i mixed[TILE];
    for (int i = 0; i < 4; i++)
        interleave_twice(from[i], from[i + 4], from[i + 8], from[i + 12], mixed + 4 * i);
    for (int i = 0; i < 4; i++)
        interleave_twice(mixed[i], mixed[i + 4], mixed[i + 8], mixed[i + 12], to + 4 * i);
}

/* 32 rows from `top` on, each column of them as a vector. Rows beyond the last repeat it. */
static void to_columns(Plane from, int top, __m256i *columns) {
    const uint8_t *rows[VECTOR];
    for (int i = 0; i < VECTOR; i++)
        rows[i] = row_of(from, MIN(top + i, from.height - 1));
    for (int x = 0; x < from.width; x += TILE) {
        __m256i tiles[TILE];
        for (int i = 0; i < TILE; i++)
            tiles[i] = load_halves(rows[i] + x, rows[i + TILE] + x);
        transpose_tiles(tiles, columns + x);
    }
}

static void to_rows(const __m256i *columns, Plane to, int top) {
    for (int x = 0; x < to.width; x += TILE) {
        __m256i tiles[TILE];
        transpose_tiles(columns + x, tiles);
        uint8_t *at = row_of(to, top) + x;
        for (int i = 0; i < TILE; i++, at += to.stride)
            store_halves(at, at + TILE * to.stride, tiles[i]);
    }
}

Outcome resample(Resampler *resampler, Plane from, Plane to) {
    const Weights *down = &resampler->down;
    int ends[2] = {down->firsts[0], down->firsts[down->count - 1]};
    int first = MIN(ends[0], ends[1]), stop = MAX(ends[0], ends[1]) + down->taps;
    Plane narrow;
    TRY(new_planes(&resampler->narrow, ROUND_UP(stop - first, VECTOR), to.width, 1, &narrow));
    size_t old_count = (size_t)ROUND_UP(from.width + 1, TILE), new_count = (size_t)ROUND_UP(to.width, TILE);
    TRY(buffer_reserve(&resampler->columns, (old_count + new_count) * VECTOR));
    __m256i *old = resampler->columns.data, *new = old + old_count;

    for (int top = first; top < stop; top += VECTOR) {
        to_columns(from, top, old);
        filter_down((Plane){.data = (uint8_t *)old, .stride = VECTOR}, 0, &resampler->across,
                    (Plane){.data = (uint8_t *)new, .stride = VECTOR}, VECTOR);
        to_rows(new, narrow, top - first);
    }
    filter_down(narrow, first, down, to, to.width);
    return DONE;
}

void resampler_free(Resampler *resampler) {
    buffer_free(&resampler->down.buffer);
    buffer_free(&resampler->across.buffer);
    buffer_free(&resampler->columns);
    buffer_free(&resampler->narrow);
}
