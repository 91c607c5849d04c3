/* Damages JPEGs and makes up steps, for a kernel that is built with sanitizers. test_fuzz.py builds and runs
 * it.
 *
 *     fuzz SEED RUNS FILE...
 *
 * The first file has 4:2:0 and the standard tables.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernel.h"

enum { SECONDS_FOR_ONE = 20, MOST_NUMBERS = 80 };

static uint64_t state;

static int below(int limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)((state >> 33) % (uint64_t)MAX(limit, 1));
}

static int between(int low, int high) { return low + below(high - low + 1); }
static double real(double low, double high) { return low + (high - low) * below(1 << 20) / (1 << 20); }

typedef struct {
    uint8_t *data;
    int size;
} File;

static File read_file(const char *path) {
    FILE *stream = fopen(path, "rb");
    fseek(stream, 0, SEEK_END);
    File file = {NULL, (int)ftell(stream)};
    rewind(stream);
    file.data = malloc((size_t)file.size);
    if (fread(file.data, 1, (size_t)file.size, stream) != (size_t)file.size)
        abort();
    fclose(stream);
    return file;
}

static int find_marker(File file, int code) {
    for (int at = 0; at + 9 < file.size; at++)
        if (file.data[at] == 0xFF && file.data[at + 1] == code)
            return at;
    return 0;
}

static void damage(File *file, File other) {
    int at = below(file->size), length = between(1, MIN(64, file->size - at));
    static const int MARKERS[] = {0xC0, 0xC4, 0xC4, 0xDA, 0xDB, 0xDD};
    int header = find_marker(*file, MARKERS[below(6)]) + below(below(2) ? 20 : 200);
    uint8_t *data = file->data;
    switch (below(10)) {
    case 0:
        file->size = MAX(at, 1);
        break;
    case 1:
        memmove(data + at, data + at + length, (size_t)(file->size - at - length));
        file->size = MAX(file->size - length, 1);
        break;
    case 2:
        memset(data + at, below(2) ? 0 : below(256), (size_t)MIN(length * length, file->size - at));
        break;
    case 3:
        length = MIN(length * length, MIN(file->size - at, other.size));
        memcpy(data + at, other.data + below(other.size - length + 1), (size_t)length);
        break;
    case 4:
        data[at] = 0xFF, data[MIN(at + 1, file->size - 1)] = (uint8_t)between(0xCF, 0xDA);
        break;
    case 5:
        data[MIN(header, file->size - 1)] = (uint8_t)below(256);
        break;
    case 6:
        data[MIN(header, file->size - 1)] += (uint8_t)between(-2, 2);
        break;
    default:
        data[at] ^= (uint8_t)(1 << below(8));
    }
}

/* Mostly sound steps, which end at the size that they leave in `output`. */
static size_t make_steps(double *numbers, Output *output) {
    double *at = numbers;
    int height = output->height, width = output->width;
#define ADD(...)                                                           \
    (memcpy(at, (double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__})), \
     at += sizeof((double[]){__VA_ARGS__}) / sizeof *at)
    for (int left = below(6), code = 0; left; left--, code = below(2) ? below(5) : below(17)) {
        int new_height = between(1, below(8) ? 70 : 300), new_width = between(1, below(8) ? 70 : 300);
        double top = real(0, height), edge = real(0, width);
        if (code == 0 && below(3)) {
            new_height = between(1, height - (int)top), new_width = between(1, width - (int)edge);
            ADD(0, top, edge, height = new_height, width = new_width, 0, 0, 0, 0);
        } else if (code == 0) {
            ADD(0, between(-99, height + 9), between(-99, width + 9), new_height, new_width, below(4), 1, 2,
                3);
            height = new_height, width = new_width;
        } else if (code == 1) {
            ADD(1, new_height, new_width, below(6));
            height = new_height, width = new_width;
        } else if (code == 2) {
            ADD(2, below(2));
        } else if (code == 3) {
            ADD(3, real(-2, 2), real(-2, 2), real(-50, 50), real(-2, 2), real(-2, 2), real(-50, 50), below(4),
                1, 2, 3);
        } else if (code == 4) {
            ADD(4, below(MIN(height, 20)), below(MIN(width, 20)), real(0, 5));
        } else if (code == 9) {
            ADD(9, real(-1, 1), below(2));
        } else if (code == 15) {
            ADD(15, real(0, below(20) ? 4 : 300));
        } else if (code == 16) {
            ADD(16, 2, below(2), below(2));
        } else if (code == 12) {
            ADD(12, real(-9, 300), real(-9, 300));
        } else if (code < 12) {
            ADD(code, below(2) ? real(0, 2) : real(-300, 300));
        } else {
            ADD(code);
        }
    }
    const double odd[] = {NAN, INFINITY, -INFINITY, -1,      0,          1e-300,
                          0.5, 17,       65536,     1 << 20, -(1 << 20), 1e300};
    size_t count = (size_t)(at - numbers);
    if (count && !below(8))
        numbers[below((int)count)] = odd[below(sizeof odd / sizeof *odd)];
    output->height = height, output->width = width;
    return below(50) ? count : (size_t)below((int)count);
}

/* Every allocation has its exact size, so that the sanitizer sees the first byte beyond it. */
static Outcome try_steps(Scratch *scratch, Input input, int height, int width) {
    const float scaling[3] = {1, 2, 3};
    Job jobs[3];
    size_t count = below(4) ? 1 : (size_t)between(2, 3);
    for (Job *job = jobs; job < jobs + count; job++) {
        double numbers[MOST_NUMBERS];
        Output output = {NULL, height, width, below(2) ? scaling : NULL, scaling};
        job->count = make_steps(numbers, &output);
        job->steps = memcpy(malloc(job->count * sizeof *numbers), numbers, job->count * sizeof *numbers);
        output.data = malloc((size_t)3 * (size_t)output.height * (size_t)output.width *
                             (output.scales ? sizeof(float) : 1));
        job->output = output;
    }
    run_jobs(scratch, input, jobs, count);
    for (Job *job = jobs; job < jobs + count; job++)
        free(job->output.data), free((void *)job->steps);
    return jobs->outcome;
}

static Outcome try_pixels(Scratch *scratch) {
    int height = between(1, 80), width = between(1, 80);
    uint8_t *pixels = malloc((size_t)(3 * height * width));
    for (int i = 0; i < 3 * height * width; i++)
        pixels[i] = (uint8_t)below(256);
    Outcome outcome = try_steps(scratch, (Input){pixels, 3 * width, height, width}, height, width);
    free(pixels);
    return outcome;
}

static void try_surveying(void) {
    int halvings = below(4), width = between(1, below(8) ? 40 : 300), height = between(1, 9);
    size_t across = (size_t)((width << halvings) + below(3)), channels = below(2) ? 1 : 4,
           size = channels * across * (size_t)(height << halvings);
    uint8_t *pixels = memset(malloc(size), below(256), size);
    pixels[below((int)size)] = (uint8_t)below(256);
    Plane grey = {malloc((size_t)(height * width)), width, height, width};
    reduce_to_grey(pixels, across, channels, halvings, grey);
    survey(grey);
    count_bytes(pixels, size - (size_t)below(4) % size, (int64_t[256]){0});
    free(pixels), free(grey.data);
}

/* `model` is a sound file of 4:2:0, whose head gets the size of the result. */
static Outcome try_transcoding(Scratch *scratch, Input input, int reduction, const double *edges,
                               File model) {
    JpegHeader header;
    read_jpeg_header(model.data, (size_t)model.size, &header);
    size_t size = (size_t)(header.scan - model.data);
    uint8_t *head = memcpy(malloc(size), model.data, size), height = (uint8_t)between(1, 70),
            width = (uint8_t)between(1, 70);
    memcpy(head + find_marker(model, 0xC0) + 5, (uint8_t[]){0, height, 0, width}, 4);
    Plane luma = {malloc((size_t)height * width), width, height, width - !below(50)};
    Outcome outcome =
        transcode(scratch, input, reduction, edges, (Input){head, (ptrdiff_t)size, 0, 0}, luma, &input);
    free(head), free(luma.data);
    return outcome;
}

static Outcome try_shrinking(Scratch *scratch, Input input, const JpegHeader *header, const File *model) {
    int channels = header->count == 1 ? 1 : 4, reduction = below(20) ? 1 << below(4) : between(-1, 16);
    double edges[4] = {0, 0, header->width, header->height};
    if (below(2))
        edges[below(4)] = real(-1, header->width + 1);
    if (model)
        return try_transcoding(scratch, input, reduction, edges, *model);
    Output output = {NULL, between(1, 70), between(1, 70), NULL, NULL};
    output.data = malloc((size_t)(output.height * output.width * channels));
    Outcome outcome = shrink(scratch, input, reduction, edges, output, channels);
    free(output.data);
    return outcome;
}

/* With the header of a file that may be damaged. */
static Outcome try_encoding(Scratch *scratch, Input input, const JpegHeader *header) {
    size_t count = (size_t)(header->height * header->width) + (below(20) ? 0 : (size_t)between(-1, 1));
    uint8_t *pixels = calloc(count, 4);
    int step = 1 << below(9);
    for (size_t i = 0; i < MIN(4 * count, 1 << 16); i++)
        pixels[i] = (uint8_t)(step == 256 ? -below(2) : below(step));
    input.size = header->scan - input.data;
    Outcome outcome = encode(scratch, input, pixels, count, &input);
    free(pixels);
    return outcome;
}

int main(int count, char **arguments) {
    state = strtoull(arguments[1], NULL, 10);
    int runs = atoi(arguments[2]), files = count - 3, done[5] = {0}, done_damaged = 0;
    File *sound = malloc((size_t)files * sizeof *sound);
    for (int i = 0; i < files; i++)
        sound[i] = read_file(arguments[3 + i]);
    Scratch *scratch = calloc(1, sizeof *scratch);
    tabulate_filters();

    for (int run = 0; run < runs; run++) {
        alarm(SECONDS_FOR_ONE);
        File file = sound[below(files)];
        file.data = memcpy(malloc((size_t)file.size), file.data, (size_t)file.size);
        int damages = below(4);
        for (int i = 0; i < damages; i++)
            damage(&file, sound[below(files)]);
        file.data = realloc(file.data, (size_t)file.size);

        Input input = {file.data, file.size, 0, 0};
        JpegHeader header;
        if (read_jpeg_header(file.data, (size_t)file.size, &header) != DONE || header.height > 2000 ||
            header.width > 2000)
            header = (JpegHeader){.height = 40, .width = 40, .count = 3};
        int path = below(7) % 4; /* Originals come from strangers, so they get as many turns as any. */
        Outcome outcome = path < 2    ? try_shrinking(scratch, input, &header, path ? sound : NULL)
                          : path == 2 ? try_steps(scratch, input, header.height, header.width)
                                      : try_pixels(scratch);
        done[path] += outcome == DONE, done_damaged += outcome == DONE && path < 3 && damages;
        done[4] += header.components[0].down == 2 && try_encoding(scratch, input, &header) == DONE;
        free(file.data);
        try_surveying();
        if (below(4)) /* Buffers that have grown would hide an overrun. Those that are kept may be stale. */
            scratch_free(scratch);
    }
    printf("%d %d %d %d %d %d\n", done[0], done[1], done[2], done[3], done[4], done_damaged);
    scratch_free(scratch), free(scratch);
    for (int i = 0; i < files; i++)
        free(sound[i].data);
    free(sound);
}
