/* Changes that go by each channel's own histogram, in place, with the arithmetic of Pillow's ImageOps. */
#pragma once

#include "picture.h"

/* Stretch each channel to the full range; or give each a flat histogram. */
void autocontrast(Picture picture);
void equalise(Picture picture);
