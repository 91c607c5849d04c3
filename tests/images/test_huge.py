"""Limits, and the memory that huge images take."""

import subprocess
import sys
import zlib
from contextlib import contextmanager

import pytest
from PIL import Image

from prep.images import PixelSettings, prepare
from tests.images.support import photo, png_of, reason, run, saved, tiff

PEAK = """
import re, sys
from prep.images import PixelSettings, prepare
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
data = sys.stdin.buffer.read()
before = peak()
assert prepare(data, PixelSettings()).width == 256
print(peak() - before)
"""


def black_png(side):
    return png_of((side, side), 8, 2, zlib.compress(bytes((1 + 3 * side) * side), 1))


def black_tiff(side, rows=50):
    strip, count = zlib.compress(bytes(3 * side * rows)), side // rows
    tags = {256: [side], 257: [side], 258: [8] * 3, 259: [8], 262: [2], 277: [3], 278: [rows]}
    return tiff(tags, *[strip] * count)


def black_jpeg(side):
    return saved(Image.new("RGB", (side, side)), "JPEG")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("make", [black_png, black_tiff, black_jpeg])
def test_a_huge_image_is_never_held_whole(make):
    side = 7000
    done = subprocess.run([sys.executable, "-c", PEAK], input=make(side), capture_output=True, check=True)
    assert int(done.stdout) < side * side * 3 / 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM"])
def test_max_pixels_is_exact(kind):
    data = saved(photo(96, 64), kind)
    assert run(data, max_pixels=96 * 64).width == 96
    for limit in (96 * 64 - 1, 10):
        assert f"--max-pixels {limit}" in reason(data, max_pixels=limit)


@pytest.mark.parametrize(
    ("size", "named"), [((90_000, 90_000), "--max-pixels"), ((1, 400_000_000), "a side")]
)
def test_too_large_a_file_is_refused_from_its_header(size, named):
    assert named in reason(png_of(size, 8, 2, b"no pixels to decode"))


@pytest.mark.parametrize("size", [(200_000, 3), (3, 200_000)])
@pytest.mark.parametrize("fit", ["longer", "crop", "pad"])
def test_extreme_shapes_keep_their_colour(size, fit):
    result = run(saved(Image.new("L", size, 77)), size=16, fit=fit, background=(77,) * 3)
    assert result.image == run(saved(Image.new("L", (result.width, result.height), 77))).image


@pytest.mark.parametrize(
    ("kind", "options", "entries"), [("PNG", {}, 1), ("JPEG", {"progressive": True}, 1), ("JPEG", {}, 0)]
)
def test_only_what_is_huge_in_memory_is_decoded_exclusively(kind, options, entries, monkeypatch):
    events = []

    @contextmanager
    def exclusive():
        events.append("enter")
        yield
        events.append("leave")

    data, settings = saved(photo(400, 300), kind, **options), PixelSettings(size=16)
    prepare(data, settings, exclusive=exclusive)
    assert events == []
    monkeypatch.setattr("prep.images.frame.HUGE_PIXELS", 100_000)
    prepare(data, settings, exclusive=exclusive)
    assert events == ["enter", "leave"] * entries
