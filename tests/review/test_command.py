"""`prep review` from end to end, with a tiny random model."""

import shutil
import sys

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from PIL import Image, ImageOps

import prep
from prep.commands.review.model import load_backbone
from prep.workspace import Workspace
from prep.workspace.review import subjects
from tests.helpers import digests, put, rows

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 16}
COLOURS = {"red": (200, 60, 60), "blue": (60, 60, 200)}


def saved(folder, network):
    network.save_pretrained(folder)
    size = {"height": 16, "width": 16}
    transformers.ViTImageProcessor(
        size=size, image_mean=[0.4, 0.5, 0.6], image_std=[0.2] * 3
    ).save_pretrained(folder)
    return folder


def classifier(seed=0):
    """Its checkpoint has no weights for the pooler of the bare model."""
    torch.manual_seed(seed)
    config = transformers.ViTConfig(**TINY, image_size=16, patch_size=8, initializer_range=0.2)
    return transformers.ViTForImageClassification(config)


def picture(colour, seed):
    noise = np.random.default_rng(seed).integers(-25, 25, (16, 16, 3))
    return Image.fromarray((noise + colour).astype(np.uint8))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("model"), classifier())


def test_a_review_finds_what_was_planted_changes_nothing_and_embeds_each_image_once(tmp_path, model):
    src, out, work = tmp_path / "src", tmp_path / "out", tmp_path / "out.work"
    for seed in range(48):
        name = list(COLOURS)[seed % 2]
        put(src / ("train" if seed < 40 else "val") / name / f"{seed}.png", picture(COLOURS[name], seed))
    put(src / "train/blue/wrong.png", picture(COLOURS["red"], 50))
    put(src / "val/red/again.png", picture(np.add(COLOURS["red"], 1), 0))
    put(src / "train/green/stray.png", picture((60, 200, 60), 51))

    def run():
        prep.run(src, out, workers=1, encode="png", drop="exact", tie="exact")
        return digests(out), digests(work / "tables")

    before = run()
    summary, found = prep.review(work, model=model, workers=1), rows(work)
    assert {path: row["suggested_label"] for path, row in found.items() if row["confidence"]} == {
        "train/blue/wrong.png": "red"
    }
    assert "outlier" in found["train/green/stray.png"]["flags"]
    assert "outlier" not in found["train/red/0.png"]["flags"]
    compared = {path: row for path, row in found.items() if row["nearest"]}
    assert set(compared) == {path for path in found if path.startswith("val")}
    assert {found[row["nearest"]]["split"] for row in compared.values()} == {"train"}
    closest = max(compared.values(), key=lambda row: row["similarity"])
    assert (closest["path"], closest["nearest"]) == ("val/red/again.png", "train/red/0.png")
    assert (summary.embedded, summary.labelled, summary.checked, summary.suggestions) == (51, 51, 50, 1)
    assert "stray.png" in (work / "report.html").read_text()
    assert run() == before
    assert rows(work) == found

    (src / "train/red/2.png").unlink()
    put(src / "train/red/new.png", picture(COLOURS["red"], 52))
    run()
    moved = shutil.copytree(model, tmp_path / "moved")
    assert prep.review(work, model=moved, workers=1).embedded == 1
    cached = [pq.read_table(file)["checksum"].to_pylist() for file in work.glob("cache/review/*/*.parquet")]
    stored = subjects(Workspace.open(work))["checksum"].to_pylist()
    assert sorted(one for file in cached for one in file) == sorted(stored)
    assert prep.review(work, model=saved(moved, classifier(1)), workers=1).embedded == 51


def test_a_model_gets_the_pixels_that_its_own_processor_would_give(tmp_path):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    network = transformers.ResNetModel(config).eval()
    images = [picture(colour, 0) for colour in COLOURS.values()]
    images[0] = ImageOps.expand(images[0], (8, 0))  # which a crop would lose
    for number, image in enumerate(images):
        put(tmp_path / "src" / f"{number}.png", image)
    prep.resize(tmp_path / "src", work := tmp_path / "work", workers=1, encode="png")
    workspace, folder = Workspace.open(work), saved(tmp_path / "model", network)

    (ours,) = load_backbone(str(folder)).embed(work, workspace.table(workspace.resized()), 1)
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(images, resample=3, return_tensors="pt")
    theirs = torch.nn.functional.normalize(network(**pixels).pooler_output.flatten(1))
    np.testing.assert_allclose(ours, theirs.detach(), atol=1e-3)
    assert "no labels checked" in "".join(prep.review(work, model=folder, workers=1).lines())


def test_what_a_review_lacks_is_named(tmp_path, model, monkeypatch):
    put(tmp_path / "src/a.png", picture(COLOURS["red"], 0))
    prep.resize(tmp_path / "src", work := tmp_path / "work", workers=1)
    with pytest.raises(prep.PrepError, match=r"Cannot get the model nobody/nothing .* --model FOLDER"):
        prep.review(work, model="nobody/nothing")

    folder = shutil.copytree(model, tmp_path / "model")
    config = (folder / "config.json").read_text()
    put(folder / "config.json", config.replace('"num_hidden_layers": 1', '"num_hidden_layers": 2'))
    with pytest.raises(prep.PrepError, match="hold no weights for"):
        prep.review(work, model=folder)
    put(folder / "config.json", '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    put(folder / "own.py", "raise SystemExit('the code was run')")
    with pytest.raises(prep.PrepError, match="no code of the model's own"):
        prep.review(work, model=folder)

    transformers.BertModel(transformers.BertConfig(**TINY, vocab_size=9)).save_pretrained(tmp_path / "text")
    with pytest.raises(prep.PrepError, match="does not take images"):
        prep.review(work, model=tmp_path / "text")

    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(prep.PrepError, match=r"needs faiss; .*shardprep\[review\]"):
        prep.review(work, model=model)
