"""Read a workspace's rows as samples, for split, audit and the report."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from prep.columns import Ints, Mask, as_mask, highest, look_up, whole
from prep.fields import Kind, annotations
from prep.fields.kind import Column
from prep.fields.tallies import named_ids, tally_starts
from prep.format import Schema
from prep.graph import components, paired, run_starts
from prep.stages.split.groups.ids import declared_ids
from prep.stages.split.groups.links import PLACEHOLDER_GROUPS, Links, placeholders
from prep.stages.split.model import PLACE, Samples, Settings
from prep.stages.split.placing.matrices import class_matrix_in_pieces
from prep.wording import counted, some
from prep.workspace.pieces import Rows, gathered, hashed, pieces, position_of, taken
from prep.workspace.schema import DUPLICATE, KEPT

log = logging.getLogger(__name__)


def read_samples(
    rows: Rows, schema: Schema, settings: Settings, *, ties: Sequence[Ints] = (), warn: bool = True
) -> Samples:
    """`rows` is resize's table joined with dedupe's. A second reading need not `warn` of placeholders.

    Each of the `ties` has the hashed digests of images that an erased one held together.
    """
    kept, active, clusters, pictures = _read_verdicts(rows, settings, ties)
    ids = declared_ids(rows, settings, active)
    links = Links.of(ids, clusters)
    placeholder = placeholders(links, pictures)
    if warn and placeholder.any():
        shown = np.flatnonzero(placeholder)[np.unique(clusters[placeholder], return_index=True)[1]]
        log.warning(
            "Found %s under %d groups or more (%s; %s in all). A placeholder does not join its groups.",
            counted(len(shown), "placeholder picture"),
            PLACEHOLDER_GROUPS,
            some(taken(rows, "path", np.sort(shown))),
            counted(int(placeholder.sum()), "file"),
        )
    given, _ = given_splits(rows, schema, active, settings)
    classes, has_ranges = (
        class_matrix_in_pieces(_strata(rows, schema)),
        any(field.is_number for field in schema),
    )
    put = np.broadcast_to(PLACE(-1), len(rows))
    amounts = tuple(_pixels(rows, schema))
    return Samples(kept, active, *classes, ids, links, placeholder, given, put, has_ranges, amounts=amounts)


def _read_verdicts(rows: Rows, settings: Settings, ties: Sequence[Ints]) -> tuple[Mask, Mask, Ints, Ints]:
    """The rows that are kept and active, and a number for each cluster and picture that several have."""
    kept, active = np.empty((2, len(rows)), np.bool_)
    clusters, pictures = np.empty((2, len(rows)), np.int64)
    statuses = pa.array([KEPT, DUPLICATE] if settings.predicts else [KEPT])  # every file needs its prediction
    for span, piece in pieces(rows, "status", "digest", "cluster", "picture"):
        kept[span] = as_mask(pc.is_in(piece["status"], statuses))
        active[span] = kept[span] | as_mask(piece["cluster"].is_valid())
        # Equal bytes are one picture whether or not dedupe has run.
        digests = np.where(active[span], hashed(piece["digest"]), -1)
        for name, hashes in (("cluster", clusters), ("picture", pictures)):
            hashes[span] = np.where(as_mask(piece[name].is_valid()), hashed(piece[name]), digests)
    if ties:
        _join(clusters, np.where(active, gathered(rows, "digest", hashed), -1), ties)
    return kept, active, _numbered_if_repeated(clusters), _numbered_if_repeated(pictures)


def _join(clusters: Ints, digests: Ints, ties: Sequence[Ints]) -> None:
    """Give the clusters of each tie's images one hash."""
    members = look_up(clusters, position_of(np.concatenate(ties), digests))
    owners = np.repeat(np.arange(len(ties)), list(map(len, ties)))[members >= 0]
    hashes, which = np.unique(members[members >= 0], return_inverse=True)
    groups = components(len(hashes) + len(ties), paired(which, len(hashes) + owners))
    joined = highest(groups[: len(hashes)], hashes, len(groups))[groups]
    at = position_of(clusters, hashes)
    clusters[at >= 0] = joined[at[at >= 0]]


def _numbered_if_repeated(hashes: Ints) -> Ints:
    ordered = np.sort(hashes)
    return position_of(hashes, np.unique(ordered[~run_starts(ordered)]))


def _strata(rows: Rows, schema: Schema) -> Iterator[Iterable[Column | None]]:
    """The pieces of each field that the split balances."""
    for field in annotations(schema):
        tallies = [field.tally_column] * (field.tally_column in rows.column_names)
        # Quantiles, and whether tallied values are classes, are questions about a whole column.
        if field.field.is_number or tallies:
            own = iter([field.strata(rows.select(tallies or field.columns))])
        else:
            own = (field.strata(piece) for _, piece in pieces(rows, *_held(rows, field)))
        if (first := next(own)) is not None:
            yield chain([first], own)


def _pixels(rows: Rows, schema: Schema) -> Iterator[csr_array]:
    """For each field with tallies, the samples' pixels by id."""
    for field in (field for field in annotations(schema) if field.tally_column in rows.column_names):
        tallies = whole(rows.select([field.tally_column])[0])
        if named := named_ids(tallies):
            pixels = tallies.flatten().field("pixels").to_numpy().astype(np.float32)
            yield csr_array((pixels, named[0], tally_starts(tallies)), (len(tallies), len(named[1])))


def _held(rows: Rows, field: Kind) -> list[str]:
    """Its columns, of which some are missing before the images are decoded."""
    return [name for name in field.columns if name in rows.column_names]


def given_splits(rows: Rows, schema: Schema, active: Mask, settings: Settings) -> tuple[Ints, Mask]:
    """The split that the source gives each row, and the rows of a test split for prediction.

    Those cannot be trained or scored on, so they stay in test even if the other given splits are ignored.
    """
    given = np.where(active & (not settings.predicts), gathered(rows, "given_split", settings.codes), -1)
    if (prediction := given == settings.test).any():
        fields = annotations(schema)
        targets = [_present(rows, field) for field in fields if field.is_target]
        extras = [_present(rows, field) for field in fields if not field.is_target]
        prediction = for_prediction(prediction, active, targets, extras)
    return np.where(prediction | (not settings.ignore_given), given, -1), prediction


def _present(rows: Rows, field: Kind) -> Mask:
    return np.concatenate([field.present(piece) for _, piece in pieces(rows, *_held(rows, field))])


def for_prediction(test: Mask, active: Mask, targets: Sequence[Mask], extras: Sequence[Mask]) -> Mask:
    """The given test split, if it has no annotations while the rest has, or lacks a target that most have.

    `targets` and `extras` say, for each field of their sort, which rows have a value.
    """
    rest = active & ~test
    annotated = np.any([*targets, *extras], axis=0)
    lacking = (annotated[rest].any() and not annotated[test].any()) or any(
        2 * has[rest].sum() > rest.sum() and not has[test].any() for has in targets
    )
    return np.asarray(test & lacking)
