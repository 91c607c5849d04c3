#include "stuffing.h"

#include <immintrin.h>

/* Copy up to the next 0xFF, or the end, and return how many bytes that is. More may be written. */
static inline size_t copy_plain(const uint8_t *from, size_t size, uint8_t *to) {
    size_t done = 0;
    for (; size - done >= VECTOR; done += VECTOR) {
        __m256i bytes = _mm256_loadu_si256((const __m256i *)(from + done));
        _mm256_storeu_si256((__m256i *)(to + done), bytes);
        unsigned found = (unsigned)_mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1)));
        if (found)
            return done + _tzcnt_u32(found);
    }
    for (; done < size && from[done] != 0xFF; done++)
        to[done] = from[done];
    return done;
}

Outcome unstuff(const JpegHeader *header, int count, uint8_t *bits, size_t *ends) {
    int last = DIVIDE_UP(header->rows * header->columns, header->interval) - 1;
    const uint8_t *from = header->scan;
    size_t written = 0;
    for (int done = 0; done < count; from += 2) {
        size_t plain = copy_plain(from, (size_t)(header->end - from), bits + written);
        from += plain, written += plain;
        if (header->end - from < 2)
            return DECLINED;
        /* Stuffing and markers come in no order that the CPU could predict, so both take one path. */
        int code = from[1], is_marker = code != 0;
        if (is_marker & (code != (done == last ? EOI : RST0 + done % 8)))
            return DECLINED;
        bits[written] = 0xFF;
        ends[done] = written;
        written += (size_t)!is_marker, done += is_marker;
    }
    return DONE;
}

uint8_t *stuff(const uint8_t *bits, size_t size, uint8_t *to) {
    for (const uint8_t *end = bits + size;;) {
        size_t left = (size_t)(end - bits), plain = copy_plain(bits, ROUND_UP(left, VECTOR), to);
        if (plain >= left)
            return to + left;
        to[plain + 1] = 0;
        bits += plain + 1, to += plain + 2;
    }
}
