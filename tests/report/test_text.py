"""Other people's text stays text on the terminal and in a spreadsheet. `test_browser` has the page."""

import csv
import io
import re
from functools import partial

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.stages.split.table.writing import write_table
from prep.tables import read_table
from prep.tables.spelling import names_meant
from prep.text import harmless, without_formulas
from tests.helpers import command, put, put_pictures

CELLS = st.text("=+-@;,\t\r\n '\"1.ea\uff1d", max_size=6)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@given(CELLS)
def test_no_way_of_dividing_a_cell_leaves_a_formula(cell):
    escaped = without_formulas(cell)
    assert escaped.replace("'", "") == cell.replace("'", "")
    for piece in re.split("[;\t\r\n]", escaped):
        if piece.strip().startswith(tuple("=+-@\uff1d")):
            assert float(escaped) <= 0


def test_ordinary_text_is_left_alone():
    for text in ("a-b.jpg", "-1", "-0.5", "-1e-3", "x=1", "שלום\u200f.jpg", "می\u200cرود", "猫 🐈"):
        assert harmless(without_formulas(text)) == text


@given(cells=st.lists(CELLS, min_size=1, max_size=5))
def test_a_table_is_escaped_as_a_listing_is(tmp_path_factory, cells):
    out = tmp_path_factory.getbasetemp() / "escaped.csv"
    write_table(pa.table({"=name": cells, "fold": range(len(cells))}), out, escape_formulas=True)
    assert [row[0] for row in read(out)] == ["'=name", *map(without_formulas, cells)]


NAMES = st.text("=-;,\t\r\n \xa0'\"\\na\x07\u202e", min_size=1, max_size=5).map("{}.jpg".format)


@given(names=st.lists(NAMES, min_size=1, max_size=4))
def test_a_name_as_the_report_writes_it_is_read_back_or_refused(tmp_path_factory, names):
    cells = [without_formulas(harmless(name)) for name in names]
    lines = ['"drop","{}",""\n'.format(cell.replace('"', '""')) for cell in cells]
    file = put(tmp_path_factory.getbasetemp() / "marks.csv", "\ufeffaction,path,other\n" + "".join(lines))
    read_back = partial(names_meant, read_table(file), "path")
    if len({*zip(cells, names, strict=True), *zip(names, names, strict=True)}) == len({*cells, *names}):
        assert read_back(lambda: [pa.chunked_array([names])]) == names
    if cells[0] != names[0]:
        with pytest.raises(prep.PrepError, match="could mean"):
            read_back(lambda: [pa.chunked_array([names, cells])])


def test_a_split_table_escapes_formulas_unless_told_not_to(tmp_path, caplog):
    table = put(tmp_path / "in.csv", "label,score\n" + "=1+1,-3\ncat,-2\n" * 10)
    prep.split(table, out=tmp_path / "out.csv")
    assert read(tmp_path / "out.csv")[1][:2] == ["'=1+1", "-3"]
    assert "in 1 column (label)" in caplog.text
    caplog.clear()
    prep.split(table, out=tmp_path / "out.csv", escape_formulas=False)
    assert (read(tmp_path / "out.csv")[1][:2], caplog.text) == (["=1+1", "-3"], "")
    with pytest.raises(prep.UsageError, match="is for a TABLE"):
        prep.split(tmp_path, escape_formulas=False)


def test_a_name_can_neither_forge_a_line_nor_reverse_one(tmp_path):
    put_pictures(tmp_path / "src", ["a\nError: forged/1.jpg", "b\u202egpj/1.jpg", "c;=1/1.jpg"])
    put(tmp_path / "src/c;=1/x\nError: forged\u2066.jpg", b"")
    done = command("resize", "src", "work", "--workers", 1, cwd=tmp_path)
    for printed in (done.stdout, done.stderr):
        assert ("\\nError: forged" in printed, printed.isascii()) == (True, True)
    listed = csv.DictReader(io.StringIO(command("list", "work", cwd=tmp_path).stdout))
    assert [row["label"] for row in listed][:3] == ["a\nError: forged", "b\\u202egpj", "c;'=1"]
