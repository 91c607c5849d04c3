"""The searches and the choice of leaders, on arrays alone."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prep.errors import PrepError
from prep.graph import components, distinct
from prep.options.values import Task
from prep.stages.dedupe.matching import classic, neighbours, partitions, probes
from prep.stages.dedupe.matching.corpus import IMAGE, Corpus, Part
from prep.stages.dedupe.matching.partitions import Index
from prep.stages.dedupe.matching.probes import Entries, Probing, ends
from prep.stages.dedupe.matching.search import MATCHES_EACH, Search, finder_in, nearest
from prep.stages.dedupe.matching.signatures import Signatures, record_type
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.verdicts.clusters import gather
from prep.workspace.cache import CODES, hold_only, save


def pairs_in(matches):
    return np.stack(ends(matches), axis=1)


def flipped(rng, codes, share):
    flips = np.packbits(rng.random((*codes.shape, 64)) < share, axis=-1).view(np.uint64)
    return codes ^ flips[..., 0]


def random_codes(rng, *shape):
    return rng.integers(1, 2**64, shape, np.uint64)


class Generated:
    """Images that are nothing but spots, in a cache of their own. Any subset of them can be a corpus."""

    def __init__(self, folder, spots):
        self.workers, self.records = Workers(folder), np.zeros(len(spots), record_type(CODES))
        self.records["checksum"], self.records["spots"][:, : spots.shape[1]] = np.arange(len(spots)), spots
        for part in range(3):
            save(folder / CODES / str(part), self.records[part::3])

    def index(self, chosen):
        images = np.zeros(len(chosen), IMAGE)
        images["checksum"], images["part"] = chosen, chosen % 3
        corpus = Corpus(images, [Part(None, str(part)) for part in range(3)], None, None, None)
        signatures = Signatures(self.workers.cache, CODES, corpus, chosen // 3)
        return Index(signatures, "spots", np.arange(len(chosen)), self.workers)


@pytest.fixture
def in_partitions(monkeypatch):
    """The search of a large dataset, with bounds that a few images reach."""
    monkeypatch.setattr(probes, "_PROBINGS", [[Probing(24, 10, 2, 3, 2)] * 3])
    monkeypatch.setattr(partitions, "ENTRIES_EACH", 500)
    monkeypatch.setattr(neighbours, "LONGEST_RUN", 12)
    monkeypatch.setattr(neighbours, "_SHORT_RUN", 2)


def by_definition(spots):
    """The neighbours and the crowded images, from all pairs of codes."""
    codes, owners = spots.reshape(-1, 2), np.arange(len(spots)).repeat(spots.shape[1])
    probing, differ = probes.probing_for("spots", len(spots)), codes[:, None] ^ codes
    meet = [differ[..., 0] & np.uint64(mask) == 0 for table in probing.all_tables() for mask in table.masks]
    close = np.any(meet, axis=0) & (np.bitwise_count(differ).sum(axis=2) <= probing.limit)
    pairs = distinct(owners[np.argwhere(close)])
    crowded = np.bincount(pairs.ravel(), minlength=len(spots)) >= neighbours.MANY
    crowded[owners[(np.sum(meet, axis=2) > neighbours.LONGEST_RUN).any(axis=0)]] = True
    return pairs[~crowded[pairs].all(axis=1)].tolist(), crowded.tolist()


@pytest.mark.usefixtures("in_partitions")
@pytest.mark.parametrize("seed", range(6))
def test_neighbours_are_those_of_the_definition_whoever_came_and_went_before(tmp_path, seed):
    rng, count = np.random.default_rng(seed), 90
    spots = flipped(rng, random_codes(rng, 100, 2)[rng.zipf(1.2, (count, 2)) % 100], 0.01 + seed / 50)
    spots[rng.random(count) < 0.2, 1, 0] = 1  # a long run of codes that are not close
    generated, present, kinds = Generated(tmp_path / "cache", spots), rng.random(count) < 0.6, set()
    for coming, going in ((0, 0), (0.3, 0), (0.03, 0.03), (0.5, 0.5), (0.03, 0), (0.5, 0.5)):
        present ^= rng.random(count) < np.where(present, going, coming)
        stored = np.flatnonzero(present)
        wanted = np.flatnonzero(rng.random(len(stored)) < rng.choice([0.5, 1]))
        hold_only(generated.workers.cache, stored.astype(np.uint64), len(stored))
        for part in range(3):
            save(generated.workers.cache / CODES / str(part), generated.records[part::3])
        found = neighbours.neighbours(generated.index(stored), wanted)
        assert (pairs_in(found.matches).tolist(), found.crowded.tolist()) == by_definition(
            spots[stored[wanted]]
        )
        kinds.update(found.crowded.tolist())
        generated.workers.discard()
    assert kinds == {False, True}


@pytest.mark.parametrize("count", [10, 6000])
def test_planted_pairs_are_found_and_no_others_and_then_known(tmp_path, monkeypatch, count):
    rng = np.random.default_rng(0)
    spots = random_codes(rng, count, 3, 2)
    spots[1::2, 2] = flipped(rng, spots[::2, 0], 0.05)
    spots[:, 1] = 0  # empty regions, which must match nothing
    generated, everyone = Generated(tmp_path, spots), np.arange(count)
    pairs = pairs_in(neighbours.neighbours(generated.index(everyone), everyone).matches)
    assert (pairs[:, 0] ^ 1 == pairs[:, 1]).all()
    assert len(pairs) >= 0.99 * count / 2  # the probes are random, and may miss a pair

    monkeypatch.setattr(Index, "search", lambda *_: pytest.fail("searched again"))
    fewer = neighbours.neighbours(generated.index(everyone[:-2]), everyone[:-2])
    assert pairs_in(fewer.matches).tolist() == pairs[pairs[:, 1] < count - 2].tolist()


@pytest.mark.usefixtures("in_partitions")
def test_a_crowd_is_joined_by_few_pairs_however_it_is_partitioned(tmp_path, monkeypatch):
    rng, everyone = np.random.default_rng(0), np.arange(600)
    spots = flipped(rng, random_codes(rng, 1, 4, 2).repeat(600, axis=0), 0.01)

    def tried(folder):
        pairs = []
        search = Search(600, lambda some: pairs.extend(some.tolist()) or some.sum(axis=1) % 50 > 0)
        search.extend(finder_in(Generated(tmp_path / folder, spots).index(everyone), everyone))
        assert not components(600, search.confirmed).any()
        return pairs

    pairs = tried("in four")
    assert len(set(map(tuple, pairs))) == len(pairs) <= 1.5 * MATCHES_EACH * 600
    monkeypatch.setattr(partitions, "ENTRIES_EACH", 10**6)
    assert tried("in one") == pairs


@pytest.mark.usefixtures("in_partitions")
def test_a_crowd_that_only_grows_is_not_searched_anew(tmp_path, monkeypatch):
    rng, everyone, scans = np.random.default_rng(0), np.arange(60), []
    spots = random_codes(rng, 60, 2, 2)
    spots[:30] = flipped(rng, spots[[0] * 30], 0.01)
    generated, scan = Generated(tmp_path, spots), neighbours._scan
    monkeypatch.setattr(neighbours, "_scan", lambda *args: scans.append(args[-1].sum()) or scan(*args))
    for count in (55, 60):
        assert neighbours.neighbours(generated.index(everyone[:count]), everyone[:count]).crowded[:30].all()
    assert scans == [55, 5]


@pytest.mark.usefixtures("in_partitions")
def test_a_crowd_is_searched_anew_only_once_after_an_image_has_left(tmp_path, monkeypatch):
    rng, scans, crowds = np.random.default_rng(0), [], []
    spots = random_codes(rng, 60, 2, 2)
    spots[:30] = flipped(rng, spots[[0] * 30], 0.01)
    generated, scan = Generated(tmp_path / "cache", spots), neighbours._scan
    monkeypatch.setattr(neighbours, "_scan", lambda *args: scans.append(args[-1].sum()) or scan(*args))
    for stored in (np.arange(55), np.arange(1, 55), np.arange(1, 60)):
        hold_only(generated.workers.cache, stored.astype(np.uint64), len(stored))
        for part in range(3):
            save(generated.workers.cache / CODES / str(part), generated.records[part::3])
        crowds.append(neighbours.neighbours(generated.index(stored), np.arange(len(stored))).crowded.sum())
    assert scans == [55, crowds[0] - 1, 5]


def test_a_common_code_crowds_nobody_and_only_pairs_with_a_newcomer_are_formed(tmp_path, monkeypatch):
    rng, everyone, formed, within_runs = np.random.default_rng(0), np.arange(602), [], probes.within_runs
    spots = random_codes(rng, 602, 1, 2)
    spots[::2] = spots[0]  # one clip
    spots[1::2, 0, 0] = 1  # alike in all that probes look at, and in nothing else
    monkeypatch.setattr(probes, "_PROBINGS", [[Probing(8, 20, 1, 1, 0)] * 3])
    generated = Generated(tmp_path, spots)
    neighbours.neighbours(generated.index(everyone[:600]), everyone[:600])

    def counted(*args):
        return (formed.append(len(pairs[0])) or pairs for pairs in within_runs(*args))

    monkeypatch.setattr(probes, "within_runs", counted)
    assert neighbours.neighbours(generated.index(everyone), everyone).crowded.tolist() == [True, False] * 301
    assert sum(formed) == 600


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=12), st.integers(1, 4))
def test_each_leader_is_paired_with_the_next_few_of_its_run(places, reach):
    starts, leads = np.array([(True, True), *places]).T
    runs = starts.cumsum()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probes, "_BLOCK", 3)
        found = [
            pair for pairs in probes.within_runs(starts, reach, leads) for pair in zip(*pairs, strict=True)
        ]
    pairs = combinations(range(len(runs)), 2)
    assert found == [(a, b) for a, b in pairs if leads[a] and runs[a] == runs[b] and b - a <= reach]


@pytest.mark.usefixtures("in_partitions")
def test_a_task_uses_no_codes_that_were_dealt_when_the_parts_were_others(tmp_path, monkeypatch):
    rng, everyone = np.random.default_rng(0), np.arange(60)
    spots = random_codes(rng, 30, 1, 2).repeat(2, axis=0)
    generated, deal = Generated(tmp_path, spots), partitions._deal
    monkeypatch.setattr(probes, "_PROBINGS", [[Probing(24, 10, 1, 3, 2)] * 3])
    generated.workers.task = Task(0, 1)

    def deal_one(*args):
        deal(*args)
        raise KeyboardInterrupt

    monkeypatch.setattr(partitions, "_deal", deal_one)
    with pytest.raises(KeyboardInterrupt):
        neighbours.neighbours(generated.index(everyone), everyone)
    monkeypatch.setattr(partitions, "_deal", deal)
    index = generated.index(everyone)
    corpus = index.signatures.corpus  # the same images, as if --against came in another order
    corpus.images["part"], corpus.parts[:] = 2 - corpus.images["part"], corpus.parts[::-1]
    assert len(neighbours.neighbours(index, everyone).matches) == 30


def test_pairs_within_a_group_or_already_tried_are_passed_over():
    codes, numbers = random_codes(np.random.default_rng(0), 1, 4).repeat(3, axis=0), np.arange(3)
    entries = Entries(codes, np.zeros(3, np.uint8), numbers, numbers, np.array([0, 0, 1]))
    assert pairs_in(nearest(0, np.array([[0, 2]]), [255], entries)).tolist() == [[1, 2], [2, 1]]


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


@given(st.lists(st.sampled_from([0, 1, 2, 3, 2**40, 2**40 + 1, 2**50])))
def test_runs_are_whole_even_where_their_hashes_begin_alike(hashes):
    words = np.array([one * pow(int(probes._SCRAMBLE), -1, 2**64) % 2**64 for one in hashes], np.uint64)
    members, starts = probes.collisions(words, 2**64 - 1)
    found = [run.tolist() for run in np.split(members, np.flatnonzero(starts)) if len(run) > 1]
    expected = [np.flatnonzero(words == word).tolist() for word in np.unique(words)]
    assert sorted(found) == sorted(run for run in expected if len(run) > 1)
