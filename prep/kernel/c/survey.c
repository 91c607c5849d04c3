/* What a picture's quality is judged by: a small grey version, its levels, and how it changes nearby. Also
 * the values in a mask. */
#include <string.h>

#include "kernel.h"
#include "vectors.h"

enum { RED = 38, GREEN = 75, BLUE = 15, GREY_BITS = 7 };

/* For each of `count` columns, the weighted sum of its pixels in so many rows. */
static void sum_greys(const uint8_t *pixels, size_t stride, size_t rows, uint32_t *sums, size_t count) {
    __m256i weights = _mm256_set1_epi32(RED | GREEN << 8 | BLUE << 16);
    size_t x = 0;
    for (; x + 8 <= count; x += 8) {
        __m256i sum = _mm256_setzero_si256();
        for (size_t y = 0; y < rows; y++) {
            __m256i halves = _mm256_maddubs_epi16(load(pixels + y * stride + 4 * x), weights);
            sum = _mm256_add_epi32(sum, _mm256_madd_epi16(halves, words(1)));
        }
        store((uint8_t *)(sums + x), sum);
    }
    for (; x < count; x++) {
        sums[x] = 0;
        for (size_t y = 0; y < rows; y++) {
            const uint8_t *at = pixels + y * stride + 4 * x;
            sums[x] += (uint32_t)(RED * at[0] + GREEN * at[1] + BLUE * at[2]);
        }
    }
}

static void sum_plain(const uint8_t *restrict greys, size_t stride, size_t rows, uint32_t *restrict sums,
                      size_t count) {
    memset(sums, 0, count * sizeof *sums);
    for (size_t y = 0; y < rows; y++)
        for (size_t x = 0; x < count; x++)
            sums[x] += (uint32_t)greys[y * stride + x] << GREY_BITS;
}

static void add_pairs(const uint32_t *restrict from, uint32_t *restrict to, size_t count) {
    for (size_t x = 0; x < count; x++)
        to[x] = from[2 * x] + from[2 * x + 1];
}

void reduce_to_grey(const uint8_t *pixels, size_t width, size_t channels, int halvings, Plane grey) {
    enum { SPAN = 2 << MOST_HALVINGS };
    size_t step = (size_t)1 << halvings, used = (size_t)grey.width * step;
    int shift = GREY_BITS + 2 * halvings;
    for (int y = 0; y < grey.height; y++, pixels += channels * width * step)
        for (size_t left = 0; left < used; left += SPAN) {
            uint32_t sums[2][SPAN];
            size_t count = MIN(used - left, SPAN);
            (channels == 1 ? sum_plain : sum_greys)(pixels + channels * left, channels * width, step, sums[0],
                                                    count);
            for (int turn = 0; turn < halvings; turn++)
                add_pairs(sums[turn % 2], sums[1 - turn % 2], count /= 2);
            uint8_t *to = row_of(grey, y) + (left >> halvings);
            for (size_t x = 0; x < count; x++)
                to[x] = (uint8_t)((sums[halvings % 2][x] + (1u << (shift - 1))) >> shift);
        }
}

static uint64_t squared_distance(const uint8_t *a, const uint8_t *b, size_t count) {
    enum { SPAN = 1 << 15 }; /* as many squares as an int has room for */
    uint64_t total = 0;
    for (size_t start = 0; start < count; start += SPAN) {
        int sum = 0;
        for (size_t i = start; i < MIN(count, start + SPAN); i++)
            sum += (int16_t)(a[i] - b[i]) * (int16_t)(a[i] - b[i]);
        total += (uint64_t)sum;
    }
    return total;
}

/* The mean squared difference of the pixels that lie so far down and to the right of each other. It takes the
 * picture for one long row, and then subtracts the pairs that reach round an edge. */
static double change(Plane grey, int down, int right) {
    int beyond = MAX(right, -right), height = grey.height - down, width = grey.width - beyond;
    if (height <= 0 || width <= 0)
        return 0;
    const uint8_t *a = grey.data + MAX(-right, 0), *b = row_of(grey, down) + MAX(right, 0);
    size_t count = (size_t)height * (size_t)grey.width - (size_t)beyond;
    uint64_t total = squared_distance(a, b, count);
    for (int x = width; x < grey.width; x++)
        for (size_t i = (size_t)x; i < count; i += (size_t)grey.width)
            total -= (uint64_t)((a[i] - b[i]) * (a[i] - b[i]));
    return (double)total / height / width;
}

static int level_at(const size_t *counts, size_t rank) {
    int level = 0;
    for (size_t below = counts[0]; below <= rank; below += counts[level])
        level++;
    return level;
}

Survey survey(Plane grey) {
    static const int DIRECTIONS[4][2] = {{0, 1}, {1, 0}, {1, 1}, {1, -1}};
    size_t counts[256] = {0}, total = 0;
    ptrdiff_t every = 1 + MIN(grey.height, grey.width) / SAMPLED_SIDE;
    for (ptrdiff_t y = 0; y < grey.height; y += every)
        for (ptrdiff_t x = 0; x < grey.width; x += every)
            counts[grey.data[y * grey.stride + x]]++, total++;
    size_t strays = total / STRAY;
    Survey found = {
        level_at(counts, strays), level_at(counts, total / 2), level_at(counts, total - 1 - strays), {{0}}};
    for (int i = 0; i < 4; i++)
        for (int steps = 1; steps <= 2; steps++)
            found.changes[i][steps - 1] = change(grey, steps * DIRECTIONS[i][0], steps * DIRECTIONS[i][1]);
    return found;
}

/* Masks are made of runs, so most vectors are of one value. */
void count_bytes(const uint8_t *bytes, size_t size, int64_t *counts) {
    for (size_t start = 0; start < size; start += VECTOR) {
        const uint8_t *at = bytes + start;
        if (size - start >= VECTOR &&
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(load(at), _mm256_set1_epi8((char)*at))) == -1)
            counts[*at] += VECTOR;
        else
            for (size_t i = 0; i < MIN(size - start, VECTOR); i++)
                counts[at[i]]++;
    }
}
