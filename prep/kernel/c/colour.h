/* Changes of colour, in place, with the arithmetic of Pillow's ImageEnhance and ImageOps. */
#pragma once

#include "picture.h"

/* A factor of 1 changes nothing, and 0 gives black, the mean grey, each pixel's grey, or a smoothed picture.
 */
void adjust_brightness(Picture picture, float factor);
void adjust_contrast(Picture picture, float factor);
void adjust_saturation(Picture picture, float factor);
void adjust_sharpness(Picture from, Picture to, float factor);

/* By a part of the circle, from -0.5 to 0.5. Pillow holds hue and saturation `in_bytes` on the way. */
void turn_hue(Picture picture, double part, bool in_bytes);

void keep_bits(Picture picture, int bits);
/* Invert the values from `threshold` up. */
void solarise(Picture picture, int threshold);
/* Raise the values below `threshold`. */
void brighten_below(Picture picture, int threshold, uint8_t addition);
