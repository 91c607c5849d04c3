"""Splits that the source already has."""

from collections import Counter
from dataclasses import replace

import pytest

from prep.errors import PrepError
from prep.stages.split import split
from prep.workspace import Workspace
from tests.split.worlds import File, leaks, load, patients, places, result, run, spanning

TRAIN = patients(20, given="train")
VAL = patients(3, first=20, given="val")
TEST = patients(3, first=23, given="test")


def sizes(rows):
    return Counter(split for split, _ in places(rows).values())


def test_clean_splits_stay_as_given(tmp_path):
    rows = run(tmp_path, TRAIN + VAL + TEST)
    assert all(row["split"] == row["given_split"] for row in rows.values())


@pytest.mark.parametrize(("ratios", "val"), [(None, 4), ("60/20/20", 10), ("100/0/0", 0)])
def test_a_missing_val_is_cut_from_train_by_group(tmp_path, caplog, ratios, val):
    rows = run(tmp_path, TRAIN + TEST, ratios=ratios)
    assert sizes(rows) == Counter(train=40 - val, val=val, test=6)
    assert not spanning(rows, "column:patient")
    assert ("--ratios only sizes" in caplog.text) == bool(ratios)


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


def test_overlaps_with_an_unlabelled_test_split_are_only_reported(tmp_path, caplog):
    rows = run(tmp_path, [*TRAIN, *VAL, File("t.jpg", "p000", label=None, given="test")])
    assert not leaks(rows)
    assert not spanning(rows, "group")
    assert "for prediction" in caplog.text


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
    assert run(tmp_path, files) == rows


def test_folds_take_in_a_given_val_and_leave_test_alone(tmp_path):
    rows = run(tmp_path, [*TRAIN, *TEST, replace(VAL[0], patient="p000"), *VAL[1:]], folds=2)
    assert Counter(places(rows).values()) == {("train", 0): 23, ("train", 1): 23, ("test", None): 6}


def test_given_splits_stay_ignored_after_a_resplit(tmp_path):
    files = patients(10, given="train") + patients(10, first=10, given="test")
    old = run(tmp_path, files, resplit=True)
    assert sizes(old) == {"train": 32, "val": 4, "test": 4}
    load(tmp_path, files + patients(10, first=20, given="test"))
    split(tmp_path)
    assert sizes(result(Workspace.open(tmp_path))) == {"train": 48, "val": 6, "test": 6}


def test_deleting_the_val_copy_of_a_picture_releases_the_train_copy(tmp_path):
    copy = File("copy.jpg", given="train", content=VAL[0].path)
    assert run(tmp_path, [*TRAIN, *VAL, copy])[copy.path]["status"] == "duplicate"
    assert run(tmp_path, [*TRAIN, *VAL[1:], copy])[copy.path]["split"] == "train"
