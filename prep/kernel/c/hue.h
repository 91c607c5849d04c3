/* Turning the hue, and keeping the saturation and the value. */
#pragma once

#include "picture.h"

/* By a part of the circle, from -0.5 to 0.5. Pillow holds hue and saturation `in_bytes` on the way. */
void turn_hue(Picture picture, double part, bool in_bytes);
