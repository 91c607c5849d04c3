"""`loader.stats` and the warning of starvation, on a clock that only the tests move."""

import dataclasses
import json
import logging
import math
import pickle
import shlex
import subprocess
import sys
from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from loaders import LoaderStats, ShardDataset
from loaders.monitor import stats
from loaders.monitor.starvation import Watch
from loaders.monitor.stats import TimedStep
from tests.loaders.support import loader, sample, write


class Clock:
    """Also a transform, under which each image takes `per_image` seconds."""

    now, per_image, busy = 0.0, 0.4, 1

    def __call__(self, _):
        self.now += self.per_image
        return torch.zeros(1)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(stats, "perf_counter", lambda: clock.now)
    monkeypatch.setattr(stats, "thread_time", lambda: clock.now * clock.busy)
    return clock


@pytest.fixture
def slow(root, clock):
    """Sixteen batches, each of which keeps the loop waiting 1.6 s."""
    return loader(ShardDataset(root, transform=clock), 4)


def spend(batches, clock, seconds=0.4, work=lambda images: None):
    for images, *_ in batches:
        work(images)
        clock.now += seconds


def train(images):
    (images * (weight := torch.ones(1, requires_grad=True))).sum().backward()
    torch.optim.SGD([weight]).step()


def test_four_tenths_of_a_two_second_step_read_twenty_percent(slow, clock):
    spend(slow, clock)
    assert slow.stats.as_dict() == pytest.approx(
        {
            "images_per_second": 2,
            "model_share": 0.2,
            "steps": 14,
            "images": 56,
            "wait_seconds": 22.4,
            "model_seconds": 5.6,
            "startup_seconds": 1.6,
        }
    )
    assert str(slow.stats) == (
        "2.0 images/s, 20% of each 2.0 s step left to the model, "
        "22.4 s waiting for data in 14 steps (start-up 1.6 s)"
    )


def test_stats_are_a_frozen_value_that_logs_as_json(slow, clock):
    spend(slow, clock)
    before = slow.stats
    spend(slow, clock, 1.6)
    assert (before.model_share, slow.stats.model_share) == pytest.approx((0.2, 0.5))
    assert json.loads(json.dumps(before.as_dict("data/")))["data/steps"] == 14
    with pytest.raises(dataclasses.FrozenInstanceError):
        before.steps = 0


def test_before_a_step_is_timed_there_is_no_rate(slow, clock):
    assert slow.stats == LoaderStats()
    spend(islice(slow, 2), clock)
    assert math.isnan(slow.stats.model_share)
    assert math.isnan(slow.stats.images_per_second)
    assert "no step timed yet" in str(slow.stats)


@pytest.mark.parametrize("taken", [5, 16, None], ids=["broken off", "len batches", "exhausted"])
def test_warm_up_and_what_follows_the_last_batch_are_in_no_step(slow, clock, taken):
    for _ in range(2):
        batches = iter(slow)
        clock.now += 50
        for number, _ in enumerate(islice(batches, taken), 1):
            clock.now += 100 if number in (1, taken or 16) else 0.4
        assert (slow.stats.steps, slow.stats.model_share) == ((taken or 16) - 2, pytest.approx(0.2))
        assert slow.stats.startup_seconds == pytest.approx(1.6)


def test_a_peek_within_an_epoch_does_not_lose_its_figures(slow, clock):
    for number, _ in enumerate(slow):
        if number == 8:
            next(iter(slow))
    assert slow.stats.steps == 14


def test_time_is_no_part_of_the_state_and_a_resumed_run_times_its_own_steps(root, slow, clock):
    other = loader(ShardDataset(root, transform=clock), 4)
    spend(islice(slow, 6), clock)
    spend(islice(other, 6), clock, 9)
    assert slow.state_dict() == other.state_dict()
    other.load_state_dict(slow.state_dict())
    spend(other, clock)
    assert (other.stats.steps, other.stats.model_share) == (8, pytest.approx(0.2))
    assert pickle.loads(pickle.dumps(other)).stats == other.stats


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_images_are_counted_whatever_a_batch_looks_like(root, options):
    batches = [list(range(size)) for size in (1, 2, 3, 4, 5)]
    uneven = loader(ShardDataset(root), 1, batch_sampler=batches, collate_fn=str, **options)
    next(iter(uneven))
    list(uneven)
    assert uneven.stats.images == 2 + 3 + 4


def test_starved_training_earns_one_warning_with_a_command_to_run(tmp_path, clock, caplog):
    root = write(tmp_path / "it's here", [sample(number) for number in range(20)])
    short_epochs = loader(ShardDataset(root, transform=clock), 4)
    for _ in range(30):
        spend(short_epochs, clock)
    (message,) = caplog.messages
    assert "80% of the time" in message
    assert shlex.split(message.split("`")[1]) == [
        *("python", "-m", "loaders", "bench", str(root)),
        *("--split", "train", "--batch-size", "4", "--step-ms", "400"),
    ]


def test_a_dataset_that_cannot_be_benched_gets_other_advice(root, clock, caplog):
    both = loader(torch.utils.data.ConcatDataset([ShardDataset(root, transform=clock)] * 2), 4)
    spend(both, clock)
    assert ["more workers" in message and "bench" not in message for message in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("seconds", "work", "warnings"),
    [(0, len, 0), (0.002, torch.mean, 0), (0.002, train, 1), (0.4, len, 1), (8, train, 0)],
    ids=["speed test", "mean", "queued on a GPU", "another framework", "kept up with"],
)
def test_only_a_model_that_waits_is_warned_of(slow, clock, caplog, seconds, work, warnings):
    for _ in range(3):
        spend(slow, clock, seconds, work)
    assert len(caplog.messages) == warnings


@pytest.mark.parametrize(("busy", "warnings"), [(1, 0), (0, 1)], ids=["statistics", "asleep"])
def test_a_short_step_on_a_large_batch_is_a_model_if_it_waits(root, clock, caplog, busy, warnings):
    clock.busy = busy
    pixels = torch.zeros(3, 1024, 1024, dtype=torch.uint8)
    large = loader(ShardDataset(root, transform=lambda image: (clock(image), pixels)[1]), 2)
    spend(large, clock, 0.03)
    assert (large.stats.steps, len(caplog.messages)) == (29, warnings)


@pytest.mark.parametrize(("batches", "warnings"), [(5, 0), (6, 1), (16, 1)])
def test_a_trial_of_a_few_steps_is_warned_of_but_a_look_is_not(slow, clock, caplog, batches, warnings):
    spend(islice(slow, batches), clock)
    assert len(caplog.messages) == warnings


@pytest.mark.parametrize(("slow_steps", "warnings"), [(5, 0), (30, 1)])
def test_a_loader_that_has_kept_up_is_forgiven_a_few_slow_steps(slow_steps, warnings):
    watch = Watch(0)
    waits = [0] * 3 + [1.6] * slow_steps + [0] * 40
    assert sum(watch.see(TimedStep(8, 8, wait, 0.4, 0)) is not None for wait in waits) == warnings


@given(st.integers(0, 200), st.floats(1, 1e4), st.integers(0, 32))
def test_one_stall_is_not_starvation(at, seconds, workers):
    watch = Watch(workers)
    assert not any(watch.see(TimedStep(8, 8, seconds * (step == at), 0.3, 0)) for step in range(400))


@given(st.integers(1, 64))
def test_starvation_is_seen_once_through_the_bursts_of_many_workers(workers):
    watch = Watch(workers)
    steps = (TimedStep(8, 8, workers * (step % workers == 0), 1, 0) for step in range(600))
    assert sum(watch.see(step) is not None for step in steps) == 1


def test_the_warning_is_silenced_as_it_says(slow, clock, caplog):
    logger = logging.getLogger("loaders.starvation")
    logger.setLevel(logging.ERROR)
    try:
        for _ in range(3):
            spend(slow, clock)
    finally:
        logger.setLevel(logging.NOTSET)
    assert not caplog.messages


@pytest.mark.parametrize(("rank", "warnings"), [(0, 1), (1, 0)])
def test_without_a_process_group_rank_zero_speaks(slow, clock, caplog, monkeypatch, rank, warnings):
    monkeypatch.setenv("RANK", str(rank))
    monkeypatch.setenv("WORLD_SIZE", "2")
    for _ in range(6):
        spend(slow, clock)
    assert len(caplog.messages) == warnings


RANK = """
import itertools, sys, torch.distributed as dist
from loaders import EvalTransform, ShardDataset, ShardLoader
from loaders.monitor import stats

root, store, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=3)
ticks = itertools.accumulate(itertools.cycle([1, 1 if rank else 0]))  # rank 0 never waits
stats.perf_counter = lambda: next(ticks)
list(ShardLoader(ShardDataset(root, transform=EvalTransform(8)), num_workers=0, steps_per_epoch=30))
dist.barrier()
dist.destroy_process_group()
"""


@pytest.mark.skipif(
    not hasattr(torch.distributed.ProcessGroup, "get_group_store"), reason="in this torch, rank 0 speaks"
)
def test_in_a_process_group_one_of_the_starved_ranks_speaks(root, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, "-c", RANK, root, tmp_path / "store"]
    ranks = [subprocess.Popen([*command, str(rank)], stderr=subprocess.PIPE, text=True) for rank in range(3)]
    said = [rank.communicate(timeout=120)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0, 0], said
    assert [text.count("waits for data") for text in said] in ([0, 1, 0], [0, 0, 1])
