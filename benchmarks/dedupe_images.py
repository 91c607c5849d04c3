"""The synthetic images among which `dedupe_scale.py` hides its photos, written straight into a workspace."""

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import simplejpeg
import xxhash
from dedupe_edits import open_photo

from prep.executors import map_parts
from prep.images.measures import MEASURES
from prep.stages.dedupe.matching.signatures import record_type
from prep.workspace.cache import CODES, TRAILER, WHOLE, save
from prep.workspace.parts import part_path
from prep.workspace.schema import LISTED, OBSERVED, STORED

WIDTH, HEIGHT = 341, 256
PART = 500
ECHO = 50
"""The last of so many scenes is a copy or a mirror image of the one before."""

Draw = Callable[[int], Iterator[bytes]]
"""Yields images without end, from the one with the given number on."""
RESIZED_ROWS = pa.schema([*LISTED, ("labels", pa.list_(pa.string())), *STORED, *OBSERVED])
USUAL = np.array((2, 0, 128, 255, 255, False), MEASURES).tobytes()


def jpeg(pixels: np.ndarray, quality: int = 90) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420", fastdct=True)


def grains(rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Detail too fine to match on, which makes a file about as large and slow to decode as a photo's."""
    sheet = rng.normal(8, 3.5, (512, 640, 1)).clip(0, 255).astype(np.uint8).repeat(3, axis=2)
    while True:
        x, y = rng.integers(0, 256, 2)
        yield sheet[y : y + HEIGHT, x : x + WIDTH]


def scenes(start: int, size: tuple[int, int] = (WIDTH, HEIGHT)) -> Iterator[bytes]:
    """Patches of colour with curved edges, under texture at two scales, all from fresh random numbers."""
    rng = np.random.default_rng(start)
    grain = grains(rng)

    def field(across: int, down: int) -> np.ndarray:
        cells = np.frombuffer(rng.bytes(across * down), np.uint8).reshape(down, across)
        return cv2.resize(cells, (128, 96), interpolation=cv2.INTER_CUBIC)

    while True:
        for _ in range(ECHO - 1):
            palette = (rng.integers(0, 120, (8, 1, 1)) + rng.integers(0, 60, (8, 1, 3))).astype(np.uint8)
            patches = cv2.applyColorMap(field(5, 4), palette.repeat(32, axis=0))
            texture = cv2.addWeighted(field(16, 12), 0.2, field(48, 36), 0.12, 0)
            small = cv2.add(patches, cv2.cvtColor(texture, cv2.COLOR_GRAY2RGB))
            scene = cv2.add(cv2.resize(small, size), next(grain)[: size[1], : size[0]])
            yield jpeg(scene)
        yield jpeg(scene, 70) if rng.random() < 0.5 else jpeg(scene[:, ::-1])


def identical(_: int) -> Iterator[bytes]:
    return cycle([next(scenes(0))])


def frames(photo: Path, start: int) -> Iterator[bytes]:
    """A fixed camera that sways a little, with sensor noise and something small passing by."""
    rng, scene = np.random.default_rng(start), np.asarray(open_photo(photo).resize((WIDTH + 20, HEIGHT + 20)))
    grain = grains(rng)
    for number in range(start, sys.maxsize):
        sway = np.array([[1, 0, np.sin(number / 200) * 5 - 10], [0, 1, np.cos(number / 330) * 5 - 10]])
        frame = cv2.warpAffine(scene, sway, (WIDTH, HEIGHT))
        cv2.circle(frame, (number // 3 % WIDTH, 200), 8, (200, 40, 40), -1)
        yield jpeg(cv2.add(frame, next(grain)))


def blanks(start: int) -> Iterator[bytes]:
    """No two files alike: half are plain white in some size, and half are black but for sensor noise."""
    rng = np.random.default_rng(start)
    for number in range(start // 2, sys.maxsize):
        yield jpeg(np.full((HEIGHT - number % 100, WIDTH - number // 100 % 100, 3), 255, np.uint8))
        yield jpeg(rng.integers(0, 12, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, axis=2))


def write_part(root: Path, name: str, draw: Draw, start: int) -> pa.Table:
    """Images back to back, which is all of a part that dedupe reads, with their rows of resize's table."""
    rows, part, known = [], f"{name}-{start}", {}
    with part_path(root, part).open("wb") as file:
        for number, data in enumerate(islice(draw(start), PART), start):
            digest, (height, width, *_) = xxhash.xxh3_128_digest(data), simplejpeg.decode_jpeg_header(data)
            if digest not in known:
                known[digest] = file.tell()
                file.write(data)
            path = f"{name}/{number:09}.jpg"
            rows.append(
                {"path": path, "key": xxhash.xxh3_128_hexdigest(path.encode())[:20], "status": "kept"}
                | {"digest": digest, "original_bytes": len(data), "lossless": False}
                | {"original_width": width, "original_height": height, "width": width, "height": height}
                | {"part": part, "offset": known[digest], "length": len(data)}
                | {"checksum": xxhash.xxh3_64_intdigest(data), "measures": USUAL}
            )
    return pa.Table.from_pylist(rows, RESIZED_ROWS)


def write_generated(root: Path, cache: Path, start: int) -> pa.Table:
    """A part of tiny stand-ins, and in the cache random codes for them. Copies share theirs."""
    tiny = simplejpeg.encode_jpeg(np.full((8, 8, 1), 128, np.uint8), colorspace="GRAY")
    rows = write_part(root, "scene", lambda at: (b"%b%d" % (tiny, n) for n in range(at, sys.maxsize)), start)
    dtype, part = record_type(CODES), rows["part"][0].as_py()
    codes = np.frombuffer(np.random.default_rng(start).bytes(PART * dtype.itemsize), dtype).copy()
    codes[ECHO - 1 :: ECHO] = codes[ECHO - 2 :: ECHO]
    codes["checksum"] = rows["checksum"]
    (cache / WHOLE).mkdir(exist_ok=True)
    with (cache / WHOLE / part).open("wb") as file:  # a hole, for which dedupe computes what it comes to need
        file.truncate(PART * record_type(WHOLE).itemsize + TRAILER)
    save(cache / CODES / part, codes[np.argsort(codes["checksum"])])
    return rows


def written(write: Callable[[int], pa.Table], starts: Iterable[int]) -> pa.Table:
    parts = dict(map_parts(write, starts, None))
    return pa.concat_tables([RESIZED_ROWS.empty_table(), *(parts[number] for number in sorted(parts))])


def drawn(root: Path, name: str, draw: Draw, count: int) -> pa.Table:
    return written(partial(write_part, root, name, draw), range(0, count, PART))
