"""How label tables combine with folders. tests/tables has the reading and the join themselves."""

import json
import logging

import fsspec
import pytest

import prep
from prep.format import read_manifest
from tests.helpers import put, put_pictures


def table(tmp_path, *lines):
    return put(tmp_path / "labels.csv", "\n".join(lines) + "\n")


def verdicts(rows):
    return {path: (row["status"], row["label"]) for path, row in rows.items()}


def test_a_competitions_test_folder_stays_whole_and_unlabelled(tmp_path, src, listed):
    put_pictures(
        src, ["train/p1/a.jpg", "train/p2/b.jpg", "train/p2/c.jpg", "test/p3/d.jpg", "test/p4/e.jpg"]
    )
    assert verdicts(listed(src, labels=table(tmp_path, "id,label", "a,sick", "b,"))) == {
        "train/p1/a.jpg": ("kept", "sick"),
        "train/p2/b.jpg": ("kept", None),
        "train/p2/c.jpg": ("filtered", None),
        "test/p3/d.jpg": ("kept", None),
        "test/p4/e.jpg": ("kept", None),
    }
    assert listed.summary.classes == ["sick"]


def test_val_labels_leave_the_train_folders_alone(tmp_path, src, listed):
    put_pictures(src, ["train/n1/a.jpg", "train/n2/b.jpg", "val/v.jpg"])
    rows = listed(src, labels=table(tmp_path, "id,label", "v,n2"))
    assert [row["label"] for row in rows.values()] == ["n1", "n2", "n2"]


def test_a_new_label_table_decodes_nothing(tmp_path, src, listed):
    put_pictures(src, ["a.jpg", "b.jpg"])
    listed(src, labels=table(tmp_path, "id,label", "a,x", "b,y"))
    rows = listed(src, labels=table(tmp_path, "id,label", "a,z", "b,x"))
    assert [row["label"] for row in rows.values()] == ["z", "x"]
    assert listed.summary.decoded == 0


def test_labels_from_zero_keep_their_values_even_without_files(tmp_path, src, sharded):
    put_pictures(src, ["2.jpg", "10.jpg"])
    samples = sharded(src, labels=table(tmp_path, "file,label", *(f"{i}.jpg,{i}" for i in range(12))))
    assert {path: sample["cls"] for path, sample in samples.items()} == {"2.jpg": b"2", "10.jpg": b"10"}


def test_numbered_folders_sort_as_in_image_folder(tmp_path, src, sharded):
    sharded(put_pictures(src, [f"{i}/a.jpg" for i in range(11)]))
    assert read_manifest(tmp_path / "out").schema.label.classes[:3] == ("0", "1", "10")


@pytest.mark.parametrize(
    ("keep", "expected"),
    [("all", {"Age": "007", "source_group": "g"}), ((), {}), ("age", {"Age": "007"}), ("none", {})],
)
def test_other_columns_travel_only_if_asked_for(tmp_path, src, sharded, keep, expected):
    put_pictures(src, ["a.jpg"])
    samples = sharded(src, labels=table(tmp_path, "file,label,Age,group", "a.jpg,x,007,g"), keep_cols=keep)
    meta = json.loads(samples["a.jpg"]["json"])
    assert meta == {"path": "a.jpg", "label": "x", "group": meta["group"], **expected}


def test_a_misspelt_kept_column_is_named_beside_the_real_ones(tmp_path, src, listed):
    put_pictures(src, ["a.jpg"])
    with pytest.raises(prep.PrepError, match=r"'agee'.*age"):
        listed(src, labels=table(tmp_path, "file,label,age", "a.jpg,x,7"), keep_cols="agee")


def test_boxes_after_the_folders_classes_are_refused_and_the_remedy_works(tmp_path, src, listed):
    put_pictures(src, ["train/n1/a.jpg", "train/n2/b.jpg", "val/v.jpg", "val/w.jpg"])
    lines = ["ImageId,PredictionString", "v,n2 240 170 260 240 ", "w,n1 1 2 3 4 n1 5 6 7 8 "]
    with pytest.raises(prep.PrepError, match=r"boxes after its.*'n1 1 2 3 4 n1 5 6 7 8'.*cut -d' ' -f1"):
        listed(src, labels=table(tmp_path, *lines))
    rows = listed(src, labels=table(tmp_path, *(line.split(" ")[0] for line in lines)))
    assert [row["label"] for row in rows.values()] == ["n1", "n2", "n2", "n1"]


def test_undecodable_cells_stop_only_the_columns_in_use(tmp_path, src, listed):
    put_pictures(src, ["a.jpg", "b.jpg"])
    labels = put(tmp_path / "t.csv", "file,label,Größe,by\na.jpg,x,1,René\nb.jpg,y,2,Renè\n".encode("cp1252"))
    assert [row["label"] for row in listed(src, labels=labels).values()] == ["x", "y"]
    for options in ({"keep_cols": "by"}, {"keep_cols": "all"}, {"label_col": "by"}, {"label_col": "Größe"}):
        with pytest.raises(prep.PrepError, match=r"t\.csv.*--encoding"):
            listed(src, labels=labels, **options)
    rows = listed(src, labels=labels, label_col="by", encoding="cp1252")
    assert [row["label"] for row in rows.values()] == ["René", "Renè"]


def test_folders_that_are_none_of_the_tables_classes_stop_the_run(tmp_path, src, listed):
    put_pictures(src, ["train/a.jpg", "train/b.jpg", "val/case1/c.jpg", "val/case2/d.jpg"])
    with pytest.raises(prep.PrepError, match=r"case1, case2.*no name in common"):
        listed(src, labels=table(tmp_path, "id,label", "a,sick", "b,well"))


def test_what_may_be_held_out_needs_a_split_or_an_exclusion(tmp_path, src, listed):
    names = ["train/a/2.jpg", "train/b/3.jpg", "val/a/4.jpg", "holdout/a/1.jpg"]
    put_pictures(src, names)
    with pytest.raises(prep.PrepError, match=r"holdout belongs to no split.*--exclude"):
        listed(src)
    rows = (f"{name},{'test' if name == names[-1] else ''}" for name in names)
    assert listed(src, labels=table(tmp_path, "file,split", *rows))[names[-1]]["split"] == "test"
    assert listed(src, labels="none", exclude="holdout")[names[-1]]["status"] == "filtered"


def test_a_preview_beside_the_splits_is_filtered_and_more_images_stop_the_run(src, listed):
    put_pictures(src, ["train/1.jpg", "val/2.jpg", "preview.jpg"])
    assert listed(src)["preview.jpg"]["reason"] == "beside the split folders"
    put_pictures(src, [f"{i}.jpg" for i in range(4)], 10)
    with pytest.raises(prep.PrepError, match="belongs to no split"):
        listed(src)


def test_messages_about_a_fetched_table_can_be_traced_to_its_url(tmp_path, src, listed, caplog):
    url = f"memory://{tmp_path.name}/labels.csv"
    with fsspec.open(url, "w") as file:
        file.write("id,label\na,cat\n")
    caplog.set_level(logging.INFO, "prep")
    assert listed(put_pictures(src, ["a.jpg"]), labels=url)["a.jpg"]["label"] == "cat"
    (name,) = (line.partition(": found")[0] for line in caplog.messages if ": found the image" in line)
    assert f"Fetched {url} as {name}." in caplog.messages


def test_a_split_table_serves_as_labels_with_its_escaped_cells_and_withheld_rows(tmp_path, src, listed):
    names = [f"{sign}{i}.jpg" for sign in "-=@a" for i in range(3)]
    put_pictures(src, names)
    lines = [f"{name},=x,{i % 11},{'test' if i > 8 else 'train'}" for i, name in enumerate(names)]
    table = put(tmp_path / "t.csv", "\n".join(["file,label,patient,split", *lines]))
    prep.split(table, out=tmp_path / "o.csv", group_by=["patient"])
    found = listed(src, labels=[tmp_path / "o.csv"])
    assert "withheld as a leak" in found.pop("-0.jpg")["reason"]
    assert {(row["status"], row["label"]) for row in found.values()} == {("kept", "=x")}
