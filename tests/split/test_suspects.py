"""Ids that nobody declared stop the split if they would leak, and only then."""

import numpy as np
import pyarrow as pa
import pytest

from prep.errors import UsageError
from prep.stages.split.groups.ids import declared_ids
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.model import Settings

COUNT = 12
PAIRS = [i // 2 for i in range(COUNT)]


def listed(path="{i}.jpg", label="a", **columns):
    def filled(template):
        return [template.format(i=i, pair=pair, half=i % 2) for i, pair in enumerate(PAIRS)]

    table = {"path": filled(path), "labels": [[name] for name in filled(label)]}
    return pa.table(table | {f"column:{name}": filled(cells) for name, cells in columns.items()})


def remedy(table, sides=(0,) * COUNT):
    try:
        refuse_undeclared(table, Settings(), [], np.array(sides))
    except UsageError as error:
        return error.add
    return None


@pytest.mark.parametrize("name", ["case_id", "StudyInstanceUID", "group", "MRN", "individual_id", "slideID"])
def test_columns_of_ids(name):
    assert remedy(listed(**{name: "C{pair}"})) == ("--group-by", name)


@pytest.mark.parametrize(
    "table",
    [
        listed(group="control"),
        listed(camera_id="{half}"),
        listed(class_id="{pair}"),
        listed(label="{pair}", breed_id="b{pair}"),
        listed(case_id="{i}"),
        listed("person_{pair}/{i}.jpg", label="person_{pair}"),
        listed("staircase{half}/{i}.jpg"),
        listed("frame_{i}.jpg"),
    ],
)
def test_other_repeats_are_no_groups(table):
    assert remedy(table) is None


@pytest.mark.parametrize(
    "path",
    [
        "x/Patient_00{pair}/slice{half}.jpg",
        "person{pair}_virus_{i}.jpeg",
        "sub-0{pair}/{half}.png",
        "k{pair}_frame{half}.jpg",
    ],
)
def test_ids_in_paths_come_with_the_pattern_that_finds_them(path):
    flag, pattern = remedy(table := listed(path))
    (ids,) = declared_ids(table, Settings(group_pattern=pattern), np.ones(COUNT, bool))
    assert (flag, ids.codes[0].tolist()) == ("--group-pattern", PAIRS)


def test_ids_that_each_lie_in_one_given_split_cannot_leak():
    table = listed(patient="{pair}")
    assert remedy(table, [1] * 6 + [2] * 6) is None
    assert remedy(table, [1] * 7 + [2] * 5)


def test_na_among_numbered_ids_is_no_group():
    table = pa.table({"column:who": ["1", "NA", "nan", "NA"], "column:name": ["Li", "Na", "Li", "Na"]})
    numbers, names = declared_ids(table, Settings(group_by=("who", "name")), np.ones(4, bool))
    assert (numbers.present.sum(), names.present.sum()) == (1, 4)
