"""What the images' own paths say."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from prep.columns import position_in
from prep.decoding import UNREAD, unreadable
from prep.options.templates import LABEL, SPLIT
from prep.sources.annotations.draft import Draft, Said
from prep.sources.annotations.guessing import templates_to_go_by
from prep.sources.layout import Meaning
from prep.sources.layout.reading import Layout
from prep.sources.stores.store import DANGLING_LINK
from prep.spill import cells_at


def by_layout(draft: Draft) -> Iterator[Said]:
    source = draft.source
    layout = draft.layout.for_source(source.split) if draft.layout else Layout.of(templates_to_go_by(draft))
    names = dict.fromkeys(name for one in layout.templates for name in one.captures)
    columns: dict[str, list[str | None]] = {name: [] for name in names if name not in (SPLIT, LABEL)}
    numbers, meanings = [], dict[Meaning, int]()
    for match in layout.matches(image.path for image in source.wanted):
        assert match  # the others are left out
        numbers.append(meanings.setdefault(match.meaning, len(meanings)))
        draft.matched.add(match.template.text)
        for name, cells in columns.items():
            cells.append(match.captures.get(name))
    distinct = {name: [one[i] for one in meanings] for i, name in enumerate(Meaning._fields)}
    if source.split:
        distinct["given_split"] = [source.split] * len(meanings)
    chosen = np.array(numbers, np.int32)
    values = {name: cells_at(pa.array(cells, pa.string()), chosen) for name, cells in distinct.items()}
    yield Said(draft.wanted(), values, columns=columns)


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
        numbers = position_in(draft.rows["label"], pa.array(labels))
        yield Said(np.arange(len(draft.rows)), {"label": cells_at(pa.array(names), numbers)})
