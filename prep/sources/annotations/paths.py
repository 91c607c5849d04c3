"""What the images' own paths say."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from prep.columns import as_ints, position_in
from prep.decoding import UNREAD, unreadable
from prep.options.templates import LABEL, SPLIT
from prep.sources.annotations.draft import Draft, Said
from prep.sources.annotations.guessing import templates_to_go_by
from prep.sources.layout import Meaning
from prep.sources.layout.reading import Layout, Match
from prep.sources.stores.packed import paths_of, runs
from prep.sources.stores.store import DANGLING_LINK
from prep.spill import cells_at, spilled


def by_layout(draft: Draft) -> Iterator[Said]:
    source = draft.source
    layout = draft.layout.for_source(source.split) if draft.layout else Layout.of(templates_to_go_by(draft))
    names = dict.fromkeys(name for one in layout.templates for name in one.captures)
    meanings = dict[Meaning, int]()

    def captured(run: Sequence[Match | None]) -> pa.Table:
        """With the number of each meaning in the label's place."""
        matches = list(filter(None, run))
        assert len(matches) == len(run)  # the others are left out
        draft.matched.update(match.template.text for match in matches)
        numbers = [meanings.setdefault(match.meaning, len(meanings)) for match in matches]
        cells = {
            name: pa.array([match.captures.get(name) for match in matches], pa.large_string())
            for name in names
            if name not in (SPLIT, LABEL)
        }
        return pa.table({**cells, LABEL: pa.array(numbers, pa.int32())})

    found = spilled(map(captured, runs(layout.matches(paths_of(source.wanted)))), draft.visit.spool)
    columns = dict(zip(found.column_names, found.columns, strict=True))
    chosen = as_ints(columns.pop(LABEL))
    distinct = {name: [one[i] for one in meanings] for i, name in enumerate(Meaning._fields)}
    if source.split:
        distinct["given_split"] = [source.split] * len(meanings)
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
