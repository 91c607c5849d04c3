/* The picture that a list of steps works on. The input is decoded only when a step needs its pixels, so that
 * the crops until then just narrow the part to decode. */
#pragma once

#include "kernel.h"

typedef struct {
    Scratch *scratch;
    Input input;
    JpegHeader header;
    Box box; /* Always has the picture's size. Until the canvas is open, also its place in the input. */
    bool is_open;
    Picture picture;
    int spare; /* Which of the scratch's buffers the next picture may take. */
} Canvas;

Outcome new_canvas(Canvas *canvas, Scratch *scratch, Input input);

/* Keep a box that lies inside the picture. */
void narrow(Canvas *canvas, Box box);

/* Make sure that `picture` is there. */
Outcome open_canvas(Canvas *canvas);

/* Make room for the next picture, and hand out the one before. */
Outcome turn_over(Canvas *canvas, int height, int width, Picture *old);

/* Declines an output of another size than the picture's. */
Outcome write_canvas(Canvas *canvas, Output output);
