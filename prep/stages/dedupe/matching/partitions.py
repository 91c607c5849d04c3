"""Search more codes than fit in memory: deal them into partitions on disk, and give each to a worker.

This is done for one table of probes at a time, so the disk holds one more copy of the codes and no more.
How many partitions there are changes no result.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from prep.columns import Ints
from prep.errors import PrepError
from prep.format.files import replacing
from prep.graph import run_starts
from prep.progress import Advance
from prep.stages.dedupe.matching.cache import digest
from prep.stages.dedupe.matching.probes import Entries, Field, Matches, Table, apart_in, ends, matches_of
from prep.stages.dedupe.matching.signatures import Places, Signatures
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.pixels.signature import SIGNATURE

Work = Callable[[list[int], Entries], Matches]
"""What to do with the masks of a table's probes and one of its partitions."""

ENTRIES_EACH = 1 << 19
_MOST_PARTITIONS = 1024  # each reads a piece of as many files
_PIECE = np.dtype([("offset", "<i8"), ("length", "<i8"), ("seal", "<u8")])


@dataclass(frozen=True)
class Index:
    """One field of the codes of some images, which a search knows by their positions in `images`."""

    signatures: Signatures
    field: Field
    images: Ints
    workers: Workers

    def among(self, chosen: Ints) -> "Index":
        return Index(self.signatures, self.field, self.images[chosen], self.workers)

    @property
    def checksums(self) -> NDArray[np.uint64]:
        return self.signatures.corpus.images["checksum"][self.images]

    @property
    def codes(self) -> int:
        return len(self.images) * int(SIGNATURE[self.field].shape[0])

    def search(
        self, table: Table, tags: Ints, done: Advance, work: Work, *inputs: object
    ) -> Iterator[Matches]:
        """What `work` finds in each partition. It may depend on the images' `tags`, and on other `inputs`."""
        count = min(-(-self.codes // ENTRIES_EACH), _MOST_PARTITIONS, 1 << table.width)
        step = digest(self._name, table, count, tags, *inputs)
        # Which images a file is dealt from depends on their parts too, though the result does not.
        dealt = self.workers.folder(dealing := f"{digest(step, self._by_part)}-dealt")

        def hand(number: int) -> tuple[Path, Places, Ints, Ints]:
            chosen = self._by_part[number * len(tags) // count : (number + 1) * len(tags) // count]
            return dealt / str(number), self.signatures.places(self.images[chosen]), chosen, tags[chosen]

        if not self.workers.has_results(step, count):
            if not self.workers.task:  # what a power cut has left may be damaged, and is soon dealt again
                self.workers.discard([dealing])
            deal = partial(_deal, self.field, table, count)
            list(self.workers.share(dealing, count, lambda n: (dealt / str(n)).exists(), hand, deal))
        search = partial(_search, dealt, self.field, count, partial(work, table.masks))
        for number, found in self.workers.results(step, count, int, search, np.uint64):
            done(len(range(number, self.codes, count)))
            yield found
        for number in range(count):  # and not the folder, in which other tasks may hold locks
            (dealt / str(number)).unlink(missing_ok=True)

    @cached_property
    def _name(self) -> str:
        return digest(self.field, self.checksums)

    @cached_property
    def _by_part(self) -> Ints:
        """The positions in an order in which each file of codes is read once."""
        return np.argsort(self.signatures.corpus.images["part"][self.images], kind="stable").astype(np.int32)


def _deal(field: Field, table: Table, count: int, hand: tuple[Path, Places, Ints, Ints]) -> None:
    """Write some images' codes, partition by partition, after a list of where each piece lies.

    Each code is followed by one more word, which holds its image, that one's tag, and its pose.
    """
    path, places, images, tags = hand
    codes, poses = places.read(field, "poses")
    about = matches_of(images[:, None], tags[:, None], poses if field == "spots" else 0)
    entries = np.empty((*codes.shape[:2], codes.shape[2] + 1), np.uint64)
    for word, values in enumerate((*np.moveaxis(codes, 2, 0), about)):
        entries[..., word] = values
    words = codes[..., 0].ravel()
    partition = ((words >> table.shift).astype(np.uint16) & (1 << table.width) - 1) % count
    partition[words == 0] = count  # empty regions come last, and are left out
    bounds = np.append(0, np.bincount(partition, minlength=count)[:count].cumsum())
    entries = entries.reshape(len(words), codes.shape[2] + 1)
    entries = entries.take(np.argsort(partition, kind="stable")[: bounds[-1]], axis=0)

    pieces, offset = np.empty(count, _PIECE), count * _PIECE.itemsize
    for number, (start, end) in enumerate(pairwise(bounds.tolist())):
        piece = entries[start:end]
        pieces[number] = offset, piece.nbytes, xxh3_64_intdigest(piece.data)
        offset += piece.nbytes
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, "nothing") as temporary, temporary.open("wb") as file:
        file.writelines([pieces.data, entries.data])


def _search(
    dealt: Path, field: Field, count: int, work: Callable[[Entries], Matches], number: int
) -> Matches:
    return work(_partition(dealt, field, count, number))


def _partition(dealt: Path, field: Field, count: int, number: int) -> Entries:
    pieces = b"".join(_piece(dealt / str(hand), number) for hand in range(count))
    entries = np.frombuffer(pieces, np.uint64).reshape(-1, SIGNATURE[field].shape[1] + 1)
    about = entries[:, -1]
    starts = run_starts(about >> 8)
    return Entries(entries[:, :-1], apart_in(about), starts.cumsum(dtype=np.int32) - 1, *ends(about[starts]))


def _piece(path: Path, number: int) -> bytes:
    with path.open("rb", buffering=0) as file:
        head = os.pread(file.fileno(), _PIECE.itemsize, number * _PIECE.itemsize)
        offset, length, seal = np.frombuffer(head.ljust(_PIECE.itemsize), _PIECE)[0].item()
        is_inside = 0 <= offset <= offset + length <= os.fstat(file.fileno()).st_size
        piece = os.pread(file.fileno(), length, offset) if is_inside else None
    if piece is None or xxh3_64_intdigest(piece) != seal:
        path.unlink(missing_ok=True)
        raise PrepError(f"{path} was damaged, and has been removed; run the same command again.")
    return piece
