"""Parts, receipts and frozen plans: mended, rid of what has left, and read from older releases."""

import dataclasses
import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from PIL import Image

import prep
from prep.images import PixelSettings
from prep.images.decode import jpeg_markers
from prep.images.model import NEARLY_BLACK
from prep.options.resize import ResizeOptions
from prep.sources.scan import scan
from prep.stages.resize import frozen, plan, tidy
from prep.stages.resize.receipts import Receipts, part_prefix, read_receipt
from prep.workspace import Workspace
from prep.workspace.files import read_table, write_table
from prep.workspace.parts import DamagedPart
from tests.helpers import digests, put, put_pictures, tar_samples, texture

NAMES = [f"{'ab'[i % 2]}/{i}.jpg" for i in range(12)]


@pytest.fixture(autouse=True)
def small_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_COST", 90_000)
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)


def resize(**options):
    return prep.resize("src", "work", **{"workers": 1, **options})


def files(pattern):
    return sorted(Path("work").glob(pattern))


def holds(needle):
    return any(needle in path.read_bytes() for path in files("**/*") if path.is_file())


def flip(path, at=600):
    content = bytearray(path.read_bytes())
    content[min(at, len(content) // 2)] ^= 1
    path.write_bytes(content)


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [("*.parquet", cut), ("*.parquet", Path.unlink), ("*.tar", cut), ("*.tar", Path.unlink)],
)
def test_what_is_lost_is_made_again_and_nothing_else(pattern, harm):
    resize()
    prep.shard("work", "before")
    harm(files(f"parts/{pattern}")[0])
    assert 0 < resize().decoded <= 5
    prep.shard("work", "after")
    assert digests("after") == digests("before")


def test_a_reader_names_a_damaged_part_and_the_next_resize_mends_them_all():
    resize()
    prep.shard("work", "before")
    for part in files("parts/*.tar")[:2]:
        flip(part)
    assert resize().decoded == 0  # An ordinary rerun reads no part.
    with pytest.raises(DamagedPart, match=r"\.tar is damaged"):
        prep.shard("work", "after")
    assert 0 < resize().decoded < len(NAMES)
    prep.shard("work", "after")
    assert digests("after") == digests("before")
    assert not files("parts/*.damaged")


def test_a_flipped_bit_in_a_receipt_never_passes_for_a_result():
    resize()
    path = files("parts/*.parquet")[0]
    content, sound = path.read_bytes(), read_receipt(path).rows
    page = (
        pq.read_metadata(path).row_group(0).column(sound.column_names.index("receipt")).dictionary_page_offset
    )
    for at in (*range(0, len(content), 13), *range(page, page + 24)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :])
        receipt = read_receipt(path)
        assert receipt is None or receipt.rows.equals(sound), at


@pytest.mark.parametrize(
    ("name", "harm"), [("plan.json", cut), ("rows.parquet", flip), ("todo.parquet", os.remove)]
)
def test_a_damaged_plan_is_made_again(name, harm):
    resize(task="0/2")
    harm(Path("work/plan", name))
    summary = resize()
    assert summary.kept == len(NAMES) > summary.decoded


def test_a_plan_that_would_hold_a_secret_is_not_frozen():
    def options(password):
        return ResizeOptions(f"ftp://me:{password}@host/src?token={password}", "work", task="0/1")

    workspace, local = Workspace.create("work"), ResizeOptions("src", "work")
    receipts = Receipts.load(workspace, PixelSettings(), 1)
    made = plan.make_plan(scan(local, Path("spool")), receipts, local, PixelSettings(), None)
    sources = [
        {**entry, "file": f"ftp://me:first@host/src/{entry['path']}?token=first".encode()}
        for entry in made.rows["source"].to_pylist()
    ]
    at = made.rows.schema.get_field_index("source")
    rows = made.rows.set_column(at, "source", pa.array(sources, made.rows["source"].type))
    with pytest.raises(prep.PrepError, match="--task would store the login") as refusal:
        frozen.obtain_plan(workspace, options("first"), lambda: dataclasses.replace(made, rows=rows))
    assert "first" not in str(refusal.value)
    assert not list(Path("work").glob("plan/*"))


def test_an_image_that_leaves_is_erased_and_its_neighbours_are_not_decoded():
    def run(**options):
        return prep.run("src", "out", work="work", workers=1, ratios="train=1", **options).resize

    def thumbnails():
        return sum(path.stat().st_size for path in files("cache/dedupe/*/signatures/*"))

    run()
    before, cached = tar_samples("out"), thumbnails()
    os.remove("src/a/0.jpg")
    shutil.copy("src/a/10.jpg", "src/a/2.jpg")
    assert run(exclude="b/1.jpg").decoded <= 1
    gone = {"a/0.jpg", "a/2.jpg", "b/1.jpg"}
    assert {path for path, sample in before.items() if not holds(sample["jpg"])} == gone
    assert run().decoded == 0
    assert thumbnails() < cached
    assert run(exclude="none").decoded == 1
    assert tar_samples("out")["b/1.jpg"]["jpg"] == before["b/1.jpg"]["jpg"]


def test_an_erasure_that_was_interrupted_is_finished(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    resize()
    prep.shard("work", "before")
    os.remove("src/a/0.jpg")
    for step in ("replacing", "write_table"):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            patch.setattr(tidy, step, interrupt)
            resize()
    assert resize().decoded == 0
    assert not holds(tar_samples("before")["a/0.jpg"]["jpg"])
    prep.shard("work", "after")
    assert len(tar_samples("after")) == len(NAMES) - 1


def test_parts_keep_the_names_that_releases_gave_them():
    assert part_prefix(PixelSettings()) == "61b0fc6e-"


def as_version_1(reason=None):
    """Receipts as 0.2.0 wrote them: no traits, and a warning on a scan that came out black."""
    for path in files("parts/*.parquet"):
        table = read_table(path).drop_columns(["traits", "treatment"])
        reasons = [reason if lossless else None for lossless in table["lossless"].to_pylist()]
        write_table(path, table.set_column(2, "reason", pa.array(reasons, pa.string())))


def put_scan(seed, factor):
    put(
        Path(f"src/a/{seed}.png"),
        Image.fromarray(np.asarray(texture(seed))[..., 0].astype(np.uint16) * factor),
    )


def test_old_receipts_count_until_a_newcomer_needs_another_scale():
    for seed in range(20, 24):
        put_scan(seed, 257)
    resize()
    as_version_1()
    assert resize().decoded == 0
    for seed in range(24, 28):
        put_scan(seed, 16)
    with pytest.raises(prep.PrepError, match=r"24\.png.*--window"):
        resize()


def test_old_receipts_of_black_scans_do_not_count():
    put_scan(20, 16)
    resize()
    as_version_1(NEARLY_BLACK)
    summary = resize()
    assert (summary.decoded, summary.window, summary.warnings) == (1, (0, 4095), 0)


def test_an_old_verbatim_jpeg_that_readers_refuse_does_not_count(monkeypatch):
    resize()
    as_version_1()
    monkeypatch.setattr(jpeg_markers, "_COMMON_SAMPLINGS", ())
    assert not pc.any(Receipts.load(Workspace.open("work"), PixelSettings(), 600).holds).as_py()


def test_old_masks_are_matched_with_new_ones_without_being_decoded():
    shape = texture(0).convert("1")
    for name in NAMES:
        put(Path("masks", name).with_suffix(".png"), shape.convert("L"))
    resize(masks="masks")
    as_version_1()
    put(Path("masks/a/0.png"), shape)
    summary = resize()
    assert (summary.decoded, summary.mask_form) == (1, "grey")
    assert not any(read_receipt(path).upgraded for path in files("parts/*.parquet"))
