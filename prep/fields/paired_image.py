"""A second image of the same scene, at its own scale: a picture like the image, or an array of values."""

import io
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from prep.columns import Mask, as_mask
from prep.fields.image import Image
from prep.fields.kind import Column, PixelKind
from prep.format.schema import VALUES

if TYPE_CHECKING:
    from prep.images.frame import Follower


class PairedImage(PixelKind):
    @property
    def noun(self) -> str:
        return f"{self.name} image"

    @property
    def plural(self) -> str:
        return f"{self.noun}s"

    @property
    def columns(self) -> Sequence[str]:
        return [f"has_{self.name}", *self.place]

    @property
    def follower(self) -> "Follower":
        from prep.images.pairs import follow_with_pair  # late, as only resize needs the decoders

        return partial(follow_with_pair, self.name)

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(rows[f"has_{self.name}"])

    def in_words(self, rows: pa.Table) -> str:
        form = "16-bit or float values" if self.field.form == VALUES else "a second image"
        return f"{form}, at {self.field.scale:.4g} times the image's size"

    def versions(self, rows: pa.Table) -> Column:
        return self.stored(rows)

    def thumbnail(self, stored: bytes, side: int) -> bytes:
        """Values are drawn in greys, from about the lowest to about the highest."""
        if self.field.form == VALUES:
            import PIL.Image  # late, as only the report needs it

            values = np.atleast_3d(np.load(io.BytesIO(stored), allow_pickle=False))
            step = max(1, max(values.shape[:2]) // side)
            values = values[::step, ::step, 0].astype(np.float64)
            finite = values[np.isfinite(values)]
            low, high = np.percentile(finite, (1, 99)) if len(finite) else (0, 1)
            greys = np.interp(np.nan_to_num(values, nan=low), (low, high), (0, 255))
            PIL.Image.fromarray(greys.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
            stored = file.getvalue()
        return Image(self.field).thumbnail(stored, side)
