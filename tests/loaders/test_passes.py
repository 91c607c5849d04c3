"""A new pass or a new loader brings new samples, and a peek changes nothing."""

from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, RandomSampler

from loaders import ShardDataset
from tests.loaders.support import indices, loader, ranks

ORDERS = {
    "shuffled": lambda _: {},
    "blocks": lambda _: {"read": "blocks"},
    "continuous": lambda _: {"steps_per_epoch": 5},
    "sampler": lambda data: {"sampler": RandomSampler(data)},
    "distributed": lambda data: {"sampler": DistributedSampler(data, 1, 0)},
}
EVERY_ORDER = pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)


@pytest.fixture(scope="module")
def numbers(root):
    return ShardDataset(root, fields=("index",))


def peek(batches):
    return indices([next(iter(batches))])


def epochs(batches, count):
    return [indices(batches) for _ in range(count)]


@EVERY_ORDER
@pytest.mark.parametrize("holds_on", [False, True])
def test_short_epochs_are_the_starts_of_successive_epochs_whoever_peeks(numbers, order, holds_on):
    short, held = loader(numbers, **order(numbers)), []
    for whole in epochs(loader(numbers, **order(numbers)), 4):
        batches = iter(short)
        assert indices(islice(batches, 3)) == whole[:24]
        held += [batches] * holds_on
        del batches
        if not holds_on:
            peek(short)


@EVERY_ORDER
def test_a_new_iterator_for_each_step_brings_new_samples(numbers, order):
    batches = loader(numbers, **order(numbers))
    assert len({tuple(peek(batches)) for _ in range(12)}) == 11


@EVERY_ORDER
@given(st.sampled_from([8, 61]), st.integers(0, 7), st.integers(-1, 7), st.booleans(), st.booleans())
def test_one_peek_anywhere_changes_nothing(numbers, order, batch_size, stop, at, holds_on, sets_epoch):
    stopped, plain, peeked = (loader(numbers, batch_size, **order(numbers)) for _ in range(3))
    list(islice(stopped, stop % len(stopped)))
    for one in (plain, peeked):
        one.load_state_dict(stopped.state_dict())
    held = []

    def look():
        next(batches := iter(peeked))
        held.extend([batches] * holds_on)

    if at < 0:
        look()
    for epoch in range(2):
        if sets_epoch:
            for one in (plain, peeked):
                getattr(one.sampler, "set_epoch", one.set_epoch)(epoch)
        for step, (wanted, got) in enumerate(zip(plain, peeked, strict=True)):
            state = plain.state_dict()
            if step == at:
                look()
            assert indices([got]) == indices([wanted])
            assert peeked.state_dict() == state or (holds_on and step == 0)
    assert peeked.epoch == plain.epoch == 2


@EVERY_ORDER
def test_passes_inside_the_loop_bring_new_samples_and_leave_it_alone(numbers, order):
    outer, seen = loader(numbers, **order(numbers)), []
    for whole in epochs(loader(numbers, **order(numbers)), 2):
        got = []
        for step, batch in enumerate(outer):
            got += indices([batch])
            seen.append(tuple(indices(outer) if step == 2 else peek(outer)))
        assert got == whole
    assert len(set(seen)) >= len(seen) - 2


def test_a_loop_that_leaves_on_seeing_the_epoch_end_was_no_peek(numbers):
    batches = loader(numbers)
    batches.load_state_dict({**batches.state_dict(), "offset": 56})
    for _ in batches:
        if batches.epoch:
            break
    assert indices(batches) == epochs(loader(numbers), 2)[1]


@EVERY_ORDER
def test_set_epoch_repeats_an_epoch_that_was_broken_off(numbers, order):
    batches = loader(numbers, **order(numbers))
    first = indices(islice(batches, 3))
    getattr(batches.sampler, "set_epoch", batches.set_epoch)(0)
    assert indices(batches)[:24] == first


def test_two_iterators_in_step_are_refused(numbers):
    batches = loader(numbers)
    with pytest.raises(ValueError, match="a loader for each"):
        list(zip(batches, batches, strict=True))


def test_without_a_seed_one_process_follows_torch(numbers):
    def orders(seed, *, seeds_late=False, peeks=False):
        torch.manual_seed(seed)
        pair = [loader(numbers, seed=None) for _ in range(2)]
        if seeds_late:
            torch.manual_seed(seed)
        if peeks:
            peek(pair[1])
        return [*map(indices, pair), indices(loader(numbers, seed=None)), [torch.rand(()).item()]]

    for seeds_late in (False, True):
        first = orders(1, seeds_late=seeds_late)
        assert first == orders(1, seeds_late=seeds_late, peeks=True)
        assert len(set(map(tuple, first + orders(2, seeds_late=seeds_late)))) == 8


def test_a_generator_that_is_passed_again_gives_a_new_order(numbers):
    generator = torch.Generator().manual_seed(4)
    first, second = (indices(loader(numbers, generator=generator)) for _ in range(2))
    assert second != first == indices(loader(numbers, seed=4))


def test_ranks_without_a_seed_agree_on_a_new_order_for_each_loader(numbers):
    orders = set()
    for _ in range(3):
        shares = []
        for rank in range(5):
            torch.manual_seed(rank)
            one = loader(numbers, seed=None, rank=rank, world_size=5)
            if rank == 2:
                assert peek(one) == peek(one) == peek(loader(numbers, seed=None, rank=rank, world_size=5))
            shares += indices(one)
        assert sorted(shares) == list(range(61))
        orders.add(tuple(shares))
    assert len(orders) == 3
    with pytest.raises(ValueError, match="its own seed"):
        list(zip(*(ranks(numbers, 2, 7, seed=None)[0] for _ in range(2)), strict=True))


def test_a_loader_without_a_seed_takes_the_states(numbers):
    stopped, resumed = (
        loader(numbers, seed=11, sampling="stratified"),
        loader(numbers, seed=None, sampling="stratified"),
    )
    peek(resumed)
    head = indices(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    assert head + indices(resumed) == indices(loader(numbers, seed=11, sampling="stratified"))
