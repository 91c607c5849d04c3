import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError
from prep.sources.annotations.tables import read_labels
from prep.tables import read_table
from tests.helpers import put


def labels_of(folder, rows, columns=("label",)):
    lines = ["\t".join(["id", *columns]), *(f"r{i}\t{row}" for i, row in enumerate(rows))]
    return read_labels(read_table(put(folder / "t.tsv", "\n".join(lines))), columns)


@pytest.mark.parametrize(
    ("cells", "values", "multi_label"),
    [
        (["cat ", "", "NA", "007"], [["cat"], None, ["NA"], ["007"]], False),
        (["1.0", "2", "0,0", "3.00E+00", "\uff14"], [["1"], ["2"], ["0"], ["3"], ["4"]], False),
        (["1.0", "1.5", "1.10"], [["1.0"], ["1.5"], ["1.10"]], False),
        (["TRUE", "true", "False"], [["true"], ["true"], ["false"]], False),
        (["A", "a", "|", "[x]"], [["A"], ["a"], ["|"], ["[x]"]], False),
        (["caf\xe9", "cafe\u0301"], [["caf\xe9"], ["caf\xe9"]], False),
        (["b | a|b", "a", ""], [["a", "b"], ["a"], None], True),
        (['["b", "a|c"]', "[]", "[1.0]"], [["a|c", "b"], [], ["1"]], True),
        (
            ["['a 1', \"it's\"]", "['x' '1 2']", "[cat, dog]"],
            [["a 1", "it's"], ["1 2", "x"], ["cat", "dog"]],
            True,
        ),
        (["[1. 2.]", "[3 4]"], [["1", "2"], ["3", "4"]], True),
    ],
)
def test_cells_give_the_labels_that_were_meant(tmp_path, cells, values, multi_label):
    labels = labels_of(tmp_path, cells)
    assert (labels.values.to_pylist(), labels.multi_label) == (values, multi_label)
    assert list(labels.classes) == sorted({name for row in values for name in row or ()})


@given(
    rows=st.lists(st.none() | st.sets(st.sampled_from("abc")), min_size=1, max_size=8),
    spelling=st.sampled_from([("0", "1"), ("0.0", "1.0"), ("FALSE", "True"), ("-1", "1"), ("no", "yes")]),
)
def test_flag_columns_give_lists_and_only_a_blank_row_is_unlabelled(tmp_path_factory, rows, spelling):
    lines = ["\t".join("" if row is None else spelling[name in row] for name in "cab") for row in rows]
    labels = labels_of(tmp_path_factory.mktemp("flags"), lines, "cab")
    assert labels.values.to_pylist() == [None if row is None else sorted(row) for row in rows]
    assert (labels.classes, labels.multi_label) == (("a", "b", "c"), True)


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (["Cat", "dog", "cat "], ["label"], "line 2 has the label 'Cat' and .* line 4 has 'cat'"),
        (["1", "1.5", "1.0"], ["label"], "'1' and .* '1.0'"),
        (["it's", "it\u2019s"], ["label"], "spelt two ways"),
        (["cat", "#REF!"], ["label"], "line 3 has the spreadsheet error #REF!"),
        (["1\t0", "0.5\t1"], ["a", "b"], "line 3 has '0.5' in 'a'"),
        (["1\t0", "1\t-1"], ["a", "b"], "line 3 has -1 in 'b'.*uncertain"),
    ],
)
def test_doubtful_labels_are_refused_with_their_lines(tmp_path, rows, columns, message):
    with pytest.raises(PrepError, match=message):
        labels_of(tmp_path, rows, columns)


@pytest.mark.parametrize(
    ("cells", "separator"),
    [
        (["cat", "dog", "cat;dog"], ";"),
        (["haze;primary", "clear;primary"], ";"),
        (["16 0", "7 1 2", "5"], " "),
        (["clear primary", "clear primary water", "clear primary road", "cloudy"], " "),
        (["golden retriever", "labrador retriever", "great dane", "pug"], None),
        (["Audi A4 Sedan 2012", "Audi A5 Coupe 2012", "BMW M3 Coupe 2012"], None),
    ],
)
def test_tags_are_told_from_names_of_several_words(tmp_path, cells, separator):
    assert labels_of(tmp_path, cells).likely_separator == separator


def test_what_tools_write_for_a_missing_number_is_no_class(tmp_path):
    found = labels_of(tmp_path, ["0", "1.0", "NA", "?"])
    assert (found.values.to_pylist(), found.classes) == ([["0"], ["1"], None, None], ("0", "1"))


def test_a_column_of_boxes_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(PrepError, match=r"has boxes after its classes.*cut -d"):
        labels_of(tmp_path, ["n01 240 170 260 240 ", "n02 1 2 3 4 n02 5.5 6 7 8", ""])
    for cells in (["0 1 2 3 4", "3", "2 7"], ["a b c d e", "room 1 2 3", "room 1 2 3 4 5"]):
        assert len(labels_of(tmp_path, cells).classes) == 3
