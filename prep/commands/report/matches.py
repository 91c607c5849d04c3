"""What dedupe matched: clusters with the least certain first, and matches whose annotations disagree."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, look_up, position_in
from prep.commands.report.page.model import Excerpt, Tile
from prep.commands.report.state import State
from prep.fields import PixelKind, kinds
from prep.stages.split.placing.matrices import class_matrix
from prep.workspace.schema import MATCH_KINDS

MOST_CLUSTERS = 24
"""Of variants, and as many of copies."""
MOST_MEMBERS = 8
_MOST_CONFLICTS = 16
_MOST_RELABELLED = 8
_MOST_VERSIONS = 4

_VARIANT = MATCH_KINDS.index("variant")
_CONFLICT = r"(?s)^its (?P<about>.+?) differ from its copy's: (?P<other>.*)"


@dataclass(frozen=True)
class Cluster:
    members: Excerpt[Tile]
    dropped: int
    kind: str
    score: float
    """Of its least certain match, as is `kind`."""
    weakest: list[Tile]
    """The ends of that match."""


@dataclass(frozen=True)
class Conflict:
    about: str
    """The `plural` of a field."""
    members: Excerpt[Tile]


@dataclass(frozen=True)
class Matches:
    variants: Excerpt[Cluster]
    copies: Excerpt[Cluster]
    conflicts: Excerpt[Conflict]
    relabelled: Excerpt[Conflict]
    """Pairs of variants whose labels differ."""


def matches(state: State) -> Matches:
    pairs = state.pairs
    cluster = state.clusters[pairs.a]
    # A cluster is as doubtful as its weakest link. Among equals, the larger matters more.
    sizes = np.bincount(state.clusters + 1)[cluster + 1]
    order = np.lexsort((-sizes, pairs.kind, pairs.score))
    order = order[cluster[order] >= 0]
    weakest = order[np.sort(np.unique(cluster[order], return_index=True)[1])]
    of_variants = pairs.kind[weakest] == _VARIANT

    def excerpt(links: Ints) -> Excerpt[Cluster]:
        shown = [_cluster(state, order[cluster[order] == cluster[link]]) for link in links[:MOST_CLUSTERS]]
        return Excerpt(shown, len(links))

    return Matches(
        excerpt(weakest[of_variants]), excerpt(weakest[~of_variants]), _conflicts(state), _relabelled(state)
    )


def _cluster(state: State, links: Ints) -> Cluster:
    """`links` are the cluster's pairs, the weakest first.

    That pair is shown first, then a drop or two, since those lose data, and then the next weakest.
    """
    pairs, weakest = state.pairs, links[0]
    members = np.flatnonzero(state.clusters == state.clusters[pairs.a[weakest]])
    ends = np.column_stack([pairs.a[links[:MOST_MEMBERS]], pairs.b[links[:MOST_MEMBERS]]]).ravel().tolist()
    dropped = members[state.keepers[members] >= 0]
    shown: list[int] = []
    for row in [*ends[:2], *dropped[:2].tolist(), *ends, *members[:MOST_MEMBERS].tolist()]:
        # A dropped image comes with the one that it was dropped for, or not at all.
        new = [one for one in (int(state.keepers[row]), row) if one >= 0 and one not in shown]
        if row >= 0 and len(shown) + len(new) <= MOST_MEMBERS:
            shown += new
    return Cluster(
        members=Excerpt(state.tiles(shown), len(members)),
        dropped=len(dropped),
        kind=pairs.named(weakest),
        score=float(pairs.score[weakest]),
        weakest=state.tiles([row for row in ends[:2] if row >= 0]),
    )


def _conflicts(state: State) -> Excerpt[Conflict]:
    """One for each picture whose copies disagree; those with the most versions first."""
    found = pc.extract_regex(state.own_column("dedupe", "reason"), _CONFLICT)
    rows = np.flatnonzero(as_mask(found.is_valid()))
    found = found.drop_null()
    others = position_in(pc.struct_field(found, "other"), state.rows["path"])
    pictures, firsts, counts = np.unique(state.pictures[rows], return_index=True, return_counts=True)
    shown = []
    for i in np.argsort(-counts, kind="stable")[:_MOST_CONFLICTS]:
        first, versions = firsts[i], rows[state.pictures[rows] == pictures[i]]
        members = [rows[first], others[first], *versions[:_MOST_VERSIONS]]
        members = list(dict.fromkeys(members))[:_MOST_VERSIONS]
        copies = int((state.pictures == pictures[i]).sum())
        shown.append(Conflict(found[first]["about"].as_py(), Excerpt(state.tiles(members), copies)))
    return Excerpt(shown, len(pictures))


def _relabelled(state: State) -> Excerpt[Conflict]:
    """Variants with different labels, the closest first: a wrong label, or a wrong match."""
    pairs = state.pairs
    if not (is_found := (pairs.kind == _VARIANT) & ~pairs.is_corrected).any():
        return Excerpt([], 0)
    # A crop or the next frame may well show other ids in its mask.
    named = (field.strata(state.rows) for field in kinds(state.schema) if not isinstance(field, PixelKind))
    matrix, _ = class_matrix(*(lists for lists in named if lists is not None))
    labelled = (np.diff(matrix.indptr) > 0).astype(np.int8)
    both = (labelled[pairs.a] > 0) & (look_up(labelled, pairs.b) > 0)
    links = np.flatnonzero(both & is_found)
    links = links[np.diff((matrix[pairs.a[links]] != matrix[pairs.b[links]]).indptr) > 0]
    closest = links[np.argsort(-pairs.score[links], kind="stable")[:_MOST_RELABELLED]]
    shown = [Conflict("labels", Excerpt(state.tiles([pairs.a[i], pairs.b[i]]), 2)) for i in closest]
    return Excerpt(shown, len(links))
