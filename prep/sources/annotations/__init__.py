"""What is said about the images: readers return columns (see `draft`), which are merged in the order below.

A new format is a file here with a `Reader`, and its line in one of the two lists. One that is in doubt adds
a `Question` to the draft, and `asking` stops the run with all that are still open.
"""

from collections.abc import Sequence

from prep.sources.annotations import (
    asking,
    contained,
    contained_tables,
    guessing,
    label_tables,
    masks,
    metadata,
    named_columns,
    objects,
    pairs,
    paths,
    sidecars,
    splits,
    stacks,
    targets,
    texts,
    unused,
)
from prep.sources.annotations.draft import Draft, Reader
from prep.sources.stores.packed import Entries
from prep.spill import let_go

OF_EACH_SOURCE: Sequence[Reader] = (
    paths.by_layout,
    contained.read,
    contained_tables.read,
    metadata.find,
    sidecars.read,
    objects.note_files,
    sidecars.outside_the_source,
    paths.dangling_links,
    splits.beside_other_sources,
)
"""Each speaks of `draft.source`, and overrules those before it."""

OF_ALL_SOURCES: Sequence[Reader] = (
    splits.in_a_column,
    masks.read,
    pairs.read,
    label_tables.locate_named,
    objects.read,
    named_columns.read,
    label_tables.read,
    objects.declare,
    texts.check_they_hold,
    targets.number_label,
    targets.heads,
    splits.in_other_columns,
    splits.check_names_used,
    unused.check,
    stacks.survey,
    guessing.folders_by_split,
    asking.ask,
    guessing.suggest_labels,
    guessing.note_layout,
    paths.class_names,
)
"""These follow, on the rows of all sources in the order of their paths."""


def annotate(draft: Draft, readers: Sequence[Reader]) -> Entries:
    """Merge what the readers say, and return the files that they used."""
    used = Entries()
    for reader in readers:
        for said in reader(draft) or ():
            draft.merge(said)
            used.extend(said.used)
        let_go()
    return used
