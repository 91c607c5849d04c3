/* An original JPEG at its stored size, and the file that stores it. */
#include <math.h>
#include <string.h>

#include "encode.h"
#include "kernel.h"
#include "subsample.h"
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

static Outcome weigh_for(Resampler *resampler, Reduced from, const double *edges, Plane to) {
    TRY(resizing_weights(&resampler->across, LANCZOS, from.plane.width, edges[0] / from.across,
                         edges[2] / from.across, to.width, false));
    return resizing_weights(&resampler->down, LANCZOS, from.plane.height, edges[1] / from.down,
                            edges[3] / from.down, to.height, false);
}

static Outcome read_original(Input input, int reduction, const double *edges, JpegHeader *header) {
    TRY(read_jpeg_header(input.data, (size_t)input.size, header));
    bool is_inside = 0 <= edges[0] && edges[0] < edges[2] && edges[2] <= header->width && 0 <= edges[1] &&
                     edges[1] < edges[3] && edges[3] <= header->height;
    return is_inside && reduction >= 1 && 8 % reduction == 0 ? DONE : DECLINED;
}

Outcome shrink(Scratch *scratch, Input input, int reduction, const double *edges, Output output,
               int channels) {
    JpegHeader header;
    TRY(read_original(input, reduction, edges, &header));
    if (channels != (header.count == 1 ? 1 : 4))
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
        TRY(decode_reduced(&scratch->jpeg, &header, reduction, false, components));
    }
    for (int i = 0; i < header.count; i++) {
        if (!i || components[i].down != components[i - 1].down ||
            components[i].across != components[i - 1].across)
            TRY(weigh_for(&scratch->resampler, components[i], edges, planes[i]));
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

static Outcome write_file(Scratch *scratch, const Draft *draft, Input *file) {
    size_t size;
    TRY(write_draft(draft, &scratch->shared, &size));
    *file = (Input){scratch->shared.data, (ptrdiff_t)size, 0, 0};
    return DONE;
}

Outcome encode(Scratch *scratch, Input head, const uint8_t *pixels, size_t count, Input *file) {
    Draft draft;
    TRY(new_draft(head.data, (size_t)head.size, scratch->pictures, &draft));
    int height = draft.header.height, width = draft.header.width;
    if (count != (size_t)(height * width))
        return DECLINED;
    subsample((Plane){(uint8_t *)pixels, 4 * width, height, width}, draft.ycbcr);
    return write_file(scratch, &draft, file);
}

Outcome transcode(Scratch *scratch, Input input, int reduction, const double *edges, Input head, Plane luma,
                  Input *file) {
    JpegHeader header;
    Draft draft;
    TRY(read_original(input, reduction, edges, &header));
    TRY(new_draft(head.data, (size_t)head.size, scratch->pictures, &draft));
    if (header.count != 3 || luma.height != draft.header.height || luma.width != draft.header.width)
        return DECLINED;
    Reduced components[MOST_COMPONENTS];
    TRY(decode_reduced(&scratch->jpeg, &header, reduction, true, components));
    /* After an odd number of pixels, the last sample of chroma reaches one further. What lies beyond the
     * edges must not count there. */
    double wider[4] = {edges[0], edges[1], edges[2] + (edges[2] - edges[0]) / luma.width * (luma.width % 2),
                       edges[3] + (edges[3] - edges[1]) / luma.height * (luma.height % 2)};
    for (Reduced *own = components + 1; own < components + MOST_COMPONENTS; own++) {
        own->plane.width = (int)ceil(edges[2] / own->across);
        own->plane.height = (int)ceil(edges[3] / own->down);
    }
    for (int i = 0; i < MOST_COMPONENTS; i++) {
        if (i < 2)
            TRY(weigh_for(&scratch->resampler, components[i], i ? wider : edges, draft.ycbcr[i]));
        TRY(resample(&scratch->resampler, components[i].plane, draft.ycbcr[i]));
    }
    for (int y = 0; y < luma.height; y++)
        memcpy(row_of(luma, y), row_of(draft.ycbcr[0], y), (size_t)luma.width);
    return write_file(scratch, &draft, file);
}
