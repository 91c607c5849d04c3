"""A stage's table, written and read in pieces."""

from itertools import pairwise

import pyarrow as pa
import pytest

from prep.errors import PrepError
from prep.workspace import Workspace, files, joined_batches, joined_rows
from tests.split import worlds


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 4)


@pytest.mark.parametrize("cuts", [(0, 0), (0, 3), (0, 4, 4, 8), (0, 1, 2, 11), (0, 0, 9, 13, 13)])
def test_the_bytes_and_the_pieces_do_not_depend_on_the_cuts(tmp_path, cuts):
    count, workspace = cuts[-1], Workspace.create(tmp_path)
    table = pa.table({"n": pa.array(range(count), pa.int32()), "text": pa.repeat("a", count)})
    whole = workspace.commit("resize", {}, {"rows": table})
    assert workspace.commit("resize", {}, {"rows": (table[a:b] for a, b in pairwise(cuts))}) == whole
    pieces = list(workspace.batches(whole, ["text", "n"]))
    assert [len(piece) for piece in pieces] == ([min(4, count - at) for at in range(0, count, 4)] or [0])
    assert pa.concat_tables(pieces) == table.select(["text", "n"])
    assert workspace.shape(whole) == (count, table.schema)


@pytest.mark.parametrize("through", ["resize", "dedupe", "split"])
def test_joined_pieces_add_up_to_the_joined_rows(tmp_path, through):
    worlds.run(tmp_path, [*worlds.patients(12), worlds.File("copy.jpg", content="p000_0.jpg")])
    workspace = Workspace.open(tmp_path)
    assert pa.concat_tables(joined_batches(workspace, through)) == joined_rows(workspace, through)


def test_a_damaged_piece_is_named(tmp_path):
    files.write_table(path := tmp_path / "t.parquet", pa.table({"n": range(9)}))
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(PrepError, match=r"t\.parquet is damaged"):
        list(files.read_batches(path))
