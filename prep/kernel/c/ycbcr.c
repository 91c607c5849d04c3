#include "ycbcr.h"

#include "vectors.h"

typedef struct {
    __m256i red, green, blue;
} Colours;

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
    store(rows[0] + x, from_halves(even.red, odd.red));
    store(rows[1] + x, from_halves(even.green, odd.green));
    store(rows[2] + x, from_halves(even.blue, odd.blue));
}

void convert_to_rgb(const Plane *planes) {
    __m256i middle = words(128);
    for (int y = 0, width = planes[0].width; y < planes[0].height; y++) {
        uint8_t *rows[3] = {row_of(planes[0], y), row_of(planes[1], y), row_of(planes[2], y)};
        for (int x = 0; x < width; x += VECTOR) {
            __m256i luma = load(rows[0] + x), cb = load(rows[1] + x), cr = load(rows[2] + x);
            store_colours(rows, x,
                          colours_of(evens(luma), _mm256_sub_epi16(evens(cb), middle),
                                     _mm256_sub_epi16(evens(cr), middle)),
                          colours_of(odds(luma), _mm256_sub_epi16(odds(cb), middle),
                                     _mm256_sub_epi16(odds(cr), middle)));
        }
    }
}

/* Three parts of the nearer row and one of the further, for 16 columns. */
ALWAYS_INLINE __m256i between_rows(const uint8_t *near, const uint8_t *far) {
    __m256i nearer = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)near));
    __m256i further = _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)far));
    return _mm256_add_epi16(_mm256_mullo_epi16(nearer, words(3)), further);
}

/* The same across, which gives the chroma of 32 pixels, centred on zero. The even and the odd ones are
 * rounded in turn up and down, as in libjpeg, by adding so many sixteenths. */
ALWAYS_INLINE void upsample(const uint8_t *near, const uint8_t *far, const int *roundings, __m256i *found) {
    __m256i own = _mm256_mullo_epi16(between_rows(near, far), words(3));
    for (int odd = 0; odd < 2; odd++) {
        __m256i sum = _mm256_add_epi16(own, between_rows(near + 2 * odd - 1, far + 2 * odd - 1));
        found[odd] = _mm256_srai_epi16(_mm256_add_epi16(sum, words(roundings[odd] - 16 * 128)), 4);
    }
}

void upsample_to_rgb(const Plane *ycbcr, bool is_half_as_high, Box box, const Plane *rgb) {
    const int roundings[2] = {is_half_as_high ? 8 : 4, is_half_as_high ? 7 : 8};
    for (int y = 0; y < box.height; y++) {
        int row = box.top + y, chroma_row = row >> is_half_as_high;
        int further = !is_half_as_high ? 0 : row % 2 ? ycbcr[1].stride : -ycbcr[1].stride;
        const uint8_t *lumas = row_of(ycbcr[0], row) + box.left;
        const uint8_t *cbs = row_of(ycbcr[1], chroma_row) + box.left / 2;
        const uint8_t *crs = row_of(ycbcr[2], chroma_row) + box.left / 2;
        uint8_t *rows[3] = {row_of(rgb[0], y), row_of(rgb[1], y), row_of(rgb[2], y)};
        for (int x = 0; x < box.width; x += VECTOR) {
            __m256i luma = load(lumas + x), cb[2], cr[2];
            upsample(cbs + x / 2, cbs + further + x / 2, roundings, cb);
            upsample(crs + x / 2, crs + further + x / 2, roundings, cr);
            store_colours(rows, x, colours_of(evens(luma), cb[0], cr[0]),
                          colours_of(odds(luma), cb[1], cr[1]));
        }
    }
}
