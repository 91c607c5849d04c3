/* Along one axis, how much each old pixel counts for each new one. */
#pragma once

#include "picture.h"

/* Pillow's filters, by its numbers. */
typedef enum { NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, FILTERS } Filter;

enum { WEIGHT_BITS = 14 };

/* New pixel i is the sum of `taps` old ones from `firsts[i]` on, times `values[i * taps...]`. Taps are taken
 * in pairs, so there is an even number of them, and the last may be the pixel beyond the end, with weight 0.
 */
typedef struct {
    int count, taps;
    int *firsts;
    int16_t *values;
    Buffer buffer;
} Weights;

/* Once, before any other thread runs. */
void tabulate_filters(void);

/* Those of Pillow's `resize`, from the stretch between `start` and `stop` of `size` pixels to `count`. */
Outcome resizing_weights(Weights *weights, Filter filter, int size, double start, double stop, int count,
                         bool mirror);

/* Those of torchvision's `gaussian_blur`, which reflects at the ends. `radius` is below `size`. */
Outcome blurring_weights(Weights *weights, int size, int radius, double sigma);

/* Those of a box with this variance, whose outermost pixels count in part. It repeats the ends. */
Outcome box_weights(Weights *weights, int size, double variance);

/* Find the stretch of the `size` old pixels that the weights read, and count from its start from now on. */
void trim_weights(Weights *weights, int size, int *start, int *length);
