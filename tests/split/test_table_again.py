"""`prep split TABLE --out FILE` when FILE holds an earlier result."""

import random
from collections import Counter

import pyarrow.parquet as pq
import pytest

import prep
from tests.helpers import put
from tests.split.test_table import read, write

HEADER = ["line", "name", "label", "patient", "note"]


def people(numbers, name="{}.jpg", patient="p{}"):
    return [[name.format(i), "ab"[i // 2 % 2], patient.format(i // 2), "x"] for i in numbers]


@pytest.fixture
def split(tmp_path):
    def run(rows, out="out.csv", header=HEADER, **options):
        """Each row's split, with its fold if it has one. The rows get line numbers, as pandas gives them."""
        table = write(tmp_path / "in.csv", [header, *([at, *row] for at, row in enumerate(rows))])
        prep.split(table, out=tmp_path / out, **{"group_by": "patient", **options})
        if out.endswith(".parquet"):
            return pq.read_table(tmp_path / out)["split"].to_pylist()
        return [" ".join(row[len(HEADER) :]).strip() for row in read(tmp_path / out)[1:]]

    return run


@pytest.mark.parametrize("group_by", ["patient", "none"])
@pytest.mark.parametrize("name", ["{}.jpg", "s{}", "=s{}"])
def test_no_row_moves_in_a_table_that_is_grown_shrunk_shuffled_and_edited(split, name, group_by):
    old = dict(enumerate(split(people(range(100), name), group_by=group_by)))
    numbers = random.Random(0).sample(range(200), 170)
    rows = [
        [name, "ba"[i % 3 > 0], patient, "edited"]
        for i, (name, _, patient, _) in enumerate(people(numbers, name))
    ]
    new = dict(zip(numbers, split(rows, group_by=group_by), strict=True))
    assert all(new[i] == old[i] for i in numbers if i < 100)
    assert Counter(new.values()) == {"train": 136, "val": 17, "test": 17}


@pytest.mark.parametrize(("out", "folds"), [("o.tsv.gz", 3), ("o.parquet", None)])
def test_every_kind_of_result_is_a_memory(split, out, folds):
    old = split(people(range(60)), out, folds=folds)
    assert split(people(range(100)), out, folds=folds)[:60] == old


@pytest.mark.parametrize(("then", "now"), [("{:03}", "{}.0"), ("=P{}", "=p{}"), ("-{}a", "'-{}a")])
def test_a_patient_whose_rows_are_all_new_keeps_the_split_under_another_spelling(split, then, now):
    old = split(people(range(60), patient=then))
    assert split(people(range(59, -1, -1), "new{}.jpg", now)) == old[::-1]


@pytest.mark.parametrize(
    ("name", "group_by"), [("{}.jpg", "patient"), ("{}.jpg", "none"), ("scan{}", "none")]
)
def test_what_leaves_the_table_returns_to_its_split(split, tmp_path, name, group_by):
    old = split(people(range(100), name), group_by=group_by, folds=3)
    for numbers in (range(2), range(100, 140)):
        split(people([0, 1, *numbers[2:]], name), group_by=group_by, folds=3)
    assert "p49" not in (tmp_path / ".out.csv.json").read_text()
    assert split(people(range(99, -1, -1), name), group_by=group_by, folds=3) == old[::-1]


def test_names_that_pass_to_other_patients_move_nobody(split):
    def export(shots):
        patients = [p for p in range(30) for _ in range(shots)]
        return split([[f"{at}.jpg", "a", f"p{p}", ""] for at, p in enumerate(patients)])

    assert export(2)[::2] == export(3)[::3]


def test_a_test_row_given_to_a_train_patient_does_not_follow_and_what_is_withheld_stays_out(split):
    rows = people(range(60))
    old = split(rows)
    tested, trained = old.index("test"), old.index("train")
    rows[tested][2] = rows[trained][2]
    new = split(rows)
    assert new == ["leak" if i in (trained, trained + 1) else was for i, was in enumerate(old)]
    assert split(rows) == new


def test_equal_rows_keep_their_splits_in_order(tmp_path):
    def split(count):
        prep.split(put(tmp_path / "in.csv", "label\n" + "cat\ndog\n" * count), out=tmp_path / "out.csv")
        return read(tmp_path / "out.csv")

    assert split(20) == split(30)[:41]


@pytest.mark.parametrize("change", [{"ratios": "60/20/20"}, {"seed": 1}, {"folds": 3}, {"group_by": "none"}])
def test_other_settings_need_resplit(split, tmp_path, change):
    rows = people(range(60))
    old = split(rows)
    with pytest.raises(prep.UsageError, match="--resplit"):
        split(rows, **change)
    assert split(rows) == old
    assert split(rows, resplit=True, **change) == split(rows, "fresh.csv", **change) != old


def test_a_result_without_its_settings_is_still_a_memory(split, tmp_path):
    old = split(people(range(60)), seed=5)
    (tmp_path / ".out.csv.json").unlink()
    assert split(people(range(100)))[:60] == old


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name,label\n1.jpg,a\n", "no split column"),
        ("name,label,split\nother.jpg,a,test\n", "none of the rows"),
        ("id,split\n1,test\n", "none of the columns"),
        ("note,split\ny,test\ny,train\n", "no column names them"),
        (b"\x1f\x8b cut", "cannot be read"),
    ],
)
def test_a_file_that_cannot_be_matched_is_not_replaced(split, tmp_path, content, cause):
    out = put(tmp_path / "out.csv", content)
    before = out.read_bytes()
    with pytest.raises(prep.PrepError, match=f"{cause}.*--resplit"):
        split(people(range(20)))
    assert out.read_bytes() == before


def test_a_val_cut_from_given_train_stays_and_the_table_may_not_move_a_row(split, tmp_path):
    def given(count, tested=range(4)):
        rows = [[*row[:3], "test" if i in tested else "train"] for i, row in enumerate(people(range(count)))]
        split(rows, header=[*HEADER[:-1], "split"])
        return read(tmp_path / "out.csv")

    old = given(44)
    assert Counter(row[-1] for row in old[1:]) == {"train": 36, "val": 4, "test": 4}
    assert given(84)[:45] == old
    with pytest.raises(prep.PrepError, match=r"line 2 is in train, but .* has it in test"):
        given(84, range(2, 4))
