"""What is said about the images: readers return columns (see `draft`), which are merged in the order below.

A new format is a file here with a `Reader`, and its line in one of the two lists.
"""

from collections.abc import Sequence

from prep.sources.annotations import contained, label_tables, masks, paths, sidecars, splits, texts
from prep.sources.annotations.draft import Draft, Reader

OF_EACH_SOURCE: Sequence[Reader] = (
    paths.by_layout,
    contained.read,
    sidecars.read,
    sidecars.outside_the_source,
    paths.dangling_links,
    splits.beside_other_sources,
)
"""Each speaks of `draft.source`, and overrules those before it."""

OF_ALL_SOURCES: Sequence[Reader] = (
    splits.in_a_column,
    masks.read,
    texts.check_they_hold,
    label_tables.read,
    splits.in_doubt,
    paths.class_names,
)
"""These follow, on the rows of all sources in the order of their paths."""


def annotate(draft: Draft, readers: Sequence[Reader]) -> set[str]:
    """Merge what the readers say, and return the paths of the files that they used."""
    used: set[str] = set()
    for reader in readers:
        for said in reader(draft):
            draft.merge(said)
            used.update(said.used)
    return used
