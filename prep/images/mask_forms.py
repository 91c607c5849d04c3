"""One mask can be saved in many modes. Describe what a mask holds, and bring it to a given form.

Every pixel *shows* a colour, written 0xRRGGBB. In a palette or grey mask it also has a value of its own.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from prep.kernel import occurring

Samples = NDArray[Any]
"""Rows x columns x channels."""
Form = Literal["index", "grey", "colour"]

GREY = 0x010101
"""Times a level, the colour of that grey."""
WIDENING = 257
"""Takes 8 bits to 16, and white to white."""

_MOST_LISTED = 256
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


class MaskLook(NamedTuple):
    mode: str
    """`P`, `I;16`, or one of `_MODES`."""
    colours: tuple[int, ...]
    """Those that it shows, or some of them if they are very many. Empty for `I;16`."""
    values: tuple[int, ...] = ()
    """For `P` the index of each colour, and for `I;16` the values."""
    whole: bool = True
    """Whether those lists are complete."""
    full_palette: bool = False
    """A palette of 256 entries was made for a dataset. A shorter one may have been fitted to this mask."""
    fits_either_way: bool = False
    """Whether its image has an EXIF turn, and its shape does not tell if it was drawn before or after."""

    @property
    def is_grey(self) -> bool:
        return all(colour == (colour & 255) * GREY for colour in self.colours) and (
            self.whole or self.mode == "I;16"
        )


def look_of(samples: Samples, palette: Samples | None) -> MaskLook:
    if palette is not None:
        indices, _ = occurring(samples)
        colours = _palette_colours(palette, indices)[indices]
        return MaskLook("P", tuple(colours.tolist()), tuple(indices.tolist()), True, len(palette) == 256)
    grey = samples.shape[2] == 1
    found, _ = occurring(samples if grey else _shown(samples))
    listed, whole = found[:_MOST_LISTED].tolist(), len(found) <= _MOST_LISTED
    if samples.dtype != np.uint8:
        return MaskLook("I;16", (), tuple(listed), whole)
    return MaskLook(
        _MODES[samples.shape[2]], tuple(v * GREY for v in listed) if grey else tuple(listed), (), whole
    )


@dataclass(frozen=True)
class MaskRule:
    """How the masks of a dataset come to one form."""

    form: Form
    """`index` keeps the indices of palette masks. `grey` and `colour` take what each mask shows."""
    narrow: bool = False
    """Whether the 16-bit masks are 8-bit ones, widened."""
    by_colour: tuple[str, ...] = ()
    """With `index`, the modes whose colours are looked up in `indices`. The others hold ids already."""
    indices: tuple[tuple[int, int], ...] = ()
    """Each colour with its index."""

    def change(self, look: MaskLook) -> list[object] | None:
        """What `apply` does to such a mask; None if it gives the right ids as it is."""
        narrowed = self.narrow and look.mode == "I;16"
        if look.mode in self.by_colour:
            table = dict(self.indices)
            ids = tuple(map(table.get, self.colours(look)))
            own = tuple(colour // GREY for colour in look.colours) if look.mode == "L" else look.values
            return None if ids == own else [self.form, ids]
        if self.form == "colour":
            stays = look.mode == "RGB"
        elif look.mode == "P":
            stays = self.form == "index" or look.colours == tuple(value * GREY for value in look.values)
        else:
            stays = look.mode in ("L", "I;16") and not narrowed
        return None if stays else ["colour" if self.form == "colour" else "grey", narrowed]

    def colours(self, look: MaskLook) -> tuple[int, ...]:
        """What a mask shows. A 16-bit value above 255 that is no widened one gives no valid colour."""
        if look.mode != "I;16":
            return look.colours
        return tuple(value // (WIDENING if self.narrow else 1) * GREY for value in look.values)

    def apply(self, samples: Samples, palette: Samples | None, look: MaskLook) -> Samples:
        if palette is not None:
            colours = _palette_colours(palette, np.array(look.values))[samples[..., 0]]
        else:
            colours = _shown(samples // WIDENING if self.narrow and look.mode == "I;16" else samples)
        if look.mode in self.by_colour:
            known, indices = np.array(sorted(self.indices)).T
            colours = indices.take(np.searchsorted(known, colours), mode="clip")
        shifts = (16, 8, 0) if self.form == "colour" else (0,)
        return np.dstack([(colours >> shift).astype(np.uint8) for shift in shifts])


def _shown(samples: Samples) -> Samples:
    """The colour of each pixel. Clear ones are black, unless all are black and so alpha holds the ids."""
    channels = [samples[..., number].astype(np.int32) for number in range(samples.shape[-1])]
    colours: Samples = (
        channels[0] << 16 | channels[1] << 8 | channels[2] if len(channels) > 2 else channels[0] * GREY
    )
    if len(channels) % 2 or (alpha := channels[-1]).min() == 255:
        return colours
    colours = np.where(alpha > 0, colours, 0)
    return colours if colours.any() else alpha * GREY


def _palette_colours(palette: Samples, used: Samples) -> Samples:
    """The colour of each index that is used. One beyond the palette is black."""
    colours, listed = np.zeros(256, np.int32), used[used < len(palette)]
    if len(listed):
        colours[listed] = _shown(palette[listed])
    return colours
