/* Between plain bits and a scan, which has a zero after each 0xFF, and restart markers. */
#pragma once

#include "jpeg_header.h"

enum { RST0 = 0xD0, EOI = 0xD9 };

/* Copy the first `count` restart intervals to `bits`, and note in `ends` the byte at which each ends there.
 * `bits` needs room for the whole scan and a vector. Declines unless the right marker follows each. */
Outcome unstuff(const JpegHeader *header, int count, uint8_t *bits, size_t *ends);

/* Copy bytes, with their zeros, and return where they end. Both sides need a vector to spare. */
uint8_t *stuff(const uint8_t *bits, size_t size, uint8_t *to);
