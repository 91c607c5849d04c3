/* Small steps on AVX2 registers that several files share. */
#pragma once

#include <immintrin.h>

#include "picture.h"

ALWAYS_INLINE __m256i load(const uint8_t *from) { return _mm256_loadu_si256((const __m256i *)from); }
ALWAYS_INLINE void store(uint8_t *to, __m256i bytes) { _mm256_storeu_si256((__m256i *)to, bytes); }

/* The two halves of a register, each at a place of its own. GCC has these built in only from version 10. */
ALWAYS_INLINE __m256i load_halves(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)), _mm_loadu_si128(high), 1);
}

ALWAYS_INLINE void store_halves(void *low, void *high, __m256i bytes) {
    _mm_storeu_si128(low, _mm256_castsi256_si128(bytes));
    _mm_storeu_si128(high, _mm256_extracti128_si256(bytes, 1));
}

ALWAYS_INLINE __m256i words(int value) { return _mm256_set1_epi16((short)value); }

ALWAYS_INLINE __m256i word_pairs(int first, int second) {
    return _mm256_set1_epi32((int)((unsigned)second << 16 | ((unsigned)first & 0xFFFF)));
}

/* Runs the statement that follows for each vector's worth of pixels. */
#define EACH_VECTOR(picture, y, x)                                                                         \
    for (int y = 0, height_ = (picture).planes[0].height, width_ = (picture).planes[0].width; y < height_; \
         y++)                                                                                              \
        for (int x = 0; x < width_; x += VECTOR)

ALWAYS_INLINE uint8_t *pixels_at(Picture picture, int channel, int y, int x) {
    return row_of(picture.planes[channel], y) + x;
}

/* Bytes widen to 16 bits without a shuffle if they are taken apart into the even and the odd ones. */
ALWAYS_INLINE __m256i evens(__m256i bytes) { return _mm256_and_si256(bytes, words(0xFF)); }
ALWAYS_INLINE __m256i odds(__m256i bytes) { return _mm256_srli_epi16(bytes, 8); }

/* The way back, which clips to 0 and 255. */
ALWAYS_INLINE __m256i from_halves(__m256i even, __m256i odd) {
    __m128i order = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    return _mm256_shuffle_epi8(_mm256_packus_epi16(even, odd), _mm256_broadcastsi128_si256(order));
}
