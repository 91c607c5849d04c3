/* Pictures as planes of bytes, and the memory that they and everything else live in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(value, low, high) MIN(MAX(value, low), high)
#define DIVIDE_UP(a, b) (((a) + (b)-1) / (b))
#define ROUND_UP(a, b) (DIVIDE_UP(a, b) * (b))
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Larger pictures are left to a library. Within these, every offset in a plane fits an int. */
enum { LONGEST_SIDE = 1 << 16, MOST_PIXELS = 1 << 26 };

typedef enum {
    DONE,
    DECLINED, /* The input is not one for the kernel, or is irregular: a library has the last word. */
    NO_MEMORY,
} Outcome;

#define TRY(call)                  \
    do {                           \
        Outcome outcome_ = (call); \
        if (outcome_ != DONE)      \
            return outcome_;       \
    } while (0)

/* Memory that is used again and again, and so only ever grows. */
typedef struct {
    void *data;
    size_t size;
} Buffer;

/* At least `size` bytes, aligned for vectors. What the buffer held may be lost. */
Outcome buffer_reserve(Buffer *buffer, size_t size);
void buffer_free(Buffer *buffer);

/* A rectangle of pixels. */
typedef struct {
    int top, left, height, width;
} Box;

/* Vector loops need no special ending, because a plane may be read and written beyond its edges: by
 * VECTOR bytes at the right, and by one row at the bottom. */
enum { VECTOR = 32 };
typedef struct {
    uint8_t *data;
    int stride, height, width;
} Plane;

/* Red, green and blue, of one size and stride. */
typedef struct {
    Plane planes[3];
} Picture;

static inline uint8_t *row_of(Plane plane, int y) { return plane.data + (ptrdiff_t)y * plane.stride; }

/* The box must lie inside the plane. */
static inline Plane part_of(Plane plane, Box box) {
    return (Plane){row_of(plane, box.top) + box.left, plane.stride, box.height, box.width};
}

static inline bool lies_inside(Box box, int height, int width) {
    return box.top >= 0 && box.left >= 0 && box.height > 0 && box.width > 0 &&
           box.height <= height - box.top && box.width <= width - box.left;
}

/* `count` planes of one size in `buffer`, with undefined pixels. */
Outcome new_planes(Buffer *buffer, int height, int width, int count, Plane *planes);
