"""Orders and schedules, as pure functions: no files and no processes."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from loaders.order.hashing import Purpose, derive, permute, root_key
from loaders.order.ordered import OrderSchedule
from loaders.order.orders import Balanced, Shuffled, Strata, Stratified, Weighted
from loaders.order.ranks import Ranks
from loaders.order.schedule import Batching, Cursor, sample_seeds

seeds = st.integers(0, 2**64)
class_sizes = st.lists(st.integers(1, 60), min_size=1, max_size=6)


def strata_of(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)[::-1]
    return labels, Strata.of(np.arange(len(labels)), labels)


def test_the_orders_and_seeds_never_change():
    """Saved states depend on these. If this fails, the state's version has to change with it."""
    ten, (_, strata) = np.arange(10), strata_of([7, 3])
    assert Shuffled(10).at(0, 0, ten).tolist() == [0, 6, 3, 1, 8, 9, 7, 4, 2, 5]
    assert Shuffled(10).at(0, 1, ten).tolist() == [4, 0, 1, 2, 8, 7, 3, 6, 9, 5]
    assert Balanced(10, strata).at(0, 0, ten).tolist() == [0, 7, 2, 4, 1, 6, 3, 2, 1, 9]
    assert Stratified(strata).at(0, 0, ten).tolist() == [8, 0, 9, 3, 1, 5, 6, 2, 4, 7]
    assert Weighted(10, ten).at(0, 0, ten).tolist() == [6, 5, 8, 3, 8, 6, 5, 2, 4, 5]
    assert sample_seeds(0, 0, ten[:2]).tolist() == [14823850763057297450, 15496683073239815347]


@given(st.integers(1, 3000), seeds, st.integers(0, 1000))
def test_a_shuffle_holds_every_sample_once(size, seed, lap):
    assert sorted(Shuffled(size).at(seed, lap, np.arange(size))) == list(range(size))


@pytest.mark.parametrize(("size", "orders"), [(2, 2), (3, 6), (4, 24), (5, 120)])
def test_every_order_of_a_few_samples_is_as_likely(size, orders):
    keys = np.repeat(derive(root_key(0, Purpose.ORDER), np.arange(12_000)), size)
    shuffles = permute(np.tile(np.arange(size), 12_000), size, keys).reshape(-1, size)
    counts = Counter(map(tuple, shuffles.tolist()))
    assert len(counts) == orders
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_neighbours_scatter_and_seeds_and_epochs_are_unrelated():
    positions = np.arange(40_000)
    orders = [Shuffled(40_000).at(seed, lap, positions) for seed, lap in ((0, 0), (0, 1), (1, 0))]
    correlations = np.corrcoef([positions, np.roll(orders[0], 1), *orders]) - np.eye(5)
    assert np.abs(correlations).max() < 0.02


def test_the_end_of_a_huge_epoch_is_reached_without_the_rest():
    size = 10**12
    schedule = OrderSchedule(order=Shuffled(size), batching=Batching(4, False, None))
    steps = list(schedule.draw(0, Cursor(3, size - 6), Ranks()).steps())
    assert [len(step.indices) for step in steps] == [4, 2]


@settings(max_examples=400)
@given(st.integers(0, 90), st.integers(0, 90), st.integers(1, 7), st.integers(1, 7), st.booleans())
def test_ranks_share_out_every_position_in_equal_steps(offset, left, batch_size, world, drop_last):
    batching, size = Batching(batch_size, drop_last, None), offset + left
    plans = [list(batching.spans(offset, size, Ranks(rank, world))) for rank in range(world)]
    steps = list(zip(*plans, strict=True))
    assert len(steps) == batching.count(left, world)
    delivered = left - left % (batch_size * world) if drop_last else left
    positions = [at for step in steps for span in step for at in range(span.start, span.stop)]
    assert positions == list(range(offset, offset + delivered))
    assert all({span.end for span in step} == {step[-1].stop} for step in steps)
    lengths = {span.stop - span.start for step in steps for span in step}
    assert lengths <= ({batch_size} if drop_last else set(range(batch_size + 1)))
    assert (0 in lengths) == (delivered < len(steps) * world)
    if offset == 0:
        shares = [sum(span.stop - span.start for span in plan) for plan in plans]
        assert shares == [batching.share(size, Ranks(rank, world)) for rank in range(world)]


@given(st.integers(1, 90), st.integers(1, 7), st.integers(1, 7))
def test_resuming_after_any_step_gives_the_same_steps(size, batch_size, world):
    batching, last = Batching(batch_size, False, None), Ranks(world - 1, world)
    spans = list(batching.spans(0, size, last))
    for done, span in enumerate(spans, 1):
        assert list(batching.spans(span.end, size, last)) == spans[done:]


@given(class_sizes, seeds)
def test_balanced_draws_classes_equally_and_their_samples_evenly(sizes, seed):
    labels, strata = strata_of(sizes)
    order = Balanced(len(labels), strata)
    drawn = np.concatenate([order.at(seed, lap, np.arange(order.size)) for lap in range(3)])
    assert np.ptp(np.bincount(labels[drawn], minlength=len(sizes))) <= 1
    times = np.bincount(drawn, minlength=len(labels))
    assert all(np.ptp(times[labels == label]) <= 1 for label in range(len(sizes)))


@given(class_sizes, seeds, st.integers(1, 40))
def test_any_stretch_of_a_stratified_order_mirrors_the_classes(sizes, seed, length):
    labels, strata = strata_of(sizes)
    order = Stratified(strata).at(seed, 2, np.arange(len(labels)))
    assert sorted(order) == list(range(len(labels)))
    shares = np.array(sizes) / len(labels)
    for start in range(len(labels) - length + 1):
        counts = np.bincount(labels[order[start : start + length]], minlength=len(sizes))
        assert (np.abs(counts - length * shares) < 1 + len(sizes) * shares).all()


def test_weights_set_the_frequencies_and_zero_means_never():
    counts = np.bincount(Weighted(5, [0, 1, 0, 3, 0]).at(0, 0, np.arange(20_000)), minlength=5)
    assert counts[[0, 2, 4]].tolist() == [0, 0, 0]
    assert counts[3] / 20_000 == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("weights", [[1, 1], [0, 0, 0], [1, -1, 1], [1, np.nan, 1], [1, np.inf, 1]])
def test_unusable_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        Weighted(3, weights)
