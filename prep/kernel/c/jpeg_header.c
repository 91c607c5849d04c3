#include "jpeg_header.h"

#include <string.h>

const uint8_t ZIGZAG[BLOCK] = {
    0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,  12, 19, 26, 33, 40, 48,
    41, 34, 27, 20, 13, 6,  7,  14, 21, 28, 35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23,
    30, 37, 44, 51, 58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};

enum { SOF0 = 0xC0, DHT = 0xC4, SOI = 0xD8, SOS = 0xDA, DQT = 0xDB, DRI = 0xDD, COM = 0xFE };
enum { APP0 = 0xE0, APP_ICC = 0xE2, APP_ADOBE = 0xEE, APP15 = 0xEF, ADOBE_YCBCR = 1, TABLES = 4 };

typedef struct {
    const uint8_t *data;
    size_t size;
} Segment;

/* Where the tables and the frame lie, which the scan then refers to. */
typedef struct {
    const uint8_t *quanta[TABLES];
    Segment books[2][TABLES], frame;
    bool may_be_rgb;
    int profile_parts, profile_parts_due;
} Found;

static int big_endian(const uint8_t *at) { return at[0] << 8 | at[1]; }

static bool find_quanta(Segment segment, Found *found) {
    enum { SIZE = 1 + BLOCK };
    for (; segment.size; segment.data += SIZE, segment.size -= SIZE) {
        if (segment.size < SIZE || segment.data[0] >= TABLES) /* which rules out 16-bit tables too */
            return false;
        found->quanta[segment.data[0]] = segment.data + 1;
    }
    return true;
}

static bool find_books(Segment segment, Found *found) {
    while (segment.size) {
        if (segment.size < 17 || segment.data[0] >> 4 > 1 || (segment.data[0] & 15) >= TABLES)
            return false;
        size_t size = 16;
        for (int length = 1; length <= 16; length++)
            size += segment.data[length];
        if (size > sizeof(CodeBook) || size >= segment.size)
            return false;
        found->books[segment.data[0] >> 4][segment.data[0] & 15] = (Segment){segment.data + 1, size};
        segment.data += 1 + size, segment.size -= 1 + size;
    }
    return true;
}

static bool copy_book(const Segment *books, int number, CodeBook *book) {
    if (number >= TABLES || !books[number].data)
        return false;
    memcpy(book, books[number].data, books[number].size);
    return true;
}

/* `in_frame` is its id, sampling and quantum table, and `in_scan` its id and code books. */
static bool read_component(const uint8_t *in_frame, const uint8_t *in_scan, const Found *found,
                           Component *own) {
    if (in_frame[0] != in_scan[0] || in_frame[2] >= TABLES || !found->quanta[in_frame[2]])
        return false;
    own->across = in_frame[1] >> 4, own->down = in_frame[1] & 15;
    for (int i = 0; i < BLOCK; i++)
        own->quantum[ZIGZAG[i]] = found->quanta[in_frame[2]][i];
    return copy_book(found->books[0], in_scan[1] >> 4, &own->dc) &&
           copy_book(found->books[1], in_scan[1] & 15, &own->ac);
}

static bool has_usual_sampling(const JpegHeader *header) {
    const Component *luma = header->components;
    for (int i = 1; i < header->count; i++)
        if (luma[i].down != 1 || luma[i].across != 1)
            return false;
    return 1 <= luma->down && luma->down <= luma->across && luma->across <= (header->count == 1 ? 1 : 2);
}

static bool read_scan(Segment scan, const Found *found, JpegHeader *header) {
    const uint8_t *frame = found->frame.data;
    if (found->frame.size < 6 || frame[0] != 8)
        return false;
    header->height = big_endian(frame + 1), header->width = big_endian(frame + 3), header->count = frame[5];
    size_t count = frame[5];
    if ((count != 1 && count != 3) || found->frame.size != 6 + 3 * count || scan.size != 4 + 2 * count)
        return false;
    if (scan.data[0] != count ||
        memcmp(scan.data + 1 + 2 * count, "\0\x3F\0", 3)) /* all coefficients, whole */
        return false;
    /* With other ids, libjpeg looks for hints of whether the components are R, G and B. */
    if (count == 3 &&
        (found->may_be_rgb || frame[6] > 1 || frame[9] != frame[6] + 1 || frame[12] != frame[6] + 2))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!read_component(frame + 6 + 3 * i, scan.data + 1 + 2 * i, found, header->components + i))
            return false;
    enum { LIBJPEGS_LONGEST = 65500 };
    if (MAX(header->height, header->width) > LIBJPEGS_LONGEST ||
        found->profile_parts != found->profile_parts_due)
        return false;
    if (!header->height || !header->width || !has_usual_sampling(header))
        return false;
    header->rows = DIVIDE_UP(header->height, 8 * header->components[0].down);
    header->columns = DIVIDE_UP(header->width, 8 * header->components[0].across);
    if (!header->interval || header->interval > header->rows * header->columns)
        header->interval = header->rows * header->columns;
    return true;
}

static bool take_segment(int marker, Segment segment, Found *found, JpegHeader *header) {
    switch (marker) {
    case DQT:
        return find_quanta(segment, found);
    case DHT:
        return find_books(segment, found);
    case DRI:
        header->interval = segment.size == 2 ? big_endian(segment.data) : 0;
        return segment.size == 2;
    case SOF0:
        if (found->frame.data)
            return false;
        found->frame = segment;
        return true;
    case APP_ADOBE:
        if (segment.size >= 12 && !memcmp(segment.data, "Adobe", 5))
            found->may_be_rgb |= segment.data[11] != ADOBE_YCBCR;
        return true;
    case APP_ICC: /* libjpeg complains of a colour profile whose parts do not count up to their number. */
        if (segment.size < 14 || memcmp(segment.data, "ICC_PROFILE", 12))
            return true;
        if (!found->profile_parts++)
            found->profile_parts_due = segment.data[13];
        return segment.size > 14 && segment.data[12] == found->profile_parts &&
               segment.data[13] == found->profile_parts_due;
    case APP0: /* libjpeg complains of a version of JFIF that it does not know. */
        return segment.size < 6 || memcmp(segment.data, "JFIF", 5) || segment.data[5] == 1;
    default:
        return (APP0 < marker && marker <= APP15) || marker == COM;
    }
}

Outcome read_jpeg_header(const uint8_t *data, size_t size, JpegHeader *header) {
    Found found = {0};
    *header = (JpegHeader){.end = data + size};
    if (size < 2 || data[0] != 0xFF || data[1] != SOI)
        return DECLINED;
    for (size_t at = 2; size - at >= 4 && data[at] == 0xFF;) {
        size_t length = (size_t)big_endian(data + at + 2);
        if (length < 2 || length > size - at - 2)
            break;
        int marker = data[at + 1];
        Segment segment = {data + at + 4, length - 2};
        at += 2 + length;
        if (marker == SOS) {
            header->scan = data + at;
            return read_scan(segment, &found, header) ? DONE : DECLINED;
        }
        if (!take_segment(marker, segment, &found, header))
            break;
    }
    return DECLINED;
}
