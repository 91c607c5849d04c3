"""The image itself, which every kept sample has and whose geometry the others follow."""

import io
from collections.abc import Sequence

import pyarrow as pa

from prep.columns import Mask, as_mask
from prep.fields.kind import PixelKind


class Image(PixelKind):
    is_target = False
    noun = "image"

    @property
    def columns(self) -> Sequence[str]:
        return self.place

    def present(self, rows: pa.Table) -> Mask:
        return as_mask(rows[self.place.checksum].is_valid())

    def thumbnail(self, stored: bytes, side: int) -> bytes:
        import PIL.Image  # late, as only the report needs it

        with PIL.Image.open(io.BytesIO(stored), formats=["JPEG", "PNG", "WEBP"]) as image:
            # The browser enlarges a tiny image, and with it every flaw of its coding.
            tiny = max(image.size) <= side // 2
            image.thumbnail((side, side), PIL.Image.Resampling.BILINEAR)
            jpeg = io.BytesIO()
            image.convert("RGB").save(jpeg, "JPEG", quality=92 if tiny else 65, subsampling=0 if tiny else 2)
        return jpeg.getvalue()
