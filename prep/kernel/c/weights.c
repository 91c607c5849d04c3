#include "weights.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double SUPPORTS[FILTERS] = {
    [NEAREST] = 0.5, [LANCZOS] = 3, [BILINEAR] = 1, [BICUBIC] = 2, [BOX] = 0.5, [HAMMING] = 1,
};

/* Sines would take longer than the resizing does, so these two filters are read from tables. */
enum { STEPS = 512 /* to a pixel */ };
static float lanczos[3 * STEPS + 2], hamming[STEPS + 2];

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

void tabulate_filters(void) {
    for (int i = 0; i < 3 * STEPS; i++)
        lanczos[i] = (float)(sinc((double)i / STEPS) * sinc((double)i / STEPS / 3));
    for (int i = 0; i < STEPS; i++)
        hamming[i] = (float)(sinc((double)i / STEPS) * (0.54 + 0.46 * cos(M_PI * i / STEPS)));
}

ALWAYS_INLINE float look_up(const float *table, float distance, float support) {
    float place = MIN(distance, support) * STEPS;
    int below = (int)place;
    return table[below] + (table[below + 1] - table[below]) * (place - (float)below);
}

ALWAYS_INLINE float response(Filter filter, float x) {
    float d = fabsf(x);
    switch (filter) {
    case BILINEAR:
        return MAX(1 - d, 0);
    case BICUBIC:
        return d < 1 ? (1.5f * d - 2.5f) * d * d + 1 : d < 2 ? (((d - 5) * d + 8) * d - 4) * -0.5f : 0;
    case LANCZOS:
        return look_up(lanczos, d, 3);
    case HAMMING:
        return look_up(hamming, d, 1);
    default: /* The window alone decides which pixels a box takes. */
        return 1;
    }
}

/* Also returns room for one new pixel's weights as floats. */
static Outcome reserve(Weights *weights, int count, int taps, float **exact) {
    weights->count = count, weights->taps = taps = ROUND_UP(taps, 2);
    size_t values = (size_t)count * (size_t)taps * sizeof(int16_t), firsts = (size_t)count * sizeof(int);
    TRY(buffer_reserve(&weights->buffer, values + firsts + (size_t)taps * sizeof(float)));
    weights->values = memset(weights->buffer.data, 0, values);
    weights->firsts = (int *)((char *)weights->buffer.data + values);
    *exact = (float *)(weights->firsts + count);
    return DONE;
}

/* Set the weights of new pixel `number` from `length` exact ones, which belong to the old pixels from
 * `first`. */
ALWAYS_INLINE void set(Weights *weights, int number, int size, int first, int length, const float *exact) {
    weights->firsts[number] = MAX(MIN(first, size - weights->taps), 0);
    int16_t *values =
        weights->values + (size_t)number * (size_t)weights->taps + (first - weights->firsts[number]);
    float total = 0;
    for (int i = 0; i < length; i++)
        total += exact[i];
    /* Rounding the running sum, and not each weight, makes them add up to 1, so that a flat colour stays. */
    float scale = total > 0 ? (1 << WEIGHT_BITS) / total : 0, sum = 0;
    long given = 0;
    for (int i = 0; i < length; i++) {
        sum += exact[i];
        long due = i == length - 1 ? 1 << WEIGHT_BITS : lrintf(sum * scale);
        values[i] = (int16_t)(due - given), given = due;
    }
}

ALWAYS_INLINE Outcome weigh(Weights *weights, Filter filter, int size, double start, double stop, int count,
                            bool mirror) {
    double scale = (stop - start) / count, stretch = filter == NEAREST ? 1 : MAX(scale, 1);
    double support = SUPPORTS[filter] * stretch, to_filter = 1 / stretch;
    float *exact;
    TRY(reserve(weights, count, (int)MIN(ceil(2 * support), size), &exact));
    for (int i = 0; i < count; i++) {
        double centre = start + (i + 0.5) * scale;
        int first = CLAMP((int)(centre - support + 0.5), 0, size - 1);
        int length = CLAMP(MIN((int)(centre + support + 0.5), size) - first, 1, weights->taps);
        float x = (float)((first + 0.5 - centre) * to_filter), step = (float)to_filter;
        for (int tap = 0; tap < length; tap++)
            exact[tap] = response(filter, x + (float)tap * step);
        set(weights, mirror ? count - 1 - i : i, size, first, length, exact);
    }
    return DONE;
}

Outcome resizing_weights(Weights *weights, Filter filter, int size, double start, double stop, int count,
                         bool mirror) {
    /* The usual filter gets a copy of the loop without the choice in it. */
    return filter == BILINEAR ? weigh(weights, BILINEAR, size, start, stop, count, mirror)
                              : weigh(weights, filter, size, start, stop, count, mirror);
}

enum { WIDEST = 255 };

/* `shape` has the weight at each distance. Beyond its ends, the row is reflected or else repeats them. */
static Outcome centred_weights(Weights *weights, int size, const float *shape, int radius, bool reflects) {
    float *exact;
    TRY(reserve(weights, size, MIN(2 * radius + 1, size), &exact));
    for (int i = 0; i < size; i++) {
        int first = MAX(i - radius, 0), length = MIN(i + radius + 1, size) - first;
        memset(exact, 0, (size_t)length * sizeof *exact);
        for (int at = i - radius; at <= i + radius; at++) {
            int nearest = CLAMP(at, 0, size - 1);
            exact[(reflects ? 2 * nearest - at : nearest) - first] += shape[abs(at - i)];
        }
        set(weights, i, size, first, length, exact);
    }
    return DONE;
}

Outcome blurring_weights(Weights *weights, int size, int radius, double sigma) {
    float bell[WIDEST + 1];
    if (radius > WIDEST)
        return DECLINED;
    /* Tails too small for a weight are left out. A kernel is often much wider than its sigma needs. */
    radius = (int)MIN(radius, ceil(4.5 * sigma));
    for (int i = 0; i <= radius; i++)
        bell[i] = (float)exp(-0.5 * (i / sigma) * (i / sigma));
    return centred_weights(weights, size, bell, radius, true);
}

/* A plain box that reaches r pixels each way has the variance r (r + 1) / 3. Take the widest that has no
 * more, and then as much of the next two pixels as makes up the rest. */
Outcome box_weights(Weights *weights, int size, double variance) {
    float box[WIDEST + 1];
    int reach = 0;
    for (box[0] = 1; (reach + 1) * (reach + 2) <= 3 * variance; box[++reach] = 1)
        if (reach + 1 == WIDEST)
            return DECLINED;
    double lacking = variance - reach * (reach + 1) / 3.0, next = (reach + 1) * (reach + 1);
    box[reach + 1] = (float)((2 * reach + 1) * lacking / (2 * (next - variance)));
    return centred_weights(weights, size, box, reach + 1, false);
}

void trim_weights(Weights *weights, int size, int *start, int *length) {
    int *firsts = weights->firsts, count = weights->count, least = MIN(firsts[0], firsts[count - 1]);
    *start = least, *length = MIN(MAX(firsts[0], firsts[count - 1]) + weights->taps, size) - least;
    for (int i = 0; i < count; i++)
        firsts[i] -= least;
}
