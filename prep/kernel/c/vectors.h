/* Small steps on AVX2 registers that several files share. */
#pragma once

#include <immintrin.h>

#include "picture.h"

ALWAYS_INLINE __m256i load(const uint8_t *at) { return _mm256_loadu_si256((const __m256i *)at); }
ALWAYS_INLINE void store(uint8_t *at, __m256i bytes) { _mm256_storeu_si256((__m256i *)at, bytes); }
ALWAYS_INLINE __m256i words(int value) { return _mm256_set1_epi16((short)value); }

/* Bytes widen without a shuffle if they are taken apart by their places: the even and the odd ones as 16
 * bits, */
ALWAYS_INLINE __m256i evens(__m256i bytes) { return _mm256_and_si256(bytes, words(0xFF)); }
ALWAYS_INLINE __m256i odds(__m256i bytes) { return _mm256_srli_epi16(bytes, 8); }

/* or every fourth one, from number `first` on, as 32 bits. */
ALWAYS_INLINE __m256i fourths(__m256i bytes, int first) {
    return _mm256_and_si256(_mm256_srli_epi32(bytes, 8 * first), _mm256_set1_epi32(0xFF));
}

/* The ways back, which clip to 0 and 255. */
ALWAYS_INLINE __m256i from_halves(__m256i even, __m256i odd) {
    __m128i order = _mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15);
    return _mm256_shuffle_epi8(_mm256_packus_epi16(even, odd), _mm256_broadcastsi128_si256(order));
}

ALWAYS_INLINE __m256i from_fourths(const __m256i *parts) {
    __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    __m256i bytes =
        _mm256_packus_epi16(_mm256_packs_epi32(parts[0], parts[1]), _mm256_packs_epi32(parts[2], parts[3]));
    return _mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order));
}
