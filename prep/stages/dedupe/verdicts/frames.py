"""Frames of a video in which little moves. They pass for copies, but each rightly has a mask of its own."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, numbered
from prep.graph import leaders
from prep.stages.dedupe.matching.rows import Rows


def are_frames(table: Rows, rows: Ints, picture: Ints) -> Mask:
    """For each of these `rows` of resize's table, whether those that share its `picture` are all frames.

    They are if they have one folder and one size, their names differ only in digits, and two of them follow
    each other. A copy under another name or at another size makes them ordinary copies.
    """
    paths = table.where(["path"], np.ones(len(table), bool))[0].cast(pa.large_string())
    parts = pc.extract_regex(paths, r"(?s)^(?P<folder>.*/)?(?P<name>.*)$")
    stems = pc.replace_substring_regex(pc.struct_field(parts, "name"), r"\d+", "0")
    series = numbered(
        pc.binary_join_element_wise(pc.struct_field(parts, "folder"), stems, pa.scalar("", paths.type))
    )[0]
    # The table is in path order, and by length too that is the order of numbers without leading zeros.
    place = np.argsort(np.lexsort((pc.binary_length(paths).to_numpy(), series)))[rows]

    sizes = (side.to_numpy() for side in table.take(["original_width", "original_height"], rows))
    traits, first = np.column_stack([series[rows], *sizes]), leaders(picture, rows)
    mixed = picture[(traits != traits[first]).any(axis=1)]
    order = np.argsort(place)
    follows = (np.diff(place[order]) == 1) & (np.diff(picture[order]) == 0)
    return np.isin(picture, picture[order[1:][follows]]) & ~np.isin(picture, mixed)
