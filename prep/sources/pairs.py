"""The files that `--pair` names, in a folder of their own or among a source's images."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.options.targets import Pair
from prep.sources.containers.container import Listing
from prep.sources.layout.partners import ByImage
from prep.sources.layout.reading import Layout
from prep.sources.listing import list_source
from prep.sources.masks import by_templates
from prep.sources.stores.packed import Entries, Keyed
from prep.sources.stores.store import Entry, Visit, locate
from prep.splits import split_in


@dataclass
class Offered:
    """For one field."""

    files: Entries = field(default_factory=Entries)
    of_image: list[ByImage] = field(default_factory=list)
    """Those that templates have paired already."""
    used: set[str] = field(default_factory=set)
    """The templates that found some."""

    def add(self, other: "Offered") -> None:
        self.files.extend(other.files)
        self.of_image += other.of_image
        self.used |= other.used


def candidates(listing: Listing) -> Entries:
    """A pair may be a NumPy array too."""
    files = Entries(listing.images)
    files.extend(entry for entry in listing.others if entry.suffix == ".npy")
    return files


def in_folders(pairs: Sequence[Pair], visit: Visit) -> dict[str, Offered]:
    """Where a field has several folders, the split in each one's path tells train's from val's."""
    found: dict[str, Offered] = defaultdict(Offered)
    for name, place in (pair for pair in pairs if not pair.template):
        if not (files := candidates(list_source(place, visit))):
            raise PrepError(f"{os.fspath(place)} holds no images; check --pair {name}.")
        splits = filter(None, map(split_in, reversed(locate(place).split("/")[-2:])))
        if sum(pair.name == name for pair in pairs) > 1 and (split := next(splits, None)):
            files = Entries(file._replace(path=f"{split}/{file.path}") for file in files)
        found[name].files.extend(files)
    return dict(found)


def take_from(
    listing: Listing,
    pairs: Sequence[Pair],
    layout: Layout,
    excluded: Collection[Entry],
    location: AnyPath,
    visit: Visit,
    prefix: str,
) -> dict[str, Offered]:
    """The files that the templates name, which are then no samples. `prefix` begins the source's paths."""
    found = {}
    for name in dict.fromkeys(pair.name for pair in pairs if pair.template):
        templates = [pair.template for pair in pairs if pair.name == name and pair.template]
        own = by_templates(
            templates,
            layout,
            listing,
            excluded,
            location,
            visit,
            prefix,
            "--pair",
            f"{name} image",
            candidates,
        )
        listing.remove(Keyed(own.files))
        found[name] = Offered(Entries(own.files), list(own.of_image), set(own.used))
    return found
