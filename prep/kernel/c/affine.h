/* Shears, turns and shifts, as Pillow's `transform` samples them. */
#pragma once

#include "weights.h"

enum { AFFINE_MARGIN = 2 };

/* The new pixel whose centre is at (x, y) shows the old picture at (m0 x + m1 y + m2, m3 x + m4 y + m5), or
 * the fill if that lies outside. `from` has its edges repeated for AFFINE_MARGIN pixels, and `to` is new and
 * of the same size. The filter is NEAREST, BILINEAR or BICUBIC. */
void transform(const Picture *from, const double *matrix, Filter filter, const uint8_t *fill,
               const Picture *to);
