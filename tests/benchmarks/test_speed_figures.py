"""The arithmetic of the speed benchmark, on made-up figures and a made-up clock."""

import io
import math
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from benchmarks.speed import tables
from benchmarks.speed.contenders import BATCH, Job
from benchmarks.speed.contenders.epochs import loader as contender
from benchmarks.speed.contenders.epochs import time_epochs
from benchmarks.speed.inputs import ORIGINALS, amounts
from benchmarks.speed.model import Contender, Row, Target
from benchmarks.speed.process import Missing
from benchmarks.speed.quality import bare, psnr
from benchmarks.speed.rows import ROWS
from tests.helpers import encoded, put, texture

OURS, PEER = Contender("ours", "a.b", ORIGINALS), Contender("peer", "c.d", ORIGINALS)


def section(target, ours, peer):
    results = {
        one: values if isinstance(values, Missing) else [{target.figure: value} for value in values]
        for one, values in ((OURS, ours), (PEER, peer))
    }
    return tables.section(Row("row", "Title", "", (target.figure,), (OURS, PEER), (target,)), 5, results)


def test_ratios_are_taken_within_a_round():
    shown = section(Target(OURS, PEER, must=3.5, aim=5), [100, 400, 1200], [25, 200, 240])
    assert "| ours | 400 (100 to 1,200) |" in shown
    assert "| peer | 200 (25 to 240) |" in shown
    assert "| ours / peer: speed | 4.00× (2.00 to 5.00) | ≥ 3.5×: met | ≥ 5×: MISSED |" in shown


def test_a_cost_is_met_from_below():
    shown = section(Target(OURS, PEER, "cpu", must=1.6, aim=1.2), [30], [20])
    assert "| 1.50× | ≤ 1.6×: met | ≤ 1.2×: MISSED |" in shown


def test_a_figure_with_no_peer_is_judged_by_itself():
    assert "| 43.9 dB | ≥ 44 dB: MISSED |" in section(Target(OURS, None, "psnr", must=44), [43.9], [30])


def test_a_missing_peer_meets_no_target_and_its_cause_stays_text():
    shown = section(Target(OURS, PEER, must=1), [100], Missing("a|b\n<i>\x1b"))
    assert "| missing | ≥ 1×: not measured |" in shown
    assert "- peer is missing: a\\|b \\<i> \n" in shown


def test_the_contenders_of_a_row_do_the_same_work():
    for row in ROWS:
        assert len({(one.reads.kind, one.reads.amount) for one in row.contenders}) == 1
        assert {side for target in row.targets for side in (target.one, target.other)} - {None} == {
            *row.contenders
        }


class Paced:
    """Workers that take 100 seconds to start each epoch, then each make a batch in 2, all at once."""

    def __init__(self, steps, workers, shape=(BATCH, 3, 224, 224), dtype="torch.uint8"):
        self.steps, self.workers, self.now, self.epochs = steps, workers, 0, 0
        self.batch = SimpleNamespace(shape=shape, dtype=dtype), range(BATCH)

    def __iter__(self):
        self.now, self.epochs = self.now + 100, self.epochs + 1
        for step in range(self.steps):
            self.now += 0 if step % self.workers else 2
            yield self.batch

    def time(self, count, seconds=0):
        return time_epochs(self, Job(Path(), Path(), count, self.workers, seconds), "uint8", lambda: self.now)


@given(st.floats(0.001, 2), st.integers(1, 9), st.integers(0, 200))
def test_a_loader_s_rate_leaves_out_its_start_at_any_scale(scale, workers, seconds):
    count = amounts(scale, workers)["load"]
    loader = Paced(count // BATCH, workers)
    figures = loader.time(count, seconds)
    assert figures == {"first": 102, "epoch": 100 + 2 * loader.steps / workers, "rate": workers * BATCH / 2}
    assert loader.now - 100 * loader.epochs >= seconds


@pytest.mark.parametrize(
    "loader",
    [Paced(7, 2), Paced(9, 2), Paced(8, 2, shape=(BATCH, 224, 224, 3)), Paced(8, 2, dtype="torch.float32")],
)
def test_a_loader_that_delivers_anything_else_has_no_rate(loader):
    with pytest.raises(ValueError, match=r"an epoch had|labels was"):
        loader.time(8 * BATCH)


def test_a_loader_is_never_left_in_mid_epoch():
    paced = Paced(8, 2)
    contender("uint8")(lambda job: paced)(Job(Path(), Path(), 8 * BATCH, 2, 0))
    assert paced.epochs == 2
    assert paced.now == paced.epochs * (100 + paced.steps)


def test_psnr_is_that_of_the_error(tmp_path):
    original = put(tmp_path / "flat.png", Image.new("RGB", (64, 64), (100, 100, 100)))
    same, lighter = (encoded(Image.new("RGB", (8, 8), (level,) * 3), "PNG") for level in (100, 102))
    assert psnr(original, same) == math.inf
    assert psnr(original, lighter) == pytest.approx(20 * math.log10(255 / 2))


def test_a_bare_photo_keeps_its_pixels_and_loses_its_orientation_and_profile():
    exif = Image.Exif()
    exif[0x0112] = 6
    jpeg = encoded(texture(0), exif=exif, icc_profile=bytes(70_000))
    before, after = Image.open(io.BytesIO(jpeg)), Image.open(io.BytesIO(bare(jpeg)))
    assert {"exif", "icc_profile"} <= set(before.info) - set(after.info)
    assert after.tobytes() == before.tobytes()
