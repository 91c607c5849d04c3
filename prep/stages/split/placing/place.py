"""Give every sample its place: its own, its group's, or the one that restores the balance."""

import numpy as np

from prep.columns import Floats, Ints, Mask, highest, look_up
from prep.graph import throughout
from prep.stages.split.groups.links import Links
from prep.stages.split.model import PLACE, TRAIN, VAL, Earlier, Placement, Samples, Settings
from prep.stages.split.placing.balance import balance
from prep.stages.split.placing.mend import admit, outranked


def place(samples: Samples, earlier: Earlier, settings: Settings) -> Placement:
    """A pure function of its arguments, which leaves no group and no cluster in two places."""
    links = samples.links.without_clusters(samples.placeholder)
    # Given train is not final, as other splits or the folds may yet be cut from it.
    assigned = samples.assigned(settings)
    fixed = np.where(assigned > TRAIN, settings.place(assigned), earlier.places)
    # One more place, which is closed, stands for being withheld. -1 finds it too.
    is_open = np.append(settings.open_places(samples.given), False)

    losers = outranked(links, fixed)
    claims = _claims(links, fixed, losers, earlier.claims, is_open)
    inherited, refused = admit(links, claims, fixed < 0, is_open)
    places, leaks = np.maximum(fixed, inherited), losers | refused
    if settings.puts_train:
        leaks |= _cut_from_train(samples, links, (places < 0) & ~leaks)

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
    if samples.placeholder.any():
        places, strays = _gather_placeholders(samples, places, leaks, fixed >= 0, is_open)
        leaks |= strays
    if settings.puts_train:  # a newcomer's group may have led it to the wrong side
        misled = (
            (fixed < 0) & (places >= 0) & ((settings.split_of(places) == TRAIN) != (samples.put == TRAIN))
        )
        places, leaks = np.where(misled, -1, places), leaks | misled
    groups = links.groups() if keep else groups
    withheld = leaks & (not keep)
    late = (earlier.places < 0) & (places >= 0) & settings.among(settings.frozen)[settings.split_of(places)]
    return Placement(samples, settings, places, leaks, withheld, groups, late)


def _cut_from_train(samples: Samples, links: Links, free: Mask) -> Mask:
    """The `free` samples that are put in train although their group has others, which are to be held out."""
    is_put = samples.put == TRAIN
    has_others = throughout(links.among(free).groups(), (free & samples.kept & ~is_put).astype(np.int8)) > 0
    return np.asarray(free & is_put & has_others)


def _claims(links: Links, places: Ints, losers: Mask, remembered: Ints, is_open: Mask) -> Ints:
    """The place that each link belongs to."""
    claims = np.full(links.count, -1, PLACE)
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
    dealt = samples.kept & takes_part & ~samples.placeholder
    split_seed, fold_seed = np.random.SeedSequence(settings.seed).spawn(2)
    bound = np.where((leaks | (samples.put == TRAIN)) & (places < 0), TRAIN, settings.split_of(places))
    shares = settings.thawed_shares(samples.given)

    def deal(among: Mask, shares: Floats, seed: np.random.SeedSequence, placed: Ints) -> Ints:
        values = [*(one.values for one in samples.balanced), *samples.amounts]
        return balance(np.where(among, groups, -1), samples.classes, shares, seed, placed, values)

    splits = deal(dealt, shares, split_seed, bound)
    if settings.folds and shares[TRAIN]:
        splits[dealt & _needed_by_folds(groups, splits, bound < 0, settings.folds)] = TRAIN
    chosen = settings.place(splits)
    if settings.folds:
        folds = deal(splits == TRAIN, np.ones(settings.folds), fold_seed, settings.fold_of(places))
        chosen = settings.place(splits, folds)
    # Dropped copies and placeholders follow their group. One that has nothing else takes the first place.
    loose = samples.kept & takes_part & (chosen < 0)
    chosen[loose] = settings.place(np.where(samples.put[loose] == TRAIN, TRAIN, (shares > 0).argmax()))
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
