#include "ycbcr.h"

#include <immintrin.h>

typedef struct {
    __m256i red, green, blue;
} Colours;

ALWAYS_INLINE __m256i load(const uint8_t *at) { return _mm256_loadu_si256((const __m256i *)at); }
ALWAYS_INLINE __m256i words(int value) { return _mm256_set1_epi16((short)value); }

/* Bytes are worked on as two sets of 16-bit values, the even and the odd ones, which takes no shuffle. */
ALWAYS_INLINE __m256i evens(__m256i bytes) { return _mm256_and_si256(bytes, words(0xFF)); }
ALWAYS_INLINE __m256i odds(__m256i bytes) { return _mm256_srli_epi16(bytes, 8); }

ALWAYS_INLINE void store(uint8_t *at, __m256i even, __m256i odd) {
    __m256i order = _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15));
    _mm256_storeu_si256((__m256i *)at, _mm256_shuffle_epi8(_mm256_packus_epi16(even, odd), order));
}

/* value * factor / 65536, rounded. The factors are what is left of 1.402 and 1.772 beside whole numbers. */
ALWAYS_INLINE __m256i fraction(__m256i value, int factor) {
    __m256i twice = _mm256_mulhi_epi16(_mm256_add_epi16(value, value), words(factor));
    return _mm256_srai_epi16(_mm256_add_epi16(twice, words(1)), 1);
}

/* -0.344 Cb + 0.286 Cr of four pairs in each half, rounded. */
ALWAYS_INLINE __m256i green_part(__m256i pairs) {
    __m256i sum = _mm256_madd_epi16(pairs, _mm256_set1_epi32(18734 * 65536 + (65536 - 22554)));
    return _mm256_srai_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(32768)), 16);
}

/* The chroma is centred on zero. */
ALWAYS_INLINE Colours colours_of(__m256i luma, __m256i cb, __m256i cr) {
    __m256i green = _mm256_packs_epi32(green_part(_mm256_unpacklo_epi16(cb, cr)),
                                       green_part(_mm256_unpackhi_epi16(cb, cr)));
    return (Colours){
        _mm256_add_epi16(_mm256_add_epi16(luma, cr), fraction(cr, 26345)),
        _mm256_add_epi16(_mm256_sub_epi16(luma, cr), green),
        _mm256_add_epi16(_mm256_add_epi16(luma, _mm256_add_epi16(cb, cb)), fraction(cb, -14942)),
    };
}

ALWAYS_INLINE void store_colours(uint8_t *const *rows, int x, Colours even, Colours odd) {
    store(rows[0] + x, even.red, odd.red);
    store(rows[1] + x, even.green, odd.green);
    store(rows[2] + x, even.blue, odd.blue);
}

void convert_to_rgb(const Plane *planes) {
    __m256i middle = words(128);
    for (int y = 0, width = planes[0].width; y < planes[0].height; y++) {
        uint8_t *rows[3] = {row_of(planes[0], y), row_of(planes[1], y), row_of(planes[2], y)};
        for (int x = 0; x < width; x += VECTOR) {
            __m256i luma = load(rows[0] + x), cb = load(rows[1] + x), cr = load(rows[2] + x);
            store_colours(
                rows, x,
                colours_of(evens(luma), _mm256_sub_epi16(evens(cb), middle), _mm256_sub_epi16(evens(cr), middle)),
                colours_of(odds(luma), _mm256_sub_epi16(odds(cb), middle), _mm256_sub_epi16(odds(cr), middle)));
        }
    }
}

/* Three parts of the nearer row and one of the further, for 16 columns. */
ALWAYS_INLINE __m256i between_rows(const uint8_t *near, const uint8_t *far) {
    __m256i nearer = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)near));
    __m256i further = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)far));
    return _mm256_add_epi16(_mm256_mullo_epi16(nearer, words(3)), further);
}

/* The same across, which gives the chroma of 32 pixels. Even and odd ones round apart, as in libjpeg. */
ALWAYS_INLINE void upsample(const uint8_t *near, const uint8_t *far, __m256i *even, __m256i *odd) {
    __m256i own = _mm256_mullo_epi16(between_rows(near, far), words(3));
    __m256i left = _mm256_add_epi16(own, between_rows(near - 1, far - 1));
    __m256i right = _mm256_add_epi16(own, between_rows(near + 1, far + 1));
    *even = _mm256_srai_epi16(_mm256_add_epi16(left, words(8 - 16 * 128)), 4);
    *odd = _mm256_srai_epi16(_mm256_add_epi16(right, words(7 - 16 * 128)), 4);
}

void upsample_to_rgb(const Plane *ycbcr, Box box, const Plane *rgb) {
    for (int y = 0; y < box.height; y++) {
        int row = box.top + y, step = row % 2 ? ycbcr[1].stride : -ycbcr[1].stride;
        const uint8_t *lumas = row_of(ycbcr[0], row) + box.left;
        const uint8_t *cbs = row_of(ycbcr[1], row / 2) + box.left / 2, *crs = row_of(ycbcr[2], row / 2) + box.left / 2;
        uint8_t *rows[3] = {row_of(rgb[0], y), row_of(rgb[1], y), row_of(rgb[2], y)};
        for (int x = 0; x < box.width; x += VECTOR) {
            __m256i luma = load(lumas + x), even_cb, odd_cb, even_cr, odd_cr;
            upsample(cbs + x / 2, cbs + step + x / 2, &even_cb, &odd_cb);
            upsample(crs + x / 2, crs + step + x / 2, &even_cr, &odd_cr);
            store_colours(rows, x, colours_of(evens(luma), even_cb, even_cr), colours_of(odds(luma), odd_cb, odd_cr));
        }
    }
}
