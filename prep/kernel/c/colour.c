#include "colour.h"

#include <math.h>
#include <string.h>

#include "vectors.h"

/* A factor as a whole number and the 65536ths beside it, with which 16 bits are enough. */
typedef struct {
    __m256i whole, fraction;
} Factor;

static Factor split_factor(double factor) {
    int scaled = (int)lrint(factor * 65536), whole = (scaled + 32768) >> 16;
    return (Factor){words(whole), words(scaled - whole * 65536)};
}

ALWAYS_INLINE __m256i blend_words(__m256i base, __m256i values, Factor factor) {
    __m256i apart = _mm256_sub_epi16(values, base);
    return _mm256_add_epi16(_mm256_add_epi16(base, _mm256_mullo_epi16(apart, factor.whole)),
                            _mm256_mulhi_epi16(apart, factor.fraction));
}

/* From `base` towards `values`, and beyond if the factor is over 1. The fraction is cut off. */
ALWAYS_INLINE __m256i blend(__m256i base, __m256i values, Factor factor) {
    return from_halves(blend_words(evens(base), evens(values), factor),
                       blend_words(odds(base), odds(values), factor));
}

/* (19595 R + 38470 G + 7471 B) / 65536, rounded. Green's share is too large for 16 bits, so it comes in
 * halves. */
ALWAYS_INLINE __m256i greys(Picture picture, int y, int x) {
    __m256i red = load(pixels_at(picture, 0, y, x)), green = load(pixels_at(picture, 1, y, x)),
            blue = load(pixels_at(picture, 2, y, x));
    __m256i zero = _mm256_setzero_si256(), halves[2];
    __m256i with_red[2] = {_mm256_unpacklo_epi8(red, green), _mm256_unpackhi_epi8(red, green)};
    __m256i with_blue[2] = {_mm256_unpacklo_epi8(blue, green), _mm256_unpackhi_epi8(blue, green)};
    __m256i of_red = _mm256_set1_epi32(19235 << 16 | 19595), of_blue = _mm256_set1_epi32(19235 << 16 | 7471);
    for (int i = 0; i < 2; i++) {
        __m256i low = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpacklo_epi8(with_red[i], zero), of_red),
                                       _mm256_madd_epi16(_mm256_unpacklo_epi8(with_blue[i], zero), of_blue));
        __m256i high = _mm256_add_epi32(_mm256_madd_epi16(_mm256_unpackhi_epi8(with_red[i], zero), of_red),
                                        _mm256_madd_epi16(_mm256_unpackhi_epi8(with_blue[i], zero), of_blue));
        /* Twice the grey, of which the mean with zero is the grey, rounded. */
        __m256i doubled = _mm256_packs_epi32(_mm256_srli_epi32(low, 15), _mm256_srli_epi32(high, 15));
        halves[i] = _mm256_avg_epu16(doubled, zero);
    }
    return _mm256_packus_epi16(halves[0], halves[1]);
}

static void blend_with_level(Picture picture, int level, double factor) {
    Factor parts = split_factor(factor);
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x)
            store(pixels_at(picture, i, y, x),
                  blend(_mm256_set1_epi8((char)level), load(pixels_at(picture, i, y, x)), parts));
}

void adjust_brightness(Picture picture, double factor) { blend_with_level(picture, 0, factor); }

void adjust_contrast(Picture picture, double factor) {
    __m256i places =
        _mm256_setr_epi64x(0x0706050403020100, 0x0F0E0D0C0B0A0908, 0x1716151413121110, 0x1F1E1D1C1B1A1918);
    __m256i zero = _mm256_setzero_si256(), sums = zero;
    EACH_VECTOR(picture, y, x) {
        __m256i is_inside =
            _mm256_cmpgt_epi8(_mm256_set1_epi8((char)MIN(picture.planes[0].width - x, VECTOR)), places);
        sums =
            _mm256_add_epi64(sums, _mm256_sad_epu8(_mm256_and_si256(greys(picture, y, x), is_inside), zero));
    }
    int64_t total = sums[0] + sums[1] + sums[2] + sums[3];
    int64_t count = (int64_t)picture.planes[0].height * picture.planes[0].width;
    blend_with_level(picture, (int)((2 * total + count) / (2 * count)), factor);
}

void adjust_saturation(Picture picture, double factor) {
    Factor parts = split_factor(factor);
    EACH_VECTOR(picture, y, x) {
        __m256i grey = greys(picture, y, x);
        for (int i = 0; i < 3; i++)
            store(pixels_at(picture, i, y, x), blend(grey, load(pixels_at(picture, i, y, x)), parts));
    }
}

/* The mean of each pixel's eight neighbours and five times itself. */
ALWAYS_INLINE __m256i smoothed(const uint8_t *centre, int stride) {
    __m256i even = _mm256_add_epi16(_mm256_slli_epi16(evens(load(centre)), 2), words(6));
    __m256i odd = _mm256_add_epi16(_mm256_slli_epi16(odds(load(centre)), 2), words(6));
    for (int down = -1; down <= 1; down++)
        for (int across = -1; across <= 1; across++) {
            __m256i bytes = load(centre + down * stride + across);
            even = _mm256_add_epi16(even, evens(bytes)), odd = _mm256_add_epi16(odd, odds(bytes));
        }
    __m256i thirteenth = words(DIVIDE_UP(65536, 13)); /* exact for sums this small */
    return from_halves(_mm256_mulhi_epu16(even, thirteenth), _mm256_mulhi_epu16(odd, thirteenth));
}

void adjust_sharpness(Picture from, Picture to, double factor) {
    Factor parts = split_factor(factor);
    int height = from.planes[0].height, width = from.planes[0].width;
    for (int i = 0; i < 3; i++)
        for (int y = 0; y < height; y++) { /* The outermost pixels stay as they are. */
            const uint8_t *old = pixels_at(from, i, y, 0);
            uint8_t *new = memcpy(pixels_at(to, i, y, 0), old, (size_t)width);
            for (int x = 1; 0 < y && y < height - 1 && x < width - 1; x += VECTOR)
                store(new + x, blend(smoothed(old + x, from.planes[i].stride), load(old + x), parts));
            new[width - 1] = old[width - 1];
        }
}

void keep_bits(Picture picture, int bits) {
    __m256i kept = _mm256_set1_epi8((char)(0xFF00 >> bits));
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x)
            store(pixels_at(picture, i, y, x), _mm256_and_si256(load(pixels_at(picture, i, y, x)), kept));
}

/* All ones where a byte has reached a threshold from 0 to 256. */
ALWAYS_INLINE __m256i reaches(__m256i bytes, int threshold) {
    __m256i raised = _mm256_max_epu8(bytes, _mm256_set1_epi8((char)threshold));
    return threshold > 255 ? _mm256_setzero_si256() : _mm256_cmpeq_epi8(raised, bytes);
}

void solarise(Picture picture, int threshold) {
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x) {
            __m256i bytes = load(pixels_at(picture, i, y, x));
            store(pixels_at(picture, i, y, x), _mm256_xor_si256(bytes, reaches(bytes, threshold)));
        }
}

void brighten_below(Picture picture, int threshold, uint8_t addition) {
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x) {
            __m256i bytes = load(pixels_at(picture, i, y, x));
            __m256i added = _mm256_andnot_si256(reaches(bytes, threshold), _mm256_set1_epi8((char)addition));
            store(pixels_at(picture, i, y, x), _mm256_adds_epu8(bytes, added));
        }
}
