"""Guess the window from a few files, so that most deep images are decoded only once.

The guess has no say in the result: whatever it got wrong is prepared again once all traits are known.
"""

from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask
from prep.errors import PrepError
from prep.fields.choice.window import choose_window
from prep.images import Conventions, PixelSettings, Undecodable, has_levels
from prep.sources.containers import STACKS
from prep.sources.entries import DamagedMember, ReadAhead
from prep.sources.stores.cells import entries
from prep.spill import cells_at, pieces
from prep.stages.resize.guard import Job, Quarantine

WORTH_A_GUESS = 256
"""With fewer files, a second go costs less than a guess."""

_MAY_BE_DEEP = r"(?i)\.(png|tiff?|p[fgnp]m)$"
_FILES, _MOST_BYTES, _SECONDS = 16, 64 << 20, 10


def guess_window(rows: pa.Table, waiting: Ints, settings: PixelSettings, fewest: int) -> Conventions:
    """The `waiting` rows of a scan are to be decoded, and `fewest` of them must be candidates."""
    sources = waiting[np.concatenate(list(map(_may_be_deep, pieces(rows))))[waiting]]
    if len(sources) < fewest:
        return Conventions()
    spread = np.unique(np.linspace(0, len(sources) - 1, _FILES, dtype=np.int64))
    chosen = entries(cells_at(rows["source"], sources[spread]))
    found = []
    with closing(Quarantine()) as quarantine, closing(ReadAhead(())) as reader:
        for entry in chosen:
            with suppress(PrepError, DamagedMember, Undecodable, MemoryError):  # The real go reports these.
                if entry and entry.size <= _MOST_BYTES and has_levels(data := reader.picture(entry)):
                    found.append(quarantine.decode(Job(data, (), settings, _SECONDS, None)).traits.levels)
    deep = [levels for levels in found if levels]
    return choose_window(deep, None, 2 * len(deep) * len(sources) < len(chosen) * len(waiting))


def _may_be_deep(rows: pa.Table) -> Mask:
    kinds = pa.array([name for name, stack in STACKS.items() if not stack.sequential])
    in_stacks = pc.is_in(pc.struct_field(rows["source"], "container"), kinds)
    return as_mask(pc.or_(pc.match_substring_regex(rows["path"], _MAY_BE_DEEP), in_stacks))
