"""Renaming, merging and correcting labels, and taking the ids of another dataset."""

import io
import json
import shutil
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image

import prep
from prep.errors import PrepError
from prep.format import read_manifest
from prep.workspace import Workspace
from tests.helpers import put, put_pictures, rows, tar_samples, texture
from tests.objects.support import put_all, stored, voc

ANIMALS = ("cat", "dog", "wolf", "zebra")


def run(tmp_path, source="src", out="out", **options):
    """The dataset's classes, and the name that each sample's id stands for."""
    summary = prep.run(tmp_path / source, tmp_path / out, workers=1, tie="exact", drop="exact", **options)
    classes = list(read_manifest(tmp_path / out).schema.label.classes)
    samples = tar_samples(tmp_path / out)
    names = {path: classes[int(sample["cls"])] for path, sample in samples.items()}
    assert names == {path: json.loads(sample["json"])["label"] for path, sample in samples.items()}
    return classes, names, summary


def fixes(tmp_path, *lines):
    return put(tmp_path / "fixes.csv", "\n".join(["action,path,other", *(f"label,{line}" for line in lines)]))


def publish(tmp_path, **options):
    """The quick way to a dataset's classes."""
    prep.resize(tmp_path / "src", tmp_path / "work", workers=1, **options)
    prep.shard(tmp_path / "work", tmp_path / "out")
    return list(read_manifest(tmp_path / "out").schema.label.classes)


@pytest.fixture
def animals(tmp_path):
    return put_pictures(tmp_path / "src", [f"{ANIMALS[i % 4]}/{i}.jpg" for i in range(12)])


def test_a_second_month_of_labels(tmp_path, animals):
    shutil.copy(animals / "wolf/2.jpg", animals / "dog/twin.jpg")
    assert run(tmp_path)[2].dedupe.conflicts == 2
    before = {path: row["split"] for path, row in rows(tmp_path / "out.work").items()}

    overrides = fixes(tmp_path, "cat/0.jpg,wolf")
    classes, names, summary = run(tmp_path, rename_class=["wolf=dog", "cat=feline"], overrides=overrides)
    assert classes == ["feline", "dog", "zebra"]
    assert Counter(names.values()) == {"feline": 2, "dog": 7, "zebra": 3}
    assert (summary.resize.decoded, summary.resize.corrected, summary.dedupe.conflicts) == (0, 1, 0)
    assert all(row["split"] in (None, before[path]) for path, row in rows(tmp_path / "out.work").items())

    overrides.unlink()
    again = run(tmp_path)
    assert again[:2] == (classes, names)
    assert not again[2].shard.published

    classes, names, _ = run(tmp_path, rename_class="none", overrides="none")
    assert classes == ["cat", "dog", "zebra", "wolf"]
    assert names == {path: path.partition("/")[0] for path in before}


def test_renames_keep_their_ids_on_every_run(tmp_path, animals, monkeypatch):
    publish(tmp_path)
    with monkeypatch.context() as patch:  # as if killed between the history and the record
        patch.setattr(Workspace, "commit", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            publish(tmp_path, rename_class=["cat=dog", "dog=cat"])
    for _ in range(2):
        assert publish(tmp_path, rename_class=["cat=dog", "dog=cat"]) == ["dog", "cat", "wolf", "zebra"]
    assert publish(tmp_path, rename_class=[f"{name}=x{name}" for name in ANIMALS]) == [
        f"x{n}" for n in ANIMALS
    ]
    put(animals / "ant/1.jpg", texture(50))
    shutil.rmtree(animals / "zebra")
    assert publish(tmp_path) == ["xcat", "xdog", "xwolf", "xzebra", "ant"]
    assert publish(tmp_path, rename_class="ant=cat") == ["cat", "dog", "wolf", "zebra"]


def test_dedupe_corrects_labels_without_the_source(tmp_path, animals):
    work = tmp_path / "work"
    prep.resize(animals, work, workers=1, rename_class="wolf=dog")
    animals.rename(tmp_path / "away")
    prep.dedupe(
        work, tie="exact", drop="exact", overrides=fixes(tmp_path, "cat/0.jpg,bird", "wolf/2.jpg,cat")
    )
    assert [rows(work)[path]["label"] for path in ("cat/0.jpg", "wolf/2.jpg", "wolf/6.jpg")] == [
        "bird",
        "cat",
        "dog",
    ]
    (tmp_path / "away").rename(animals)
    assert prep.resize(animals, work, workers=1).classes == ["cat", "dog", "zebra", "bird"]
    prep.split(work)  # which a stale dedupe would stop
    for lines, said in [
        (["cat/0.jpg,Dog"], "spelt 'dog'"),
        (["cat/0.jpg,dog", "cat/0.jpg,zebra"], "has one class"),
        (["cat/99.jpg,dog"], "no known image"),
        (["cat/0.jpg,"], "its label under"),
    ]:
        with pytest.raises(PrepError, match=said):
            prep.dedupe(work, overrides=fixes(tmp_path, *lines))
    assert rows(work)["cat/0.jpg"]["label"] == "bird"
    prep.dedupe(work, overrides="none")
    assert rows(work)["cat/0.jpg"]["label"] == "cat"


def test_the_ids_of_a_file_or_another_dataset(tmp_path, animals):
    listed = put(tmp_path / "names.txt", "\ufeff# by id\r\nzebra\r\n wolf\r\ndog\r\nbee\r\ncat\r\n\r\n")
    publish(tmp_path)
    assert publish(tmp_path, classes=listed) == ["zebra", "wolf", "dog", "bee", "cat"]
    listed.unlink()
    assert publish(tmp_path) == ["zebra", "wolf", "dog", "bee", "cat"]

    outside = put_pictures(tmp_path / "outside", ["dog/1.jpg", "dog/2.jpg", "fox/3.jpg"], 30)
    with pytest.raises(PrepError, match=r"lacks 1 class of the source: 'fox', as in fox/3\.jpg"):
        prep.resize(outside, tmp_path / "second.work", classes=tmp_path / "out")
    assert not list(tmp_path.glob("second.work/parts/*"))
    classes, names, _ = run(tmp_path, "outside", "second", classes=tmp_path / "out", where="label!=fox")
    assert (classes[2], names) == ("dog", {"dog/1.jpg": "dog", "dog/2.jpg": "dog"})

    shutil.rmtree(outside / "fox")  # A lone folder would otherwise be taken to wrap the source.
    prep.resize(outside, tmp_path / "lone", workers=1, classes=tmp_path / "out")
    assert rows(tmp_path / "lone")["dog/1.jpg"]["label"] == "dog"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"rename_class": "wolfe=dog"}, "no class 'wolfe'.*one of cat, dog, wolf, zebra"),
        ({"rename_class": "wolf"}, "not OLD=NEW"),
        ({"rename_class": ["wolf=a", "wolf=b"]}, "two names"),
        ({"classes": "class\ncat\ndog\nwolf\nzebra"}, "remove that header"),
        ({"classes": "cat\ndog\ncat"}, "'cat' twice"),
        ({"mask_ids": "1=2"}, "finds no masks"),
    ],
)
def test_what_cannot_take_effect_stops_before_decoding(tmp_path, animals, options, said):
    if "classes" in options:
        options = {"classes": put(tmp_path / "names.txt", options["classes"])}
    with pytest.raises(PrepError, match=said):
        prep.resize(animals, tmp_path / "work", **options)
    assert not list(tmp_path.glob("work/parts/*"))


def test_lists_of_classes_and_numbers(tmp_path):
    source, work = put_pictures(tmp_path / "src", ["0.jpg", "1.jpg", "2.jpg"]), tmp_path / "work"
    table = put(tmp_path / "t.csv", "file,tags,mass\n0.jpg,a|b,1.5\n1.jpg,b|c,2.5\n2.jpg,c,3.5\n")
    prep.resize(source, work, workers=1, labels=table, rename_class="b=a")
    prep.dedupe(work, tie="exact", drop="exact", overrides=fixes(tmp_path, "1.jpg,c=d", "2.jpg,c|b"))
    assert [row["label"] for row in rows(work).values()] == [["a"], ["a", "d"], ["c", "a"]]

    prep.resize(source, work := tmp_path / "numbers", workers=1, labels=table, label_col="mass")
    prep.dedupe(work, tie="exact", drop="exact", overrides=fixes(tmp_path, "1.jpg,7"))
    assert [row["label"] for row in rows(work).values()] == [1.5, 7, 3.5]


def test_object_classes(tmp_path):
    put_pictures(tmp_path / "src", ["a.jpg", "b.jpg"])
    boxes = [("cat", 1, 1, 20, 20), ("wolf", 9, 9, 40, 40), ("dog", 5, 5, 30, 30)]
    put_all(tmp_path / "src", {"a.xml": voc(*boxes[:2]), "b.xml": voc(boxes[2])})
    _, before = stored(tmp_path)
    field, samples = stored(tmp_path, rename_class=["wolf=dog", "cat=feline"])
    assert (field.classes, samples["a.jpg"]["labels"]) == (("feline", "dog"), [0, 1])
    assert samples["a.jpg"]["boxes"] == before["a.jpg"]["boxes"]

    assert [row["path"] for row in prep.list_rows(tmp_path / "work", where="objects!=feline")] == ["b.jpg"]
    with pytest.raises(PrepError, match="say which with OLD=NEW"):
        prep.dedupe(tmp_path / "work", overrides=fixes(tmp_path, "a.jpg,dog"))
    overrides = fixes(tmp_path, "a.jpg,feline=dog", "b.jpg,feline")
    prep.dedupe(tmp_path / "work", tie="exact", drop="exact", overrides=overrides)
    _, samples = stored(tmp_path)
    assert [samples[path]["names"] for path in ("a.jpg", "b.jpg")] == [["dog", "dog"], ["feline"]]


def test_yolo_lines_follow_the_ids(tmp_path):
    put_pictures(tmp_path / "src", ["images/a.jpg", "images/b.jpg"])
    lines = {"labels/a.txt": "0 0.50 0.5 0.25 0.25\n", "labels/b.txt": "2 0.5 0.5 0.5 0.5\n1 0.5 0.5 1 1\n"}
    put_all(tmp_path / "src", {**lines, "data.yaml": "names: [cat, dog, wolf]"})
    _, samples = stored(tmp_path, rename_class="dog=cat")
    texts = {path: sample["txt"].decode() for path, sample in tar_samples(tmp_path / "out").items()}
    assert samples["images/b.jpg"]["labels"] == [1, 0]
    assert texts == {
        "images/a.jpg": lines["labels/a.txt"],
        "images/b.jpg": "1 0.5 0.5 0.5 0.5\n0 0.5 0.5 1 1\n",
    }


@pytest.mark.parametrize(
    ("mode", "typed", "expected"),
    [
        ("L", "7=1,26=300", [0, 1, 300]),
        ("P", ["#ff0000=1", "*=255"], [255, 1, 255]),
        ("RGB", "#FF0000=2,#0000ff=1", [0, 2, 1]),
    ],
)
def test_the_shards_hold_the_mapped_ids_of_masks(tmp_path, mode, typed, expected):
    source = put_pictures(tmp_path / "src", ["a.jpg", "b.jpg"])
    which = np.tile(np.arange(64) // 22, (48, 1))
    colours = np.zeros((256, 3), np.uint8)
    colours[[7, 26]] = (255, 0, 0), (0, 0, 255)
    ids = np.array([0, 7, 26], np.uint8)[which]
    mask = Image.fromarray(colours[ids] if mode == "RGB" else ids)
    if mode == "P":
        mask.putpalette(colours.tobytes())
    masks = put_all(tmp_path / "masks", {"a.png": mask, "b.png": mask})

    def published(**options):
        decoded = prep.resize(source, tmp_path / "work", workers=1, masks=masks, **options).decoded
        prep.shard(tmp_path / "work", tmp_path / "out")
        assert not prep.verify(tmp_path / "out").problems
        return decoded, np.asarray(Image.open(io.BytesIO(tar_samples(tmp_path / "out")["a.jpg"]["mask.png"])))

    published()
    decoded, mapped = published(mask_ids=typed)
    assert decoded == 0
    assert np.array_equal(mapped, np.array(expected)[which])
    with pytest.raises(PrepError, match="no id to the colours #0000ff" if mode == "RGB" else "hold 0, 7, 26"):
        published(mask_ids="#ff0000=1" if mode == "RGB" else "8=1")
    if mode == "L":
        (source := tmp_path / "nothing new").mkdir()
        masks = None
        assert np.array_equal(published(append=True)[1], mapped)
    assert np.array_equal(published(mask_ids="none")[1], np.asarray(mask))


def test_the_classes_of_a_field_are_renamed_under_its_name(tmp_path):
    put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(6)])
    lines = (f"{i}.jpg,{ANIMALS[i % 2]},{ANIMALS[i % 3]}" for i in range(6))
    table = put(tmp_path / "t.csv", "\n".join(["file,label,guess", *lines]))

    def classes(**options):
        publish(tmp_path, **options)
        return [field.classes for field in read_manifest(tmp_path / "out").schema if field.classes]

    assert classes(labels=table, label_col="label", field="guess:class") == [ANIMALS[:2], ANIMALS[:3]]
    with pytest.raises(PrepError, match="one of cat, dog, guess:cat, guess:dog, guess:wolf"):
        classes(rename_class="wolf=dog")
    renames = ["dog=pup", "guess:cat=lynx", "guess:wolf=dog"]
    assert classes(rename_class=renames) == [("cat", "pup"), ("lynx", "dog")]
    assert json.loads(tar_samples(tmp_path / "out")["2.jpg"]["json"])["guess"] == "dog"
    assert classes(rename_class="none") == [ANIMALS[:2], ANIMALS[:3]]
