"""A segmentation mask: a picture of ids, which follows its image's geometry."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from prep.columns import Ints, Mask, as_mask, whole
from prep.fields.kind import Column, PixelKind
from prep.fields.tallies import Tallier, named_ids, tally_mask, tally_starts
from prep.options.changes import read_mask_ids

if TYPE_CHECKING:
    from prep.images.frame import Follower


class SegmentationMask(PixelKind):
    noun = "mask"

    @property
    def columns(self) -> Sequence[str]:
        return [f"has_{self.name}", *self.place]

    @property
    def follower(self) -> "Follower":
        from prep.images.masks import follow_with_mask  # late, as only resize needs the decoders

        return follow_with_mask

    @property
    def converter(self) -> Callable[[bytes], bytes] | None:
        if not self.field.form:
            return None
        from prep.images.mask_ids import with_ids  # late, as few datasets need it

        return partial(with_ids, read_mask_ids([self.field.form]))

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(rows[f"has_{self.name}"])

    def versions(self, rows: pa.Table) -> Column:
        return self.stored(rows)

    @property
    def tally(self) -> Tallier:
        return partial(tally_mask, read_mask_ids([self.field.form]) if self.field.form else None)

    def strata(self, rows: pa.Table) -> Column | None:
        """Its ids, once dedupe has counted them."""
        if self.tally_column not in rows.column_names:
            return None
        tallies = whole(rows[self.tally_column])
        if (named := named_ids(tallies)) is None:
            return None
        codes, ids = named
        names = pa.array([f"{self.name} id {one}" for one in ids], pa.large_string()).take(codes)
        return pa.LargeListArray.from_arrays(tally_starts(tallies), names, mask=tallies.is_null())

    def thumbnail(self, stored: bytes, side: int) -> bytes:
        """Ids 1 and 2 are both black as greys, so each id gets a colour, the same in every mask."""
        from PIL import Image  # late, as only the report needs it

        with Image.open(io.BytesIO(stored), formats=["PNG"]) as image:
            image.thumbnail((side, side), Image.Resampling.NEAREST, reducing_gap=None)
            channels = np.atleast_3d(np.asarray(image)).astype(np.int64)
        jpeg = io.BytesIO()
        Image.fromarray(_colours(channels[..., :3])).save(jpeg, "JPEG", quality=80, subsampling=0)
        return jpeg.getvalue()

    def colour(self, name: str) -> str:
        channels = list(bytes.fromhex(name[1:])) if name.startswith("#") else [int(name)]
        return "#" + _colours(np.array(channels)).tobytes().hex()


def _colours(channels: Ints) -> NDArray[np.uint8]:
    ids = channels @ 257 ** np.arange(channels.shape[-1])
    return np.asarray(ids[..., None] * (97, 167, 211) % (251, 241, 239), np.uint8)
