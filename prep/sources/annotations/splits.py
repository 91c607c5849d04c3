"""Splits that follow from what the other readers said. What may be held out must not reach train."""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_ints, as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said, unlabelled
from prep.splits import HELD_OUT, TRAIN, split_name
from prep.wording import counted, some

_FEW_LOOSE = 3

log = logging.getLogger(__name__)


def beside_other_sources(draft: Draft) -> Iterator[Said]:
    """Where other sources are the held-out splits, SRC is for training."""
    if draft.source.split is None and (draft.options.val or draft.options.test):
        at = np.flatnonzero(as_mask(pc.coalesce(draft.rows["given_split"], draft.rows["doubt"]).is_null()))
        yield Said(at, {"given_split": [TRAIN] * len(at)})


def in_a_column(draft: Draft) -> Iterator[Said]:
    """A sidecar's `split` holds its image out, as a table's does. A folder that holds it out comes first."""
    if name := next((name for name in draft.columns if name.lower() == "split"), None):
        at = np.flatnonzero(as_mask(pc.equal(draft.rows["given_split"].fill_null(TRAIN), TRAIN)))
        splits = [split_name(cell or "") for cell in draft.columns[name].to_pylist()]
        if not set(splits).isdisjoint(HELD_OUT):
            yield Said(at, {"given_split": [splits[row] for row in at]})


def in_doubt(draft: Draft) -> Iterator[Said]:
    """Stop at images that may be held out but got no split. A preview or two is only filtered."""
    at, rows = draft.included("path", "given_split", "doubt")
    placed = as_mask(rows["given_split"].is_valid())
    doubtful = as_mask(rows["doubt"].is_valid()) & ~placed
    if not (count := int(doubtful.sum())):
        return
    first = rows.filter(doubtful)[:_FEW_LOOSE].to_pydict()
    depths = as_ints(pc.count_substring(rows["path"], "/"))
    if count > _FEW_LOOSE or not placed.any() or depths[doubtful].max() >= depths[placed].min():
        raise PrepError(f"{first['doubt'][0]} One such image is {first['path'][0]}.")
    log.warning("Filtered %s beside the split folders: %s.", counted(count, "image"), some(first["path"]))
    yield unlabelled(at[doubtful], "beside the split folders")
