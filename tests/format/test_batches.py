"""The writers work on whole batches. Their files must be those that stock tools write a member at a time."""

import io
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

import lmdb
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_64_hexdigest, xxh3_64_intdigest

from prep.errors import PrepError
from prep.format import checks, sample_key
from prep.format import lmdb as our_lmdb
from prep.format.lmdb_pages import value_places
from prep.format.manifest import StoredFile
from prep.format.storage import open_store
from prep.format.tar import header, headers
from tests.datasets import Sample, write_shard, writer_for
from tests.format.test_containers import MEMBERS, contents

labels = st.none() | st.lists(st.integers(0, 2), min_size=1, max_size=1)
shards = st.lists(st.tuples(contents, labels), min_size=1, max_size=9).map(
    lambda rows: [Sample(sample_key(str(i))[: 8 + i], *row, 4, 3) for i, row in enumerate(rows)]
)


def files_of(sample, schema):
    for member, extension in schema.members.items():
        if member in sample.members:
            yield f"{sample.key}.{extension}".encode(), sample.members[member]
    if not schema.label.is_list:
        yield f"{sample.key}.cls".encode(), b"%d" % (sample.labels or [-1])[0]


def plain_tar(_, layout, samples):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for sample in samples:
            for name, data in files_of(sample, layout.schema):
                info = tarfile.TarInfo(name.decode())
                info.size, info.mode = len(data), 0o444
                tar.addfile(info, io.BytesIO(data))
        return file.getvalue() + bytes(1024)  # on closing, tarfile pads further


def open_lmdb(path):
    return lmdb.open(str(path), 1 << 26, subdir=False, lock=False, sync=False, **our_lmdb._ENGINE)


def plain_lmdb(path, layout, samples):
    with open_lmdb(path) as environment:
        for start in range(0, len(samples), 3):
            with environment.begin(write=True) as transaction:
                for sample in samples[start : start + 3]:
                    for name, data in files_of(sample, layout.schema):
                        transaction.put(name, data)
    return path.read_bytes()


@pytest.mark.parametrize(("container", "plain"), [("wds", plain_tar), ("lmdb", plain_lmdb)])
@given(samples=shards, multi_label=st.booleans(), per_batch=st.integers(1, 9))
def test_a_shard_is_what_stock_tools_write_and_its_records_find_each_member(
    container, plain, samples, multi_label, per_batch
):
    layout = writer_for(container, MEMBERS, ("a", "b", "c"), multi_label)
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(our_lmdb, "_SAMPLES_PER_TRANSACTION", 3),
    ):
        written = write_shard(folder, layout, "train", 0, samples, per_batch)
        content = Path(folder, written.shard.name).read_bytes()
        assert content == plain(Path(folder, "plain"), layout, samples)
    assert written.shard.checksum == xxh3_64_hexdigest(content)
    for sample, record in zip(samples, written.records, strict=True):
        for member in MEMBERS:
            offset, length, checksum = (record[f"{member}_{n}"] for n in ("offset", "length", "checksum"))
            data = sample.members.get(member)
            assert (content[offset:][:length] if offset else None) == data
            assert checksum == (0 if data is None else xxh3_64_intdigest(data))


@given(st.lists(st.tuples(st.binary(min_size=1, max_size=100), st.integers(0, 8**11 - 1)), min_size=1))
def test_many_tar_headers_are_those_made_one_by_one(members):
    names, sizes = zip(*members, strict=True)
    assert headers(names, np.array(sizes)) == list(map(header, names, sizes))


@pytest.mark.parametrize(("name", "size"), [(b"n" * 101, 1), (b"n", 8**11)])
def test_a_member_that_no_tar_header_holds_is_refused(name, size):
    with pytest.raises(ValueError, match="cannot hold"):
        headers([b"fits", name], np.array([1, size]))


@pytest.mark.parametrize("transactions", [1, 2, 5])
def test_values_are_found_in_a_deep_lmdb_tree(tmp_path, transactions):
    rng = np.random.default_rng(transactions)
    with open_lmdb(tmp_path / "db") as environment:
        for _ in range(transactions):
            with environment.begin(write=True) as transaction:
                for size in rng.integers(0, 5000, 600):
                    transaction.put(rng.bytes(rng.integers(1, 500)), rng.bytes(size))
        assert environment.stat()["depth"] > 2
        with environment.begin() as transaction:
            values = [value for _, value in transaction.cursor()]
    content = (tmp_path / "db").read_bytes()
    assert [content[at : at + n] for at, n in zip(*value_places(tmp_path / "db"), strict=True)] == values


def test_an_lmdb_file_that_is_not_as_expected_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(our_lmdb, "value_places", lambda path: [found[::-1] for found in value_places(path)])
    sample = Sample("key", {"image": b"image", "meta": b"{}"}, [0], 1, 1)
    with pytest.raises(PrepError, match="unknown way"):
        write_shard(tmp_path, writer_for("lmdb", MEMBERS, ("a",)), "train", 0, [sample])
    assert not list(tmp_path.iterdir())


@given(
    st.binary(max_size=60), st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60))), st.integers(1, 70)
)
def test_ranges_are_picked_out_wherever_the_chunks_end(content, ranges, chunk):
    with tempfile.TemporaryDirectory() as folder, patch.object(checks, "_CHUNK", chunk):
        Path(folder, "file").write_bytes(content)
        file = StoredFile("file", len(content), xxh3_64_hexdigest(content))
        found = checks.checked_ranges(open_store(folder), file, ranges)
    assert found == [content[offset : offset + length] for offset, length in ranges]
