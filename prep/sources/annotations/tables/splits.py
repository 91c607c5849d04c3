"""The splits that label tables give: by a `split` column, or by a name such as `test.csv`."""

import logging
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from prep.columns import split_names
from prep.errors import PrepError
from prep.sources.annotations.tables.merging import agreed
from prep.sources.annotations.tables.pairing import Images, Paired, reached
from prep.sources.annotations.tables.roles import Asked
from prep.sources.layout import held_out_as
from prep.splits import split_in

log = logging.getLogger(__name__)


def given_splits(paired: Sequence[Paired], images: Images, asked: Asked) -> pa.Array:
    """The split that the tables give each image, or null."""
    names, own_names = images.names, asked.split_names
    hints = [own_names.split(one.table.path.stem) or split_in(one.table.path.name) for one in paired]
    all_by_name = (images.splits < 0).all() and len(set(hints) - {None}) > 1
    in_any = reached(paired, images)
    claims = []
    for one, hint in zip(paired, hints, strict=True):
        table, files, own, given = one.table, one.files, one.splits, images.splits[one.files]
        if len(wrong := np.flatnonzero((files >= 0) & (own >= 0) & (given >= 0) & (own != given))):
            row = wrong[0]
            raise PrepError(
                f"{table.where(row)} puts '{images.paths[files[row]]}' in {names[own[row]]}, but "
                f"its folder puts it in {names[given[row]]} ({len(wrong):,} row(s) disagree); mend the "
                "rows, give the split's own folder as the source, or give --split-col none."
            )
        # Beside tables of other images, `val.csv` holds its own out, even from a folder called train.
        free = (files >= 0) & (own < 0) & (given <= 0)
        stem = table.path.name.partition(".")[0]
        is_named = held_out_as(stem) or own_names.split(stem) not in (None, names[0])
        held_out = is_named and (reached([one], images) != in_any).any()
        if (held_out or (hint and all_by_name)) and free.any() and not own_names.splits:
            listed = images.paths.take(files[free]).to_pylist()
            if asked.is_settled(f"name of {table.path.name}", listed, hint or ""):
                log.warning(
                    "%s seems named for a split, but this workspace has never read it so.", table.path
                )
                free[:] = False
        if free.any() and held_out and not hint:
            raise PrepError(
                f"{table.path} looks held out, but its images would reach train; say which split it is, as "
                f"with --split-names {table.path.stem}=test, or give it a split column."
            )
        if free.any() and hint and (all_by_name or held_out):
            log.info("%s: its name puts its images in %s.", table.path, hint)
            own = np.where(free, names.index(hint), own)
        claims.append((one, split_names(own, names)))
    return agreed(claims, images.paths, "splits", "list each image in one split")
