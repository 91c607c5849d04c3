"""What the images' own paths say."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.decoding import UNREAD, unreadable
from prep.sources.annotations.draft import Draft, Said
from prep.sources.layout import Meaning
from prep.sources.layout.folders import guess_layout
from prep.sources.stores.store import DANGLING_LINK


def by_layout(draft: Draft) -> Iterator[Said]:
    source = draft.source
    layout = guess_layout(source.listing, source.wanted, source.split, draft.distinct("label"))
    meanings = [layout(image.path) for image in source.wanted]
    yield Said(draft.wanted(), {name: [one[i] for one in meanings] for i, name in enumerate(Meaning._fields)})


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
