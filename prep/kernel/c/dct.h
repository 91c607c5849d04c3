/* What the transforms from pixels to coefficients and back have in common. */
#pragma once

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
    __m256i factors = word_pairs(a, b);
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

/* The rotation that belongs to frequencies 2 and 6. Like the next, it is the same in both directions. */
ALWAYS_INLINE void rotate_even(__m256i two, __m256i six, Wide *to) {
    Wide pairs = paired(two, six);
    to[0] = weighed(pairs, F0_541 + F0_765, F0_541), to[1] = weighed(pairs, F0_541, F0_541 - F1_847);
}

ALWAYS_INLINE void rotate_odd(__m256i one, __m256i three, __m256i five, __m256i seven, Wide *to) {
    Wide sums = paired(_mm256_add_epi16(seven, three), _mm256_add_epi16(five, one));
    Wide of73 = weighed(sums, F1_175 - F1_961, F1_175), of51 = weighed(sums, F1_175, F1_175 - F0_390);
    Wide pairs71 = paired(seven, one), pairs53 = paired(five, three);
    to[0] = plus(weighed(pairs71, -F0_899, F1_501 - F0_899), of51);
    to[1] = plus(weighed(pairs53, -F2_562, F3_072 - F2_562), of73);
    to[2] = plus(weighed(pairs53, F2_053 - F2_562, -F2_562), of51);
    to[3] = plus(weighed(pairs71, F0_298 - F0_899, -F0_899), of73);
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
