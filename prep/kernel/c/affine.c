/* Eight new pixels at a time. One gather fetches four old neighbours in a row for each of them. */
#include "affine.h"

#include <math.h>

#include "vectors.h"

enum { GROUP = 8 };

/* The weights of the four pixels around a place that lies `d` beyond the second of them. */
ALWAYS_INLINE void weigh(Filter filter, __m256 d, __m256 *weights) {
    __m256 rest = 1 - d, zero = _mm256_setzero_ps();
    if (filter == BILINEAR) {
        weights[0] = weights[3] = zero, weights[1] = rest, weights[2] = d;
    } else { /* Pillow's cubic for transforms, which is sharper than the one that it resizes with. */
        weights[0] = -d * rest * rest, weights[3] = -d * d * rest;
        weights[1] = 1 - d * d * (2 - d), weights[2] = 1 - rest * rest * (2 - rest);
    }
}

/* Two weights in the halves of each 32 bits. */
ALWAYS_INLINE __m256i packed(__m256i low, __m256i high) {
    return _mm256_blend_epi16(low, _mm256_slli_epi32(high, 16), 0xAA);
}

typedef struct {
    __m256i is_inside, offsets; /* The offset is that of the pixel just above and left of the place. */
    __m256i even, odd;          /* The weights across, of pixels 0 and 2, and of 1 and 3. */
    __m256 down[4];
} Places;

ALWAYS_INLINE __m256 is_within(__m256 place, int size) {
    return _mm256_and_ps(_mm256_cmp_ps(place, _mm256_setzero_ps(), _CMP_GE_OQ),
                         _mm256_cmp_ps(place, _mm256_set1_ps((float)size), _CMP_LT_OQ));
}

ALWAYS_INLINE Places locate(Plane plane, __m256 x, __m256 y, Filter filter) {
    __m256 is_inside = _mm256_and_ps(is_within(x, plane.width), is_within(y, plane.height));
    /* Places outside become the corner, so that whatever the matrix is, nothing outside is read. */
    x = _mm256_and_ps(x, is_inside) - 0.5f, y = _mm256_and_ps(y, is_inside) - 0.5f;
    __m256 column = _mm256_floor_ps(x), row = _mm256_floor_ps(y), across[4];
    __m256i rows = _mm256_mullo_epi32(_mm256_cvtps_epi32(row), _mm256_set1_epi32(plane.stride));
    Places places = {.is_inside = _mm256_castps_si256(is_inside),
                     .offsets = _mm256_add_epi32(rows, _mm256_cvtps_epi32(column))};
    weigh(filter, x - column, across);
    weigh(filter, y - row, places.down);
    __m256i whole[3], rest = _mm256_set1_epi32(1 << WEIGHT_BITS);
    for (int i = 0; i < 3; i++) {
        whole[i] = _mm256_cvtps_epi32(across[i] * (1 << WEIGHT_BITS));
        rest = _mm256_sub_epi32(rest, whole[i]);
    }
    places.even = packed(whole[0], whole[2]), places.odd = packed(whole[1], rest);
    return places;
}

ALWAYS_INLINE __m256i gather(const uint8_t *from, __m256i offsets) {
    return _mm256_i32gather_epi32((const int *)from, offsets, 1);
}

ALWAYS_INLINE __m256i sample(Plane plane, const Places *places, Filter filter) {
    /* Pillow cuts off the fraction. A little is added so that a flat colour does not lose a level by that. */
    __m256 sum = _mm256_set1_ps(0.004f * (1 << WEIGHT_BITS));
    for (int i = filter == BILINEAR; i < 4 - (filter == BILINEAR); i++) {
        __m256i four = gather(row_of(plane, i - 1) - 1, places->offsets);
        __m256i even = _mm256_madd_epi16(evens(four), places->even);
        __m256i odd = _mm256_madd_epi16(odds(four), places->odd);
        sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(_mm256_add_epi32(even, odd)), places->down[i], sum);
    }
    return _mm256_srai_epi32(_mm256_cvttps_epi32(sum), WEIGHT_BITS);
}

ALWAYS_INLINE void transform_with(const Picture *from, const double *m, Filter filter, const uint8_t *fill,
                                  const Picture *to) {
    const Picture old = *from, new = *to;
    __m256 steps = _mm256_setr_ps(0, 1, 2, 3, 4, 5, 6, 7);
    __m256 along_x = steps * (float)m[0], along_y = steps * (float)m[3];
    for (int y = 0; y < new.planes[0].height; y++)
        for (int x = 0; x < new.planes[0].width; x += GROUP) {
            float first_x = (float)(m[0] * (x + 0.5) + m[1] * (y + 0.5) + m[2]);
            float first_y = (float)(m[3] * (x + 0.5) + m[4] * (y + 0.5) + m[5]);
            Places places = locate(old.planes[0], first_x + along_x, first_y + along_y, filter);
            for (int i = 0; i < 3; i++) {
                __m256i values = sample(old.planes[i], &places, filter);
                values = _mm256_blendv_epi8(_mm256_set1_epi32(fill[i]), values, places.is_inside);
                __m128i words =
                    _mm_packs_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
                _mm_storel_epi64((__m128i *)(row_of(new.planes[i], y) + x), _mm_packus_epi16(words, words));
            }
        }
}

static int64_t fixed(double value) { return (int64_t)floor(value * 65536 + 0.5); }

/* Places often fall on the line between two pixels. Pillow's 16-bit fractions decide those as it does. */
static void pick_nearest(Picture from, const double *m, const uint8_t *fill, Picture to) {
    int64_t x_step = fixed(m[0]), y_step = fixed(m[3]), stride = from.planes[0].stride;
    uint64_t height = (uint64_t)from.planes[0].height, width = (uint64_t)from.planes[0].width;
    for (int y = 0; y < to.planes[0].height; y++) {
        int64_t across = fixed(m[2] + m[0] / 2 + m[1] / 2) + fixed(m[1]) * y;
        int64_t down = fixed(m[5] + m[3] / 2 + m[4] / 2) + fixed(m[4]) * y;
        uint8_t *red = row_of(to.planes[0], y), *green = row_of(to.planes[1], y),
                *blue = row_of(to.planes[2], y);
        for (uint64_t x = 0; x < width; x++, across += x_step, down += y_step) {
            int64_t column = across >> 16, row = down >> 16, at = row * stride + column;
            if ((uint64_t)column < width && (uint64_t)row < height)
                red[x] = from.planes[0].data[at], green[x] = from.planes[1].data[at],
                blue[x] = from.planes[2].data[at];
            else
                red[x] = fill[0], green[x] = fill[1], blue[x] = fill[2];
        }
    }
}

void transform(const Picture *from, const double *matrix, Filter filter, const uint8_t *fill,
               const Picture *to) {
    if (filter == NEAREST)
        pick_nearest(*from, matrix, fill, *to);
    else if (filter == BILINEAR)
        transform_with(from, matrix, BILINEAR, fill, to);
    else
        transform_with(from, matrix, BICUBIC, fill, to);
}
