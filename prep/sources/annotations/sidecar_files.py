"""Which small files describe each image: those of its stem, beside it, in a `labels` tree or in its shard."""

import heapq
import posixpath
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from prep.errors import PrepError
from prep.sources.annotations.draft import Draft
from prep.sources.containers.container import sample_stem
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.source import prefix_of
from prep.sources.stores.packed import Entries, Keyed
from prep.sources.stores.store import Entry, locate
from prep.sources.stores.tar import Tar

_SUFFIXES = (".txt", ".json", ".cls")
_IMAGES_FOLDER = re.compile(
    rf"(.*(?:^|/))(?:{'|'.join(sorted(IMAGE_FOLDERS))})(/.*)", re.IGNORECASE | re.DOTALL
)


@dataclass
class Sidecars:
    """Each with the number of its image among the wanted ones, in that order."""

    images: "array[int]" = field(default_factory=lambda: array("i"))
    files: Entries = field(default_factory=Entries)
    from_labels_tree: bool = False
    """Whether any lies in one."""

    def add(self, image: int, file: Entry) -> None:
        self.images.append(image)
        self.files.append(file)

    def __iter__(self) -> Iterator[tuple[int, Entry]]:
        return zip(self.images, self.files, strict=True)


def find_sidecars(draft: Draft) -> Sidecars:
    """Those of the last source."""
    others = draft.source.listing.others.where(lambda entry: entry.path.lower().endswith(_SUFFIXES))
    by_stem = _by_stem(draft, others)
    if not (by_key := sorted(_by_key(draft, others, by_stem))):
        return by_stem
    both = Sidecars(from_labels_tree=by_stem.from_labels_tree)
    for image, file in heapq.merge(by_stem, by_key):
        both.add(image, file)
    return both


def in_labels_tree(stem: str) -> Iterator[str]:
    if match := _IMAGES_FOLDER.fullmatch(stem):
        yield from (f"{match[1]}{name}{match[2]}" for name in ("labels", "Labels", "LABELS"))


def _by_stem(draft: Draft, others: Entries) -> Sidecars:
    tables, found = set(map(locate, draft.options.labels)), Sidecars()
    usable = others.where(lambda entry: entry.file not in tables and not entry.dangling)
    available = Keyed(usable, _with_lower_suffix)
    for number, image in enumerate(draft.source.wanted if available else ()):
        stems, own = [image.stem, image.path], []  # as in photo.jpg.json
        for suffix in _SUFFIXES:
            in_tree = list(in_labels_tree(stems[0])) if suffix == ".txt" else []
            for stem in (*in_tree, *stems):
                if file := available.get(stem + suffix):
                    own.append(file)
                    found.from_labels_tree |= stem in in_tree
                    break
        for file in sorted(own):
            found.add(number, file)
    return found


def _with_lower_suffix(entry: Entry) -> str:
    stem, _, suffix = entry.path.rpartition(".")
    return f"{stem}.{suffix.lower()}"


def _by_key(draft: Draft, others: Sequence[Entry], found: Sidecars) -> Iterator[tuple[int, Entry]]:
    """In a WebDataset tar, `k.output.cls` belongs to `k.input.jpg`: a member's key ends at its first dot."""
    listing, images = draft.source.listing, draft.source.wanted
    packed = Entries(one for one in others if one.store == Tar.name or listing.shard_of(one.path) is not None)
    taken = Keyed(found.files if packed else ())
    if not (spare := [one for one in packed if one.path not in taken]):
        return
    plain = [entry for entry in spare if posixpath.basename(entry.path).count(".") == 1]
    prefix = prefix_of(draft.source.split)
    if plain != spare and draft.is_settled("members", [prefix + image.path for image in images]):
        spare = plain
    keys = {sample_stem(entry.path) for entry in spare}
    members = defaultdict(list)
    counts = Counter(key for image in listing.images if (key := sample_stem(image.path)) in keys)
    for entry in spare:
        if listing.shard_of(entry.path) is not None or counts[sample_stem(entry.path)] == 1:
            members[sample_stem(entry.path), entry.suffix].append(entry)
    owners = {number: image for number, image in enumerate(images) if sample_stem(image.path) in keys}
    served = {(number, entry.suffix) for number, entry in found if number in owners}
    for number, image in owners.items():
        for suffix in (suffix for suffix in _SUFFIXES if (number, suffix) not in served):
            own = members.get((sample_stem(image.path), suffix), [])
            if len(own) > 1 and suffix != ".json":
                raise PrepError(
                    f"{own[0].path} and {own[1].path} both belong to {image.path}; leave one kind out, as "
                    f"with --exclude '*{own[1].path.removeprefix(sample_stem(own[1].path))}'."
                )
            yield from ((number, entry) for entry in own)
