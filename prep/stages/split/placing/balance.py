"""Deal whole groups to parts so that sizes and classes follow the shares.

Arrays in, array out, and a pure function of them and the seed. Groups are first shuffled within their
rarest class and cut at the shares, which is nearly right when groups are many; `search` does the rest.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from prep.columns import Floats, Ints, Mask, highest, look_up
from prep.stages.split.placing.search import Descent, Problem
from prep.stages.split.placing.sums import blocks, spread, sum_by_group

# With few groups a descent is quick and easily stuck, so it is repeated from other starts.
_RESTART_BUDGET = 2000
_MAX_RESTARTS = 32
_ENOUGH_AGREEMENT = 3
# A round of the search moves a few hundred groups, too few to make up for one this many times the median.
_LARGE = 256
_MOST_LARGE = 1000


def balance(
    groups: Ints,
    classes: csr_array,
    shares: Sequence[float] | Floats,
    seed: np.random.SeedSequence,
    placed: Ints | None = None,
    values: Sequence[csr_array] = (),
) -> Ints:
    """Return each sample's part: an index into `shares`, the same for all samples of a group.

    Groups are numbered from 0, with or without gaps. A sample of group -1 takes no part, and gets -1.
    `classes` has a row for each sample, with a one for each of its classes. `placed` holds the part of
    each sample whose group is bound to one already, else -1; those stay, and the others make up for them.
    `values` are balanced as further classes are, except that a part may go without one.
    """
    groups = look_up(np.cumsum(np.bincount(groups[groups >= 0]) > 0, dtype=np.int32) - 1, groups)
    count = int(groups.max(initial=-1)) + 1
    parts = np.full(count, -1) if placed is None else highest(groups, placed, count)
    free = parts < 0
    wanted = np.flatnonzero(shares)
    if len(wanted) == 1:
        parts[free] = wanted[0]
    elif free.any():
        relevant = free | np.isin(parts, wanted)
        problem = Problem(
            _counts(groups, [classes, *values], relevant),
            np.where(free, -1, wanted.searchsorted(parts).astype(np.int32))[relevant],
            np.asarray(shares)[wanted] / sum(shares),
            classes.shape[1],
        )
        parts[free] = wanted[_solve(problem, np.random.default_rng(seed))]
    return look_up(parts, groups)


def _counts(groups: Ints, matrices: list[csr_array], relevant: Mask) -> csr_array:
    """For each relevant group, its samples in each column of the matrices, and last, all its samples."""
    everyone = csr_array(np.ones((len(groups), 1), np.int8))
    numbers = look_up(np.where(relevant, np.cumsum(relevant, dtype=np.int32) - 1, -1), groups)
    return sum_by_group([*matrices, everyone], numbers, int(relevant.sum()))


def _solve(problem: Problem, rng: np.random.Generator) -> Ints:
    restarts = np.clip(_RESTART_BUDGET // (len(problem.sizes) + len(problem.shares) ** 2), 1, _MAX_RESTARTS)
    results: list[tuple[float, Ints]] = []
    for _ in range(restarts):
        descent = Descent(problem, _first_cut(problem, rng), rng)
        results.append((descent.descend(), descent.parts))
        lowest, best = min(results, key=lambda result: result[0])
        if sum(math.isclose(cost, lowest, abs_tol=1e-12) for cost, _ in results) == _ENOUGH_AGREEMENT:
            break
    return best


def _first_cut(problem: Problem, rng: np.random.Generator) -> Ints:
    """Shuffle each class's groups round a circle, and give each part an arc as long as its need."""
    large, large_parts, needs = _place_large(problem, rng)
    strata, columns = _rarest(problem.counts), problem.counts.shape[1]
    order = rng.permutation(len(strata)).astype(np.int32)
    order = order[np.argsort(strata[order], kind="stable")]
    order = order[~np.isin(order, large)]
    strata, sizes = strata[order], problem.sizes[order]
    lengths = np.bincount(strata, sizes, columns)
    angles = np.cumsum(sizes) - sizes / 2  # the middle of each group, worked on in place from here
    del sizes
    angles -= (np.cumsum(lengths) - lengths)[strata]
    angles /= lengths[strata]
    angles += rng.random(columns)[strata]
    angles %= 1
    needs = np.cumsum(np.maximum(needs, 1e-9), axis=0)
    parts = np.zeros(len(strata), np.int32)
    for cut in needs[:-1] / needs[-1]:
        parts += angles >= cut[strata]
    _fill_gaps(problem, strata, parts)
    by_group = np.empty(len(problem.sizes), np.int32)
    by_group[order], by_group[large] = parts, large_parts
    return by_group


def _rarest(counts: csr_array) -> Ints:
    """The column of each group that the fewest groups have."""
    columns = counts.shape[1]
    # The column for all samples has the most groups and the highest index, so only classless groups get it.
    rarity = spread(counts) * columns + np.arange(columns)
    least = (np.minimum.reduceat(rarity[block.indices], block.indptr[:-1]) for _, block in blocks(counts))
    return np.concatenate([(own % columns).astype(np.int32) for own in least])


def _place_large(problem: Problem, rng: np.random.Generator) -> tuple[Ints, Ints, Floats]:
    """The groups that dwarf the rest, a part with room for each, and what the parts need after that."""
    large = np.flatnonzero(problem.sizes > _LARGE * np.median(problem.sizes))
    large = large[np.argsort(-problem.sizes[large], kind="stable")][:_MOST_LARGE]
    parts, needs = np.empty(len(large), np.int32), -problem.fixed_surplus
    for i, group in enumerate(large):
        cells = slice(*problem.counts.indptr[group : group + 2])
        columns, counts = problem.counts.indices[cells], problem.counts.data[cells]
        room = needs[:, -1] * (needs[:, columns] >= counts).all(axis=1)
        parts[i] = rng.choice(len(room), p=room / room.sum()) if room.any() else needs[:, -1].argmax()
        needs[parts[i], columns] -= counts
    return large, parts, needs


def _fill_gaps(problem: Problem, strata: Ints, parts: Ints) -> None:
    """Hand a spare group to each part that the cut left without a class, sparing the search a step each."""
    count, columns = problem.fixed_holders.shape
    for part in range(count):
        lacking = problem.everywhere & (problem.fixed_holders[part] == 0)
        lacking[strata[parts == part]] = False
        spare = np.flatnonzero(lacking[strata])
        holders = np.unique(parts[spare] * np.int64(columns) + strata[spare], return_index=True)[1]
        spare = np.delete(spare, holders)
        parts[spare[np.unique(strata[spare], return_index=True)[1]]] = part
