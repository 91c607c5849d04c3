/* Moving whole pixels: windows that overhang, and flips. */
#pragma once

#include "picture.h"

/* What lies beyond a picture's edge, as in torchvision's `pad`. */
typedef enum { CONSTANT, EDGE, REFLECT, SYMMETRIC, PADDINGS } Padding;

/* The window of the size of `to` whose corner is at `top` and `left`, which may be anywhere. */
void copy_window(Plane from, int top, int left, Padding padding, uint8_t fill, Plane to);

void flip(Plane from, bool is_horizontal, Plane to);
