"""`prep split TABLE --out FILE`."""

import csv
import gzip
import json
from collections import Counter

import pyarrow.parquet as pq
import pytest

import prep
from tests.helpers import command, put

HEADER = ["image", "label", "patient", "note"]
NOTES = ["007", " padded ", "1e3", "NA", 'a "quote", a comma', "two\nlines", "=1+1", "", "crème", "1.50"]


def records(count, first=0):
    return [
        [f"d{i // 4}/{i}.jpg", "ab"[i % 2], f"p{i // 2}", NOTES[i % 10]] for i in range(first, first + count)
    ]


def write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read(path):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter="\t" if ".tsv" in path.name else ","))


def split(tmp_path, rows, **options):
    prep.split(
        write(tmp_path / "in.csv", rows), out=tmp_path / "out.csv", **{"group_by": "patient", **options}
    )
    return read(tmp_path / "out.csv")


def test_the_command_adds_a_split_column_and_leaves_the_input_alone(tmp_path):
    table = write(tmp_path / "in.csv", [HEADER, *records(100)])
    before = table.read_bytes()
    done = command(
        "split",
        table,
        "--label-col",
        "label",
        "--group-by",
        "patient",
        "--out",
        "o.csv",
        "--json",
        cwd=tmp_path,
    )
    header, *rows = read(tmp_path / "o.csv")
    assert header == [*HEADER, "split"]
    assert Counter(row[-1] for row in rows) == {"train": 80, "val": 10, "test": 10}
    assert len({(row[2], row[-1]) for row in rows}) == 50
    assert json.loads(done.stdout)["splits"]["test"]["samples"] == 10
    assert table.read_bytes() == before


@pytest.mark.parametrize("name", ["o.csv", "o.tsv", "new/o.csv.gz", "o.parquet"])
def test_rows_and_cells_come_out_as_they_went_in_and_the_bytes_repeat(tmp_path, name):
    table, out = write(tmp_path / "in.csv", [HEADER, *records(40)]), tmp_path / name
    options = {"group_by": "patient", "out": out, "escape_formulas": "parquet" in name}
    prep.split(table, **options)
    first = out.read_bytes()
    prep.split(table, **options)
    assert out.read_bytes() == first
    rows = (
        [list(row.values()) for row in pq.read_table(out).to_pylist()] if "parquet" in name else read(out)[1:]
    )
    assert [row[:-1] for row in rows] == records(40)


def test_a_carriage_return_in_a_cell_does_not_end_the_row(tmp_path):
    table = put(tmp_path / "in.json", json.dumps([{"id": "1", "note": "a\rb"}]))
    prep.split(table, out=tmp_path / "o.csv")
    assert read(tmp_path / "o.csv") == [["id", "note", "split"], ["1", "a\rb", "train"]]


def test_the_input_is_never_the_output(tmp_path):
    table = write(tmp_path / "in.csv", [HEADER, *records(10)])
    (tmp_path / "link.csv").symlink_to(table)
    for out in (table, tmp_path / "link.csv"):
        with pytest.raises(prep.UsageError, match="never written to"):
            prep.split(table, group_by="patient", out=out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": None}, "--out FILE"),
        ({"out": "o.xlsx"}, "--out must name"),
        ({"label_col": "lable"}, "no column 'lable'"),
        ({"group_by": ()}, "--group-by patient"),
    ],
)
def test_wrong_options_write_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    table = write(tmp_path / "in.csv", [HEADER, *records(10)])
    with pytest.raises(prep.PrepError, match=message):
        prep.split(table, **{"out": "o.csv", "group_by": "patient", **options})
    assert list(tmp_path.iterdir()) == [table]


@pytest.mark.parametrize("options", [{"group_by": "folder"}, {"group_by": (), "group_pattern": r"d(\d+)/"}])
def test_groups_come_from_the_path_column(tmp_path, options):
    rows = split(tmp_path, [HEADER, *records(80)], **options)[1:]
    assert len({(row[0].split("/")[0], row[-1]) for row in rows}) == 20


def test_rows_about_one_file_stay_together(tmp_path):
    rows = split(tmp_path, [HEADER, *records(30) * 3], group_by="none")[1:]
    assert len({(row[0], row[-1]) for row in rows}) == 30


@pytest.mark.parametrize("folds", [None, 3])
def test_rows_added_to_a_result_are_placed_beside_the_old(tmp_path, folds):
    old = split(tmp_path, [HEADER, *records(60)], folds=folds)
    assert split(tmp_path, old, folds=folds) == old
    returning = ["again.jpg", "a", next(row[2] for row in old if row[4] == "test"), ""]
    blanks = [""] * (len(old[0]) - len(HEADER))
    new = split(tmp_path, old + [row + blanks for row in [returning, *records(39, 60)]], folds=folds)
    assert new[: len(old)] == old
    assert new[len(old)][4] == "test"
    assert Counter(row[4] for row in new)["test"] == 10
    assert len({(row[2], *row[4:]) for row in new[1:]}) == 50


def test_given_splits_are_mended_and_a_withheld_row_stays_so(tmp_path):
    given = ["Valid"] * 5 + ["train"] * 15
    mended = split(
        tmp_path, [[*HEADER, "Split"], *([*r, s] for r, s in zip(records(20), given, strict=True))]
    )
    assert [row[-1] for row in mended] == ["Split", *["val"] * 5, "leak", *["train"] * 14]
    assert split(tmp_path, mended) == mended
    assert Counter(row[-1] for row in split(tmp_path, mended, resplit=True)[1:]) == {
        "train": 16,
        "val": 2,
        "test": 2,
    }


def test_columns_that_split_did_not_write_are_not_replaced_unasked(tmp_path):
    with pytest.raises(prep.PrepError, match="line 2 has the split 'spare'"):
        split(tmp_path, [[*HEADER, "split"], *([*row, "spare"] for row in records(4))])
    with pytest.raises(prep.UsageError, match="fold column"):
        split(tmp_path, [[*HEADER, "fold"], *([*row, "1"] for row in records(4))], folds=2)


def test_a_result_with_folds_cannot_go_on_with_other_folds(tmp_path):
    old = split(tmp_path, [HEADER, *records(60)], folds=3)
    for folds in (None, 2, 4):
        with pytest.raises(prep.PrepError, match="--resplit"):
            split(tmp_path, old, folds=folds)


@pytest.mark.parametrize(("column", "suffix"), [("image_id", ""), ("scan", ".jpg")])
def test_repeated_images_in_a_doubtful_column_must_be_declared_or_waived(tmp_path, column, suffix):
    rows = [
        [column, "mask", "label"],
        *([f"i{i // 4}{suffix}", f"{i}{suffix}", "ab"[i % 2]] for i in range(40)),
    ]
    with pytest.raises(prep.UsageError, match=f"--path-col {column}"):
        split(tmp_path, rows, group_by=())
    assert len({(row[0], row[-1]) for row in split(tmp_path, rows, group_by=(), path_col=column)[1:]}) == 10
    assert len(split(tmp_path, rows, group_by="none")) == 41


def test_resplit_leaves_no_old_folds_behind_and_deals_no_unlabelled_test_row(tmp_path):
    folded = split(tmp_path, [HEADER, *records(40)], folds=2, ratios="train=1")
    hidden = [[f"t{i}.jpg", "", f"t{i}", "", "test", ""] for i in range(10)]
    header, *rows = split(tmp_path, folded + hidden, resplit=True)
    assert header == [*HEADER, "split"]
    assert Counter((bool(row[1]), row[-1]) for row in rows) == {
        (True, "train"): 36,
        (True, "val"): 4,
        (False, "test"): 10,
    }


def test_a_table_is_read_in_the_encoding_given(tmp_path):
    table = put(tmp_path / "in.csv", "id,label\n1,crème\n".encode("cp1252"))
    prep.split(table, out=tmp_path / "o.csv", encoding="cp1252")
    assert read(tmp_path / "o.csv")[1] == ["1", "crème", "train"]


@pytest.mark.parametrize("folds", [None, 7])
def test_the_summary_claims_no_balance_for_folds_that_it_did_not_measure(tmp_path, folds):
    table = write(tmp_path / "in.csv", [HEADER, *records(60)])
    summary = prep.split(table, out=tmp_path / "out.csv", group_by="patient", folds=folds)
    (line,) = (line for line in summary.lines() if "sizes within" in line)
    assert ("folds aside" in line) == bool(folds)


@pytest.mark.parametrize("others", [("1", "2"), ("8", "8")], ids=["the same ids", "ids that repeat"])
def test_rows_without_the_declared_id_may_not_have_one_under_another_name(tmp_path, others):
    lines = ["patient_id,subject", "1,", "2,", "3,", *(f",{other}" for other in others)]
    table = put(tmp_path / "t.csv", "\n".join(lines))
    with pytest.raises(prep.UsageError, match="2 images with a blank patient_id would leak"):
        prep.split(table, out=tmp_path / "o.csv", group_by=["patient_id"])


def test_a_stop_for_groups_gives_the_words_with_which_to_go_on(tmp_path):
    table = put(tmp_path / "t.csv", "\n".join(["Patient ID,x", *(f"{i // 2},{i}" for i in range(20))]))
    with pytest.raises(prep.UsageError) as stop:
        prep.split(table, out=tmp_path / "o.csv")
    assert stop.value.add == ("--group-by", "Patient ID")


def test_a_column_that_says_whether_a_person_is_shown_holds_no_ids(tmp_path):
    table = put(tmp_path / "t.csv", "\n".join(["id,label,person", *(f"s{i},a,{i % 2}" for i in range(20))]))
    assert prep.split(table, out=tmp_path / "o.csv").splits["test"].samples == 2
