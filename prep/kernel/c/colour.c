#include "colour.h"

#include <string.h>

#include "vectors.h"

/* Runs the statement that follows for each vector's worth of pixels. */
#define EACH_VECTOR(picture, y, x)                                                                         \
    for (int y = 0, height_ = (picture).planes[0].height, width_ = (picture).planes[0].width; y < height_; \
         y++)                                                                                              \
        for (int x = 0; x < width_; x += VECTOR)

ALWAYS_INLINE uint8_t *at(Picture picture, int channel, int y, int x) {
    return row_of(picture.planes[channel], y) + x;
}

ALWAYS_INLINE __m256 floats(__m256i bytes, int first) { return _mm256_cvtepi32_ps(fourths(bytes, first)); }

/* From `base` towards `values`, and beyond if the factor is over 1. The fraction is cut off. */
ALWAYS_INLINE __m256i blend(__m256i base, __m256i values, float factor) {
    __m256i parts[4];
    for (int i = 0; i < 4; i++)
        parts[i] = _mm256_cvttps_epi32(floats(base, i) + factor * (floats(values, i) - floats(base, i)));
    return from_fourths(parts);
}

/* (19595 R + 38470 G + 7471 B) / 65536, rounded. Green's share is too large for 16 bits, so it comes in
 * halves. */
ALWAYS_INLINE __m256i greys(Picture picture, int y, int x) {
    __m256i red = load(at(picture, 0, y, x)), green = load(at(picture, 1, y, x)),
            blue = load(at(picture, 2, y, x));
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

static void blend_with_level(Picture picture, int level, float factor) {
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x)
            store(at(picture, i, y, x),
                  blend(_mm256_set1_epi8((char)level), load(at(picture, i, y, x)), factor));
}

void adjust_brightness(Picture picture, float factor) { blend_with_level(picture, 0, factor); }

void adjust_contrast(Picture picture, float factor) {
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

void adjust_saturation(Picture picture, float factor) {
    EACH_VECTOR(picture, y, x) {
        __m256i grey = greys(picture, y, x);
        for (int i = 0; i < 3; i++)
            store(at(picture, i, y, x), factor == 0 ? grey : blend(grey, load(at(picture, i, y, x)), factor));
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

void adjust_sharpness(Picture from, Picture to, float factor) {
    int height = from.planes[0].height, width = from.planes[0].width;
    for (int i = 0; i < 3; i++)
        for (int y = 0; y < height; y++) { /* The outermost pixels stay as they are. */
            const uint8_t *old = at(from, i, y, 0);
            uint8_t *new = memcpy(at(to, i, y, 0), old, (size_t)width);
            for (int x = 1; 0 < y && y < height - 1 && x < width - 1; x += VECTOR)
                store(new + x, blend(smoothed(old + x, from.planes[i].stride), load(old + x), factor));
            new[width - 1] = old[width - 1];
        }
}

ALWAYS_INLINE __m256 all(float value) { return _mm256_set1_ps(value); }
ALWAYS_INLINE __m256 where(__m256 condition, __m256 yes, __m256 no) {
    return _mm256_blendv_ps(no, yes, condition);
}
ALWAYS_INLINE __m256 quotient(__m256 a, __m256 b) { return _mm256_floor_ps(a / _mm256_max_ps(b, all(1))); }

ALWAYS_INLINE void turn_eight(const __m256 *colour, double part, bool in_bytes, __m256i *found) {
    __m256 red = colour[0], green = colour[1], blue = colour[2];
    __m256 value = _mm256_max_ps(_mm256_max_ps(red, green), blue);
    __m256 range = value - _mm256_min_ps(_mm256_min_ps(red, green), blue);
    /* The hue in sixths of the circle, times the range. */
    __m256 turn =
        where(_mm256_cmp_ps(green, value, _CMP_EQ_OQ), blue - red + 2 * range, red - green + 4 * range);
    turn = where(_mm256_cmp_ps(red, value, _CMP_EQ_OQ), green - blue, turn);
    turn = where(turn, turn + 6 * range, turn); /* A condition is a sign. */
    __m256 sixths;
    if (in_bytes) {
        __m256i hue = _mm256_cvtps_epi32(quotient(turn * (255 / 6.0f), range));
        hue = fourths(_mm256_add_epi32(hue, _mm256_set1_epi32((int)(part * 255))), 0);
        sixths = _mm256_cvtepi32_ps(hue) * (6.0f / 255);
        range = value * quotient(range * 255, value) * (1.0f / 255);
    } else {
        sixths = turn / _mm256_max_ps(range, all(1)) + (float)(6 * part);
        sixths -= 6 * _mm256_floor_ps(sixths * (1.0f / 6));
    }
    /* A channel is `value` within a sixth of its own hue, less by `range` beyond two, and slopes in between.
     */
    for (int i = 0; i < 3; i++) {
        __m256 away = _mm256_andnot_ps(all(-0.0f), sixths - (float)(2 * i));
        __m256 fall = _mm256_min_ps(away, 6 - away) - 1;
        fall = _mm256_min_ps(_mm256_max_ps(fall, all(0)), all(1));
        found[4 * i] = _mm256_cvtps_epi32(_mm256_fnmadd_ps(range, fall, value));
    }
}

ALWAYS_INLINE void turn_all(Picture picture, double part, bool in_bytes) {
    EACH_VECTOR(picture, y, x) {
        __m256i red = load(at(picture, 0, y, x)), green = load(at(picture, 1, y, x)),
                blue = load(at(picture, 2, y, x));
        __m256i parts[3 * 4];
        for (int i = 0; i < 4; i++)
            turn_eight((__m256[]){floats(red, i), floats(green, i), floats(blue, i)}, part, in_bytes,
                       parts + i);
        for (int i = 0; i < 3; i++)
            store(at(picture, i, y, x), from_fourths(parts + 4 * i));
    }
}

void turn_hue(Picture picture, double part, bool in_bytes) {
    if (in_bytes) /* Each gets a loop without the choice in it. */
        turn_all(picture, part, true);
    else
        turn_all(picture, part, false);
}

void keep_bits(Picture picture, int bits) {
    __m256i kept = _mm256_set1_epi8((char)(0xFF00 >> bits));
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x)
            store(at(picture, i, y, x), _mm256_and_si256(load(at(picture, i, y, x)), kept));
}

/* All ones where a byte has reached a threshold from 0 to 256. */
ALWAYS_INLINE __m256i reaches(__m256i bytes, int threshold) {
    __m256i raised = _mm256_max_epu8(bytes, _mm256_set1_epi8((char)threshold));
    return threshold > 255 ? _mm256_setzero_si256() : _mm256_cmpeq_epi8(raised, bytes);
}

void solarise(Picture picture, int threshold) {
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x) {
            __m256i bytes = load(at(picture, i, y, x));
            store(at(picture, i, y, x), _mm256_xor_si256(bytes, reaches(bytes, threshold)));
        }
}

void brighten_below(Picture picture, int threshold, uint8_t addition) {
    for (int i = 0; i < 3; i++)
        EACH_VECTOR(picture, y, x) {
            __m256i bytes = load(at(picture, i, y, x));
            __m256i added = _mm256_andnot_si256(reaches(bytes, threshold), _mm256_set1_epi8((char)addition));
            store(at(picture, i, y, x), _mm256_adds_epu8(bytes, added));
        }
}
