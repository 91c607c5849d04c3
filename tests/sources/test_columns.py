"""Splits, captions and tags in columns, wherever those come from, and the stops for tables and sidecars."""

import json
import shutil

import pytest

import prep
from prep.errors import PrepError
from tests.helpers import encoded, put, put_pictures, rows, tar_of, texture


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def table(tmp_path):
    return lambda *lines, name="t.csv": put(tmp_path / name, "\n".join(lines) + "\n")


def column(listed, name):
    return [row[name] for row in listed.values() if row["status"] == "kept"]


def flat(src, count):
    return put_pictures(src, [f"{i}.jpg" for i in range(count)])


def test_a_split_column_reads_alike_however_it_was_saved(src, listed, table):
    labels = table("file,label,held", "0,a,FALSE", "1,a,True", "2,a,2.0", "3,a,NA")
    found = listed(flat(src, 4), labels=labels, split_col="Held", split_names="false=train,true=val,2=ood")
    assert column(found, "split") == ["train", "val", "ood", None]
    with pytest.raises(PrepError, match=r"line 4 has the split '2\.0'.*--split-names"):
        listed(src, split_names="false=train,true=val")


@pytest.mark.parametrize(
    "cells", [("valid", "invalid"), ("train", "bus"), ("test tube", "beaker", "flask"), ("train", "train")]
)
def test_other_words_are_no_splits(src, listed, table, cells):
    labels = table("file,label,kind", *(f"{i},a,{cell}" for i, cell in enumerate(cells)))
    assert len(listed(flat(src, len(cells)), labels=labels)) == len(cells)


def test_a_column_that_agrees_with_the_folders_raises_no_question(src, listed, table):
    put_pictures(src, ["train/0.jpg", "test/1.jpg"])
    assert len(listed(src, labels=table("file,label,Usage", "0,a,Training", "1,a,PublicTest"))) == 2


def test_splitting_a_table_keeps_a_split_under_another_name(tmp_path, table):
    source = table("id,label,is_valid", *(f"s{i},a,{i > 7}" for i in range(10)))
    with pytest.raises(PrepError, match="is_valid") as caught:
        prep.split(source, out="o.csv")
    assert caught.value.add == ("--split-col", "is_valid", "--split-names", "False=train,True=val")
    summary = prep.split(source, out="o.csv", split_col="is_valid", split_names="False=train,True=val")
    assert {name: part.samples for name, part in summary.splits.items()} == {"train": 8, "val": 2}


def test_sentences_are_no_classes(src, sharded, table):
    labels = table("file,description", *(f"{i},a dog and {name}" for i, name in enumerate(["Al", "Bo"])))
    with pytest.raises(PrepError, match="--text-col description"):
        sharded(flat(src, 2), labels=labels)
    assert sharded(src, labels=labels, text_col="description")["1.jpg"]["txt"] == b"a dog and Bo"


def test_the_keys_of_sidecars_serve_as_a_tables_columns_do(src, sharded):
    for i, part in enumerate("AB"):
        put(flat(src, 2) / f"{i}.json", json.dumps({"tags": f"x;{part}", "alt": f"text {i}", "part": part}))
    options = {"label_col": "tags", "label_sep": ";", "text_col": "alt", "split_col": "part"}
    sample = sharded(src, **options, split_names="A=train,B=val")["1.jpg"]
    assert (json.loads(sample["json"])["label"], sample["txt"]) == (["B", "x"], b"text 1")
    assert column(rows("work"), "split") == ["train", "val"]


def test_label_sep_none_keeps_a_cell_whole(src, listed, table):
    found = listed(flat(src, 2), labels=table("file,tags", "0,a|b", "1,a b"), label_sep="none")
    assert column(found, "label") == ["a|b", "a b"]


@pytest.mark.parametrize(
    ("lines", "offer"),
    [
        (["file,landmark_id", "0,7", "1,8"], "--label-col landmark_id"),
        (["file,label", "0,", "1,"], "all blank"),
    ],
)
def test_a_table_that_gives_nothing_stops(src, listed, table, lines, offer):
    with pytest.raises(PrepError, match=offer):
        listed(flat(src, 2), labels=table(*lines))
    assert len(listed(src, labels=table("file,patient_id", "0,7", "1,8"))) == 2


def test_a_table_for_few_images_needs_leave_once(src, listed, table):
    labels = table("file,label", "0,a", "1,b")
    with pytest.raises(PrepError, match=r"6 of 8 images.*--allow-loss"):
        listed(flat(src, 8), labels=labels)
    assert listed(src, labels=labels, allow_loss=True) == listed(src)


def test_a_set_to_predict_on_keeps_the_images_without_a_row(src, table):
    prep.run(flat(src, 6), "out", labels=table("file,label", "0,a"), ratios="test=1", workers=1)
    assert column(rows("out.work"), "label") == ["a", *[None] * 5]


@pytest.mark.parametrize("val", [["v.csv"], []])
def test_val_must_have_some_of_trains_classes(src, listed, table, val):
    put_pictures(src, ["train/a.jpg", "val/b.jpg"])
    table("file,label", "b,0", name="v.csv")
    with pytest.raises(PrepError, match=r"train has the classes cat and val has (0|none)"):
        listed(src, labels=[table("file,label", "a,cat"), *val])


def test_all_questions_are_asked_at_once(src, listed, table):
    labels = table("file,tags,set", *(f"{i},{'ab'[i % 2]} c,{('train', 'test')[i % 2]}" for i in range(4)))
    with pytest.raises(PrepError) as caught:
        listed(flat(src, 4), labels=labels)
    assert caught.value.add == ("--label-sep", " ", "--split-col", "set")


def test_the_row_of_an_excluded_image_goes_to_no_other(src, listed, table, caplog):
    put_pictures(src, ["1.jpg", "3.jpg", "old/3.jpg", "new/4.jpg", "old/4.jpg"])
    found = listed(src, labels=table("file,label", "1.jpg,a", "old/3.jpg,b", "4.jpg,c"), exclude="old")
    assert {path: row["label"] for path, row in found.items() if row["label"]} == {
        "1.jpg": "a",
        "new/4.jpg": "c",
    }
    assert "without a file" not in caplog.text


def test_the_table_of_an_excluded_split_labels_no_other(src, listed, table):
    put_pictures(src, ["train/1.jpg", "test/1.jpg"])
    found = listed(src, labels=table("id,label", "1,a", name="train.csv"), exclude="train")
    assert column(found, "label") == [None]


@pytest.mark.parametrize("packing", [None, "zip"])
def test_hugging_face_metadata_is_read_from_its_own_folder(tmp_path, src, sharded, packing):
    put_pictures(src, ["train/0.jpg", "train/more/0.jpg", "test/0.jpg"])
    put(src / "train/metadata.csv", "file_name,text,likes\n0.jpg,one,3\nmore/0.jpg,two,4\n")
    put(src / "test/metadata.jsonl", '{"file_name": "0.jpg", "text": "three"}\n')
    put(src / "metadata.csv", "about,this\nnothing,here\n")
    source = shutil.make_archive(tmp_path / "a", packing, src) if packing else src
    texts = {path: one["txt"] for path, one in sharded(source).items()}
    assert texts == {"train/0.jpg": b"one", "train/more/0.jpg": b"two", "test/0.jpg": b"three"}


def test_an_official_split_in_a_zip_can_be_named(tmp_path, src, listed):
    put(flat(src, 3) / "lists/train.txt", "0.jpg a\n1.jpg b\n")
    put(src / "lists/test.txt", "2.jpg a\n")
    source = shutil.make_archive("a", "zip", src)
    with pytest.raises(PrepError, match=r"--labels a\.zip/lists/test\.txt --labels a\.zip/lists/train\.txt"):
        listed(source)
    found = listed(source, labels=["a.zip/lists/test.txt", "a.zip/lists/train.txt"])
    assert column(found, "split") == ["train", "train", "test"]


def test_only_annotations_that_nothing_read_are_named(src, listed, caplog):
    put_pictures(src, ["a.jpg", "gone.jpg"])
    for name in ("a.txt", "gone.txt", "README.txt", "Annotations/a.xml", "labels.mat", "test.csv"):
        put(src / name, "some\nwords\n")
    listed(src, exclude="gone.jpg")
    assert "Not read: 3 annotation files (labels.mat, test.csv, Annotations/a.xml)" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("0.json", b"{", "needs the JSON sidecars"),
        ("0.json", b'{"who": "Ren\xe9"}', "--encoding"),
        ("late/0.json", b'{"who": "p0"}', "late/0.json is not read"),
    ],
)
def test_a_sidecar_that_the_groups_need_must_be_read(src, name, content, message):
    for i in range(1, 6):
        put(src / f"{i}.json", json.dumps({"who": f"p{i // 2}"}))
    put(flat(src, 6) / name, content)
    with pytest.raises(PrepError, match=message):
        prep.run(src, "out", group_by="who", workers=1)


@pytest.mark.parametrize("name", ["00000.tar", "data.tar"])
def test_the_members_of_a_sample_are_joined_by_key(src, sharded, name):
    members = {}
    for i in range(2):
        members |= {
            f"k{i}.input.jpg": encoded(texture(i)),
            f"k{i}.output.cls": b"%d" % i,
            f"k{i}.alt.txt": b"t%d" % i,
        }
    samples = sharded(
        put(src / name, tar_of(members)) if name == "data.tar" else put(src / name, tar_of(members)).parent
    )
    assert [(one["cls"], one["txt"]) for _, one in sorted(samples.items())] == [(b"0", b"t0"), (b"1", b"t1")]


@pytest.mark.parametrize(
    ("extra", "message"), [("k.out.jpg", "several images each"), ("k.b.cls", "both belong to")]
)
def test_a_sample_with_two_of_a_kind_is_asked_about(src, listed, extra, message):
    put(src / "00000.tar", tar_of({"k.in.jpg": encoded(texture(0)), "k.a.cls": b"0", extra: b"1"}))
    with pytest.raises(PrepError, match=message):
        listed(src)
