/* Changes of colour, in place, with the arithmetic of Pillow's ImageEnhance and ImageOps. */
#pragma once

#include "picture.h"

/* A factor of 1 changes nothing, and 0 gives black, the mean grey, each pixel's grey, or a smoothed picture. */
void adjust_brightness(const Picture *picture, float factor);
void adjust_contrast(const Picture *picture, float factor);
void adjust_saturation(const Picture *picture, float factor);
void adjust_sharpness(const Picture *from, const Picture *to, float factor);

/* By so many 256ths of the circle. */
void shift_hue(const Picture *picture, uint8_t shift);

void keep_bits(const Picture *picture, int bits);
/* Invert the values from `threshold` up. */
void solarise(const Picture *picture, int threshold);
/* Raise the values below `threshold`. */
void brighten_below(const Picture *picture, int threshold, int addition);

/* Stretch each channel to the full range; or give each a flat histogram. */
void autocontrast(const Picture *picture);
void equalise(const Picture *picture);
