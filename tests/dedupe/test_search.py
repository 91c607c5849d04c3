"""The searches and the choice of leaders, on arrays alone."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError
from prep.graph import NO_PAIRS, components, distinct
from prep.stages.dedupe.matching import classic
from prep.stages.dedupe.matching.search import MATCHES_EACH, nearest
from prep.stages.dedupe.verdicts.clusters import gather


def flipped(rng, codes, share):
    flips = np.packbits(rng.random((*codes.shape, 64)) < share, axis=-1).view(np.uint64)
    return codes ^ flips[..., 0]


def random_codes(rng, *shape):
    return rng.integers(1, 2**64, shape, np.uint64)


@pytest.mark.parametrize("count", [10, 24_000])
def test_planted_pairs_are_found_and_no_others_by_any_number_of_threads(count):
    rng = np.random.default_rng(0)
    codes = random_codes(rng, count, 3, 4)
    codes[1::2, 2] = flipped(rng, codes[::2, 0], 0.03)
    codes[:, 1] = 0  # empty regions, which must match nothing
    search = partial(nearest, codes, np.arange(count), NO_PAIRS, limit=60, probes=32)
    alone, shared = (search(threads=threads)[0] for threads in (1, 3))
    assert alone.tolist() == shared.tolist()
    assert (alone[:, 0] ^ 1 == alone[:, 1]).all()
    assert len(alone) >= 0.99 * count / 2  # the probes are random, and may miss a pair


def test_a_crowd_of_equal_codes_gives_few_pairs_that_still_join_it():
    codes = random_codes(np.random.default_rng(0), 1, 2, 4).repeat(5000, axis=0)
    pairs, crowded = nearest(codes, np.arange(5000), NO_PAIRS, limit=10, probes=4, threads=1)
    assert len(pairs) <= MATCHES_EACH * 5000
    assert not components(5000, pairs).any()
    assert crowded.all()


def test_pairs_within_a_group_or_already_tried_are_passed_over():
    codes = random_codes(np.random.default_rng(0), 1, 1, 4).repeat(3, axis=0)
    pairs, _ = nearest(codes, np.array([0, 0, 1]), limit=0, probes=1, threads=1, skip=np.array([[2, 0]]))
    assert pairs.tolist() == [[1, 2]]


@given(st.integers(0, 2**32), st.integers(0, 16), st.integers(1, 60))
def test_the_classic_search_misses_no_pair(seed, distance, count):
    rng = np.random.default_rng(seed)
    centres = np.array([0, 2**64 - 1, seed], np.uint64)
    hashes = np.unique(flipped(rng, rng.choice(centres, count), distance / 128))
    expected = [
        [a, b]
        for a, b in combinations(range(len(hashes)), 2)
        if int(hashes[a] ^ hashes[b]).bit_count() <= distance
    ]
    assert classic.pairs_within(hashes, distance, 1).tolist() == expected


def test_equal_classic_hashes_cost_one_pair_each():
    assert len(classic.pairs_within(np.zeros(50_000, np.uint64), 10, 1)) == 49_999


def test_too_many_classic_pairs_are_refused(monkeypatch):
    monkeypatch.setattr(classic, "MOST_PAIRS", 100)
    with pytest.raises(PrepError, match="--distance 8"):
        classic.pairs_within(np.arange(256, dtype=np.uint64), 8, 1)


@given(st.lists(st.integers(0, 30), min_size=2, max_size=30), st.randoms())
def test_an_image_follows_only_a_better_leader_that_it_directly_matches(places, random):
    places, images = np.array(places), np.arange(len(places))
    rank = np.array(random.sample(range(len(places)), len(places)))

    def near(pairs):
        return np.abs(places[pairs[:, 0]] - places[pairs[:, 1]]) <= 2

    every = np.array(list(combinations(images, 2)))
    leader = gather(rank, distinct(every[near(every)]), near)
    assert (leader[leader] == leader).all()
    assert (rank[leader] <= rank).all()
    assert near(np.stack([leader, images], axis=1)).all()
    assert not near(every[(leader[every] == every).all(axis=1)]).any()
