"""Once all readers have spoken: the questions that are still open stop the run, all at once."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, position_in
from prep.sources.annotations.draft import Draft, Said, unlabelled
from prep.sources.containers.dicom import Dicom
from prep.sources.layout.doubts.classes import DEEP
from prep.sources.layout.doubts.pairs import SAME_NAMES
from prep.sources.layout.doubts.splits import STRAYS
from prep.sources.questions import Question, layouts, refusal
from prep.spill import cells_at
from prep.wording import counted, some

_FEW_LOOSE = 3

log = logging.getLogger(__name__)


def ask(draft: Draft) -> Iterator[Said]:
    asked: list[Question] = []
    for question in draft.questions:
        at = position_in(pa.array(question.paths, pa.string()), draft.rows["path"])
        at = at[_open(draft, question)[at]]
        if not len(at):
            continue
        if _has_answer(draft, question):
            draft.settled.add(question.key)
        elif draft.is_settled(question.key, question.paths):
            if draft.precedent.is_unasked:
                log.warning("Going on as before, where a new workspace would stop. %s", question.text)
        elif question.about == "classes" and _needs_no_classes(draft, question):
            names = some(cells_at(draft.rows["label"], at).unique().to_pylist())
            log.info(
                "The folders %s are not taken for classes; a {label} in --layout would make them so.", names
            )
            yield unlabelled(at)
        elif question.key.startswith(STRAYS) and _are_previews(draft, at):
            paths = some(cells_at(draft.rows["path"], at).to_pylist())
            log.warning("Filtered %s %s: %s.", counted(len(at), "image"), STRAYS, paths)
            yield unlabelled(at, STRAYS)
        elif not (question.is_of_layout and any(other.is_of_layout for other in asked)):
            asked.append(_for_all_sources(draft, question))
    if asked:
        raise refusal(asked)


def _for_all_sources(draft: Draft, question: Question) -> Question:
    """A layout replaces every guess, so its answers repeat the templates of the other sources."""
    if question.source is None:
        return question
    before = [one for prefix, own in draft.guessed.items() if not prefix and question.source for one in own]
    after = [
        one for prefix, own in draft.guessed.items() if prefix not in ("", question.source) for one in own
    ]
    answers = [
        one._replace(options=[*layouts(before), *one.options, *layouts(after)]) for one in question.answers
    ]
    return replace(question, answers=answers)


def _open(draft: Draft, question: Question) -> Mask:
    """The rows for which a question of this sort would still matter."""
    rows, about = draft.rows, question.about
    included = as_mask(rows["left_out"].is_null())
    if about in ("no split", "train", "groups") and draft.purpose == "predict":
        return np.zeros_like(included)
    if about in ("classes", "groups", "labels", "loss") and draft.purpose == "audit":
        return np.zeros_like(included)
    if about == "no split":
        return included & as_mask(rows["given_split"].is_null())
    if about == "train":
        return draft.may_reach_train()
    if about == "classes":
        return included & draft.has_folder_label()
    if about == "groups":
        return included & ~draft.has_folder_label() & (not _folders_are_classes(draft))
    return included if about == "labels" else np.ones_like(included)


def _has_answer(draft: Draft, question: Question) -> bool:
    """Whether an option that was not made for it answers it. Groups say what deep folders are."""
    if question.about == "loss":
        return draft.options.allow_loss
    if question.key == SAME_NAMES:
        return bool(draft.groups)
    return question.key == DEEP and (_has_groups(draft) if question.about == "groups" else bool(draft.groups))


def _needs_no_classes(draft: Draft, question: Question) -> bool:
    """Folders that are in doubt are no classes where the images have objects."""
    return draft.purpose == "predict" or (_has_groups(draft) if question.are_groups else draft.has_objects)


def _has_groups(draft: Draft) -> bool:
    """Scans name their patients themselves."""
    kinds = pc.struct_field(draft.rows["source"], "container").filter(draft.rows["left_out"].is_null())
    return bool(draft.groups) or kinds.unique().to_pylist() == [Dicom.name]


def _folders_are_classes(draft: Draft) -> bool:
    """Whether a table's labels divide the images just as their folders do."""
    rows = pa.table({"folder": draft.rows["folder"], "label": pc.binary_join(draft.rows["labels"], "|")})
    pairs = rows.drop_null().group_by(rows.column_names, use_threads=False).aggregate([])
    return 0 < len(pairs) == len(pairs["label"].unique())


def _are_previews(draft: Draft, at: Ints) -> bool:
    """A few loose images above all that have a split."""
    depths = as_ints(pc.count_substring(draft.rows["path"], "/"))
    placed = depths[as_mask(draft.rows["given_split"].is_valid())]
    return len(at) <= _FEW_LOOSE and len(placed) > 0 and bool(depths[at].max() < placed.min())
