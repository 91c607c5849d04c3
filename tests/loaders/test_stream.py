"""WebDataset shards that somebody else wrote."""

import io
import os
import tarfile
import traceback
from collections import Counter
from itertools import islice

import pytest
import webdataset
from torch.utils.data import DataLoader

from loaders import ShardDataset, ShardError, ShardStream, TrainTransform
from tests.helpers import encoded, texture
from tests.loaders.support import indices, loader, ranks, seen

EVERYTHING = list(range(50))


def write_foreign(folder):
    """Five shards of unequal length and mixed formats, in which a sample's label is its number."""
    numbers = iter(EVERYTHING)
    for shard, length in enumerate((14, 3, 11, 12, 10)):
        with webdataset.TarWriter(str(folder / f"part-{shard:02}.tar")) as tar:
            for number in islice(numbers, length):
                image = (
                    {"jpeg": encoded(texture(number))}
                    if number % 4
                    else {"png": texture(number).convert("L")}
                )
                tar.write(
                    {"__key__": f"s/{number}", "cls": number, "txt": "hi", "json": {"n": number}, **image}
                )
    return f"{folder}/part-{{00..04}}.tar"


@pytest.fixture(scope="module")
def pattern(tmp_path_factory):
    return write_foreign(tmp_path_factory.mktemp("foreign"))


@pytest.fixture
def stream(pattern):
    return ShardDataset(pattern, transform=TrainTransform(8))


def test_a_pattern_gives_a_stream_that_stock_code_can_read(pattern, stream):
    assert isinstance(stream, ShardStream)
    assert sorted(indices(DataLoader(stream, 4, num_workers=2))) == EVERYTHING
    image, *rest = next(iter(ShardDataset(pattern, fields=("image", "path", "text", "meta"))))
    assert (image.mode, rest) == ("RGB", ["s/0", "hi", {"n": 0}])


@pytest.mark.parametrize(("world", "workers"), [(1, 0), (3, 0), (2, 2), (4, 2), (12, 0)])
def test_ranks_and_workers_share_out_every_sample_once(stream, world, workers):
    shares = [indices(rank) for rank in ranks(stream, 4, world, num_workers=workers)]
    assert sorted(index for share in shares for index in share) == EVERYTHING
    assert all(shares)


def test_the_shuffle_depends_on_seed_and_epoch(pattern, stream):
    one, same = loader(stream, num_workers=2), loader(stream, num_workers=2, persistent_workers=True)
    first, second = seen(one), seen(one)
    assert [seen(same), seen(same)] == [first, second]
    orders = [
        [index for index, _ in epoch]
        for epoch in (first, second, seen(loader(stream, seed=1, num_workers=2)))
    ]
    assert len({tuple(order) for order in [*orders, EVERYTHING]}) == 4
    assert indices(loader(ShardDataset(pattern, "val"))) == EVERYTHING


def test_steps_per_epoch_gives_equal_full_steps(stream):
    for rank in ranks(stream, 4, 3, steps_per_epoch=9):
        assert [len(labels) for _, labels in rank] == [4] * len(rank) == [4] * 9
    assert set(Counter(indices(loader(stream, 10, steps_per_epoch=10))).values()) == {2}
    with pytest.raises(ValueError, match="the same samples"):
        loader(stream, shuffle=False, steps_per_epoch=2)
    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader(stream))
    with pytest.raises(ValueError, match="too few samples"):
        list(loader(stream, rank=99, world_size=100, steps_per_epoch=1))


@pytest.mark.parametrize("stop", [3, 10])
def test_it_resumes_only_with_the_same_readers(stream, stop):
    whole, stopped, resumed = (loader(stream, 4, num_workers=2) for _ in range(3))
    head = list(islice(stopped, stop))
    resumed.load_state_dict(stopped.state_dict())
    assert seen([*head, *resumed]) == seen(whole)
    with pytest.raises(ValueError, match="readers"):
        loader(stream, 4).load_state_dict(stopped.state_dict())
    loader(stream, 4).load_state_dict(whole.state_dict())


def test_damage_names_the_shard(tmp_path):
    pattern, shard = write_foreign(tmp_path), tmp_path / "part-02.tar"
    content = shard.read_bytes()
    shard.write_bytes(content.replace(b"\xff\xd8\xff", b"???", 1))
    with pytest.raises(ShardError, match=r"s/17 in .*part-02\.tar"):
        list(loader(ShardDataset(pattern)))
    os.truncate(shard, content.index(b"\xff\xd8\xff") + 100)
    with pytest.raises(ShardError, match=r"part-02\.tar"):
        list(loader(ShardDataset(pattern)))
    shard.unlink()
    with pytest.raises(ShardError, match=r"part-02\.tar is missing"):
        ShardDataset(pattern)


def test_a_state_brings_its_workers_to_a_loader_that_was_given_no_number(stream, monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    whole, stopped = (loader(stream, 4, num_workers=2, seed=3) for _ in range(2))
    head, resumed = list(islice(stopped, 3)), loader(stream, 4, num_workers=None, seed=None)
    assert resumed.num_workers == 1
    resumed.load_state_dict(stopped.state_dict())
    assert seen([*head, *resumed]) == seen(whole)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data, at: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
        lambda data, at: data[:at] + bytes(1024) + data[at + 1024 :],
        lambda data, at: data[:at],
        lambda data, at: data[: at + 100],
    ],
    ids=["flipped", "zeroed", "cut before", "cut inside"],
)
def test_a_damaged_header_is_not_taken_for_the_end(tmp_path, damage):
    write_foreign(tmp_path)
    shard = tmp_path / "part-00.tar"
    content = shard.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(content)) as tar:
        shard.write_bytes(damage(content, tar.getmembers()[20].offset))
    with pytest.raises(ShardError, match=r"part-00\.tar"):
        list(ShardDataset(str(shard)))


def test_a_command_is_read_and_its_secrets_are_not_shown(pattern):
    assert sorted(indices(loader(ShardDataset(f"pipe:cat {pattern}")))) == EVERYTHING
    stream = ShardDataset("pipe:false --token MADEUP a.tar")
    with pytest.raises(ShardError, match=r"a\.tar") as raised:
        list(stream)
    assert "MADEUP" not in repr(stream) + "".join(traceback.format_exception(raised.value, limit=0))


def test_samples_without_a_label_among_others_need_a_choice(pattern, tmp_path):
    path = str(tmp_path / "some.tar")
    with webdataset.TarWriter(path) as tar:
        for number in range(4):
            tar.write(
                {"__key__": str(number), "jpg": encoded(texture(number))} | ({"cls": 1} if number else {})
            )
    with pytest.raises(ValueError, match="unlabelled='skip'"):
        list(loader(ShardDataset(path)))
    assert sorted(indices(loader(ShardDataset(path, unlabelled="keep")))) == [-1, 1, 1, 1]
    assert indices(loader(ShardDataset(path, unlabelled="skip"))) == [1, 1, 1]
    with webdataset.TarWriter(path) as tar:
        tar.write({"__key__": "0", "jpg": encoded(texture(0))})
    assert indices(loader(ShardDataset(path))) == [-1]
    with pytest.raises(ValueError, match="unlabelled='skip'"):
        list(loader(ShardDataset([pattern, path], "val"), rank=5, world_size=6))


def test_what_needs_an_index_is_refused(pattern, stream):
    with pytest.raises(ValueError, match="prep run"):
        loader(stream, sampling="balanced")
    with pytest.raises(ValueError, match="fields"):
        ShardDataset(pattern, fields=("image", "index"))
