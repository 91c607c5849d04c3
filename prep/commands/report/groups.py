"""Why a large group is one group: a chain of shared ids and matches from one end of it to the other.

The ids themselves are never shown, since one may be a person's name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import breadth_first_order

from prep.columns import Ints, as_mask, look_up, numbered, position_in
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.graph import components, pair_keys, paired
from prep.stages.split.groups.ids import Ids, declared_ids
from prep.workspace.schema import LEAK

MOST_GROUPS = 3
MOST_LINKS = 6
# A group is large beside the whole dataset, or beside the usual group.
_LEAST_IMAGES, _LEAST_SHARE, _LEAST_TIMES = 10, 0.05, 20
_EXAMPLES = 12


@dataclass(frozen=True)
class Link:
    ends: list[Tile]
    id: str | None
    """The kind of id that the two share, unless they are a match."""
    kind: str | None
    score: float | None
    """These two are of a match."""
    parts: tuple[int, int] | None
    """The kept images on either side, if no other link is known to join them."""
    skipped: int
    """The links just before it that are not shown."""


@dataclass(frozen=True)
class Group:
    images: Excerpt[Tile]
    splits: list[str]
    ids: dict[str, int]
    """By kind, how many it holds."""
    matches: int
    chain: Excerpt[Link]
    """Empty if a single id joins them all, or the links are not known."""
    whole_id: str | None
    """The kind of that single id."""


def large_groups(state: State) -> Excerpt[Group]:
    """The largest first."""
    groups = numbered(state.rows["group"])[0]
    sizes = np.bincount(groups[state.kept & (groups >= 0)])
    usual = np.median(sizes[sizes > 0]) if sizes.any() else 0
    large = np.flatnonzero(sizes >= max(_LEAST_IMAGES, min(_LEAST_SHARE * sizes.sum(), _LEAST_TIMES * usual)))
    ids: list[Ids] = []
    if len(large) and state.grouping:
        ids = declared_ids(state.rows, state.grouping, groups >= 0)
    # A withheld image bears the name of a group that it was kept from joining.
    groups[as_mask(pc.equal(state.rows["status"], LEAK))] = -1
    shown = large[np.argsort(-sizes[large], kind="stable")[:MOST_GROUPS]]
    return Excerpt([_group(state, np.flatnonzero(groups == group), ids) for group in shown], len(large))


def _group(state: State, rows: Ints, kinds: Sequence[Ids]) -> Group:
    graph, kept = _Graph(state, rows, kinds), rows[state.kept[rows]]
    whole_id = next((kind for kind, most in graph.widest_ids.items() if most == len(kept)), None)
    return Group(
        images=state.sample(kept, _EXAMPLES),
        splits=[state.split_names[split] for split in np.unique(state.splits[kept])],
        ids={kind: graph.id_kinds.count(kind) for kind in graph.widest_ids},
        matches=len(graph.matches),
        chain=Excerpt([], 0) if whole_id else graph.chain(),
        whole_id=whole_id,
    )


class _Graph:
    """A node for each row of a group, and then one for each of its ids. The first edges are the matches."""

    def __init__(self, state: State, rows: Ints, kinds: Sequence[Ids]) -> None:
        self.state, self.rows = state, rows
        node = np.full(len(state.kept), -1, np.int32)
        node[rows] = np.arange(len(rows))
        ends = paired(look_up(node, state.pairs.a), look_up(node, state.pairs.b))
        self.matches = np.flatnonzero((ends >= 0).all(axis=1))
        edges = [ends[self.matches]]
        self.id_kinds: list[str] = []
        self.widest_ids: dict[str, int] = {}
        """By kind, the most kept images that share an id."""
        for ids in kinds:
            slots, owners = np.nonzero(ids.codes[:, rows] >= 0)
            values, codes = np.unique(ids.codes[slots, rows[owners]], return_inverse=True)
            edges.append(paired(owners, len(rows) + len(self.id_kinds) + codes))
            self.id_kinds += [ids.kind] * len(values)
            if len(values):
                self.widest_ids[ids.kind] = int(np.bincount(codes, state.kept[rows[owners]]).max())
        self.edges, self.size = np.concatenate(edges), len(rows) + len(self.id_kinds)

    def chain(self) -> Excerpt[Link]:
        """Of a long one, the least certain matches are shown, and among equals those nearest its middle."""
        path = self._longest_path()
        images = [at for at, node in enumerate(path) if node < len(self.rows)]
        steps = [path[start : end + 1] for start, end in pairwise(images)]
        edges = self._matches_between(np.array([(step[0], step[-1]) for step in steps], int).reshape(-1, 2))
        edges[np.diff(images) > 1] = -1
        scores = np.append(self.state.pairs.score[self.matches], np.inf)[edges]
        off_middle = abs(np.arange(len(steps)) - (len(steps) - 1) / 2)
        shown = np.sort(np.lexsort((off_middle, scores))[:MOST_LINKS])
        gaps = np.diff(shown, prepend=-1) - 1
        links = [self._link(steps[i], int(edges[i]), int(gap)) for i, gap in zip(shown, gaps, strict=True)]
        return Excerpt(links, len(steps))

    def _longest_path(self) -> list[int]:
        """Between two images that are about as far apart as any, found by going to the farthest twice."""
        if not len(self.edges):
            return []
        links = csr_array(coo_array((np.ones(len(self.edges), np.int8), self.edges.T), (self.size,) * 2))
        parts = components(self.size, self.edges)
        end = int((parts == np.bincount(parts).argmax()).argmax())
        for _ in range(2):
            order, before = breadth_first_order(links, end, directed=False)
            end = int(order[order < len(self.rows)][-1])
        path = [end]
        while (node := int(before[path[-1]])) >= 0:
            path.append(node)
        return path

    def _matches_between(self, ends: Ints) -> Ints:
        """The number of the edge that joins each pair of rows, or -1."""
        return position_in(pa.array(pair_keys(ends)), pa.array(pair_keys(self.edges[: len(self.matches)])))

    def _link(self, step: list[int], edge: int, skipped: int) -> Link:
        state, ends = self.state, [step[0], step[-1]]
        tiles = state.tiles(self.rows[ends])
        if edge < 0:
            return Link(tiles, self.id_kinds[step[1] - len(self.rows)], None, None, None, skipped)
        sides = components(self.size, np.delete(self.edges, edge, axis=0))[: len(self.rows)]
        one, other = (int((state.kept[self.rows] & (sides == sides[end])).sum()) for end in ends)
        parts = None if sides[ends[0]] == sides[ends[1]] else (one, other)
        match = self.matches[edge]
        return Link(tiles, None, state.pairs.named(match), float(state.pairs.score[match]), parts, skipped)
