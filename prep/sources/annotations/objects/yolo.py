"""YOLO: a line for each object in an image's text, and a `data.yaml` or a list that names the classes.

After its class, a line has a box's centre and size, then any keypoints; or else the corners of an outline.
All are fractions of the upright image's sides.
"""

import logging
import posixpath
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import yaml

from prep.columns import Ints, as_mask
from prep.errors import PrepError
from prep.sources.annotations.found import MOST_POINTS, Found, Item, Malformed, extent, number
from prep.sources.annotations.objects.by_stem import of_images
from prep.sources.annotations.objects.files import Files
from prep.sources.annotations.objects.lists import Lists
from prep.sources.annotations.tables.matching import match, tidy
from prep.sources.layout import folder_of
from prep.spill import cells_at, each_cell, taken
from prep.splits import TRAIN, split_name
from prep.wording import counted, some

_MOST_CLASSES = 100_000
_MOST_CONFIG_BYTES = 4 << 20
_FARTHEST = 2
_NAMES_KEY = re.compile(r"(?m)^[{\s]*[\"']?(?:names|nc)[\"']?\s*:")
_NAMES_FILE = re.compile(r"(?i)(?:.*/)?(?:_?(?:classes|labels|labelmap|names)\.txt|[^/]*\.(?:names|labels))")

log = logging.getLogger(__name__)


class _Keys(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    nc: int = 0
    path: str = ""
    kpt_shape: tuple[int, int] | None = None
    flip_idx: list[int] = []
    kpt_names: dict[str, list[str]] = {}


@dataclass(frozen=True)
class Config:
    file: str = field(default="", compare=False)
    home: str = field(default="", compare=False)
    """The folder of the sources that it is about."""
    names: tuple[str, ...] = ()
    points: tuple[str, ...] = ()
    dimensions: int = 3
    mirrored: tuple[int, ...] = ()
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict, compare=False)
    """The folders and lists of each."""
    root: str = field(default="", compare=False)
    """Its `path`, from which those lead."""


def configs_in(files: Files) -> list[Config]:
    """Each `data.yaml`, whatever it is called; or else each plain list of names."""
    small = (file for file in files.ending(".yaml", ".yml") if file.size <= _MOST_CONFIG_BYTES)
    texts = ((file.path, files.text(file)) for file in small)
    found = [read_config(path, text, folder_of(path)) for path, text in texts if _NAMES_KEY.search(text)]
    found = [config for config in found if config.names]
    found = [config for config in found if config.splits] or found  # a model's yaml has `nc` too
    for file in () if found or not files.draft.has_boxes else files.ending(".txt", ".names", ".labels"):
        if _NAMES_FILE.fullmatch(file.path):
            names = _distinct([line.strip() for line in files.text(file).strip().splitlines()])
            found.append(Config(file.path, re.sub(r"(?i)(^|/)labels$", "", folder_of(file.path)), names))
    files.used.extend(filter(None, (files.by_path.get(config.file) for config in found)))
    return found


def read_config(name: str, text: str, home: str) -> Config:
    """Every value is read as text, so that the classes `no` and `007` keep their names."""
    try:
        content: Any = yaml.load(text, yaml.BaseLoader)
        given = (
            {key: own for key, own in content.items() if own != ""} if isinstance(content, dict) else content
        )
        keys = msgspec.convert(given, _Keys, strict=False)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise Malformed(f"is malformed ({' '.join(str(error).split())})").at(name) from None
    by_id = dict(enumerate(keys.names)) if isinstance(keys.names, list) else keys.names
    count, (points, dimensions) = max(by_id, default=keys.nc - 1) + 1, keys.kpt_shape or (0, 3)
    if not (0 <= count <= _MOST_CLASSES and min(by_id, default=0) >= 0):
        raise Malformed(f"has class numbers outside 0 to {_MOST_CLASSES:,}").at(name)
    if not (0 <= points <= MOST_POINTS and dimensions in (2, 3)):
        raise Malformed(f"has the kpt_shape [{points}, {dimensions}], where one like [17, 3] belongs").at(
            name
        )
    if points and keys.flip_idx and sorted(keys.flip_idx) != list(range(points)):
        raise Malformed(f"has a flip_idx that is not the numbers 0 to {points - 1}, each once").at(name)
    named = {tuple(own) for own in keys.kpt_names.values() if len(set(own)) == len(own) == points}
    entries = {split_name(key): [own] if isinstance(own, str) else own for key, own in given.items()}
    return Config(
        name,
        home,
        _distinct([by_id.get(at, str(at)) for at in range(count)]),
        named.pop() if len(named) == 1 else tuple(map(str, range(points))),
        dimensions,
        tuple(keys.flip_idx if points else ()),
        {split: [one for one in own if isinstance(one, str)] for split, own in entries.items() if split},
        keys.path,
    )


def read(files: Files, configs: Sequence[Config]) -> Iterator[Found]:
    """An image goes by the config in the nearest folder above it, or else by the only one."""
    rows: dict[Config, array[int]] = defaultdict(lambda: array("i"))
    has_text = files.is_included & as_mask(files.draft.rows["text"].is_valid())
    last = None
    for row, path in compress(enumerate(each_cell(files.images)), has_text):
        if (folder := folder_of(path)) != last:
            last, own = folder, rows[_config_for(path, configs)]
        own.append(row)
    for config, own in rows.items():
        yield _read_lines(files, np.asarray(own), config)


def _config_for(path: str, configs: Sequence[Config]) -> Config:
    above = [one for one in configs if path.startswith(one.home and f"{one.home}/")]
    near = [one for one in above if one.home == max((one.home for one in above), key=len)] or configs
    if len(set(near)) > 1:
        raise PrepError(
            f"{some(one.file for one in near)} name the classes of {path} differently; "
            "give the right data.yaml with --labels, or leave the others out with --exclude."
        )
    return near[0] if near else Config()


def lists_of(files: Files, config: Config) -> Lists:
    homes = [config.home]
    while homes[-1] and not len(files.below(homes[-1])):  # it may lie in a folder beside the images
        homes.append(folder_of(homes[-1]))
    rows = {
        split: np.concatenate([_rows_in(files, homes, f"{config.root}/{one}") for one in own])
        for split, own in config.splits.items()
        if own
    }
    held_out = [one for split, own in config.splits.items() if split != TRAIN for one in own]
    if held_out and not any(map(len, rows.values())) and files.draft.may_reach_train().all():
        log.warning(
            "%s holds out %s, which the source lacks, so it gives no split.", config.file, some(held_out)
        )
    return Lists(rows)


def _rows_in(files: Files, homes: Sequence[str], entry: str) -> Ints:
    """A path may begin on another machine, or with Roboflow's `../`, so its longest real end counts."""
    names = [name for name in entry.replace("\\", "/").split("/") if name not in ("", ".", "..")]
    for path in (posixpath.join(home, *names[start:]) for start in range(len(names)) for home in homes):
        if file := files.by_path.get(path):
            files.used.append(file)
            scope, lines = files.below(homes[-1]), [line.strip() for line in files.text(file).splitlines()]
            found = match(tidy(pa.array(lines, pa.string())), tidy(cells_at(files.images, scope)))
            return scope[found.file[(found.file >= 0) & (found.rival < 0)]]
        if len(rows := files.below(path)):
            return rows
    return np.arange(0)


def _read_lines(files: Files, rows: Ints, config: Config) -> Found:
    def texts() -> Iterator[str]:
        own = taken(files.draft.rows.select(["text"]), rows)
        return chain.from_iterable(piece[0].to_pylist() for piece in own)

    gatherer, highest = files.gatherer(), -1
    if not config.points and (count := _points_by_shape(texts())):
        config = replace(config, points=tuple(map(str, range(count))))
    for row, text in zip(map(int, rows), texts(), strict=True):
        gatherer.describe(row)
        for at, words in enumerate(map(str.split, text.splitlines()), 1):
            try:
                if words:
                    highest = max(highest, own := _class(words[0], config))
                    gatherer.add(
                        row, _item(config.names[own] if config.names else str(own), words[1:], config)
                    )
            except Malformed as error:
                raise error.at(f"{_file_of(files, row)} line {at}") from None
    classes = config.names or map(str, range(highest + 1))
    found = gatherer.found(config.file or "the YOLO labels", classes, config.points)
    return replace(found, mirrored=config.mirrored or found.mirrored, in_fractions=True, is_upright=True)


def _file_of(files: Files, row: int) -> str:
    own = (file.path for at, file in zip(*of_images(files, files.ending(".txt")), strict=True) if at == row)
    return next(own, f"The text of {files.images[row]}")


def _points_by_shape(texts: Iterable[str]) -> int:
    """Without a `kpt_shape`, poses are lines of one length in which every third number is a visibility."""
    lengths = set()
    for words in (words for text in texts for words in map(str.split, text.splitlines()) if words):
        lengths.add(len(words))
        is_pose = len(words) % 3 == 2 and all(re.fullmatch(r"[012](\.0*)?", word) for word in words[7::3])
        if len(lengths) > 1 or not is_pose:
            return 0
    return max(0, max(lengths, default=0) - 5) // 3


def _class(word: str, config: Config) -> int:
    value, count = number(word, "the class"), len(config.names) or _MOST_CLASSES
    if not (value.is_integer() and 0 <= value < count):
        known = f"{config.file} names {counted(count, 'class', 'classes')}, from 0"
        raise Malformed(
            f"has the class {word}, but {known if config.names else 'classes are numbered from 0'}"
        )
    return int(value)


def _item(name: str, words: Sequence[str], config: Config) -> Item:
    numbers, count = [number(word, "a coordinate") for word in words], len(config.points) * config.dimensions
    is_outline = not count and len(numbers) >= 6 and len(numbers) % 2 == 0
    if not is_outline and len(numbers) not in (4, 4 + count, 5 + count):  # the last may be a confidence
        due = (
            f"{4 + count} belong" if count else "a box has 4 and an outline pairs (a pose needs a kpt_shape)"
        )
        raise Malformed(f"has {counted(len(numbers), 'number')} after its class, where {due}")
    if (farthest := max(map(abs, numbers if is_outline else numbers[:4]))) > _FARTHEST:
        raise Malformed(f"has the coordinate {farthest:g}, where fractions of the sides belong")
    if is_outline:
        return Item(name, *extent([numbers]), outlines=[numbers])
    (x, y, width, height), marks = numbers[:4], numbers[4 : 4 + count]
    if config.dimensions == 2:
        pairs = zip(marks[::2], marks[1::2], strict=True)
        marks = [value for pair in pairs for value in (*pair, 2 * (pair != (0, 0)))]
    return Item(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, keypoints=marks)


def _distinct(names: Sequence[str]) -> tuple[str, ...]:
    """Classes that share a name keep their own ids."""
    first = {name: at for at, name in reversed(list(enumerate(names)))}
    return tuple(name if first[name] == at else f"{name} ({at})" for at, name in enumerate(names))
