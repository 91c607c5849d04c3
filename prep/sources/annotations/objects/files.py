"""The files of the sources that may hold objects, and the images that they may be about."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Lookup, Mask, as_mask, whole
from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.found import Gatherer
from prep.sources.annotations.tables.matching import essence, tidy
from prep.sources.entries import DamagedMember, Entry, ReadAhead, read_entry
from prep.sources.source import prefix_of
from prep.sources.stores import read_stored
from prep.sources.stores.packed import Entries, Keyed
from prep.spill import pieces
from prep.workspace.pieces import hashed

MOST_BYTES, GLANCE = 8 << 30, 1 << 16

_TRIED = 32


class Files:
    """All paths are those of the rows, so the files of `--val` begin with `val/`."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.used = Entries()
        self.is_included = as_mask(draft.rows["left_out"].is_null())
        # A file of `--val` replaces one of its path in SRC.
        self._entries = draft.object_files.last_by_path()
        self._suffixes = {entry.suffix for entry in self._entries}

    @cached_property
    def images(self) -> pa.ChunkedArray:
        return self.draft.as_meant(self.draft.rows["path"])

    @cached_property
    def by_path(self) -> Keyed:
        return Keyed(self._entries)

    def gatherer(self) -> Gatherer:
        return Gatherer(self.draft.items, len(self.draft.rows))

    def ending(self, *suffixes: str) -> Entries:
        if self._suffixes.isdisjoint(suffixes):
            return Entries()
        return self._entries.where(lambda entry: entry.suffix in suffixes)

    def read(self, files: Sequence[Entry]) -> Iterator[bytes]:
        with closing(ReadAhead(files)) as reader:
            for file in files:
                yield _read(file, reader)

    def start_of(self, file: Entry) -> str:
        try:
            data = read_entry(file) if file.container else read_stored(file, GLANCE)
        except DamagedMember as error:
            raise _damaged(file, error) from None
        return decode(data[:GLANCE], self.draft.options.encoding)

    def text(self, file: Entry) -> str:
        (data,) = self.read([file])
        return decode(data, self.draft.options.encoding)

    def any_is(self, files: Sequence[Entry], test: Callable[[str], object]) -> bool:
        """Of the starts of a sample, so that a million files of another kind are not read."""
        return any(test(self.start_of(file)) for file in files[:: -(-len(files) // _TRIED) or 1])

    def unused(self) -> dict[str | None, Entries]:
        """`Draft.unused` less those that are `used`."""
        used = Keyed(self.used)

        def rest(prefix: str, files: Entries) -> Entries:
            return files.only(used.get(path := prefix + one.path) != one._replace(path=path) for one in files)

        return {split: rest(prefix_of(split), files) for split, files in self.draft.unused.items()}

    def named_like(self, names: pa.Array) -> Mask:
        """The rows that these names might mean, in the most forgiving spelling."""
        codes, known = self._essences
        chosen = np.zeros(len(codes) + 1, np.bool_)
        chosen[known.find(_hashed_essences(names))] = True
        return chosen[codes]

    @cached_property
    def _essences(self) -> tuple[Ints, Lookup]:
        own = (whole(piece[0]) for piece in pieces(pa.table({"path": self.images})))
        known = Lookup(hashes := np.concatenate(list(map(_hashed_essences, own))))
        return known.find(hashes), known

    def below(self, folder: str) -> Ints:
        """The rows of the images in a folder, at any depth."""
        return np.flatnonzero(as_mask(pc.starts_with(self.images, folder and f"{folder}/")))


def as_utf8(data: bytes, encoding: str | None) -> bytes:
    """Most such files are ASCII, and some too large to copy."""
    return data if data.isascii() and b"\0" not in data[:4] else decode(data, encoding).encode()


def _hashed_essences(names: pa.Array) -> Ints:
    return hashed(essence(tidy(names)))


def _read(file: Entry, reader: ReadAhead) -> bytes:
    if file.size > MOST_BYTES:
        raise PrepError(
            f"{file.path} is over {MOST_BYTES >> 30} GiB; divide it, or leave it out with --exclude."
        )
    try:
        return reader.read(file)
    except DamagedMember as error:
        raise _damaged(file, error) from None


def _damaged(file: Entry, error: DamagedMember) -> PrepError:
    return PrepError(f"{file.path} is {error}; get {file.file} again.")
