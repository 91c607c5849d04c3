"""The sample of a dry run: how it is drawn, what it stands for, and that no file can hold it up."""

from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import prep
from prep.commands.dryrun import sample
from prep.commands.dryrun.sample import draw, stand_ins
from tests.cli.test_decoder_faults import SITECUSTOMIZE
from tests.helpers import put, put_pictures

SIZES = st.lists(st.integers(0, 3) | st.integers(0, 2**40), min_size=1, max_size=60).map(np.array)


@given(SIZES, st.integers(1, 80))
def test_a_draw_is_as_large_as_allowed_and_has_no_file_twice(sizes, most):
    drawn = draw(sizes, most)
    assert len(set(drawn)) == len(drawn) == min(most, len(sizes))
    assert drawn[stand_ins(sizes, drawn)][drawn].tolist() == drawn.tolist()


@pytest.mark.parametrize("tried", [32, 256])
@pytest.mark.parametrize("kind", ["spread", "few huge", "equal"])
def test_a_sample_cut_short_anywhere_still_adds_up_to_the_whole(kind, tried):
    random = np.random.default_rng(0)
    sizes = random.lognormal(11, 1.5 if kind == "spread" else 0.2, 50_000).astype(np.int64)
    if kind == "few huge":
        sizes[:10] = 500_000_000
    costs = sizes + 20_000.0
    if kind == "equal":  # bitmaps, whose cost goes by folder
        sizes[:], costs[:12_500] = 1000, costs[:12_500] * 3
    drawn = draw(sizes)[:tried]
    assert costs[drawn][stand_ins(sizes, drawn)].sum() == pytest.approx(costs.sum(), rel=0.15)


def test_no_file_is_begun_once_the_time_is_spent(tmp_path, monkeypatch):
    source = put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(20)])
    monkeypatch.setattr(sample, "perf_counter", count().__next__)  # a second passes at each look
    dry = prep.resize(source, tmp_path / "work", dry_run=True)
    assert 1 < dry.sample.files < sample.MOST_SECONDS / 2


def test_files_that_crash_or_hang_the_decoder_are_shown_and_cost_nothing_else(tmp_path, monkeypatch):
    source = put_pictures(tmp_path / "src", [f"{i}.jpg" for i in range(5)])
    for name in ("crash", "hang"):
        put(source / f"{name}.jpg", name)
    monkeypatch.syspath_prepend(put(tmp_path / "site/sitecustomize.py", SITECUSTOMIZE).parent)
    monkeypatch.setattr(sample, "PATIENCE", 2)
    dry = prep.resize(source, tmp_path / "work", dry_run=True)
    assert (dry.sample.files, dry.sample.unfinished) == (7, ["hang.jpg"])
    assert list(dry.sample.rejects) == ["crash.jpg"]
    assert "SIGSEGV" in dry.sample.rejects["crash.jpg"]
    assert "--decode-timeout" in dry.warnings[0]
    assert dry.disk["work"].bytes > 0
