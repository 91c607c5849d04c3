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
static void reconstruct(const Scan *scan, const JpegHeader *header, const int *sides, Box box, const Plane *planes) {
    Member members[MOST_BLOCKS];
    int count = list_members(header, sides, planes, members);
    float factors[MOST_COMPONENTS][16];
    for (int i = 0; i < header->count; i++)
        if (sides[i] < 8)
            reduced_factors(header->components[i].quantum, sides[i], factors[i]);

    uint16_t dc[MOST_COMPONENTS] = {0}; /* Unsigned, so that a damaged file's may wrap round. */
    Block pair[2];
    int waiting = 0;
    for (int number = 0; number < scan->count; number++) {
        const Stretch *stretch = (Stretch *)scan->stretches.data + number;
        Run run = ((Run *)scan->runs.data)[number];
        if (run.restarts)
            memset(dc, 0, sizeof dc);
        int16_t *mcu = stretch->coefficients;
        int row = run.first / header->columns, column = run.first % header->columns;
        for (int left = stretch->mcus; left; left--, mcu += scan->entropy.mcu_size) {
            int y = row - box.top, x = column - box.left;
            bool is_wanted = 0 <= y && y < box.height && 0 <= x && x < box.width;
            for (const Member *own = members; own < members + count; own++) {
                int16_t *coefficients = mcu + own->first;
                coefficients[0] = (int16_t)(dc[own->component] += (uint16_t)coefficients[0]);
                if (!is_wanted)
                    continue;
                uint8_t *pixels = row_of(own->plane, y * own->down) + x * own->across;
                if (own->side < 8) {
                    invert_reduced(coefficients, factors[own->component], own->side, pixels, own->plane.stride);
                    continue;
                }
                pair[waiting++] = (Block){coefficients, header->components[own->component].quantum, pixels, own->plane.stride};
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
static Outcome decode_mcus(JpegScratch *scratch, const JpegHeader *header, const int *sides, Box box, Plane *planes) {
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

Outcome decode_box(JpegScratch *scratch, const JpegHeader *header, Box box, Buffer *buffer, Picture *picture) {
    enum { MCU = 16, NARROWEST = 5 /* below which libjpeg repeats chroma rather than interpolate it */ };
    if (header->count != 3 || header->components[0].down != 2 || header->width < NARROWEST)
        return DECLINED;
    /* Chroma is interpolated, so the pixels around the box count too. */
    int top = MAX(box.top - 1, 0) / MCU, bottom = DIVIDE_UP(MIN(box.top + box.height + 1, header->height), MCU);
    int left = MAX(box.left - 1, 0) / MCU, right = DIVIDE_UP(MIN(box.left + box.width + 1, header->width), MCU);
    Plane ycbcr[3];
    TRY(decode_mcus(scratch, header, (int[]){8, 8, 8}, (Box){top, left, bottom - top, right - left}, ycbcr));
    int height = MIN(header->height, MCU * bottom) - MCU * top, width = MIN(header->width, MCU * right) - MCU * left;
    for (int i = 1; i < 3; i++)
        extend(ycbcr[i], DIVIDE_UP(height, 2), DIVIDE_UP(width, 2));

    int odd = box.left % 2;
    Box even = {box.top - MCU * top, box.left - odd - MCU * left, box.height, box.width + odd};
    TRY(new_planes(buffer, even.height, even.width, 3, picture->planes));
    upsample_to_rgb(ycbcr, even, picture->planes);
    for (int i = 0; i < 3; i++)
        picture->planes[i] = part_of(picture->planes[i], (Box){0, odd, box.height, box.width});
    return DONE;
}

Outcome decode_reduced(JpegScratch *scratch, const JpegHeader *header, int reduction, Reduced *components) {
    const Component *luma = header->components;
    int sides[MOST_COMPONENTS] = {8 / reduction};
    sides[1] = sides[2] = MIN(8, sides[0] * luma->across); /* Subsampled chroma is reduced less, as in libjpeg. */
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
