"""The recipes for containers, each on the layout that its comment describes."""

import io
import json

import numpy as np
import pytest
from PIL import Image

import prep
from tests.containers.support import grey, moving, scan, shard, stack, straddlers, video
from tests.helpers import put, rows, tar_samples, texture
from tests.recipes.support import recipe


@pytest.fixture
def run(tmp_path):
    def run(config, files):
        for name, data in files.items():
            put(tmp_path / "src" / name, data)
        prep.run(tmp_path / "src", tmp_path / "out", config=config, workers=1)
        return rows(tmp_path / "out.work"), tar_samples(tmp_path / "out")

    return run


def file_of(row):
    return row["path"].partition("#")[0]


def test_hugging_face_shards_keep_val_whole(run):
    features = {"label": {"_type": "ClassLabel", "names": ["waffles", "pho"]}}
    files = {
        f"data/{split}-00000-of-00001.parquet": shard(
            map(texture, seeds), features, label=[s % 2 for s in seeds]
        )
        for split, seeds in (("train", range(6)), ("validation", range(5, 8)))
    }
    listed, samples = run(recipe("hugging-face.toml"), files)
    assert [row["split"] for row in listed.values()] == [*["train"] * 5, None, *["val"] * 3]
    assert samples["data/train-00000-of-00001.parquet#000001"]["cls"] == b"1"


def test_dicom_slices_get_the_lung_window_and_folds_by_patient(run):
    files = {
        f"{'ab'[n % 2]}/P00{n}/IM{shot}": scan(
            grey(2 * n + shot), PatientID=f"P00{n}", RescaleSlope=1, RescaleIntercept=-2000
        )
        for n in range(12)
        for shot in range(2)
    }
    listed, samples = run(recipe("dicom.toml"), files)
    assert len({(row["path"][:-4], row["split"], row["fold"]) for row in listed.values()}) == 12
    assert {row["fold"] for row in listed.values()} >= set(range(5))
    path = next(path for path, row in listed.items() if row["source_path"] == "a/P000/IM0")
    stored = np.asarray(Image.open(io.BytesIO(samples[path]["png"])))[..., 0]
    assert np.abs(stored - np.clip((grey(0) - 650.0) / 1500, 0, 1) * 255).max() <= 0.51
    assert "P000" not in path


def test_videos_give_two_frames_a_second_with_their_times(run):
    files = {f"{'ab'[n % 2]}/v{n}.avi": video(moving(n, 12), "avi", "mpeg4") for n in range(7)}
    listed, samples = run(recipe("videos.toml"), files)
    assert not straddlers(listed, file_of)
    assert json.loads(samples["b/v1.avi#000005"]["json"])["seconds"] == "0.500"


def test_stacks_come_with_their_masks(run):
    files = {
        f"{folder}/embryo_{n}.tif": stack([grey(2 * n + page, *how) for page in range(2)])
        for folder, how in (("images", ()), ("masks", (3, np.uint8)))
        for n in range(4)
    }
    listed, samples = run(recipe("tiff-stacks.toml"), files)
    assert not straddlers(listed, file_of)
    mask = Image.open(io.BytesIO(samples["images/embryo_1.tif#000001"]["mask.png"]))
    assert np.array_equal(mask, grey(3, 3, np.uint8))
