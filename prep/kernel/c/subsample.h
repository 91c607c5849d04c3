/* From red, green and blue to the luma and chroma of 4:2:0, with exactly libjpeg-turbo's samples. */
#pragma once

#include "jpeg_header.h"

/* `pixels` has R, G, B and a spare byte. Its last column is repeated to fill an MCU, and its last row to fill
 * a pair. The planes get that width. */
void subsample(Plane pixels, Plane *ycbcr);
