"""`--append`: the stored images stay without their source, as if one source had them all."""

import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import prep
from prep import PrepError
from prep.workspace import Workspace
from tests.growth.support import places, resize, run, visits
from tests.helpers import digests, put, put_pictures, rows, tar_samples, texture
from tests.objects.support import voc


def pets(folder, numbers, classes=("cat", "dog")):
    return put_pictures(folder, [f"{classes[i % len(classes)]}/{i}.jpg" for i in numbers], numbers[0])


def refused(match, source, **options):
    records = {path: path.read_bytes() for path in Path("work").glob("*.json")}
    with pytest.raises(PrepError, match=match):
        resize(source, **options)
    assert {path: path.read_bytes() for path in Path("work").glob("*.json")} == records


def test_a_second_month_joins_groups_and_copies_of_a_source_that_is_gone(here):
    run("one", labels=visits(here / "one", range(21), here / "one/t.csv"), group_by="patient_id")
    before, stored = places(), tar_samples("out")
    table = visits(here / "two", range(21, 30), here / "two.csv", "file,label,Patient ID,weight")
    shutil.copy("one/scan-003.jpg", "two/again.jpg")
    put(table, table.read_text() + "\nagain.jpg,b,Patient001,1")
    shutil.rmtree("one")

    summary = run("two", append=True, labels=table).resize
    after = places()
    assert (summary.decoded, summary.earlier, len(after)) == (10, 21, 30)
    assert before.items() <= after.items()
    assert after["scan-021.jpg"] == after["scan-020.jpg"]
    assert rows("work")["again.jpg"]["duplicate_of"] == "scan-003.jpg"
    assert all(tar_samples("out")[path]["jpg"] == sample["jpg"] for path, sample in stored.items())

    files = digests("out")
    shutil.copytree("two", "copied", copy_function=shutil.copy)
    for source in ("two", "copied"):
        assert not run(source).resize.decoded
        assert digests("out") == files
    refused("without it would lose 21 images", "two", append=False)
    put_pictures(here / "three", ["x.jpg"], 90)
    with pytest.raises(PrepError, match="--group-by goes by patient_id, and SRC has no such column"):
        resize("three", labels=put(here / "three.csv", "file,label\nx.jpg,a"))


def test_appending_gives_the_rows_and_pixels_of_one_whole_source(here):
    for month, numbers in (("one", range(4)), ("two", range(4, 7))):
        for i in numbers:
            for root in (here / month, here / "all"):
                put(root / f"images/{i}.jpg", texture(i))
                put(root / f"images/{i}.xml", voc(("ant" if i > 4 else "bee", 20, 8, 30 + i, 30)))
                put(root / f"masks/{i}.png", Image.new("L", (64, 48), i % 3))
                put(root / f"depth/{i}.png", Image.fromarray(np.full((48, 64), 300 + i, np.uint16)))
    put(here / "one/images/broken.jpg", b"no image")
    put(here / "one/masks/broken.png", Image.new("L", (64, 48)))
    put(here / "one/depth/broken.png", Image.new("L", (64, 48)))
    options = {"size": 32, "fit": "crop", "layout": "images/{id}.jpg", "masks": "masks/{id}.png"}
    options |= {"pair": "depth=depth/{id}.png", "workers": 1}
    prep.resize("all", "whole", **options)
    prep.resize("one", "work", **options)
    shutil.rmtree("one")
    resize("two", append=True, max_rejects=0, task="0/1")
    (here / "nothing").mkdir()
    assert resize("two", commit_only=True).rejected == resize("nothing").rejected == 1

    def table(work):
        workspace = Workspace.open(work)
        found = workspace.table(workspace.resized()).to_pylist()[:7]
        return [{k: v for k, v in row.items() if not k.endswith(("part", "offset"))} for row in found]

    assert table("work") == table("whole")
    assert Workspace.open("work").schema()["objects"].classes == ("bee", "ant")
    assert Workspace.open("work").schema()["depth"] == Workspace.open("whole").schema()["depth"]


def test_what_would_lose_or_mix_up_stored_images_stops(here):
    resize(pets(here / "one", range(6)))
    put(here / "clash/cat/0.jpg", texture(50))
    put(here / "clash/wolf/51.jpg", texture(51))
    refused("already stored as cat/0.jpg", "clash", append=True)
    refused("Another --size needs the originals of 6", pets(here / "two", [7, 8]), append=True, size=32)
    refused(
        "labels for the 6 stored images, but none", put_pictures(here / "flat", ["x.jpg"], 60), append=True
    )
    numbers = put(here / "n.csv", "file,label\nx.jpg,0.5")
    refused("its kind: number", "flat", append=True, labels=numbers, label_kind="number")

    digest = Workspace.open("work").table(Workspace.open("work").resized())["digest"][0]
    assert resize("clash", append=True, exclude="cat/0.jpg").classes == ["cat", "dog", "wolf"]
    assert Workspace.open("work").table(Workspace.open("work").resized())["digest"][0] == digest
    assert resize("clash", exclude=["cat/0.jpg"]).kept == resize("one", exclude="none").kept == 7
    assert resize("one", exclude="cat/0.jpg").kept == 6
    (here / "work/resize.json").write_text("{")
    refused("--append needs them", "two")


def test_a_table_that_served_an_earlier_source_keeps_its_rows_for_it(here):
    table = put(here / "t.csv", "file,label\n1.jpg,cat\n2.jpg,dog")
    resize(put_pictures(here / "one", ["1.jpg", "2.jpg"]), labels=table)
    put_pictures(here / "two", ["may/1.jpg", "may/2.jpg"], 10)
    with pytest.raises(PrepError):
        resize("two", append=True)
    resize("two", append=True, labels=put(here / "may.csv", "file,label\n1.jpg,dog\n2.jpg,cat"))
    labels = {path: row["label"] for path, row in rows("work").items()}
    assert labels == {"1.jpg": "cat", "2.jpg": "dog", "may/1.jpg": "dog", "may/2.jpg": "cat"}
    (here / "may.csv").unlink()
    refused("would take the labels from 2 stored images", "one")
    (here / "nothing").mkdir()
    refused("--exclude would apply only to the files of SRC", "nothing", exclude="1.jpg")


def test_deep_images_keep_their_window(here):
    def deep(name, top):
        put(here / name, Image.fromarray(np.linspace(0, top, 64 * 48).astype(np.uint16).reshape(48, 64)))

    for name, top in (("one/a.png", 4000), ("two/b.png", 3000), ("three/c.png", 9000)):
        deep(name, top)
    assert resize("one").window == resize("two", append=True).window == (0, 4095)
    refused("need the window 0:16383", "three")
    assert resize("three", allow_loss=True).window == resize("three").window == (0, 4095)


def test_a_damaged_part_costs_only_its_damaged_images_and_only_if_allowed(here):
    resize(pets(here / "one", range(6)))
    (part,) = here.glob("work/parts/*.tar")
    resize(pets(here / "two", [7, 8], ["dog"]), append=True)
    with part.open("r+b") as file:
        file.seek(700)
        file.write(b"damage")
    with pytest.raises(PrepError, match="is damaged"):
        prep.shard("work", "out")
    refused(f"{part.name} or its receipt is lost or damaged", "two")
    assert resize("two", allow_loss=True).kept == resize("two").kept == 7
    assert prep.shard("work", "out").samples == {"train": 7}
    assert resize("one").kept == 8


def test_a_released_workspace_grows_without_decoding_again(here):
    with tarfile.open(Path(__file__).parents[1] / "released/0.2.0.tar.xz") as tar:
        tar.extractall(here, filter="data")
    (here / "nothing").mkdir()
    for work in sorted(here.glob("*/work")):
        before = rows(work)
        shutil.rmtree(work.with_name("src"))
        cleared = dict.fromkeys(("labels", "masks", "include", "exclude"), "none")
        assert not prep.resize("nothing", work, append=True, workers=1, **cleared).decoded
        assert {path: row["label"] for path, row in rows(work).items()} == {
            path: row["label"] for path, row in before.items()
        }


def test_changes_apply_to_stored_rows_and_can_be_undone(here):
    def labels():
        return {path: row["label"] for path, row in rows("work").items() if row["status"] == "kept"}

    pets(here / "one", range(6), ("cat", "dog", "wolf"))
    fixes = put(here / "fixes.csv", "action,path,other\nlabel,cat/0.jpg,dog")
    run("one", rename_class="wolf=dog", overrides=fixes, where="path!=cat/3.jpg", ratios="train=1")
    shutil.rmtree("one")
    summary = resize(pets(here / "two", [8, 9], ("cat", "wolf")), append=True)
    assert summary.classes == ["cat", "dog"]
    assert [path for path, label in labels().items() if label == "cat"] == ["cat/8.jpg"]

    (here / "nothing").mkdir()
    assert resize("nothing", where=["path!=cat/3.jpg", "label=dog"], limit=2).kept == 2
    assert run("nothing", dry_run=True).sample.known == 7
    refused(r"chooses 1 earlier image \(cat/3.jpg\)", "nothing", where="none", limit="none")
    undone = dict.fromkeys(("rename_class", "overrides", "where", "limit"), "none")
    assert not run("nothing", **undone, allow_loss=True).resize.decoded
    assert len(labels()) == 7
    assert all(path.startswith(label) for path, label in labels().items())


def test_a_month_needs_the_columns_that_options_go_by(here):
    table = visits(here / "one", range(12), here / "1.csv", "file,label,patient_id,age")
    run("one", labels=table, group_by="none", put="test:patient_id=Patient001", where="age>=1")
    for flag, header in (("--put", "file,label,person,age"), ("--where", "file,label,patient_id,years")):
        with pytest.raises(PrepError, match=f"{flag} goes by"):
            run("two", append=True, labels=visits(here / "two", [20, 21], here / "2.csv", header))
