"""A path that is stored and also in SRC must be the same file, as it is when a command is run again."""

from collections.abc import Generator
from contextlib import closing

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, position_in
from prep.errors import PrepError
from prep.images import Undecodable
from prep.progress import progress
from prep.sources.entries import DamagedMember, ReadAhead, digest_of
from prep.sources.stores.cells import entries
from prep.spill import cells_at
from prep.stages.resize.receipts import Receipts
from prep.wording import some

_EXCLUDED = "matched by --"
_AT_ONCE, _SHOWN = 1024, 4


def who_stays(old: pa.Table, new: pa.Table, receipts: Receipts) -> tuple[Mask, Mask]:
    """Which of the `old` rows, and which of the `new`: one for each path.

    SRC has the last word on a file that it gives again or excludes. One that it merely has no label or mask
    for stays as it is stored. So does the stored namesake of another file that SRC leaves out.
    """
    twins = position_in(new["path"], old["path"])
    both = np.flatnonzero(twins >= 0)
    stored = old["digest"].take(twins[both])
    is_included = as_mask(new["left_out"].is_null())
    is_excluded = as_mask(pc.match_substring(new["left_out"], _EXCLUDED))
    asked = as_mask(stored.is_valid()) & (is_included | is_excluded)[both]
    known = receipts.look_up(new["version"].take(both))["digest"]
    same = as_mask(pc.equal(known, stored))
    unread = np.flatnonzero(asked & as_mask(known.is_null()))
    clashes = [*both[asked & ~same & as_mask(known.is_valid()) & is_included[both]][:_SHOWN]]
    with closing(digests_of(new, both[unread])) as digests:
        for at, digest in zip(unread, digests, strict=True):
            same[at] = digest == stored[at].as_py()
            clashes += [both[at]] * bool(not same[at] and is_included[both[at]])
            if len(clashes) >= _SHOWN:
                break
    if clashes:
        paths = cells_at(new["path"], clashes).to_pylist()
        raise PrepError(
            f"Other images are already stored as {some(paths)}, and with "
            "--append the stored ones stay; give the new files other names, or leave them out with "
            "--exclude. To replace stored images, give --no-append and a source that has all the images."
        )
    replaces = asked & same | as_mask(stored.is_null())
    old_stay, new_stay = np.ones(len(old), np.bool_), np.ones(len(new), np.bool_)
    old_stay[twins[both[replaces]]] = new_stay[both[~replaces]] = False
    return old_stay, new_stay


def digests_of(rows: pa.Table, chosen: Ints) -> Generator[bytes | None, None, None]:
    """Read the `chosen` rows' files. None for one that cannot be read."""
    with progress("compare", len(chosen), "files") as advance:
        for start in range(0, len(chosen), _AT_ONCE):
            numbers = chosen[start : start + _AT_ONCE]
            files = list(filter(None, entries(cells_at(rows["source"], numbers))))
            with closing(ReadAhead(files)) as reader:
                for file in files:
                    try:
                        yield None if file.dangling else digest_of(reader.picture(file))
                    except (DamagedMember, Undecodable):
                        yield None
            advance(len(files))
