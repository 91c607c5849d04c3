"""Give every sample its place: its own, its group's, or the one that restores the balance."""

import numpy as np

from prep.columns import Ints, Mask, highest, look_up
from prep.graph import throughout
from prep.stages.split.groups.links import Links
from prep.stages.split.model import TRAIN, VAL, Earlier, Placement, Samples, Settings
from prep.stages.split.placing.balance import balance
from prep.stages.split.placing.mend import admit, outranked


def place(samples: Samples, earlier: Earlier, settings: Settings) -> Placement:
    """A pure function of its arguments, which leaves no group and no cluster in two places."""
    links = samples.links.without_clusters(samples.placeholder)
    # Given train is not final, as other splits or the folds may yet be cut from it.
    fixed = np.where(settings.pooled(samples.given) > TRAIN, settings.place(samples.given), earlier.places)
    # One more place, which is closed, stands for being withheld. -1 finds it too.
    is_open = np.append(settings.open_places(samples.given), False)

    losers = outranked(links, fixed)
    claims = _claims(links, fixed, losers, earlier.claims, is_open)
    inherited, refused = admit(links, claims, fixed < 0, is_open)
    places, leaks = np.maximum(fixed, inherited), losers | refused

    groups = links.apart(leaks).groups()
    hinted = throughout(groups, np.where(is_open[earlier.hints], earlier.hints, -1))
    places = np.where((places < 0) & ~leaks, hinted, places)
    keep = settings.on_leak == "keep"
    if keep:
        places = np.where(refused, _refuge(links, places, is_open, settings), places)
        # Leaks that lie in different splits are dealt apart, lest one pull the other after it.
        sides = groups.astype(np.int64) * len(is_open) + np.maximum(settings.split_of(places), TRAIN)
        groups = np.unique(sides, return_inverse=True)[1]
    places = _fill(samples, groups, places, leaks, settings)
    places, strays = _gather_placeholders(samples, places, leaks, fixed >= 0, is_open)
    leaks |= strays
    groups = links.groups() if keep else groups
    return Placement(samples, settings, places, leaks, leaks & (not keep), groups)


def _claims(links: Links, places: Ints, losers: Mask, remembered: Ints, is_open: Mask) -> Ints:
    """The place that each link belongs to."""
    claims = np.full(links.count, -1)
    # The source alone says who is in its held-out splits, so an id that has left one is free again.
    claims[: len(remembered)] = np.where(is_open[remembered], remembered, -1)
    # A link whose samples are all withheld admits nobody.
    claims[links.highest(np.where(losers, places, -1)) >= 0] = len(is_open) - 1
    standing = links.highest(np.where(losers, -1, places))
    return np.where(standing >= 0, standing, claims)


def _refuge(links: Links, places: Ints, is_open: Mask, settings: Settings) -> Ints:
    """Where a leaking newcomer is kept: beside its kin in train, or else in another open place."""
    in_train, anywhere = (
        look_up(links.highest(np.where(among, places, -1)), links.codes).max(axis=0)
        for among in (places < settings.train_places, is_open[places])
    )
    return np.asarray(np.where(in_train >= 0, in_train, anywhere))


def _fill(samples: Samples, groups: Ints, places: Ints, leaks: Mask, settings: Settings) -> Ints:
    """Balance the free groups over the splits, and then those of train over the folds."""
    takes_part = ~leaks | (settings.on_leak == "keep")
    # Copies of a placeholder may yet be withheld, so no split must count on them.
    rows = np.flatnonzero(samples.kept & takes_part & ~samples.placeholder)
    split_seed, fold_seed = np.random.SeedSequence(settings.seed).spawn(2)
    bound = np.where(leaks & (places < 0), TRAIN, settings.split_of(places))
    shares = settings.shares(samples.given)
    splits = balance(groups[rows], samples.classes[rows], shares, split_seed, bound[rows])
    if settings.folds:
        splits[_needed_by_folds(groups[rows], splits, bound[rows] < 0, settings.folds)] = TRAIN
    chosen = np.full(len(places), -1)
    chosen[rows] = settings.place(splits)
    if settings.folds:
        rows = rows[splits == TRAIN]
        folds = settings.fold_of(places[rows])
        chosen[rows] = balance(groups[rows], samples.classes[rows], [1] * settings.folds, fold_seed, folds)
    # Dropped copies and placeholders follow their group. One that has nothing else takes the first place.
    chosen[samples.kept & takes_part & (chosen < 0)] = settings.asked_places(samples.given).argmax()
    return np.where((places < 0) & takes_part, throughout(groups, chosen), places)


def _needed_by_folds(groups: Ints, splits: Ints, free: Mask, folds: int) -> Mask:
    """The samples that test gives back so that each fold has a group: its smallest groups, but never all."""
    lacking = max(folds - len(np.unique(groups[splits == TRAIN])), 0)
    spare, sizes = np.unique(groups[free & (splits > VAL)], return_counts=True)
    return np.isin(groups, spare[np.argsort(sizes, kind="stable")][:-1][:lacking])


def _gather_placeholders(
    samples: Samples, places: Ints, leaks: Mask, fixed: Mask, is_open: Mask
) -> tuple[Ints, Mask]:
    """A placeholder joins no groups, yet its kept copies must lie in one place: find those that do not.

    That place is the highest that a copy had already, or else the lowest that one has now.
    """
    copies = samples.placeholder & samples.kept & ~leaks
    clusters = np.where(copies, samples.links.codes[-1], -1)

    def top(values: Ints) -> Ints:
        return look_up(highest(clusters, values, samples.links.count), clusters)

    ceiling = places.max(initial=TRAIN)
    before = top(np.where(fixed, places, -1))
    home = np.where(before >= 0, before, ceiling - top(ceiling - places))
    # A new copy with no declared id is tied to nothing else.
    loose = copies & ~fixed & ~samples.links.has_id
    places = np.where(loose & is_open[home.clip(-1, len(is_open) - 1)], home, places)
    return places, copies & (places != home)
