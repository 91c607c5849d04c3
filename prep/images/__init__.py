"""Bytes in, bytes out: any ordinary image file becomes an upright 8-bit sRGB image of the asked size."""

from prep.images.conventions import Conventions, Traits
from prep.images.decode.jpeg_markers import is_portable, picture_bytes
from prep.images.decode.source import Encoded
from prep.images.formats import IMAGE_SUFFIXES, looks_like_image
from prep.images.model import PixelSettings, Prepared, Undecodable
from prep.images.pipeline import has_levels, imaging_build, prepare

__all__ = [
    "IMAGE_SUFFIXES",
    "Conventions",
    "Encoded",
    "PixelSettings",
    "Prepared",
    "Traits",
    "Undecodable",
    "has_levels",
    "imaging_build",
    "is_portable",
    "looks_like_image",
    "picture_bytes",
    "prepare",
]
