#include "kernel.h"

enum { MOST_KEPT = 48 << 20 };

void scratch_free(Scratch *scratch) {
    jpeg_scratch_free(&scratch->jpeg);
    resampler_free(&scratch->resampler);
    buffer_free(scratch->pictures);
    buffer_free(scratch->pictures + 1);
    buffer_free(&scratch->shared);
}

void scratch_trim(Scratch *scratch) {
    /* The other buffers are in proportion to these. */
    const Scan *scan = &scratch->jpeg.scan;
    size_t pictures = scratch->pictures[0].size + scratch->pictures[1].size + scratch->shared.size;
    if (scan->bits.size + scan->coefficients.size / LANES + pictures > MOST_KEPT)
        scratch_free(scratch);
}
