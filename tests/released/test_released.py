"""What a release stored must open whole in every later one. `store.py` makes the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import prep
from tests.helpers import digests, rows
from tests.released.store import ADD, open_loader, two_epochs

RELEASES = ["0.2.0"]


@pytest.fixture(params=[f"{release}-{case}" for release in RELEASES for case in ADD])
def stored(request, tmp_path, monkeypatch):
    release, case = request.param.split("-")
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / case)
    return {"case": case, **json.loads(Path("expected.json").read_text())}


def manifest():
    return json.loads(Path("out/manifest.json").read_text())


def listed(expected):
    """What `prep list` says of the stored rows, less any column that a later release has added."""
    found = rows("work")
    return {path: {name: found[path][name] for name in row} for path, row in expected.items()}


def run(stored):
    return prep.run("src", "out", work="work", workers=1, **stored["options"])


def test_loaders_resume_at_the_same_samples_and_crops(stored):
    assert prep.verify("out").problems == []
    for name, stop in stored["stops"].items():
        loader = open_loader(*stop["arguments"])
        loader.load_state_dict(stop["state"])
        pixels, fields = zip(*two_epochs(loader), strict=True)
        stored_pixels, stored_fields = zip(*stop["rest"], strict=True)
        assert fields == stored_fields, name
        assert np.abs(np.concatenate(pixels) - np.concatenate(stored_pixels)).max() <= 3, name


def test_an_untouched_workspace_gives_the_stored_dataset(stored):
    assert listed(stored["rows"]) == stored["rows"]
    files, dataset = digests("out"), manifest()
    options = {name: value for name, value in stored["options"].items() if name in ("format", "shard_size")}
    summary = prep.shard("work", "out", **options)
    assert (summary.written, summary.published, digests("out")) == (0, False, files)

    shutil.rmtree("out")
    prep.shard("work", "out", **options)
    assert manifest()["id"] == dataset["id"]
    if dataset["container"] == "wds":  # LMDB's pages are as large as the machine's
        assert manifest()["splits"] == dataset["splits"]  # with the checksum of each shard and index


@pytest.mark.parametrize("stored", ["0.2.0-boxes"], indirect=True)
def test_a_run_with_nothing_changed_keeps_the_id(stored):
    dataset = manifest()
    run(stored)
    assert manifest()["id"] == dataset["id"]


def test_a_run_decodes_only_what_is_new_and_moves_nothing(stored):
    dataset = manifest()
    rejects = sum(row["status"] == "rejected" for row in stored["rows"].values())
    assert run(stored).resize.decoded <= rejects
    assert manifest()["splits"] == dataset["splits"]

    ADD[stored["case"]](50, "0")
    assert run(stored).resize.decoded == 1
    assert listed(stored["rows"]) == stored["rows"]
    assert len(rows("work")) == len(stored["rows"]) + 1
    assert manifest()["classes"] == dataset["classes"] + ["0"] * bool(dataset["classes"])
    # A part's name begins with a digest of the settings, by which later runs find it. These are the defaults.
    assert {part.name[:8] for part in Path("work/parts").iterdir()} == {"61b0fc6e"}
