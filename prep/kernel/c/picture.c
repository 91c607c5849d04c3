#include "picture.h"

#include <stdlib.h>

enum { CACHE_LINE = 64 };

Outcome buffer_reserve(Buffer *buffer, size_t size) {
    if (size <= buffer->size)
        return DONE;
    buffer_free(buffer);
    if (posix_memalign(&buffer->data, CACHE_LINE, size)) {
        buffer->data = NULL;
        return NO_MEMORY;
    }
    buffer->size = size;
    return DONE;
}

void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

Outcome new_planes(Buffer *buffer, int height, int width, int count, Plane *planes) {
    if (MIN(height, width) < 1 || MAX(height, width) > LONGEST_SIDE || (int64_t)height * width > MOST_PIXELS)
        return DECLINED;
    /* An odd number of vectors, so that the rows of a column do not compete for a few sets of the cache. */
    int stride = ((DIVIDE_UP(width, VECTOR) + 1) | 1) * VECTOR;
    size_t size = (size_t)stride * (size_t)(height + 1);
    TRY(buffer_reserve(buffer, (size_t)count * size));
    for (int i = 0; i < count; i++)
        planes[i] = (Plane){(uint8_t *)buffer->data + (size_t)i * size, stride, height, width};
    return DONE;
}
