"""What keeps a long listing out of memory gives the same results as lists and tables do."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import prep
from prep import spill
from prep.sources.annotations.tables import matching
from prep.sources.stores import packed
from prep.sources.stores.packed import Entries, Keyed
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
@given(LISTS, LISTS)
def test_keyed_entries_behave_as_a_dict(entries, asked):
    keyed = Keyed(entries, lambda entry: entry.path[1:])
    plain = {entry.path[1:]: entry for entry in entries}
    for key in (*plain, *(entry.path for entry in asked)):
        assert keyed.get(key) == plain.get(key)


NAMES = st.lists(
    st.tuples(
        st.sampled_from(["", "a/", "b/", "a/b/"]), st.sampled_from("aAb17"), st.sampled_from(["", ".jpg"])
    ),
    min_size=7,
).map(lambda names: pa.array(list(map("".join, names)), pa.large_string()))


@settings(max_examples=60)
@given(NAMES, NAMES)
def test_rows_find_the_same_files_in_lots(keys, paths):
    in_lots = matching.match(keys, paths.unique())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spill, "PIECE", 99)
        np.testing.assert_equal(vars(matching.match(keys, paths.unique())), vars(in_lots))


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


@settings(max_examples=60)
@given(*[st.lists(st.sampled_from([None, b"\0\0", b"a\0", b"\0a", b"aa"]), max_size=9)] * 2)
def test_hashes_are_found_as_arrow_finds_them(values, column):
    values, column = (pa.chunked_array([cells[:2], cells[2:]], pa.binary(2)) for cells in (values, column))
    expected = pc.index_in(values, column, skip_nulls=True).fill_null(-1)
    assert spill.rows_with(values, spill.by_hash(column)).tolist() == expected.to_pylist()


def test_a_resize_that_spills_gives_the_same_table(tmp_path, monkeypatch):
    for number in range(30):
        folder = tmp_path / ("src", "val")[number % 2] / "abc"[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9), (number * 8, 0, 0)).save(folder / f"{number}.png")
        if number % 7:
            Image.new("L", (9, 9), number % 3).save(folder / f"{number}_mask.png")
        if number % 4:
            (folder / f"{number}.txt").write_text(f"caption {number}")
        if number % 5:
            (folder / f"{number}.png.JSON").write_text(f'{{"key{number // 10}": {number}}}')
    (labels := tmp_path / "sites.csv").write_text("path,site\n" + "".join(f"{n},s{n}\n" for n in range(30)))

    def tables(work):
        for _ in range(2):
            options = {"labels": labels, "label_col": "none", "keep_cols": ["site", "key2"]}
            prep.resize(tmp_path / "src", work, val=tmp_path / "val", workers=1, **options)
        return [path.name for path in work.glob("tables/*")]  # They are named after their content.

    on_disk = tables(tmp_path / "spilled")
    monkeypatch.setattr(packed, "LOOSE", 99)
    monkeypatch.setattr(spill, "PIECE", 99)
    assert on_disk == tables(tmp_path / "whole") != []
