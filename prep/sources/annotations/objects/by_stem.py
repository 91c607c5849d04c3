"""The annotation of each image, in the formats that have a file for each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from prep.columns import Ints, Mask
from prep.errors import PrepError
from prep.sources.annotations.objects.files import Files
from prep.sources.layout import FILLER_WORDS, folder_of
from prep.sources.layout.masks import hashes_of
from prep.sources.stores.cells import ENTRY, entries, long_column
from prep.sources.stores.packed import Entries, paths_of
from prep.spill import cells_at, count_lots, each_cell, lots, taken
from prep.splits import split_in, split_name
from prep.vocabulary import ENDS_AS_IMAGE

_KINDS = FILLER_WORDS | {
    "ann",
    "anno",
    "annot",
    "annotation",
    "annots",
    "anns",
    "json",
    "jsons",
    "xml",
    "xmls",
}


def of_images(files: Files, offered: Entries) -> tuple[Ints, Entries]:
    """The rows that have a file, and those files: with the image's stem, in the folder most like its own."""
    read, count = files.draft.visit.names.read, count_lots(len(files.images) + len(offered))
    column = long_column(offered, ENTRY, files.draft.visit.spool)
    found = np.full(len(files.images), -1, np.int32)
    stems = (hashes_of(map(_stem, own)) for own in (each_cell(files.images), map(read, paths_of(offered))))
    for rows, numbers in zip(*(lots([own], count) for own in stems), strict=True):
        paths = [file.path for file in entries(cells_at(column, numbers)) if file]
        images = dict(zip(rows.tolist(), cells_at(files.images, rows).to_pylist(), strict=True))
        paired = _pair({path: _stem(read(path)) for path in paths}, images, files.is_included)
        number_of = dict(zip(paths, numbers.tolist(), strict=True))
        found[list(paired)] = [number_of[path] for path in paired.values()]
    rows = np.flatnonzero((found >= 0) & files.is_included)
    chosen = (entries(piece[0]) for piece in taken(pa.table({"files": column}), found[rows]))
    return rows, Entries(file for piece in chosen for file in piece if file)


def _pair(waiting: dict[str, str], images: Mapping[int, str], is_included: Mask) -> dict[int, str]:
    """`waiting` has the stem of each annotation's path."""
    wanted = set(waiting.values())
    stems = {row: stem for row, path in images.items() if (stem := _stem(path)) in wanted}
    found: dict[int, str] = {}
    for place in _PLACES:
        rows = defaultdict(list)
        for row, stem in stems.items() if waiting else ():
            rows[place(folder_of(images[row])), stem].append(row)
        served = set(found)
        for path, stem in list(waiting.items()):
            near = rows.get((place(folder_of(path)), stem), [])
            if len({folder_of(images[row]) for row in near[:2]}) == 1 and served.isdisjoint(near):
                del waiting[path]
                for row in (row for row in near if not _are_apart(path, images[row])):
                    if found.setdefault(row, path) != path:
                        raise PrepError(
                            f"{found[row]} and {path} both describe {images[row]}; leave one out with "
                            "--exclude."
                        )
    bare = {stem: row for row, stem in stems.items() if row not in found and is_included[row]}
    for path, stem in waiting.items():
        if stem in bare and not _are_apart(path, images[bare[stem]]):
            raise PrepError(
                f"{path} fits {images[bare[stem]]} and another image of that name; arrange the "
                "annotations in the same folders as the images, or leave some out with --exclude."
            )
    return found


def _stem(path: str) -> str:
    """Of `a.jpg`, `a.xml` and `a.jpg.xml` alike."""
    return ENDS_AS_IMAGE.sub("", posixpath.splitext(posixpath.basename(path))[0])


@lru_cache(maxsize=1024)
def _telling(folder: str) -> tuple[str, ...]:
    """Without what differs between a tree of images and one of annotations."""
    words = (word for word in re.split(r"[-/_. ]", folder.lower()) if word and word not in _KINDS)
    return tuple(split_name(word) or word for word in words)


@lru_cache(maxsize=1024)
def _split(folder: str) -> str | None:
    return next(filter(None, map(split_in, reversed(folder.split("/")))), None)


def _are_apart(one: str, other: str) -> bool:
    return len({_split(folder_of(one)), _split(folder_of(other))} - {None}) > 1


_PLACES: Sequence[Callable[[str], Hashable]] = (
    str,
    _telling,
    lambda folder: _telling(folder)[-1:],
    _split,
    lambda _: None,
)
"""Ever less of a folder's path."""
