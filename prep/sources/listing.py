"""List one source: a folder or an archive, and the archives in it that hold its images."""

import logging
import os
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from prep.errors import PrepError
from prep.format import remote
from prep.format.manifest import MANIFEST
from prep.images import IMAGE_SUFFIXES, looks_like_image
from prep.options.base import AnyPath
from prep.progress import progress
from prep.sources.containers import CONTAINERS, STACKS
from prep.sources.containers.container import Listing
from prep.sources.containers.index import Dataset, dataset_at
from prep.sources.globs import Globs
from prep.sources.stores import ARCHIVE_SUFFIX, STORES, list_archive, read_stored, tree_at
from prep.sources.stores.packed import Entries
from prep.sources.stores.spool import downloaded
from prep.sources.stores.store import DamagedMember, Entry, Visit, locate, printable
from prep.text import without_secrets
from prep.wording import byte_size, counted, some

ARCHIVE, XML, OTHER = "unopened archive", "XML", "other"

_STACKS = {suffix: name for name, stack in STACKS.items() for suffix in stack.suffixes}
_HOLDS_PICTURES = tuple(suffix for container in CONTAINERS.values() for suffix in container.suffixes)
_NOT_IMAGES = {
    **dict.fromkeys([".7z", ".rar", ".tar", ".tgz", ".zip", ".zst"], ARCHIVE),
    **dict.fromkeys([".cls", ".csv", ".json", ".jsonl", ".md", ".npy", ".parquet", ".txt", ".yaml"], OTHER),
    ".xml": XML,
}
_REMEDIES = {
    **dict.fromkeys(STACKS, "a workspace keeps its first reading of the source, so use a new one"),
    ARCHIVE: "give one as SRC, or unpack it",
}
_SHARD_NAME = re.compile(r"(?:.*[-_.]|shard|part)?\d{5,}|.*-\d+-of-\d+", re.IGNORECASE)
_MOST_PACKED_PER_LOOSE = 4
_SHARD_MEMBERS = (".cls", ".json", ".txt")

log = logging.getLogger(__name__)


def check_exists(source: AnyPath) -> None:
    root = locate(source)
    try:
        found = _web_dataset(root) or tree_at(root).exists(root)
    except OSError as error:
        raise PrepError(f"Cannot read {root} ({error.strerror}); mend that and run again.") from error
    if not found:
        raise PrepError(f"{os.fspath(source)} does not exist; give a folder of images, a zip or a tar.")


def list_source(
    source: AnyPath,
    visit: Visit,
    avoid: frozenset[str] = frozenset(),
    exclude: Globs | None = None,
    prefix: str = "",
) -> Listing:
    """List a source, but for the folders whose real paths are in `avoid`.

    A file that `exclude` matches, with `prefix` before its path, is never opened.
    """

    def excluded(path: str) -> bool:
        return exclude is not None and exclude.match(prefix + path)

    check_exists(source)
    entries, dataset = _files(locate(source), visit, avoid)
    listing, is_one_file = Listing(dataset), [entry.path for entry in entries[:2]] == [""]
    if dataset:
        entries = entries.where(lambda entry: entry.path not in dataset.files)
        for shard, members in dataset.shards():
            if not excluded(shard):
                listing.shards.add(posixpath.splitext(shard)[0])
                entries.extend(members)
    elif is_one_file and (container := _as_container(entries[0], visit)):
        entries = Entries([container])
    elif is_one_file:
        entries = Entries(list_archive(entries[0], visit))
        if any(entry.suffix == ".cls" for entry in entries):
            listing.shards.add("")
    if exclude:
        exclude.settle(prefix + entry.path for entry in entries)

    archives: list[Entry] = []

    def sort_out(entry: Entry) -> None:
        if exclude and entry.suffix not in IMAGE_SUFFIXES and excluded(entry.path):
            visit.skipped["excluded"] += 1
        elif _can_open(entry):
            archives.append(entry)
        elif (kind := _kind_if_no_image(entry)) in STACKS and kind not in visit.unopened:
            listing.images.append(entry._replace(container=entry.container or kind))
        elif kind and entry.suffix not in IMAGE_SUFFIXES:
            listing.others.append(entry)
            if kind != OTHER:
                listing.kinds[entry.path] = kind
        else:
            listing.images.append(entry)

    for entry in entries:
        sort_out(entry)
    del entries  # to make room for sorting
    # An archive among loose images is most often the download that they were unpacked from.
    has_loose = archives and not all(excluded(image.path) for image in listing.images)
    unopened = []
    while archives:
        archive = archives.pop()
        folder = ARCHIVE_SUFFIX.sub("", archive.path)
        name = folder.rpartition("/")[2]
        named_as_shard = archive.suffix != ".zip" and _SHARD_NAME.fullmatch(name)
        if has_loose and not named_as_shard:
            unopened.append(archive)
            listing.others.append(archive)
            listing.kinds[archive.path] = ARCHIVE
            continue
        members = list_archive(archive, visit)
        suffixes = {member.suffix for member in members}
        numbered = re.search(r"[-_]\d+$", name) and not suffixes.isdisjoint(_SHARD_MEMBERS)
        if named_as_shard or numbered or ".cls" in suffixes:
            listing.shards.add(folder)
        for member in members:
            sort_out(member._replace(path=f"{folder}/{member.path}"))
    if unopened:
        _check_unpacked(unopened, listing.images)
    # An archive's member replaces the loose file that was unpacked from it.
    listing.images, listing.others = listing.images.sorted(), listing.others.last_by_path()
    return listing


def account_for_others(listing: Listing, unused: Sequence[Entry], tables: Collection[str]) -> Counter[str]:
    """Count the files that are no images by kind, and name those that a user may have expected to be read."""

    def kind_of(entry: Entry) -> str:
        return "label table" if entry.file in tables else listing.kinds.get(entry.path, OTHER)

    counts = Counter(map(kind_of, unused))
    for kind, remedy in _REMEDIES.items():
        if kind in counts:
            shown = some(sorted(entry.path for entry in unused if kind_of(entry) == kind))
            log.warning("Not read: %s (%s); %s.", counted(counts[kind], f"{kind} file"), shown, remedy)
    return +Counter({"sidecar": len(listing.others) - len(unused), **counts})


def _files(root: str, visit: Visit, avoid: frozenset[str]) -> tuple[Entries, Dataset | None]:
    """The files at or below `root`, and the dataset that they make up, if `prep` wrote them."""
    if dataset := _web_dataset(root):
        return Entries(), dataset
    entries = Entries()
    with progress("list", None, "files") as done:
        for entry in tree_at(root).files(root, visit, avoid):
            entries.append(entry)
            done(1)
    dataset = dataset_at(root) if any(entry.path == MANIFEST for entry in entries) else None
    if dataset and dataset.manifest.is_tree:  # which is read like any other folder
        return entries.where(lambda entry: entry.path != MANIFEST), None
    return entries, dataset


def _as_container(source: Entry, visit: Visit) -> Entry | None:
    """A source that is one file, under its own name, unless it is to be taken for an archive."""
    name = printable(
        posixpath.basename(
            unquote(without_secrets(source.file)) if remote.is_url(source.file) else source.file
        )
    )
    if ARCHIVE_SUFFIX.search(name):
        return None
    held = (
        downloaded(source, visit.spool)._replace(stamp=source.stamp) if remote.is_web(source.file) else source
    )
    file = held._replace(path=name)
    return file if name.lower().endswith(_HOLDS_PICTURES) or _kind_if_no_image(file) in STACKS else None


def _web_dataset(root: str) -> Dataset | None:
    """A web server lists no folder, so only a manifest can tell what one holds."""
    path = root.partition("?")[0]
    is_folder = remote.is_web(root) and not (ARCHIVE_SUFFIX.search(path) or path.endswith(_HOLDS_PICTURES))
    dataset = dataset_at(root) if is_folder else None
    return None if dataset and dataset.manifest.is_tree else dataset


def _check_unpacked(archives: Sequence[Entry], images: Sequence[Entry]) -> None:
    """A preview beside the archives that hold the data must not become the dataset."""
    packed, loose = (sum(entry.size for entry in entries) for entries in (archives, images))
    if packed > _MOST_PACKED_PER_LOOSE * loose:
        raise PrepError(
            f"The archives {some(sorted(archive.path for archive in archives))} ({byte_size(packed)}) lie "
            f"beside {counted(len(images), 'loose image')} ({some(image.path for image in images)}; "
            f"{byte_size(loose)}), and only one kind is read; leave out the other with --exclude."
        )


def _can_open(entry: Entry) -> bool:
    is_archive = ARCHIVE_SUFFIX.search(entry.path[-8:]) is not None
    return is_archive and not entry.dangling and STORES[entry.store].can_open(entry)


def _kind_if_no_image(entry: Entry) -> str | None:
    suffix = entry.suffix
    if suffix in _STACKS:
        return _STACKS[suffix]
    if suffix in _NOT_IMAGES:
        return _NOT_IMAGES[suffix]
    if suffix in IMAGE_SUFFIXES:
        return None
    if entry.dangling:
        return "dangling link" if suffix else None  # it may have led to a whole class
    if ARCHIVE_SUFFIX.search(entry.path):
        return ARCHIVE
    try:
        head = read_stored(entry, 132)
    except DamagedMember:
        return None  # it may have been an image, and resize will say why it is not
    if kind := next((name for name, stack in STACKS.items() if stack.recognises(entry.path, head)), None):
        return kind
    return None if looks_like_image(head[:64]) else OTHER
