/* Run a list of steps on one image. Each is a code and its arguments, which are checked here. */
#include <math.h>

#include "affine.h"
#include "canvas.h"
#include "colour.h"
#include "crop.h"
#include "hue.h"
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
    BOX_BLUR,
    PERMUTE,
    CODES,
} Code;

static const size_t ARGUMENTS[CODES] = {
    [CROP] = 8,       [RESIZE] = 3,   [FLIP] = 1,           [AFFINE] = 10,   [BLUR] = 3,
    [BRIGHTNESS] = 1, [CONTRAST] = 1, [SATURATION] = 1,     [SHARPNESS] = 1, [HUE] = 2,
    [POSTERISE] = 1,  [SOLARISE] = 1, [BRIGHTEN_BELOW] = 2, [BOX_BLUR] = 1,  [PERMUTE] = 3,
};

/* Numbers within this make no sum or product overflow. */
static const double LARGEST = 1 << 20;

/* The steps that are still to run. */
typedef struct {
    const double *next, *end;
} Program;

static bool is_between(double value, double low, double high) { return low <= value && value <= high; }
static uint8_t as_byte(double value) { return (uint8_t)CLAMP(value, 0, 255); }
static Box as_box(const double *numbers) {
    return (Box){(int)numbers[0], (int)numbers[1], (int)numbers[2], (int)numbers[3]};
}

/* The arguments of the next step, if it has this code. */
static const double *peek(Program program, Code code) {
    return program.next < program.end && (Code)*program.next == code ? program.next + 1 : NULL;
}

static void skip(Program *program) { program->next += 1 + ARGUMENTS[(int)*program->next]; }

static Outcome crop(Canvas *canvas, Box box, Padding padding, const double *fill) {
    if (lies_inside(box, canvas->box.height, canvas->box.width)) {
        narrow(canvas, box);
        return DONE;
    }
    Picture old;
    TRY(turn_over(canvas, box.height, box.width, &old));
    for (int i = 0; i < 3; i++)
        copy_window(old.planes[i], box.top, box.left, padding, as_byte(fill[i]), canvas->picture.planes[i]);
    return DONE;
}

static Outcome filter_picture(Canvas *canvas) {
    Resampler *resampler = &canvas->scratch->resampler;
    Box read;
    trim_weights(&resampler->down, canvas->box.height, &read.top, &read.height);
    trim_weights(&resampler->across, canvas->box.width, &read.left, &read.width);
    narrow(canvas, read);
    Picture old;
    TRY(turn_over(canvas, resampler->down.count, resampler->across.count, &old));
    for (int i = 0; i < 3; i++)
        TRY(resample(resampler, old.planes[i], canvas->picture.planes[i]));
    return DONE;
}

/* A crop and a mirroring that come next are folded into the weights, where they cost nothing. */
static Outcome resize(Canvas *canvas, int height, int width, double filter, Program *rest) {
    if (MIN(height, width) < 1 || !is_between(filter, 0, FILTERS - 1))
        return DECLINED;
    Box old = canvas->box, kept = {0, 0, height, width};
    const double *next = peek(*rest, CROP);
    if (next && lies_inside(as_box(next), height, width))
        kept = as_box(next), skip(rest);
    bool mirror = (next = peek(*rest, FLIP)) && next[0] != 0;
    if (mirror)
        skip(rest);
    if (MAX(kept.height, kept.width) > LONGEST_SIDE)
        return DECLINED;
    double down = (double)old.height / height, across = (double)old.width / width;
    Resampler *resampler = &canvas->scratch->resampler;
    TRY(resizing_weights(&resampler->down, (Filter)filter, old.height, kept.top * down,
                         (kept.top + kept.height) * down, kept.height, false));
    TRY(resizing_weights(&resampler->across, (Filter)filter, old.width, kept.left * across,
                         (kept.left + kept.width) * across, kept.width, mirror));
    return filter_picture(canvas);
}

static Outcome blur(Canvas *canvas, double down, double across, double sigma) {
    Box old = canvas->box;
    if (!is_between(down, 0, old.height - 1) || !is_between(across, 0, old.width - 1) || sigma < 1e-6)
        return DECLINED;
    TRY(blurring_weights(&canvas->scratch->resampler.down, old.height, (int)down, sigma));
    TRY(blurring_weights(&canvas->scratch->resampler.across, old.width, (int)across, sigma));
    return filter_picture(canvas);
}

static Outcome box_blur(Canvas *canvas, double sigma) {
    enum { PASSES = 3 };
    Resampler *resampler = &canvas->scratch->resampler;
    TRY(box_weights(&resampler->down, canvas->box.height, sigma * sigma / PASSES));
    TRY(box_weights(&resampler->across, canvas->box.width, sigma * sigma / PASSES));
    for (int pass = 0; pass < PASSES; pass++)
        TRY(filter_picture(canvas));
    return DONE;
}

static Outcome warp(Canvas *canvas, const double *arguments) {
    enum { MARGIN = AFFINE_MARGIN };
    int height = canvas->box.height, width = canvas->box.width;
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

static Outcome permute(Canvas *canvas, const double *channels) {
    TRY(open_canvas(canvas));
    Picture old = canvas->picture;
    int taken = 0;
    for (int i = 0; i < 3; i++) {
        int channel = (int)CLAMP(channels[i], 0, 2);
        canvas->picture.planes[i] = old.planes[channel], taken |= 1 << channel;
    }
    return taken == 7 ? DONE : DECLINED;
}

/* The steps that change each pixel where it is. */
static void recolour(const Picture *picture, Code code, const double *arguments) {
    switch (code) {
    case BRIGHTNESS:
        adjust_brightness(*picture, arguments[0]);
        break;
    case CONTRAST:
        adjust_contrast(*picture, arguments[0]);
        break;
    case SATURATION:
        adjust_saturation(*picture, arguments[0]);
        break;
    case HUE:
        turn_hue(*picture, CLAMP(arguments[0], -0.5, 0.5), arguments[1] != 0);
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
}

static Outcome run_step(Canvas *canvas, Program *program) {
    Code code = (Code)*program->next;
    const double *arguments = program->next + 1;
    skip(program);
    if (BRIGHTNESS <= code && code <= SHARPNESS && fabs(arguments[0]) > LARGEST_FACTOR)
        return DECLINED;
    Picture old;
    switch (code) {
    case CROP:
        if (!is_between(arguments[4], 0, PADDINGS - 1))
            return DECLINED;
        return crop(canvas, as_box(arguments), (Padding)arguments[4], arguments + 5);
    case RESIZE:
        return resize(canvas, (int)arguments[0], (int)arguments[1], arguments[2], program);
    case AFFINE:
        return warp(canvas, arguments);
    case BLUR:
        return blur(canvas, arguments[0], arguments[1], arguments[2]);
    case BOX_BLUR:
        return box_blur(canvas, arguments[0]);
    case PERMUTE:
        return permute(canvas, arguments);
    case FLIP:
        TRY(turn_over(canvas, canvas->box.height, canvas->box.width, &old));
        for (int i = 0; i < 3; i++)
            flip(old.planes[i], arguments[0] != 0, canvas->picture.planes[i]);
        return DONE;
    case SHARPNESS:
        TRY(turn_over(canvas, canvas->box.height, canvas->box.width, &old));
        adjust_sharpness(old, canvas->picture, arguments[0]);
        return DONE;
    default:
        TRY(open_canvas(canvas));
        recolour(&canvas->picture, code, arguments);
        return DONE;
    }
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

static Outcome run_job(Canvas canvas, const Job *job) {
    for (Program program = {job->steps, job->steps + job->count}; program.next < program.end;)
        TRY(run_step(&canvas, &program));
    return write_canvas(&canvas, job->output);
}

/* The smallest box around the crops that the jobs begin with. One that begins otherwise needs everything. */
static Box wanted_by(const Job *jobs, size_t count, Box whole) {
    int top = whole.height, left = whole.width, bottom = 0, right = 0;
    for (const Job *job = jobs; job < jobs + count; job++) {
        const double *crop = peek((Program){job->steps, job->steps + job->count}, CROP);
        Box box = crop && lies_inside(as_box(crop), whole.height, whole.width) ? as_box(crop) : whole;
        top = MIN(top, box.top), bottom = MAX(bottom, box.top + box.height);
        left = MIN(left, box.left), right = MAX(right, box.left + box.width);
    }
    return (Box){top, left, bottom - top, right - left};
}

void run_jobs(Scratch *scratch, Input input, Job *jobs, size_t count) {
    Canvas canvas;
    JpegHeader header;
    Picture decoded;
    Outcome outcome = new_canvas(&canvas, scratch, input, &header);
    for (size_t i = 0; i < count; i++)
        if (!are_well_formed(jobs[i].steps, jobs[i].count))
            outcome = DECLINED;
    if (outcome == DONE && count > 1)
        outcome = decode_ahead(&canvas, wanted_by(jobs, count, canvas.box), &decoded);
    for (size_t i = 0; i < count; i++)
        jobs[i].outcome = outcome == DONE ? run_job(canvas, jobs + i) : outcome;
}
