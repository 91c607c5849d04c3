"""Dealing groups to parts, and the scikit-learn splitter made of it."""

import itertools
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from prep import BalancedGroupKFold
from prep.stages.split.placing import sums
from prep.stages.split.placing.balance import balance

SHARES = np.array([0.8, 0.1, 0.1])
seeds = st.integers(0, 2**32)


def deal(groups, classes, shares=SHARES, seed=0, placed=None):
    return balance(groups, csr_array(classes, dtype=float), shares, np.random.SeedSequence(seed), placed)


def one_hot(labels):
    return labels[:, None] == np.unique(labels)


def points_off(parts, members, shares=SHARES):
    """The worst distance from the shares, over the parts and the columns of `members`."""
    counts = np.stack([members[parts == part].sum(axis=0) for part in range(len(shares))], axis=-1)
    return abs(counts / counts.sum(axis=-1, keepdims=True) - shares).max() * 100


def patients(rng, count, classes=6):
    groups = np.repeat(np.arange(count), rng.geometric(0.3, count))
    odds = 1 / np.arange(1, classes + 1)
    return groups, rng.choice(classes, count, p=odds / odds.sum())[groups]


@settings(max_examples=15)
@given(seeds, st.integers(1, 30), st.lists(st.integers(0, 8), min_size=2, max_size=4).filter(any))
def test_groups_stay_whole_and_placed_ones_stay_put(seed, count, shares):
    rng = np.random.default_rng(seed)
    groups, labels = patients(rng, count)
    placed = np.where(rng.random(count) < 0.3, rng.integers(len(shares), size=count), -1)[groups]
    parts = deal(groups, one_hot(labels), shares, seed, placed)
    assert len(set(zip(groups, parts, strict=True))) == count
    assert (parts == placed)[placed >= 0].all()
    assert all(shares[part] for part in parts[placed < 0])


@settings(max_examples=10)
@given(seeds, st.integers(1, 60))
def test_neither_blocks_nor_samples_that_take_no_part_change_the_deal(seed, count):
    rng = np.random.default_rng(seed)
    groups, _ = patients(rng, count)
    classes, among = rng.random((len(groups), 4)) < 0.4, rng.random(len(groups)) < 0.8
    expected = np.full(len(groups), -1)
    expected[among] = deal(groups[among], classes[among], seed=seed)
    with patch.object(sums, "BLOCK", 7):
        assert (deal(np.where(among, groups, -1), classes, seed=seed) == expected).all()


@settings(max_examples=30)
@given(seeds, st.integers(0, 300), st.integers(1, 20), st.sampled_from([1, 127, 128, 2**15, 2**31]))
def test_sums_in_blocks_are_those_of_the_whole_matrix(seed, rows, count, cell):
    rng = np.random.default_rng(seed)
    cells, keys = (rng.random((rows, 3)) < 0.5) * cell, rng.integers(-1, count, rows)
    matrix, weights = csr_array(cells.astype(np.int8 if cell < 128 else np.float32)), np.array([1.0, -2, 4])
    expected = (keys == np.arange(count)[:, None]) @ cells
    with patch.object(sums, "BLOCK", 5):
        assert (sums.sum_by_part(matrix, keys, count) == expected).all()
        assert (sums.sum_by_group([matrix, matrix], keys, count).toarray() == np.tile(expected, 2)).all()
        assert (sums.spread(matrix) == (cells > 0).sum(axis=0)).all()
        assert (sums.times(matrix, weights) == cells @ weights).all()


@settings(max_examples=5)
@given(seeds)
def test_a_class_with_a_group_for_each_split_is_in_each(seed):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(40), [300, 200, *rng.integers(3, 6, 38)])
    groups = np.repeat(np.arange(len(labels)), rng.integers(1, 6, len(labels)))
    parts = deal(groups, one_hot(labels[groups]), seed=seed)
    assert len(set(zip(labels[groups], parts, strict=True))) == 40 * 3
    assert points_off(parts, np.ones(len(groups))) <= 0.1


def test_a_class_in_one_group_goes_to_train_unless_all_are_so():
    labels = np.append(np.zeros(90, int), np.arange(1, 11))
    assert not deal(np.arange(100), one_hot(labels))[90:].any()
    assert np.bincount(deal(np.arange(100), np.eye(100))).tolist() == [80, 10, 10]


@settings(max_examples=10)
@given(st.lists(st.integers(1, 500), min_size=3, max_size=7))
def test_few_groups_leave_no_part_empty_and_sizes_near_the_best_possible(sizes):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    parts = deal(groups, np.zeros((len(groups), 0)))

    def distance(counts):
        return np.sqrt(((counts / sum(sizes) - SHARES) ** 2 / SHARES).sum())

    every = (np.bincount(way, sizes, 3) for way in itertools.product(range(3), repeat=len(sizes)))
    assert set(parts) == {0, 1, 2}
    assert distance(np.bincount(parts)) <= min(distance(counts) for counts in every if counts.all()) + 0.01


def test_each_label_of_a_multi_label_set_is_balanced():
    rng = np.random.default_rng(0)
    groups, _ = patients(rng, 3000)
    classes = rng.random((3000, 12))[groups] * rng.uniform(1, 2, (len(groups), 12)) < np.geomspace(
        0.4, 0.03, 12
    )
    parts = deal(groups, classes)
    assert points_off(parts, np.ones(len(groups))) <= 0.1
    assert points_off(parts, classes) < 0.5


def test_free_groups_make_up_for_placed_ones_class_by_class():
    labels = np.arange(1000) % 2
    placed = np.where(
        np.arange(1000) < 100, labels + 1, -1
    )  # val has all it needs of one class, test of the other
    parts = deal(np.arange(1000), one_hot(labels), placed=placed)
    assert points_off(parts, one_hot(labels)) == 0


@pytest.mark.parametrize("sizes", [[30_000], [12_000], [9_000, 5_000, 2_000, 1_000]])
def test_large_groups_do_not_unbalance_the_rest(sizes):
    labels = np.random.default_rng(0).integers(10, size=40_000)
    groups = np.arange(len(labels))
    groups[: sum(sizes)] = np.repeat(np.arange(len(sizes)), sizes)
    assert points_off(deal(groups, one_hot(labels)), one_hot(labels)) < 0.2


def test_the_splitter_balances_at_least_as_well_as_stratified_group_k_fold():
    groups, labels = patients(np.random.default_rng(1), 600)
    errors = []
    for splitter in (BalancedGroupKFold(5), StratifiedGroupKFold(5)):
        folds = np.full(len(groups), -1)
        for fold, (train, test) in enumerate(splitter.split(labels, labels, groups)):
            assert sorted([*train, *test]) == list(range(len(groups)))
            assert not set(groups[train]) & set(groups[test])
            folds[test] = fold
        assert folds.min() == 0
        errors.append(points_off(folds, one_hot(labels), np.full(5, 0.2)))
    assert errors[0] <= errors[1]


@pytest.mark.parametrize("routing", [False, True])
def test_cross_val_score_gives_a_model_that_memorises_groups_no_credit(routing):
    rng = np.random.default_rng(2)
    groups = np.repeat(np.arange(120), 4)
    features, labels = rng.random((120, 3))[groups], rng.integers(2, size=120)[groups]
    passed = {"params": {"groups": groups}} if routing else {"groups": groups}
    with sklearn.config_context(enable_metadata_routing=routing):
        scores = cross_val_score(
            KNeighborsClassifier(1), features, labels, cv=BalancedGroupKFold(4), **passed
        )
    assert len(scores) == 4
    assert scores.mean() < 0.7


def test_the_splitter_survives_cloning_in_a_search():
    groups, labels = patients(np.random.default_rng(3), 30, 2)
    search = clone(GridSearchCV(DummyClassifier(), {"strategy": ["prior"]}, cv=BalancedGroupKFold(3)))
    assert search.fit(labels[:, None], labels, groups=groups).n_splits_ == 3
    assert repr(search.cv) == "BalancedGroupKFold(n_splits=3, random_state=0)"


@pytest.mark.parametrize(
    "y",
    [None, np.linspace(0, 1, 12), list("ab" * 6), np.eye(3)[np.arange(12) % 3], csr_array(np.eye(12)[:, :3])],
)
def test_the_splitter_takes_any_usual_target_and_missing_ids(y):
    groups = ["a", "a", "b", "b", "c", "c", *[None] * 6]
    assert [len(test) for _, test in BalancedGroupKFold(3).split(range(12), y, groups)] == [4, 4, 4]


@pytest.mark.parametrize(
    ("groups", "message"), [(None, "needs groups="), ([1, 1, 2], "2 groups cannot fill 3")]
)
def test_the_splitter_refuses_too_few_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        list(BalancedGroupKFold(3).split(range(3), None, groups))


def test_the_stage_does_not_import_scikit_learn():
    code = "import sys, prep.commands.split; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_tens_of_thousands_of_tiny_classes_are_each_in_every_split():
    labels = np.arange(120_000) // 4
    classes = csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    assert len(np.unique(labels * 3 + deal(np.arange(len(labels)), classes))) == 30_000 * 3
