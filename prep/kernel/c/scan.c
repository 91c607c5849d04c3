#include "scan.h"

#include "stuffing.h"

enum {
    MOST_COEFFICIENTS =
        1 << 25,       /* With more, a library's decoder, which holds none, needs much less memory. */
    LEAD_IN = 8 * 512, /* bits */
};

static int16_t *coefficients_from(const Scan *scan, size_t mcu) {
    return (int16_t *)scan->coefficients.data + mcu * (size_t)scan->entropy.mcu_size;
}

static Outcome reserve(Scan *scan, int stretches, size_t mcus) {
    TRY(buffer_reserve(&scan->stretches, (size_t)stretches * sizeof(Stretch)));
    TRY(buffer_reserve(&scan->runs, (size_t)stretches * sizeof(Run)));
    return buffer_reserve(&scan->coefficients, mcus * (size_t)scan->entropy.mcu_size * sizeof(int16_t));
}

/* libjpeg passes over bytes that are left, or paints on when it runs out. Either may mean damage. */
static bool ends_cleanly(const Stretch *stretch) {
    return !stretch->is_invalid && ROUND_UP(stretch->reached, 8) == stretch->end;
}

/* Restart intervals depend on nothing before them, so those outside the box are passed over. */
static Outcome decode_intervals(Scan *scan, const JpegHeader *header, Box box, int intervals) {
    int columns = header->columns, all = header->rows * columns, interval = header->interval;
    int first_needed = (box.top * columns + box.left) / interval;
    TRY(reserve(scan, intervals - first_needed, (size_t)(intervals - first_needed) * (size_t)interval));
    const size_t *ends = scan->ends.data;
    Stretch *stretches = scan->stretches.data;
    Run *runs = scan->runs.data;
    size_t stored = 0;
    scan->count = 0;
    for (int i = first_needed; i < intervals; i++) {
        int first = i * interval, mcus = MIN(interval, all - first), column = first % columns;
        if (column + mcus <= columns && (column + mcus <= box.left || column >= box.left + box.width))
            continue;
        runs[scan->count] = (Run){first, true};
        stretches[scan->count++] = (Stretch){.start = i ? 8 * ends[i - 1] : 0,
                                             .end = 8 * ends[i],
                                             .coefficients = coefficients_from(scan, stored),
                                             .most = mcus,
                                             .is_counted = true};
        stored += (size_t)mcus;
    }
    decode_stretches(&scan->entropy, scan->bits.data, stretches, scan->count);
    for (int i = 0; i < scan->count; i++)
        if (stretches[i].mcus != stretches[i].most || !ends_cleanly(stretches + i))
            return DECLINED;
    return DONE;
}

/* Without restart markers, nothing tells where an MCU starts. But a decoder that starts anywhere soon falls
 * into step with the true one, and stays there. So each lane guesses its start by decoding a short lead-in.
 * A guess is proven when the stretch before ends on that very bit. Otherwise its stretch is decoded again. */
static Outcome decode_by_guesses(Scan *scan, int all, size_t size) {
    const uint8_t *bits = scan->bits.data;
    /* Any stretch might hold nearly all MCUs. The pages that it leaves untouched cost nothing. */
    TRY(reserve(scan, LANES, (size_t)LANES * (size_t)all));
    Stretch *stretches = scan->stretches.data;
    Run *runs = scan->runs.data;
    for (int i = 0; i < LANES; i++) {
        size_t cut = size / LANES * (size_t)i;
        stretches[i] = (Stretch){.start = i ? cut - LEAD_IN : 0,
                                 .end = cut,
                                 .coefficients = coefficients_from(scan, (size_t)i * (size_t)all),
                                 .most = all};
    }
    decode_stretches(&scan->entropy, bits, stretches, LANES);
    for (int i = 0; i < LANES; i++) {
        stretches[i].start = stretches[i].reached;
        stretches[i].end = i + 1 < LANES ? MIN(stretches[i + 1].reached, size) : size;
    }
    decode_stretches(&scan->entropy, bits, stretches, LANES);

    int found = 0;
    for (int i = 0; i < LANES; found += stretches[i++].mcus) {
        if (i && stretches[i].start != stretches[i - 1].reached) {
            stretches[i].start = stretches[i - 1].reached;
            decode_stretches(&scan->entropy, bits, stretches + i, 1);
        }
        if (stretches[i].is_invalid)
            return DECLINED;
        runs[i] = (Run){found, i == 0};
    }
    scan->count = LANES;
    return found == all && ends_cleanly(stretches + LANES - 1) ? DONE : DECLINED;
}

Outcome decode_scan(Scan *scan, const JpegHeader *header, const int *sides, Box box) {
    Coding coding = {0};
    for (int i = 0; i < header->count; i++) {
        const Component *own = header->components + i;
        coding.books[i][0] = own->dc, coding.books[i][1] = own->ac;
        coding.blocks[i] = (uint8_t)(own->down * own->across), coding.sides[i] = (uint8_t)sides[i];
    }
    TRY(prepare_entropy(&scan->entropy, &coding));

    int all = header->rows * header->columns;
    size_t size = (size_t)(header->end - header->scan);
    /* A block takes two bits at least. So no header gets much memory or time that its file does not back. */
    if ((int64_t)all * scan->entropy.mcu_size > MOST_COEFFICIENTS ||
        (size_t)all * (size_t)(scan->entropy.mcu_length / BLOCK) > 4 * size)
        return DECLINED;
    int last_needed = (box.top + box.height - 1) * header->columns + box.left + box.width - 1;
    int intervals = last_needed / header->interval + 1;
    TRY(buffer_reserve(&scan->ends, (size_t)intervals * sizeof(size_t)));
    TRY(buffer_reserve(&scan->bits, size + OVERREAD));
    TRY(unstuff(header, intervals, scan->bits.data, scan->ends.data));

    size_t length = 8 * ((size_t *)scan->ends.data)[intervals - 1];
    bool is_worth_guessing = header->interval == all && length >= 2 * LANES * LEAD_IN;
    return is_worth_guessing ? decode_by_guesses(scan, all, length)
                             : decode_intervals(scan, header, box, intervals);
}

void scan_free(Scan *scan) {
    Buffer *buffers[] = {&scan->bits, &scan->ends, &scan->coefficients, &scan->stretches, &scan->runs};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        buffer_free(buffers[i]);
}
