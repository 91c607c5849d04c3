/* From a JPEG's scan to the coefficients of the MCUs in a box. */
#pragma once

#include "entropy.h"

/* Consecutive MCUs, in reading order. */
typedef struct {
    int first;
    bool restarts; /* Whether the DC differences start from zero, rather than from the run before. */
} Run;

typedef struct {
    Entropy entropy;
    Buffer bits, ends, coefficients, stretches, runs;
    int count; /* Of stretches, and of the runs that say where each belongs. */
} Scan;

/* Decode at least the box of MCUs, keeping `sides[i]` squared coefficients of each block of component i.
 * Declines if anything that it has to read is irregular. */
Outcome decode_scan(Scan *scan, const JpegHeader *header, const int *sides, Box mcus);

void scan_free(Scan *scan);
