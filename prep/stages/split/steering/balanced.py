"""`--balance-by`: columns whose values are spread over the splits as the classes are."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from prep.columns import Ints, Mask, as_mask, numbered, ranges_of
from prep.conditions import Named, named, values_of
from prep.errors import PrepError, UsageError
from prep.options.conditions import NUMBER
from prep.sources.annotations.tables.numbers import judge
from prep.stages.split.model import Balanced, Placement, Samples, Settings
from prep.stages.split.placing.sums import spread, sum_by_group, sum_by_part
from prep.vocabulary import MISSING
from prep.wording import counted
from prep.workspace.pieces import Rows

FLAG, BLANK = "--balance-by", "(blank)"
_MOST_UNRANGED = 10
_CELLS_JUDGED = 10_000

log = logging.getLogger(__name__)


def read_balanced(table: Rows, samples: Samples, settings: Settings) -> tuple[Balanced, ...]:
    """`table` has the columns that `--balance-by` names."""
    kept, given = samples.kept, samples.given
    columns = dict.fromkeys(named(name, table.column_names, FLAG) for name in settings.balance_by)
    if columns and settings.asked_places(given).sum() < 2:
        raise UsageError(
            f"{FLAG} has nothing to steer, as no samples are divided between splits; give {FLAG} none, or "
            "--resplit to divide those that the source has split."
        )
    found = tuple(balanced_values(table.select(column.stored), column, kept) for column in columns)
    for one in found if kept.any() else ():
        _refuse_unbalanceable(one, np.where(kept, samples.links.groups(), -1))
    return found


def balanced_values(table: pa.Table, column: Named, kept: Mask) -> Balanced:
    """Many numbers or dates count by their quantile, and a blank is a value like any other."""
    rows, cells = values_of(table, column)
    said = kept[rows] & ~as_mask(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING, cells.type)))
    rows, cells = rows[said], cells.filter(said)
    codes, names = numbered(_ranged(column.name, cells))
    blank = np.flatnonzero(kept & (np.bincount(rows, minlength=len(kept)) == 0))
    at = np.append(rows, blank), np.append(codes, np.full(len(blank), len(names)))
    values = csr_array((np.ones(len(at[0]), np.bool_), at), (len(kept), len(names) + 1))
    return Balanced(column.name, values, pa.concat_arrays([names, pa.array([BLANK], names.type)]))


def _ranged(name: str, cells: pa.Array) -> pa.Array:
    codes, distinct = numbered(cells)
    plain = pc.replace_substring_regex(distinct, r"^(\d{4})-(\d\d)-(\d\d)(?:[T ].*)?$", r"\1\2\3")
    if len(distinct) <= _MOST_UNRANGED or judge(name, [plain[:_CELLS_JUDGED]]) == "class":
        return cells
    # Only the order counts, so a unit after the number does no harm.
    found = pc.extract_regex(pc.replace_substring_regex(plain, r"^([-+]?\d+),", r"\1."), f"^(?P<n>{NUMBER})")
    ranges = ranges_of(pc.struct_field(found, "n").cast(pa.float64()).take(codes))
    return pc.coalesce(pc.binary_join(ranges, "").cast(cells.type), cells)


def _refuse_unbalanceable(column: Balanced, groups: Ints) -> None:
    sizes = column.values.sum(axis=0)[:-1]
    if not sizes.any():
        raise UsageError(f"{FLAG}: every image's {column.name} is blank; name another column, or none.")
    holders = spread(sum_by_group([column.values], groups, len(groups)))
    if len(sizes) > 1 and 2 * sizes[holders[:-1] == 1].sum() > sizes.sum():
        raise UsageError(
            f"{FLAG}: {column.name} has {len(sizes):,} values, and most images have one that no other group "
            "has, so it cannot be spread over the splits; an id belongs in --group-by."
        )


def check_new_columns(placement: Placement, bound: Mask, before: Collection[str]) -> None:
    """A column that is new to the settings cannot steer the samples that were `bound` to their places."""
    now, stays = placement.settings.balance_by, placement.stays
    if not (new := [name for name in now if name not in before]):
        return
    if not (placed := int((bound & stays).sum())):
        return
    cause = f"{FLAG} {new[0]} cannot move the {counted(placed, 'sample')} placed earlier"
    if placed == stays.sum():
        raise PrepError(f"{cause}, and there are no others; give --resplit to start over with it.")
    log.warning("%s, so only the new ones make up for them; --resplit would start over.", cause)


@dataclass(frozen=True)
class Balance:
    """How one column came out."""

    values: int
    worst: str
    """The value whose share differs most between the splits that were dealt."""
    shares: dict[str, float]
    """Of each split's samples, those with that value."""

    def line(self, column: str) -> str:
        shares = ", ".join(f"{share:.1%} of {split}" for split, share in self.shares.items())
        return f"  {column} has {counted(self.values, 'value')}; the least even, {self.worst}, is {shares}"


def balances(placement: Placement, dealt: Ints) -> Iterator[tuple[str, Balance]]:
    settings = placement.settings
    splits = settings.split_of(placement.served)
    sizes = np.bincount(splits[splits >= 0], minlength=len(settings.splits))
    filled = np.flatnonzero(sizes)
    compared = both if len(both := np.intersect1d(dealt, filled)) > 1 else filled
    for column in placement.samples.balanced if len(filled) else ():
        shares = sum_by_part(column.values, splits, len(sizes)) / np.maximum(sizes, 1)[:, None]
        present = np.flatnonzero(shares.any(axis=0))
        worst = present[np.ptp(shares[compared], axis=0)[present].argmax()]
        by_split = {settings.splits[split]: float(shares[split, worst]) for split in filled}
        yield column.name, Balance(len(present), column.names[worst].as_py(), by_split)
