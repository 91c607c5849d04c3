/* Changes of colour, in place, with the arithmetic of Pillow's ImageEnhance and ImageOps. */
#pragma once

#include "picture.h"

enum { LARGEST_FACTOR = 100 };

/* A factor of 1 changes nothing, and 0 gives black, the mean grey, each pixel's grey, or a smoothed picture.
 * It lies within LARGEST_FACTOR of 0. */
void adjust_brightness(Picture picture, double factor);
void adjust_contrast(Picture picture, double factor);
void adjust_saturation(Picture picture, double factor);
void adjust_sharpness(Picture from, Picture to, double factor);

void keep_bits(Picture picture, int bits);
/* Invert the values from `threshold` up. */
void solarise(Picture picture, int threshold);
/* Raise the values below `threshold`. */
void brighten_below(Picture picture, int threshold, uint8_t addition);
