import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.sources.containers import parquet
from tests.containers.support import grey, pixels, reasons, resized, shard, straddlers
from tests.helpers import encoded, put, rows, tar_samples, texture

NAMES = ["tench, Tinca tinca", "crane", "NA", "crane", "Crane", "a|b"]
LABEL = {"label": {"_type": "ClassLabel", "names": NAMES}}


def textures(first, count):
    return [texture(seed) for seed in range(first, first + count)]


def put_shards(src, names, **columns):
    for number, name in enumerate(names):
        put(src / f"{name}.parquet", shard(textures(2 * number, 2), **columns))


def splits(listed):
    return {path.partition(".parquet")[0]: row["split"] for path, row in listed.items()}


def test_what_the_datasets_library_writes_keeps_its_splits_classes_and_pixels(src, work):
    import datasets

    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["z", "y", "x"]))
    for split, first, labels in (
        ("train", 0, [2, 0, 0]),
        ("validation", 3, [0, 2, 2]),
        ("test", 6, [-1] * 3),
    ):
        rows = datasets.Dataset.from_dict({"image": textures(first, 3), "label": labels}, features)
        rows.to_parquet(put(src / f"data/{split}-00000-of-00001.parquet", b""))
    put(src / "figure.png", texture(99))
    summary, listed = resized(src, work)
    assert (summary.classes, summary.given_splits) == (["z", "y", "x"], {"train": 3, "val": 3, "test": 3})
    assert [row["label"] for row in listed.values()] == [*[None] * 3, *"xzzzxx", None]
    assert np.array_equal(pixels(work)["data/train-00000-of-00001.parquet#000002"], texture(2))
    assert reasons(listed, "filtered") == {"figure.png": "beside the shards"}
    assert summary.private_columns == []


def test_class_names_are_taken_as_they_are_and_keep_their_ids(src, work):
    put(src / "a.parquet", shard(textures(0, 6), LABEL, label=[5, 4, 3, 2, 1, 0]))
    summary, listed = resized(src, work)
    assert summary.classes == [*NAMES[:3], "crane (3)", *NAMES[4:]]
    assert [row["label"] for row in listed.values()] == summary.classes[::-1]


@pytest.mark.parametrize("spelling", ["Sequence", "List", None])
def test_a_list_of_classes_is_several_labels(src, work, spelling):
    one = {"_type": "ClassLabel", "names": ["c", "b", "a"]}
    features = {"tags": {"_type": spelling, "feature": one} if spelling else [one]}
    put(src / "a.parquet", shard(textures(0, 3), features, tags=[[0, 2], [], None]))
    summary, listed = resized(src, work)
    assert summary.classes == ["c", "b", "a"]
    assert [row["label"] for row in listed.values()] == [["a", "c"], [], None]


def test_of_two_columns_of_classes_the_user_chooses(src, work):
    features = {
        name: {"_type": "ClassLabel", "names": [f"{name} z", f"{name} y"]} for name in ("fine", "coarse")
    }
    put(src / "a.parquet", shard(textures(0, 2), features, fine=[0, 1], coarse=[1, 1]))
    with pytest.raises(prep.PrepError, match="fine, coarse could each be the label"):
        resized(src, work)
    summary, listed = resized(src, work, label_col="coarse")
    assert summary.classes == ["coarse z", "coarse y"]
    assert {row["label"] for row in listed.values()} == {"coarse y"}


def test_other_columns_are_used_like_a_tables(tmp_path, src, work, caplog):
    columns = {
        "label": list(range(12)) * 2,
        "caption": [f"number {n}" for n in range(24)],
        "meta": [{"patient_id": n // 2, "age": 20.0} for n in range(24)],
        "patient_id": [n // 2 for n in range(24)],
        "embedding": [[0.5] * 4] * 24,
    }
    put(src / "all.parquet", shard(textures(0, 24), **columns))
    with pytest.raises(prep.PrepError, match="--group-by"):
        prep.run(src, tmp_path / "out", work=work, workers=1)
    options = {"group_by": "patient_id", "keep_cols": "meta.age", "tie": "exact"}
    summary = prep.run(src, tmp_path / "out", work=work, workers=1, **options)
    assert summary.resize.classes == list(map(str, range(12)))
    assert not straddlers(rows(work), lambda row: int(row["path"][-2:]) // 2)
    sample = tar_samples(tmp_path / "out")["all.parquet#000022"]
    assert (sample["cls"], sample["txt"], json.loads(sample["json"])["meta.age"]) == (
        b"10",
        b"number 22",
        "20",
    )
    assert "Not read: the Parquet columns embedding" in caplog.text


def test_a_column_may_give_the_splits(src, work):
    put(src / "a.parquet", shard(textures(0, 4), Usage=["Training", "Training", "PublicTest", "PublicTest"]))
    with pytest.raises(prep.PrepError, match="--split-col"):
        resized(src, work)
    summary, _ = resized(src, work, split_col="Usage", split_names="PublicTest=val")
    assert (summary.given_splits, summary.classes) == ({"train": 2, "val": 2}, [])


def test_names_of_files_or_folders_give_the_splits(src, work):
    expected = {
        "en/train-00000-of-00001-8a7b": "train",
        "en/dev": "val",
        "en/partial-test/0000": "test",
        "test/train-00000-of-00001": "test",
        "en/validation_matched-00000-of-00001": "val",
    }
    put_shards(src, expected)
    summary, listed = resized(src, work)
    assert (splits(listed), summary.classes) == (expected, [])


def test_an_unknown_split_is_asked_about(src, work):
    put_shards(src, ["train-00000-of-00001", "extra-00000-of-00001"])
    with pytest.raises(prep.PrepError, match="called extra are in no known split"):
        resized(src, work)
    assert resized(src, work, split_names="extra=test")[0].given_splits == {"train": 2, "test": 2}


def test_of_several_configurations_the_user_chooses(src, work):
    put_shards(src, ["small/train-00000-of-00001", "full/train-00000-of-00001"])
    with pytest.raises(prep.PrepError, match="full, small each have a train split"):
        resized(src, work)
    assert splits(resized(src, work, include="full/*.parquet")[1]) == {"full/train-00000-of-00001": "train"}


def test_a_layout_reads_the_shards_paths(src, work):
    put_shards(src, ["cat/a", "dog/b", "spare"])
    listed = resized(src, work, layout=["val={label}/a.parquet", "train={label}/*"])[1]
    assert [(row["label"], row["split"]) for row in listed.values()][::2] == [
        ("cat", "val"),
        ("dog", "train"),
        (None, None),
    ]


def test_a_missing_shard_is_named_and_stops_the_run_if_it_is_much(src, work, caplog):
    put_shards(src, [f"train-0000{n}-of-00005" for n in (0, 1, 3, 4)])
    assert resized(src, work)[0].kept == 8
    assert "lacks 1 shard: train-00002-of-00005.parquet" in caplog.text
    put_shards(src, ["test-00000-of-00002"])
    with pytest.raises(prep.PrepError, match=r"test-00001-of-00002\.parquet.*--allow-loss"):
        resized(src, work)
    assert resized(src, work, exclude="test-00001-*")[0].kept == 10


def test_a_second_column_of_images_is_a_mask_or_a_choice(src, work):
    ids = [grey(seed, 9, np.uint8) for seed in range(2)]
    cells = [{"bytes": encoded(Image.fromarray(one), "PNG"), "path": None} for one in ids]
    put(src / "a.parquet", shard(textures(0, 3), annotation=[*cells, None]))
    listed = resized(src, work)[1]
    assert np.array_equal(list(pixels(work, "mask_").values()), ids)
    assert reasons(listed, "filtered") == {"a.parquet#000002": "no mask"}

    put(
        src / "a.parquet",
        shard(textures(0, 2), column="before", after=[encoded(one, "PNG") for one in textures(5, 2)]),
    )
    with pytest.raises(prep.PrepError, match=r"before, after.*--path-col"):
        resized(src, work)
    for column, seed in (("before", 1), ("after", 6)):
        resized(src, work, path_col=column)
        assert np.array_equal(pixels(work)["a.parquet#000001"], texture(seed))


def test_tables_and_sound_are_no_images(src, work):
    put(src / "a.png", texture(0))
    put(src / "sound.parquet", shard([b"RIFF....WAVE"]))
    put(src / "cut.parquet", b"PAR1")
    named = pq.read_table(io.BytesIO(shard([b"", None], {})))[1:]
    pq.write_table(named, src / "names.parquet")
    table = pa.table({"image": [{"bytes": encoded(texture(0)), "path": "a.png"}], "label": ["cat"]})
    pq.write_table(table, src / "labels.parquet")
    listed = resized(src, work, labels=src / "labels.parquet")[1]
    assert {path: row["label"] for path, row in listed.items()} == {"a.png": "cat"}


def test_damage_costs_a_row_a_row_group_or_a_file(src, work):
    data = shard([*textures(0, 7), None, b"junk"], LABEL, label=[0] * 9)
    start = pq.ParquetFile(io.BytesIO(data)).metadata.row_group(1).column(0).dictionary_page_offset
    put(src / "a.parquet", data[:start] + b"\xff" * 40 + data[start + 40 :])
    put(src / "b.parquet", data[:-100])
    put(src / "c.parquet", shard(textures(9, 1), LABEL, label=[len(NAMES)]))
    found = reasons(resized(src, work)[1])
    assert list(found) == [*(f"a.parquet#00000{row}" for row in (3, 4, 5, 7, 8)), "b.parquet", "c.parquet"]
    assert "truncated" in found["b.parquet"]
    assert "nothing in image.bytes" in found["a.parquet#000007"]


@given(st.integers(1, 12), st.lists(st.integers(0, 11), max_size=12))
def test_rows_come_in_any_order(in_a_group, order):
    cells = [b"%d" % row * 100 for row in range(12)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "_MOST_IN_A_BATCH", 2)
        reel = parquet.ParquetShards().reel(io.BytesIO(shard(cells, rows_in_a_group=in_a_group)))
        assert [reel("{}:{}:image.bytes".format(*divmod(row, in_a_group))) for row in order] == [
            cells[row] for row in order
        ]


def test_a_large_row_group_is_read_a_little_at_a_time():
    cells = [np.random.default_rng(row).bytes(100_000) for row in range(600)]
    pq.write_table(
        pa.table({"image": cells}), file := io.BytesIO(), use_dictionary=False, write_batch_size=10
    )
    reel, before = parquet.ParquetShards().reel(file), pa.total_allocated_bytes()
    for row, cell in enumerate(cells):
        assert reel(f"0:{row}:image") == cell
        assert pa.total_allocated_bytes() - before < 20e6
