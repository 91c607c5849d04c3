/* The header of an ordinary JPEG: baseline, in one scan, and grey or YCbCr at 4:4:4, 4:2:2 or 4:2:0. */
#pragma once

#include "picture.h"

enum { MOST_COMPONENTS = 3, MOST_BLOCKS = 6 /* in an MCU */, BLOCK = 64 /* coefficients */ };
enum { MCU_SIDE = 16 /* pixels, at 4:2:0 */ };

/* The row and the column, as 8 * row + column, of each coefficient in the order of the file. */
extern const uint8_t ZIGZAG[BLOCK];

/* As in the file: how many codes there are of each length from 1 to 16, and then their symbols. */
typedef struct {
    uint8_t counts[16], symbols[256];
} CodeBook;

typedef struct {
    int down, across; /* Its blocks in an MCU. */
    CodeBook dc, ac;
    int16_t quantum[BLOCK]; /* By row and column. */
} Component;

typedef struct {
    int height, width, count;
    Component components[MOST_COMPONENTS];
    int rows, columns; /* Of MCUs, each of which has the blocks of all components for one rectangle. */
    int interval; /* The MCUs from one restart marker to the next. All of them, if there are no markers. */
    const uint8_t *scan, *end;
} JpegHeader;

/* Declines any other file. */
Outcome read_jpeg_header(const uint8_t *data, size_t size, JpegHeader *header);
