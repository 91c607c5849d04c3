#include "levels.h"

static void apply_table(Plane plane, const uint8_t *table) {
    for (int y = 0; y < plane.height; y++) {
        uint8_t *row = row_of(plane, y);
#pragma GCC unroll 8
        for (int x = 0; x < plane.width; x++)
            row[x] = table[row[x]];
    }
}

void autocontrast(Picture picture) {
    for (int i = 0; i < 3; i++) {
        Plane plane = picture.planes[i];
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

void equalise(Picture picture) {
    for (int i = 0; i < 3; i++) {
        Plane plane = picture.planes[i];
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
