"""A placement follows the picture and its group when an export renames, re-encodes or replaces files."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pytest

import prep
from prep.workspace import Workspace
from tests.helpers import put, rows, texture
from tests.split.worlds import File, first_in, leaks, patients, places, run

PATIENT = "column:patient"


def numbered(files, coding=""):
    return [
        replace(file, path=f"{at:03}.jpg", content=(file.content or file.path) + coding)
        for at, file in enumerate(files)
    ]


def by(column, found):
    return {(row[column], row["split"], row["fold"]) for row in found.values() if row["status"] == "kept"}


@pytest.mark.parametrize("folds", [None, 3])
@pytest.mark.parametrize("coding", ["", " re-encoded"])
def test_an_export_that_numbers_its_files_anew_moves_and_withholds_nobody(tmp_path, coding, folds):
    old = run(tmp_path, numbered(patients(30)), folds=folds)
    new = run(tmp_path, numbered(patients(30, 3, first=100) + patients(30, 3), coding), folds=folds)
    assert not leaks(new)
    assert by(PATIENT, old) < by(PATIENT, new)
    assert len(by(PATIENT, new)) == 60
    assert Counter(row["split"] for row in new.values())["test"] == 18


def test_renumbered_files_without_ids_keep_the_split_of_their_picture(tmp_path):
    files = patients(20)
    old = run(tmp_path, numbered(files), group_by="none")
    assert by("picture", run(tmp_path, numbered(files[::-1]), group_by="none")) == by("picture", old)


def test_pictures_without_ids_keep_their_splits_though_renumbered_and_re_encoded(tmp_path):
    def export(seeds, quality):
        for at, seed in enumerate(seeds):
            texture(seed).save(put(tmp_path / f"src/{at}.jpg", b""), quality=quality)
        prep.run(tmp_path / "src", tmp_path / "out", workers=1, ratios="2/1/1")
        listed = rows(tmp_path / "out.work")
        return {seed: listed[f"{at}.jpg"]["split"] for at, seed in enumerate(seeds)}

    assert export(range(24), 95).items() < export(range(31, -1, -1), 60).items()


def test_a_name_reused_for_a_variant_of_another_picture_withholds_nothing(tmp_path):
    files = patients(20)
    old = run(tmp_path, files, group_by="none")
    trained, tested = first_in(old, "train"), first_in(old, "test")
    reused = File(trained["path"], content="new", scene=tested["cluster"])
    new = run(tmp_path, [reused if file.path == reused.path else file for file in files], group_by="none")
    assert places(new) == {**places(old), reused.path: ("test", None)}


@pytest.mark.parametrize("given", [None, "train"])
def test_a_renamed_copy_that_would_join_two_splits_still_costs_no_old_sample(tmp_path, given):
    files = patients(20, given=given) + patients(2, first=20, given=given and "test")
    old = run(tmp_path, files)
    copy = File("x", first_in(old, "train")[PATIENT], given=given, content=first_in(old, "test")["picture"])
    before = run(tmp_path, [*files, copy])
    assert by("picture", run(tmp_path, numbered([*files, copy]))) == by("picture", before)


def test_files_edited_in_place_keep_their_splits_and_group_names(tmp_path):
    files = patients(20) + [File(f"alone{i}.jpg") for i in range(20)]
    old = run(tmp_path, files)
    new = run(tmp_path, [replace(file, content=f"edited {file.path}") for file in reversed(files)])
    assert places(new) == places(old)
    assert all(new[path]["group"] == row["group"] for path, row in old.items())


def test_an_id_that_was_stored_with_its_zeros_is_known_without_them(tmp_path):
    old = run(tmp_path, [File(f"{i}.jpg", str(i)) for i in range(40)])
    workspace = Workspace.open(tmp_path)
    record = workspace.last("split")
    tables = {name: workspace.table(record, name=name) for name in record.tables}
    padded = pa.array([text.zfill(3) for text in tables["ids"]["id"].to_pylist()])
    workspace.commit("split", record.settings, {**tables, "ids": tables["ids"].set_column(1, "id", padded)})
    assert by(PATIENT, run(tmp_path, [File(f"new{-i}.jpg", str(i)) for i in range(40)])) == by(PATIENT, old)
