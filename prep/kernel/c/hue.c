/* All is done on 16 bits, sixteen pixels at a time. Only the divisions take floats. */
#include "hue.h"

#include <math.h>

#include "vectors.h"

/* Hues are counted so that Pillow's 255 steps to the circle are whole numbers too. */
enum { SIXTH = 16 * 255, CIRCLE = 6 * SIXTH };

/* a * factor / b, cut off, of numbers that are not negative. 0 if both are 0. */
ALWAYS_INLINE __m256i quotient(__m256i a, float factor, __m256i b) {
    __m256i low = _mm256_set1_epi32(0xFFFF);
    b = _mm256_max_epi16(b, words(1));
    __m256 even = _mm256_cvtepi32_ps(a & low) * factor / _mm256_cvtepi32_ps(b & low);
    __m256 odd =
        _mm256_cvtepi32_ps(_mm256_srli_epi32(a, 16)) * factor / _mm256_cvtepi32_ps(_mm256_srli_epi32(b, 16));
    return _mm256_cvttps_epi32(even) | _mm256_slli_epi32(_mm256_cvttps_epi32(odd), 16);
}

/* Add a whole turn to what is negative. Without a sign, that is the larger of the two. */
ALWAYS_INLINE __m256i wrapped(__m256i angle, __m256i turn) {
    return _mm256_min_epu16(angle, _mm256_add_epi16(angle, turn));
}

ALWAYS_INLINE void turn_words(__m256i *colour, int shift, bool in_bytes) {
    __m256i red = colour[0], green = colour[1], blue = colour[2];
    __m256i value = _mm256_max_epi16(_mm256_max_epi16(red, green), blue);
    __m256i range = _mm256_sub_epi16(value, _mm256_min_epi16(_mm256_min_epi16(red, green), blue));
    /* The hue in sixths of the circle, times the range: near that of the strongest channel. */
    __m256i two = _mm256_add_epi16(range, range), four = _mm256_add_epi16(two, two);
    __m256i hue = _mm256_add_epi16(_mm256_sub_epi16(red, green), four);
    hue = _mm256_blendv_epi8(hue, _mm256_add_epi16(_mm256_sub_epi16(blue, red), two),
                             _mm256_cmpeq_epi16(green, value));
    hue = _mm256_blendv_epi8(hue, _mm256_sub_epi16(green, blue), _mm256_cmpeq_epi16(red, value));
    hue = wrapped(hue, _mm256_add_epi16(two, four));
    if (in_bytes) {
        hue = evens(_mm256_add_epi16(quotient(hue, 255 / 6.0f, range), words(shift)));
        hue = _mm256_mullo_epi16(hue, words(CIRCLE / 255));
        range = _mm256_mullo_epi16(value, quotient(range, 255, value));
    } else {
        hue = wrapped(_mm256_add_epi16(quotient(hue, SIXTH, range), words(shift)), words(CIRCLE));
        range = _mm256_mullo_epi16(range, words(255));
    }
    /* A channel is `value` within a sixth of its own hue, less by the range beyond two, and slopes in
     * between. */
    for (int i = 0; i < 3; i++) {
        __m256i away = _mm256_abs_epi16(_mm256_sub_epi16(hue, words(2 * i * SIXTH)));
        away = _mm256_min_epi16(away, _mm256_sub_epi16(words(CIRCLE), away));
        __m256i slope = _mm256_min_epi16(_mm256_subs_epu16(away, words(SIXTH)), words(SIXTH));
        slope = _mm256_add_epi16(_mm256_slli_epi16(slope, 4), _mm256_srli_epi16(slope, 4)); /* up to 65535 */
        /* The range is in 255ths by now, and 257/65536 is as good as 1/255. */
        __m256i fall = _mm256_add_epi16(_mm256_mulhi_epu16(range, slope), words(128));
        colour[i] = _mm256_sub_epi16(value, _mm256_mulhi_epu16(fall, words(257)));
    }
}

ALWAYS_INLINE void turn_all(Picture picture, int shift, bool in_bytes) {
    EACH_VECTOR(picture, y, x) {
        __m256i even[3], odd[3];
        for (int i = 0; i < 3; i++) {
            __m256i bytes = load(pixels_at(picture, i, y, x));
            even[i] = evens(bytes), odd[i] = odds(bytes);
        }
        turn_words(even, shift, in_bytes);
        turn_words(odd, shift, in_bytes);
        for (int i = 0; i < 3; i++)
            store(pixels_at(picture, i, y, x), even[i] | _mm256_slli_epi16(odd[i], 8));
    }
}

void turn_hue(Picture picture, double part, bool in_bytes) {
    if (in_bytes)
        turn_all(picture, (int)(part * 255), true);
    else /* backwards, so that only negative hues have to be wrapped */
        turn_all(picture, (int)lrint((part - ceil(part)) * CIRCLE), false);
}
