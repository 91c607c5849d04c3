"""The cache folder, shared by real processes, with pieces shrunk to a few samples."""

import multiprocessing
import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loaders import ShardDataset, ShardError
from loaders.read import cache
from tests.loaders.support import INDEXED, loader, sample, seen, write

FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(cache, "_PIECE", 10_000)


def opened(root, folder, **options):
    """A dataset, and the file that gets the length of each range that any process reads from its shards."""
    dataset, log = ShardDataset(root, fields=INDEXED, cache_dir=folder / "cache", **options), folder / "log"
    log.write_text("")
    read_range = dataset._stored.reader.read_range

    def logged(*place):
        with log.open("a") as file:
            file.write(f"{place[2]}\n")
        time.sleep(0.002)
        return read_range(*place)

    dataset._stored.reader.read_range = logged
    return dataset, log


def fetched(log):
    return sum(map(int, log.read_text().split()))


def pieces(folder):
    return [path for path in folder.glob("cache/*/*/*") if path.name != "in-use"]


def held(folder):
    return sum(path.stat().st_size for path in pieces(folder))


def stored(root):
    return sum(path.stat().st_size for path in root.glob("train-*"))


def epoch(dataset, **options):
    return sorted(seen(loader(dataset, **options)))


def in_processes(*targets):
    processes = [FORK.Process(target=target) for target in targets]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


@pytest.fixture(scope="module")
def truth(root):
    return epoch(ShardDataset(root, fields=INDEXED))


@pytest.mark.parametrize("limit", [1e9, 100_000])
def test_processes_that_race_fetch_each_piece_once_and_keep_the_cap(root, truth, tmp_path, limit):
    dataset, log = opened(root, tmp_path, cache_size=limit)

    def check():
        with ThreadPoolExecutor(2) as threads:
            images = list(threads.map(lambda n: dataset[n // 2][0].tobytes(), range(2 * len(dataset))))
        assert images[::2] == images[1::2]

    assert in_processes(check, check, check) == [0, 0, 0]
    if limit > stored(root):
        assert fetched(log) == held(tmp_path) == stored(root)
    else:
        assert limit - 20_000 < held(tmp_path) <= limit
    again, log = opened(root, tmp_path, cache_size=limit)
    assert epoch(again, read="blocks") == truth
    assert fetched(log) <= stored(root) - held(tmp_path)


def test_a_process_killed_while_fetching_blocks_nobody_and_leaves_nothing(root, truth, tmp_path):
    def die():
        dataset, _ = opened(root, tmp_path)
        dataset._stored.reader.read_range = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
        dataset[0]

    assert in_processes(die) == [-signal.SIGKILL]
    assert [path.suffix for path in pieces(tmp_path)] == [".part"]
    assert epoch(opened(root, tmp_path)[0]) == truth
    assert held(tmp_path) == stored(root)
    assert not any(path.suffix for path in pieces(tmp_path))


@pytest.mark.parametrize("read", ["blocks", "random"])
@pytest.mark.parametrize("damage", [lambda data: bytes(len(data)), lambda data: data[:100]])
def test_damaged_pieces_are_never_served_and_are_replaced(root, truth, tmp_path, read, damage):
    dataset, log = opened(root, tmp_path)
    epoch(dataset)
    for path in pieces(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert epoch(dataset, read=read) == epoch(dataset, read=read) == truth
    log.write_text("")
    assert epoch(dataset, read=read) == truth
    assert fetched(log) == 0


def test_another_dataset_at_the_same_place_gets_its_own_bytes(tmp_path):
    for first in (0, 50):
        root = write(tmp_path / "data", [sample(first + number) for number in range(5)])
        dataset, log = opened(root, tmp_path)
        assert epoch(dataset) == epoch(ShardDataset(root, fields=INDEXED))
        assert fetched(log) == stored(root)


def test_room_is_made_only_from_datasets_that_nobody_has_open(roots, tmp_path):
    limit = stored(roots["wds"]) + 1000
    first = ShardDataset(roots["wds"], cache_dir=tmp_path / "cache", cache_size=limit)
    list(first)
    kept = set(pieces(tmp_path))
    epoch(opened(roots["lmdb"], tmp_path, cache_size=limit)[0])
    assert set(pieces(tmp_path)) == kept
    del first
    epoch(opened(roots["lmdb"], tmp_path, cache_size=limit)[0])
    assert pieces(tmp_path)
    assert not kept & set(pieces(tmp_path))
    opened(roots["lmdb"], tmp_path, cache_size=30_000)
    assert 0 < held(tmp_path) <= 30_000


def test_a_cache_that_cannot_be_written_is_read_past_with_one_warning(root, tmp_path, caplog):
    dataset, plain = ShardDataset(root, cache_dir=tmp_path), ShardDataset(root)

    def check():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
        assert list(dataset) == list(plain)
        assert ["takes no more" in message for message in caplog.messages] == [True]

    assert in_processes(check) == [0]


def test_wrong_cache_arguments_name_the_remedy(root, tmp_path):
    for options, error, message in [
        ({"cache_dir": root / "manifest.json"}, ShardError, "another cache_dir"),
        ({"cache_dir": "memory://cache"}, ValueError, "local folder"),
        ({"cache_dir": tmp_path, "cache_size": "50GB"}, ValueError, "number of bytes"),
    ]:
        with pytest.raises(error, match=message):
            ShardDataset(root, **options)
