"""Peak memory of resizing one huge image, by format, beside a plain Pillow resize of the same file (Linux).

    python benchmarks/image_memory.py [--side 8192] [FORMAT ...]

Each measurement runs in a fresh process, and leaves out the interpreter and the file's own bytes.
"""

import argparse
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pillow_heif
from PIL import Image

from prep.images import PixelSettings, prepare

FORMATS = {
    "jpeg": ("JPEG", {}),
    "progressive-jpeg": ("JPEG", {"progressive": True}),
    "png": ("PNG", {"compress_level": 1}),
    "tiff": ("TIFF", {"compression": "tiff_adobe_deflate"}),
    "bmp": ("BMP", {}),
    "gif": ("GIF", {}),
    "webp": ("WEBP", {"method": 0}),
    "avif": ("AVIF", {"speed": 10}),
    "heif": ("HEIF", {"enc_params": {"preset": "ultrafast"}}),
}


def peak() -> int:
    """This process's highest resident size so far, in bytes."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024


def measure(tool: str, path: Path) -> int:
    """The bytes by which one resize raises the peak."""
    data = path.read_bytes()
    before = peak()
    if tool == "shardprep":
        prepare(data, PixelSettings())
    else:
        Image.open(io.BytesIO(data)).convert("RGB").resize((256, 256), Image.Resampling.LANCZOS)
    return peak() - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(FORMATS), metavar="FORMAT")
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    Image.MAX_IMAGE_PIXELS = None
    pillow_heif.register_heif_opener()
    if arguments.measure:
        print(measure(arguments.measure[0], Path(arguments.measure[1])))
        return
    for name in arguments.formats:
        kind, options = FORMATS[name]
        with tempfile.NamedTemporaryFile() as file:
            mode = "P" if kind == "GIF" else "RGB"
            Image.new(mode, (arguments.side,) * 2, (200, 120, 40)).save(file.name, kind, **options)
            ours, plain = (
                int(subprocess.check_output([sys.executable, __file__, "--measure", tool, file.name]))
                for tool in ("shardprep", "pillow")
            )
        print(
            f"{name:17} {ours / 1e6:5.0f} MB, Pillow {plain / 1e6:5.0f} MB, ratio {ours / plain:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
