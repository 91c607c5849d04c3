"""Once all readers have spoken: the questions that are still open stop the run, all at once."""

import logging
import shlex
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_ints, as_mask, position_in
from prep.options.templates import literal
from prep.sources.annotations.draft import Draft, Said, unlabelled
from prep.sources.containers.dicom import Dicom
from prep.sources.layout.doubts.classes import DEEP, for_classes
from prep.sources.layout.doubts.splits import STRAYS
from prep.sources.layout.guess import A_LABEL, without_classes
from prep.sources.layout.reading import Layout
from prep.sources.questions import Question, layouts, refusal
from prep.splits import TRAIN
from prep.wording import counted, some

_FEW_LOOSE = 3
_WORD_AND_NUMBER = r"(?:^|/)(?P<label>[^/\d]+)(?P<mark>[-_. ])\d+(?P<suffix>\.\w+)$"

log = logging.getLogger(__name__)


def folders_by_split(draft: Draft) -> Iterator[Said]:
    """Where train has none of the folders that val or test has, they are more likely cities than classes."""
    rows = draft.rows.select(["path", "given_split", "label"]).filter(draft.has_folder_label())
    is_train = as_mask(pc.equal(rows["given_split"], TRAIN))
    trained, held_out = rows["label"].filter(is_train).unique(), rows.filter(~is_train).drop_null()
    if (
        draft.guessed
        and len(trained)
        and len(held_out)
        and (position_in(held_out["label"], trained) < 0).all()
    ):
        text = (
            f"The folders in train ({some(trained.to_pylist())}) and those that are held out "
            f"({some(held_out['label'].unique().to_pylist())}) have no name in common, so they may be no "
            "classes; say what they are with --layout."
        )
        answers = for_classes(_guessed(draft), trained.to_pylist())
        paths = rows["path"].to_pylist()
        draft.questions.append(Question("folders by split", "classes", text, paths, answers, are_groups=True))
    yield from ()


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
            yield unlabelled(at)
        elif question.key.startswith(STRAYS) and _are_previews(draft, at):
            paths = some(draft.rows["path"].take(at).to_pylist())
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
        return included & as_mask(pc.equal(rows["given_split"].fill_null(TRAIN), TRAIN))
    if about == "classes":
        return included & draft.has_folder_label()
    if about == "groups":
        return included & ~draft.has_folder_label() & (not _folders_are_classes(draft))
    return included if about == "labels" else np.ones_like(included)


def _has_answer(draft: Draft, question: Question) -> bool:
    """Whether an option that was not made for it answers it. Groups say what deep folders are."""
    if question.about == "loss":
        return draft.options.allow_loss
    return question.key == DEEP and (_has_groups(draft) if question.about == "groups" else bool(draft.groups))


def _needs_no_classes(draft: Draft, question: Question) -> bool:
    return draft.purpose == "predict" or (question.are_groups and _has_groups(draft))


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


def _guessed(draft: Draft) -> list[str]:
    return [template for templates in draft.guessed.values() for template in templates]


def layout_in_use(draft: Draft) -> list[str]:
    """The templates that the user typed or could have. A folder that did not end up as a class is `*`."""
    if draft.layout:
        return list(draft.options.layout)
    if draft.has_folder_label().any():
        return _guessed(draft)
    if "no mask" in draft.distinct("left_out"):  # as are the folders beside `images`
        folders = draft.included("folder")[1]["folder"].unique().drop_null().to_pylist()
        if len(tops := {folder.partition("/")[0] for folder in folders} - {""}) == 1:
            return [one.replace(A_LABEL, literal(*tops)) for one in _guessed(draft)]
    return list(map(without_classes, _guessed(draft)))


def suggest_labels(draft: Draft) -> Iterator[Said]:
    """Point to names such as `cat.1.jpg`, if nothing else annotates the images."""
    rows = draft.rows
    is_bare = len(draft.fields) == 1 and rows["label"].null_count == rows["labels"].null_count == len(rows)
    if is_bare and draft.purpose == "publish" and draft.guessed and not draft.groups:
        trained = pc.and_(rows["left_out"].is_null(), pc.equal(rows["given_split"].fill_null(TRAIN), TRAIN))
        paths = rows["path"].filter(trained)
        found = pc.extract_regex(paths, _WORD_AND_NUMBER).drop_null().combine_chunks()
        labels = found.field("label").unique().to_pylist()
        if len(found) > 0.9 * len(paths) and 1 < len(labels) <= len(found) / 2:
            suffix = found.field("suffix")[0].as_py() if len(found.field("suffix").unique()) == 1 else ".*"
            name, plain = f"{A_LABEL}{found.field('mark')[0]}*{suffix}", layout_in_use(draft)
            layout = Layout.of([*(template[:-1] + name for template in plain), *plain])
            used = {one.template.text for one in layout.matches(rows["path"].to_pylist()) if one}
            options = shlex.join(layouts(one.text for one in layout.templates if one.text in used))
            log.warning(
                "No image has a label. If %s in their names are classes, give %s.", some(labels), options
            )
    yield from ()
