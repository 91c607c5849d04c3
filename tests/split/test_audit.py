"""`prep audit`: on real files through the command, and on made-up rows for the arithmetic."""

import json
import os

import pytest
from PIL import ImageOps

import prep
from prep.commands.audit import examine
from prep.options.audit import AuditOptions
from prep.workspace import joined_rows
from tests.helpers import command, digests, put, put_pictures, rows, texture
from tests.split.worlds import SCHEMA, File, load, patients

NAMES = [f"{split}/{'ab'[i % 2]}/{split}{i}_0.jpg" for split in ("valid", "train") for i in range(4)]


def examined(work, files):
    table = joined_rows(load(work, files, drop=False), "dedupe")
    return examine(table, SCHEMA, AuditOptions("src", group_by=["patient", "site"]))


def test_the_exit_status_tells_of_a_leak_and_nothing_is_left_behind(tmp_path):
    source, scratch = put_pictures(tmp_path / "src", NAMES), tmp_path / "scratch"
    scratch.mkdir()
    audit = ("audit", source, "--workers", 1, "--json")
    assert command(*audit).returncode == 0
    put(source / "train/a/mirror.jpg", ImageOps.mirror(texture(0)))
    put(source / "train/b/copy.jpg", texture(1))
    before = digests(tmp_path)
    done = command(*audit, cwd=tmp_path, env={**os.environ, "TMPDIR": str(scratch)})
    val = json.loads(done.stdout)["held_out"]["val"]
    assert (done.returncode, val["share"]) == (1, 0.5)
    assert {cause["cause"]: cause["examples"] for cause in val["causes"]} == {
        "copy": [[NAMES[1], "train/b/copy.jpg"]],
        "variant": [[NAMES[0], "train/a/mirror.jpg"]],
    }
    assert digests(tmp_path) == before
    assert prep.audit(source, tie="copies", workers=1).held_out["val"].contaminated == 1


def test_a_kept_workspace_lists_every_image_and_a_split_one_is_refused(tmp_path):
    source, work = put_pictures(tmp_path / "src", NAMES), tmp_path / "work"
    put(source / "train/b/copy.jpg", texture(1))
    assert prep.audit(source, work=work, workers=1).leaking
    assert [row["status"] for row in rows(work).values()] == ["kept"] * 9
    prep.split(work, on_leak="withhold")
    with pytest.raises(prep.UsageError, match="another --work"):
        prep.audit(source, work=work)


def test_a_source_without_splits_is_refused_before_decoding(tmp_path):
    source = put_pictures(tmp_path / "src", ["a/1.jpg", "b/2.jpg"])
    with pytest.raises(prep.UsageError, match="two splits"):
        prep.audit(source, work=tmp_path / "work")
    assert not list(tmp_path.glob("work/parts/*"))


def test_each_cause_is_counted_against_the_lower_splits(tmp_path):
    summary = examined(
        tmp_path,
        [
            *patients(3, given="train"),
            File("v_clean", "P7", given="val"),
            File("v_repeat", content="v_clean", given="val"),
            File("v_both", "p000", "s1", given="val", content="p000_0.jpg"),
            File("v_chain", site="s1", given="val"),
            File("t_val", "p7", given="test"),
            File("t_clean", given="test"),
        ],
    )
    found = {name: {c.cause: c.samples for c in split.causes} for name, split in summary.held_out.items()}
    assert found == {"val": {"copy": 1, "shared patient": 1, "chain": 1}, "test": {"shared patient": 1}}
    assert [(split.contaminated, split.repeats) for split in summary.held_out.values()] == [(2, 1), (1, 0)]
    assert summary.groups[0].largest == {"p000": {"train": 2, "val": 1}, "p7": {"val": 1, "test": 1}}
    assert "  patient: 2 of 4 ids in more than one split" in list(summary.lines())


def test_overlap_with_a_test_split_for_prediction_is_a_leak(tmp_path):
    summary = examined(tmp_path, [*patients(3, given="train"), File("t", "p000", "s", None, "test")])
    assert (summary.held_out["test"].contaminated, summary.leaking) == (1, True)
    assert summary.held_out["test"].for_prediction


def test_any_of_an_images_ids_contaminates_it(tmp_path):
    files = [
        File("a", "p1|p2", "s", given="train"),
        File("b", "p3|p2", given="val"),
        File("c", "p4", given="val"),
    ]
    summary = examined(tmp_path, files)
    assert [(c.cause, c.examples) for c in summary.held_out["val"].causes] == [
        ("shared patient", [("b", "a")])
    ]
    assert summary.groups[0].largest == {"p2": {"train": 1, "val": 1}}
