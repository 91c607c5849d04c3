"""Read a workspace's rows as samples, for split, audit and the report."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered, split_codes
from prep.fields import annotations, strata
from prep.format import Schema
from prep.stages.split.groups.ids import declared_ids
from prep.stages.split.groups.links import PLACEHOLDER_GROUPS, Links, placeholders
from prep.stages.split.model import Samples, Settings
from prep.stages.split.placing.matrices import class_matrix
from prep.wording import counted, some
from prep.workspace.schema import DUPLICATE, KEPT

log = logging.getLogger(__name__)


def read_samples(rows: pa.Table, schema: Schema, settings: Settings, *, warn: bool = True) -> Samples:
    """`rows` is resize's table joined with dedupe's. A second reading need not `warn` of placeholders."""
    kept = as_mask(pc.equal(rows["status"], KEPT))
    if settings.predicts:  # every file needs its prediction
        kept |= as_mask(pc.equal(rows["status"], DUPLICATE))
    active = kept | as_mask(rows["cluster"].is_valid())
    ids = declared_ids(rows, settings, active)
    # Equal bytes are one picture whether or not dedupe has run.
    digests = np.where(active, numbered(rows["digest"])[0], -1)
    clusters, pictures = (_or_else(numbered(rows[name])[0], digests) for name in ("cluster", "picture"))
    links = Links.of(ids, clusters)
    placeholder = placeholders(links, pictures)
    if warn and placeholder.any():
        shown = np.flatnonzero(placeholder)[np.unique(clusters[placeholder], return_index=True)[1]]
        log.warning(
            "Found %s under %d groups or more (%s; %s in all). A placeholder does not join its groups.",
            counted(len(shown), "placeholder picture"),
            PLACEHOLDER_GROUPS,
            some(rows["path"].take(shown).to_pylist()),
            counted(int(placeholder.sum()), "file"),
        )
    given, _ = given_splits(rows, schema, active, settings)
    classes, has_ranges = class_matrix(*strata(schema, rows)), any(field.is_number for field in schema)
    return Samples(
        kept, active, *classes, ids, links, placeholder, given, np.full(len(rows), -1, np.int16), has_ranges
    )


def given_splits(rows: pa.Table, schema: Schema, active: Mask, settings: Settings) -> tuple[Ints, Mask]:
    """The split that the source gives each row, and the rows of a test split for prediction.

    Those cannot be trained or scored on, so they stay in test even if the other given splits are ignored.
    """
    given = np.where(active & (not settings.predicts), split_codes(rows["given_split"], settings.splits), -1)
    fields = annotations(schema)
    targets = [field.present(rows) for field in fields if field.is_target]
    extras = [field.present(rows) for field in fields if not field.is_target]
    prediction = for_prediction(given == settings.test, active, targets, extras)
    return np.where(prediction, settings.test, -1) if settings.ignore_given else given, prediction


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


def _or_else(codes: Ints, fallback: Ints) -> Ints:
    return np.where((codes < 0) & (fallback >= 0), fallback + int(codes.max(initial=-1)) + 1, codes)
