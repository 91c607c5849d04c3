/* The scan of a stored JPEG, as libjpeg-turbo would write it. The header is the caller's, so all tables are
 * those of a library. */
#pragma once

#include "jpeg_header.h"

/* A file that is yet to be written. */
typedef struct {
    const uint8_t *head;
    JpegHeader header;
    Plane ycbcr[MOST_COMPONENTS]; /* For the caller to fill. They have room for whole MCUs. */
} Draft;

/* `head` is a file of 4:2:0 up to its scan. The planes lie in `buffer`. */
Outcome new_draft(const uint8_t *head, size_t size, Buffer *buffer, Draft *draft);

/* The whole file, at the start of `buffer`. */
Outcome write_draft(const Draft *draft, Buffer *buffer, size_t *size);
