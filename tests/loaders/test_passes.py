"""A new pass or a new loader brings new samples, and a peek changes nothing."""

import socket
from collections import defaultdict
from itertools import cycle, islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, RandomSampler

from loaders import ShardDataset
from loaders.order import peers, seeds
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


@EVERY_ORDER
def test_a_loader_zipped_with_itself_gives_two_orders(numbers, order):
    batches = loader(numbers, **order(numbers))
    for whole in epochs(loader(numbers, **order(numbers)), 2):
        first, second = map(indices, zip(*zip(batches, batches, strict=False), strict=True))
        assert first == whole != second
        assert len(second) == len(whole)


def test_a_peek_that_goes_on_beside_the_next_pass_is_refused_if_shuffled(numbers):
    def neighbours(batches):
        next(ahead := iter(batches))
        return [indices(pair) for pair in zip(batches, ahead, strict=False)]

    assert neighbours(loader(numbers, 1, shuffle=False)) == [[index, index + 1] for index in range(60)]
    with pytest.raises(ValueError, match="a loader for each"):
        neighbours(loader(numbers))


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


@pytest.fixture
def restart(monkeypatch):
    """Forgets the loaders so far, as a new process would."""
    return lambda: monkeypatch.setattr(seeds, "_histories", defaultdict(seeds._History))


def test_loaders_side_by_side_on_ranks_get_an_order_each(numbers, restart):
    restart()
    orders = [[], []]
    for rank, (one, other) in enumerate(zip(*(ranks(numbers, 4, 2, seed=None) for _ in orders), strict=True)):
        if rank == 0:
            next(held := iter(ranks(numbers, 4, 2, seed=None)[0]))
        for pair in zip(other, cycle(one)):
            for order, batch in zip(orders, pair, strict=True):
                order += indices([batch])
    del held
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(61))
    one, other = (ranks(numbers, 4, 2, seed=None)[0] for _ in orders)
    with pytest.raises(ValueError, match="its own seed"):
        list(zip(one, (batch for lazy in [other] for batch in lazy), strict=True))


@pytest.mark.parametrize("has_generator", [False, True])
def test_loaders_built_anew_on_ranks_never_repeat_and_go_on_after_a_resume(numbers, restart, has_generator):
    def start():
        restart()
        generator = torch.Generator().manual_seed(3) if has_generator else None
        return lambda: loader(numbers, seed=None, rank=1, world_size=2, generator=generator)

    build, orders, states = start(), [], []
    for _ in range(4):
        states.append((one := build()).state_dict())
        orders.append(tuple(indices(one)))
    assert len(set(orders)) == 4
    for epoch, state in enumerate(states):
        build = start()
        (one := build()).load_state_dict(state)
        assert [tuple(indices(one)), *(tuple(indices(build())) for _ in range(3 - epoch))] == orders[epoch:]


def test_a_loader_without_a_seed_takes_the_states(numbers):
    stopped, resumed = (
        loader(numbers, seed=11, sampling="stratified"),
        loader(numbers, seed=None, sampling="stratified"),
    )
    peek(resumed)
    head = indices(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    assert head + indices(resumed) == indices(loader(numbers, seed=11, sampling="stratified"))


def test_a_rank_goes_on_when_the_store_has_gone_with_rank_0(numbers, monkeypatch):
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    host = torch.distributed.TCPStore(
        *address, is_master=True, master_listen_fd=listener.detach(), use_libuv=False
    )
    store = torch.distributed.TCPStore(*address)
    monkeypatch.setattr(peers, "group_store", lambda _: store)
    del host
    assert len(indices(loader(numbers, rank=1, world_size=2))) == 30
