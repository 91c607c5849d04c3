"""A review's findings are shown for as long as they hold, and leave with their images."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import prep
from prep.workspace import Workspace
from prep.workspace.review import FINDINGS, read_review, subjects, write_review
from tests.helpers import put, put_pictures, rows, texture

NAMES = ["train/cat/a.png", "train/cat/b.png", "train/dog/c.png", "train/dog/d.png", "val/cat/e.png"]
DOUBTED, ODD, NEAREST, _, HELD_OUT = NAMES


@pytest.fixture
def again(tmp_path):
    """Resizes the source of a workspace with one finding of each kind, and says which are still shown."""
    put_pictures(tmp_path / "src", NAMES)

    def shown():
        prep.resize(tmp_path / "src", tmp_path / "work", workers=1, allow_loss=True)
        if (review := read_review(Workspace.open(tmp_path / "work"))) is None:
            return None
        listed = zip(rows(tmp_path / "work").values(), review.rows["outlier"].to_pylist(), strict=True)
        said = {row["path"]: odd or row.get("suggested_label") or row.get("nearest") for row, odd in listed}
        return {path: finding for path, finding in said.items() if finding}, review.is_outdated

    assert shown() is None
    workspace = Workspace.open(tmp_path / "work")
    found = {row["path"]: row | {"outlier": row["path"] == ODD} for row in subjects(workspace).to_pylist()}
    found[DOUBTED] |= {"suggested_label": "dog", "confidence": 0.9}
    found[HELD_OUT] |= {"nearest": found[NEAREST]["checksum"], "similarity": 0.8}
    write_review(workspace, pa.Table.from_pylist(list(found.values()), FINDINGS))
    assert shown() == ({DOUBTED: "dog", ODD: True, HELD_OUT: NEAREST}, False)
    return shown


def test_findings_follow_a_renamed_file_and_end_with_a_new_label(tmp_path, again):
    (tmp_path / "src" / NEAREST).rename(tmp_path / "src/train/dog/0.png")
    assert again() == ({DOUBTED: "dog", ODD: True, HELD_OUT: "train/dog/0.png"}, False)
    (tmp_path / "src" / DOUBTED).rename(tmp_path / "src/train/dog/a.png")
    assert again() == ({ODD: True, HELD_OUT: "train/dog/0.png"}, True)


def test_a_suggestion_is_not_shown_while_a_correction_confirms_the_label(tmp_path, again):
    for lines, suggestion in (
        (f"label,{DOUBTED},cat\n", None),
        ("", "dog"),
    ):  # A header alone corrects nothing.
        (file := tmp_path / "corrections.csv").write_text("action,path,other\n" + lines)
        prep.dedupe(tmp_path / "work", overrides=file, workers=1)
        assert rows(tmp_path / "work")[DOUBTED]["suggested_label"] == suggestion


def test_a_new_image_ends_what_it_may_overturn(tmp_path, again):
    put(tmp_path / "src/val/dog/new.png", texture(8))
    assert again() == ({DOUBTED: "dog", HELD_OUT: NEAREST}, True)
    put(tmp_path / "src/train/dog/new.png", texture(9))
    assert again() == ({DOUBTED: "dog"}, True)
    put(tmp_path / "src" / DOUBTED, texture(10))
    assert again() == ({}, True)


def test_nothing_stays_of_an_image_that_has_left_and_damage_is_no_error(tmp_path, again):
    file = tmp_path / "work/cache/review/findings.parquet"
    (tmp_path / "src" / NEAREST).unlink()
    assert again() == ({DOUBTED: "dog", ODD: True}, True)
    assert pq.read_table(file)["nearest"].to_pylist() == [None] * 4
    file.write_bytes(file.read_bytes()[:-20])
    assert again() is None
