"""All that the readers found, as one column and its field."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, highest, numbered, whole
from prep.errors import PrepError
from prep.fields.objects.column import CORNERS, ROW, nested
from prep.format import Field, objects
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.found import Found
from prep.spill import cells_at, count_lots, lots, spans, spilled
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
        chosen += [new for old, new in zip(files, fresh, strict=True) if new.has_objects or new is old]
        for found in files:
            taken[found.rows] = True
    return chosen


def merged(files: Sequence[Found], draft: Draft) -> tuple[Field, pa.ChunkedArray]:
    """Files that describe one image add up if they are named. Otherwise one must have all its objects."""
    paths, count = draft.rows["path"], len(draft.rows)
    sizes, flags = np.zeros((count, 2), np.int32), np.zeros((2, count), np.bool_)
    first, owners = np.full(count, -1, np.int32), np.full(draft.items.length, -1, np.int32)
    for number, found in enumerate(files):
        known, own = sizes[found.rows], np.array([[found.in_fractions], [found.is_upright]])
        differ = (known > 0).all(1) & (found.sizes > 0).all(1) & (known != found.sizes).any(1)
        differ |= (first[found.rows] >= 0) & (flags[0, found.rows] != found.in_fractions) & found.has_objects
        if differ.any():
            row = found.rows[differ.argmax()]
            raise _disagreement(files[first[row]], found, paths[row].as_py(), "sizes")
        sizes[found.rows] = np.maximum(known, found.sizes)
        fresh = found.rows[first[found.rows] < 0]
        flags[:, fresh], first[fresh] = own, number
        owners[found.start :][: len(found.owners)] = found.owners

    def each_span(every: pa.ChunkedArray) -> Iterator[pa.Table]:
        for span, numbers in _by_span(owners, count):
            items, rows, origins = whole(cells_at(every, numbers)), owners[numbers], _origins(files, numbers)
            kept = np.ones(len(rows), np.bool_)
            if (shared := np.isin(rows, rows[origins != first[rows]])).any():
                kept[shared] = _once(items.filter(shared), rows[shared], origins[shared])
                if not draft.options.labels and len(grown := _grown(rows, origins, kept)):
                    one, other, *_ = (files[at] for at in np.unique(origins[rows == grown[0]]))
                    raise _disagreement(one, other, paths[grown[0]].as_py(), "objects")
            order = np.flatnonzero(kept)[np.argsort(rows[kept], kind="stable")]
            lists = nested(items.take(order), rows[order] - span.start, len(first[span]))
            values = [*np.ascontiguousarray(sizes[span].T), *flags[:, span], lists]
            column = pa.StructArray.from_arrays(values, fields=list(ROW), mask=pa.array(first[span] < 0))
            yield pa.table({"objects": column})

    column = spilled(each_span(draft.items.table()["item"]), draft.visit.spool)[0]
    return _field(files), column


def _without(found: Found, taken: Mask) -> Found:
    if not taken[found.rows].any():
        return found
    rows, owners = ~taken[found.rows], np.where(taken[found.owners], -1, found.owners)
    return replace(found, rows=found.rows[rows], sizes=found.sizes[rows], owners=owners)


def _by_span(owners: Ints, count: int) -> Iterator[tuple[slice, Ints]]:
    """The rows in stretches, each with the numbers of its objects."""
    length = -(-count // count_lots(count + len(owners)))
    stretches = list(spans(count, length))
    own = lots((owners[span] // length for span in spans(len(owners), 1 << 16)), len(stretches))
    return ((span, numbers[owners[numbers] >= 0]) for span, numbers in zip(stretches, own, strict=True))


def _origins(files: Sequence[Found], numbers: Ints) -> Ints:
    """The position in `files` of each of these objects."""
    order = np.array(sorted(range(len(files)), key=lambda at: (files[at].start, len(files[at].owners))))
    return order[np.searchsorted([files[at].start for at in order], numbers, "right") - 1]


def _once(items: pa.Array, owners: Ints, origins: Ints) -> Mask:
    """An object that several files have is taken from the one that gives it keypoints, or else the first."""
    corners = (items.field(corner).to_numpy() for corner in CORNERS)
    keys = np.stack([owners, numbered(items.field("name"))[0], *corners], axis=1)
    same = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
    merits = (pc.list_value_length(items.field("keypoints")).to_numpy() > 0) * (origins.max() + 1) - origins
    best = np.full(len(items), np.iinfo(np.int64).min)
    np.maximum.at(best, same, merits)
    return np.asarray(merits == best[same])


def _grown(owners: Ints, origins: Ints, kept: Mask) -> Ints:
    """The rows that keep more objects than any one file gives them."""
    rows, places = np.unique(owners, return_inverse=True)
    pairs, counts = np.unique(places << 32 | origins, return_counts=True)
    return rows[np.bincount(places[kept], minlength=len(rows)) > highest(pairs >> 32, counts, len(rows))]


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
