/* An original JPEG at its stored size. */
#include <string.h>

#include "kernel.h"
#include "vectors.h"
#include "ycbcr.h"

static void join_row(const Plane *rgb, int y, uint8_t *to) {
    const uint8_t *reds = row_of(rgb[0], y), *greens = row_of(rgb[1], y), *blues = row_of(rgb[2], y);
    int x = 0, width = rgb->width;
    for (; x + VECTOR <= width; x += VECTOR) {
        /* Unpacking works within each half of a register, so the quarters of those are sorted beforehand. */
        __m256i order = _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7), full = _mm256_set1_epi8(-1);
        __m256i red = _mm256_permutevar8x32_epi32(load(reds + x), order);
        __m256i green = _mm256_permutevar8x32_epi32(load(greens + x), order);
        __m256i blue = _mm256_permutevar8x32_epi32(load(blues + x), order);
        __m256i front[2] = {_mm256_unpacklo_epi8(red, green), _mm256_unpackhi_epi8(red, green)};
        __m256i back[2] = {_mm256_unpacklo_epi8(blue, full), _mm256_unpackhi_epi8(blue, full)};
        for (int i = 0; i < 2; i++) {
            store(to + 4 * x + 2 * i * VECTOR, _mm256_unpacklo_epi16(front[i], back[i]));
            store(to + 4 * x + (2 * i + 1) * VECTOR, _mm256_unpackhi_epi16(front[i], back[i]));
        }
    }
    for (; x < width; x++) /* The output has no room to spare. */
        memcpy(to + 4 * x, (uint8_t[]){reds[x], greens[x], blues[x], 255}, 4);
}

static Outcome weigh_for(Resampler *resampler, Reduced from, const double *edges, Output to) {
    TRY(resizing_weights(&resampler->across, LANCZOS, from.plane.width, edges[0] / from.across,
                         edges[2] / from.across, to.width, false));
    return resizing_weights(&resampler->down, LANCZOS, from.plane.height, edges[1] / from.down,
                            edges[3] / from.down, to.height, false);
}

Outcome shrink(Scratch *scratch, Input input, int reduction, const double *edges, Output output,
               int channels) {
    JpegHeader header;
    TRY(read_jpeg_header(input.data, (size_t)input.size, &header));
    bool is_inside = 0 <= edges[0] && edges[0] < edges[2] && edges[2] <= header.width && 0 <= edges[1] &&
                     edges[1] < edges[3] && edges[3] <= header.height;
    if (!is_inside || reduction < 1 || 8 % reduction || channels != (header.count == 1 ? 1 : 4))
        return DECLINED;
    Reduced components[MOST_COMPONENTS];
    Plane planes[MOST_COMPONENTS];
    TRY(new_planes(scratch->pictures, output.height, output.width, header.count, planes));
    /* At a reduced size, luma and chroma are resized apart, and only the few final pixels are converted to
     * RGB. At full size that would be sharper in colour than other decoders are. */
    bool is_rgb = reduction == 1 && header.count == 3;
    if (is_rgb) {
        Picture whole;
        Box all = {0, 0, header.height, header.width};
        TRY(decode_box(&scratch->jpeg, &header, all, scratch->pictures + 1, &whole));
        for (int i = 0; i < 3; i++)
            components[i] = (Reduced){whole.planes[i], 1, 1};
    } else {
        TRY(decode_reduced(&scratch->jpeg, &header, reduction, components));
    }
    for (int i = 0; i < header.count; i++) {
        if (!i || components[i].down != components[i - 1].down ||
            components[i].across != components[i - 1].across)
            TRY(weigh_for(&scratch->resampler, components[i], edges, output));
        TRY(resample(&scratch->resampler, components[i].plane, planes[i]));
    }
    if (header.count == 3 && !is_rgb)
        convert_to_rgb(planes);
    for (int y = 0; y < output.height; y++) {
        uint8_t *to = (uint8_t *)output.data + (size_t)y * (size_t)output.width * (size_t)channels;
        if (header.count == 3)
            join_row(planes, y, to);
        else
            memcpy(to, row_of(planes[0], y), (size_t)output.width);
    }
    return DONE;
}
