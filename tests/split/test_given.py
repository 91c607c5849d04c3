"""Splits that the source already has."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from prep.errors import PrepError, UsageError
from prep.stages.split.rows import for_prediction
from tests.split.worlds import File, first_in, leaks, patients, places, run, spanning

TRAIN = patients(20, given="train")
VAL = patients(3, first=20, given="val")
TEST = patients(3, first=23, given="test")


def sizes(rows):
    return Counter(split for split, _ in places(rows).values())


def test_clean_splits_stay_as_given(tmp_path):
    rows = run(tmp_path, TRAIN + VAL + TEST)
    assert all(row["split"] == row["given_split"] for row in rows.values())


@pytest.mark.parametrize(
    ("given", "ratios", "expected"),
    [
        (TEST, None, (36, 4, 6)),
        (TEST, "75/25", (30, 10, 6)),
        (TEST, "train=1", (40, 0, 6)),
        (TEST, "65/22/13", (30, 10, 6)),
        (VAL, "train=4,test=1", (32, 6, 8)),
        (VAL + TEST, "77/11.5/11.5", (40, 6, 6)),
        ([], None, (36, 4, 0)),
        ([], "80/0/20", (32, 0, 8)),
        ([], "60/20/20", (24, 8, 8)),
    ],
)
def test_the_splits_that_the_source_lacks_are_cut_from_train_by_group(tmp_path, given, ratios, expected):
    rows = run(tmp_path, TRAIN + given, ratios=ratios)
    assert tuple(sizes(rows)[name] for name in ("train", "val", "test")) == expected
    assert all(rows[file.path]["split"] == file.given for file in given)
    assert not spanning(rows, "column:patient")


@pytest.mark.parametrize(
    ("given", "ratios"),
    [(VAL + TEST, "60/20/20"), (VAL + TEST, "train=1"), (TEST, "100/0/0"), (VAL, "50/50"), (VAL, "train=1")],
)
def test_ratios_that_the_given_splits_contradict_are_refused_at_any_time(tmp_path, given, ratios):
    for _ in range(2):
        with pytest.raises(UsageError, match=r"--ratios.*--resplit|--resplit.*--ratios"):
            run(tmp_path, TRAIN + given, ratios=ratios)
        run(tmp_path, TRAIN + given)


def test_ratios_that_once_held_do_not_stop_a_source_that_grows(tmp_path):
    run(tmp_path, TRAIN + VAL + TEST, ratios="77/11.5/11.5")
    more = patients(40, first=100, given="train")
    assert sizes(run(tmp_path, TRAIN + VAL + TEST + more, ratios="77/11.5/11.5"))["train"] == 120


def test_a_test_split_cut_beside_a_given_val_takes_in_its_own_patients_only(tmp_path):
    old = run(tmp_path, TRAIN + VAL, ratios="train=4,test=1")
    visits = [
        File(f"x_{name}.jpg", first_in(old, name)["column:patient"], given="train")
        for name in ("val", "test")
    ]
    new = run(tmp_path, TRAIN + VAL + visits, ratios="train=4,test=1")
    assert (places(new), leaks(new)) == ({**places(old), "x_test.jpg": ("test", None)}, {"x_val.jpg"})


def test_images_beside_a_given_split_are_train_and_never_enter_it(tmp_path):
    rows = run(tmp_path, [*patients(20), *VAL, File("stray.jpg", VAL[0].patient)])
    assert (sizes(rows), leaks(rows)) == ({"train": 40, "val": 6}, {"stray.jpg"})


def test_leaks_are_mended_from_train_then_from_val(tmp_path):
    extra = [File("a.jpg", VAL[0].patient, given="train"), File("b.jpg", TEST[0].patient, given="val")]
    rows = run(tmp_path, TRAIN + VAL + TEST + extra)
    assert leaks(rows) == {"a.jpg", "b.jpg"}
    assert rows["b.jpg"]["reason"].endswith(f"shares its patient id with {TEST[0].path} in test")
    assert rows["b.jpg"]["group"] == rows[TEST[0].path]["group"]


def test_val_loses_nothing_when_only_train_joins_it_to_test(tmp_path):
    both = File("both.jpg", VAL[0].patient, given="train", scene=TEST[0].path)
    assert leaks(run(tmp_path, [*TRAIN, *VAL, *TEST, both])) == {"both.jpg"}


def test_a_dropped_copy_of_a_val_picture_takes_its_patient_out_of_train(tmp_path):
    files = [*TRAIN, *VAL, File("copy.jpg", "p000", given="train", content=VAL[0].path)]
    for _ in range(2):
        assert leaks(run(tmp_path, files)) == {"p000_0.jpg", "p000_1.jpg"}


def test_train_is_released_when_the_source_takes_the_patient_out_of_val(tmp_path):
    shared = File("shared.jpg", "p000", given="val")
    assert len(leaks(run(tmp_path, [*TRAIN, *VAL, shared]))) == 2
    assert not leaks(run(tmp_path, TRAIN + VAL))


def test_a_new_test_image_is_never_cut_and_its_old_train_patient_is(tmp_path):
    run(tmp_path, TRAIN + VAL + TEST)
    rows = run(tmp_path, [*TRAIN, *VAL, *TEST, File("new.jpg", "p000", given="test")])
    assert leaks(rows) == {"p000_0.jpg", "p000_1.jpg"}


@pytest.mark.parametrize("resplit", [False, True])
def test_an_unlabelled_test_split_stays_whole_and_its_kin_leave_train(tmp_path, resplit):
    hidden = [
        File(f"t{i}.jpg", patient, label=None, given="test") for i, patient in enumerate(["p000", "", "", ""])
    ]
    copy = File("copy.jpg", given="train", content="t1.jpg")
    rows = run(tmp_path, [*TRAIN, *VAL, *hidden, copy], drop=False, resplit=resplit)
    assert leaks(rows) == {"p000_0.jpg", "p000_1.jpg", "copy.jpg"}
    assert {path for path, row in rows.items() if row["split"] == "test"} == {file.path for file in hidden}
    assert run(tmp_path, [*TRAIN, *VAL, *hidden, copy], drop=False) == rows


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        ("LT", "L", False),
        ("L", "", True),
        ("T", "", True),
        ("LT", "T", True),
        ("LM", "L", True),
        ("", "", False),
    ],
)
def test_a_test_split_is_for_prediction_when_it_lacks_a_target(train, test, expected):
    labels, texts, masks = (np.array([kind in train, kind in test]) for kind in "LTM")
    prediction = for_prediction(np.array([False, True]), np.ones(2, bool), [labels, masks], [texts])
    assert prediction.tolist() == [False, expected]


def test_withholding_a_whole_split_needs_a_choice(tmp_path):
    files = TRAIN + VAL + [replace(file, path=f"t{file.path}", given="test") for file in VAL]
    with pytest.raises(PrepError, match=r"6 of 6 val .*--on-leak"):
        run(tmp_path, files)
    assert sizes(run(tmp_path, files, on_leak="withhold")) == {"train": 40, "test": 6}


@pytest.mark.parametrize("shared", [{"content": "c"}, {"scene": "v"}, {"patient": "p000"}])
def test_kept_leaks_move_nothing_even_when_the_files_are_renamed(tmp_path, shared):
    for prefix in "xy":
        kin = [File(f"{prefix}_{name}", given=name, **shared) for name in ("train", "val", "test")]
        rows = run(tmp_path, TRAIN + VAL + TEST + kin, drop=False, on_leak="keep")
        assert all(row["split"] == row["given_split"] for row in rows.values())


def test_mending_over_a_quarter_of_train_needs_a_choice(tmp_path):
    def source(shared):
        return TRAIN + [File(f"v{i}.jpg", f"p{i:03}", given="val") for i in range(shared)]

    assert len(leaks(run(tmp_path / "quarter", source(5)))) == 10
    with pytest.raises(PrepError, match=r"12 of 40 .*--resplit.*--on-leak"):
        run(tmp_path / "more", source(6))
    assert len(leaks(run(tmp_path / "more", source(6), on_leak="withhold"))) == 12
    assert len(places(run(tmp_path / "more", source(6), resplit=True))) == 46


@pytest.mark.parametrize("folds", [None, 3])
def test_kept_leaks_stay_in_their_given_split_with_a_warning(tmp_path, folds):
    files = [*TRAIN, File("t.jpg", "p000", given="test")]
    rows = run(tmp_path, files, on_leak="keep", folds=folds)
    assert len(places(rows)) == len(files)
    assert places(rows)["p000_0.jpg"] == places(rows)["p000_1.jpg"]
    assert rows["p000_0.jpg"]["split"] == "train"
    assert "t.jpg in test" in rows["p000_0.jpg"]["reason"]
    assert spanning(rows, "group") == {rows["t.jpg"]["group"]}
    assert run(tmp_path, files, on_leak="keep", folds=folds) == rows


def test_folds_take_in_a_given_val_and_leave_test_alone(tmp_path):
    rows = run(tmp_path, [*TRAIN, *TEST, replace(VAL[0], patient="p000"), *VAL[1:]], folds=2)
    assert Counter(places(rows).values()) == {("train", 0): 23, ("train", 1): 23, ("test", None): 6}


def test_given_splits_stay_ignored_after_a_resplit(tmp_path):
    files = patients(10, given="train") + patients(10, first=10, given="test")
    old = run(tmp_path, files, resplit=True)
    assert sizes(old) == {"train": 32, "val": 4, "test": 4}
    new = run(tmp_path, files + patients(10, first=20, given="test"))
    assert sizes(new) == {"train": 48, "val": 6, "test": 6}


def test_deleting_the_val_copy_of_a_picture_releases_the_train_copy(tmp_path):
    copy = File("copy.jpg", given="train", content=VAL[0].path)
    assert run(tmp_path, [*TRAIN, *VAL, copy])[copy.path]["status"] == "duplicate"
    assert run(tmp_path, [*TRAIN, *VAL[1:], copy])[copy.path]["split"] == "train"
