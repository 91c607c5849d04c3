"""Pairs one table's rows with files, settling what is plain and refusing what is not.

Competitions reuse names: `train/1.jpg` and `test/1.jpg`. A row that says only `1.jpg` belongs to the
split that its `split` cell gives, else the one that the table is named for, else the only one that
the table fits as a whole. Any other tie is an error.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, look_up, numbered, split_codes, splits_in
from prep.decoding import UNREAD, unreadable
from prep.errors import PrepError
from prep.options.splits import SplitNames
from prep.sources.annotations.tables.matching import Match, folder_numbers, folders, match, tidy
from prep.sources.annotations.tables.roles import Roles
from prep.sources.split_columns import is_blank, unknown_split
from prep.sources.stores.cells import Cells, as_column
from prep.splits import split_in, split_name
from prep.tables import TextTable
from prep.tables.cells import filled, matches, quoted
from prep.wording import counted
from prep.workspace.schema import LEAK

log = logging.getLogger(__name__)

_NEARLY_ALL = 0.9
_ROUNDED = r"^[0-9]([.,][0-9]+)?[Ee]\+[0-9]+$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = rf"(?i)^(\d+[-/.]\d+[-/.]\d+([ T][\d:]+)?|\d+[- ]{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d+)$"


@dataclass(frozen=True)
class Images:
    """The input images, as matching sees them. A split is its position in `names`, or -1."""

    paths: pa.Array
    splits: Ints
    zones: Ints
    """The split, or else the one that a folder's name hints at, as `train_images` does."""
    names: tuple[str, ...]
    aside: pa.Array
    """The paths of the images that are left out, whose rows must not go to others."""

    @cached_property
    def with_aside(self) -> pa.Array:
        return pa.concat_arrays([self.paths, self.aside]) if len(self.aside) else self.paths

    def below(self, folder: str) -> tuple["Images", Ints]:
        """Those in a folder, with their paths from there, and their positions among all."""

        def inside(paths: pa.Array) -> tuple[pa.Array, Ints]:
            at = np.flatnonzero(as_mask(pc.starts_with(paths, f"{folder}/")))
            return pc.utf8_slice_codeunits(paths.take(at), len(folder) + 1), at

        paths, at = inside(self.paths)
        return Images(paths, self.splits[at], self.zones[at], self.names, inside(self.aside)[0]), at


@dataclass(frozen=True)
class Paired:
    """A table, with the file of each row or -1, and what the row's own cell says of its split."""

    table: TextTable
    roles: Roles
    files: Ints
    splits: Ints
    withheld: Mask
    aside: Mask
    """The rows of the images that are left out."""


def images_of(paths: Cells, splits: Cells, aside: Sequence[str], own: SplitNames) -> Images:
    tidied, splits = tidy(as_column(paths, pa.large_string())), as_column(splits, pa.string())
    names = splits_in(splits, pa.array(own.splits.values(), pa.string()))
    given = split_codes(splits, names)
    zones = np.where(given >= 0, given, _folder_hints(tidied, names))
    return Images(tidied, given, zones, names, tidy(pa.array(aside, pa.string())))


def reached(tables: Sequence[Paired], images: Images) -> Mask:
    """The images that have a row in any of these tables."""
    found = np.zeros(len(images.paths), np.bool_)
    for one in tables:
        found[one.files[one.files >= 0]] = True
    return found


def pair(table: TextTable, roles: Roles, images: Images, own: SplitNames, home: str | None) -> Paired:
    """A table that lies in the folder `home` of the source is about that folder, if it fits it."""
    splits, withheld = _read_splits(table, roles.split, own, images.names)
    keys, at = tidy(table.column(roles.path)), np.arange(len(images.paths), dtype=np.int32)
    if home:
        near, positions = images.below(home)
        there = near.with_aside
        if len(there) and match(keys, there).firm.mean() >= _NEARLY_ALL:
            images, at = near, positions
    aside = _rows_aside(table.path, keys, splits, images)
    files = np.full(len(table), -1, np.int32)
    if not aside.all() and len(at):
        keys = pc.if_else(aside, "", keys) if aside.any() else keys
        files = look_up(at, _find_files(table, roles.path, keys, splits, images))
    return Paired(table, roles, files, splits, withheld, aside)


def _read_splits(
    table: TextTable, column: str | None, own: SplitNames, names: Sequence[str]
) -> tuple[Ints, Mask]:
    """Each row's split, and the rows that `prep split` withheld."""
    if column is None:
        return np.full(len(table), -1, np.int32), np.zeros(len(table), np.bool_)
    codes, cells = numbered(table.column(column))
    values = cells.to_pylist()
    splits = list(map(own.split, values))
    if unknown := [
        v for v, split in zip(values, splits, strict=True) if not (split or is_blank(v) or v == LEAK)
    ]:
        raise unknown_split(table.where(int(np.argmax(codes == values.index(unknown[0])))), column, unknown)
    return split_codes(pa.array(splits, pa.string()), names)[codes], as_mask(pc.equal(cells, LEAK))[codes]


def _folder_hints(paths: pa.Array, splits: Sequence[str]) -> Ints:
    codes, names = folder_numbers(paths)
    hints = [next(filter(None, map(split_in, reversed(name.split("/")))), None) for name in names.to_pylist()]
    return split_codes(pa.array(hints, pa.string()), splits)[codes]


def _rows_aside(path: Path, keys: pa.Array, row_splits: Ints, images: Images) -> Mask:
    """The rows that fit an image that is left out better than any other, by name or else by split."""
    if not len(images.aside):
        return np.zeros(len(keys), np.bool_)
    found, count = match(keys, images.with_aside), len(images.paths)
    zones = np.append(images.zones, _folder_hints(images.aside, images.names))
    wanted = np.where(row_splits >= 0, row_splits, _named_for(path, images))
    is_theirs = (wanted >= 0) & (zones[found.rival] == wanted) & (zones[found.file] != wanted)
    return np.asarray((found.file >= count) | ((found.rival >= count) & is_theirs))


def _find_files(table: TextTable, column: str, keys: pa.Array, row_splits: Ints, images: Images) -> Ints:
    cells = table.column(column)
    found = match(keys, images.paths)
    hints = _folder_hints(keys, images.names)
    # One folder called `train` may be a class, as beside `car`.
    if (images.splits >= 0).any() or len(np.unique(images.zones[images.zones >= 0])) > 1:
        found = _within_splits(table.path, keys, found, np.where(hints >= 0, hints, row_splits), images)
    # `test/1.jpg` is not `train/1.jpg`, even if that is the only file of the name.
    zones = images.zones[found.file]
    file = np.where(~found.firm & (hints >= 0) & (zones >= 0) & (hints != zones), -1, found.file)
    if len(tied := np.flatnonzero((file >= 0) & (found.rival >= 0))):
        row = tied[0]
        rivals = images.paths.take([file[row], found.rival[row]]).to_pylist()
        raise PrepError(
            f"{table.where(row)} names '{cells[row]}', which fits both '{rivals[0]}' and '{rivals[1]}' "
            f"({len(tied):,} row(s) fit several files); write folders and extensions in '{column}', "
            "name the table for its split (train.csv), or leave files out with --exclude."
        )
    _check_names_read(table, file, images)
    _check_not_mangled(table, cells, file, images)
    if not (file >= 0).any():
        raise PrepError(
            f"No row of {table.path} matches an image: its column '{column}' has "
            f"{quoted(cells[:4].to_pylist())} and the images are {quoted(images.paths[:4].to_pylist())}; "
            "name the column of file names with --path-col, or check the source."
        )
    _check_one_folder_each(table, cells, keys, file, images)
    return file


def _named_for(path: Path, images: Images) -> int:
    folder = path.absolute().parent.name
    split = split_in(path.name) or (split_name(folder) if folder != "dev" else None)
    return images.names.index(split) if split else -1


def _within_splits(path: Path, keys: pa.Array, found: Match, own: Ints, images: Images) -> Match:
    """Match again with rows held to one split each: their `own`, or else the table's if that is plain."""
    tied = found.rival >= 0
    home = _named_for(path, images)
    if home < 0 and (tied & (own < 0)).any():
        home = _only_fit(keys, found, images)
    wanted = np.where(own >= 0, own, home)
    can_hold = (wanted >= 0) & np.isin(wanted, images.zones)
    strayed = (found.file >= 0) & (images.zones[found.file] != wanted)
    if not (can_hold & (tied | strayed)).any():
        return found
    held = match(keys, images.paths, (wanted, images.zones))
    again = can_hold & (tied | strayed) & (held.file >= 0)
    if (again & (own < 0)).any():
        # Names say nothing across splits here, so a row whose file is missing must not take another's.
        log.info(
            "%s: file names recur across splits, so its rows are taken as %s's.", path, images.names[home]
        )
        again |= own < 0
    elif len(rows := np.flatnonzero(can_hold & strayed & (own < 0))):
        _check_no_chance_matches(path, home, np.unique(found.file[rows]), images)
    return Match(
        np.where(again, held.file, found.file),
        np.where(again, held.rival, found.rival),
        np.where(again, held.firm, found.firm),
    )


def _check_no_chance_matches(path: Path, home: int, strays: Ints, images: Images) -> None:
    """`train.csv` may well label a split that was cut from train, but not just a few of its images."""
    strays = strays[images.zones[strays] > 0]
    zones = images.zones[strays]
    sizes = np.bincount(images.zones[images.zones >= 0])
    if len(few := strays[2 * np.bincount(zones)[zones] < sizes[zones]]):
        raise PrepError(
            f"{path} is named for {images.names[home]}, yet fits {counted(len(few), 'image')} of another "
            "split "
            f"({quoted(images.paths.take(few[:4]).to_pylist())}), perhaps by chance; write the folders in "
            "its rows, or rename the table if it is for both."
        )


def _only_fit(keys: pa.Array, found: Match, images: Images) -> int:
    """The only split with a file for every row; among several, the only one with no file to spare."""
    holds: dict[int, bool] = {}
    for zone in np.unique(images.zones).tolist():
        file = match(keys, images.paths, (np.full(len(keys), zone), images.zones)).file
        if (file[found.file >= 0] >= 0).all():
            holds[zone] = len(np.unique(file[file >= 0])) == (images.zones == zone).sum()
    fits = list(holds) if len(holds) == 1 else [zone for zone, whole in holds.items() if whole]
    return fits[0] if len(fits) == 1 else -1


def _check_names_read(table: TextTable, file: Ints, images: Images) -> None:
    """A row without a file may be about one whose name could not be decoded."""
    if (file < 0).any():
        unread = matches(images.paths, UNREAD)
        unread[file[file >= 0]] = False
        if unread.any():
            name = images.paths[int(unread.argmax())].as_py()
            raise unreadable(f"Some rows of {table.path} match no image, and the name of a file", name)


def _check_not_mangled(table: TextTable, cells: pa.Array, file: Ints, images: Images) -> None:
    """Refuse ids that a spreadsheet rewrote, rather than filter their images as having no row."""
    lost = np.flatnonzero((file < 0) & filled(cells))
    if not len(lost) or len(np.unique(file[file >= 0])) == len(images.paths):
        return
    for pattern, what in ((_ROUNDED, "a rounded number"), (_DATE, "a date")):
        odd = lost[matches(cells.take(lost), pattern)]
        if len(odd) and not matches(cells.filter(file >= 0), pattern).any():
            raise PrepError(
                f"{table.where(odd[0])} names '{cells[odd[0]]}', which matches no image and looks like "
                f"an id that a spreadsheet turned into {what} ({len(odd):,} row(s) do); export the "
                "table again with that column formatted as text."
            )


def _check_one_folder_each(
    table: TextTable, cells: pa.Array, keys: pa.Array, file: Ints, images: Images
) -> None:
    """`a/1.jpg` and `b/1.jpg` are two files, so they cannot both be the source's `1.jpg`."""
    rows = np.flatnonzero((file >= 0) & (np.bincount(file + 1)[file + 1] > 1))
    rows = rows[np.argsort(file[rows], kind="stable")]
    places = pc.utf8_lower(folders(keys.take(rows))).to_pylist()
    for i in np.flatnonzero(file[rows[1:]] == file[rows[:-1]]):
        if not (places[i].endswith(places[i + 1]) or places[i + 1].endswith(places[i])):
            one, other = rows[i], rows[i + 1]
            raise PrepError(
                f"{table.where(one)} names '{cells[one]}' and {table.where(other)} names "
                f"'{cells[other]}', and both fit '{images.paths[file[one]]}'; give the folder above "
                "both as the source, or remove the rows that are not about it."
            )
