"""The order of `read="blocks"`, on local files, with blocks and windows shrunk to a few samples."""

import json
import shutil
import threading
import time
from itertools import islice
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import ConcatDataset, Subset

from loaders import ShardDataset, ShardError, TrainTransform
from loaders.order import blocks
from tests.datasets import Sample
from tests.loaders.support import INDEXED, class_of, indices, loader, ranks, sample, seen, together, write

SIZE = 61


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(blocks, "_BLOCK", 20_000)
        patch.setattr(blocks, "_WINDOW", 60_000)
        yield


@pytest.fixture(scope="module")
def numbers(root):
    return ShardDataset(root, fields=("index",))


def run(dataset, batch_size, world, state=None, steps=None, **options):
    """The indices of each step over all ranks, and the state that they agree on afterwards."""
    loaders = ranks(dataset, batch_size, world, read="blocks", **options)
    for one in loaders if state else ():
        one.load_state_dict(json.loads(json.dumps(state)))
    taken = [indices(step) for step in zip(*(list(islice(one, steps)) for one in loaders), strict=True)]
    states = [one.state_dict() for one in loaders]
    assert states == states[:1] * world
    return taken, states[0]


def flat(steps):
    return [index for step in steps for index in step]


LEGS = st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5), st.integers(1, 4)), max_size=4)


@given(LEGS, st.integers(1, 7), st.integers(1, 7), st.booleans())
def test_each_sample_comes_once_however_often_the_ranks_change(numbers, legs, batch_size, world, shuffle):
    delivered, state = [], None
    for leg in [*legs, (batch_size, world, None)]:
        taken, state = run(numbers, *leg[:2], state, leg[2], shuffle=shuffle)
        delivered += flat(taken)
        if state["epoch"]:
            break
    assert sorted(delivered) == list(range(SIZE))


@settings(max_examples=15)
@given(LEGS)
def test_short_epochs_run_through_whole_passes_on_any_ranks(numbers, legs):
    delivered, state = [], None
    for batch_size, world, steps in legs:
        taken, state = run(numbers, batch_size, world, state, steps, steps_per_epoch=3)
        delivered += flat(taken)
        counts = np.bincount(delivered, minlength=SIZE)
        assert counts.max() - counts.min() <= 1
    for _ in range(3):
        taken, state = run(numbers, 7, 2, state, steps_per_epoch=3)
        delivered += flat(taken)
        counts = np.bincount(delivered, minlength=SIZE)
        assert counts.max() - counts.min() <= 1


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 8}])
def test_resuming_on_the_same_ranks_changes_nothing(numbers, options):
    whole, _ = run(numbers, 4, 3, **options)
    for stop in range(1, len(whole)):
        before, state = run(numbers, 4, 3, None, stop, **options)
        assert before + run(numbers, 4, 3, state, **options)[0] == whole


def test_the_order_that_saved_states_rely_on_does_not_change(tmp_path):
    members = {"image": bytes(8000), "meta": b"{}"}
    write(tmp_path, [Sample(f"{n:020}", members, [0], 1, 1) for n in range(16)], per_shard=8)
    dataset = ShardDataset(tmp_path, fields=("index",))
    before, state = run(dataset, 3, 2, None, 1)
    assert before + run(dataset, 2, 3, state)[0] == [
        [13, 1, 12, 15, 4, 5],
        [2, 8, 6, 3, 11, 10],
        [9, 0, 14, 7],
    ]


def test_an_epoch_restarted_after_a_change_of_ranks_is_an_ordinary_one(numbers):
    _, state = run(numbers, 4, 3, None, 2)
    restarted = loader(numbers, read="blocks")
    restarted.load_state_dict(state)
    list(islice(restarted, 2))
    restarted.set_epoch(0)
    assert indices(restarted) == indices(loader(numbers, read="blocks"))


def test_a_state_is_refused_by_another_way_of_reading_or_if_garbled(numbers):
    _, state = run(numbers, 4, 1, None, 2)
    with pytest.raises(ValueError, match="in blocks"):
        loader(numbers).load_state_dict(state)
    with pytest.raises(ValueError, match="not a state"):
        loader(numbers, read="blocks").load_state_dict({**state, "deals": [[0, 0]]})


def test_workers_change_neither_order_nor_pixels(train):
    alone = together(ranks(train, 4, 2, read="blocks"))
    assert together(ranks(train, 4, 2, read="blocks", num_workers=2)) == alone


@pytest.mark.parametrize("container", ["wds", "lmdb"])
def test_unshuffled_on_one_rank_it_gives_what_random_reads_give(roots, container):
    val = ShardDataset(roots[container], "val", TrainTransform(16), fields=("image", "path", "index"))
    in_blocks, singly = list(loader(val, read="blocks")), list(loader(val))
    assert seen(in_blocks) == seen(singly)
    assert [batch[1] for batch in in_blocks] == [batch[1] for batch in singly]


def test_folds_subsets_and_subclasses_need_no_single_read(tmp_path):
    class Own(ShardDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)

    samples = [sample(n, fold=n % 3, text=f"text {n}" if n % 2 else None) for n in range(40)]
    write(tmp_path, samples, folds=3)
    for kind in (ShardDataset, Own):
        dataset = kind(tmp_path, "train", TrainTransform(8), fields=("image", "text", "path"), fold=1)
        chosen = [20, -1, 3, 3, 11]
        wanted = sorted(dataset[index][1:] for index in chosen)
        dataset._stored.reader.read = None
        batches = loader(Subset(dataset, chosen), 2, read="blocks")
        assert sorted(pair for _, *texts in batches for pair in zip(*texts, strict=True)) == wanted


def test_classes_mix_as_in_a_full_shuffle_and_companions_change(tmp_path, monkeypatch):
    stored = np.random.default_rng(0).permutation(4000)
    one = sample(0)
    samples = [Sample(f"{n:020}", one.members, [n // 400], 64, 48) for n in stored.tolist()]
    write(tmp_path, samples, classes="abcdefghij", per_shard=500)
    dataset = ShardDataset(tmp_path, fields=("index",))
    # Blocks of 25 samples, and as many blocks to a window as there really are.
    monkeypatch.setattr(blocks, "_BLOCK", 25 * (tmp_path / "train-000000.tar").stat().st_size // 500)
    monkeypatch.setattr(blocks, "_WINDOW", 32 * blocks._BLOCK)

    def epochs(read):
        loaders = ranks(dataset, 50, 2, read=read)
        return [np.array([batch[0].numpy() for one in loaders for batch in one]) for _ in range(2)]

    def unevenness(batches):
        return np.var([np.bincount(stored[batch] // 400, minlength=10) for batch in batches])

    first, second = epochs("blocks")
    assert unevenness([*first, *second]) < 1.15 * unevenness(np.concatenate(epochs("random")))
    kept = [len(np.intersect1d(before, after)) for before in first for after in second]
    assert sum(n * (n - 1) for n in kept) / (4000 * 49) < 0.03


def test_damage_is_found_in_what_was_read_ahead(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy")
    dataset = ShardDataset(copy, fields=INDEXED)
    with (copy / "train-000000.tar").open("r+b") as shard:
        shard.seek(dataset._stored.reader.place(3, "image")[1] + 100)
        shard.write(b"damage")
    with pytest.raises(ShardError, match=r"train-000000\.tar does not match its checksum"):
        list(loader(dataset, read="blocks"))


def test_no_more_than_two_windows_are_fetched_ahead_and_the_threads_end(train):
    reader, fetched = train._stored.reader, []
    read_range = reader.read_range
    reader.read_range = lambda *place: fetched.append(place[2]) or read_range(*place)
    batches = iter(loader(train, 1, read="blocks"))
    next(batches)
    time.sleep(0.2)
    assert blocks._WINDOW < sum(fetched) < 2.5 * blocks._WINDOW
    batches.close()
    for thread in threading.enumerate():
        if thread.name.startswith("shardprep-read"):
            thread.join(30)
            assert not thread.is_alive()


def test_what_needs_random_access_refuses_blocks(train):
    for dataset, options, message in [
        (train, {"sampling": "balanced"}, "sampling"),
        (train, {"sampler": range(SIZE)}, "sampler"),
        (ConcatDataset([train, train]), {}, "one ShardDataset"),
        (Subset(train, [5, 2]), {"shuffle": False}, "not sorted"),
    ]:
        with pytest.raises(ValueError, match=message):
            loader(dataset, read="blocks", **options)
    with pytest.raises(ValueError, match="'blocks' or 'random'"):
        loader(train, read="block")


def test_blocks_are_suggested_once_on_a_network_file_system(tmp_path, monkeypatch, caplog):
    far, near = (
        write(tmp_path / "a b" / name, [sample(n, labels=[class_of(n)]) for n in range(3)])
        for name in ("far", "disk/near")
    )
    point = tmp_path.resolve() / "a b"
    systems = {"/": "ext4", point / "disk": "xfs", point: "lustre"}
    mounts = [SimpleNamespace(mountpoint=str(place), fstype=system) for place, system in systems.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
    loader(ShardDataset(near))
    loader(ShardDataset(far), read="random")
    assert not caplog.messages
    for _ in range(2):
        loader(ShardDataset(far))
    assert [" is on Lustre" in message for message in caplog.messages] == [True]


def test_what_was_read_ahead_reaches_only_its_own_dataset(root):
    val = ShardDataset(root, "val", fields=("path",))
    paths = [path for (path,) in val]

    class Paired(ShardDataset):
        def __getitem__(self, index):
            return *super().__getitem__(index), *val[index % len(val)]

    paired = Paired(root, fields=("index", "path"))
    paired._stored.reader.read = None
    checks, matches = [], val._stored.reader.matches
    val._stored.reader.matches = lambda *member: checks.append(matches(*member)) or checks[-1]
    for numbers, _, others in loader(paired, read="blocks"):
        assert list(others) == [paths[number % len(val)] for number in numbers]
    assert checks == [True] * SIZE
