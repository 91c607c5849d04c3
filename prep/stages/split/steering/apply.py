"""The steering options applied to samples, the same for a workspace and for a table."""

from dataclasses import replace

import numpy as np

from prep.columns import Ints
from prep.conditions import columns_for, named
from prep.stages.split.model import Samples, Settings
from prep.stages.split.steering.balanced import FLAG, read_balanced
from prep.stages.split.steering.frozen import refuse_unknown_splits
from prep.stages.split.steering.put import read_puts, refuse_misfits
from prep.workspace.pieces import Rows


def steering_columns(available: list[str], settings: Settings) -> list[str]:
    """Those of resize's table that `steered` reads."""
    balanced = [name for spelling in settings.balance_by for name in named(spelling, available, FLAG).stored]
    return list(dict.fromkeys([*columns_for([one.condition for one in settings.puts], available), *balanced]))


def steered(table: Rows, samples: Samples, settings: Settings, placed: Ints) -> tuple[Samples, Settings]:
    """`placed` has the places in which earlier runs left samples."""
    put = read_puts(table, samples.given, samples.active, settings)
    refuse_misfits(put, samples.given, samples.kept, settings)
    balanced = read_balanced(table, samples, settings)
    filled = [settings.splits[split] for split in settings.split_of(np.unique(placed[placed >= 0]))]
    frozen = tuple(name for name in settings.freeze if name in filled)
    settings = replace(settings, frozen=frozen, balance_by=tuple(column.name for column in balanced))
    refuse_unknown_splits(samples.given[samples.active], settings)
    return replace(samples, put=put, balanced=balanced), settings
