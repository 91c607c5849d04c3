"""`dataset.mean` and `dataset.std`, and `python -m loaders show`."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

import prep
from loaders import Mix, ShardDataset, ShardLoader, Views
from loaders.cli import main
from loaders.read import levels
from loaders.show.samples import Known, taken_apart
from loaders.show.sheet import sheet
from loaders.show.subject import first_batch
from tests.helpers import put, texture


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two datasets of unequal sizes and tones, the second in folds."""
    root = tmp_path_factory.mktemp("looking")
    for name, count, options in [("a", 40, {}), ("b", 12, {"folds": 3})]:
        for n in range(count):
            image = texture(n + count, 32 + n * (name == "b"), 32).point(
                lambda value, n=n: value // (1 + n % 3)
            )
            put(root / f"{name}-src/{['cat', 'dog'][n % 2]}/{n}.png", image)
        prep.resize(root / f"{name}-src", root / f"{name}-work", workers=1)
        prep.split(root / f"{name}-work", no_dedupe=True, **options)
        prep.shard(root / f"{name}-work", root / name, workers=1)
    return root


def exactly(*datasets):
    pixels = np.concatenate([np.reshape(image, (-1, 3)) for one in datasets for image, _ in one]) / 255
    return pytest.approx([*pixels.mean(0), *pixels.std(0)], abs=1e-9)


def figures(dataset):
    return [*dataset.mean, *dataset.std]


def test_every_split_and_mix_has_the_mean_and_std_of_train(data):
    a, b = ShardDataset(data / "a"), ShardDataset(data / "b", fold=1)
    for split in ("train", "val", ["train", "test"]):
        assert figures(ShardDataset(data / "a", split)) == exactly(a)
    assert figures(ShardDataset(data / "b", "val", fold=1)) == exactly(b)
    assert figures(Mix([a, b])) == exactly(a, b)
    assert a.table["flags"].null_count == len(a)  # as dedupe has not run


def test_they_are_of_the_version_that_was_opened(data, tmp_path):
    prep.shard(data / "a-work", tmp_path, workers=1)
    opened = ShardDataset(tmp_path)
    prep.shard(data / "b-work", tmp_path, workers=1, overwrite=True)
    assert figures(opened) == figures(ShardDataset(data / "a"))


def test_a_large_split_is_sampled(data, monkeypatch):
    whole = figures(ShardDataset(data / "a"))
    monkeypatch.setattr(levels, "_RUNS", 5)
    monkeypatch.setattr(levels, "_IN_A_RUN", 4)
    assert whole != figures(ShardDataset(data / "a")) == pytest.approx(whole, abs=0.05)


def normalising(mean):
    return v2.Compose(
        [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([mean] * 3, [0.2] * 3)]
    )


@pytest.mark.parametrize("fields", [("image", "label"), {"y": "label", "x": "image"}])
def test_a_batch_is_shown_with_its_normalisation_undone_and_its_classes_named(data, fields):
    plain = ShardDataset(data / "a", "val")
    dataset = ShardDataset(data / "a", "val", Views(normalising(0.3), normalising(0.3)), fields=fields)
    samples, notes = taken_apart(*first_batch(ShardLoader(dataset, 4, num_workers=0)))
    assert sum(note.endswith("normalisation undone") for note in notes) == 2
    for sample, (image, label) in zip(samples, plain, strict=True):
        assert np.array_equal(sample.pictures, [np.asarray(image)] * 2)
        assert sample.words == [plain.classes[label]]


def test_masks_boxes_and_mixed_labels_are_drawn_where_they_lie():
    images, masks = torch.full((1, 3, 160, 160), 128, dtype=torch.uint8), torch.zeros(1, 160, 160).long()
    masks[0, :80] = 3
    objects = [{"boxes": torch.tensor([[20.0, 60, 100, 140]]), "labels": torch.tensor([1])}]
    known = Known({2: "objects", 3: "label"}, {"objects": ["cat", "dog"], "label": ["a", "b"]}, [])
    (sample,), _ = taken_apart([images, masks, objects, torch.tensor([[0.25, 0.75]])], known)
    assert (sample.objects[0].names, sample.words) == (["dog"], ["b 0.75, a 0.25"])
    coloured = np.ptp(np.asarray(sheet([sample])), axis=2)[8:168, 8:] > 40
    assert coloured[100, :160].nonzero()[0].tolist() == pytest.approx([20, 21, 100, 101], abs=1)
    assert coloured[:, 240].nonzero()[0].tolist() == list(range(80))


def test_the_command_draws_a_dataset_or_the_users_own_loader(data, tmp_path, monkeypatch, capsys):
    own = [(torch.arange(2 * 3 * 64.0).view(2, 3, 8, 8), torch.tensor([4, 5]))]
    monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(loader=lambda: own, augment=normalising(0.5)))
    for arguments, said in [
        ([data / "a", "--batch-size", "3"], "Drew 3"),
        ([data / "a", "--transform", "mine:augment"], "normalisation undone"),
        (["--loader", "mine:loader"], "from 0 to 383; stretched"),
    ]:
        main(["show", *map(str, arguments), "--out", str(tmp_path / "batch.png")])
        assert said in capsys.readouterr().out
        assert np.asarray(Image.open(tmp_path / "batch.png")).std() > 10
    with pytest.raises(SystemExit):
        main(["show", "--loader", "mine:loader", "--split", "val"])
    assert "leave out --split" in capsys.readouterr().err
