/* Colours from another RGB space into sRGB, by tables that the caller has made from its profile. */
#include "kernel.h"
#include "vectors.h"

void mix_lights(const Lights *lights, const uint8_t *coding, const uint8_t *from, uint8_t *to, size_t count) {
    __m128 darkest = _mm_setzero_ps(), brightest = _mm_set1_ps(LIGHT_STEPS - 1);
    for (; count; count--, from += 4, to += 4) {
        __m128 sum = _mm_loadu_ps(lights->of[0][from[0]]) + _mm_loadu_ps(lights->of[1][from[1]]) +
                     _mm_loadu_ps(lights->of[2][from[2]]);
        /* The maximum of a NaN and a number is its second argument, so no table can lead out of `coding`. */
        __m128i steps = _mm_cvtps_epi32(_mm_min_ps(_mm_max_ps(sum, darkest), brightest));
        to[0] = coding[_mm_cvtsi128_si32(steps)], to[1] = coding[_mm_extract_epi32(steps, 1)];
        to[2] = coding[_mm_extract_epi32(steps, 2)], to[3] = 255;
    }
}
