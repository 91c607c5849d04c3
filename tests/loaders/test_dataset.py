"""`ShardDataset`: standing in for ImageFolder, fields, folds, preloading and damage."""

import copy
import dataclasses
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, StackDataset, Subset
from torchvision import transforms

from loaders import EvalTransform, ShardDataset, ShardError
from loaders.read import preload
from prep.format import SplitReader
from tests.helpers import digests
from tests.loaders.support import INDEXED, class_of, indices, loader, sample, seen, write


def test_it_stands_in_for_image_folder(root):
    dataset = ShardDataset(str(root), target_transform=lambda label: label + 10)
    assert (dataset.classes, dataset.class_to_idx) == (["a", "b", "c"], {"a": 0, "b": 1, "c": 2})
    assert dataset.targets == [class_of(number) for number in range(61)]
    assert dataset.samples[-1] == dataset.imgs[60] == ("folder/60.jpg", 0)
    assert dataset.samples[1:3] == list(dataset.samples)[1:3]
    for index in (4, -57, np.int64(4), torch.tensor(4)):
        image, label = dataset[index]
        assert (type(image), image.mode, image.size, label) == (Image.Image, "RGB", (64, 48), 12)
    assert len(list(dataset)) == 61


def test_image_folders_spellings_name_the_same_dataset(root):
    for dataset in (
        ShardDataset(root, "val", repr, str),
        ShardDataset(root / "val", repr, str),
        ShardDataset(f"{root}/valid/", repr, target_transform=str),
        ShardDataset(root=root / "val", transform=repr, target_transform=str),
    ):
        assert (dataset.split, len(dataset), dataset.root) == ("val", 11, str(root))
        assert (dataset.transform, dataset.target_transform) == (repr, str)


def test_a_stock_loader_and_a_compose_behave_as_with_image_folder(root):
    compose = transforms.Compose([transforms.RandomResizedCrop(8), transforms.ToTensor()])
    torch.manual_seed(0)
    expected = compose(ShardDataset(root)[3][0])
    dataset = ShardDataset(root, transform=compose, fields=INDEXED)
    torch.manual_seed(0)
    assert dataset[3][0].equal(expected)
    assert indices(DataLoader(Subset(dataset, [5, 2, 9]), 2, num_workers=1)) == [5, 2, 9]


def test_fields_choose_the_tuple(tmp_path):
    write(tmp_path, [sample(0, text="ein Bär"), sample(1)])
    dataset = ShardDataset(tmp_path, fields=("text", "meta", "index", "path"))
    assert dataset[0] == ("ein Bär", {"path": "folder/0.jpg", "note": None}, 0, "folder/0.jpg")
    ((texts, meta, _, paths),) = loader(dataset, shuffle=False)
    assert (list(texts), list(paths)) == (["ein Bär", ""], ["folder/0.jpg", "folder/1.jpg"])
    assert meta == [dataset[0][1], dataset[1][1]]


def test_multi_label_targets_are_multi_hot_and_can_be_sampled_by(tmp_path):
    labels = [[0, 2], [], None, [2], [1, 2], [2], [2], [2]]
    write(tmp_path, [sample(n, labels=ids) for n, ids in enumerate(labels)], multi_label=True, per_shard=3)
    dataset = ShardDataset(tmp_path, fields=("label", "index"), unlabelled="keep")
    expected = [[1, 0, 1], [0, 0, 0], [-1, -1, -1], [0, 0, 1], [0, 1, 1], *[[0, 0, 1]] * 3]
    ((targets, _),) = loader(dataset, shuffle=False)
    assert targets.dtype == torch.float32
    assert targets.tolist() == dataset.targets.tolist() == expected
    assert sorted(indices(loader(dataset, sampling="stratified"))) == list(range(8))
    drawn = indices(loader(dataset, 24, sampling="balanced", steps_per_epoch=1))
    assert np.bincount(drawn).tolist() == [7, 3, 3, 1, 7, 1, 1, 1]


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_target_of_minus_one_reaches_no_batch_unasked(tmp_path, multi_label):
    splits = {
        "train": [sample(n, labels=[1] if n % 3 else None) for n in range(6)],
        "test": [sample(9, labels=None)],
    }
    write(tmp_path, splits, multi_label=multi_label)

    def opened(split="train", **options):
        return ShardDataset(tmp_path, split, EvalTransform(8), **{"fields": INDEXED, **options})

    for make in (loader, DataLoader):
        for dataset in (opened(), Subset(opened(), [1, 3])):
            with pytest.raises(ValueError, match=r"2 of the samples.*unlabelled='skip'"):
                list(make(dataset, 4))
        assert sorted(indices(make(Subset(opened(), [1, 2]), 4))) == [1, 2]
        assert len(indices(make(opened(unlabelled="keep"), 4))) == 6
        assert len(indices(make(opened(fields=("image", "index")), 4))) == 6
        assert indices(make(opened("test"), 4)) == [0]
    with pytest.raises(ValueError, match="no label"):
        loader(ConcatDataset([opened(unlabelled="skip"), opened()]))
    for wrapped in (loader(StackDataset(opened())), DataLoader(ConcatDataset([opened()]), num_workers=1)):
        with pytest.raises(ValueError, match="no label"):
            list(wrapped)
    assert (torch.as_tensor(opened()[0][1]) == -1).all()
    assert [path[7] for path, _ in opened(unlabelled="skip").samples] == ["1", "2", "4", "5"]


@pytest.mark.parametrize("largest_read", [0, 1 << 20], ids=["mapped", "read"])
@pytest.mark.parametrize("keeps_its_size", [False, True])
def test_an_index_that_is_written_to_while_in_use_is_an_error(
    root, tmp_path, monkeypatch, largest_read, keeps_its_size
):
    monkeypatch.setattr("prep.format.reader.LARGEST_READ", largest_read)
    dataset = ShardDataset(shutil.copytree(root, tmp_path / "copy"))
    index, batches = tmp_path / "copy" / dataset._stored.reader.split.index.name, iter(loader(dataset))
    next(batches)
    os.utime(index, (1, 1))
    next(batches)
    index.write_bytes(bytes(index.stat().st_size * keeps_its_size))
    for read in (lambda: next(batches), lambda: dataset[60]):
        with pytest.raises(ShardError, match="changed while in use"):
            read()


def test_folds_divide_train_between_train_and_val(tmp_path):
    write(tmp_path, {"train": [sample(n, fold=n % 3) for n in range(9)], "test": [sample(9)]}, folds=3)

    def numbers(split, fold):
        return [int(path[7]) for path, _ in ShardDataset(tmp_path, split, fold=fold).samples]

    assert (numbers("val", 1), numbers("train", 1)) == ([1, 4, 7], [0, 2, 3, 5, 6, 8])
    assert numbers("test", 1) == [9]
    state = loader(ShardDataset(tmp_path, fold=0)).state_dict()
    with pytest.raises(ValueError, match="fold 0"):
        loader(ShardDataset(tmp_path, fold=1)).load_state_dict(state)
    assert numbers("train", "all") == list(range(9))
    for options in ({}, {"split": "val"}, {"split": "val", "fold": "all"}, {"fold": 3}):
        with pytest.raises(ValueError, match="0 to 2"):
            ShardDataset(tmp_path, **options)


def test_wrong_arguments_name_the_remedy(root):
    for arguments, options, error, message in [
        ((root / "val", "train"), {}, ValueError, "give one"),
        ((root / "test",), {}, ShardError, "train, val"),
        ((root, "valid"), {}, ShardError, "train, val"),
        (("memory://bucket/data",), {}, ShardError, "missing or empty"),
        ((root,), {"root": root}, TypeError, "one path"),
        ((root,), {"fields": ("picture",)}, ValueError, "image, label"),
        ((root,), {"fields": "image"}, ValueError, "tuple"),
        ((root,), {"fields": ("image", "mask")}, ValueError, "without any mask"),
        ((root,), {"fold": 0}, ValueError, "--folds"),
    ]:
        with pytest.raises(error, match=message):
            ShardDataset(*arguments, **options)


def test_preloading_gives_the_same_pixels_without_the_shards(root, train, tmp_path):
    moved = shutil.copytree(root, tmp_path / "copy")
    dataset = ShardDataset(moved, transform=train.transform, fields=INDEXED, preload=True)
    assert seen(loader(pickle.loads(pickle.dumps(dataset)))) == seen(loader(train))
    for shard in moved.glob("*.tar"):
        os.truncate(shard, 0)
    assert seen(loader(copy.deepcopy(dataset), num_workers=2)) == seen(loader(train))


def test_a_transform_that_works_in_place_cannot_change_preloaded_pixels(root):
    compose = transforms.Compose([transforms.PILToTensor(), transforms.Lambda(lambda image: image.add_(1))])
    batches = loader(ShardDataset(root, "val", compose, fields=INDEXED, preload=True))
    assert seen(batches) == seen(batches)


def test_preloading_more_than_fits_is_refused_before_decoding(root, monkeypatch):
    monkeypatch.setattr(preload, "available_memory", lambda: 61 * 64 * 48 * 3 - 1)
    with pytest.raises(MemoryError, match="leave preload off"):
        ShardDataset(root, preload=True)


def test_a_pickle_holds_no_index(root):
    dataset = ShardDataset(root)
    assert dataset.targets
    assert "targets" not in vars(pickle.loads(pickle.dumps(dataset)))
    assert len(pickle.dumps(dataset)) < SplitReader(root, "train").index.nbytes


def test_reading_writes_nothing(roots):
    for root in roots.values():
        before = digests(root)
        list(loader(ShardDataset(root), num_workers=1))
        assert digests(root) == before


@pytest.mark.parametrize("container", ["wds", "lmdb"])
@pytest.mark.parametrize("num_workers", [0, 1])
def test_a_flipped_bit_below_the_crop_is_still_an_error_naming_shard_and_key(
    roots, tmp_path, container, num_workers
):
    damaged = shutil.copytree(roots[container], tmp_path / "damaged")
    reader = SplitReader(damaged, "train")
    shard, record = Path(reader.shard_path(20)), reader.index[20]
    content = bytearray(shard.read_bytes())
    content[int(record["image_offset"]) + int(record["image_length"]) - 5] ^= 1
    shard.write_bytes(content)
    dataset = ShardDataset(damaged, transform=EvalTransform(8))
    batches = loader(dataset, shuffle=False, num_workers=num_workers)
    with pytest.raises(ShardError, match=f"{reader.key(20)}.*{shard.name}"):
        list(batches)
    assert batches.state_dict()["offset"] == 16
    with pytest.raises(ShardError, match=shard.name):
        ShardDataset(damaged, preload=True)


def test_bytes_that_are_no_image_are_a_shard_error(tmp_path):
    broken = dataclasses.replace(sample(0), members={"image": b"\xff\xd8\xff junk", "meta": b"{}"})
    with pytest.raises(ShardError, match=f"{broken.key}.*cannot be decoded"):
        ShardDataset(write(tmp_path, [broken]))[0]
