"""Datasets in S3. Requests and bytes are those that the server counted."""

import dataclasses
import gc
import multiprocessing
import os
import threading
import time
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader, Subset

from loaders import EvalTransform, ShardDataset, ShardError
from loaders.read import readahead
from prep.format import remote, sample_key
from tests.loaders.support import INDEXED, indices, loader, ranks, sample, seen, together, write

MB = 1 << 20
COUNT = 1200


def upload(server, root):
    url = f"{server.bucket()}/data"
    server.fs.put(str(root), url, recursive=True)
    return url


@pytest.fixture(scope="module")
def url(s3_server, root):
    return upload(s3_server, root)


@pytest.fixture(scope="module")
def large(s3_server, tmp_path_factory):
    """The URL and the size of 1,200 samples of about 40 KB in four shards, by container."""
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (192, 208, 3), np.uint8))
    one = sample(0, image=noise)
    samples = [dataclasses.replace(one, key=sample_key(str(n)), fold=n % 5) for n in range(COUNT)]
    found = {}
    for container in ("wds", "lmdb"):
        root = write(tmp_path_factory.mktemp(container), samples, container=container, per_shard=300, folds=5)
        found[container] = upload(s3_server, root), sum(path.stat().st_size for path in root.glob("train-*"))
    return found


def dataset_at(place, split="train", **options):
    return ShardDataset(place, split, EvalTransform(16), **{"fields": INDEXED, "fold": "all", **options})


def shard_requests(s3):
    return [request.sent for request in s3.requests if request.path.endswith((".tar", ".lmdb"))]


@pytest.mark.parametrize(
    ("container", "world", "options", "of_dataset"),
    [
        ("wds", 3, {"num_workers": 2}, {"fields": ("image", "path", "index")}),
        ("wds", 4, {"shuffle": False}, {}),
        ("wds", 2, {}, {"fold": 0}),
        ("wds", 2, {}, {"fold": 0, "split": "val"}),
        ("wds", 3, {}, {"cache_size": 1e9}),
        ("wds", 3, {}, {"cache_size": 15e6}),
        ("lmdb", 3, {}, {}),
    ],
)
def test_an_epoch_fetches_the_dataset_about_once_in_large_requests(
    s3, large, tmp_path, container, world, options, of_dataset
):
    url, size = large[container]
    cache = {"cache_dir": tmp_path} if "cache_size" in of_dataset else {}
    dataset = dataset_at(url, **of_dataset, **cache)
    s3.reset()
    epochs = [list(one) for one in ranks(dataset, 4, world, **options)]
    assert len(set(map(len, epochs))) == 1
    assert sorted(index for batches in epochs for index in indices(batches)) == list(range(len(dataset)))
    sent = [request.sent for request in s3.requests]
    print(f"{len(sent)} requests of {np.mean(sent) / 1e6:.1f} MB, {sum(sent) / size:.3f} of {size:,} bytes")
    assert sum(sent) <= 1.2 * size
    assert np.mean(sent) >= MB


def test_delays_refusals_and_short_answers_change_nothing(s3, url, root):
    wanted = together(ranks(dataset_at(root), 4, 3, read="blocks"))
    s3.faults, s3.every = ["delay", "503", "short", "cut"], 3
    dataset = dataset_at(url)
    assert together(ranks(dataset, 4, 3)) == together(ranks(dataset, 4, 3, num_workers=1)) == wanted
    assert s3.injected >= 4


def test_a_server_that_stays_down_is_an_error_naming_the_shard(s3, url, monkeypatch):
    dataset = dataset_at(url)
    monkeypatch.setattr(remote, "_PAUSES", (0,))
    s3.faults, s3.every = ["503"], 1
    with pytest.raises(ShardError, match=r"Cannot read sample \w+ from s3://.*/train-00000\d\.tar"):
        list(loader(dataset, num_workers=1))


def test_a_range_that_fails_for_a_while_is_made_up_for(root, caplog):
    dataset = dataset_at(root)
    reader, failures = dataset._stored.reader, [OSError(5, "Input/output error")]
    read_range = reader.read_range

    def failing_once(*place):
        with suppress(IndexError):
            raise failures.pop()
        return read_range(*place)

    reader.read_range = failing_once
    assert seen(loader(dataset, read="blocks")) == seen(loader(dataset_at(root), read="blocks"))
    assert ["Cannot read ahead" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_workers_connect_by_themselves_and_do_not_fetch_the_index(s3, url, root, context):
    dataset = dataset_at(url, "val")
    s3.reset()
    batches = DataLoader(dataset, 4, num_workers=1, multiprocessing_context=context, timeout=120)
    assert seen(batches) == seen(DataLoader(dataset_at(root, "val"), 4))
    assert len(shard_requests(s3)) == len(s3.requests) == len(dataset)


def test_sampling_reads_singly_with_a_warning_or_else_through_the_cache(s3, url, root, tmp_path, caplog):
    wanted = seen(loader(dataset_at(root), sampling="balanced"))
    assert seen(loader(dataset_at(url, cache_dir=tmp_path), sampling="balanced", num_workers=2)) == wanted
    assert len(shard_requests(s3)) == len(list(root.glob("train-*")))
    assert not caplog.messages
    assert seen(loader(dataset_at(url), sampling="balanced")) == wanted
    assert ["cache_dir" in message for message in caplog.messages] == [True]


def test_many_single_reads_outside_the_loader_earn_one_warning(s3, url, caplog, monkeypatch):
    monkeypatch.setattr("loaders.read.reader._SINGLE_READS_BEFORE_WARNING", 5)
    list(DataLoader(Subset(dataset_at(url), range(12)), 4))
    assert ["cache_dir" in message for message in caplog.messages] == [True]


def test_preloading_takes_large_requests_and_then_none(s3, url, root, caplog):
    dataset = dataset_at(url, preload=True)
    assert len(shard_requests(s3)) == len(list(root.glob("train-*")))
    s3.reset()
    assert sorted(seen(loader(dataset))) == sorted(seen(loader(dataset_at(root))))
    assert seen(loader(dataset, sampling="balanced")) == seen(loader(dataset_at(root), sampling="balanced"))
    assert not s3.requests
    assert not caplog.messages


def test_a_split_may_be_spelled_as_a_folder_of_the_url(s3, url):
    dataset = ShardDataset(f"{url}/val/")
    assert (dataset.root, dataset.split, len(dataset)) == (url, "val", 11)


def test_validation_can_fork_its_workers_in_the_middle_of_an_epoch(s3, large, url, root):
    s3.faults, s3.every = ["delay"], 1
    batches = iter(
        loader(ShardDataset(large["wds"][0], fields=("path", "index"), fold="all"), 8, shuffle=False)
    )
    next(batches)
    val = loader(dataset_at(url, "val"), read="random", num_workers=2, timeout=120)
    assert seen(val) == seen(loader(dataset_at(root, "val")))
    assert indices(batches) == list(range(8, COUNT))


def test_a_fork_waits_for_the_requests_under_way(train):
    reader, lock, started = train._stored.reader, threading.Lock(), threading.Event()
    read_range = reader.read_range

    def slowly(*place):
        with lock:  # as the resolver's
            started.set()
            time.sleep(0.3)
            return read_range(*place)

    reader.read_range = slowly
    thread = threading.Thread(target=lambda: list(readahead.read_ahead(reader, [np.arange(3)], ["image"])))
    thread.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(lock.locked()))
    child.start()
    child.join()
    thread.join()
    assert child.exitcode == 0


def test_an_epoch_can_be_left_with_megabytes_on_their_way_to_the_workers(s3, large, capfd):
    others = set(multiprocessing.active_children())
    batches = loader(dataset_at(large["wds"][0]), 100, num_workers=2, persistent_workers=True, timeout=120)
    first = next(iter(batches))
    assert indices(batches)[:100] == indices([first])
    next(iter(batches))
    del batches
    gc.collect()
    assert set(multiprocessing.active_children()) <= others
    assert "Traceback" not in capfd.readouterr().err
