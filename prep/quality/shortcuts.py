"""Whether the files give the label away, as when every healthy X-ray is a PNG and every sick one a JPEG.

For each class and trait, a rule is learnt: the values that are commoner in the class than outside it. It is
then tried on groups that it was not learnt from, so a size that only one image or video has proves nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array, csr_array

from prep.columns import Floats, Ints, as_ints, numbered, whole
from prep.wording import counted, some

_FOLDS = 5
_FEWEST = 8
"""Images in a class, and outside it."""
_STRONG, _CLEAR, _MANY = 0.8, 0.5, 0.2
"""A rule's gain is the share of its class that it finds, less the share of other images that it takes for
one. A strong gain counts in any class. A clear one counts if many classes have it, as among a thousand
ordinary classes a few do: towers are photographed upright."""
_CHANCE = 1e-4
_MOST_RANGES, _FEWEST_IN_A_RANGE = 16, 10


@dataclass(frozen=True)
class Tell:
    """What gives one class away."""

    name: str
    value: str
    """In words, such as `PNG` or `300x300`."""
    inside: float
    """The share of the class that the rule found, in groups that it had not seen."""
    outside: float
    """The share of the other images that it took for this class."""


@dataclass(frozen=True)
class Shortcut:
    trait: str
    """`size`, `format` or `colour mode`."""
    classes: list[Tell]
    """The clearest first."""

    def sentence(self) -> str:
        examples = some(
            f"{tell.name} is {tell.value} ({tell.inside:.0%} of its images, {tell.outside:.0%} of others)"
            for tell in self.classes
        )
        return (
            f"The originals' {self.trait} is a shortcut to {counted(len(self.classes), 'class', 'classes')}: "
            f"{examples}. A model may learn that in place of the subject, and still score well."
        )


@dataclass(frozen=True)
class _Trait:
    codes: Ints
    """For each row, or -1 if unknown."""
    words: Callable[[Ints], str]
    """For some codes, the commonest first."""


def find_shortcuts(labels: pa.Array | pa.ChunkedArray, originals: pa.Table, groups: Ints) -> list[Shortcut]:
    """For each labelled image: its list of class names, its group, and the columns `width`, `height`,
    `format`, `coding` and `mode` of its original. The last three are words, or null if unknown."""
    lists = whole(labels)
    ids, names = numbered(lists.flatten())
    if not len(names):
        return []
    owners = pc.list_parent_indices(lists).to_numpy()
    members = csr_array((np.ones(len(ids), bool), (owners, ids)), (len(lists), len(names))).astype(np.int64)
    folds = np.unique(groups, return_inverse=True)[1] % _FOLDS
    width, height = (as_ints(originals[side]).astype(np.int64) for side in ("width", "height"))
    ways = {
        "size": [
            _sizes(width, height),
            _ranges(np.sqrt(width * height), "about {:.0f} to {:.0f} pixels a side"),
            _ranges(width / height, "{:.2f} to {:.2f} times as wide as high"),
        ],
        "format": [_named(originals["format"]), _named(originals["coding"])],
        "colour mode": [_named(originals["mode"])],
    }
    found = []
    for name, traits in ways.items():
        tells = (tell for trait in traits for tell in _tells(trait, members, folds, names.to_pylist()))
        if classes := _clearest(list(tells)):
            found.append(Shortcut(name, classes))
    return found


def _named(column: pa.ChunkedArray) -> _Trait:
    codes, names = numbered(column)
    return _Trait(codes, lambda chosen: _either(names.take(chosen).to_pylist()))


def _sizes(width: Ints, height: Ints) -> _Trait:
    sizes, codes = np.unique(width << 32 | height, return_inverse=True)
    return _Trait(codes, lambda chosen: _either([f"{s >> 32}x{s & 0xFFFFFFFF}" for s in sizes[chosen]]))


def _ranges(values: Floats, form: str) -> _Trait:
    """Quantiles, which show large against small where no two sizes are equal."""
    count = np.clip(len(values) // _FEWEST_IN_A_RANGE, 2, _MOST_RANGES)
    codes = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lowest, codes, values)
    np.maximum.at(highest, codes, values)

    def words(chosen: Ints) -> str:
        runs = np.split(ordered := np.sort(chosen), np.flatnonzero(np.diff(ordered) > 1) + 1)
        return _either([form.format(lowest[run[0]], highest[run[-1]]) for run in runs])

    return _Trait(codes, words)


def _either(values: Sequence[str]) -> str:
    return " or ".join([*values[:2], f"{len(values) - 2} others"] if len(values) > 3 else values)


def _tells(trait: _Trait, members: csr_array, folds: Ints, names: Sequence[str]) -> Iterator[Tell]:
    rows = np.flatnonzero(trait.codes >= 0)
    codes, folds, members = trait.codes[rows], folds[rows], members[rows]
    if not len(rows) or codes.min() == codes.max():
        return
    pairs = coo_array(members)
    # A cell is a value and a class that occur together.
    cells, cell_of = np.unique(
        codes[pairs.row].astype(np.int64) * len(names) + pairs.col, return_inverse=True
    )
    value, of_class = np.divmod(cells, len(names))

    def by_class(weights: Floats | Ints) -> Floats:
        return np.bincount(of_class, weights, len(names)).astype(np.float64)

    def counts(chosen: np.ndarray) -> tuple[Ints, Ints, int]:
        """For each cell, the chosen rows with its value inside and outside its class; and all chosen rows."""
        inside = np.bincount(cell_of[chosen[pairs.row]], minlength=len(cells))
        return (
            inside,
            np.bincount(codes[chosen], minlength=codes.max() + 1)[value] - inside,
            int(chosen.sum()),
        )

    def rule(inside: Ints, outside: Ints, total: int) -> np.ndarray:
        size = by_class(inside)[of_class]
        return np.asarray(inside * (total - size) > outside * size)

    found, mistaken = np.zeros((2, len(names)))
    for fold in range(_FOLDS):
        learnt, (inside, outside, _) = rule(*counts(folds != fold)), counts(folds == fold)
        found += by_class(inside * learnt)
        mistaken += by_class(outside * learnt)
    everything = counts(folds >= 0)
    sizes = by_class(everything[0])
    rest = len(rows) - sizes
    hits, errors = found / np.maximum(sizes, 1), mistaken / np.maximum(rest, 1)
    overall = (found + mistaken) / len(rows)
    evidence = sizes * _divergence(hits, overall) + rest * _divergence(errors, overall)
    testable = np.minimum(sizes, rest) >= _FEWEST
    gain = np.where(testable & (evidence > np.log(len(names) / _CHANCE)), hits - errors, 0)
    least = _CLEAR if (gain >= _CLEAR).sum() >= _MANY * testable.sum() else _STRONG
    final = rule(*everything)
    for number in np.flatnonzero(gain >= least).tolist():
        own = np.flatnonzero(final & (of_class == number))
        words = trait.words(value[own[np.argsort(-everything[0][own], kind="stable")]])
        yield Tell(names[number], words, float(hits[number]), float(errors[number]))


def _divergence(share: Floats, expected: Floats) -> Floats:
    """Kullback and Leibler's. Chance gives n images such a share less often than exp(-n times this)."""
    p, q = (np.clip(values, 1e-12, 1 - 1e-12) for values in (share, expected))
    divergence: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return divergence


def _clearest(tells: Sequence[Tell]) -> list[Tell]:
    """One for each class. Of those that are about as good, the first is the plainest to read."""
    best: dict[str, Tell] = {}
    for tell in sorted(tells, key=lambda tell: round(tell.outside - tell.inside, 1)):
        best.setdefault(tell.name, tell)
    return list(best.values())
