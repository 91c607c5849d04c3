"""Propose a layout: the templates that say what the folders seem to mean."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from prep.options.splits import SplitNames
from prep.options.templates import LABEL, SPLIT, for_split, literal
from prep.sources.containers.container import Listing
from prep.sources.layout import IMAGE_FOLDERS, Meaning, Names, folder_of
from prep.sources.layout.folders import read_folders
from prep.sources.layout.reading import Layout
from prep.sources.stores.packed import paths_of, runs
from prep.sources.stores.store import Entry
from prep.splits import TRAIN, split_in, split_name

A_LABEL, A_SPLIT, ANY_FOLDERS = f"{{{LABEL}}}", f"{{{SPLIT}}}", "**"


@dataclass(frozen=True)
class Guess:
    listing: Listing
    images: Sequence[Entry]
    """Those that it is about."""
    split: str | None
    """That all of the source is in."""
    meanings: Mapping[str, Meaning]
    """By folder."""
    has_masks: bool = False
    """Whether the source has masks that are no longer among its images."""

    @cached_property
    def labels(self) -> set[str]:
        return {meaning.label for meaning in self.meanings.values() if meaning.label}

    @cached_property
    def tops(self) -> dict[str, str]:
        """For each folder, the first name on the way to it that not all share; "" for a loose image's."""
        trees, at = {folder: folder.split("/") for folder in self.meanings}, 0
        while len({tree[at] for tree in trees.values() if tree[at:] and tree[at]}) == 1:
            at += 1
        return {folder: tree[at] if tree[at:] else "" for folder, tree in trees.items()}

    @cached_property
    def templates(self) -> list[str]:
        return templates_for(self.meanings, self.listing.shards)

    @cached_property
    def paths(self) -> pa.ChunkedArray:
        return pa.chunked_array(pa.array(run, pa.large_string()) for run in runs(paths_of(self.images)))

    def paths_in(self, folders: Collection[str]) -> list[str]:
        return [image.path for image in self.images if folder_of(image.path) in folders] if folders else []

    def paths_of(self, labels: Collection[str]) -> list[str]:
        return self.paths_in({folder for folder, meaning in self.meanings.items() if meaning.label in labels})

    def without(self, folders: Collection[str]) -> "Guess":
        return self.of([image for image in self.images if folder_of(image.path) not in folders])

    def of(self, images: Sequence[Entry]) -> "Guess":
        """What would be guessed if these were all the images."""
        return Guess(self.listing, images, self.split, _read(self.listing, images, self.split, (), None))

    def fitting(self, templates: Iterable[str]) -> list[str]:
        """These templates, less any that would be the first to match no image."""
        layout = Layout.of(dict.fromkeys(templates))
        used = {found.template.text for found in layout.matches(one.path for one in self.images) if found}
        return [template.text for template in layout.templates if template.text in used]

    def rereads(self, earlier: Layout, folders: Iterable[str]) -> bool:
        """Whether it gives one of these folders another meaning than an earlier layout did."""
        then = ((folder, earlier.of_folder(folder)) for folder in folders if folder in self.meanings)
        return any(meaning and meaning != self.meanings[folder] for folder, meaning in then)

    def beyond(self, earlier: Layout) -> set[str]:
        """The folders that an earlier layout cannot serve: it misses them, or would not hold them out."""
        return {
            folder
            for folder, now in self.meanings.items()
            if not (then := earlier.of_folder(folder))
            or now.given_split not in (None, TRAIN, then.given_split)
        }


def guess_layout(
    listing: Listing, wanted: Sequence[Entry], split: str | None, classes: Collection[str], names: SplitNames
) -> Guess:
    """For the `wanted` images of a listing. The other arguments are those of `read_folders`."""
    meanings = _read(listing, wanted, split, classes, names)
    # Globs can clear away a folder that hides the layout, but they leave a last class its name.
    if len(wanted) < len(listing.images) and len({one.label for one in meanings.values()} - {None}) < 2:
        whole = _read(listing, listing.images, split, classes, names)
        if not any((whole[folder].label or "").lower() in IMAGE_FOLDERS for folder in meanings):
            meanings = {folder: whole[folder] for folder in meanings}
    return Guess(listing, wanted, split, meanings)


def templates_for(meanings: Mapping[str, Meaning], shards: Collection[str] = ()) -> list[str]:
    """Templates that give each folder its meaning. No two match one path, so their order is free."""
    found = {(one.given_split, _steps(folder, one, shards)) for folder, one in meanings.items()}
    found -= {(split, _shallow(steps)) for split, steps in found if ANY_FOLDERS in steps}
    general = {_any_split(split, steps) for split, steps in found}
    general -= {_shallow(steps) for steps in general if ANY_FOLDERS in steps}
    if len(general) == 1 and A_SPLIT in (steps := general.pop()):
        found = {(None, steps)}
    return sorted(for_split(split, "/".join([*steps, "*"])) for split, steps in found)


def without_classes(template: str) -> str:
    return template.replace(f"{A_LABEL}/{ANY_FOLDERS}", ANY_FOLDERS).replace(A_LABEL, "*")


def _read(
    listing: Listing,
    images: Sequence[Entry],
    split: str | None,
    classes: Collection[str],
    names: SplitNames | None,
) -> dict[str, Meaning]:
    folders = {folder: _names(listing, folder) for folder in dict.fromkeys(folder_of(i.path) for i in images)}
    return read_folders(folders, split=split, classes=classes, names=names)


def _names(listing: Listing, folder: str) -> Names:
    """The names that lead to a folder. A shard is no folder, though its name may give its split."""
    names = folder.split("/") if folder else []
    if shard := listing.shard_of(folder):
        at = shard.count("/")
        split = None if any(map(split_name, names[:at])) else split_in(names[at])
        names[at : at + 1] = [split] if split else []
    return tuple(names)


def _steps(folder: str, meaning: Meaning, shards: Collection[str]) -> Names:
    """A folder's template. The names in `meaning.folder` are the class and what lies below it."""
    steps: list[str] = []
    free = meaning.folder.split("/") if meaning.folder else []
    while folder:
        above, _, name = folder.rpartition("/")
        if folder in shards:
            steps.append(re.sub(r"[0-9]+", "{:[0-9]+}", literal(name)))
        elif not free or name != free[-1]:
            steps.append(literal(name))
        elif free.pop() and not free:
            steps.append(A_LABEL)
        elif steps[-1:] != [ANY_FOLDERS]:
            steps.append(ANY_FOLDERS)
        folder = above
    return tuple(reversed(steps))


def _shallow(steps: Names) -> Names:
    return tuple(step for step in steps if step != ANY_FOLDERS)


def _any_split(split: str | None, steps: Names) -> Names:
    """With `{split}` for the last folder that spells the split."""
    at = max((at for at, step in enumerate(steps) if split and split_name(step) == split), default=None)
    return steps if at is None else (*steps[:at], A_SPLIT, *steps[at + 1 :])
