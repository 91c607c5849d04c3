"""A workspace that is read a piece at a time is split as one that is read whole."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.workspace import Workspace, files
from prep.workspace.erased import Erased, write_erased
from prep.workspace.pieces import hashed, position_of
from tests.split.worlds import File, load, patients, result, run, split

FIRST = [
    *patients(20, site="near"),
    *patients(3, first=20, site="far"),
    *(File(f"p{i:03}_none.jpg", f"p{i:03}", content="no image") for i in range(6)),
    File("p003_both.jpg", "p003|P-4", label="a|c"),
    File("p021_visit.jpg", "p021", "near"),
    File("p030_copy.jpg", "p030", "near", content="p020_0.jpg"),
    File("p031_bad.jpg", rejected=True),
]
SECOND = [
    *FIRST[4:],
    replace(FIRST[0], path="p000_moved.jpg", content=FIRST[0].path),
    replace(FIRST[1], content="edited"),
    *(File(f"p{i:03}_bridge.jpg", f"p{i:03}", scene="p015_0.jpg") for i in range(6, 14)),
    *patients(5, first=40),
]


@pytest.mark.parametrize(
    "options", [{"put": "holdout:site=far", "freeze": "test"}, {"group_pattern": r"(p\d+)_", "folds": 3}]
)
def test_every_table_is_the_same(tmp_path, monkeypatch, options):
    def tables(work):
        for month in (FIRST, SECOND):
            run(work, month, on_leak="withhold", **options)
            record = (workspace := Workspace.open(work)).last("split")
            yield {name: workspace.table(record, name=name) for name in record.tables}

    whole = list(tables(tmp_path / "whole"))
    monkeypatch.setattr(files, "BATCH_ROWS", 24)
    assert list(tables(tmp_path / "pieces")) == whole
    assert len(whole[1]["unplaced"])


def test_images_that_an_erased_one_held_together_stay_in_one_group(tmp_path):
    workspace = load(tmp_path, [File(f"{i}.jpg", scene="s" if i < 2 else None) for i in range(9)])
    digests = [digest.hex() for digest in workspace.table(workspace.resized())["digest"].to_pylist()]
    write_erased(workspace, Erased(ties=[digests[1:3], [digests[2], "0" * 32, digests[3]]]))
    split(tmp_path, group_by="none")
    groups = [row["group"] for row in result(workspace).values()]
    assert (len(set(groups[:4])), len(set(groups))) == (1, 6)


_TEXTS = st.lists(st.sampled_from([None, "", "a", "b", "é" * 40]), max_size=6)


@given(_TEXTS, _TEXTS, st.booleans())
def test_hashes_are_found_where_their_texts_are(texts, others, last):
    found = position_of(*(hashed(pa.array(own, pa.string())) for own in (texts, others)), last=last)
    places = ([i for i, other in enumerate(others) if other == text is not None] or [-1] for text in texts)
    assert np.array_equal(found, [own[-last] for own in places])
