"""What is made of the vectors, on made-up ones: the cache, wrong labels, neighbours and outliers."""

import numpy as np
import pytest

from prep.commands.review import labels as label_module
from prep.commands.review import neighbours
from prep.commands.review import vectors as vector_module
from prep.commands.review.labels import doubt_labels
from prep.commands.review.vectors import vectors_of


def around(centres, spread=0.12):
    """A unit vector for each of these numbers, near the others of the same number."""
    points = np.random.default_rng(0).normal(size=(centres.max() + 1, 24))[centres] / 24**0.5
    points += np.random.default_rng(1).normal(0, spread, points.shape)
    return (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float16)


def doubts(vectors, labels, groups=None):
    rows = np.arange(len(labels))
    return doubt_labels(vectors, rows, labels, rows if groups is None else groups)


def test_embedding_goes_on_where_it_stopped_and_mends_a_damaged_file(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_module, "_MOST_IN_A_FILE", 4)
    truth, checksums = around(np.arange(10)), np.random.default_rng(0).integers(0, 2**64, 10, np.uint64)

    def embed(images, stop=None):
        for start in range(0, len(images), 2):
            if start == stop:
                assert len(list(tmp_path.iterdir())) == 1  # which a kill would leave
                raise KeyboardInterrupt
            yield truth[images[start : start + 2]]

    with pytest.raises(KeyboardInterrupt):
        vectors_of(checksums, tmp_path, lambda images: embed(images, stop=6))
    assert vectors_of(checksums, tmp_path, embed)[1] == 4
    vectors, embedded = vectors_of(checksums[::-3], tmp_path, embed)
    assert (vectors.tolist(), embedded) == (truth[::-3].tolist(), 0)
    max(tmp_path.iterdir(), key=lambda file: file.stat().st_size).write_bytes(b"?")
    vectors, embedded = vectors_of(checksums, tmp_path, embed)
    assert (vectors.tolist(), embedded) == (truth.tolist(), 4)


@pytest.mark.parametrize("classes", [2, 40])
def test_planted_labels_are_put_right_and_clean_ones_left_alone(classes, monkeypatch):
    monkeypatch.setattr(label_module, "_CELLS", 12_000)  # so that only a sample is fitted
    truth = np.arange(600) % classes
    vectors, labels = around(truth), truth.copy()
    assert (doubts(vectors, labels).suggested >= 0).sum() <= 1
    labels[::21] = (truth[::21] + 1) % classes
    labels[1::21] = -1
    found = doubts(vectors, labels)
    assert (found.suggested[::21] == truth[::21]).mean() >= 0.9
    assert (found.suggested >= 0).sum() <= len(labels[::21]) + 2
    assert found.judged.tolist() == (labels >= 0).tolist()


@pytest.mark.parametrize("shares", [[0.5, 0.5], [0.95, 0.05], [0.1] * 10])
def test_labels_that_the_vectors_do_not_show_bring_no_suggestions(shares):
    labels = np.random.default_rng(1).choice(len(shares), 400, p=shares)
    assert (doubts(around(np.arange(400) % 7), labels).suggested == -1).all()


def test_copies_do_not_vouch_for_each_other():
    truth = np.arange(90) % 3
    groups = np.append(np.arange(90), np.full(40, 90))
    vectors = around(np.append(truth, 0))[groups]
    labels = np.append(truth, 1)[groups]
    assert (doubts(vectors, labels, groups).suggested[90:] == 0).all()
    assert (doubts(vectors, labels).suggested[90:] == -1).all()


def test_a_class_with_too_few_examples_in_other_groups_is_not_judged():
    truth = np.array([0, 1] * 20 + [2, 2] + [3] * 9)
    found = doubts(around(truth), truth, np.where(truth == 3, 99, np.arange(len(truth))))
    assert found.judged.tolist() == (truth < 2).tolist()
    for labels in (np.zeros(9, int), np.arange(9), np.full(9, -1)):
        assert not doubts(around(np.arange(9)), labels).judged.any()


def test_a_class_of_one_group_is_suggested_for_a_doubted_image_in_it():
    truth = np.array([0, 1, 2] * 20 + [3] * 9)
    labels = np.append(truth[:-1], 0)
    labels[:2] = 2
    found = doubts(around(truth, 0.05), labels, np.where(truth == 3, 99, np.arange(len(truth))))
    assert found.suggested.tolist() == np.where(labels == truth, -1, truth).tolist()


def test_the_search_of_a_large_set_nearly_equals_the_exact_one_on_any_threads(monkeypatch):
    vectors, queries, among = around(np.arange(3300) % 300), np.arange(300), np.arange(300, 3300)
    wide = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
    truth = wide[queries] @ wide[among].T
    found, similarities = neighbours.nearest(vectors, queries, among, 1, 1)
    assert found[:, 0].tolist() == among[truth.argmax(axis=1)].tolist()
    np.testing.assert_allclose(similarities[:, 0], truth.max(axis=1), atol=1e-5)

    monkeypatch.setattr(neighbours, "EXACT_UP_TO", 1000)
    monkeypatch.setattr(neighbours, "_AT_ONCE", 128)
    one, two = (neighbours.nearest(vectors, queries, among, 1, threads)[0] for threads in (1, 2))
    assert one.tolist() == two.tolist()
    assert (one == found).mean() >= 0.97
    assert neighbours.nearest(vectors, queries[:1], among[:1], 2, 1)[0].tolist() == [[300, -1]]


def test_a_stray_is_an_outlier_with_its_copies_but_a_large_cluster_is_none():
    cluster = np.repeat(np.arange(102), [1] * 100 + [7, 30])
    vectors = around(np.append(np.arange(100) % 2, [2, 3]), 0.05)[cluster]
    is_outlier, oddness = neighbours.outliers(vectors, cluster, 1)
    assert is_outlier[100:].tolist() == [True] * 7 + [False] * 30
    assert is_outlier[:100].mean() <= 0.02
    assert oddness[100:].min() > oddness[:100].max()
    assert not neighbours.outliers(vectors[80:], cluster[80:], 1)[0].any()
