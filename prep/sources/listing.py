"""List one source: a folder or an archive, and the archives in it that hold its images."""

import logging
import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.format.manifest import MANIFEST
from prep.images import IMAGE_SUFFIXES, looks_like_image
from prep.sources.archives import ARCHIVE_SUFFIX, list_archive
from prep.sources.datasets import Dataset, dataset_at
from prep.sources.entries import DANGLING, IN_TAR, LOOSE, DamagedMember, Entry, locate, read_entry
from prep.sources.folders import loose_entry, walk, walk_url
from prep.sources.globs import Globs
from prep.sources.names import LegacyNames
from prep.wording import byte_size, counted, some

DICOM, VIDEO, ARCHIVE, XML, OTHER = "DICOM", "video", "unopened archive", "XML", "other"

_NOT_IMAGES = {
    **dict.fromkeys([".dcm", ".dicom"], DICOM),
    **dict.fromkeys([".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"], VIDEO),
    **dict.fromkeys([".7z", ".rar", ".tar", ".tgz", ".zip", ".zst"], ARCHIVE),
    **dict.fromkeys([".cls", ".csv", ".json", ".jsonl", ".md", ".npy", ".parquet", ".txt", ".yaml"], OTHER),
    ".xml": XML,
}
_SHARD_NAME = re.compile(r"(?:.*[-_.]|shard|part)?\d{5,}|.*-\d+-of-\d+", re.IGNORECASE)
_MOST_PACKED_PER_LOOSE = 4
_SHARD_MEMBERS = (".cls", ".json", ".txt")

log = logging.getLogger(__name__)


@dataclass
class Listing:
    images: list[Entry] = field(default_factory=list)
    others: dict[str, tuple[Entry, str]] = field(default_factory=dict)
    """The files that are not images, with their kinds, by path."""
    shards: set[str] = field(default_factory=set)
    """The folders that stand for WebDataset shards; "" if the source itself is one."""
    dataset: Dataset | None = None
    """If `prep` wrote the source."""

    def extra_members(self) -> set[str]:
        """Images such as `k.depth.png` in a shard whose sample `k` has its own `k.jpg`."""
        if not self.shards:
            return set()
        stems = {posixpath.splitext(image.path)[0]: image.path for image in self.images}
        return {
            path
            for stem, path in stems.items()
            if (key := sample_stem(path)) != stem and key in stems and self.shard_of(path) is not None
        }

    def shard_of(self, path: str) -> str | None:
        """The shard that holds this file or folder."""
        while self.shards and path not in self.shards:
            if not path:
                return None
            path = path.rpartition("/")[0]
        return path if self.shards else None


def sample_stem(path: str) -> str:
    """A shard's member without its extension, which WebDataset takes to begin at the name's first dot."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, name.partition(".")[0])


def check_exists(source: str | os.PathLike[str]) -> None:
    root = locate(source)
    try:
        found = _web_dataset(root) or (remote.exists(root) if remote.is_url(root) else os.path.exists(root))
    except OSError as error:
        raise PrepError(f"Cannot read {root} ({error.strerror}); mend that and run again.") from error
    if not found:
        raise PrepError(f"{os.fspath(source)} does not exist; give a folder of images, a zip or a tar.")


def list_source(
    source: str | os.PathLike[str],
    spool: Path,
    skipped: Counter[str],
    legacy: LegacyNames,
    avoid: frozenset[str] = frozenset(),
    exclude: Globs | None = None,
    prefix: str = "",
) -> Listing:
    """List a source, counting what is passed over in `skipped`. `avoid` is as in `walk`.

    A file that `exclude` matches, with `prefix` before its path, is never opened.
    """

    def excluded(path: str) -> bool:
        return exclude is not None and exclude.match(prefix + path)

    check_exists(source)
    entries, dataset = _files(locate(source), skipped, avoid)
    listing = Listing(dataset=dataset)
    if dataset:
        entries = [entry for entry in entries if entry.path not in dataset.files]
        for shard, members in dataset.shards():
            if not excluded(shard):
                listing.shards.add(posixpath.splitext(shard)[0])
                entries += members
    elif [entry.path for entry in entries[:2]] == [""]:
        entries = list_archive(entries[0], spool, skipped, legacy)
        if any(entry.suffix == ".cls" for entry in entries):
            listing.shards.add("")
    if exclude:
        exclude.settle(prefix + entry.path for entry in entries)

    archives: list[Entry] = []

    def sort_out(entry: Entry) -> None:
        if exclude and entry.suffix not in IMAGE_SUFFIXES and excluded(entry.path):
            skipped["excluded"] += 1
        elif _can_open(entry):
            archives.append(entry)
        elif kind := _kind_if_no_image(entry):
            listing.others[entry.path] = entry, kind
        else:
            listing.images.append(entry)

    for entry in entries:
        sort_out(entry)
    # An archive among loose images is most often the download that they were unpacked from.
    loose = [image for image in listing.images if not excluded(image.path)] if archives else []
    unopened = []
    while archives:
        archive = archives.pop()
        folder = ARCHIVE_SUFFIX.sub("", archive.path)
        name = folder.rpartition("/")[2]
        named_as_shard = archive.suffix != ".zip" and _SHARD_NAME.fullmatch(name)
        if loose and not named_as_shard:
            unopened.append(archive)
            listing.others[archive.path] = archive, ARCHIVE
            continue
        members = list_archive(archive, spool, skipped, legacy)
        suffixes = {member.suffix for member in members}
        numbered = re.search(r"[-_]\d+$", name) and not suffixes.isdisjoint(_SHARD_MEMBERS)
        if named_as_shard or numbered or ".cls" in suffixes:
            listing.shards.add(folder)
        for member in members:
            sort_out(member._replace(path=f"{folder}/{member.path}"))
    _check_unpacked(unopened, listing.images)
    listing.images.sort()
    return listing


def _files(root: str, skipped: Counter[str], avoid: frozenset[str]) -> tuple[list[Entry], Dataset | None]:
    """The files at or below `root`, and the dataset that they make up, if `prep` wrote them."""
    if dataset := _web_dataset(root):
        return [], dataset
    if remote.is_url(root):
        entries = list(walk_url(root, skipped, avoid))
    elif os.path.isdir(root):
        entries = list(walk(root, skipped, avoid))
    else:
        entries = [loose_entry("", root, os.stat(root))]
    return entries, dataset_at(root) if any(entry.path == MANIFEST for entry in entries) else None


def _web_dataset(root: str) -> Dataset | None:
    """A web server lists no folder, so only a manifest can tell what one holds."""
    is_folder = remote.is_web(root) and not ARCHIVE_SUFFIX.search(root.partition("?")[0])
    return dataset_at(root) if is_folder else None


def _check_unpacked(archives: Sequence[Entry], images: Sequence[Entry]) -> None:
    """A preview beside the archives that hold the data must not become the dataset."""
    packed, loose = (sum(entry.size for entry in entries) for entries in (archives, images))
    if packed > _MOST_PACKED_PER_LOOSE * loose:
        raise PrepError(
            f"The archives {some(sorted(archive.path for archive in archives))} ({byte_size(packed)}) lie "
            f"beside {counted(len(images), 'loose image')} ({some(image.path for image in images)}; "
            f"{byte_size(loose)}), and only one kind is read; leave out the other with --exclude."
        )


def report_unread(paths_by_kind: dict[str, list[str]]) -> None:
    """Say which files a user may have expected to be read."""
    advice = {
        DICOM: "convert them to 16-bit PNG first",
        VIDEO: "extract frames first",
        ARCHIVE: "give one as SRC, or unpack it",
        XML: "boxes in them refer to the original sizes, not the stored ones",
    }
    for kind, remedy in advice.items():
        if paths := paths_by_kind.get(kind):
            log.warning(
                "Not read: %s (%s); %s.", counted(len(paths), f"{kind} file"), some(sorted(paths)), remedy
            )


def _can_open(entry: Entry) -> bool:
    if entry.kind == LOOSE:
        return ARCHIVE_SUFFIX.search(entry.path[-8:]) is not None
    return entry.kind == IN_TAR and entry.suffix == ".tar"


def _kind_if_no_image(entry: Entry) -> str | None:
    suffix = entry.suffix
    if suffix in _NOT_IMAGES:
        return _NOT_IMAGES[suffix]
    if suffix in IMAGE_SUFFIXES:
        return None
    if entry.kind == DANGLING:
        return "dangling link" if suffix else None  # it may have led to a whole class
    if ARCHIVE_SUFFIX.search(entry.path):
        return ARCHIVE
    try:
        head = read_entry(entry, 132)
    except DamagedMember:
        return None  # it may have been an image, and resize will say why it is not
    if head[128:] == b"DICM":
        return DICOM
    return None if looks_like_image(head[:64]) else OTHER
