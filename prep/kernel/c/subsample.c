#include "subsample.h"

#include <string.h>

#include "vectors.h"

typedef struct {
    __m256i luma, cb, cr;
} Colours;

/* Green counts twice, since its factor for luma does not fit 16 bits. */
ALWAYS_INLINE __m256i weighed(__m256i pixels, int red, int green, int more_green, int blue) {
    __m128i order = _mm_setr_epi8(1, -1, 1, -1, 5, -1, 5, -1, 9, -1, 9, -1, 13, -1, 13, -1);
    __m256i greens = _mm256_shuffle_epi8(pixels, _mm256_broadcastsi128_si256(order));
    return _mm256_add_epi32(_mm256_madd_epi16(evens(pixels), word_pairs(red, blue)),
                            _mm256_madd_epi16(greens, word_pairs(green, more_green)));
}

/* Eight pixels. The factors for chroma are negated, since -32768 fits 16 bits and 32768 does not. */
ALWAYS_INLINE Colours colours_of(__m256i pixels) {
    __m256i half = _mm256_set1_epi32(1 << 15), middle = _mm256_set1_epi32((128 << 16) + (1 << 15) - 1);
    return (Colours){
        _mm256_srai_epi32(_mm256_add_epi32(half, weighed(pixels, 19595, 19235, 19235, 7471)), 16),
        _mm256_srai_epi32(_mm256_sub_epi32(middle, weighed(pixels, 11059, 21709, 0, -32768)), 16),
        _mm256_srai_epi32(_mm256_sub_epi32(middle, weighed(pixels, -32768, 27439, 0, 5329)), 16),
    };
}

/* The 16 pixels from this column on. */
ALWAYS_INLINE Colours colours_at(Plane pixels, int y, int x) {
    const uint8_t *row = row_of(pixels, MIN(y, pixels.height - 1)) + 4 * x;
    uint8_t filled[4 * MCU_SIDE];
    if (x + MCU_SIDE > pixels.width) {
        for (int i = 0; i < MCU_SIDE; i++)
            memcpy(filled + 4 * i, row + 4 * MIN(i, pixels.width - 1 - x), 4);
        row = filled;
    }
    Colours low = colours_of(load_halves(row, row + 32)), high = colours_of(load_halves(row + 16, row + 48));
    return (Colours){_mm256_packs_epi32(low.luma, high.luma), _mm256_packs_epi32(low.cb, high.cb),
                     _mm256_packs_epi32(low.cr, high.cr)};
}

void subsample(Plane pixels, Plane *ycbcr) {
    for (int i = 0; i < MOST_COMPONENTS; i++)
        ycbcr[i].width = ROUND_UP(pixels.width, MCU_SIDE) / (i ? 2 : 1);
    for (int y = 0; y < pixels.height; y += 2) {
        uint8_t *lumas[2] = {row_of(ycbcr[0], y), row_of(ycbcr[0], y + 1)};
        uint8_t *cbs = row_of(ycbcr[1], y / 2), *crs = row_of(ycbcr[2], y / 2);
        for (int x = 0; x < pixels.width; x += MCU_SIDE) {
            Colours upper = colours_at(pixels, y, x), lower = colours_at(pixels, y + 1, x);
            __m256i luma = _mm256_packus_epi16(upper.luma, lower.luma);
            store_halves(lumas[0] + x, lumas[1] + x, _mm256_permute4x64_epi64(luma, _MM_SHUFFLE(3, 1, 2, 0)));
            /* The means of four pixels. As in libjpeg, a half is rounded down and up in turn. */
            __m256i sums =
                _mm256_hadd_epi16(_mm256_add_epi16(upper.cb, lower.cb), _mm256_add_epi16(upper.cr, lower.cr));
            sums = _mm256_permute4x64_epi64(sums, _MM_SHUFFLE(3, 1, 2, 0));
            __m256i means = _mm256_srai_epi16(_mm256_add_epi16(sums, word_pairs(1, 2)), 2);
            store_halves(cbs + x / 2, crs + x / 2, _mm256_packus_epi16(means, means));
        }
    }
}
