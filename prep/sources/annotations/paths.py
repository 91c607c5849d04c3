"""What the images' own paths say."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.decoding import UNREAD, unreadable
from prep.options.templates import LABEL, SPLIT
from prep.sources.annotations.draft import Draft, Said
from prep.sources.layout import Meaning, folder_of
from prep.sources.layout.doubts import doubts
from prep.sources.layout.doubts.masks import MASKS
from prep.sources.layout.guess import Guess, guess_layout
from prep.sources.layout.reading import Layout
from prep.sources.questions import Answer, Question, layouts
from prep.sources.source import prefix_of
from prep.sources.stores.store import DANGLING_LINK


def by_layout(draft: Draft) -> Iterator[Said]:
    source = draft.source
    layout = draft.layout.for_source(source.split) if draft.layout else Layout.of(_guessed(draft))
    names = dict.fromkeys(name for one in layout.templates for name in one.captures)
    columns: dict[str, list[str | None]] = {name: [] for name in names if name not in (SPLIT, LABEL)}
    meanings = []
    for match in layout.matches(image.path for image in source.wanted):
        assert match  # the others are left out
        meanings.append(match.meaning)
        draft.matched.add(match.template.text)
        for name, cells in columns.items():
            cells.append(match.captures.get(name))
    values = {name: [one[i] for one in meanings] for i, name in enumerate(Meaning._fields)}
    if source.split:
        values["given_split"] = [source.split] * len(meanings)
    yield Said(draft.wanted(), values, columns=columns)


def _guessed(draft: Draft) -> Sequence[str]:
    """The templates to go by. Any doubts about them are asked once all readers have spoken."""
    source, prefix = draft.source, prefix_of(draft.source.split)
    guess = guess_layout(
        source.listing, source.wanted, source.split, draft.distinct("label"), draft.split_names
    )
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
    layout, known = Layout.of(earlier), draft.precedent.paths()
    folders = pc.unique(pc.replace_substring_regex(known.filter(pc.starts_with(known, prefix)), "[^/]*$", ""))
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


def dangling_links(draft: Draft) -> Iterator[Said]:
    at = draft.wanted()[np.flatnonzero([image.dangling for image in draft.source.wanted])]
    yield Said(at, {"left_out": [DANGLING_LINK] * len(at)})


def class_names(draft: Draft) -> Iterator[Said]:
    """A folder's name keeps its spelling in paths, but as a class it must be text."""
    labels = sorted(draft.distinct("label"))
    names = list(map(draft.visit.names.read, labels))
    if unread := next((name for name in names if UNREAD in name), None):
        raise unreadable("The name of a class folder", unread)
    if names != labels:
        numbers = pc.index_in(draft.rows["label"], pa.array(labels))
        yield Said(np.arange(len(draft.rows)), {"label": pa.array(names).take(numbers)})
