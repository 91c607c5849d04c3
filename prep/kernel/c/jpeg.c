#include "jpeg.h"

#include <string.h>

#include "idct.h"
#include "ycbcr.h"

/* One of the blocks of every MCU. */
typedef struct {
    int component, side, first; /* `first` is its place among the MCU's coefficients. */
    Plane plane;                /* Starts at its pixels in the first MCU. */
    int down, across;           /* From one MCU to the next, in pixels. */
} Member;

static int list_members(const JpegHeader *header, const int *sides, const Plane *planes, Member *members) {
    int count = 0, first = 0;
    for (int i = 0; i < header->count; i++) {
        int down = header->components[i].down, across = header->components[i].across, side = sides[i];
        for (int block = 0; block < down * across; block++, first += side * side) {
            Box box = {block / across * side, block % across * side, side, side};
            members[count++] = (Member){i, side, first, part_of(planes[i], box), down * side, across * side};
        }
    }
    return count;
}

/* Turn the scan's coefficients into pixels, for the MCUs in the box, which the planes are to hold. */
static void reconstruct(const Scan *scan, const JpegHeader *header, const int *sides, Box box,
                        const Plane *planes) {
    Member members[MOST_BLOCKS];
    int count = list_members(header, sides, planes, members);
    float factors[MOST_COMPONENTS][16];
    for (int i = 0; i < header->count; i++)
        if (sides[i] < 8)
            reduced_factors(header->components[i].quantum, sides[i], factors[i]);

    enum { AHEAD = 16 * BLOCK };
    uint16_t dc[MOST_COMPONENTS] = {0}; /* Unsigned, so that a damaged file's may wrap round. */
    Block pair[2];
    int waiting = 0;
    for (int number = 0; number < scan->count; number++) {
        const Stretch *stretch = (Stretch *)scan->stretches.data + number;
        Run run = ((Run *)scan->runs.data)[number];
        if (run.restarts)
            memset(dc, 0, sizeof dc);
        const int16_t *mcu = stretch->coefficients;
        int row = run.first / header->columns, column = run.first % header->columns;
        for (int left = stretch->mcus; left; left--, mcu += scan->entropy.mcu_size) {
            int y = row - box.top, x = column - box.left;
            bool is_wanted = 0 <= y && y < box.height && 0 <= x && x < box.width;
            for (const Member *own = members; own < members + count; own++) {
                const int16_t *coefficients = mcu + own->first;
                int16_t level = (int16_t)(dc[own->component] += (uint16_t)coefficients[0]);
                /* A whole photo's coefficients have left the cache by now. */
                __builtin_prefetch(coefficients + AHEAD),
                    __builtin_prefetch(coefficients + AHEAD + BLOCK / 2);
                if (!is_wanted)
                    continue;
                uint8_t *pixels = row_of(own->plane, y * own->down) + x * own->across;
                if (own->side < 8) {
                    invert_reduced(coefficients, level, factors[own->component], own->side, pixels,
                                   own->plane.stride);
                    continue;
                }
                pair[waiting++] = (Block){coefficients, header->components[own->component].quantum, pixels,
                                          own->plane.stride, level};
                if (waiting == 2)
                    invert_pair(pair, pair + 1), waiting = 0;
            }
            if (++column == header->columns)
                row++, column = 0;
        }
    }
    if (waiting)
        invert_pair(pair, pair);
}

/* The planes of a box of MCUs. Each has a margin of one pixel that may be written. */
static Outcome decode_mcus(JpegScratch *scratch, const JpegHeader *header, const int *sides, Box box,
                           Plane *planes) {
    TRY(decode_scan(&scratch->scan, header, sides, box));
    for (int i = 0; i < header->count; i++) {
        int height = box.height * header->components[i].down * sides[i];
        int width = box.width * header->components[i].across * sides[i];
        TRY(new_planes(scratch->components + i, height + 2, width + VECTOR + 1, 1, planes + i));
        planes[i] = part_of(planes[i], (Box){1, VECTOR, height, width});
    }
    reconstruct(&scratch->scan, header, sides, box, planes);
    return DONE;
}

/* Repeat the pixels at the edges of the plane's top left corner of this size, into the margin. */
static void extend(Plane plane, int height, int width) {
    for (int y = 0; y < height; y++) {
        uint8_t *row = row_of(plane, y);
        row[-1] = row[0], row[width] = row[width - 1];
    }
    memcpy(row_of(plane, -1) - 1, row_of(plane, 0) - 1, (size_t)width + 2);
    memcpy(row_of(plane, height) - 1, row_of(plane, height - 1) - 1, (size_t)width + 2);
}

Outcome decode_box(JpegScratch *scratch, const JpegHeader *header, Box box, Buffer *buffer,
                   Picture *picture) {
    enum { NARROWEST = 5 }; /* Below this, libjpeg repeats chroma rather than interpolate it. */
    if (header->count != 3 || header->width < NARROWEST)
        return DECLINED;
    int down = header->components[0].down, across = header->components[0].across;
    /* Where chroma is interpolated, the pixels next to the box count too. */
    int top = MAX(box.top - (down - 1), 0), bottom = MIN(box.top + box.height + (down - 1), header->height);
    int left = MAX(box.left - (across - 1), 0),
        right = MIN(box.left + box.width + (across - 1), header->width);
    Box mcus = {top / (8 * down), left / (8 * across), 0, 0};
    mcus.height = DIVIDE_UP(bottom, 8 * down) - mcus.top,
    mcus.width = DIVIDE_UP(right, 8 * across) - mcus.left;
    Plane ycbcr[3], *rgb = picture->planes;
    TRY(decode_mcus(scratch, header, (int[]){8, 8, 8}, mcus, ycbcr));
    box.top -= 8 * down * mcus.top, box.left -= 8 * across * mcus.left;
    if (across == 1) {
        for (int i = 0; i < 3; i++)
            rgb[i] = part_of(ycbcr[i], box);
        convert_to_rgb(rgb);
        return DONE;
    }

    int height = MIN(DIVIDE_UP(header->height, down) - 8 * mcus.top, ycbcr[1].height);
    int width = MIN(DIVIDE_UP(header->width, across) - 8 * mcus.left, ycbcr[1].width);
    extend(ycbcr[1], height, width);
    extend(ycbcr[2], height, width);
    int odd = box.left % 2;
    TRY(new_planes(buffer, box.height, box.width + odd, 3, rgb));
    upsample_to_rgb(ycbcr, down == 2, (Box){box.top, box.left - odd, box.height, box.width + odd}, rgb);
    for (int i = 0; i < 3; i++)
        rgb[i] = part_of(rgb[i], (Box){0, odd, box.height, box.width});
    return DONE;
}

Outcome decode_reduced(JpegScratch *scratch, const JpegHeader *header, int reduction, bool halves_chroma,
                       Reduced *components) {
    const Component *luma = header->components;
    int sides[MOST_COMPONENTS] = {8 / reduction};
    /* Where all of it counts, 4:2:0 chroma is reduced less, which gains 2 dB. For 4:2:2 that would gain under
     * 1 dB, and take longer. */
    sides[1] = sides[2] = halves_chroma ? MAX(sides[0] * luma->across / 2, 1) : MIN(8, sides[0] * luma->down);
    Plane planes[MOST_COMPONENTS];
    TRY(decode_mcus(scratch, header, sides, (Box){0, 0, header->rows, header->columns}, planes));
    for (int i = 0; i < header->count; i++) {
        int down = 8 / sides[i] * (i ? luma->down : 1), across = 8 / sides[i] * (i ? luma->across : 1);
        Box shown = {0, 0, DIVIDE_UP(header->height, down), DIVIDE_UP(header->width, across)};
        components[i] = (Reduced){part_of(planes[i], shown), down, across};
    }
    return DONE;
}

void jpeg_scratch_free(JpegScratch *scratch) {
    scan_free(&scratch->scan);
    for (int i = 0; i < MOST_COMPONENTS; i++)
        buffer_free(scratch->components + i);
}
