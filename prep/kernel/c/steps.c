/* Run a list of steps on one image. Each is a code and its arguments, which are checked here. */
#include <math.h>
#include <string.h>

#include "affine.h"
#include "colour.h"
#include "crop.h"
#include "kernel.h"
#include "levels.h"

/* In the order of prep/kernel/steps.py. */
typedef enum {
    CROP,
    RESIZE,
    FLIP,
    AFFINE,
    BLUR,
    BRIGHTNESS,
    CONTRAST,
    SATURATION,
    SHARPNESS,
    HUE,
    POSTERISE,
    SOLARISE,
    BRIGHTEN_BELOW,
    AUTOCONTRAST,
    EQUALISE,
    CODES,
} Code;

static const size_t ARGUMENTS[CODES] = {
    [CROP] = 8,       [RESIZE] = 8,   [FLIP] = 1,           [AFFINE] = 10,   [BLUR] = 3,
    [BRIGHTNESS] = 1, [CONTRAST] = 1, [SATURATION] = 1,     [SHARPNESS] = 1, [HUE] = 1,
    [POSTERISE] = 1,  [SOLARISE] = 1, [BRIGHTEN_BELOW] = 2,
};

/* Numbers within this make no sum or product overflow. */
static const double LARGEST = 1 << 20;

/* The picture as it stands, and which of the scratch's buffers the next one may take. */
typedef struct {
    Scratch *scratch;
    Picture picture;
    int spare;
} Canvas;

static bool is_between(double value, double low, double high) { return low <= value && value <= high; }
static uint8_t as_byte(double value) { return (uint8_t)CLAMP(value, 0, 255); }
static Box as_box(const double *numbers) {
    return (Box){(int)numbers[0], (int)numbers[1], (int)numbers[2], (int)numbers[3]};
}

/* Make room for the next picture, and hand out the one before. */
static Outcome turn_over(Canvas *canvas, int height, int width, Picture *old) {
    *old = canvas->picture;
    canvas->spare = !canvas->spare;
    return new_planes(canvas->scratch->pictures + !canvas->spare, height, width, 3, canvas->picture.planes);
}

static Outcome crop(Canvas *canvas, Box box, Padding padding, const double *fill) {
    Plane *planes = canvas->picture.planes;
    if (lies_inside(box, planes->height, planes->width)) {
        for (int i = 0; i < 3; i++)
            planes[i] = part_of(planes[i], box);
        return DONE;
    }
    Picture old;
    TRY(turn_over(canvas, box.height, box.width, &old));
    for (int i = 0; i < 3; i++)
        copy_window(old.planes[i], box.top, box.left, padding, as_byte(fill[i]), planes[i]);
    return DONE;
}

static Outcome filter_picture(Canvas *canvas) {
    Resampler *resampler = &canvas->scratch->resampler;
    Picture old;
    TRY(turn_over(canvas, resampler->down.count, resampler->across.count, &old));
    for (int i = 0; i < 3; i++)
        TRY(resample(resampler, old.planes[i], canvas->picture.planes[i]));
    return DONE;
}

static Outcome resize(Canvas *canvas, const double *arguments) {
    Plane old = canvas->picture.planes[0];
    double height = arguments[0], width = arguments[1], filter = arguments[2], mirror = arguments[7];
    double top = arguments[3], left = arguments[4], bottom = arguments[5], right = arguments[6];
    if (!is_between(height, 1, LONGEST_SIDE) || !is_between(width, 1, LONGEST_SIDE) ||
        !is_between(filter, 0, FILTERS - 1) || !(0 <= top && top < bottom && bottom <= old.height) ||
        !(0 <= left && left < right && right <= old.width))
        return DECLINED;
    Resampler *resampler = &canvas->scratch->resampler;
    TRY(resizing_weights(&resampler->down, (Filter)filter, old.height, top, bottom, (int)height, false));
    TRY(resizing_weights(&resampler->across, (Filter)filter, old.width, left, right, (int)width,
                         mirror != 0));
    return filter_picture(canvas);
}

static Outcome blur(Canvas *canvas, double down, double across, double sigma) {
    Plane old = canvas->picture.planes[0];
    if (!is_between(down, 0, old.height - 1) || !is_between(across, 0, old.width - 1) || sigma < 1e-6)
        return DECLINED;
    TRY(blurring_weights(&canvas->scratch->resampler.down, old.height, (int)down, sigma));
    TRY(blurring_weights(&canvas->scratch->resampler.across, old.width, (int)across, sigma));
    return filter_picture(canvas);
}

static Outcome warp(Canvas *canvas, const double *arguments) {
    enum { MARGIN = AFFINE_MARGIN };
    int height = canvas->picture.planes[0].height, width = canvas->picture.planes[0].width;
    Filter filter = arguments[6] == NEAREST ? NEAREST : arguments[6] == BILINEAR ? BILINEAR : BICUBIC;
    if (arguments[6] != filter)
        return DECLINED;
    if (filter != NEAREST) {
        TRY(crop(canvas, (Box){-MARGIN, -MARGIN, height + 2 * MARGIN, width + 2 * MARGIN}, EDGE,
                 arguments + 7));
        TRY(crop(canvas, (Box){MARGIN, MARGIN, height, width}, EDGE, arguments + 7));
    }
    Picture old;
    TRY(turn_over(canvas, height, width, &old));
    uint8_t fill[3] = {as_byte(arguments[7]), as_byte(arguments[8]), as_byte(arguments[9])};
    transform(&old, arguments, filter, fill, &canvas->picture);
    return DONE;
}

static Outcome run_step(Canvas *canvas, Code code, const double *arguments) {
    const Picture *picture = &canvas->picture;
    int height = picture->planes[0].height, width = picture->planes[0].width;
    Picture old;
    switch (code) {
    case CROP:
        if (!is_between(arguments[4], 0, PADDINGS - 1))
            return DECLINED;
        return crop(canvas, as_box(arguments), (Padding)arguments[4], arguments + 5);
    case RESIZE:
        return resize(canvas, arguments);
    case AFFINE:
        return warp(canvas, arguments);
    case BLUR:
        return blur(canvas, arguments[0], arguments[1], arguments[2]);
    case FLIP:
        TRY(turn_over(canvas, height, width, &old));
        for (int i = 0; i < 3; i++)
            flip(old.planes[i], arguments[0] != 0, picture->planes[i]);
        break;
    case SHARPNESS:
        TRY(turn_over(canvas, height, width, &old));
        adjust_sharpness(old, *picture, (float)arguments[0]);
        break;
    case BRIGHTNESS:
        adjust_brightness(*picture, (float)arguments[0]);
        break;
    case CONTRAST:
        adjust_contrast(*picture, (float)arguments[0]);
        break;
    case SATURATION:
        adjust_saturation(*picture, (float)arguments[0]);
        break;
    case HUE:
        shift_hue(*picture, as_byte(arguments[0]));
        break;
    case POSTERISE:
        keep_bits(*picture, (int)CLAMP(arguments[0], 0, 8));
        break;
    case SOLARISE:
        solarise(*picture, (int)CLAMP(ceil(arguments[0]), 0, 256));
        break;
    case BRIGHTEN_BELOW:
        brighten_below(*picture, (int)CLAMP(ceil(arguments[0]), 0, 256), as_byte(arguments[1]));
        break;
    case AUTOCONTRAST:
        autocontrast(*picture);
        break;
    default:
        equalise(*picture);
    }
    return DONE;
}

static bool are_well_formed(const double *steps, size_t count) {
    for (size_t at = 0; at < count; at++)
        if (!is_between(steps[at], -LARGEST, LARGEST))
            return false;
    size_t at = 0;
    while (at < count && is_between(steps[at], 0, CODES - 1))
        at += 1 + ARGUMENTS[(int)steps[at]];
    return at == count;
}

static void split_row(const uint8_t *restrict from, uint8_t *restrict red, uint8_t *restrict green,
                      uint8_t *restrict blue, ptrdiff_t width) {
    for (ptrdiff_t x = 0; x < width; x++)
        red[x] = from[3 * x], green[x] = from[3 * x + 1], blue[x] = from[3 * x + 2];
}

/* Decode or copy the input. If the first step is a `wanted` crop, then that box alone. */
static Outcome open_input(Canvas *canvas, Input input, const Box *wanted, bool *is_cropped) {
    JpegHeader header;
    bool is_jpeg = !input.height;
    if (is_jpeg) {
        TRY(read_jpeg_header(input.data, (size_t)input.size, &header));
        input.height = header.height, input.width = header.width;
    }
    *is_cropped = wanted && lies_inside(*wanted, input.height, input.width);
    Box box = *is_cropped ? *wanted : (Box){0, 0, input.height, input.width};
    Buffer *buffer = canvas->scratch->pictures + !canvas->spare;
    if (is_jpeg)
        return decode_box(&canvas->scratch->jpeg, &header, box, buffer, &canvas->picture);
    Plane *planes = canvas->picture.planes;
    TRY(new_planes(buffer, box.height, box.width, 3, planes));
    for (int y = 0; y < box.height; y++)
        split_row(input.data + (box.top + y) * input.size + 3 * box.left, row_of(planes[0], y),
                  row_of(planes[1], y), row_of(planes[2], y), box.width);
    return DONE;
}

static void scale_row(const uint8_t *restrict from, float *restrict to, int width, float scale, float bias) {
    for (int x = 0; x < width; x++)
        to[x] = from[x] * scale + bias;
}

static void write_output(const Picture *picture, Output output) {
    size_t at = 0, width = (size_t)output.width;
    for (int i = 0; i < 3; i++)
        for (int y = 0; y < output.height; y++, at += width) {
            const uint8_t *row = row_of(picture->planes[i], y);
            if (output.scales)
                scale_row(row, (float *)output.data + at, output.width, output.scales[i], output.biases[i]);
            else
                memcpy((uint8_t *)output.data + at, row, width);
        }
}

Outcome run_steps(Scratch *scratch, Input input, const double *steps, size_t count, Output output) {
    if (!are_well_formed(steps, count))
        return DECLINED;
    Canvas canvas = {.scratch = scratch};
    bool begins_with_crop = count && (int)steps[0] == CROP, is_cropped;
    Box first = begins_with_crop ? as_box(steps + 1) : (Box){0};
    TRY(open_input(&canvas, input, begins_with_crop ? &first : NULL, &is_cropped));
    for (size_t at = is_cropped ? 1 + ARGUMENTS[CROP] : 0; at < count; at += 1 + ARGUMENTS[(int)steps[at]])
        TRY(run_step(&canvas, (Code)steps[at], steps + at + 1));
    if (canvas.picture.planes[0].height != output.height || canvas.picture.planes[0].width != output.width)
        return DECLINED;
    write_output(&canvas.picture, output);
    return DONE;
}
