"""`read="blocks"`: an order in which each rank reads long runs of bytes that no other rank wants.

Shards were shuffled when written, so any run of one is a fair sample of the classes. Each pass cuts the
shards into blocks, at other places each time, and shuffles the blocks. That row of samples is cut into one
lane for each rank, and a lane into windows, which are fetched whole and shuffled inside:

    blocks    | 7 | 2 | 9 | 0 | 4 | 11 | 5 | 1 | 8 | 3 | 10 | 6 |
    lanes     |         rank 0         |         rank 1         |
    windows   |           |            |           |            |

Lanes take turns at the positions of the pass, so progress is still one offset, for any batch size. What
that offset covers depends on the number of lanes, so a cursor also lists its deals: the places where that
number changed. A new deal cuts whatever the earlier ones left of the row into new lanes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from loaders.order.hashing import Integers, Keys, Purpose, derive, permute, root_key, uniform
from loaders.order.ordered import OrderSchedule
from loaders.order.ranks import Ranks
from loaders.order.schedule import Cursor, Step, sample_seeds
from prep.format.manifest import Split

# Saved states depend on these.
_BLOCK = 4 << 20
_WINDOW = 128 << 20
_MOST_IN_WINDOW = 1 << 15


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockSchedule(OrderSchedule):
    """Steps through blocks. Its `order` only gives the size, and says whether to shuffle."""

    split: Split
    shards: NDArray[np.uint32]
    offsets: NDArray[np.uint64]
    """With `shards`: where in the split each sample lies."""

    @property
    def name(self) -> str:
        # With the index's checksum, since the same samples in other shards make other blocks.
        return f"{super().name} in blocks {self.split.index.checksum[:8]}"

    def settled(self, cursor: Cursor, ranks: Ranks) -> Cursor:
        """The cursor with the deals of its pass up to here, the last of which is for these ranks."""
        place = self._place(cursor, ranks)
        top = place - place % max(1, self.order.size)
        lanes = {max(start, top): count for start, count in cursor.deals if max(start, top) < place}
        deals = tuple(lanes.items()) or ((top, ranks.world_size),)
        if deals[-1][1] != ranks.world_size:
            deals += ((place, ranks.world_size),)
        return replace(cursor, deals=deals)

    def _steps(self, seed: int, cursor: Cursor, ranks: Ranks) -> Iterator[Step]:
        windows = self._windows(seed, cursor, ranks)
        indices, seeds = np.empty(0, np.int64), np.empty(0, np.uint64)
        for start, stop, end in self.batching.spans(cursor.offset, self.epoch_size(ranks), ranks):
            count, opened = stop - start, []
            while len(indices) < count:
                window, its_seeds = next(windows)
                indices, seeds = np.append(indices, window), np.append(seeds, its_seeds)
                opened.append(window)
            yield Step(indices[:count], seeds[:count], end, windows=tuple(opened))
            indices, seeds = indices[count:], seeds[count:]

    def _windows(self, seed: int, cursor: Cursor, ranks: Ranks) -> Iterator[tuple[Integers, Keys]]:
        """This rank's samples and their seeds, from the cursor to the end of the epoch."""
        size, world = self.order.size, ranks.world_size
        deals, place = self.settled(cursor, ranks).deals, self._place(cursor, ranks)
        end = place + self.epoch_size(ranks) - cursor.offset
        # The step before a short tail is uneven, so after it the turns no longer start with rank 0.
        place += ranks.rank if self.batching.steps_per_epoch else (deals[-1][0] + ranks.rank - place) % world
        while place < end:
            lap, top = place // size, place - place % size
            deals = deals if deals[0][0] == top else ((top, world),)
            cut_key, block_key, key = derive(root_key(seed, Purpose.ORDER, lap), np.arange(3))[:, None]
            row, start = self._left(self._row(cut_key, block_key), deals, key), deals[-1][0]
            turn, lane = divmod(place - start, world)
            for slots in self._lane(len(row), lane, world, key, turn):
                places = np.arange(place, min(end, place + len(slots) * world), world)
                if not len(places):
                    return
                yield row[slots[: len(places)]], sample_seeds(seed, lap, places - top)
                place += len(places) * world

    def _left(self, row: Integers, deals: tuple[tuple[int, int], ...], key: Keys) -> Integers:
        """The row of samples, less those that were delivered before the last deal."""
        for (start, lanes), (stop, _) in pairwise(deals):
            left = np.zeros(len(row), np.bool_)
            for lane in range(lanes):
                for slots in self._lane(len(row), lane, lanes, key, len(range(start + lane, stop, lanes))):
                    left[slots] = True
            row = row[left]
        return row

    def _row(self, cut_key: Keys, block_key: Keys) -> Integers:
        """Every sample of a pass, block by block."""
        if not self.is_shuffled:
            return np.arange(self.order.size)
        shards, offsets = self.shards, self.offsets.astype(np.int64)
        sizes = np.array([shard.size for shard in self.split.shards])
        counts = np.maximum(1, sizes // _BLOCK)
        shifts = uniform(derive(cut_key, np.arange(len(sizes)))) - 0.5
        blocks = (offsets * (counts / sizes)[shards] + shifts[shards]).astype(np.int64)
        blocks = blocks.clip(0, counts[shards] - 1) + (np.cumsum(counts) - counts)[shards]
        turns = permute(np.arange(counts.sum()), int(counts.sum()), block_key)
        return np.argsort(turns[blocks] * sizes.max() + offsets, kind="stable")

    def _lane(self, size: int, lane: int, lanes: int, key: Keys, skip: int) -> Iterator[Integers]:
        """The slots of a row that a lane delivers after its first `skip`, window by window."""
        share, extra = divmod(size, lanes)
        first, length = lane * share + min(lane, extra), share + (lane < extra)
        most = _WINDOW * self.split.samples // sum(shard.size for shard in self.split.shards)
        count = -(-length // min(max(1, most), _MOST_IN_WINDOW))
        for number in range(count):
            start, stop = length * number // count, length * (number + 1) // count
            if stop > skip:
                slots = np.arange(max(0, skip - start), stop - start)
                if self.is_shuffled:
                    slots = permute(slots, stop - start, derive(key, first + start))
                yield first + start + slots
