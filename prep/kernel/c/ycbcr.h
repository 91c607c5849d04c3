/* From luma and chroma to red, green and blue, with exactly libjpeg-turbo's pixels. */
#pragma once

#include "picture.h"

/* Three planes of one size, in place. Their rows must be writable to a whole vector. */
void convert_to_rgb(const Plane *planes);

/* The box of a picture whose chroma has half the size each way, into new planes of the box's size.
 * The box starts at an even column. The chroma planes need a valid pixel beyond each edge that the box meets. */
void upsample_to_rgb(const Plane *ycbcr, Box box, const Plane *rgb);
