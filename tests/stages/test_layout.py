"""Which shard a sample lies in: whole and even at first, and disturbed little by small changes."""

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from prep.stages.shard import spill
from prep.stages.shard.layout import Unplaced, lay_out

RANDOM = np.random.default_rng(0)
RANKS = RANDOM.integers(0, 2**64, 30_000, np.uint64)
SIZES = 512 * RANDOM.integers(8, 40, len(RANKS))


def shards_of(chosen, earlier=None, limit=2_500_000, sizes=SIZES, filled=None):
    """The samples' numbers, as a tuple for each shard, and the layout."""
    chosen = np.asarray(chosen)
    filled = np.ones(len(RANKS), int) if filled is None else filled
    order, layout = lay_out(Unplaced(RANKS[chosen], sizes[chosen], filled[chosen]), limit, earlier)
    return [tuple(own) for own in np.split(chosen[order], layout.counts.cumsum()[:-1])], layout


def rewritten(before, after):
    return [shard for number, shard in enumerate(after) if shard not in before[number : number + 1]]


@settings(max_examples=40, deadline=None)
@given(
    st.lists(st.sets(st.integers(0, 79), max_size=12), min_size=1, max_size=6),
    st.sampled_from([1, 30_000, 100_000, None]),
    st.sets(st.integers(0, 79), max_size=5),
)
def test_any_history_gives_each_sample_once_within_the_limit_and_comes_to_rest(toggles, limit, labelled):
    present, layout = set(range(60)), None
    filled = np.isin(np.arange(len(RANKS)), list(labelled)).astype(int)
    for step, toggled in enumerate([set(), *toggles]):
        present = present ^ toggled or {0}
        sizes = SIZES + 9000 * (np.arange(len(RANKS)) == step)
        shards, layout = shards_of(sorted(present), layout, limit, sizes, filled)
        assert sorted(sum(shards, ())) == sorted(present)
        assert all(len(own) == 1 or 0 < sizes[list(own)].sum() <= (limit or 1e9) - 1024 for own in shards)
        assert filled[shards[0][0]] == bool(labelled & present)
        assert shards_of(sorted(present), layout, limit, sizes, filled)[0] == shards


def test_a_small_change_rewrites_few_shards():
    before, layout = shards_of(range(20_000))
    assert len(before) > 90
    assert len(rewritten(before, shards_of(range(1, 20_000), layout)[0])) == 1
    assert len(rewritten(before, shards_of(range(20_001), layout)[0])) <= 3
    assert len(rewritten(before, shards_of(range(20_200), layout)[0])) <= 7


def test_many_additions_leave_the_shards_full_and_mixed():
    shards, layout = shards_of(range(20_000))
    for count in range(20_200, 25_000, 200):
        before, (shards, layout) = shards, shards_of(range(count), layout)
        assert all(np.mean(np.array(own) >= count - 200) < 0.35 for own in rewritten(before, shards))
        assert layout.sizes.min() > 0.5 * 2_500_000


def test_a_large_change_gives_what_a_first_run_does():
    _, layout = shards_of(range(2000), limit=500_000)
    for chosen, sizes in ((range(2600), SIZES), (range(0, 2000, 2), SIZES), (range(2000), SIZES // 2)):
        assert shards_of(chosen, layout, 500_000, sizes)[0] == shards_of(chosen, None, 500_000, sizes)[0]


def test_the_default_size_follows_the_split_without_cutting_it_again():
    before, layout = shards_of(range(20_000), limit=None)
    assert len(rewritten(before, shards_of(range(1, 20_000), layout, None)[0])) == 1


def test_spilt_rows_come_back_at_their_places(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_LEAST_BUCKET_ROWS", 20)
    places, counts = np.random.default_rng(1).permutation(200), [1, 70, 5, 5, 30, 89]
    table = pa.table({"place": places, "name": [f"row {place}" for place in places]})
    spill.spill(tmp_path / "rows", (table[start : start + 33] for start in range(0, 200, 33)))
    runs = list(spill.in_runs(tmp_path / "rows", places, counts))
    assert list(map(len, runs)) == counts
    assert pa.concat_tables(runs) == table.sort_by("place")
    assert list(tmp_path.iterdir()) == []
