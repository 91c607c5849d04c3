"""What makes a group, and what the stage says when groups get in the way."""

import dataclasses
import json
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError, UsageError
from prep.options.split import SplitOptions
from prep.options.splits import read_ratios
from prep.sources.scan import Facts
from prep.stages.split.groups.ids import plain_ids
from prep.stages.split.refusals import check_grouping
from prep.stages.split.settings import check_settings
from tests.helpers import digests
from tests.split.worlds import SCHEMA, File, leaks, load, patients, places, run, spanning, split


def groups(rows):
    found = {}
    for path, row in rows.items():
        found.setdefault(row["group"], set()).add(path)
    return sorted(map(sorted, found.values()))


def test_sharing_any_one_link_joins_and_a_blank_id_does_not(tmp_path):
    files = [
        File("a", "p1"),
        File("b", "p1", "s1"),
        File("c", "p2", "s1", scene="v"),
        File("d", "p3", scene="v"),
        File("e", "p3", content="d2"),
        File("f", "p4", content="d2"),
        File("g", "p4"),
        File("h", "s1"),
        File("i"),
        File("j", " "),
    ]
    rows = run(tmp_path, files, group_by=["patient", "site"])
    assert rows["f"]["status"] == "duplicate"
    assert groups(rows) == [list("abcdefg"), ["h"], ["i"], ["j"]]


def test_spellings_of_one_id_are_one_group(tmp_path):
    alike = [["12", "12.0"], ["José", "JOSE\u0301 "], ["007", "7", "07.00"], ["P 01", "p1"], ["0", "000"]]
    alike += [["Ann  Lee", "annlee"], ["70"], ["1 23", "1  23"], ["12 3"], ["1.05"], ["1.5"]]
    alike += [["S2-008", "s2_8", "S2 8"], ["009A", "9a"], ["'041", "41", "41,0"], ["-41"]]
    rows = run(tmp_path, [File(patient, patient) for same in alike for patient in same])
    assert groups(rows) == sorted(map(sorted, alike))


@given(st.text("01 .,-_pP'=", max_size=8))
def test_an_id_as_it_is_compared_compares_equal_to_itself(cell):
    once = plain_ids(pa.array([cell]))
    assert plain_ids(once) == once


def test_folders_and_patterns_group(tmp_path):
    files = [File(path) for path in ("x/v1_0", "x/v2_0", "y/v2_1", "y/still")]
    assert groups(run(tmp_path / "a", files, group_by="folder", ratios="1/1")) == [
        ["x/v1_0", "x/v2_0"],
        ["y/still", "y/v2_1"],
    ]
    rows = run(tmp_path / "b", files, group_pattern=r"(v\d)_|$")
    assert groups(rows) == [["x/v1_0"], ["x/v2_0", "y/v2_1"], ["y/still"]]


def test_a_group_name_does_not_depend_on_the_declared_id(tmp_path):
    files = patients(6)
    renamed = [replace(file, patient=f"mrn-{file.patient[::-1]}") for file in files]
    names = [
        [row["group"] for row in run(tmp_path / n, f).values()] for n, f in (("a", files), ("b", renamed))
    ]
    assert names[0] == names[1]


def test_a_group_keeps_its_name_without_its_founder_and_its_parts_get_their_own(tmp_path):
    files = [File(name, "p1") for name in "abc"]
    name = run(tmp_path, files, ratios="train=1")["a"]["group"]
    assert run(tmp_path, files[1:], ratios="train=1")["c"]["group"] == name
    parted = [File("a", "p2"), File("b", "p3"), files[2]]
    assert groups(run(tmp_path, parted, ratios="train=1")) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("drop", [True, False])
def test_a_placeholder_is_reported_joins_no_groups_and_lies_in_one_split(tmp_path, caplog, drop):
    blanks = [File(f"x{i:02}.jpg", f"p{i:03}" if i < 30 else "", content="no image") for i in range(40)]
    rows = run(tmp_path, patients(30, 6) + blanks, drop=drop)
    assert "1 placeholder picture" in caplog.text
    assert len({row["group"] for path, row in rows.items() if path < "x"}) == 30
    assert not spanning(rows, "cluster")
    assert not spanning(rows, "column:patient")
    assert leaks(rows) <= {file.path for file in blanks[:30]}


def test_no_split_is_left_with_placeholders_alone(tmp_path):
    blanks = [File(f"x{i}.jpg", f"q{i}", content="no image") for i in range(8)]
    rows = run(tmp_path, patients(3, 10) + blanks, drop=False)
    assert Counter(row["split"] for row in rows.values()) == {"train": 18, "val": 10, "test": 10}


def test_rejected_files_have_no_group_and_join_nothing(tmp_path):
    files = [File("a", "p1"), File("b", site="s1"), File("c", "p1", "s1", rejected=True)]
    rows = run(tmp_path, files, group_by=["patient", "site"])
    assert rows["a"]["group"] != rows["b"]["group"]
    assert (rows["c"]["status"], rows["c"]["group"], rows["c"]["split"]) == ("rejected", None, None)


def test_split_wants_dedupe_and_without_it_still_ties_equal_bytes(tmp_path):
    workspace = load(tmp_path, [File(f"{i}.jpg", content=f"c{i // 4}") for i in range(40)])
    (tmp_path / "dedupe.json").unlink()
    with pytest.raises(PrepError, match="--no-dedupe"):
        split(tmp_path)
    summary = split(tmp_path, no_dedupe=True)
    assert [part.groups for part in summary.splits.values()] == [8, 1, 1]
    assert workspace.current("split")


FACTS = Facts([], [])


def listed(**columns):
    paths = ["p1_a.jpg", "p1_b.jpg", "p2_a.jpg", "odd.jpg"]
    table = {"path": paths, "status": ["kept"] * 4, "folder": [""] * 4}
    table |= {name: pa.nulls(4, pa.string()) for name in ("given_split", "labels")}
    return pa.table(table | {f"column:{name}": list(cells) for name, cells in columns.items()})


def settings(**options):
    return check_settings(SplitOptions("work", **{"ratios": "1/1", **options}))


@pytest.mark.parametrize("name", ["patient_id", "Patient ID", "subject", "videoName", "lesion_id"])
def test_a_column_of_repeated_ids_must_be_declared_or_waived(name):
    table = listed(**{name: "1122"})
    with pytest.raises(UsageError, match=f"--group-by '?{name}.*--group-by none"):
        check_grouping(table, SCHEMA, FACTS, settings())
    check_grouping(table, SCHEMA, FACTS, settings(group_by="none"))
    check_grouping(table, SCHEMA, FACTS, settings(group_by=name.upper()))


@pytest.mark.parametrize(
    "columns",
    [{"Patient Age": "1122"}, {"patient_id": "1234"}, {"video": ["1", "2", "", ""]}, {"subject": "1111"}],
)
def test_other_columns_raise_no_question(tmp_path, columns):
    assert check_grouping(listed(**columns), SCHEMA, FACTS, settings()) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_by": "patent"}, "no column 'patent'; choose from patient, empty, folder, none"),
        ({"group_by": "empty"}, "empty is blank"),
        ({"group_pattern": r"(p\d)_"}, r"misses 1 file of 4 \(odd.jpg\)"),
        ({"group_pattern": r"(?:p\d)_|^((((((((((((\w*)*)*)*)*)*)*)*)*)*)*)*)*!"}, "backtracks.* odd.jpg"),
        ({"group_by": "patient", "ratios": None}, "only 2 groups, too few to fill 3 splits"),
        ({"group_pattern": r"p\d"}, "captures nothing"),
        ({"group_pattern": "("}, "no regular expression"),
        ({"group_by": ["none", "patient"]}, "excludes"),
    ],
)
def test_a_grouping_that_cannot_work_is_an_error(options, message):
    with pytest.raises(PrepError, match=message):
        check_grouping(listed(patient="1122", empty=[""] * 4), SCHEMA, FACTS, settings(**options))


@pytest.mark.parametrize(
    "text", ["80/10/10", "8:1:1", "0.8, 0.1, 0.1", "80%/10%/10%", "test=1,train=8,val=1", (8, 1, 1)]
)
def test_ratios_in_any_usual_spelling(text):
    assert read_ratios(text) == {"train": 0.8, "val": 0.1, "test": 0.1}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "80",
        "1/1/1/1",
        "0/1/1",
        "8/-1/1",
        "nan/1/1",
        "train=8,train=1",
        "train=8,1",
        "val=1",
        "train=8,tets=1",
        "train=8,val=1,dev=1",
        "train=8,leak=1",
        "train=8,../up=1",
        "train=8,a-b=1",
    ],
)
def test_other_ratios_are_refused(text):
    with pytest.raises(UsageError, match="--ratios"):
        read_ratios(text)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (patients(2, 1), "as there are only 2 groups for 3 splits"),
        (patients(1, 95) + patients(5, 1, first=1), "as one group holds 95% of the samples"),
        (patients(4, 25), "as the 4 groups, of 25 samples, cannot be divided more finely"),
        ([File(str(i), str(i), label=str(i // 4)) for i in range(80)], "got a group of each of 20 classes"),
        ([*patients(20), File("rare", label="z")], "val split lacks 1 class (z)"),
    ],
)
def test_ratios_that_cannot_be_met_are_explained(tmp_path, caplog, files, message):
    run(tmp_path, files)
    assert message in caplog.text


def test_a_good_split_is_summarised_without_a_warning(tmp_path, caplog):
    load(tmp_path, patients(50))
    summary = split(tmp_path, group_by="patient")
    assert not caplog.text
    assert json.loads(json.dumps(dataclasses.asdict(summary)))["splits"]["val"]["samples"] == 10
    assert "  val      10  10.0% (target 10.0%), 5 groups, 2 of 2 classes" in list(summary.lines())


@pytest.mark.parametrize(("ratios", "held_out"), [(None, 10), ("100/0/0", 0)])
def test_folds_divide_all_but_test_evenly(tmp_path, ratios, held_out):
    rows = run(tmp_path, patients(50), folds=5, ratios=ratios)
    expected = {("train", fold): (100 - held_out) // 5 for fold in range(5)} | {("test", None): held_out}
    assert Counter(places(rows).values()) == Counter(expected)


def test_the_result_depends_on_the_seed_and_not_on_the_folder_or_a_rerun(tmp_path):
    results = {
        name: run(tmp_path / name, patients(30), seed=seed)
        for name, seed in zip("abc", (0, 0, 1), strict=True)
    }
    run(tmp_path / "b", patients(30))
    assert digests(tmp_path / "a") == digests(tmp_path / "b")
    assert places(results["a"]) != places(results["c"])


def test_ratios_that_leave_folds_no_test_split_are_refused(tmp_path):
    with pytest.raises(UsageError, match="--ratios train=80,test=20"):
        run(tmp_path, patients(10), folds=2, ratios="80/20")


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (patients(2, 3), {}, "--group-by patient, the 6 samples .* 2 groups"),
        (patients(1, 20, given="train"), {}, "fill val"),
        (patients(5), {"folds": 5}, "fill fold .*lower --folds"),
        ([File(str(i), scene="v") for i in range(11)], {"group_by": "none"}, "fill val, test; .*--tie"),
    ],
)
def test_a_split_or_fold_that_the_groups_leave_empty_is_a_stop(tmp_path, files, options, message):
    with pytest.raises(PrepError, match=message):
        run(tmp_path, files, **options)
    assert len(places(run(tmp_path, files, **options, ratios="train=1"))) == len(files)


def test_test_takes_no_group_that_a_fold_needs(tmp_path):
    rows = run(tmp_path, patients(1, 45) + patients(3, 2, first=1), folds=3)
    assert len(set(places(rows).values())) == 4


def test_a_handful_of_images_without_declared_groups_is_no_stop(tmp_path):
    rows = run(tmp_path, [File(str(i), scene="v") for i in range(10)], group_by="none")
    assert set(places(rows).values()) == {("train", None)}


def test_a_pattern_means_what_it_does_to_python(tmp_path):
    files = [File(path) for path in ("a{d}1", "a{d}2", "ab", "e\u0301_1", "e_2")]
    rows = run(tmp_path, files, group_pattern=r"(a{d})|^(\w+)|$", ratios="1/1")
    assert groups(rows) == [["ab"], ["a{d}1", "a{d}2"], ["e_2"], ["e\u0301_1"]]


def test_a_rerun_blames_earlier_placements_only_when_they_are_the_cause(tmp_path, caplog):
    for _ in range(2):
        run(tmp_path / "coarse", patients(4, 25))
    assert "placed earlier" not in caplog.text
    rows = run(tmp_path / "shrunk", patients(50))
    run(tmp_path / "shrunk", [file for file in patients(50) if rows[file.path]["split"] != "val"])
    assert "No samples are left for val, as samples placed earlier" in caplog.text


def test_a_cell_with_several_ids_joins_through_each(tmp_path):
    ids = ["p1", "P1 | p2|p1", "p2", "p3|", "p4|", "|", "|", "12.0|p5", "12"]
    rows = run(tmp_path, [File(str(i), patient) for i, patient in enumerate(ids)])
    assert groups(rows) == [["0", "1", "2"], ["3"], ["4"], ["5"], ["6"], ["7", "8"]]


def test_ids_that_repeat_only_inside_cells_must_be_declared():
    with pytest.raises(UsageError, match="repeats 5 ids over 4 images"):
        check_grouping(listed(patient=["a|b", "b|c", "d", "e"]), SCHEMA, FACTS, settings())


@pytest.mark.parametrize(("cell", "error"), [("|".join(map(str, range(33))), "33 ids"), ("|", "blank")])
def test_cells_of_too_many_ids_or_none_are_refused(cell, error):
    with pytest.raises(PrepError, match=error):
        check_grouping(listed(patient=[cell, "", "", ""]), SCHEMA, FACTS, settings(group_by="patient"))
