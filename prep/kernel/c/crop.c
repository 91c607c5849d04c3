#include "crop.h"

#include <string.h>

/* The pixel that stands at this place along an axis of `size`, or -1 for the fill. */
static int source_of(int place, int size, Padding padding) {
    if (0 <= place && place < size)
        return place;
    if (padding == CONSTANT)
        return -1;
    if (padding == EDGE || size == 1)
        return CLAMP(place, 0, size - 1);
    int period = padding == REFLECT ? 2 * size - 2 : 2 * size;
    place = (place % period + period) % period;
    return place < size ? place : period - place - (padding == SYMMETRIC);
}

void copy_window(Plane from, int top, int left, Padding padding, uint8_t fill, Plane to) {
    int first = CLAMP(-left, 0, to.width), stop = CLAMP(from.width - left, first, to.width);
    for (int y = 0; y < to.height; y++) {
        uint8_t *new = row_of(to, y);
        int row = source_of(top + y, from.height, padding);
        if (row < 0) {
            memset(new, fill, (size_t)to.width);
            continue;
        }
        const uint8_t *old = row_of(from, row);
        if (first < stop)
            memcpy(new + first, old + (left + first), (size_t)(stop - first));
        for (int x = first ? 0 : stop; x < to.width; x = x + 1 == first ? stop : x + 1) {
            int column = source_of(left + x, from.width, padding);
            new[x] = column < 0 ? fill : old[column];
        }
    }
}

static void reverse(const uint8_t *restrict from, uint8_t *restrict to, int width) {
    for (int x = 0; x < width; x++)
        to[x] = from[width - 1 - x];
}

void flip(Plane from, bool is_horizontal, Plane to) {
    for (int y = 0; y < from.height; y++)
        if (is_horizontal)
            reverse(row_of(from, y), row_of(to, y), from.width);
        else
            memcpy(row_of(to, y), row_of(from, from.height - 1 - y), (size_t)from.width);
}
