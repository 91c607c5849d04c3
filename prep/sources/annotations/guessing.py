"""A layout that nobody typed: kept from run to run, put in doubt, and shown as the option for it."""

import logging
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from prep.columns import as_mask, position_in, wide
from prep.options.templates import SPLIT, literal
from prep.sources.annotations.draft import Draft, Notes, Said
from prep.sources.layout import folder_of
from prep.sources.layout.doubts import doubts
from prep.sources.layout.doubts.classes import for_classes
from prep.sources.layout.doubts.masks import MASKS
from prep.sources.layout.doubts.splits import STRAYS
from prep.sources.layout.guess import A_LABEL, Guess, guess_layout, without_classes
from prep.sources.layout.reading import Layout
from prep.sources.questions import Answer, Question, layouts
from prep.sources.source import prefix_of
from prep.splits import TRAIN
from prep.wording import some

_WORD_AND_NUMBER = r"(?:^|/)(?P<label>[^/\d]+)(?P<mark>[-_. ])\d+(?P<suffix>\.\w+)$"

log = logging.getLogger(__name__)


def templates_to_go_by(draft: Draft) -> Sequence[str]:
    """For the last source. Any doubts about them are asked once all readers have spoken."""
    source, prefix = draft.source, prefix_of(draft.source.split)
    classes = [*draft.distinct("label"), *draft.precedent.classes]
    guess = guess_layout(source.listing, source.wanted, source.split, classes, draft.split_names)
    guess = replace(guess, has_masks=bool(draft.masks))
    templates, questions = _in_keeping(draft, guess, prefix)
    for question in (*doubts(guess), *questions):
        if not (draft.options.masks and question.key == MASKS):
            paths = [prefix + path for path in question.paths] if prefix else question.paths
            draft.questions.append(replace(question, paths=paths, source=prefix))
    draft.guessed[prefix] = templates
    return templates


def _in_keeping(draft: Draft, guess: Guess, prefix: str) -> tuple[list[str], list[Question]]:
    """The guess, unless it would read the images that the workspace has in another way than before."""
    earlier = list(draft.precedent.guessed.get(prefix, ()))
    if earlier in ([], guess.templates):
        return guess.templates, []
    layout, known = Layout.of(earlier), draft.precedent.rows()["path"]
    folders = pc.unique(
        pc.replace_substring_regex(wide(known).filter(pc.starts_with(known, prefix)), "[^/]*$", "")
    )
    if not guess.rereads(layout, (folder_of(folder.removeprefix(prefix)) for folder in folders.to_pylist())):
        return guess.templates, []
    if not (beyond := guess.beyond(layout)):
        return earlier, []
    question = Question(
        f"beyond {min(guess.tops[folder] for folder in beyond)}",
        "files",
        "The source has grown in a way that would change what its earlier images mean; say how to read it "
        "with --layout.",
        guess.paths_in(beyond),
        [
            Answer(layouts(guess.templates), "To read it afresh"),
            Answer(layouts(earlier), "To read it as before"),
        ],
    )
    return guess.fitting([*earlier, *guess.templates]), [question]


def folders_by_split(draft: Draft) -> None:
    """Where train has none of the folders that val or test has, they are more likely cities than classes."""
    if not (draft.guessed and draft.distinct("given_split")):
        return
    rows = draft.rows.select(["path", "given_split", "label"]).filter(draft.has_folder_label())
    is_train = as_mask(pc.equal(rows["given_split"], TRAIN))
    trained, held_out = rows["label"].filter(is_train).unique(), rows.filter(~is_train).drop_null()
    if len(trained) and len(held_out) and (position_in(held_out["label"], trained) < 0).all():
        text = (
            f"The folders in train ({some(trained.to_pylist())}) and those that are held out "
            f"({some(held_out['label'].unique().to_pylist())}) have no name in common, so they may be no "
            "classes; say what they are with --layout."
        )
        answers = for_classes(_guessed(draft), trained.to_pylist())
        paths = rows["path"].to_pylist()
        # Groups of another kind do not say what these folders are: val's classes may just be misspelt.
        are_groups = set(draft.groups) <= {"folder"}
        draft.questions.append(
            Question("folders by split", "classes", text, paths, answers, are_groups=are_groups)
        )


def suggest_labels(draft: Draft) -> None:
    """Point to names such as `cat.1.jpg`, if nothing else annotates the images."""
    rows = draft.rows
    is_bare = len(draft.fields) == 1 and rows["label"].null_count == rows["labels"].null_count == len(rows)
    if is_bare and draft.purpose == "publish" and draft.guessed and not draft.groups:
        paths = rows["path"].filter(draft.may_reach_train())
        found = pc.extract_regex(wide(paths), _WORD_AND_NUMBER).drop_null().combine_chunks()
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


def note_layout(draft: Draft) -> Iterator[Said]:
    yield Said(np.arange(0), notes=Notes(layout=layout_in_use(draft)))


def layout_in_use(draft: Draft) -> list[str]:
    """The templates that the user typed or could have. A folder that did not end up as a class is `*`."""
    if draft.layout:
        return list(draft.options.layout)
    templates, reasons = _guessed(draft), draft.distinct("left_out")
    if STRAYS in reasons:
        templates = [one.text for one in Layout.of(templates).templates if one.split or SPLIT in one.captures]
    if draft.has_folder_label().any():
        return templates
    if "no mask" in reasons:  # as are the folders beside `images`
        folders = draft.included("folder")[1]["folder"].unique().drop_null().to_pylist()
        if len(tops := {folder.partition("/")[0] for folder in folders} - {""}) == 1:
            return [one.replace(A_LABEL, literal(*tops)) for one in templates]
    return list(map(without_classes, templates))


def _guessed(draft: Draft) -> list[str]:
    return [template for templates in draft.guessed.values() for template in templates]
