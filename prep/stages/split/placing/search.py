"""Local search that moves and swaps whole groups between parts to lower one cost.

A part is a split or a fold. The cost has four terms, each far heavier than the next:

1. a part that is empty;
2. a class missing from a part although it has groups enough for all of them;
3. a part's size, where it is more than `SIZE_TOLERANCE` from its share;
4. the squared distance of each class from the shares.

The last term is quadratic, so one sparse product prices the move of every group at once, a second every swap
among the most promising, and a third how the chosen swaps change each other's price. No step goes through
BLAS, whose rounding varies with threads.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from prep.columns import Floats, Ints, Mask
from prep.stages.split.placing.sums import blocks, spread, sum_by_part, times

SIZE_TOLERANCE = 0.0008
# A class in fewer groups than this cannot be divided finely, and must not distort the others by trying.
WELL_SPREAD = 20
# What a part pays for lacking a class that has too few groups to be everywhere.
_SCARCE_CLASS = 0.3
# Sizes matter little at first, so that groups can still pass one another, and then outweigh the classes.
_SIZE_WEIGHTS = (1.0, 1e2, 1e5)
_SHORTLIST = 192
_MAX_ROUNDS = 30
_NOISE = 1e-15


class Problem:
    """What stays the same during a search.

    The first columns stand for classes, any further ones for other values, and the last for all samples.
    """

    def __init__(self, counts: csr_array, placed: Ints, shares: Floats, classes: int) -> None:
        """A group is `placed` in a part, or free (-1).

        `counts` has the samples of each group, by column, in a type that may be too narrow to compute in.
        """
        totals, holders = sum_by_part(counts, np.zeros(len(placed), np.int8), 1)[0], spread(counts)
        self.shares, self.total = shares, float(totals[-1])
        # For each column: its weight in the cost, and whether it has a group for each part.
        self.weights: Floats = np.minimum(holders / WELL_SPREAD, 1) / np.maximum(totals, 1) ** 2
        self.everywhere: Mask = holders >= len(shares)
        self.everywhere[classes:-1] = False
        # For each free group: its counts, ones in their stead, its size, and its weighted squared counts.
        self.counts = counts if (placed < 0).all() else counts[placed < 0]
        self.present = _with_cells(self.counts, np.ones(self.counts.nnz, np.int8))
        self.sizes: Floats = self.counts.data[self.counts.indptr[1:] - 1].astype(np.float64)
        squared = (one.power(2, np.float64) for _, one in blocks(self.counts))
        self.squares: Floats = np.concatenate([one @ self.weights for one in squared])
        # Parts by columns: the samples placed earlier less the target, and the groups placed earlier.
        self.fixed_surplus = sum_by_part(counts, placed, len(shares)) - np.outer(shares, totals)
        present = _with_cells(counts, np.ones(counts.nnz, np.int8))
        self.fixed_holders = sum_by_part(present, placed, len(shares))
        # Parts by columns: the price of having none. The largest part is the worst one to be missing from.
        heaviest = _SIZE_WEIGHTS[-1] * counts.shape[1]
        absence = np.where(self.everywhere, heaviest, _SCARCE_CLASS)
        absence[classes:-1] = 0
        absence[-1] = heaviest * 100 / shares.min()
        self.absence = np.outer(1 + shares, absence)


class Descent:
    """One descent from a first assignment of the free groups, which it improves in place."""

    def __init__(self, problem: Problem, parts: Ints, rng: np.random.Generator) -> None:
        self.problem, self.parts, self.rng = problem, parts, rng
        count = len(problem.shares)
        self.surplus = problem.fixed_surplus + sum_by_part(problem.counts, parts, count)
        self.holders = problem.fixed_holders + sum_by_part(problem.present, parts, count)
        self.size_weight = 0.0

    def descend(self) -> float:
        """Improve until a round gains next to nothing, and return the cost reached."""
        count = len(self.problem.shares)
        for weight in _SIZE_WEIGHTS:
            self.size_weight = weight * self.problem.counts.shape[1]
            for _ in range(_MAX_ROUNDS):
                # A ring keeps a round linear in the number of parts; the two extremes always meet.
                ring = self.rng.permutation(count)
                pairs = list(zip(ring, np.roll(ring, 1), strict=True))[: 1 if count == 2 else count]
                if count > 3:
                    pairs.append((self.surplus[:, -1].argmax(), self.surplus[:, -1].argmin()))
                gain = sum(self._exchange(int(a), int(b)) for a, b in pairs if a != b)
                if gain <= 0.02 * self._class_cost():
                    break
        sizes = sum(self._size_cost(part, self.surplus[part, -1]) for part in range(count))
        return float(self._class_cost() + sizes + self.problem.absence[self.holders == 0].sum())

    def _class_cost(self) -> float:
        return float((self.surplus**2 * self.problem.weights / self.problem.shares[:, None]).sum())

    def _size_cost(self, part: int, surplus: Any) -> Any:
        """For one surplus or an array of them."""
        excess = abs(surplus) / self.problem.total - SIZE_TOLERANCE
        return (excess > 0) * excess**2 * (self.size_weight / self.problem.shares[part])

    def _exchange(self, a: int, b: int) -> float:
        """Make the moves and swaps between two parts that pay, and return the gain."""
        p = self.problem
        slope = 2 * p.weights * (self.surplus[b] / p.shares[b] - self.surplus[a] / p.shares[a])
        curvature = 2 * p.weights * (1 / p.shares[a] + 1 / p.shares[b])
        going, coming = self._propose(a, b, slope, curvature)
        if not len(going):
            return 0.0
        flows, changes = (_rows(matrix, going) - _rows(matrix, coming) for matrix in (p.counts, p.present))
        coupling = _products(flows, curvature, flows)
        costs = flows @ slope + coupling.diagonal() / 2
        # Summed apart from the rest, which its heavy prices would swallow even where they cancel.
        absences = (changes > 0) @ self._absence_change(a, b) + (changes < 0) @ self._absence_change(b, a)
        # Those prices hold only while no other swap touches a class that is close to running out.
        touches = np.bincount(changes.indices, minlength=len(slope))
        scarce = np.minimum(self.holders[a], self.holders[b]) <= touches
        sizes = (self._sizes(going) - self._sizes(coming)).tolist()

        in_a, in_b = float(self.surplus[a, -1]), float(self.surplus[b, -1])
        size_cost = self._size_cost(a, in_a) + self._size_cost(b, in_b)
        taken, spent, gain = np.zeros(len(going), np.bool_), np.zeros(len(slope), np.bool_), 0.0
        for i, size in enumerate(sizes):
            new_size_cost = self._size_cost(a, in_a - size) + self._size_cost(b, in_b + size)
            change = costs[i] + (new_size_cost - size_cost) + absences[i]
            columns = changes.indices[changes.indptr[i] : changes.indptr[i + 1]]
            if change < -_NOISE and not spent[columns].any():
                taken[i], spent[columns] = True, scarce[columns]
                in_a, in_b, size_cost, gain = in_a - size, in_b + size, new_size_cost, gain - change
                costs += coupling[i]

        for totals, moved in ((self.surplus, taken @ flows), (self.holders, taken @ changes)):
            totals[a] -= moved
            totals[b] += moved
        self.parts[going[taken & (going >= 0)]] = b
        self.parts[coming[taken & (coming >= 0)]] = a
        return gain

    def _sizes(self, groups: Ints) -> Floats:
        return np.where(groups >= 0, self.problem.sizes[groups], 0)

    def _absence_change(self, a: int, b: int) -> Floats:
        """For each column, what it costs that a group which has it goes from part a to part b."""
        absence = self.problem.absence
        return np.asarray(absence[a] * (self.holders[a] == 1) - absence[b] * (self.holders[b] == 0))

    def _propose(self, a: int, b: int, slope: Floats, curvature: Floats) -> tuple[Ints, Ints]:
        """Swaps that each pay alone, best first: the group that leaves a, and the one that leaves b.

        Either may be -1, no group at all, which makes a move a kind of swap.
        """
        p = self.problem
        pull = times(p.counts, slope)
        (ours, our_costs), (theirs, their_costs) = self._shortlist(a, b, pull), self._shortlist(b, a, -pull)
        # A swap costs less than its two moves where the groups share classes.
        costs = np.add.outer(our_costs, their_costs)
        costs -= _products(_rows(p.counts, ours), curvature, _rows(p.counts, theirs))
        spared = p.absence[a] * (self.holders[a] == 1) + p.absence[b] * (self.holders[b] == 1)
        if spared.any():
            costs -= _products(_rows(p.present, ours), spared, _rows(p.present, theirs))
        flows = np.subtract.outer(self._sizes(ours), self._sizes(theirs))
        in_a, in_b = self.surplus[a, -1] - flows, self.surplus[b, -1] + flows
        sizes = self._size_cost(a, in_a) + self._size_cost(b, in_b)
        costs += sizes - sizes[-1, -1]

        pairs = []
        for i in np.argsort(costs.min(axis=1), kind="stable"):
            j = costs[i].argmin()
            if costs[i, j] < -_NOISE:
                pairs.append((ours[i], theirs[j]))
                if theirs[j] >= 0:
                    costs[:, j] = np.inf
        going, coming = np.array(pairs, np.int64).reshape(-1, 2).T
        return going, coming

    def _shortlist(self, a: int, b: int, pull: Floats) -> tuple[Ints, Floats]:
        """Groups of part a worth trying in part b, then -1, and what each move costs, sizes aside."""
        p = self.problem
        groups = np.flatnonzero(self.parts == a)
        costs = pull[groups] + p.squares[groups] * (1 / p.shares[a] + 1 / p.shares[b])
        if (absence := self._absence_change(a, b)).any():
            costs += times(p.present, absence)[groups]
        if len(groups) > _SHORTLIST:
            # The best movers are alike; random ones bring the sizes and classes that a swap needs in return.
            half = _SHORTLIST // 2
            best = np.flatnonzero(costs <= np.partition(costs, half)[half])
            best = self.rng.choice(best, half, replace=False)
            chosen = np.union1d(best, self.rng.choice(len(groups), half))
            groups, costs = groups[chosen], costs[chosen]
        return np.append(groups, -1), np.append(costs, 0)


def _with_cells(matrix: csr_array, cells: Any) -> csr_array:
    return csr_array((cells, matrix.indices, matrix.indptr), matrix.shape)


def _rows(matrix: csr_array, rows: Ints) -> csr_array:
    """These rows of a matrix, with an empty one for each -1. Measured to beat SciPy's indexing by 40%."""
    starts = matrix.indptr[rows]
    lengths = np.where(rows >= 0, matrix.indptr[rows + 1] - starts, 0)
    bounds = np.append(0, np.cumsum(lengths))
    cells = np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])
    return csr_array(
        (matrix.data[cells].astype(np.float64, copy=False), matrix.indices[cells], bounds),
        (len(rows), matrix.shape[1]),
    )


def _products(left: csr_array, weights: Floats, right: csr_array) -> Floats:
    """The weighted inner product of each row on the left with each on the right."""
    # Measured to take 40% less time than weighting by `left * weights`.
    weighted = _with_cells(left, left.data * weights[left.indices])
    return np.asarray((weighted @ right.T).toarray())
