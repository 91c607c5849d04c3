"""The files of the sources that may hold objects: reading them, and finding the image of each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered
from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.tables.matching import essence, tidy
from prep.sources.entries import DamagedMember, Entry, ReadAhead, read_entry
from prep.sources.layout import FILLER_WORDS, folder_of
from prep.sources.stores import read_stored
from prep.splits import split_in, split_name
from prep.vocabulary import ENDS_AS_IMAGE

MOST_BYTES, GLANCE = 8 << 30, 1 << 16

_TRIED = 32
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


class Files:
    """All paths are those of the rows, so the files of `--val` begin with `val/`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.entries = draft.object_files
        self.used: set[str] = set()
        self.is_included = as_mask(draft.rows["left_out"].is_null())

    @cached_property
    def images(self) -> list[str]:
        return list(map(self.draft.visit.names.read, self.draft.rows["path"].to_pylist()))

    @cached_property
    def image_paths(self) -> pa.Array:
        return pa.array(self.images, pa.large_string())

    def ending(self, *suffixes: str) -> list[str]:
        return sorted(path for path, entry in self.entries.items() if entry.suffix in suffixes)

    def read(self, paths: Sequence[str]) -> Iterator[bytes]:
        with closing(ReadAhead(self.entries[path] for path in paths)) as reader:
            for path in paths:
                yield _read(path, self.entries[path], reader)

    def start_of(self, path: str) -> str:
        entry = self.entries[path]
        try:
            data = read_entry(entry) if entry.container else read_stored(entry, GLANCE)
        except DamagedMember as error:
            raise _damaged(path, entry, error) from None
        return decode(data[:GLANCE], self.draft.options.encoding)

    def named_like(self, names: pa.Array) -> Mask:
        """The rows that these names might mean, in the most forgiving spelling."""
        codes, known = self._essences
        chosen = np.zeros(len(known) + 1, np.bool_)
        chosen[[known.get(name, -1) for name in essence(tidy(names)).to_pylist()]] = True
        return chosen[codes]

    @cached_property
    def _essences(self) -> tuple[Ints, dict[str, int]]:
        codes, names = numbered(essence(tidy(self.image_paths)))
        return codes, {name: code for code, name in enumerate(names.to_pylist())}

    def text(self, path: str) -> str:
        (data,) = self.read([path])
        return decode(data, self.draft.options.encoding)

    def any_is(self, paths: Sequence[str], test: Callable[[str], object]) -> bool:
        """Of the starts of a sample, so that a million files of another kind are not read."""
        return any(test(self.start_of(path)) for path in paths[:: -(-len(paths) // _TRIED) or 1])

    def of_images(self, paths: Iterable[str]) -> dict[int, str]:
        """By row, the file that has the image's stem, and lies in the folder that is most like its own."""
        waiting = {path: _stem(self.draft.visit.names.read(path)) for path in paths}
        stems = set(waiting.values())
        images = {
            row: own for row, path in enumerate(self.images if stems else ()) if (own := _stem(path)) in stems
        }
        found: dict[int, str] = {}
        for place in _PLACES:
            rows = defaultdict(list)
            for row, stem in images.items() if waiting else ():
                rows[place(folder_of(self.images[row])), stem].append(row)
            taken = set(found)
            for path, stem in list(waiting.items()):
                near = rows.get((place(folder_of(path)), stem), [])
                if len({folder_of(self.images[row]) for row in near[:2]}) == 1 and taken.isdisjoint(near):
                    del waiting[path]
                    for row in (row for row in near if not _are_apart(path, self.images[row])):
                        if found.setdefault(row, path) != path:
                            raise PrepError(
                                f"{found[row]} and {path} both describe {self.images[row]}; leave one out "
                                "with --exclude."
                            )
        bare = {stem: row for row, stem in images.items() if row not in found and self.is_included[row]}
        for path, stem in waiting.items():
            if stem in bare and not _are_apart(path, self.images[bare[stem]]):
                raise PrepError(
                    f"{path} fits {self.images[bare[stem]]} and another image of that name; arrange the "
                    "annotations in the same folders as the images, or leave some out with --exclude."
                )
        return {row: found[row] for row in sorted(found) if self.is_included[row]}

    def below(self, folder: str) -> Ints:
        """The rows of the images in a folder, at any depth."""
        return np.flatnonzero(as_mask(pc.starts_with(self.image_paths, folder and f"{folder}/")))


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    """Most such files are ASCII, and some too large to copy."""
    return data if data.isascii() and b"\0" not in data[:4] else decode(data, encoding).encode()


def _read(path: str, entry: Entry, reader: ReadAhead) -> bytes:
    if entry.size > MOST_BYTES:
        raise PrepError(f"{path} is over {MOST_BYTES >> 30} GiB; divide it, or leave it out with --exclude.")
    try:
        return reader.read(entry)
    except DamagedMember as error:
        raise _damaged(path, entry, error) from None


def _damaged(path: str, entry: Entry, error: DamagedMember) -> PrepError:
    return PrepError(f"{path} is {error}; get {entry.file} again.")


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
