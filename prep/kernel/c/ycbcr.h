/* From luma and chroma to red, green and blue, with exactly libjpeg-turbo's pixels. */
#pragma once

#include "picture.h"

/* Three planes of one size, in place. */
void convert_to_rgb(const Plane *planes);

/* The box of a picture whose chroma is half as wide, into new planes of the box's size.
 * The box starts at an even column. The chroma planes need a valid pixel beyond each edge that the box meets.
 */
void upsample_to_rgb(const Plane *ycbcr, bool is_half_as_high, Box box, const Plane *rgb);
