"""What the images of one dataset must share, although no single file tells it.

Preparing an image also reports its `Traits`. From those of all images, resize chooses the `Conventions`. An
image's *treatment* is what the conventions do to it, so it must be prepared again only if that has changed.
An ordinary image has no traits and no treatment.
"""

import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

from prep.images.mask_forms import MaskLook, MaskRule

Span = tuple[float, float]
Visibility = Literal["shows", "faint", "vanishes"]
"""Of a transparent image on the background that the settings name."""

FLOAT_SCALE, INTEGER_SCALE = 1, 65535
_BLACK, _FLAT = 1 / 16, 2 / 255


class Levels(NamedTuple):
    """The values of an image whose file does not say which is white."""

    full_scale: float
    """The usual white of its type of sample."""
    low: float
    high: float
    inner_low: float
    """`low`, but for dead pixels and a value that stands for "no data"."""
    inner_high: float
    is_arbitrary: bool = False
    """Whether the image gets a window of its own if the dataset's would hide it."""


class PairLook(NamedTuple):
    """What a second image holds."""

    name: str
    channels: int
    """Of 16-bit or float values; 0 for an ordinary picture."""
    scale: float
    fits_either_way: bool = False
    """Whether its shape is its image's both before and after the EXIF turn, which it lacks itself."""


class Traits(NamedTuple):
    levels: Levels | None = None
    visibility: Visibility = "shows"
    mask: MaskLook | None = None
    unmeasured: bool = False
    """It was stored at the full scale of its type by a release that took no `levels`, so it may be deep."""
    pairs: tuple[PairLook, ...] = ()

    @property
    def fits_either_way(self) -> bool:
        return any(look and look.fits_either_way for look in (self.mask, *self.pairs))

    def joined(self, follower: "Traits") -> "Traits":
        """With those of a file that follows the image."""
        return self._replace(mask=follower.mask or self.mask, pairs=(*self.pairs, *follower.pairs))

    def to_text(self) -> str | None:
        return None if self == _ORDINARY else json.dumps([*self[:-1], *self.pairs])

    @classmethod
    def from_text(cls, text: str) -> "Traits":
        levels, visibility, mask, unmeasured, *pairs = json.loads(text)
        if mask:
            mode, colours, values, *flags = mask
            mask = MaskLook(mode, tuple(colours), tuple(values), *flags)
        return cls(
            levels and Levels(*levels), visibility, mask, unmeasured, tuple(map(PairLook._make, pairs))
        )


_ORDINARY = Traits()


@dataclass(frozen=True)
class Conventions:
    window: Span | None = None
    """Of the images that have `Levels`. None leaves each type of sample its full scale."""
    unit_floats: bool = False
    """Whether floats run from 0 to 1 beside integers, which alone get the window."""
    contrast: bool = True
    """Whether what white would hide is laid on black. Not so if the user has named a background."""
    masks: MaskRule | None = None
    """None stores each mask as it was saved."""
    mask_fill: int = 0
    """The id of a mask's padding. It is 0 where nothing is padded."""
    masks_drawn: Literal["upright", "stored"] | None = None
    """How the image stood for a mask or a pair that fits it either way."""

    def window_for(self, full_scale: float) -> Span | None:
        """The window of this type of sample, unless it is its full scale."""
        own = self.window == (0, full_scale) or (self.unit_floats and full_scale == FLOAT_SCALE)
        return None if own else self.window

    def loses(self, levels: Levels) -> bool:
        """Whether an image that shows something would come out black or flat."""
        black, white = self.window_for(levels.full_scale) or (0, levels.full_scale)
        low, high = (min(max((value - black) / (white - black), 0), 1) for value in (levels.low, levels.high))
        flat = _BLACK if levels.is_arbitrary else _FLAT  # which need not put up with a few shades
        return levels.low < levels.high and (high <= _BLACK or high - low < flat)

    def lays_on_black(self, traits: Traits) -> bool:
        return self.contrast and traits.visibility != "shows"

    def treatment(self, traits: Traits) -> str | None:
        """A text that differs whenever the stored bytes would."""
        window = self.window_for(traits.levels.full_scale) if traits.levels else None
        if traits.unmeasured and self.window not in ((0, FLOAT_SCALE), (0, INTEGER_SCALE)):
            window = self.window
        steps: list[object] = [
            window and [float(value) for value in window],
            self.lays_on_black(traits),
            self.masks.change(traits.mask) if self.masks and traits.mask else None,
        ]
        fill = self.mask_fill if traits.mask else 0
        is_upright = traits.fits_either_way and self.masks_drawn == "upright"
        steps += [fill, is_upright] if fill or is_upright else []
        return json.dumps(steps) if any(steps) else None
