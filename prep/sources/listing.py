"""List one source: a folder or an archive, and the archives in it that hold its images."""

import logging
import os
import posixpath
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from prep.errors import PrepError
from prep.format import remote
from prep.format.storage import check_apart as check_apart  # released under this name too
from prep.images import IMAGE_SUFFIXES, looks_like_image
from prep.sources.archives import ARCHIVE_SUFFIX, list_archive
from prep.sources.entries import DANGLING, IN_TAR, LOOSE, DamagedMember, Entry, read_entry
from prep.sources.folders import loose_entry, walk, walk_url
from prep.sources.globs import Globs
from prep.wording import counted, some

DICOM, VIDEO, ARCHIVE, XML, OTHER = "DICOM", "video", "unopened archive", "XML", "other"

_NOT_IMAGES = {
    **dict.fromkeys([".dcm", ".dicom"], DICOM),
    **dict.fromkeys([".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"], VIDEO),
    **dict.fromkeys([".7z", ".rar", ".tar", ".tgz", ".zip", ".zst"], ARCHIVE),
    **dict.fromkeys([".cls", ".csv", ".json", ".jsonl", ".md", ".npy", ".parquet", ".txt", ".yaml"], OTHER),
    ".xml": XML,
}
_SHARD_NAME = re.compile(r"(?:.*[-_.]|shard|part)?\d{5,}|.*-\d+-of-\d+", re.IGNORECASE)
_SHARD_MEMBERS = (".cls", ".json", ".txt")

log = logging.getLogger(__name__)


@dataclass
class Listing:
    images: list[Entry] = field(default_factory=list)
    others: dict[str, tuple[Entry, str]] = field(default_factory=dict)
    """The files that are not images, with their kinds, by path."""
    shards: set[str] = field(default_factory=set)
    """The folders that stand for WebDataset shards; "" if the source itself is one."""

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
    if not (remote.exists(os.fspath(source)) if remote.is_url(source) else os.path.exists(source)):
        raise PrepError(f"{os.fspath(source)} does not exist; give a folder of images, a zip or a tar.")


def list_source(
    source: str | os.PathLike[str],
    spool: Path,
    skipped: Counter[str],
    avoid: frozenset[str] = frozenset(),
    exclude: Globs | None = None,
    prefix: str = "",
) -> Listing:
    """List a source, counting what is passed over in `skipped`. `avoid` is as in `walk`.

    A file that `exclude` matches, with `prefix` before its path, is never opened.
    """
    check_exists(source)
    root = remote.absolute(source)
    if remote.is_url(root):
        entries = list(walk_url(root, skipped, avoid))
    elif os.path.isdir(root):
        entries = list(walk(root, skipped, avoid))
    else:
        entries = [loose_entry("", root, os.stat(root))]
    listing = Listing()
    if [entry.path for entry in entries[:2]] == [""]:
        entries = list_archive(entries[0], spool, skipped)
        if any(entry.suffix == ".cls" for entry in entries):
            listing.shards.add("")

    archives: list[Entry] = []

    def sort_out(entry: Entry) -> None:
        if exclude and entry.suffix not in IMAGE_SUFFIXES and exclude.match(prefix + entry.path):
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
    has_loose_images = bool(listing.images)
    while archives:
        archive = archives.pop()
        folder = ARCHIVE_SUFFIX.sub("", archive.path)
        name = folder.rpartition("/")[2]
        named_as_shard = archive.suffix != ".zip" and _SHARD_NAME.fullmatch(name)
        if has_loose_images and not named_as_shard:
            listing.others[archive.path] = archive, ARCHIVE
            continue
        members = list_archive(archive, spool, skipped)
        suffixes = {member.suffix for member in members}
        numbered = re.search(r"[-_]\d+$", name) and not suffixes.isdisjoint(_SHARD_MEMBERS)
        if named_as_shard or numbered or ".cls" in suffixes:
            listing.shards.add(folder)
        for member in members:
            sort_out(member._replace(path=f"{folder}/{member.path}"))
    listing.images.sort()
    return listing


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
