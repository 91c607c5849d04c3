"""Finds the file that each row names.

Names are compared from the end, a component at a time, and the longest shared tail wins. A match is
*firm* when one name is the whole tail of the other (`a.jpg` or `C:\\data\\cat\\a.jpg` for `cat/a.jpg`),
and *loose* when their folders disagree. Rows without a firm match try ever more forgiving spellings.
Names are respelt a piece at a time and compared as numbers, so the time is that of a few hash joins.
Only names that end alike can match, so a long table is matched in lots, by the last component.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Lookup, Mask, as_ints, whole, wide
from prep.graph import run_starts
from prep.spill import count_lots, let_go, lots
from prep.tables.cells import filled, matches, replaced
from prep.vocabulary import IMAGE_SUFFIX
from prep.workspace.pieces import hashed, numbered_pieces, spans

Spelling = Callable[[pa.Array], pa.Array]


@dataclass(frozen=True)
class Match:
    """For each row, a file's position, or -1."""

    file: Ints
    rival: Ints
    """Another file that fits the row just as well."""
    firm: Mask


def tidy(names: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Paths in one Unicode form, with single forward slashes and no `./`, in one `wide` array."""
    names = wide(names)
    if isinstance(names, pa.Array) and all(_tidy(names[span]) == names[span] for span in spans(len(names))):
        return names
    return _in_pieces(_tidy, names)


def folders(names: pa.Array) -> pa.Array:
    return _part(names, 0)


def folder_numbers(names: pa.Array) -> tuple[Ints, pa.Array]:
    """`numbered(folders(names))`."""
    return numbered_pieces(folders(names[span]) for span in spans(len(names)))


def essence(names: pa.Array) -> pa.Array:
    """What is left of a name in the most forgiving spelling: two that can match share it."""
    return _in_pieces(lambda piece: _number(_part(piece, 1)), names)


def essences(names: pa.Array) -> Ints:
    """A hash of each `essence` among these names, once and in order. They need not be tidy."""
    own = [hashed(essence(tidy(names[span].unique()))) for span in spans(len(names))]
    (hashes := np.concatenate(own)).sort()
    return hashes[run_starts(hashes)]


def _in_pieces(spell: Spelling, names: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Each step of a spelling makes a copy."""
    spelt = [spell(whole(names[span])) for span in spans(len(names))]
    let_go()
    return pa.concat_arrays(spelt)


def _tidy(names: pa.Array) -> pa.Array:
    names = replaced(_normalized(names, "NFC"), "\\", r"\\", "/")
    if matches(names, r"^\.?/|/\.?/").any():
        names = pc.replace_substring_regex(names, r"/(\.?/)+", "/")
        names = pc.replace_substring_regex(names, r"^\.?/", "")
    return names


def _part(names: pa.Array, index: int) -> pa.Array:
    rooted = pc.binary_replace_slice(names, 0, 0, "/")
    return pc.list_element(pc.split_pattern(rooted, "/", max_splits=1, reverse=True), index)


def _same(names: pa.Array) -> pa.Array:
    return names


def _stem(names: pa.Array) -> pa.Array:
    """A file's name without its extension, whatever that is."""
    return pc.replace_substring_regex(names, r"\.[A-Za-z][A-Za-z0-9]{1,4}$", "")


def _lower(names: pa.Array) -> pa.Array:
    """Without letter case, and with plain forms of characters such as the no-break space."""
    return pc.utf8_lower(_normalized(names, "NFKC"))


def _normalized(names: pa.Array, form: str) -> pa.Array:
    return names if pc.all(pc.string_is_ascii(names)).as_py() else pc.utf8_normalize(names, form)


def _lower_stem(names: pa.Array) -> pa.Array:
    """Only a known extension is taken off, since an id such as `a.bc` may look as if it had one."""
    return pc.replace_substring_regex(_lower(names), IMAGE_SUFFIX + "$", "")


def _number(names: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(_lower_stem(names), r"(^|/)0*([0-9]+)(?:[.,]0+)?$", r"\1\2")


# How rows and files are spelt in each round, and whether files that have a row by then stay in.
# `a` names the same file as `a.jpg`, but `A.jpg` or `a.png` beside it is another, missing, file.
_ROUNDS: tuple[tuple[Spelling, Spelling, bool], ...] = (
    (_same, _same, True),
    (_same, _stem, True),
    (_lower, _lower, False),
    (_lower_stem, _lower_stem, False),
    (_number, _number, False),
)


def match(keys: pa.Array, paths: pa.Array, zones: tuple[Ints, Ints] | None = None) -> Match:
    """Match tidy `keys` to tidy `paths`. With `zones` for both, a row only sees the files of its own."""
    row_zone, file_zone = zones or (np.zeros(len(keys), np.int8), np.zeros(len(paths), np.int8))
    file, rival = np.full(len(keys), -1, np.int32), np.full(len(keys), -1, np.int32)
    shared, firm = np.zeros(len(keys), np.int32), np.zeros(len(keys), np.bool_)
    named = filled(keys)
    for spell_rows, spell_files, keep_taken in _ROUNDS:
        free = np.ones(len(paths), np.bool_)
        free[file[firm]] = keep_taken
        if not (open_rows := named & ~firm).any() or not free.any():
            continue
        # A table that kept some leading zeros lost none, so there `7` is not `007`.
        if spell_rows is _number and matches(keys, r"(^|/)0[0-9]+(\.[A-Za-z]+)?$").any():
            continue
        count = count_lots(len(keys) + len(paths))
        own = _lots(spell_rows, keys, open_rows, count), _lots(spell_files, paths, free, count)
        for rows, files in zip(*own, strict=True):
            if not len(rows) or not len(files):
                continue
            names = chain(_spelt(spell_rows, keys, rows), _spelt(spell_files, paths, files))
            found, depth = _longest_tails(*_components(names), row_zone[rows], file_zone[files])
            better = found.firm | (depth > shared[rows])
            rows = rows[better]
            file[rows] = files[found.file[better]]
            rival[rows] = np.where(found.rival[better] < 0, -1, files[found.rival[better]])
            shared[rows], firm[rows] = depth[better], found.firm[better]
    if (loose := (file >= 0) & ~firm).any() and firm.any():
        # Where a folder's name is seen to be good, a row that does not fit it names a missing file.
        row_folder, file_folder = folder_numbers(keys)[0], folder_numbers(paths)[0][file]
        astray = np.isin(row_folder, row_folder[firm]) | np.isin(file_folder, file_folder[firm])
        file[loose & astray] = rival[loose & astray] = -1
    return Match(file, rival, firm)


def _lots(spell: Spelling, names: pa.Array, chosen: Mask, count: int) -> Iterator[Ints]:
    """The positions of the `chosen` names, by their last component."""
    positions = np.flatnonzero(chosen).astype(np.int32)
    hashes = (hashed(_part(piece, 1)) for piece in _spelt(spell, names, positions))
    return (positions[lot] for lot in lots(hashes, count))


def _spelt(spell: Spelling, names: pa.Array, chosen: Ints) -> Iterator[pa.Array]:
    return (spell(names.take(chosen[span])) for span in spans(len(chosen)))


def _components(pieces: Iterable[pa.Array]) -> tuple[Ints, Ints]:
    """A number for each component of these names, end to end, and how many each name has."""
    lengths = []

    def parts(names: pa.Array) -> pa.Array:
        lists = pc.split_pattern(names, "/")
        lengths.append(as_ints(pc.list_value_length(lists)))
        return lists.values

    return numbered_pieces(map(parts, pieces))[0], np.concatenate(lengths)


def _longest_tails(component: Ints, lengths: Ints, row_zone: Ints, file_zone: Ints) -> tuple[Match, Ints]:
    """One round's match, and how many components each row shares with its file.

    Rows and files walk together down a tree of their reversed components. `node` is where each one
    stands; those that have no one of the other kind beside them drop out.
    """
    count, ends = len(row_zone), np.cumsum(lengths)
    file, rival = np.full(count, -1), np.full(count, -1)
    shared, firm = np.zeros(count, np.int64), np.zeros(count, np.bool_)
    walkers, node = np.arange(len(lengths), dtype=np.int32), np.concatenate([row_zone, file_zone])
    depth = 0
    while len(walkers):
        depth += 1
        steps = node.astype(np.int64) * len(component) + component[ends[walkers] - depth]
        node = Lookup(steps).find(steps)  # as the first walker to get there
        is_row, ended = walkers < count, lengths[walkers] == depth
        has_row = np.zeros(len(node), np.bool_)
        has_row[node[is_row]] = True
        # A file whose whole path is this tail outranks those that merely end in it.
        has_whole = np.zeros(len(node), np.bool_)
        has_whole[node[~is_row & ended]] = True
        best = ~is_row & (ended | ~has_whole[node])
        first, last = np.full(len(node), len(file_zone), np.int32), np.full(len(node), -1, np.int32)
        np.minimum.at(first, node[best], walkers[best] - count)
        np.maximum.at(last, node[best], walkers[best] - count)
        met = has_row[node] & (last[node] >= 0)
        rows, at = walkers[met & is_row], node[met & is_row]
        file[rows], rival[rows] = first[at], np.where(last[at] == first[at], -1, last[at])
        shared[rows], firm[rows] = depth, has_whole[at] | ended[met & is_row]
        walkers, node = walkers[met & ~ended], node[met & ~ended]
    return Match(file, rival, firm), shared
