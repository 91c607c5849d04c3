/* An original JPEG at its stored size. Luma and chroma are each resized from the size at which they were
 * decoded, so chroma is never enlarged first, and only the few final pixels are converted to RGB. */
#include <string.h>

#include "kernel.h"
#include "ycbcr.h"

static void join_row(const uint8_t *restrict red, const uint8_t *restrict green, const uint8_t *restrict blue,
                     uint8_t *restrict to, ptrdiff_t width) {
    for (ptrdiff_t x = 0; x < width; x++)
        to[4 * x] = red[x], to[4 * x + 1] = green[x], to[4 * x + 2] = blue[x], to[4 * x + 3] = 255;
}

static Outcome weigh_for(Resampler *resampler, Reduced from, const double *edges, Output to) {
    TRY(resizing_weights(&resampler->across, LANCZOS, from.plane.width, edges[0] / from.across,
                         edges[2] / from.across, to.width, false));
    return resizing_weights(&resampler->down, LANCZOS, from.plane.height, edges[1] / from.down,
                            edges[3] / from.down, to.height, false);
}

Outcome shrink(Scratch *scratch, Input input, int reduction, const double *edges, Output output, int channels) {
    JpegHeader header;
    TRY(read_jpeg_header(input.data, (size_t)input.size, &header));
    bool is_inside = 0 <= edges[0] && edges[0] < edges[2] && edges[2] <= header.width && 0 <= edges[1] &&
                     edges[1] < edges[3] && edges[3] <= header.height;
    if (!is_inside || reduction < 1 || 8 % reduction || channels != (header.count == 1 ? 1 : 4))
        return DECLINED;
    Reduced components[MOST_COMPONENTS];
    Plane planes[MOST_COMPONENTS];
    TRY(new_planes(scratch->pictures, output.height, output.width, header.count, planes));
    TRY(decode_reduced(&scratch->jpeg, &header, reduction, components));
    for (int i = 0; i < header.count; i++) {
        if (!i || components[i].down != components[i - 1].down || components[i].across != components[i - 1].across)
            TRY(weigh_for(&scratch->resampler, components[i], edges, output));
        TRY(resample(&scratch->resampler, components[i].plane, planes[i]));
    }
    if (header.count == 3)
        convert_to_rgb(planes);
    for (int y = 0; y < output.height; y++) {
        uint8_t *to = (uint8_t *)output.data + (size_t)y * (size_t)output.width * (size_t)channels;
        if (header.count == 3)
            join_row(row_of(planes[0], y), row_of(planes[1], y), row_of(planes[2], y), to, output.width);
        else
            memcpy(to, row_of(planes[0], y), (size_t)output.width);
    }
    return DONE;
}
