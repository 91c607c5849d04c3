#include "canvas.h"

#include <string.h>

#include "vectors.h"

Outcome new_canvas(Canvas *canvas, Scratch *scratch, Input input, JpegHeader *header) {
    *canvas = (Canvas){
        .scratch = scratch, .input = input, .header = header, .box = {0, 0, input.height, input.width}};
    if (!input.height) {
        TRY(read_jpeg_header(input.data, (size_t)input.size, header));
        canvas->box = (Box){0, 0, header->height, header->width};
    }
    return MAX(canvas->box.height, canvas->box.width) > LONGEST_SIDE ? DECLINED : DONE;
}

Outcome decode_ahead(Canvas *canvas, Box box, Picture *decoded) {
    if (canvas->input.height)
        return DONE;
    TRY(decode_box(&canvas->scratch->jpeg, canvas->header, box, &canvas->scratch->shared, decoded));
    canvas->decoded = decoded, canvas->box.top = -box.top, canvas->box.left = -box.left;
    return DONE;
}

void narrow(Canvas *canvas, Box box) {
    for (int i = 0; canvas->is_open && i < 3; i++)
        canvas->picture.planes[i] = part_of(canvas->picture.planes[i], box);
    canvas->box = (Box){canvas->box.top + box.top, canvas->box.left + box.left, box.height, box.width};
}

/* 32 pixels. Each half of a register takes 48 bytes in three pieces. 16 and 3 have no common factor, so a
 * channel's bytes lie at other places in each piece: two blends gather them, and one shuffle sorts them. */
ALWAYS_INLINE void split_vector(const uint8_t *from, uint8_t *const *rows, int x) {
    const __m256i thirds =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0));
    const __m256i order = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 3, 6, 9, 12, 15, 18, 21, 24, 27, 30, 33, 36, 39, 42, 45));
    __m256i pieces[3];
    for (int i = 0; i < 3; i++)
        pieces[i] = load_halves(from + 16 * i, from + 16 * (3 + i));
    for (int channel = 0; channel < 3; channel++) {
        __m256i bytes = pieces[0];
        for (int i = 1; i < 3; i++) {
            __m256i is_here = _mm256_cmpeq_epi8(thirds, _mm256_set1_epi8((char)((channel + 3 - i) % 3)));
            bytes = _mm256_blendv_epi8(bytes, pieces[i], is_here);
        }
        __m256i places = _mm256_add_epi8(order, _mm256_set1_epi8((char)channel)); /* taken modulo 16 */
        store(rows[channel] + x, _mm256_shuffle_epi8(bytes, places));
    }
}

/* The input has no room to spare, so the last vector of a row overlaps the one before. */
static void split_channels(Input input, Box box, const Plane *planes) {
    enum { ROWS_AHEAD = 8, CACHE_LINE = 64 };
    for (int y = 0; y < box.height; y++) {
        const uint8_t *from = input.data + (box.top + y) * input.size + 3 * box.left;
        uint8_t *rows[3] = {row_of(planes[0], y), row_of(planes[1], y), row_of(planes[2], y)};
        /* Preloaded pixels are in no cache, and the CPU does not foresee the jump from row to row. */
        for (int at = 0; y + ROWS_AHEAD < box.height && at < 3 * box.width; at += CACHE_LINE)
            __builtin_prefetch(from + ROWS_AHEAD * input.size + at);
        if (box.width < VECTOR) {
            for (int at = 0; at < 3 * box.width; at++)
                rows[at % 3][at / 3] = from[at];
            continue;
        }
        for (int x = 0; x < box.width; x += VECTOR) {
            int first = MIN(x, box.width - VECTOR);
            split_vector(from + 3 * first, rows, first);
        }
    }
}

Outcome open_canvas(Canvas *canvas) {
    if (canvas->is_open)
        return DONE;
    canvas->is_open = true;
    Buffer *buffer = canvas->scratch->pictures + !canvas->spare;
    Box box = canvas->box;
    if (!canvas->input.height && !canvas->decoded)
        return decode_box(&canvas->scratch->jpeg, canvas->header, box, buffer, &canvas->picture);
    Plane *planes = canvas->picture.planes;
    TRY(new_planes(buffer, box.height, box.width, 3, planes));
    if (!canvas->decoded)
        split_channels(canvas->input, box, planes);
    for (int i = 0; canvas->decoded && i < 3; i++) /* a copy, since steps change it in place */
        for (int y = 0; y < box.height; y++)
            memcpy(row_of(planes[i], y), row_of(part_of(canvas->decoded->planes[i], box), y),
                   (size_t)box.width);
    return DONE;
}

Outcome turn_over(Canvas *canvas, int height, int width, Picture *old) {
    TRY(open_canvas(canvas));
    *old = canvas->picture;
    canvas->box = (Box){0, 0, height, width}, canvas->spare = !canvas->spare;
    return new_planes(canvas->scratch->pictures + !canvas->spare, height, width, 3, canvas->picture.planes);
}

/* A batch is too large for the cache, and is read much later. Streaming stores neither fetch the lines that
 * they overwrite nor push the kernel's own memory out, but they must be aligned. */
static void scale_row(const uint8_t *from, float *to, int width, float scale, float bias) {
    enum { FLOATS = VECTOR / sizeof(float) };
    int x = 0;
    for (; x < width && (uintptr_t)(to + x) % VECTOR; x++)
        to[x] = from[x] * scale + bias;
    for (; x + FLOATS <= width; x += FLOATS) {
        __m256i values = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)(from + x)));
        _mm256_stream_ps(to + x, _mm256_cvtepi32_ps(values) * scale + bias);
    }
    for (; x < width; x++)
        to[x] = from[x] * scale + bias;
}

static void copy_row(const uint8_t *from, uint8_t *to, int width) {
    if ((uintptr_t)to % VECTOR || width % VECTOR)
        memcpy(to, from, (size_t)width);
    else
        for (int x = 0; x < width; x += VECTOR)
            _mm256_stream_si256((__m256i *)(to + x), load(from + x));
}

Outcome write_canvas(Canvas *canvas, Output output) {
    if (canvas->box.height != output.height || canvas->box.width != output.width)
        return DECLINED;
    TRY(open_canvas(canvas));
    size_t at = 0, width = (size_t)output.width;
    for (int i = 0; i < 3; i++)
        for (int y = 0; y < output.height; y++, at += width) {
            const uint8_t *row = row_of(canvas->picture.planes[i], y);
            if (output.scales)
                scale_row(row, (float *)output.data + at, output.width, output.scales[i], output.biases[i]);
            else
                copy_row(row, (uint8_t *)output.data + at, output.width);
        }
    _mm_sfence(); /* Streaming stores may otherwise come after the news that the batch is ready. */
    return DONE;
}
