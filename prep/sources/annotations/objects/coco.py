"""COCO's JSON: one file lists the images, the categories and every object."""

import logging
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from prep.columns import Ints, look_up
from prep.errors import PrepError
from prep.sources.annotations.found import MOST_POINTS, Found, Gatherer, Item, Malformed, extent
from prep.sources.annotations.objects import runs
from prep.sources.annotations.objects.documents import parse
from prep.sources.annotations.objects.files import Files, as_utf8
from prep.sources.annotations.tables.matching import match, tidy
from prep.sources.annotations.tables.pairing import Images, images_of, pair
from prep.sources.annotations.tables.roles import Roles
from prep.sources.layout import folder_of
from prep.spill import cells_at, each_cell
from prep.tables import TextTable
from prep.wording import counted, some

_MOST_OTHERS = 32
_START = re.compile(rb"\s*\{")
_LISTS = re.compile(rb'"(?:images|annotations)"\s*:\s*\[\s*\{')
_KEYS = re.compile(r'"(?:images|annotations|categories|info|licenses)"\s*:')
_GEOMETRY = re.compile(rb'"(?:bbox|segmentation|keypoints)"\s*:')
_BESIDE_INSTANCES = re.compile(r"(?<![^/])(?:person_keypoints|stuff)_(?=[^/]*$)")

log = logging.getLogger(__name__)


class _Image(msgspec.Struct, gc=False):
    id: int | str
    file_name: str = ""
    coco_url: str | None = None  # all that LVIS has
    width: float | None = None
    height: float | None = None


class _Category(msgspec.Struct):
    id: int | str
    name: str | int
    supercategory: object = None
    keypoints: list[str | int] | None = None


class _Runs(msgspec.Struct, gc=False):
    size: tuple[int, int]
    counts: str | list[int]


class _Annotation(msgspec.Struct, gc=False):
    image_id: int | str
    category_id: int | str
    bbox: list[float] | None = None
    segmentation: list[list[float] | float] | _Runs | None = None
    keypoints: list[float] | None = None
    iscrowd: bool | None = None


class _Document(msgspec.Struct):
    images: list[_Image]
    categories: list[_Category] = []
    annotations: list[msgspec.Raw] = []  # each is decoded in its turn, which saves gigabytes


class _Class(NamedTuple):
    name: str
    points: list[int]
    """Where its keypoints stand among those of all classes."""


def holds_objects(data: bytes) -> bool:
    """Unlike captions, classes or panoptic segments. One may list only background, or be cut short."""
    if not (_START.match(data) and _LISTS.search(data)) or b'"segments_info"' in data:
        return False
    if _GEOMETRY.search(data):
        return b'"image_id"' in data
    if b'"image_id"' in data or b'"file_name"' not in data:
        return False
    return (b'"categories"' in data and b'"annotations"' in data) or not data.rstrip().endswith(b"}")


def lying_in(files: Files) -> Iterator[Found]:
    """The largest files are tried first, and the search ends after many that are something else."""
    every, misses = files.ending(".json"), 0
    for number in np.argsort([-file.size for file in every], kind="stable").tolist():
        path = (file := every[number]).path
        if (instances := _BESIDE_INSTANCES.sub("instances_", path)) != path and instances in files.by_path:
            continue
        (data,) = files.read([file]) if _KEYS.search(files.start_of(file)) else [b""]
        if not holds_objects(data := as_utf8(data, files.draft.options.encoding)):
            if (misses := misses + 1) == _MOST_OTHERS:
                return
        elif found := read(files, path, data, folder_of(path), is_named=False):
            files.used.append(file)
            yield found


def read(files: Files, name: str, data: bytes, home: str | None, *, is_named: bool) -> Found | None:
    """None if nobody named it and it is about other images, as train's is where only val was downloaded."""
    document, gatherer = parse(name, data, _Document), files.gatherer()
    if (rows := _rows_of(files, name, document.images, home, is_named)) is None:
        return None
    row_of: dict[str, int] = {}
    for at, (image, row) in enumerate(zip(document.images, rows.tolist(), strict=True)):
        if row_of.setdefault(str(image.id), row) != row:
            raise Malformed(f"has the id {image.id} of another image").at(f"{name}: images[{at}]")
        if row >= 0:
            gatherer.describe(row, image.width or 0, image.height or 0)
    classes, points = _classes(name, document.categories)
    decode, used = msgspec.json.Decoder(_Annotation, strict=False).decode, set()
    for at, raw in enumerate(document.annotations):
        try:
            note = decode(raw)
            if (row := row_of.get(str(note.image_id))) is None:
                raise Malformed(f"has the image_id {note.image_id}, which no image has")
            if (own := classes.get(str(note.category_id))) is None:
                raise Malformed(f"has the category_id {note.category_id}, which no category has")
            used.add(own.name)
            if row >= 0:
                gatherer.add(row, _item(note, own, points, gatherer, row))
        except (Malformed, msgspec.ValidationError) as error:
            fault = error if isinstance(error, Malformed) else Malformed(f"is malformed ({error})")
            known = msgspec.json.decode(raw, type=dict[str, msgspec.Raw]) if bytes(raw)[:1] == b"{" else {}
            given = f" (id {bytes(known['id']).decode()[:40]})" if "id" in known else ""
            raise fault.at(f"{name}: annotations[{at}]{given}") from None
    # Roboflow lists the project's name as a category above all others.
    above = {one.supercategory for one in document.categories if isinstance(one.supercategory, str)}
    titles = {str(one.name) for one in document.categories if one.supercategory == "none"} & above - used
    return gatherer.found(
        name, (own.name for own in classes.values() if own.name not in titles), list(points)
    )


def _rows_of(
    files: Files, name: str, listed: Sequence[_Image], home: str | None, is_named: bool
) -> Ints | None:
    """The row of each listed image, or -1. Names are matched as those in a label table are."""
    names = pa.array([one.file_name or one.coco_url or "" for one in listed], pa.string())
    draft, near = files.draft, np.ones_like(files.is_included)
    if len(names) * _MOST_OTHERS < len(near):  # there may be a file for each video, and time must not square
        near = files.named_like(names)
    at, others = (np.flatnonzero(near & own) for own in (files.is_included, ~files.is_included))
    paths, splits = (cells_at(own, at) for own in (files.images, draft.rows["given_split"]))
    aside = cells_at(files.images, others)
    images = images_of(paths, splits, aside.to_pylist(), draft.split_names)
    if not len(at) or (match(tidy(names), images.paths).file < 0).all():
        if is_named:
            raise PrepError(
                f"{name} lists none of the images: it has {some(names[:4].to_pylist())} and they are "
                f"{some(each_cell(files.images))}; check the source."
            )
        return None
    table = TextTable(Path(name), pa.table({"file_name": names}), np.arange(len(names)) + 1, "image")
    paired = pair(
        table, Roles("file_name", None, None, []), images, draft.split_names, _nearest(home, images)
    )
    if len(lost := names.filter((paired.files < 0) & ~paired.aside)):
        log.warning(
            "%s lists %s without a file: %s.", name, counted(len(lost), "image"), some(lost[:4].to_pylist())
        )
    return look_up(at, paired.files)


def _nearest(folder: str | None, images: Images) -> str | None:
    """The folder that has images, at or above this one."""
    while folder and not len(images.below(folder)[1]):
        folder = posixpath.dirname(folder)
    return folder


def _classes(name: str, categories: Sequence[_Category]) -> tuple[dict[str, _Class], dict[str, int]]:
    """By id, in the order of those; and the place of each keypoint's name."""
    classes: dict[str, _Class] = {}
    points: dict[str, int] = {}
    for one in sorted(categories, key=lambda one: (len(str(one.id)), str(one.id))):
        places = [points.setdefault(str(point), len(points)) for point in one.keypoints or ()]
        own = _Class(str(one.name).strip() or str(one.id), places)
        if classes.setdefault(str(one.id), own) != own:
            raise Malformed(f"has the id {one.id} of another").at(f"{name}: the category '{one.name}'")
        if len(set(places)) < len(places):
            raise Malformed("gives two keypoints one name").at(f"{name}: the category '{one.name}'")
    return classes, points


def _item(note: _Annotation, own: _Class, points: dict[str, int], gatherer: Gatherer, row: int) -> Item:
    box, shape, counts = note.bbox, note.segmentation, ""
    outlines: Sequence[list[float]] = ()
    if isinstance(shape, _Runs):
        height, width = shape.size
        if gatherer.size_of(row) == (0, 0):
            gatherer.describe(row, width, height)
        if gatherer.size_of(row) != (width, height):
            raise Malformed(
                "has a mask of {}×{} on an image of {}×{}".format(width, height, *gatherer.size_of(row))
            )
        counts = runs.checked(shape.counts, width, height)
        box = box or runs.box_of(counts, width, height)
    elif shape:
        outlines = _outlines(shape)
    marks = _keypoints(note.keypoints, own, points) if note.keypoints else ()
    if box:
        if len(box) != 4:
            raise Malformed(f"has a bbox of {counted(len(box), 'number')}, where 4 belong")
        x, y, across, down = box
        return Item(own.name, x, y, x + across, y + down, int(bool(note.iscrowd)), marks, outlines, counts)
    marked = [marks[at : at + 2] for at in range(0, len(marks), 3) if marks[at + 2] > 0]
    if not (outlines or marked):
        raise Malformed("has no bbox, segmentation or keypoints")
    return Item(own.name, *extent(outlines or marked), int(bool(note.iscrowd)), marks, outlines)


def _outlines(shape: list[list[float] | float]) -> list[list[float]]:
    """Some tools leave out the outer list. Fewer than three corners enclose nothing."""
    if len(shape) == 1 and isinstance(only := shape[0], list) and len(only) >= 6 and not len(only) % 2:
        return [only]  # as nearly all are
    polygons = [one for one in shape if isinstance(one, list)]
    if len(polygons) < len(shape):
        if polygons:
            raise Malformed("has a segmentation that mixes numbers and lists")
        polygons = [[one for one in shape if not isinstance(one, list)]]
    for polygon in polygons:
        if len(polygon) % 2:
            raise Malformed(f"has an outline of {counted(len(polygon), 'number')}, which are no pairs")
    return [polygon for polygon in polygons if len(polygon) >= 6]


def _keypoints(given: list[float], own: _Class, points: dict[str, int]) -> Sequence[float]:
    """Those of a category that names none are numbered. Some tools give zeros to a category that has none."""
    if not own.points and not any(given):
        return ()
    if not own.points and len(given) <= 3 * MOST_POINTS:
        own.points.extend(points.setdefault(str(at), len(points)) for at in range(len(given) // 3))
    if len(given) != 3 * len(own.points):
        raise Malformed(f"has {counted(len(given), 'number')} for {counted(len(own.points), 'keypoint')}")
    if own.points == list(range(len(own.points))):
        return given
    marks = [0.0] * (3 * max(own.points) + 3)
    for at, place in enumerate(own.points):
        marks[3 * place : 3 * place + 3] = given[3 * at : 3 * at + 3]
    return marks
