/* A separable filter: first across and then down, rounding to bytes in between, as torch does. */
#pragma once

#include "weights.h"

typedef struct {
    Weights down, across;
    Buffer columns, narrow;
} Resampler;

/* Apply the resampler's weights, which were made for a plane of this size. `to` is new, and of theirs. */
Outcome resample(Resampler *resampler, Plane from, Plane to);

void resampler_free(Resampler *resampler);
