#include "encode.h"

#include <string.h>

#include "fdct.h"
#include "huffman.h"
#include "stuffing.h"
#include "vectors.h"

enum {
    LONGEST_RUN = 15,
    MCU_BYTES = MOST_BLOCKS * BLOCK * LONGEST_SYMBOL / 8 + VECTOR, /* At most, with room to write beyond. */
    MEAN_MCU_BYTES = 3 * MCU_SIDE * MCU_SIDE, /* Noise at quality 100 takes two thirds of this. */
};

/* A symbol's code, followed by room for the bits of a value, which `mask` picks. */
typedef struct {
    uint32_t code, mask;
    uint64_t length;
} Code;

/* By the leading zeros of the value's magnitude as 16 bits, and by the run of zeros before it. */
typedef struct {
    Code of[17][LONGEST_RUN + 1];
} Codes;

/* Declines a book that lacks a symbol, as one that was fitted to another picture does. */
static Outcome list_codes(const CodeBook *book, bool is_dc, Codes *codes) {
    memset(codes, 0, sizeof *codes);
    int lacking = is_dc ? 12 : 2 + 10 * (LONGEST_RUN + 1), number = 0;
    for (unsigned length = 1, code = 0; length <= 16; length++, code <<= 1)
        for (int left = book->counts[length - 1]; left; left--, code++) {
            unsigned size = book->symbols[number] & 15, run = book->symbols[number++] >> 4;
            Code *own = &codes->of[16 - size][run];
            bool is_needed = is_dc ? !run && size <= 11 : size ? size <= 10 : run % LONGEST_RUN == 0;
            if (!is_needed || own->length || code >> length)
                return DECLINED;
            *own = (Code){code << size, (1u << size) - 1, length + size};
            lacking--;
        }
    return lacking ? DECLINED : DONE;
}

/* The lowest `count` of `bits` belong to the byte `at`, which is not yet full. */
typedef struct {
    uint8_t *at;
    uint64_t bits, count;
} Writer;

/* There is room for two symbols between one `flush` and the next. */
ALWAYS_INLINE void put(Writer *writer, const Code *code, unsigned value) {
    writer->bits = writer->bits << code->length | code->code | (value & code->mask);
    writer->count += code->length;
}

/* Writing eight bytes costs less than asking how many are full. */
ALWAYS_INLINE void flush(Writer *writer) {
    uint64_t word = __builtin_bswap64(writer->bits << (-writer->count & 63));
    memcpy(writer->at, &word, sizeof word);
    writer->at += writer->count / 8, writer->count %= 8;
}

ALWAYS_INLINE const Code *codes_for(const Codes *codes, uint16_t magnitude) {
    return codes->of[_lzcnt_u64(magnitude) - 48];
}

typedef struct {
    Quantiser quantiser;
    Codes dc[MOST_COMPONENTS], ac[MOST_COMPONENTS];
    uint8_t
        places[BLOCK]; /* Of the first block's coefficients among its `Terms`, in the order of the file. */
} Tables;

static Outcome prepare_tables(const JpegHeader *header, Tables *tables) {
    for (int i = 0; i < BLOCK; i++)
        tables->places[i] = (uint8_t)(ZIGZAG[i] / 8 * 16 + ZIGZAG[i] % 8);
    for (int i = 0; i < MOST_COMPONENTS; i++) {
        TRY(list_codes(&header->components[i].dc, true, tables->dc + i));
        TRY(list_codes(&header->components[i].ac, false, tables->ac + i));
    }
    return prepare_quantiser(&tables->quantiser, header);
}

/* `levels` has the last DC value of each component. A block that is not shown only repeats that. */
static void put_block(Writer *shared, const Tables *tables, const Terms *terms, int block, bool is_shown,
                      int *levels) {
    Writer writer = *shared; /* A copy, which the stores of bytes cannot be suspected of changing. */
    int component = MAX(block - 3, 0);
    const uint16_t *magnitudes = terms[block / 2].magnitudes + block % 2 * 8;
    const int16_t *bits = terms[block / 2].bits + block % 2 * 8;
    int step = is_shown ? *bits + (*bits < 0) - levels[component] : 0;
    levels[component] += step;
    put(&writer, codes_for(tables->dc + component, (uint16_t)MAX(step, -step)),
        (unsigned)(step - (step < 0)));

    const Codes *ac = tables->ac + component;
    size_t next = 1;
    for (uint64_t left = is_shown ? terms[block / 2].nonzero[block % 2] & ~1ull : 0; flush(&writer), left;)
#pragma GCC unroll 2
        for (int turn = 0; turn < 2 && left; turn++, left &= left - 1) {
            size_t number = _tzcnt_u64(left), run = number - next, place = tables->places[number];
            for (; __builtin_expect(run > LONGEST_RUN, 0); run -= LONGEST_RUN + 1)
                put(&writer, codes_for(ac, 0) + LONGEST_RUN, 0), flush(&writer);
            put(&writer, codes_for(ac, magnitudes[place]) + run, (unsigned)bits[place]);
            next = number + 1;
        }
    if (next < BLOCK)
        put(&writer, codes_for(ac, 0), 0), flush(&writer); /* the end of the block */
    *shared = writer;
}

Outcome new_draft(const uint8_t *head, size_t size, Buffer *buffer, Draft *draft) {
    JpegHeader *header = &draft->header;
    draft->head = head;
    TRY(read_jpeg_header(head, size, header));
    if (header->components[0].down != 2 || header->scan != header->end)
        return DECLINED;
    TRY(new_planes(buffer, header->rows * MCU_SIDE, header->columns * MCU_SIDE, MOST_COMPONENTS,
                   draft->ycbcr));
    for (int i = 0; i < MOST_COMPONENTS; i++) {
        draft->ycbcr[i].height = DIVIDE_UP(header->height, i ? 2 : 1);
        draft->ycbcr[i].width = DIVIDE_UP(header->width, i ? 2 : 1);
    }
    return DONE;
}

/* Repeat the last column and row up to whole squares of this side. */
static void fill_up(Plane plane, int side) {
    int width = ROUND_UP(plane.width, side);
    for (int y = 0; y < plane.height; y++)
        memset(row_of(plane, y) + plane.width, row_of(plane, y)[plane.width - 1],
               (size_t)(width - plane.width));
    for (int y = plane.height; y % side; y++)
        memcpy(row_of(plane, y), row_of(plane, y - 1), (size_t)width);
}

Outcome write_draft(const Draft *draft, Buffer *buffer, size_t *size) {
    const JpegHeader *header = &draft->header;
    Tables tables;
    TRY(prepare_tables(header, &tables));
    for (int i = 0; i < MOST_COMPONENTS; i++)
        fill_up(draft->ycbcr[i], i ? 8 : MCU_SIDE);
    int mcus = header->rows * header->columns, levels[MOST_COMPONENTS] = {0};
    size_t head = (size_t)(header->scan - draft->head), most = head + (size_t)mcus * MEAN_MCU_BYTES;
    TRY(buffer_reserve(buffer, most + 2 * MCU_BYTES));
    uint8_t *start = memcpy(buffer->data, draft->head, head), *to = start + head;
    uint8_t plain[MCU_BYTES] = {0};
    Writer writer = {0};

    for (int mcu = 0; mcu < mcus; mcu++) {
        if (to > start + most)
            return DECLINED;
        int row = mcu / header->columns, column = mcu % header->columns;
        Terms terms[PAIRS];
        transform_mcu(&tables.quantiser, draft->ycbcr, row, column, terms);
        writer.at = plain;
        for (int block = 0; block < MOST_BLOCKS; block++) {
            bool is_shown = block > 3 || (8 * (2 * row + block / 2) < header->height &&
                                          8 * (2 * column + block % 2) < header->width);
            put_block(&writer, &tables, terms, block, is_shown, levels);
        }
        bool is_last = mcu + 1 == mcus, ends_interval = is_last || (mcu + 1) % header->interval == 0;
        if (ends_interval) /* Ones fill its last byte. */
            put(&writer, &(Code){0x7F, 0, 7}, 0), flush(&writer), writer.count = 0;
        to = stuff(plain, (size_t)(writer.at - plain), to);
        if (ends_interval) {
            *to++ = 0xFF, *to++ = (uint8_t)(is_last ? EOI : RST0 + mcu / header->interval % 8);
            memset(levels, 0, sizeof levels);
        }
    }
    *size = (size_t)(to - start);
    return DONE;
}
