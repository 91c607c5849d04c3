/* The two ways in which the kernel decodes a JPEG: a box of it exactly, or all of it at a reduced size. */
#pragma once

#include "scan.h"

typedef struct {
    Scan scan;
    Buffer components[MOST_COMPONENTS];
} JpegScratch;

/* A box that lies inside a colour image, with libjpeg-turbo's very pixels. They lie in `buffer` or the
 * scratch. */
Outcome decode_box(JpegScratch *scratch, const JpegHeader *header, Box box, Buffer *buffer, Picture *picture);

/* One component. Each of its pixels stands for so many of the image, down and across. */
typedef struct {
    Plane plane;
    int down, across;
} Reduced;

/* Every component at 1/1, 1/2, 1/4 or 1/8 of the image's size, or as near to that as it was stored. With
 * `halves_chroma`, half of that is enough for chroma. */
Outcome decode_reduced(JpegScratch *scratch, const JpegHeader *header, int reduction, bool halves_chroma,
                       Reduced *components);

void jpeg_scratch_free(JpegScratch *scratch);
