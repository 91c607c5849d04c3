"""`prep resize` on a source whose files do not exist, for the steps of bookkeeping.py that need one.

    python benchmarks/generated_source.py COUNT ENDINGS resize SRC WORK [OPTIONS]

Three things are replaced: the walk of SRC, which gives COUNT images in no order, each as a file for each of
the ENDINGS (`.jpg,.txt`, or `.jpg,.txt:yolo` for objects); the reading of sidecars; and the workers, whose
surveys are made up, and whose parts are sparse files with made-up outcomes. All else is the command's own
code. With a COUNT of 0, SRC is real.
"""

import json
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest, xxh3_128_digest, xxh3_128_hexdigest

CLASSES, ORIGINAL_BYTES, STORED_BYTES = 100, 110_000, 20_000
FRAMES = 200
"""Of a video."""
OBJECTS = 7
"""In an image, as in COCO."""


def paths(count: int, endings: Iterable[str] = (".jpg",)) -> Iterator[str]:
    """A larger count adds paths to every class."""
    for label in range(CLASSES):
        for row in range(label, count, CLASSES):
            stem = f"class{label:02}/picture-{xxh3_64_hexdigest(b'%d' % row)}"
            yield from (stem + ending for ending in endings)


def sidecar(_: object, entry: Any, __: object) -> bytes:
    """A caption of 64 bytes, or 300 bytes of JSON."""
    caption, digest = f"A photo of what is called {entry.path}", xxh3_64_hexdigest(entry.path.encode())
    about = {"caption": caption, "url": f"https://example.org/{entry.path}", "width": 500, "height": 375}
    about |= {"status": "success", "key": digest, "sha256": digest * 4}
    return (json.dumps(about) if entry.suffix == ".json" else caption).encode()


def boxes(path: str) -> Iterator[tuple[int, int, int]]:
    """The class and top left corner of an image's objects, which are 100 pixels each way."""
    for at in range(OBJECTS):
        number = xxh3_64_intdigest(path.encode(), at)
        yield number % 80, number % 397, number % 271


def yolo(_: object, entry: Any, __: object) -> bytes:
    own = ((label, (x + 50) / 500, (y + 50) / 375) for label, x, y in boxes(entry.path))
    return "".join(f"{label} {x:.6f} {y:.6f} 0.200000 0.266667\n" for label, x, y in own).encode()


def voc(_: object, entry: Any, __: object) -> bytes:
    objects = (
        f"<object><name>thing{label}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
        f"<xmax>{x + 100}</xmax><ymax>{y + 100}</ymax></bndbox></object>"
        for label, x, y in boxes(entry.path)
    )
    return f"<annotation>{''.join(objects)}</annotation>".encode()


def labelme(_: object, entry: Any, __: object) -> bytes:
    """Outlines of four corners."""
    shapes = [
        {"label": f"thing{label}", "points": [[x, y], [x + 100, y], [x + 100, y + 100], [x, y + 50]]}
        for label, x, y in boxes(entry.path)
    ]
    return json.dumps({"shapes": shapes, "imagePath": entry.path}).encode()


def surveyed(
    _: object, batches: Iterable[Any], *__: object, **___: object
) -> Iterator[tuple[int, list[Any]]]:
    """A video has a frame each second, and a DICOM file is one of a patient's many slices."""
    from prep.sources.surveyor import Found

    def found(file: Any) -> Found:
        if file.suffix == ".dcm":
            return Found(group=f"patient {file.path[:7]}{file.stamp % 32}", telling=[])
        times = {"seconds": [f"{second:.3f}" for second in range(FRAMES)]}
        addresses = [str(90_000 * second) for second in range(FRAMES)]
        return Found(list(range(FRAMES)), addresses, times, digest=xxh3_128_hexdigest(file.path.encode()))

    return ((number, list(map(found, batch.files))) for number, batch in enumerate(batches))


def made_up(_: object, parts: Iterable[Any], *__: object, **___: object) -> Iterator[tuple[int, list[Any]]]:
    for number, part in enumerate(parts):
        with part.path.open("wb") as file:
            file.truncate(len(part.originals) * STORED_BYTES)
        own = [outcome(part.name, at, one.image.path) for at, one in enumerate(part.originals)]
        yield number, [one | following(one, *part.followers) for one in own] if part.followers else own


def following(image: dict[str, Any], field: Any) -> dict[str, Any]:
    """A grey mask with two ids, or an ordinary second picture."""
    mask, pairs = (
        (["L", [0, 0x010101], [0, 1]], []) if field.name == "mask" else (None, [[field.name, 0, 1, False]])
    )
    place = zip(field.place, (image["offset"], image["length"], image["checksum"]), strict=True)
    return {"traits": json.dumps([None, "shows", mask, False, *pairs]), **dict(place)}


def outcome(part: str, at: int, path: str) -> dict[str, Any]:
    digest = xxh3_128_digest(path.encode())
    original = {"bytes": ORIGINAL_BYTES, "width": 500, "height": 375, "format": "JPEG", "mode": "RGB"}
    return {
        "content": digest,
        "digest": digest,
        "decoded": True,
        "lossless": False,
        "orientation": 1,
        **{f"original_{name}": value for name, value in original.items()},
        "width": 341,
        "height": 256,
        "part": part,
        "offset": at * STORED_BYTES,
        "length": STORED_BYTES,
        "checksum": xxh3_64_intdigest(digest),
    }


def main() -> None:
    from prep.cli.process import load_arrow_without_pandas, slim_process

    slim_process()
    load_arrow_without_pandas()
    from prep import cli
    from prep.sources import surveys
    from prep.sources.stores.folder import Folder
    from prep.sources.stores.store import Entry
    from prep.stages.resize import stage

    count, (endings, _, form) = int(sys.argv.pop(1)), sys.argv.pop(1).partition(":")
    if count:
        Folder.read = {"": sidecar, "yolo": yolo, "voc": voc, "labelme": labelme}[form]
        Folder.files = lambda self, root, *_: (
            Entry(
                path,
                self.name,
                f"{root}/{path}",
                size=ORIGINAL_BYTES,
                stamp=xxh3_64_intdigest(path.encode()) >> 1,
            )
            for path in paths(count, endings.split(","))
        )
    stage.map_parts, surveys.map_parts = made_up, surveyed
    cli.main()


if __name__ == "__main__":
    main()
