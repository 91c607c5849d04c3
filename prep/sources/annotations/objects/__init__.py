"""Objects, in any of their formats. A new one is a file here that yields `Found`, and its line in `stage`.

files             what the readers read
by_stem           the image of each file, where there is one for each
coco, voc, yolo, labelme, box_tables, own
                  a format each
lists             the splits that come with them
merging           one column from all
stage             which are read, and what follows for the rows

Most sources have no objects, so the readers are imported only once there is a file for them.
"""

from collections.abc import Iterator
from operator import attrgetter

from prep.errors import UsageError
from prep.sources.annotations.draft import Draft, Said
from prep.sources.source import prefix_of
from prep.sources.stores.packed import Keyed

_SUFFIXES = frozenset({".csv", ".json", ".labels", ".names", ".tsv", ".txt", ".xml", ".yaml", ".yml"})


def note_files(draft: Draft) -> None:
    """Those of the last source that may be needed, which captions and ordinary sidecars are not."""
    listing, prefix = draft.source.listing, prefix_of(draft.source.split)
    plain = {".txt"} if not draft.has_boxes else set()
    plain |= {".json"} if "shapes" not in draft.columns else set()
    may_be_plain = any(entry.suffix in plain for entry in listing.others)
    stems = Keyed(listing.images if may_be_plain else (), attrgetter("stem"))
    for entry in listing.others:
        is_plain = (suffix := entry.suffix) in plain and entry.stem in stems
        if suffix in _SUFFIXES and not (is_plain or entry.dangling):
            draft.object_files.append(entry._replace(path=prefix + entry.path))


def read(draft: Draft) -> Iterator[Said]:
    """All but the tables, which are read with the label tables."""
    if draft.purpose != "match" and (
        draft.object_files or draft.tables or draft.has_boxes or draft.stored_objects
    ):
        from prep.sources.annotations.objects import stage

        yield from stage.read(draft)


def declare(draft: Draft) -> Iterator[Said]:
    if draft.objects:
        from prep.sources.annotations.objects import stage

        yield from stage.declare(draft)
    if draft.options.objects_drawn and not draft.has_objects:
        raise UsageError("--objects-drawn is for boxes, and there are none; name their file with --labels.")
