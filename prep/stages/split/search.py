"""Local search that moves and swaps whole groups between parts to lower one cost.

A part is a split or a fold. The cost has four terms, each far heavier than the next:

1. a part that is empty;
2. a class missing from a part although it has groups enough for all of them;
3. a part's size, where it is more than `SIZE_TOLERANCE` from its share;
4. the squared distance of each class from the shares.

The last term is quadratic, so two sparse products price the move of every group at once, and one more
prices every swap among the most promising. No step goes through BLAS, whose rounding varies with threads.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from prep.stages.split.arrays import Floats, Ints, sum_rows

SIZE_TOLERANCE = 0.0008
# A class in fewer groups than this cannot be divided finely, and must not distort the others by trying.
WELL_SPREAD = 20
# What a part pays for lacking a class that has too few groups to be everywhere.
_SCARCE_CLASS = 0.3
# Sizes matter little at first, so that groups can still pass one another, and then outweigh the classes.
_SIZE_WEIGHTS = (1.0, 1e2, 1e5)
_SHORTLIST = 192
_MAX_ROUNDS = 30


@dataclass(frozen=True)
class Problem:
    """What stays the same during a search. The last column stands for all samples, whatever their class."""

    counts: csr_array  # free groups x columns: samples
    present: csr_array  # the same, with ones
    sizes: Floats  # per free group
    squares: Floats  # per free group: the weighted sum of its squared counts
    shares: Floats  # per part
    weights: Floats  # per column
    fixed_surplus: Floats  # parts x columns: samples placed earlier, less the part's target
    fixed_holders: Floats  # parts x columns: groups placed earlier
    absence: Floats  # parts x columns: the price of having none
    total: float

    @classmethod
    def of(cls, counts: csr_array, placed: Ints, shares: Floats) -> "Problem":
        """Pose the problem for groups (rows of `counts`) that are `placed` in a part, or free (-1)."""
        present = csr_array((np.ones(counts.nnz), counts.indices, counts.indptr), counts.shape)
        totals, spread = counts.sum(axis=0), present.sum(axis=0)
        weights = np.minimum(spread / WELL_SPREAD, 1) / np.maximum(totals, 1) ** 2
        heaviest = _SIZE_WEIGHTS[-1] * counts.shape[1]
        absence = np.where(spread >= len(shares), heaviest, _SCARCE_CLASS)
        absence[-1] = heaviest * 100 / shares.min()
        free = counts[placed < 0]
        return cls(
            counts=free,
            present=present[placed < 0],
            sizes=free.data[free.indptr[1:] - 1],
            squares=free.power(2) @ weights,
            shares=shares,
            weights=weights,
            fixed_surplus=sum_rows(counts, placed, len(shares)).toarray() - np.outer(shares, totals),
            fixed_holders=sum_rows(present, placed, len(shares)).toarray(),
            absence=np.outer(1 + shares, absence),  # the largest part is the worst one to be missing from
            total=float(totals[-1]),
        )


class Search:
    """One descent from a first assignment of the free groups, which it improves in place."""

    def __init__(self, problem: Problem, parts: Ints, rng: np.random.Generator) -> None:
        self.problem, self.parts, self.rng = problem, parts, rng
        count = len(problem.shares)
        self.surplus = problem.fixed_surplus + sum_rows(problem.counts, parts, count).toarray()
        self.holders = problem.fixed_holders + sum_rows(problem.present, parts, count).toarray()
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
                if gain <= 0.01 * self._class_cost():
                    break
        sizes = sum(self._size_cost(part, self.surplus[part, -1]) for part in range(count))
        return float(self._class_cost() + sizes + self.problem.absence[self.holders == 0].sum())

    def _class_cost(self) -> float:
        return float((self.surplus**2 * self.problem.weights / self.problem.shares[:, None]).sum())

    def _size_cost(self, part: int, surplus: Any) -> Any:
        excess = np.maximum(abs(surplus) / self.problem.total - SIZE_TOLERANCE, 0)
        return excess**2 * (self.size_weight / self.problem.shares[part])

    def _size_change(self, a: int, b: int, flow: Any) -> Any:
        """What the size term gains or loses when `flow` samples go from part a to part b."""
        in_a, in_b = self.surplus[a, -1], self.surplus[b, -1]
        after = self._size_cost(a, in_a - flow) + self._size_cost(b, in_b + flow)
        return after - (self._size_cost(a, in_a) + self._size_cost(b, in_b))

    def _shortlist(self, a: int, b: int) -> tuple[Ints, Floats]:
        """Groups of part a worth trying in part b, and what each move alone costs, sizes aside."""
        p = self.problem
        slope = 2 * p.weights * (self.surplus[b] / p.shares[b] - self.surplus[a] / p.shares[a])
        absence = p.absence[a] * (self.holders[a] == 1) - p.absence[b] * (self.holders[b] == 0)
        groups = np.flatnonzero(self.parts == a)
        costs = (p.counts @ slope)[groups] + p.squares[groups] * (1 / p.shares[a] + 1 / p.shares[b])
        if absence.any():
            costs += (p.present @ absence)[groups]
        if len(groups) <= _SHORTLIST:
            return groups, costs
        # The best movers are alike; random ones bring the sizes and classes that a swap needs in return.
        half = _SHORTLIST // 2
        best = np.flatnonzero(costs <= np.partition(costs, half)[half])
        chosen = np.union1d(self.rng.permutation(best)[:half], self.rng.choice(len(groups), half))
        return groups[chosen], costs[chosen]

    def _overlap(self, a: int, b: int, ours: Ints, theirs: Ints) -> Floats:
        """How much less each swap costs than its two moves, because the groups share classes."""
        p = self.problem
        left, right = p.counts[ours], p.counts[theirs]
        curvature = 2 * p.weights * (1 / p.shares[a] + 1 / p.shares[b])
        left.data *= curvature[left.indices]
        overlap = (left @ right.T).toarray()
        # A part that gives up its only group of a class loses nothing if the other group has the class too.
        spared = p.absence[a] * (self.holders[a] == 1) + p.absence[b] * (self.holders[b] == 1)
        if spared.any():
            left.data, right.data = spared[left.indices], np.ones(right.nnz)
            overlap += (left @ right.T).toarray()
        return np.asarray(overlap)

    def _exchange(self, a: int, b: int) -> float:
        """Make the moves and swaps between two parts that pay, best first, and return the gain."""
        (ours, our_costs), (theirs, their_costs) = self._shortlist(a, b), self._shortlist(b, a)
        # A last row and column stand for no group at all, which makes a move a kind of swap.
        costs = np.add.outer(np.append(our_costs, 0), np.append(their_costs, 0))
        costs[:-1, :-1] -= self._overlap(a, b, ours, theirs)
        sizes = self.problem.sizes
        costs += self._size_change(
            a, b, np.subtract.outer(np.append(sizes[ours], 0), np.append(sizes[theirs], 0))
        )
        gain = 0.0
        for i in np.argsort(costs.min(axis=1), kind="stable"):
            j = costs[i].argmin()
            if costs[i, j] < 0 and (won := self._try(a, b, ours[i : i + 1], theirs[j : j + 1])):
                gain += won
                if j < len(theirs):
                    costs[:, j] = np.inf
        return gain

    def _try(self, a: int, b: int, going: Ints, coming: Ints) -> float:
        """Swap the groups if it still pays after the swaps before it, and return the gain."""
        p = self.problem
        signs = [1] * len(going) + [-1] * len(coming)
        spans = [slice(*p.counts.indptr[group : group + 2]) for group in (*going, *coming)]
        columns = np.unique(np.concatenate([p.counts.indices[span] for span in spans]))
        flow, groups = np.zeros((2, len(columns)))
        for sign, span in zip(signs, spans, strict=True):
            at = columns.searchsorted(p.counts.indices[span])
            flow[at] += sign * p.counts.data[span]
            groups[at] += sign
        change = self._size_change(a, b, flow[-1])
        for part, sign in ((a, -1), (b, 1)):
            squares = flow * (2 * sign * self.surplus[part, columns] + flow)
            change += (squares * p.weights[columns]).sum() / p.shares[part]
        absence = 0.0  # summed apart: its heavy prices would swallow the other terms even when they cancel
        for part, sign in ((a, -1), (b, 1)):
            held = self.holders[part, columns]
            absence += p.absence[part, columns[held + sign * groups == 0]].sum()
            absence -= p.absence[part, columns[held == 0]].sum()
        if change + absence >= -1e-15:
            return 0.0
        for part, sign in ((a, -1), (b, 1)):
            self.surplus[part, columns] += sign * flow
            self.holders[part, columns] += sign * groups
        self.parts[going], self.parts[coming] = b, a
        return -float(change + absence)
