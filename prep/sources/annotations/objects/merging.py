"""All that the readers found, as one column and its field."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, numbered, whole
from prep.errors import PrepError
from prep.fields.objects.column import CORNERS, ROW, nested
from prep.format import Field, objects
from prep.sources.annotations.found import Found
from prep.wording import counted

log = logging.getLogger(__name__)


def by_precedence(formats: Sequence[Sequence[Found]], count: int) -> list[Found]:
    """Datasets come in several formats at once, and each image goes by the first that describes it."""
    chosen: list[Found] = []
    taken = np.zeros(count, np.bool_)
    for files in formats:
        fresh = [_without(found, taken) for found in files]
        if shadowed := sum(len(old.rows) - len(new.rows) for old, new in zip(files, fresh, strict=True)):
            log.warning(
                "The objects of %s are in two formats. Those in the form of %s are taken, and not %s; "
                "--exclude can leave either out.",
                *(counted(shadowed, "image"), chosen[0].name, files[0].name),
            )
        chosen += [new for old, new in zip(files, fresh, strict=True) if len(new.owners) or new is old]
        for found in files:
            taken[found.rows] = True
    return chosen


def merged(files: Sequence[Found], paths: pa.ChunkedArray, *, are_named: bool) -> tuple[Field, pa.Array]:
    """Files that describe one image add up if they `are_named`. Otherwise one must have all its objects."""
    count = len(paths)
    sizes, flags, first = np.zeros((count, 2), np.int32), np.zeros((2, count), np.bool_), np.full(count, -1)
    for number, found in enumerate(files):
        known, own = sizes[found.rows], np.array([[found.in_fractions], [found.is_upright]])
        differ = (known > 0).all(1) & (found.sizes > 0).all(1) & (known != found.sizes).any(1)
        differ |= (
            (first[found.rows] >= 0) & (flags[0, found.rows] != found.in_fractions) & (len(found.owners) > 0)
        )
        if differ.any():
            row = found.rows[differ.argmax()]
            raise _disagreement(files[first[row]], found, paths[row].as_py(), "sizes")
        sizes[found.rows] = np.maximum(known, found.sizes)
        fresh = found.rows[first[found.rows] < 0]
        flags[:, fresh], first[fresh] = own, number
    items = pa.concat_arrays([found.items for found in files]) if files[1:] else files[0].items
    owners = np.concatenate([found.owners for found in files])
    origins = np.repeat(np.arange(len(files)), [len(found.owners) for found in files])
    kept = np.arange(len(owners))
    if (origins != first[owners]).any():
        kept = np.flatnonzero(_once(items, owners, origins))
        most = reduce(np.maximum, (np.bincount(found.owners, minlength=count) for found in files))
        if not are_named and (grown := np.bincount(owners[kept], minlength=count) > most).any():
            one, other, *_ = (files[at] for at in np.unique(origins[owners == grown.argmax()]))
            raise _disagreement(one, other, paths[int(grown.argmax())].as_py(), "objects")
    kept = kept[np.argsort(owners[kept], kind="stable")]
    values = [*np.ascontiguousarray(sizes.T), *flags, nested(items.take(kept), owners[kept], count)]
    return _field(files), pa.StructArray.from_arrays(values, fields=list(ROW), mask=pa.array(first < 0))


def _without(found: Found, taken: Mask) -> Found:
    if not taken[found.rows].any():
        return found
    rows, items = ~taken[found.rows], ~taken[found.owners]
    return replace(
        found,
        rows=found.rows[rows],
        sizes=found.sizes[rows],
        items=found.items.filter(items),
        owners=found.owners[items],
    )


def _once(items: pa.Array, owners: Ints, origins: Ints) -> Mask:
    """An object that several files have is taken from the one that gives it keypoints, or else the first."""
    corners = (items.field(corner).to_numpy() for corner in CORNERS)
    keys = np.stack([owners, numbered(items.field("name"))[0], *corners], axis=1)
    same = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    merits = (pc.list_value_length(whole(items.field("keypoints"))).to_numpy() > 0) * len(items) - origins
    best = np.full(len(items), np.iinfo(np.int64).min)
    np.maximum.at(best, same, merits)
    return np.asarray(merits == best[same])


def _field(files: Sequence[Found]) -> Field:
    posed = [found for found in files if found.points]
    if other := next((found for found in posed if list(found.points) != list(posed[0].points)), None):
        raise PrepError(
            f"{posed[0].name} and {other.name} have different keypoints; give them the same names in the "
            "same order, or prepare them apart."
        )
    classes = tuple(dict.fromkeys(name for found in files for name in found.classes))
    points, mirrored = (posed[0].points, posed[0].mirrored) if posed else ((), ())
    return Field("objects", "objects", objects.EXTENSION, classes, None, tuple(points), tuple(mirrored))


def _disagreement(one: Found, other: Found, path: str, what: str) -> PrepError:
    return PrepError(
        f"{one.name} and {other.name} give {path} different {what}; name the right file with --labels"
        f"{', or both to add their objects up' if what == 'objects' else ' alone'}."
    )
