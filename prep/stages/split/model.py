"""What the split stage works on and what it arrives at, as arrays with one entry per row."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from prep.columns import Floats, Ints, Mask, split_codes, split_names
from prep.options.split import SplitOptions
from prep.options.splits import Put, read_ratios
from prep.splits import SPLITS, in_order, with_the_usual
from prep.stages.split.groups.ids import Grouping, Ids
from prep.stages.split.groups.links import Links

TRAIN, VAL = range(2)
"""As numbers: their positions in `Settings.splits`. Test is the last, after any of the user's own."""

PLACE = np.int16
"""The type of an array with a split or a place for each row."""

NOTABLE_MISS = 0.02
"""A split this far from its share of the samples does not meet the ratios."""

_DEFAULT_RATIOS = dict(zip(SPLITS, (0.8, 0.1, 0.1), strict=True))
_DEFAULT_CARVE = dict(zip(SPLITS, (0.9, 0.1, 0.0), strict=True))
_UNRECORDED = ("is_first", "named", "puts", "frozen")
_RECORDED_IF_GIVEN = ("put_splits", "freeze", "balance_by")


@dataclass(frozen=True)
class Settings:
    """The options that shape the result."""

    ratios: Mapping[str, float] | None = None
    """Of the usual splits, and of any others that `--ratios` names."""
    group_by: tuple[str, ...] = ()
    group_pattern: str | None = None
    folds: int | None = None
    seed: int = 0
    on_leak: Literal["withhold", "keep"] | None = None
    ignore_given: bool = False
    splits: tuple[str, ...] = SPLITS
    """The usual ones, and the others that the ratios or the source name, in order."""
    is_first: bool = True
    """Whether no earlier placements bind this run."""
    named: tuple[str, ...] = ()
    """The splits that `--ratios` speaks of, unless an earlier run went by the same ratios."""
    puts: tuple[Put, ...] = ()
    """Never recorded, since the settings are published and a condition may name a person."""
    put_splits: tuple[str, ...] = ()
    freeze: tuple[str, ...] = ()
    frozen: tuple[str, ...] = ()
    """Those of `freeze` that earlier runs have filled."""
    balance_by: tuple[str, ...] = ()

    @classmethod
    def of(cls, options: SplitOptions) -> "Settings":
        asked = {} if options.ratios is None else read_ratios(options.ratios)
        put_splits = tuple(in_order({one.split for one in options.puts}))
        return cls(
            ratios={name: asked.get(name, 0.0) for name in with_the_usual(asked)} if asked else None,
            group_by=tuple(sorted(set(options.group_by))),
            group_pattern=options.group_pattern,
            folds=options.folds,
            seed=options.seed,
            on_leak=options.on_leak,
            ignore_given=options.resplit,
            splits=with_the_usual([*asked, *put_splits]),
            named=tuple(asked),
            puts=options.puts,
            put_splits=put_splits,
            freeze=tuple(in_order(options.frozen)),
            balance_by=tuple(dict.fromkeys(options.balance_by)),
        )

    @classmethod
    def of_groups(cls, grouping: Grouping, splits: tuple[str, ...] = SPLITS) -> "Settings":
        """For reading given splits as they are."""
        return cls(group_by=tuple(grouping.group_by), group_pattern=grouping.group_pattern, splits=splits)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Settings":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in values.items()}
        if isinstance(fields["ratios"], tuple):
            fields["ratios"] = dict(zip(SPLITS, fields["ratios"], strict=True))
        return cls(**fields, is_first=False)

    def to_json(self) -> dict[str, Any]:
        """The usual splits go unnamed, since their ratios are part of a dataset's id in that form."""
        values = {k: v for k, v in dataclasses.asdict(self).items() if k not in _UNRECORDED}
        values = {k: v for k, v in values.items() if v or k not in _RECORDED_IF_GIVEN}
        if self.ratios and tuple(self.ratios) == SPLITS:
            values["ratios"] = tuple(self.ratios.values())
        if self.splits == SPLITS:
            del values["splits"]
        return {k: list(v) if isinstance(v, tuple) else v for k, v in values.items()}

    def including(self, splits: Iterable[str]) -> "Settings":
        return dataclasses.replace(self, splits=with_the_usual([*self.splits, *splits]))

    @property
    def test(self) -> int:
        return len(self.splits) - 1

    @property
    def predicts(self) -> bool:
        """Whether all is to be one set to predict on."""
        return self.ratios is not None and not self.ratios[self.splits[TRAIN]]

    @property
    def puts_train(self) -> bool:
        return self.splits[TRAIN] in self.put_splits

    def among(self, names: Collection[str]) -> Mask:
        """Whether each split is one of these."""
        return np.array([name in names for name in self.splits])

    def codes(self, names: pa.Array | pa.ChunkedArray) -> Ints:
        """Splits as numbers."""
        return split_codes(names, self.splits).astype(PLACE)

    def by_split(self, ratios: Mapping[str, float]) -> Floats:
        return np.array([ratios.get(name, 0.0) for name in self.splits])

    def shares(self, given: Ints) -> Floats:
        """How the samples that are neither held out by the source nor put anywhere are to be divided."""
        has_given = (given >= 0).any()
        shares = self.by_split(self.ratios or (_DEFAULT_CARVE if has_given else _DEFAULT_RATIOS))
        if self.folds:
            shares[TRAIN], shares[VAL] = 1 - shares[VAL + 1 :].sum(), 0.0
        if not has_given and not self.put_splits:
            return shares
        is_put = self.among(self.put_splits)
        if self.ratios is None:  # the others keep their tenth
            shares[TRAIN] += shares[is_put].sum()
        shares[is_put] = shares[given[given > TRAIN]] = 0.0
        return shares / float(shares.sum()) if shares.any() else self.by_split({self.splits[TRAIN]: 1.0})

    def thawed_shares(self, given: Ints) -> Floats:
        """The same among the splits that are not frozen, unless all are."""
        shares = self.shares(given)
        thawed = np.where(self.among(self.frozen), 0.0, shares)
        return thawed / float(thawed.sum()) if self.frozen and thawed.any() else shares

    def asked_places(self, given: Ints) -> Mask:
        """Whether each place has a share."""
        return self.shares(given)[self._splits_of_places] > 0

    def sides(self, given: Ints, wanted: Mask) -> Ints:
        """As `refuse_undeclared` takes them: 0 where a sample has a choice, else its split plus 1."""
        splits, is_dealt = self.pooled(given), self.asked_places(given).sum() > 1 or bool(self.put_splits)
        return np.where(wanted, np.where(is_dealt & (splits == TRAIN), 0, splits + 1), -1)

    def open_places(self, given: Ints) -> Mask:
        """Whether each place takes newcomers. Beside given splits, only those that are cut from train do."""
        splits = self._splits_of_places
        is_open = (self.asked_places(given) | (given < 0).all()) & ~self.among(self.put_splits)[splits]
        return np.asarray(is_open | (splits == TRAIN))

    @property
    def _splits_of_places(self) -> Ints:
        return self.split_of(np.arange(len(self.place_names)))

    def pooled(self, given: Ints) -> Ints:
        """The given splits, with train for all that is free to be dealt."""
        return np.where(given > (VAL if self.folds else TRAIN), given, TRAIN)

    @property
    def train_places(self) -> int:
        """Places are the folds of train (or train whole), and then the other splits."""
        return self.folds or 1

    @property
    def place_names(self) -> list[str]:
        train = [f"fold {i}" for i in range(self.folds)] if self.folds else [self.splits[TRAIN]]
        return [*train, *self.splits[VAL:]]

    def place(self, splits: Ints, folds: Ints | int = 0) -> Ints:
        held_out = splits + (self.train_places - 1)
        return np.select([splits > TRAIN, splits == TRAIN], [held_out, np.maximum(folds, 0)], -1).astype(
            PLACE
        )

    def split_of(self, places: Ints) -> Ints:
        return np.where(places < 0, -1, np.maximum(places - (self.train_places - 1), TRAIN))

    def fold_of(self, places: Ints) -> Ints:
        return np.where(places < (self.folds or 0), places, -1)

    def columns(self, places: Ints) -> dict[str, pa.Array]:
        """Places as they are stored."""
        folds = self.fold_of(places)
        splits = split_names(self.split_of(places), self.splits)
        return {"split": splits, "fold": pa.array(folds, pa.int32(), folds < 0)}


@dataclass(frozen=True)
class Balanced:
    """A column of `--balance-by`."""

    name: str
    values: csr_array
    """Samples by values."""
    names: pa.Array
    """Of the values. The last is the blank."""


@dataclass(frozen=True)
class Samples:
    kept: Mask
    """The rows to be split."""
    active: Mask
    """Those and their dropped copies, which still link groups."""
    classes: csr_array
    class_names: list[str]
    ids: list[Ids]
    links: Links
    placeholder: Mask
    given: Ints
    """The split that the source gives each row."""
    put: Ints
    """The split that `--put` gives it instead."""
    has_ranges: bool = False
    """Whether some of the classes are quantiles of a number."""
    balanced: tuple[Balanced, ...] = ()
    amounts: tuple[csr_array, ...] = ()
    """How much each sample has of each class, where a field counts it: the pixels of a mask's ids."""

    def assigned(self, settings: Settings) -> Ints:
        """The split that each row has by the source or by `--put`, with train for those free to be dealt."""
        return np.maximum(settings.pooled(self.given), self.put)


@dataclass(frozen=True)
class Earlier:
    """What earlier runs decided."""

    places: Ints
    """For each row."""
    claims: Ints
    """For each link of a declared id, whether or not any of its images are left."""
    hints: Ints
    """For each row that may be an earlier one changed, that one's place. It binds only a free group."""

    @property
    def bound(self) -> Mask:
        return (self.places >= 0) | (self.hints >= 0)


@dataclass(frozen=True)
class Placement:
    samples: Samples
    settings: Settings
    places: Ints
    """A withheld row has a place only if it had one before, or its declared group has."""
    leaks: Mask
    """The rows that would join two places."""
    withheld: Mask
    """The same, or none of them under `--on-leak keep`."""
    groups: Ints
    late: Mask
    """The newcomers whose place is frozen. They are left out, and their place is not remembered."""

    @property
    def stays(self) -> Mask:
        return self.samples.kept & ~self.withheld & ~self.late

    @property
    def served(self) -> Ints:
        """The places of the rows that stay, and -1 for the others."""
        return np.where(self.stays, self.places, -1)
