"""Say what the samples of a DICOM frame stand for (PS3.3, C.11).

Grey samples go through two steps. The *modality* step gives real units, such as Hounsfield's, and the
*window* gives the tones that a viewer shows. pydicom has both, but in 64-bit floats for every pixel, without
the steps of each frame, and with outputs whose range the caller must guess.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_color_lut

from prep.images.conventions import FLOAT_SCALE, INTEGER_SCALE
from prep.images.decode.source import Band, Source, mapped, spans
from prep.images.decode.strict import decoding
from prep.images.model import Undecodable

_Curve = Callable[[Band], Band]

_COLOUR = ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT")


def source_of(header: Dataset, frame: int, decode: Callable[[], Band], *, lossless: bool) -> Source:
    def reading(curve: _Curve) -> Callable[[int], Iterator[Band]]:
        def read(_: int) -> Iterator[Band]:
            for top, bottom in spans(size):
                with decoding("DICOM"):
                    band = curve(decode()[top:bottom])
                yield band

        return read

    size, model = (int(header.Columns), int(header.Rows)), header.PhotometricInterpretation
    top = 2 ** int(header.get("BitsStored") or header.BitsAllocated) - 1
    if model == "PALETTE COLOR":
        return Source(size, "RGB", reading(partial(_paint, _palette(header, min(top, 65535)))), lossless)
    if model in _COLOUR and header.SamplesPerPixel == 3:
        is_bytes = top == 255 and header.BitsAllocated == 8
        curve = _unchanged if is_bytes else partial(mapped, curve=lambda samples: _bytes(samples / top))
        return Source(size, "RGB", reading(curve), lossless, profile=header.get("ICCProfile") or None)
    if model not in ("MONOCHROME1", "MONOCHROME2") or header.SamplesPerPixel != 1:
        raise Undecodable(f"this kind of DICOM is not read (colour model {model}); convert it to PNG")

    is_inverse = model == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    is_deep = top > 255 or header.get("PixelRepresentation") == 1
    modality, modality_top = _modality(_of_frame(header, frame, "PixelValueTransformationSequence"), header)
    window = _window(_of_frame(header, frame, "FrameVOILUTSequence"), header)

    def shown(samples: Band) -> Band:
        if window or modality_top:
            share = window(1.0 * modality(samples)) if window else modality(samples) / modality_top
        else:
            share = samples / top
        return _bytes(1 - share if is_inverse else share)

    as_shown = Source(size, "L", reading(partial(mapped, curve=shown)), lossless)
    if not is_deep:
        return as_shown
    return replace(
        as_shown,
        read=reading(modality),
        full_scale=INTEGER_SCALE if "BitsStored" in header else FLOAT_SCALE,
        unbounded=True,
        white_is_zero=is_inverse,
        shown=as_shown if window or modality_top else None,
        scale_is_arbitrary=True,
    )


def _of_frame(header: Dataset, frame: int, keyword: str) -> Dataset:
    """Where a step is described: for this frame, for all frames, or at the top as in older files."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    groups = [*own, *(header.get("SharedFunctionalGroupsSequence") or [])]
    return next((group[keyword][0] for group in groups if group.get(keyword)), header)


def _modality(step: Dataset, header: Dataset) -> tuple[_Curve, int]:
    """Also gives the top of the values' range if a table fixes that, and otherwise 0."""
    if tables := step.get("ModalityLUTSequence"):
        return _table(tables[0], header)
    slope, intercept = _first(step, "RescaleSlope") or 1.0, _first(step, "RescaleIntercept") or 0.0
    return _unchanged if (slope, intercept) == (1, 0) else lambda samples: samples * slope + intercept, 0


def _unchanged(samples: Band) -> Band:
    return samples


def _window(step: Dataset, header: Dataset) -> _Curve | None:
    """From real units to shares of white. A table comes first, and of several windows the first."""
    if (tables := step.get("VOILUTSequence")) and tables[0].get("LUTData"):
        look_up, top = _table(tables[0], header)
        return lambda values: look_up(values) / top
    centre, width = _first(step, "WindowCenter"), _first(step, "WindowWidth")
    if centre is None or width is None or not width > 0:
        return None
    match str(step.get("VOILUTFunction")).upper():
        case "SIGMOID":
            return lambda values: 0.5 + np.tanh(2 * (values - centre) / width) / 2
        case function if function == "LINEAR_EXACT" or width < 1:
            return lambda values: 0.5 + (values - centre) / width
        case _:
            return lambda values: (
                0.5 + (values - centre + 0.5) / (width - 1) if width > 1 else values > centre - 0.5
            )


def _first(step: Dataset, keyword: str) -> float | None:
    value: Any = step.get(keyword)
    value = next(iter(value), None) if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)


def _table(item: Dataset, header: Dataset) -> tuple[_Curve, int]:
    """A look-up table and the top of its range, which files often declare wrongly."""
    count, first, _ = item.LUTDescriptor
    data = item.LUTData
    if isinstance(data, bytes):
        order = "<" if header.original_encoding[1] else ">"
        data = np.frombuffer(data, np.uint8 if len(data) == count else f"{order}u2")
    table = np.array(data, np.float64).ravel()

    def look_up(values: Band) -> Band:
        return np.asarray(table.take(np.rint(values.astype(np.float64) - first).astype(np.intp), mode="clip"))

    return look_up, 2 ** max(8, int(table.max()).bit_length()) - 1


def _palette(header: Dataset, top: int) -> Band:
    """Some files keep 8-bit colours in entries of 16 bits."""
    colours = apply_color_lut(np.arange(top + 1), header)[:, :3]
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _paint(palette: Band, indices: Band) -> Band:
    return palette.take(indices[..., 0], axis=0, mode="clip")


def _bytes(shares: Band) -> Band:
    result: Band = np.rint(np.fmin(np.fmax(shares, 0), 1) * 255).astype(np.uint8)  # fmax also turns NaN to 0
    return result
