"""The file that belongs to each image, by a template that is filled from the image's captures.

Paths and filled templates are compared by their digests, so that a long listing can stay packed.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.columns import Digests, Ints, Lookup, Mask, digests, look_up
from prep.errors import PrepError
from prep.options.templates import Template
from prep.sources.layout.reading import Layout
from prep.sources.stores.cells import ENTRY, long_column
from prep.sources.stores.packed import Entries, paths_of
from prep.sources.stores.store import Entry
from prep.spill import each_cell, spilled, taken

_NO_KEY = ""  # which no path fills a template to


class Partners(NamedTuple):
    files: Entries
    """Those that fit a template."""
    numbers: Ints
    """For each image, that of its partner among `files`, or -1."""
    is_spare: Mask
    """The `files` that are neither an image that has a partner nor the partner of one."""
    used: set[str]
    """The templates that gave some image its partner."""


class ByImage(NamedTuple):
    """The partners of one source's images."""

    images: Digests
    """Of their paths among the rows."""
    numbers: Ints
    files: Entries


def partners_of(paths: pa.ChunkedArray, sources: Sequence[ByImage], spool: Path) -> pa.ChunkedArray:
    """The entry for each path, or null."""
    wanted, found, start = digests(each_cell(paths)), np.full(len(paths), -1), 0
    for images, numbers, files in sources:
        own = look_up(numbers, Lookup(images).find(wanted))
        found, start = np.where(own < 0, found, own + start), start + len(files)
    column = long_column(chain.from_iterable(source.files for source in sources), ENTRY, spool)
    return spilled(taken(pa.table({"files": column}), found), spool)[0]


def find_partners(
    layout: Layout, images: Sequence[Entry], offers: Iterable[tuple[Template, Iterable[Entry]]], flag: str
) -> Partners:
    """Each template comes with the files that it may name. The first that names one for an image wins."""
    files, numbers, givers = Entries(), np.full(len(images), -1, np.int32), list[tuple[int, Template]]()
    names = digests(paths_of(images))
    for template, offered in offers:
        pattern = template.compiled(layout.patterns)
        fitting = Entries(file for file in offered if pattern.fullmatch(file.path))
        first, second = _named(template, layout, images, names, fitting)
        if len(torn := np.flatnonzero((numbers < 0) & (second >= 0))):
            one, other = (fitting[own[torn[0]]].path for own in (first, second))
            raise PrepError(
                f"{flag} '{template.text}' gives {images[torn[0]].path} both {one} and {other}; make "
                "it more exact, or leave one out with --exclude."
            )
        is_new = (numbers < 0) & (first >= 0)
        numbers[is_new] = len(files) + first[is_new]
        if is_new.any():
            givers.append((len(files), template))
        files.extend(fitting)

    # A file that fits several templates goes by its first number.
    file_names = digests(paths_of(files))
    firsts, as_file = map(Lookup(file_names).find, (file_names, names))
    del names, file_names
    given, numbers = numbers, look_up(firsts, numbers)
    if clash := _in_two_splits(layout, images, numbers, len(files)):
        owner, other = clash
        template = next(template for start, template in reversed(givers) if start <= given[other])
        raise PrepError(
            f"{flag} '{template.text}' gives {files[numbers[other]].path} to both {images[owner].path} and "
            f"{images[other].path}, which are in different splits; put {{split}} in it, or give the other "
            "split a --layout without those captures."
        )
    numbers[(as_file >= 0) & np.isin(as_file, numbers)] = -1  # A partner is no image.
    is_spare = np.append(firsts == np.arange(len(files)), False)  # with a last slot for -1
    is_spare[numbers] = is_spare[as_file[numbers >= 0]] = False
    return Partners(files, numbers, is_spare[:-1], {template.text for _, template in givers})


def _named(
    template: Template, layout: Layout, images: Sequence[Entry], names: Digests, files: Entries
) -> tuple[Ints, Ints]:
    """For each image, the first two `files` that the template names, or -1. It never names the image itself.

    A file's key is the template as its own captures fill it. So wildcards need no search.
    """
    fits = filter(None, map(template.compiled(layout.patterns).fullmatch, paths_of(files)))
    keys = digests(template.filled(found.groupdict("")) for found in fits)
    order = keys.argsort(kind="stable").astype(np.int32)
    keys, wanted = keys[order], digests(_keys(template, layout, images))
    at, stop = (keys.searchsorted(wanted, side).astype(np.int32) for side in ("left", "right"))
    del keys, wanted
    itself, found = Lookup(digests(paths_of(files))).find(names), []
    for _ in range(2):
        at += look_up(order, np.where(at < stop, at, -1)) == itself  # which is stepped over
        found.append(look_up(order, np.where(at < stop, at, -1)))
        at += 1
    return found[0], found[1]


def _keys(template: Template, layout: Layout, images: Sequence[Entry]) -> Iterator[str]:
    for match in layout.matches(paths_of(images)):
        has_all = match and all(name in match.captures for name in template.captures)
        yield template.filled(match.captures) if match and has_all else _NO_KEY


def _in_two_splits(
    layout: Layout, images: Sequence[Entry], numbers: Ints, files: int
) -> tuple[int, int] | None:
    """Two images that share a file, but not their split."""
    if np.bincount(numbers + 1, minlength=files + 2)[1:].max() < 2:
        return None
    given = (match and match.meaning.given_split for match in layout.matches(paths_of(images)))
    codes: dict[object, int] = {}
    splits = np.fromiter((codes.setdefault(split, len(codes)) for split in given), np.int32)
    owners = Lookup(numbers).find(numbers)
    clashes = np.flatnonzero((numbers >= 0) & (splits != splits[owners]))
    return (int(owners[clashes[0]]), int(clashes[0])) if len(clashes) else None
