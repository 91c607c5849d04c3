"""An Arrow array of plain strings holds 2 GiB. The paths of a dataset may add up to more."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from PIL import Image

import prep
from prep import spill
from prep.columns import position_in
from prep.quality.captions import count_captions
from prep.sources.stores import packed
from prep.stages.shard import samples
from prep.workspace import files

FOLDER, COUNT = "x" * 200, 40
LIMIT = 20 * len(FOLDER)


def test_a_column_of_over_2_gib_is_searched_and_read():
    cell = "x" * (1 << 20)
    column = pa.chunked_array([pa.array([cell])] * 2048 + [pa.array(["last"])])  # They share one buffer.
    with pytest.raises(pa.ArrowInvalid, match="overflow"):
        column.take([0])
    assert position_in(pa.array(["last", "none", cell]), column).tolist() == [2048, -1, 0]
    assert spill.cells_at(column, [2048, -1, 7]).to_pylist() == ["last", None, cell]
    texts = pa.chunked_array([[*map(str, range(2048)), ""]])
    assert count_captions(texts, column, np.zeros(2049, int)).empty_paths == ["last"]


def plain_bytes(data):
    """Those of its longest column of plain strings."""
    if isinstance(data, pa.Table | pa.RecordBatch):
        return max(map(plain_bytes, data.columns), default=0)
    if not isinstance(data, pa.Array | pa.ChunkedArray):
        return 0
    if pa.types.is_struct(data.type):
        return max(map(plain_bytes, data.flatten()))
    return pc.sum(pc.binary_length(data), min_count=0).as_py() if data.type == pa.string() else 0


@pytest.fixture
def small_arrow(monkeypatch):
    """Arrow's functions fail at `LIMIT` where they would at 2 GiB, and pieces are small to match."""

    def limit(module, name, joined):
        function = getattr(module, name)

        def limited(*given, **options):
            result = function(*given, **options)
            for data in (*joined(*given, **options), *getattr(result, "chunks", [result])):
                assert plain_bytes(data) <= LIMIT, f"{name} would overflow"
            return result

        monkeypatch.setattr(module, name, limited)

    def hashed(values, value_set, **_):  # in the type of the values
        return [value_set.cast(values.type)] if values.type == pa.string() else []

    limit(pc, "take", lambda data, *_, **__: [data])
    for name in ("index_in", "is_in"):
        limit(pc, name, hashed)
    for module, name in ((pa, "concat_arrays"), (pa.lib, "concat_arrays"), (pc, "cast"), (pc, "unique")):
        limit(module, name, lambda *_, **__: [])
    monkeypatch.setattr(spill, "PIECE", 3)
    monkeypatch.setattr(packed, "LOOSE", 8)
    monkeypatch.setattr(files, "BATCH_ROWS", 8)
    monkeypatch.setattr(samples, "_ROWS_AT_ONCE", 8)


def test_no_command_joins_all_the_paths(tmp_path, monkeypatch, small_arrow):
    src, work, out, table = (tmp_path / name for name in ("src", "work", "out", "labels.csv"))
    paths = [f"{'ab'[number % 2]}{FOLDER}/{number}.png" for number in range(COUNT)]

    def put(root, names):
        for name in names:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(paths.index(name)).integers(0, 256, (8, 8, 3), np.uint8)
            Image.fromarray(pixels).save(root / name)

    table.write_text("image,label\n" + "".join(f"{n}.png,{'pq'[n % 2]}\n" for n in range(COUNT)))
    options = {"labels": table, "workers": 1}
    put(src, paths[4:-4])
    prep.resize(src, work, **options)
    prep.split(work, no_dedupe=True)
    put(src, paths[:4] + paths[-2:])
    prep.resize(src, work, dry_run=True, **options)
    assert prep.resize(src, work, **options).decoded == 6
    put(tmp_path / "more", paths[-4:-2])
    assert prep.resize(tmp_path / "more", work, append=True, **options).kept == COUNT
    prep.split(work, no_dedupe=True)
    prep.shard(work, out, shard_size="30KB", workers=1)

    assert not prep.verify(out, workers=1).problems
    for place in (work, out):
        assert [row["path"] for row in prep.list_rows(place)] == sorted(paths)
        assert [row["path"] for row in prep.list_rows(place, where=f"path={paths[5]}")] == [paths[5]]
        prep.report(place, out=tmp_path / "report.html")
