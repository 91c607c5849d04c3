"""Several datasets as one: `Mix`, lists of splits and `ConcatDataset`; and what a dataset tells of itself."""

import copy
import json
import pickle
from collections import Counter
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, DataLoader, Subset
from torchvision.transforms import v2

from loaders import EvalTransform, Mix, ShardDataset, TrainTransform
from loaders.order.orders import Mixed
from prep.format import read_manifest
from tests.loaders.support import INDEXED, indices, loader, ranks, sample, seen, together, write


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    def made(classes, first, count, **layout):
        samples = [sample(first + n, labels=(n % 2,)) for n in range(count)]
        for number, one in enumerate(samples):
            meta = {
                "path": f"{classes[number % 2]}/{first + number}.jpg",
                "width": "wide",
                "site": "xyz"[number % 3],
            }
            one.members["meta"] = json.dumps(meta).encode()
        splits = {"train": samples[:-2], "val": samples[-2:]}
        return write(tmp_path_factory.mktemp("mix"), splits, classes=classes, **layout)

    return (
        made(("cat", "dog"), 0, 26),
        made(("bird", "dog"), 100, 8),
        made(("dog", "ant"), 200, 6, multi_label=True),
    )


def opened(root, split="train", **options):
    return ShardDataset(root, split, **{"transform": TrainTransform(8), "fields": INDEXED, **options})


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index]


def test_classes_are_united_by_name_on_every_route(roots):
    fields = ("image", "label", "path", "index")
    mix = Mix(
        [opened(roots[0], fields=fields), Subset(opened(roots[1], fields=fields, preload=True), [-1, 0, 2])]
    )
    assert mix.classes == ["cat", "dog", "bird"]
    names = [path.partition("/")[0] for path in mix.filenames()]
    assert [mix.classes[label] for label in mix.targets] == names
    routes = [
        loader(mix),
        loader(Subset(mix, range(20, 27)), num_workers=1),
        DataLoader(pickle.loads(pickle.dumps(mix)), 5),
    ]
    for _, labels, paths, numbers in (batch for route in routes for batch in route):
        assert [mix.classes[label] for label in labels] == [names[number] for number in numbers]
        assert list(paths) == [mix.filename(number) for number in numbers.tolist()]


def test_lists_of_classes_are_united_too(roots, tmp_path):
    other = write(tmp_path, [sample(0, labels=(0, 1))], classes=("ant", "bee"), multi_label=True)
    mix = Mix([opened(roots[2]), opened(other)])
    assert mix.classes == ["dog", "ant", "bee"]
    ((_, labels, _),) = loader(mix, shuffle=False)
    assert labels.tolist() == mix.targets.tolist() == [[1, 0, 0], [0, 1, 0]] * 2 + [[0, 1, 1]]


@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0, 9)), min_size=1, max_size=4), st.integers(0, 9))
def test_any_stretch_has_the_shares_and_a_deck_runs_out_before_it_repeats(parts, seed):
    sizes, weights = np.array([size for size, _ in parts]), np.array([weight for _, weight in parts])
    weights[0] += 0.5
    owners = np.repeat(np.arange(len(parts)), sizes)
    order = Mixed(owners, len(parts), weights)
    drawn = np.concatenate([order.at(seed, lap, np.arange(order.size)) for lap in range(4)])
    for part, size in enumerate(sizes):
        due = np.arange(1, len(drawn) + 1) * weights[part] / weights.sum()
        assert np.abs(np.cumsum(owners[drawn] == part) - due).max() < len(parts)
        own = drawn[owners[drawn] == part]
        assert all(
            len(set(own[at : at + size])) == len(own[at : at + size]) for at in range(0, len(own), size)
        )


def test_a_weighted_mix_is_fused_and_resumes_on_other_ranks(roots):
    mix = Mix([opened(roots[0]), opened(roots[1], transform=EvalTransform(8))], weights=[1, 1])
    whole, stopped = loader(mix, 6), ranks(mix, 2, 3)
    assert repr(whole).count("fused") == 2
    first = seen(batch for step in islice(zip(*stopped, strict=True), 2) for batch in step)
    resumed = ranks(mix, 3, 2)
    for one in resumed:
        one.load_state_dict(stopped[0].state_dict())
    epoch = seen(whole)
    assert first + together(resumed) == epoch
    assert sum(index >= 24 for index, _ in epoch) == 15


def test_a_concat_dataset_is_fused_with_each_parts_own_transform(roots):
    def normalised(mean):
        steps = [
            v2.CenterCrop(9),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([mean], [1]),
        ]
        return v2.Compose(steps)

    both = ConcatDataset([opened(root, transform=normalised(mean)) for mean, root in enumerate(roots[:2])])
    expected = torch.utils.data.default_collate([both[index] for index in range(len(both))])
    for options in ({}, {"device": "cpu"}):
        fused = loader(both, len(both), shuffle=False, **options)
        assert "as given" not in repr(fused)
        assert "fused" in repr(fused)
        torch.testing.assert_close(next(iter(fused)), expected)


def test_a_list_of_splits_is_one_dataset(roots):
    both = ShardDataset(roots[0], ["val", "train"], fields=INDEXED)
    both.transform = TrainTransform(8)
    assert both.id == opened(roots[0]).id == read_manifest(roots[0]).id != Mix([both, opened(roots[1])]).id
    assert list(range(26)) == sorted(drawn := indices(loader(both))) != drawn


def test_the_table_has_a_row_for_each_sample_in_order_and_reads_no_image(roots, monkeypatch):
    dataset = opened(roots[0], fields=("path",))
    reader, members = dataset._stored.reader, set()
    monkeypatch.setattr(
        reader, "place", lambda row, name, place=reader.place: members.add(name) or place(row, name)
    )
    assert dataset.table["path"].to_pylist() == [path for (path,) in dataset] == dataset.filenames()
    assert members == {"meta"}
    first = dataset.table.slice(1, 1).to_pylist()
    assert first == [
        {"path": "dog/1.jpg", "width": 64, "height": 48, "flags": None, "source_width": "wide", "site": "y"}
    ]
    assert dataset.filenames(basename=True)[1] == dataset.filename(1, basename=True) == "1.jpg"


def test_a_copy_of_a_dataset_carries_no_table(roots):
    dataset = opened(roots[0])
    before = len(pickle.dumps(dataset))
    assert len(dataset.table) == len(pickle.loads(pickle.dumps(dataset)).table) == 24
    assert len(pickle.dumps(dataset)) == before


def test_balancing_goes_by_the_labels_that_are_delivered(roots):
    def counts(dataset):
        batches = loader(dataset, 60, sampling="balanced", steps_per_epoch=1)
        return sorted(Counter(next(iter(batches))[1].tolist()).items())

    def mix(**options):
        return Mix([opened(root, **options) for root in roots[:2]])

    assert counts(mix()) == [(0, 20), (1, 20), (2, 20)]
    assert counts(mix(target_transform=lambda label: label > 0)) == [(False, 30), (True, 30)]
    apart = ConcatDataset([opened(roots[0]), opened(roots[1], target_transform=lambda label: label + 2)])
    assert counts(apart) == [(label, 15) for label in range(4)]


def test_a_label_to_ignore_is_balanced_as_one_of_its_own(roots):
    dataset = opened(roots[0], target_transform=[0, -100].__getitem__)
    drawn = next(iter(loader(Subset(dataset, [0, 1, 3, 5]), 60, sampling="balanced", steps_per_epoch=1)))
    assert Counter(drawn[1].tolist()) == {0: 30, -100: 30}


def test_sampling_by_class_shows_the_target_transform_only_the_classes_in_use(roots):
    dogs = Subset(opened(roots[0], target_transform={1: 0}.__getitem__), [1, 3, 5])
    assert sorted(indices(loader(ConcatDataset([dogs, dogs]), sampling="stratified"))) == [1, 1, 3, 3, 5, 5]


def test_a_target_transform_that_merges_no_classes_leaves_the_order_alone(roots):
    plain, swapped = (opened(roots[0], target_transform=one) for one in (None, lambda label: 1 - label))
    assert indices(loader(plain, sampling="stratified")) == indices(loader(swapped, sampling="stratified"))


def test_a_change_to_an_inner_subset_is_not_ignored(roots):
    inner = Subset(opened(roots[0]), [0, 1])
    batches = loader(ConcatDataset([inner, opened(roots[1])]))
    inner.indices = [2, 3]
    with pytest.raises(ValueError, match="have changed"):
        list(batches)


def test_weights_that_change_between_epochs_take_effect_and_resume(roots):
    dataset, weights = opened(roots[0]), np.ones(24)
    batches = loader(dataset, sampling=weights)
    assert len(set(indices(batches))) > 9
    weights[2:] = 0
    resumed = loader(dataset, sampling=weights)
    resumed.load_state_dict(batches.state_dict())
    assert seen(resumed) == (second := seen(batches))
    assert {index for index, _ in second} == {0, 1}
    batches.sampling = None
    assert sorted(indices(batches)) == list(range(24))

    mix = Mix([dataset, opened(roots[1])], weights=[1, 0])
    batches = loader(mix)
    assert max(indices(batches)) < 24
    mix.weights = [0, 1]
    assert min(indices(batches)) == 24


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda a, b, c: Mix([a, c]), "same kinds"),
        (lambda a, b, c: Mix([a, ShardDataset(b.root)]), "same fields"),
        (lambda a, b, c: Mix([a, [1, 2]]), "ConcatDataset"),
        (lambda a, b, c: loader(Mix([a, b], [1])), "one weight for each of 2"),
        (lambda a, b, c: loader(Mix([a, b], [1, 1]), sampling="balanced"), "choose the order"),
        (lambda a, b, c: loader(Mix([a, b], [1, 1]), shuffle=False), "choose the order"),
        (lambda a, b, c: loader(Mix([Mix([a, b], [1, 1]), a])), "outermost"),
        (lambda a, b, c: list(loader(Wrapper(Mix([a, b], [1, 1])))), "outermost"),
        (lambda a, b, c: loader(Mix([a, Subset(b, [])], [1, 1])), "no samples"),
        (lambda a, b, c: next(iter(DataLoader(Mix([a, b], [1, 1])))), "ignore the weights"),
        (lambda a, b, c: ShardDataset(a.root, ["val", "val"]), "once"),
        (lambda a, b, c: a.filenames(absolute=True), "within its source"),
    ],
)
def test_what_would_be_ignored_or_wrong_is_refused(roots, use, words):
    with pytest.raises((ValueError, TypeError), match=words):
        use(*map(opened, roots))


def test_a_dataset_without_labels_does_not_slip_into_one_that_has_them(roots, tmp_path):
    write(tmp_path, [sample(0, labels=None)], classes=())
    with pytest.raises(ValueError, match="no label"):
        Mix([opened(roots[0]), opened(tmp_path)])
    assert Mix([opened(roots[0]), opened(tmp_path, unlabelled="keep")])[-1][1] == -1


def test_a_copy_of_a_mix_takes_a_transform_by_itself(roots):
    mix = Mix([opened(roots[0]), Subset(opened(roots[1]), [0])])
    other = copy.copy(mix)
    other.transform = EvalTransform(5)
    assert [one[index][0].shape[-1] for one in (mix, other) for index in (0, -1)] == [8, 8, 5, 5]
