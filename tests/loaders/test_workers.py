"""Real worker processes, and the shared memory that their batches cross in."""

import gc
import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import ConcatDataset, default_collate
from torchvision import tv_tensors

from loaders import ShardDataset, ShardError, TrainTransform
from loaders.batch.transport import Slabs
from loaders.read.memory import SharedBytes
from tests.loaders.support import INDEXED, loader, sample, seen, write

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")


@pytest.fixture
def large(root):
    """Batches of this are too large to travel inside a message."""
    return ShardDataset(root, transform=TrainTransform(48), fields=INDEXED)


def open_files():
    gc.collect()
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_every_start_method_reads_both_containers_after_the_parent_has(roots, method):
    options = {"transform": TrainTransform(48), "fields": INDEXED}
    parts = [
        ShardDataset(root, preload=preload, **options) for root in roots.values() for preload in (False, True)
    ]
    everything = ConcatDataset(parts)
    expected = seen(loader(everything))
    assert seen(loader(everything, num_workers=1, multiprocessing_context=method)) == expected


def test_workers_fork_safely_after_the_parent_used_thread_pools(root):
    dataset = ShardDataset(root, "val", TrainTransform(512), fields=INDEXED)
    threads = cv2.getNumThreads(), torch.get_num_threads()
    cv2.setNumThreads(2)
    torch.set_num_threads(2)
    try:
        expected = seen(loader(dataset))
        assert seen(loader(dataset, num_workers=1, timeout=60)) == expected
    finally:
        cv2.setNumThreads(threads[0])
        torch.set_num_threads(threads[1])


@pytest.mark.parametrize("collate_fn", [None, default_collate])
@pytest.mark.parametrize(
    "keep",
    [lambda images: images, lambda images: images[1:, :, ::2], torch.Tensor.numpy],
    ids=["tensor", "view", "array"],
)
def test_whatever_is_kept_of_a_batch_is_never_overwritten(large, keep, collate_fn):
    batches = loader(
        large, 4, num_workers=1, steps_per_epoch=20, persistent_workers=True, collate_fn=collate_fn
    )
    kept = []
    for _ in range(2):
        for number, (images, _, _) in enumerate(batches):
            if number % 3 == 0:
                kept.append((keep(images), np.asarray(keep(images)).copy()))
    assert all(np.array_equal(held, snapshot) for held, snapshot in kept)


def test_a_forked_child_dropping_a_batch_does_not_free_it(large):
    batches = iter(loader(large, 4, num_workers=1))
    held = [next(batches)[0]]
    snapshot = held[0].clone()
    child = multiprocessing.get_context("fork").Process(target=held.clear)
    child.start()
    child.join()
    for _ in batches:
        assert held[0].equal(snapshot)


@linux_only
def test_slabs_are_reused_and_stay_few_however_many_batches_are_kept(large):
    def slabs_of_worker():
        (worker,) = set(multiprocessing.active_children()) - others
        maps = Path(f"/proc/{worker.pid}/maps").read_text().splitlines()
        return sum("memfd:shardprep" in line for line in maps)

    gc.collect()
    others = set(multiprocessing.active_children())
    batches = loader(large, 4, num_workers=1, steps_per_epoch=60, persistent_workers=True)
    for _ in range(10):  # abandoned with batches in flight
        next(iter(batches))
    for _ in batches:
        pass
    assert 0 < slabs_of_worker() <= 6
    before = open_files()
    kept = list(batches)
    assert len(kept) == 60
    assert slabs_of_worker() <= 9
    assert open_files() <= before + 10


@linux_only
def test_an_ended_or_dropped_epoch_leaves_no_process_or_file(large):
    list(loader(large, num_workers=1))  # the first use starts helpers that stay
    files, children = open_files(), set(multiprocessing.active_children())
    list(loader(large, num_workers=2))
    next(iter(loader(large, num_workers=2, persistent_workers=True)))
    assert set(multiprocessing.active_children()) <= children
    assert open_files() <= files + 4  # the queues' threads close their pipes a moment later


@linux_only
@pytest.mark.parametrize("transform", [TrainTransform(64), lambda image: torch.ones(3, 64, 64)])
def test_batches_take_no_room_in_dev_shm(root, transform):
    def refuse_torchs_shared_memory(_):
        def full(*args, **options):
            raise OSError("No space left on device")

        torch.UntypedStorage._new_shared = torch.UntypedStorage._share_fd_cpu_ = full

    options = {"num_workers": 1, "worker_init_fn": refuse_torchs_shared_memory, "timeout": 60}
    for images, labels in loader(ShardDataset(root, transform=transform), **options):
        maps = Path("/proc/self/maps").read_text()
        assert "/dev/shm/torch" not in maps
        assert len(images) == len(labels)


@linux_only
def test_a_lack_of_shared_memory_is_an_error_that_names_the_remedy(large):
    def allow_only_small_files(_):
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    with pytest.raises(MemoryError, match="lower num_workers"):
        list(loader(large, num_workers=1, worker_init_fn=allow_only_small_files))


@linux_only
def test_shared_memory_stays_off_the_disk_in_a_python_built_without_memfd(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    block = SharedBytes.allocate(10)
    assert os.readlink(f"/proc/self/fd/{block.descriptor}").startswith("/memfd:shardprep")
    assert not os.get_inheritable(block.descriptor)


def test_a_slab_is_passed_once_and_again_when_it_has_grown():
    slabs, passed = Slabs(limit=2), []
    for size in (70_000, 70_000, 90_000, 80_000, 90_000):
        parcel = slabs.send(sent := np.full(size, len(passed), np.uint8))
        passed.append(parcel.loans[0].tag is not None)
        assert np.array_equal(pickle.loads(ForkingPickler.dumps(parcel)), sent)
    assert passed == [True, False, True, False, False]


@linux_only
def test_the_caller_unmaps_the_slabs_of_an_ended_epoch(large):
    def mapped():
        return Path("/proc/self/maps").read_text().count("memfd:shardprep")

    gc.collect()
    before, batches = mapped(), loader(large, 4, num_workers=2)
    assert max(mapped() for _ in batches) > before
    assert mapped() == before


def test_any_batch_arrives_as_it_was_sent():
    big = torch.arange(120_000).reshape(300, 400)
    tensors = [
        big, big.T, big[::2], big.bool(), big.bfloat16(), big[:0], big[0, 5], big[:1, 3],
        torch.ones(3, requires_grad=True), torch.ones(2, dtype=torch.cfloat).conj(),
        tv_tensors.Mask(big),
    ]  # fmt: skip
    arrays = [big.numpy(), big.numpy().T, big.numpy()[::2]]
    sent = {"tensors": tensors, "arrays": arrays, "text": ("a", None)}
    slabs = Slabs(limit=2)
    arrived = pickle.loads(ForkingPickler.dumps(slabs.send(sent)))
    assert arrived["text"] == ("a", None)
    assert all(map(np.array_equal, arrived["arrays"], arrays))
    for after, before in zip(arrived["tensors"], tensors, strict=True):
        assert (type(after), after.dtype, after.requires_grad) == (
            type(before),
            before.dtype,
            before.requires_grad,
        )
        assert after.equal(before)


def test_an_error_stops_the_workers_even_while_its_traceback_is_held(root):
    children = set(multiprocessing.active_children())
    with pytest.raises(ZeroDivisionError) as held:
        list(loader(ShardDataset(root, transform=lambda image: 1 / 0), num_workers=2))
    assert held.tb is not None
    assert set(multiprocessing.active_children()) <= children


@linux_only
@pytest.mark.parametrize("spare", range(0, 12, 2))
def test_a_worker_short_of_descriptors_gives_its_batches_or_an_error(large, spare):
    def use_up(_):
        limit = max(map(int, os.listdir("/proc/self/fd"))) + 20
        resource.setrlimit(resource.RLIMIT_NOFILE, (limit, limit))
        held = []
        with suppress(OSError):
            while True:
                held.append(os.dup(0))
        for descriptor in held[:spare]:
            os.close(descriptor)

    try:
        outcome = len(list(loader(large, num_workers=1, worker_init_fn=use_up, timeout=60)))
    except (OSError, ShardError) as error:
        outcome = str(error)
    assert outcome == 8 or "Too many open files" in outcome


@linux_only
def test_datasets_together_leave_the_process_its_descriptors(tmp_path):
    write(tmp_path, [sample(number) for number in range(40)], per_shard=1)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (open_files() + 100, limits[1]))
    try:
        datasets = [ShardDataset(tmp_path) for _ in range(4)]
        assert sum(len(list(dataset)) for dataset in datasets) == 160
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_default_workers_follow_the_cpu_quota(train, monkeypatch):
    monkeypatch.setattr("loky.backend.context._cpu_count_cgroup", lambda _: 1)
    assert loader(train, num_workers=None).num_workers == 1


def test_a_dead_worker_is_an_error_not_a_hang(root):
    script = f"""
import os
from loaders import ShardDataset, ShardLoader
dataset = ShardDataset({str(root)!r}, transform=lambda image: os._exit(1))
list(ShardLoader(dataset, num_workers=1, multiprocessing_context="fork"))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "exited unexpectedly" in done.stderr
