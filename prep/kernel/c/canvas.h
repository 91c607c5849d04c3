/* The picture that a list of steps works on. The input is decoded only when a step needs its pixels, so that
 * the crops until then just narrow the part to decode. */
#pragma once

#include "kernel.h"

typedef struct {
    Scratch *scratch;
    Input input;
    const JpegHeader *header;
    const Picture *decoded; /* If it is there, it stands for the input. */
    Box box; /* Always has the picture's size. Until the canvas is open, also its place in the input. */
    bool is_open;
    Picture picture;
    int spare; /* Which of the scratch's buffers the next picture may take. */
} Canvas;

/* The canvas refers to `header`, which this fills. */
Outcome new_canvas(Canvas *canvas, Scratch *scratch, Input input, JpegHeader *header);

/* Decode this box of a new canvas now, so that copies of the canvas can share it. They must keep inside it.
 */
Outcome decode_ahead(Canvas *canvas, Box box, Picture *decoded);

/* Keep a box that lies inside the picture. */
void narrow(Canvas *canvas, Box box);

/* Make sure that `picture` is there. */
Outcome open_canvas(Canvas *canvas);

/* Make room for the next picture, and hand out the one before. */
Outcome turn_over(Canvas *canvas, int height, int width, Picture *old);

/* Declines an output of another size than the picture's. */
Outcome write_canvas(Canvas *canvas, Output output);
