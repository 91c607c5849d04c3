"""The splits that come with objects: VOC's lists, the entries of a `data.yaml`, the names of COCO files."""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said
from prep.sources.annotations.found import Found
from prep.sources.layout import held_out_as
from prep.sources.questions import Answer, Question, costs_much
from prep.splits import TRAIN, in_order, split_in, split_name
from prep.wording import counted, some

log = logging.getLogger(__name__)


class Lists(NamedTuple):
    rows: Mapping[str, Ints]
    """By split."""
    scope: Ints | None = None
    """The rows that they must all name, if train has a list."""


def by_names(draft: Draft, files: Sequence[Found]) -> Lists:
    """`val.json` holds its images out from those of other files. Alone, it may be all that there is."""
    rows, free = defaultdict(list), draft.may_reach_train()
    named, is_placed = [_stem_and_split(draft, found.name) for found in files], np.zeros_like(free)
    for found, (_, split) in zip(files, named, strict=True):
        is_placed[found.rows] |= bool(split)
    for found, (stem, split) in zip(files, named, strict=True):
        is_apart = is_placed.any() and not is_placed[found.rows].any()  # as `minival` is, and `all` is not
        if not split and (is_apart or held_out_as(stem)) and len(files) > 1 and free[found.rows].any():
            raise PrepError(
                f"{found.name} may be held out, but its images would reach train; say which split it is, "
                f"with --split-names {stem}=test or {stem}=train."
            )
        rows[split or TRAIN].append(found.rows)
    return Lists({split: np.concatenate(own) for split, own in rows.items() if len(rows) > 1})


def _stem_and_split(draft: Draft, file: str) -> tuple[str, str | None]:
    folder, stem = posixpath.split(posixpath.splitext(file)[0])
    folder = posixpath.basename(folder)
    of_folder = split_name(folder) if folder != "dev" else None
    return stem, draft.split_names.split(stem) or split_in(stem) or of_folder


def apply(draft: Draft, lists: Lists) -> Iterator[Said]:
    """What a folder holds out stays there. An image in several lists is in the first that holds it out.

    A split that has all of train's images is train under another name, as in `val: images/train`.
    """
    trained = lists.rows.get(TRAIN, np.arange(0))
    held_out = {
        split: rows
        for split, rows in lists.rows.items()
        if split != TRAIN and len(rows) and not (len(trained) and np.isin(trained, rows).all())
    }
    if not held_out:
        return
    free, splits = draft.may_reach_train(), np.full(len(draft.rows), None, object)
    splits[trained] = TRAIN
    for split in reversed(in_order(held_out)):
        splits[held_out[split]] = split
    listed = as_mask(pa.array(splits, pa.string()).is_valid())
    yield Said(np.flatnonzero(free & listed), {"given_split": splits[free & listed].tolist()})
    if lists.scope is not None and len(trained):
        scope = free & np.isin(np.arange(len(free)), lists.scope)
        yield from leave_out(draft, scope & ~listed, scope, "in no list of ImageSets")


def leave_out(draft: Draft, unlisted: Mask, among: Mask, reason: str) -> Iterator[Said]:
    """Nobody has said that such an image is background, and it may be one that is held out."""
    if draft.purpose != "publish" or not (count := int(unlisted.sum())):
        return
    paths = pc.filter(draft.rows["path"], unlisted).to_pylist()
    log.warning("Filtered %s %s: %s.", counted(count, "image"), reason, some(paths))
    yield Said(np.flatnonzero(unlisted), {"left_out": [reason] * count})
    if costs_much(count, total := int(among.sum())):
        text = (
            f"{count:,} of {total:,} images are {reason}, and would be left out; check that the annotations "
            "are the right ones and whole, or give --allow-loss."
        )
        answers = [Answer(["--allow-loss"], "To go on without them")]
        draft.questions.append(Question(reason, "loss", text, paths, answers))
