"""`prep erase`: nothing of the erased is left in any byte, and all else is as it was."""

import os
import shutil
from pathlib import Path

import pytest

import prep
from prep import PrepError
from prep.patients import group_of
from prep.workspace import Workspace
from prep.workspace.files import read_table, write_table
from tests.containers.support import grey, scan
from tests.growth.support import holders, places, resize, run, visits
from tests.helpers import digests, put, put_pictures, rows, tar_samples, texture

SEVEN = "patient_id=Patient007"


def test_a_patient_leaves_every_file_and_stays_out(here):
    table = visits(here / "src", range(30), here / "t.csv")
    shutil.copy("src/scan-014.jpg", "src/stray.jpg")
    put(table, table.read_text() + "\nstray.jpg,b,Patient001,1\ndraft-1.jpg,b,Patient007,7")
    fixes = put(here / "fixes.csv", "action,path,other\nnot-a-match,scan-000.jpg,scan-015.jpg")
    options = {"labels": table, "group_by": "patient_id", "keep_cols": "all", "overrides": fixes}
    run("src", **options, tie="variants")
    prep.shard("work", "out", seed=1)  # which leaves a kept version
    workspace = Workspace.open("work")
    checksums = workspace.table(workspace.resized(), ["checksum"])
    write_table(vectors := workspace.folder("cache", "review", "model") / "0.parquet", checksums)
    prep.report("work")
    before, samples = places(), tar_samples("out")
    secrets = ["Patient007", "patient7", "scan-014", "scan-015", "stray.jpg"]
    secrets += [
        samples[path]["jpg"] for path in samples.keys() & {"scan-014.jpg", "scan-015.jpg", "stray.jpg"}
    ]
    os.rename("src", "away")

    files = digests(here)
    with pytest.raises(PrepError, match="No image in work meets"):
        prep.erase("work", where="patient_id=Patient070")
    with pytest.raises(PrepError, match=r"would erase 2\d of the 31 images"):
        prep.erase("work", where="age>1")
    with pytest.raises(PrepError, match="would leave no image"):
        prep.erase("work", where="age>=0", allow_loss=True)
    planned = prep.erase("work", where=SEVEN, dry_run=True)
    assert digests(here) == files

    summary = prep.erase("work", where=SEVEN)
    assert (summary.erased, summary.copies) == (["scan-014.jpg", "scan-015.jpg"], ["stray.jpg"])
    assert summary.datasets == planned.datasets == [os.path.abspath("out")]
    assert holders(secrets, here / "work") == []
    assert (here / "work/report.html").exists()
    assert not (here / "out/.previous").exists()
    assert len(read_table(vectors)) == len(checksums) - 3
    prep.shard("work", "out")
    assert holders(secrets, here / "work", here / "out") == []
    assert prep.erase("work", where=SEVEN).datasets == []
    left = {path: split for path, split in before.items() if path not in (*summary.erased, *summary.copies)}
    assert places() == left
    assert tar_samples("out").keys() == left.keys()

    os.rename("away", "src")
    put(here / "src/draft-1.jpg", texture(99))
    shutil.copy("src/scan-015.jpg", "src/renamed.jpg")
    put(table, table.read_text() + "\nrenamed.jpg,b,Patient002,2")
    assert run("src", tie="variants").resize.skipped["erased"] == 5
    assert places() == left
    assert holders([*secrets, "draft-1", "renamed.jpg"], here / "work", here / "out") == []
    (here / "work/erased.json").unlink()
    with pytest.raises(PrepError, match="alone keeps the erased images out"):
        resize("src")


def test_a_kill_at_any_write_is_finished_by_the_same_command(here, monkeypatch):
    run("src", labels=visits(here / "src", range(12, 24), here / "t.csv"), group_by="patient_id")
    secrets = ["Patient007", "patient7", "scan-014", tar_samples("out")["scan-014.jpg"]["jpg"]]
    monkeypatch.setattr("prep.commands.erase.command.leave_report", lambda work: None)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    shutil.copytree("work", "before")
    replace, left, results = os.replace, [0], []

    def dying(*paths):
        replace(*paths)
        left[0] -= 1
        if left[0] == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", dying)
    for writes in range(14, 100):
        shutil.rmtree("work")
        shutil.copytree("before", "work")
        left[0] = writes
        try:
            prep.erase("work", where=SEVEN)
            break
        except KeyboardInterrupt:
            if (here / "work/erase.unfinished").exists():
                with pytest.raises(PrepError, match="was interrupted"):
                    prep.shard("work", "out")
            prep.erase("work", where=SEVEN)
            results.append(digests("work"))
    assert len(results) > 8
    assert all(result == digests("work") for result in results)
    assert holders(secrets, here / "work") == []


def test_an_erased_bridge_opens_no_leak(here):
    names = [f"train/{i}.jpg" for i in range(8)] + ["test/8.jpg", "test/9.jpg", "val/10.jpg"]
    put_pictures(here / "src", names)
    patients = {"train/0.jpg": "A", "test/8.jpg": "A|B", "test/9.jpg": "B"}
    lines = (f"{name},x,{patients.get(name, f'P{i}x')}" for i, name in enumerate(names))
    table = put(here / "t.csv", "\n".join(["file,label,patient_id", *lines]))
    run("src", labels=table, group_by="patient_id", on_leak="withhold")
    assert prep.erase("work", where="path=test/8.jpg").related == ["test/9.jpg", "train/0.jpg"]
    assert holders(["test/8.jpg"], here / "work") == []
    run("src")
    prep.report("work")
    assert rows("work")["train/0.jpg"]["status"] == "leak"


def test_a_placeholder_stays_for_the_others_and_passes_on_no_caption(here):
    table = visits(here / "src", range(24), here / "t.csv")
    for i in range(0, 14, 2):
        put(here / f"src/scan-{i:03}.jpg", texture(77))
        put(here / f"src/scan-{i:03}.txt", f"a caption of number-{i:03}")
    run("src", labels=table, label_col="none", group_by="patient_id")
    keeper = rows("work")["scan-012.jpg"]["duplicate_of"]
    for path in ("scan-012.jpg", keeper):
        summary = prep.erase("work", where=f"path={path}")
        assert (summary.copies, len(summary.datasets)) == ([], 1)
        prep.shard("work", "out")
        assert holders([path, f"number-{path[5:8]}"], here / "work", here / "out") == []
    prep.report("work")
    run("src")
    assert len(places()) == 18


def test_a_class_and_the_options_that_name_it_go_while_other_ids_stay(here):
    people = ("alice-smith", "bob", "carol", "dave", "eve")
    put_pictures(here / "src", [f"{people[i % 5]}/{i}.jpg" for i in range(20)])
    where = "path!=alice-smith/5.jpg|carol/2.jpg"
    run("src", exclude=["alice-smith/0.jpg", "bob/1.jpg"], rename_class="alice-smith=ms-smith", where=where)
    summary = prep.erase("work", where="path~alice-smith/*")
    assert (summary.options, summary.bars_new_files) == (["--exclude", "--rename-class", "--where"], True)
    assert holders(["-smith"], here / "work") == []
    put(here / "src/alice-smith/new.jpg", texture(50))
    assert run("src").resize.kept == 14
    assert holders(["-smith"], here / "work", here / "out") == []
    assert tar_samples("out")["bob/6.jpg"]["cls"] == b"1"


def test_scans_leave_no_header_and_no_unfinished_run_behind(here):
    for i in range(6):
        put(here / f"src/{i}.dcm", scan(grey(i), bits=12, PatientID=f"Patient{i:03}"))
    assert resize("src").kept == resize("src", where="patient!=Patient003").kept + 1
    resize("src", size=32, task="0/1")
    before = {path.name for path in Path("work/parts").glob("*.tar")}
    assert prep.erase("work", where="patient=Patient003").erased == ["3.dcm"]
    assert len(before - {path.name for path in Path("work/parts").glob("*.tar")}) == 1
    assert holders(["Patient003", group_of("Patient003"), "3.dcm"], here / "work") == []
    put(here / "src/new.dcm", scan(grey(9), bits=12, PatientID="Patient003"))
    assert resize("src").kept == 5
    assert holders([group_of("Patient003"), "3.dcm"], here / "work") == []


def test_a_patient_who_has_left_the_source_leaves_the_ledger_too(here):
    run("src", labels=visits(here / "src", range(20), here / "t.csv"), group_by="patient_id")
    for name in ("scan-014.jpg", "scan-015.jpg"):
        (here / "src" / name).unlink()
    resize("src")
    assert holders(["patient7"], here / "work")
    assert prep.erase("work", where=SEVEN).datasets
    assert holders(["patient7", "scan-014"], here / "work") == []
    prep.report("work")
    assert len(tar_samples(run("src").shard.out)) == 18


def test_an_erased_class_is_kept_out_by_what_the_source_calls_it(here):
    put_pictures(here / "src", [f"{('ann', 'bob', 'cy')[i % 3]}/{i}.jpg" for i in range(9)])
    fixes = put(here / "fixes.csv", "action,path,other\nlabel,ann/0.jpg,cy")
    run("src", rename_class=["ann=bob", "bob=ann"], overrides=fixes)
    assert prep.erase("work", where="label=bob", allow_loss=True).erased == ["ann/3.jpg", "ann/6.jpg"]
    put_pictures(here / "src", ["ann/new.jpg", "bob/new.jpg"], 20)
    run("src")
    assert [path for path in places() if path.startswith("ann")] == ["ann/0.jpg"]
    assert sum(path.startswith("bob") for path in places()) == 4


def test_a_list_of_classes_does_not_bring_an_erased_name_back(here):
    people = ("bob", "alice-smith", "cy", "dave")
    put_pictures(here / "src", [f"{people[i % 4]}/{i}.jpg" for i in range(8)])
    run("src", classes=put(here / "people.txt", "\n".join(people)))
    prep.erase("work", where="label=alice-smith")
    assert run("src").resize.classes == ["bob", "erased-1", "cy", "dave"]
    assert holders(["-smith"], here / "work", here / "out") == []


def test_an_appended_patient_leaves_no_folder_name_and_a_namesake_is_not_lost(here):
    run("src", labels=visits(here / "src", range(10), here / "t.csv"), group_by="patient_id")
    run("Patient007", append=True, labels=visits(here / "Patient007", [14, 15], here / "Patient007.csv"))
    assert prep.erase("work", where=SEVEN).options == ["--labels"]
    assert holders(["Patient007"], here / "work") == []

    put_pictures(here / "may", ["scan-014.jpg"], 70)
    table = put(here / "may.csv", "file,label,patient_id\nscan-014.jpg,a,Patient070")
    with pytest.raises(PrepError, match=r"have been erased under the paths scan-014\.jpg"):
        run("may", labels=table)
    shutil.copy("Patient007/scan-014.jpg", "may")
    assert resize("may", labels=table).skipped["erased"] == 1
