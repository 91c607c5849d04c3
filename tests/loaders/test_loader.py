"""Exactness: every sample once, and the same pixels whatever the workers, ranks or interruptions."""

import json
import logging
import pickle
import random
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader, Subset
from torchvision import transforms

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform, seed_worker
from tests.loaders.support import INDEXED, draws, indices, loader, ranks, seen, together

JITTERED = transforms.Compose(
    [transforms.RandomResizedCrop(16), transforms.ColorJitter(0.4), transforms.ToTensor()]
)
TRANSFORMS = pytest.mark.parametrize(
    "transform", [TrainTransform(16), draws, JITTERED], ids=["built-in", "callable", "compose"]
)
SAMPLINGS = [None, "balanced", "stratified", np.arange(61)]


def through_json(state):
    return json.loads(json.dumps(state))


@TRANSFORMS
def test_workers_ranks_and_batch_size_change_no_pixel(root, transform):
    dataset = ShardDataset(root, transform=transform, fields=INDEXED)
    one = loader(dataset, 12)
    first, second = seen(one), seen(one)
    assert sorted(index for index, _ in first) == list(range(61))
    assert [index for index, _ in first] != [index for index, _ in second]
    assert len({pixels for _, pixels in first + second}) == 122
    persistent = loader(dataset, 5, num_workers=2, persistent_workers=True)
    assert [seen(persistent), seen(persistent)] == [first, second]
    assert together(ranks(dataset, 4, 3)) == first
    assert seen(loader(dataset, seed=1)) != first


def test_the_three_generators_do_not_run_in_step(root):
    values = torch.cat([images for images, _ in loader(ShardDataset(root, transform=draws))])
    assert len(values.unique()) == values.numel()


@given(
    st.sampled_from(range(len(SAMPLINGS))),
    st.tuples(st.integers(1, 9), st.integers(1, 3)),
    st.tuples(st.integers(1, 9), st.integers(1, 3)),
    st.floats(0, 1),
)
def test_resuming_anywhere_on_any_ranks_goes_on_to_the_pixel(root, kind, before, after, share):
    dataset, options = ShardDataset(root, transform=draws, fields=INDEXED), {"sampling": SAMPLINGS[kind]}
    whole = loader(dataset, 61, **options)
    expected = seen(whole) + seen(whole)
    old, new = ranks(dataset, *before, **options), ranks(dataset, *after, **options)
    stop = round(share * len(old[0]))
    done = together([islice(one, stop) for one in old])
    assert all(one.state_dict() == old[0].state_dict() for one in old)
    for one in new:
        one.load_state_dict(through_json(old[-1].state_dict()))
    while new[0].epoch < 2:
        done += together(new)
    assert done == expected


def test_resuming_reads_nothing_before_its_position(root):
    calls = []
    dataset = ShardDataset(root, transform=lambda image: calls.append(image) or 0, fields=INDEXED)
    resumed = loader(dataset)
    resumed.load_state_dict({**resumed.state_dict(), "offset": 56})
    assert len(indices(resumed)) == len(calls) == 5


def test_the_first_released_state_still_loads(train):
    state = {
        "version": 1,
        "dataset": "dataset-of-72 train",
        "seed": 0,
        "order": "shuffled",
        "epoch": 2,
        "offset": 56,
        "shift": 0,
        "epoch_size": 61,
    }
    resumed, whole = loader(train), loader(train)
    resumed.load_state_dict(state)
    assert resumed.state_dict() == state
    whole.set_epoch(2)
    assert seen(resumed) == seen(whole)[56:]


def test_a_state_of_another_run_is_refused_with_both_sides(root, train):
    state = loader(train).state_dict()
    with pytest.raises(ValueError, match="seed 0 where this loader has 7"):
        loader(train, seed=7).load_state_dict(state)
    for other in (ShardDataset(root, "val"), Subset(train, range(60))):
        with pytest.raises(ValueError, match="dataset 'dataset-of-72 train' where"):
            loader(other, shuffle=True).load_state_dict(state)
    for options in ({"sampling": "balanced"}, {"steps_per_epoch": 3}):
        with pytest.raises(ValueError, match="order 'shuffled' where"):
            loader(train, **options).load_state_dict(state)
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        loader(train).load_state_dict({"version": 2})
    for junk in ({}, None, {**state, "offset": -1}, {**state, "epoch": "1"}):
        with pytest.raises(ValueError, match="not a state"):
            loader(train).load_state_dict(junk)


@pytest.mark.parametrize(
    "changes",
    [
        {"offset": 61},
        {"offset": 90, "epoch_size": 100},
        {"shift": 3},
        {"epoch": True},
        {"epoch": 2**70},
        {"version": 0},
        {"seed": "0"},
        {"deals": 7},
        {"deals": [[500, 2]]},
        {"offset": 8, "readers": [1, 1, 8]},
    ],
    ids=str,
)
def test_a_state_that_no_such_loader_can_have_saved_is_refused_and_changes_nothing(train, changes):
    one = loader(train, seed=None)
    state = one.state_dict()
    with pytest.raises(ValueError, match="state"):
        one.load_state_dict({**state, **changes})
    assert one.state_dict() == state


def test_a_state_moves_between_containers(roots):
    tar, lmdb = (loader(ShardDataset(root, transform=draws, fields=INDEXED)) for root in roots.values())
    batches = iter(tar)
    next(batches)
    lmdb.load_state_dict(tar.state_dict())
    assert seen(lmdb) == seen(batches)


def test_a_peek_loses_nothing_and_taking_len_batches_ends_the_epoch(train):
    plain, peeked = loader(train), loader(train)
    next(iter(peeked))
    for _ in range(2):
        assert seen(islice(peeked, len(peeked))) == seen(plain)


def test_set_epoch_keeps_the_position_only_in_the_current_epoch(train):
    source, resumed = loader(train), loader(train)
    list(islice(source, 3))
    resumed.load_state_dict(source.state_dict())
    iter(resumed)
    resumed.sampler.set_epoch(0)
    assert len(indices(resumed)) == 61 - 24
    resumed.load_state_dict(source.state_dict())
    resumed.set_epoch(1)
    assert len(indices(resumed)) == 61


@pytest.mark.parametrize("persistent", [False, True])
def test_two_live_iterators_do_not_disturb_each_other(train, persistent):
    reference = loader(train)
    expected = [seen(reference), seen(reference)]
    shared = loader(train, num_workers=1, persistent_workers=persistent)
    older = iter(shared)
    head = [next(older)]
    assert seen(shared) == expected[0]
    assert seen([*head, *older]) == expected[0]
    assert seen(shared) == expected[1]


def test_val_is_in_stored_order_every_epoch(root):
    val = loader(ShardDataset(root, "val", EvalTransform(16), fields=INDEXED), 4)
    assert indices(val) == indices(val) == list(range(11))


def test_drop_last_gives_only_full_batches_and_an_exact_len(train):
    for one in ranks(train, 4, 3, drop_last=True):
        assert [len(batch[0]) for batch in one] == [4] * len(one) == [4] * 5
        assert len(one.sampler) == 20


def test_an_epoch_with_no_steps_still_ends(train):
    empty = loader(train, 100, drop_last=True)
    assert (len(empty), list(empty), empty.epoch) == (0, [], 1)


@pytest.mark.parametrize(("size", "batch_size", "world"), [(61, 1, 2), (2, 8, 3)])
def test_an_empty_batch_is_refused_on_every_rank_before_the_first_step(train, size, batch_size, world):
    subset = Subset(train, range(size))
    for one in ranks(subset, batch_size, world, empty_batches=False):
        with pytest.raises(ValueError, match="empty_batches=True"):
            next(iter(one))
    assert len(together(ranks(subset, batch_size, world, empty_batches=False, drop_last=True))) < size
    with pytest.raises(ValueError, match="empty batch"):
        list(loader(train, 1, batch_sampler=[[0], []]))


def test_a_rank_left_without_samples_gets_zero_rows_of_the_right_shape(root):
    dataset = ShardDataset(root, "val", EvalTransform(16), fields=("image", "label", "path", "meta"))
    images, labels, paths, meta = list(ranks(dataset, 1, 3, num_workers=1)[2])[-1]
    assert (images.shape, labels.shape, labels.dtype) == ((0, 3, 16, 16), (0,), torch.int64)
    assert len(paths) == len(meta) == 0


@pytest.mark.parametrize("steps", [3, 20])
def test_fixed_epochs_lie_end_to_end_even_when_resumed_at_another_size(train, steps):
    whole = loader(train, 61)
    endless = [pair for _ in range(12) for pair in seen(whole)]
    old, new = ranks(train, 4, 2, steps_per_epoch=steps), ranks(train, 3, 3, steps_per_epoch=steps)
    done = together(old) + together([islice(one, 2) for one in old])
    for one in new:
        one.load_state_dict(through_json(old[0].state_dict()))
    done += together(new) + together(new)
    assert len(done) == 8 * (steps + 2) + 9 * (2 * steps - 2)
    assert done == endless[: len(done)]


@TRANSFORMS
@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"device_transform": torch.rand_like}])
def test_the_callers_random_state_is_left_alone(root, transform, options):
    def state():
        return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().tolist()))

    before = state()
    for _ in loader(ShardDataset(root, transform=transform), 32, **options):
        assert state() == before


@pytest.mark.parametrize("target_transform", [None, int])
def test_a_batch_has_the_types_that_a_stock_loader_gives(root, target_transform):
    fields = ("path", "image", "label", "index")
    dataset = ShardDataset(root, "val", EvalTransform(16), target_transform, fields=fields)
    ours, stock = next(iter(loader(dataset, 4))), next(iter(DataLoader(dataset, 4)))
    assert list(map(type, ours)) == list(map(type, stock))
    assert ours[0] == stock[0]


def test_a_random_collate_function_is_seeded_by_its_batch(train):
    def noisy(samples):
        return torch.rand(()).item()

    values = list(loader(train, collate_fn=noisy))
    assert values == list(loader(train, collate_fn=noisy, num_workers=2))
    assert len(set(values)) == len(values)


def test_ranks_come_from_torchrun_late_and_never_from_slurm(train, monkeypatch):
    early = loader(train)
    monkeypatch.setenv("SLURM_PROCID", "1")
    monkeypatch.setenv("SLURM_NTASKS", "2")
    assert (early.rank, early.world_size) == (0, 1)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert seen(early) == seen(loader(train, rank=1, world_size=3))
    assert len(indices(loader(train, world_size=1))) == 61


def test_seed_worker_gives_ranks_different_draws_in_a_stock_loader(root, monkeypatch):
    def first_draws(rank):
        monkeypatch.setenv("RANK", str(rank))
        monkeypatch.setenv("WORLD_SIZE", "2")
        options = {"worker_init_fn": seed_worker, "generator": torch.Generator().manual_seed(0)}
        return next(iter(DataLoader(ShardDataset(root, transform=draws), num_workers=1, **options)))[0]

    assert (first_draws(0) != first_draws(1)).all()
    assert first_draws(1).equal(first_draws(1))


def test_a_loader_in_use_can_be_pickled(train):
    original = loader(train, num_workers=1, persistent_workers=True)
    list(original)
    assert seen(pickle.loads(pickle.dumps(original))) == seen(original)


def test_numpy_batches_are_the_same_values_with_channels_last(train):
    for arrays, tensors in zip(loader(train).numpy(), loader(train), strict=True):
        assert all(isinstance(array, np.ndarray) for array in arrays)
        assert np.array_equal(arrays[0], tensors[0].permute(0, 2, 3, 1))
        assert np.array_equal(arrays[1], tensors[1])


def test_numpy_refuses_bfloat16_in_a_sentence(train):
    with pytest.raises(TypeError, match="NumPy has no bfloat16"):
        next(loader(train, dtype=torch.bfloat16).numpy())


def test_the_seed_and_rank_are_logged_once_and_a_sound_run_warns_of_nothing(train, caplog):
    caplog.set_level(logging.INFO, "loaders")
    one = loader(train, seed=5, rank=1, world_size=2)
    for _ in range(5):
        list(one)
    assert [record.levelname for record in caplog.records] == ["INFO"]
    assert "seed=5, rank 1 of 2" in caplog.text


def test_a_transform_larger_than_the_stored_images_is_warned_of(root, caplog):
    loader(ShardDataset(root, transform=TrainTransform(64)))
    assert "asks for 64 pixels" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": None}, "batch_size"),
        ({"seed": -1}, "seed"),
        ({"steps_per_epoch": 0}, "steps_per_epoch"),
        ({"num_workers": -1}, "num_workers"),
        ({"rank": 2, "world_size": 2}, "rank must be"),
        ({"sampling": "even"}, "'balanced', 'stratified'"),
        ({"sampler": [0], "shuffle": True}, "sampler and shuffle"),
        ({"sampler": [0], "sampling": "balanced"}, "sampling and sampler"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "leave out batch_size"),
        ({"seed": 1, "generator": torch.Generator()}, "one of them"),
        ({"dtype": torch.int32}, "float type"),
    ],
)
def test_wrong_arguments_are_refused_at_once(train, options, message):
    with pytest.raises(ValueError, match=message):
        ShardLoader(train, **options)


def test_without_workers_memory_is_used_again_but_never_under_a_view(train):
    batches = loader(train, 2)
    kept = [(images[1].numpy()[1:], images[1, 1:].clone()) for images, *_ in islice(batches, 3)]
    places = [images.data_ptr() for images, *_ in batches]
    assert len(set(places)) == 2 < len(places)
    assert all(np.array_equal(*pair) for pair in kept)
