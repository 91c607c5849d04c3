"""What keeps a long listing out of memory gives the same results as lists and tables do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prep import spill
from prep.sources.stores import packed
from prep.sources.stores.packed import Entries
from prep.sources.stores.store import Entry

LISTS = st.lists(st.tuples(st.text(max_size=3), st.integers(0, 9))).map(
    lambda files: [Entry(path, "folder", "\udce9", position) for path, position in files]
)


@pytest.fixture(autouse=True, scope="module")
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed, "LOOSE", 3)
        patch.setattr(packed, "_BLOCK", 2)
        patch.setattr(spill, "PIECE", 3)
        yield


@settings(max_examples=60)
@given(LISTS, LISTS)
def test_packed_entries_behave_as_a_list(first, second):
    entries, other, plain = Entries(first), Entries(second), first + second
    entries.extend(other)
    assert (list(entries), list(other)) == (plain, second)
    assert [entries[at] for at in range(-len(plain), len(plain))] == plain * 2
    assert entries[1::2] == plain[1::2]
    assert list(entries.sorted()) == sorted(plain)
    assert list(entries.where(lambda entry: entry.position % 2)) == [one for one in plain if one.position % 2]


@settings(max_examples=60)
@given(st.lists(st.none() | st.text(max_size=3), max_size=12), st.data())
def test_a_spilled_table_has_the_same_rows_and_leaves_no_file(tmp_path_factory, cells, data):
    folder, table = tmp_path_factory.getbasetemp() / "spill", pa.table({"text": pa.array(cells, pa.string())})
    kept = spill.spilled(spill.pieces(table), folder)
    numbers = np.array(data.draw(st.lists(st.integers(-1, len(cells) - 1))), np.int64)
    assert kept == table
    assert pa.concat_tables(spill.taken(kept, numbers))["text"].to_pylist() == [
        None if number < 0 else cells[number] for number in numbers
    ]
    assert not list(folder.glob("*"))
