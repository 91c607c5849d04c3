"""Decide who must give way when a group reaches into two places.

A place is a fold of train or another split, numbered in their order, and the higher place always wins.
Samples that already have a place never change it, so the only remedy is to withhold some:

* among placed samples, the whole lower side of the group (`outranked`);
* among newcomers, only those that would make the join (`admit`).
"""

from collections import defaultdict, deque

import numpy as np

from prep.columns import Ints, Mask, look_up
from prep.graph import throughout
from prep.stages.split.groups.links import Links


def outranked(links: Links, places: Ints) -> Mask:
    """The placed samples to withhold so that no group of placed samples spans two places.

    The lowest place goes first, since its samples may be all that joins two higher ones.
    """
    losers = np.zeros(len(places), np.bool_)
    for place in np.unique(places[places >= 0])[:-1]:
        top = throughout(links.among(places >= place).groups(), places)
        losers |= (places == place) & (top > place)
        if not ((places > place) & (top > places)).any():
            break
    return losers


def admit(links: Links, claims: Ints, newcomers: Mask, is_open: Mask) -> tuple[Ints, Mask]:
    """The place that each newcomer inherits, if any, and the newcomers to withhold.

    `claims` has the place that each link belongs to, if any. Newcomers may enter only a place that
    `is_open`; one that is bound to another is withheld, and so are the newcomers of its group.
    """
    links = links.among(newcomers)
    touched = look_up(claims, links.codes)
    groups = links.groups()
    top = throughout(groups, touched.max(axis=0))
    torn = ((touched >= 0) & (touched != top)).any(axis=0)
    contested = throughout(groups, torn.astype(np.int8)) > 0
    closed = (top >= 0) & ~is_open[top]
    places = np.where(contested | closed, -1, top)
    withheld = ~contested & closed
    rows = np.flatnonzero(contested)
    places[rows], withheld[rows] = _spread(links.codes[:, rows], claims, is_open.tolist())
    # Whoever is left was cut off by a withheld newcomer, and forms a new group.
    return places, withheld


def _spread(codes: Ints, claims: Ints, is_open: list[bool]) -> tuple[list[int], list[bool]]:
    """Let each place, highest first, spread from link to link until it meets another."""
    links_of = [[link for link in links if link >= 0] for links in codes.T.tolist()]
    members = defaultdict(list)
    for sample, links in enumerate(links_of):
        for link in links:
            members[link].append(sample)
    owners = {link: int(claims[link]) for link in members if claims[link] >= 0}
    places, withheld = [-1] * len(links_of), [False] * len(links_of)
    for place in sorted(set(owners.values()), reverse=True):
        queue = deque(link for link, owner in owners.items() if owner == place)
        while queue:
            for sample in members.pop(queue.popleft()):
                if places[sample] >= 0 or withheld[sample]:
                    continue
                touched = {owners[link] for link in links_of[sample] if link in owners}
                if len(touched) == 1 and is_open[place]:
                    places[sample] = place
                else:
                    withheld[sample] = True
                    if any(is_open[other] for other in touched):
                        continue  # a bridge: without it, its other links join nothing
                unclaimed = [link for link in links_of[sample] if link not in owners]
                owners.update(dict.fromkeys(unclaimed, place))
                queue.extend(unclaimed)
    return places, withheld
