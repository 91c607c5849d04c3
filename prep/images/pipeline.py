"""The steps from an original file to stored bytes."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import PIL
from PIL import Image, ImageOps

from prep.images.formats import identify
from prep.images.model import PixelSettings, Prepared, Undecodable


def imaging_build() -> str:
    """The libraries that decide the stored bytes."""
    return f"Pillow {PIL.__version__}"


def prepare(
    data: bytes,
    settings: PixelSettings,
    *,
    mask: bytes | None = None,
    exclusive: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Prepared:
    """Decode, turn upright, resize and encode one image, and its mask with the same geometry."""
    kind = identify(data)
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
    except (OSError, SyntaxError, ValueError) as error:
        raise Undecodable(f"damaged {kind} file: {error}") from error
    scale = min(1, settings.size / min(image.size)) if settings.size else 1
    size = (round(image.width * scale), round(image.height * scale))
    small, out = image.resize(size, Image.Resampling.LANCZOS), io.BytesIO()
    small.info.clear()
    small.save(out, settings.encode.replace("jpg", "jpeg"), quality=settings.quality)
    if mask is not None:
        mask_out = io.BytesIO()
        Image.open(io.BytesIO(mask)).resize(size, Image.Resampling.NEAREST).save(mask_out, "PNG")
        mask = mask_out.getvalue()
    return Prepared(out.getvalue(), mask, *size, *image.size, kind in ("PNG", "BMP", "PNM"), None)
