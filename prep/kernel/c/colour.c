/* Plain loops over a row, written so that the compiler can use vectors. */
#include "colour.h"

#include <string.h>

#define EACH_ROW(picture, row, width)                                                \
    for (int plane_ = 0, width = (picture)->planes[0].width; plane_ < 3; plane_++)   \
        for (int y_ = 0; y_ < (picture)->planes[0].height; y_++)                     \
            for (uint8_t *row = row_of((picture)->planes[plane_], y_); row; row = NULL)

typedef struct {
    uint8_t *restrict red, *restrict green, *restrict blue;
} Row;

static Row row_at(const Picture *picture, int y) {
    return (Row){row_of(picture->planes[0], y), row_of(picture->planes[1], y), row_of(picture->planes[2], y)};
}

ALWAYS_INLINE int grey_of(int red, int green, int blue) {
    return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}

ALWAYS_INLINE uint8_t blend(int base, int value, float factor) {
    int blended = (int)((float)base + factor * (float)(value - base));
    return (uint8_t)CLAMP(blended, 0, 255);
}

static void blend_with_level(const Picture *picture, int level, float factor) {
    EACH_ROW(picture, row, width)
        for (int x = 0; x < width; x++)
            row[x] = blend(level, row[x], factor);
}

void adjust_brightness(const Picture *picture, float factor) { blend_with_level(picture, 0, factor); }

void adjust_contrast(const Picture *picture, float factor) {
    int height = picture->planes[0].height, width = picture->planes[0].width;
    int64_t total = 0, count = (int64_t)height * width;
    for (int y = 0; y < height; y++) {
        Row row = row_at(picture, y);
        int sum = 0;
        for (int x = 0; x < width; x++)
            sum += grey_of(row.red[x], row.green[x], row.blue[x]);
        total += sum;
    }
    blend_with_level(picture, (int)((2 * total + count) / (2 * count)), factor);
}

static void saturate_row(Row row, int width, float factor) {
    for (int x = 0; x < width; x++) {
        int red = row.red[x], green = row.green[x], blue = row.blue[x], grey = grey_of(red, green, blue);
        row.red[x] = blend(grey, red, factor);
        row.green[x] = blend(grey, green, factor);
        row.blue[x] = blend(grey, blue, factor);
    }
}

void adjust_saturation(const Picture *picture, float factor) {
    for (int y = 0; y < picture->planes[0].height; y++)
        saturate_row(row_at(picture, y), picture->planes[0].width, factor);
}

static void sharpen_row(const uint8_t *row, int stride, uint8_t *restrict to, int width, float factor) {
    const uint8_t *above = row - stride, *below = row + stride;
    for (int x = 1; x < width - 1; x++) {
        uint16_t sum = (uint16_t)(above[x - 1] + above[x] + above[x + 1] + row[x - 1] + 5 * row[x] + row[x + 1] +
                                  below[x - 1] + below[x] + below[x + 1] + 6);
        to[x] = blend(sum / 13, row[x], factor);
    }
}

void adjust_sharpness(const Picture *from, const Picture *to, float factor) {
    for (int i = 0; i < 3; i++) {
        Plane old = from->planes[i];
        for (int y = 0; y < old.height; y++) { /* The outermost pixels stay as they are. */
            memcpy(row_of(to->planes[i], y), row_of(old, y), (size_t)old.width);
            if (0 < y && y < old.height - 1)
                sharpen_row(row_of(old, y), old.stride, row_of(to->planes[i], y), old.width, factor);
        }
    }
}

/* One channel of a colour: `value` near the channel's own hue, less by `range` opposite, and a slope between.
 * `sixths` is the hue, counted from the start of the channel's fall, in 0 to 12. */
ALWAYS_INLINE uint8_t from_hsv(float sixths, float value, float range) {
    sixths = sixths >= 6 ? sixths - 6 : sixths;
    float fall = MIN(sixths, 4 - sixths);
    return (uint8_t)(int)(value - range * CLAMP(fall, 0, 1) + 0.5f);
}

/* Pillow holds hue and saturation as bytes on the way, so they are cut to those here too. */
static void shift_row(Row row, int width, uint8_t shift) {
    for (int x = 0; x < width; x++) {
        float red = row.red[x], green = row.green[x], blue = row.blue[x];
        float value = MAX(MAX(red, green), blue), range = value - MIN(MIN(red, green), blue);
        float turn = red == value ? green - blue : green == value ? blue - red + 2 * range : red - green + 4 * range;
        turn = turn < 0 ? turn + 6 * range : turn;
        int hue = (int)(turn * 42.5f / MAX(range, 1)), saturation = (int)(range * 255 / MAX(value, 1));
        float sixths = (float)((hue + shift) & 255) * (6.0f / 255);
        range = value * (float)saturation * (1.0f / 255);
        row.red[x] = from_hsv(sixths + 5, value, range);
        row.green[x] = from_hsv(sixths + 3, value, range);
        row.blue[x] = from_hsv(sixths + 1, value, range);
    }
}

void shift_hue(const Picture *picture, uint8_t shift) {
    for (int y = 0; y < picture->planes[0].height; y++)
        shift_row(row_at(picture, y), picture->planes[0].width, shift);
}

void keep_bits(const Picture *picture, int bits) {
    uint8_t kept = (uint8_t)(0xFF00 >> bits);
    EACH_ROW(picture, row, width)
        for (int x = 0; x < width; x++)
            row[x] &= kept;
}

void solarise(const Picture *picture, int threshold) {
    EACH_ROW(picture, row, width)
        for (int x = 0; x < width; x++)
            row[x] = row[x] < (int16_t)threshold ? row[x] : (uint8_t)~row[x];
}

void brighten_below(const Picture *picture, int threshold, int addition) {
    EACH_ROW(picture, row, width)
        for (int x = 0; x < width; x++)
            row[x] = row[x] < (int16_t)threshold ? (uint8_t)MIN(row[x] + (uint8_t)addition, 255) : row[x];
}

static void apply_table(Plane plane, const uint8_t *table) {
    for (int y = 0; y < plane.height; y++) {
        uint8_t *row = row_of(plane, y);
#pragma GCC unroll 8
        for (int x = 0; x < plane.width; x++)
            row[x] = table[row[x]];
    }
}

void autocontrast(const Picture *picture) {
    for (int i = 0; i < 3; i++) {
        Plane plane = picture->planes[i];
        uint8_t low = 255, high = 0, table[256];
        for (int y = 0; y < plane.height; y++) {
            const uint8_t *row = row_of(plane, y);
            for (int x = 0; x < plane.width; x++)
                low = MIN(low, row[x]), high = MAX(high, row[x]);
        }
        if (low == high || high - low == 255)
            continue;
        double scale = 255.0 / (high - low), offset = -low * scale;
        for (int value = 0; value < 256; value++)
            table[value] = (uint8_t)CLAMP((int)(value * scale + offset), 0, 255);
        apply_table(plane, table);
    }
}

static void count_values(Plane plane, int *counts) {
    /* Neighbours are often equal, and would wait for each other in a single histogram. */
    int apart[4][256] = {0};
    for (int y = 0; y < plane.height; y++) {
        const uint8_t *row = row_of(plane, y);
        int x = 0;
        for (; x + 4 <= plane.width; x += 4)
            apart[0][row[x]]++, apart[1][row[x + 1]]++, apart[2][row[x + 2]]++, apart[3][row[x + 3]]++;
        for (; x < plane.width; x++)
            apart[0][row[x]]++;
    }
    for (int value = 0; value < 256; value++)
        counts[value] = apart[0][value] + apart[1][value] + apart[2][value] + apart[3][value];
}

void equalise(const Picture *picture) {
    for (int i = 0; i < 3; i++) {
        Plane plane = picture->planes[i];
        int counts[256], highest = 255;
        count_values(plane, counts);
        while (!counts[highest])
            highest--;
        int step = (plane.height * plane.width - counts[highest]) / 255;
        if (!step)
            continue;
        uint8_t table[256];
        for (int value = 0, below = step / 2; value < 256; below += counts[value++])
            table[value] = (uint8_t)MIN(below / step, 255);
        apply_table(plane, table);
    }
}
