import json
import os
import pickle
import tarfile
import tempfile
from pathlib import Path

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.format import ShardError, SplitReader, read_manifest, sample_key
from prep.format.files import fingerprint, replacing
from prep.format.tar import header
from tests.datasets import Sample, publish, write_shard, writer_for

MEMBERS = {"image": "jpg", "meta": "json", "text": "txt", "mask": "mask.png"}
CONTAINERS = ["wds", "lmdb"]

payloads = st.builds(
    lambda seed, size: np.random.default_rng(seed).bytes(size), st.integers(0, 3), st.integers(0, 9000)
)
contents = st.fixed_dictionaries(
    {"image": payloads.filter(len), "meta": payloads, "text": payloads}, optional={"mask": payloads}
)


def write(root, container, shards, multi_label=False, dataset_id="one"):
    """`shards` is a list of lists of (members, labels)."""
    layout = writer_for(container, MEMBERS, ("a", "b", "c"), multi_label)
    written = [
        write_shard(
            root, layout, "train", n, (Sample(sample_key(f"{n}/{i}"), *s, 4, 3) for i, s in enumerate(shard))
        )
        for n, shard in enumerate(shards)
    ]
    return publish(root, dataset_id, layout, {"train": written}, {})


def small(root, container, dataset_id="one"):
    samples = [({"image": bytes([i]) * 5000, "meta": b"{}", "text": b""}, [i % 3]) for i in range(6)]
    return write(root, container, [samples[:3], samples[3:]], dataset_id=dataset_id)


def stock_members(path):
    if path.suffix == ".tar":
        with tarfile.open(path) as tar:
            return {member.name: tar.extractfile(member).read() for member in tar}
    with lmdb.open(str(path), subdir=False, readonly=True, lock=False) as env, env.begin() as txn:
        return {key.decode(): value for key, value in txn.cursor()}


@given(st.text("abc012.", min_size=1, max_size=100), st.integers(0, 8**11 - 1))
def test_tar_headers_are_those_of_tarfile(name, size):
    info = tarfile.TarInfo(name)
    info.size, info.mode = size, 0o444
    assert header(name.encode(), size) == info.tobuf(tarfile.USTAR_FORMAT)


@pytest.mark.parametrize("container", CONTAINERS)
@given(shards=st.lists(st.lists(contents, min_size=1, max_size=5), min_size=1, max_size=3))
def test_our_reader_and_the_stock_one_see_what_was_written(container, shards):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        manifest = write(root, container, [[(members, [1]) for members in shard] for shard in shards])
        reader = SplitReader(root, "train")
        stock = {}
        for shard in manifest.splits["train"].shards:
            stock |= stock_members(root / shard.name)
        for i, members in enumerate(members for shard in shards for members in shard):
            assert {name: reader.read(i, name) for name in MEMBERS if reader.has(i, name)} == members
            assert all(stock[f"{reader.key(i)}.{MEMBERS[name]}"] == data for name, data in members.items())
            assert stock[f"{reader.key(i)}.cls"] == b"1"
        assert read_manifest(root) == manifest


@given(
    st.lists(
        st.lists(st.none() | st.lists(st.integers(0, 2), unique=True), min_size=1), min_size=1, max_size=3
    )
)
def test_label_lists_survive_across_shards(shards):
    with tempfile.TemporaryDirectory() as folder:
        members = {"image": b"x", "meta": b"{}"}
        write(
            Path(folder),
            "wds",
            [[(members, labels) for labels in shard] for shard in shards],
            multi_label=True,
        )
        reader = SplitReader(folder, "train")
        found = [
            None if count < 0 else reader.label_ids[start : start + count].tolist()
            for start, count in reader.index[["label_start", "label_count"]].tolist()
        ]
        assert found == [labels for shard in shards for labels in shard]


def test_lmdb_grows_its_map_and_stays_reproducible(tmp_path):
    samples = [({"image": bytes([i]) * 3_000_000, "meta": b"{}"}, [0]) for i in range(30)]
    (tmp_path / "a").mkdir()
    (tmp_path / "b").mkdir()
    assert write(tmp_path / "a", "lmdb", [samples]) == write(tmp_path / "b", "lmdb", [samples])
    assert SplitReader(tmp_path / "a", "train").read(29) == samples[29][0]["image"]


def test_lmdb_values_are_found_after_many_transactions(tmp_path):
    samples = [({"image": b"same" * 10, "meta": b"%d" % i}, [0]) for i in range(4000)]
    write(tmp_path, "lmdb", [samples])
    reader = SplitReader(tmp_path, "train")
    assert [reader.read(i, "meta") for i in range(4000)] == [members["meta"] for members, _ in samples]


@pytest.mark.parametrize("container", [*CONTAINERS, "tfrecord"])
def test_a_flipped_bit_names_the_shard_and_the_key(tmp_path, container):
    shard = tmp_path / small(tmp_path, container).splits["train"].shards[1].name
    reader = SplitReader(tmp_path, "train")
    content = bytearray(shard.read_bytes())
    content[reader.index["image_offset"][4] + 99] ^= 1
    shard.write_bytes(content)
    assert reader.read(3) == bytes([3]) * 5000
    with pytest.raises(ShardError, match=f"{reader.key(4)}.*{shard.name}"):
        reader.read(4)


@pytest.mark.parametrize("name", ["train-000001.tar", "__index__/train.npy"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: os.truncate(path, 200)])
def test_a_missing_or_short_file_is_refused_on_opening(tmp_path, name, damage):
    small(tmp_path, "wds")
    damage(tmp_path / name)
    with pytest.raises(ShardError, match=name):
        SplitReader(tmp_path, "train")


def test_a_changed_label_in_the_index_is_refused(tmp_path):
    small(tmp_path, "wds")
    np.load(tmp_path / "__index__/train.npy", mmap_mode="r+")["label"][0] = 2
    with pytest.raises(ShardError, match="checksum"):
        SplitReader(tmp_path, "train")


def rewrite_manifest(root, *, sign, **changes):
    content = {**json.loads((root / "manifest.json").read_text()), **changes}
    if sign:
        del content["checksum"]
        content["checksum"] = fingerprint(content)
    (root / "manifest.json").write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("changes", "sign", "message"),
    [
        ({"version": 3}, True, "version 3.*upgrade"),
        ({"classes": ["b", "a", "c"]}, False, "edited or damaged"),
        ({"format": "other"}, True, "not written by shardprep"),
        ({"extras": [{"name": "../x", "size": 0, "checksum": ""}]}, True, "outside the dataset"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_is_refused(tmp_path, changes, sign, message):
    small(tmp_path, "wds")
    rewrite_manifest(tmp_path, sign=sign, **changes)
    with pytest.raises(ShardError, match=message):
        read_manifest(tmp_path)


def test_a_pickled_reader_is_small_and_notices_a_replaced_dataset(tmp_path):
    small(tmp_path, "wds")
    pickled = pickle.dumps(SplitReader(tmp_path, "train"))
    assert b"numpy" not in pickled
    assert pickle.loads(pickled).read(5) == bytes([5]) * 5000
    small(tmp_path, "wds", dataset_id="two")
    with pytest.raises(ShardError, match="replaced while in use"):
        pickle.loads(pickled)


def test_many_shards_do_not_exhaust_file_descriptors(tmp_path):
    write(tmp_path, "wds", [[({"image": b"%d" % i, "meta": b"{}"}, [0])] for i in range(200)])
    before = len(os.listdir("/dev/fd"))
    reader = SplitReader(tmp_path, "train")
    assert [int(reader.read(i)) for i in range(200)] == list(range(200))
    assert len(os.listdir("/dev/fd")) < before + 140
    del reader
    assert len(os.listdir("/dev/fd")) <= before


def test_a_failed_write_leaves_the_old_file_and_names_it(tmp_path):
    (tmp_path / "file").write_text("old")

    def fail():
        with replacing(tmp_path / "file") as temporary:
            temporary.write_text("half")
            raise OSError(28, "full")

    with pytest.raises(OSError, match="file'"):
        fail()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_keys_never_change():
    assert sample_key("cat/é 1.v2.jpg") == "b15d7e71db01b6b2702b"
