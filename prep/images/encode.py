"""Write the stored image. It is encoded once and decoded every epoch, so the settings favour the decoder."""

import io

import numpy as np
import simplejpeg
from PIL import Image

from prep.images.decode.source import Band
from prep.images.model import Encoding, Size, Undecodable

_LONGEST_SIDE = {"jpg": 65_500, "webp": 16_383}


def check_encodable(size: Size, encoding: Encoding) -> None:
    """Refuse, before any decoding, a picture that the format cannot hold."""
    limit = _LONGEST_SIDE.get(encoding)
    if limit and max(size) > limit:
        raise Undecodable(
            f"the image would be stored at {size[0]}x{size[1]}, but --encode {encoding} holds"
            f" {limit} pixels a side; pass --encode png, or a --size with --fit longer"
        )


def encode(pixels: Band, encoding: Encoding, quality: int) -> bytes:
    """Encode sRGB pixels that have an unused fourth channel, with no metadata."""
    pixels = np.ascontiguousarray(pixels)
    if encoding == "jpg":
        # Sequential 4:2:0 without restart markers is the kind of JPEG that libjpeg-turbo decodes fastest.
        encoded: bytes = simplejpeg.encode_jpeg(pixels, quality, "RGBX", "420", fastdct=False)
        return encoded
    image, out = Image.frombytes("RGB", pixels.shape[1::-1], pixels.data, "raw", "RGBX"), io.BytesIO()
    if encoding == "png":
        image.save(out, "PNG", compress_level=3)  # Higher levels take much longer to save a few percent.
    else:
        image.save(out, "WEBP", quality=quality)
    return out.getvalue()
