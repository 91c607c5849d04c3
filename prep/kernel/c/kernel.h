/* All that the kernel offers, in plain C. module.c hands it to Python, and the fuzzer calls it directly.
 *
 * No input can make it read or write outside its buffers: neither a file's bytes, nor a step's numbers. */
#pragma once

#include "jpeg.h"
#include "resample.h"

/* The memory of one thread. It starts as zeros. */
typedef struct {
    JpegScratch jpeg;
    Resampler resampler;
    Buffer pictures[2], shared;
} Scratch;

void scratch_free(Scratch *scratch);

/* Give the memory back if an unusually large image has made it grow. */
void scratch_trim(Scratch *scratch);

/* A JPEG file if `height` is 0, and otherwise rows of RGB pixels that lie `size` bytes apart. */
typedef struct {
    const uint8_t *data;
    ptrdiff_t size;
    int height, width;
} Input;

/* Three planes with no gaps, of bytes or, with `scales` and `biases` for each, of floats. */
typedef struct {
    void *data;
    int height, width;
    const float *scales, *biases;
} Output;

/* The steps (see prep/kernel/steps.py) in `count` numbers, and where their result goes. */
typedef struct {
    const double *steps;
    size_t count;
    Output output;
    /* DECLINED for a JPEG that is not for the kernel, a step out of range, or a result of another size. */
    Outcome outcome;
} Job;

/* Run jobs on one input, which is decoded once. */
void run_jobs(Scratch *scratch, Input input, Job *jobs, size_t count);

/* Resize the part of a JPEG between the `edges` left, top, right and bottom with Lanczos, from a decoding at
 * 1/`reduction`. The pixels have one channel if the image is grey, and otherwise R, G, B and 255. */
Outcome shrink(Scratch *scratch, Input input, int reduction, const double *edges, Output output,
               int channels);

/* Complete a JPEG of 4:2:0 that `head` has up to its scan, from `count` pixels of R, G, B and a spare byte.
 * The `file` lies in the scratch, and has the bytes that libjpeg-turbo would write. */
Outcome encode(Scratch *scratch, Input head, const uint8_t *pixels, size_t count, Input *file);

/* `shrink` and `encode` in one, for a colour JPEG, which stays luma and chroma throughout. `luma` gets a copy
 * of the resized luma. */
Outcome transcode(Scratch *scratch, Input input, int reduction, const double *edges, Input head, Plane luma,
                  Input *file);

enum { LIGHT_STEPS = 1 << 14 };

/* For each channel and value of a pixel: the red, green and blue light that it adds, and a spare number. */
typedef struct {
    float of[3][256][4];
} Lights;

/* Add up the lights of pixels of four bytes. `coding` has the value for each of the LIGHT_STEPS sums. */
void mix_lights(const Lights *lights, const uint8_t *coding, const uint8_t *from, uint8_t *to, size_t count);

enum { MOST_HALVINGS = 8, SAMPLED_SIDE = 48, STRAY = 500 };

/* Fill `grey` with the mean grey of squares of 2^`halvings` pixels a side, which are grey or R, G, B and a
 * spare byte, `width` in a row. The squares must all lie inside them. */
void reduce_to_grey(const uint8_t *pixels, size_t width, size_t channels, int halvings, Plane grey);

/* As prep/kernel/reference.py describes it. */
typedef struct {
    int darkest, median, lightest;
    double changes[4][2];
} Survey;

/* Of at least one pixel, with no gaps between the rows. */
Survey survey(Plane grey);

/* Add to the 256 `counts` how often each value occurs. */
void count_bytes(const uint8_t *bytes, size_t size, int64_t *counts);
