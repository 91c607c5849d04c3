/* A scan as plain bits: without the zero that follows each 0xFF, and without its restart markers. */
#pragma once

#include "jpeg_header.h"

/* Copy the first `count` restart intervals to `bits`, and note in `ends` the byte at which each ends there.
 * `bits` needs room for the whole scan and a vector. Declines unless the right marker follows each. */
Outcome unstuff(const JpegHeader *header, int count, uint8_t *bits, size_t *ends);
