"""Which labels look wrong, by cross-validation on the vectors.

Each image is classified by a linear discriminant that has seen neither it nor its group. That needs only
sums, so the ten folds cost one pass over the vectors, and a few wrong labels hardly move it.

How far to trust it is learnt from the labels themselves. They are taken to follow its probabilities, at some
sharpness, but for a share that is drawn at random. Both numbers are fitted, and Bayes' rule then gives the
chance of each other class. Clean labels leave no random share, and labels that the model cannot see leave
no sharpness, so neither brings a flood of suggestions.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import log_softmax

from prep.columns import Floats, Ints, Mask
from prep.commands.review.vectors import Vectors
from prep.graph import leaders

_FOLDS = 10
_FEWEST_EXAMPLES = 3
"""Of a class outside an image's fold, for the image to be taken out of it."""
_SHRINKAGE = 0.6
_MOST_RANDOM = 0.25
_LEAST_CONFIDENCE = 0.4
_CELLS = 1 << 22
"""The size of the largest table of images by classes, or by features."""

_Scores = NDArray[np.float32]


@dataclass(frozen=True)
class Doubts:
    """By image."""

    judged: Mask
    """Not if it has no label, or too few others have its label."""
    agrees: Mask
    """Whether the classifier's first choice is its label."""
    suggested: Ints
    """-1 unless its label looks wrong."""
    confidence: Floats


@dataclass(frozen=True)
class _Classifier:
    weights: _Scores
    biases: _Scores
    is_known: Mask
    """By class."""

    def scores(self, vectors: Vectors) -> _Scores:
        return np.where(self.is_known, vectors.astype(np.float32) @ self.weights + self.biases, -np.inf)


@dataclass(frozen=True)
class _Sums:
    counts: Ints
    sums: Floats
    """By class, as are the counts."""
    products: Floats

    def __sub__(self, other: "_Sums") -> "_Sums":
        return _Sums(self.counts - other.counts, self.sums - other.sums, self.products - other.products)


def doubt_labels(vectors: Vectors, image: Ints, labels: Ints, groups: Ints) -> Doubts:
    """Row i has the vector `image[i]`. Rows of one group never vouch for each other."""
    count, labelled = len(labels), np.flatnonzero(labels >= 0)
    doubts = Doubts(np.zeros(count, bool), np.zeros(count, bool), np.full(count, -1), np.zeros(count))
    if not len(labelled):
        return doubts
    shares = np.bincount(labels[labelled]) / len(labelled)
    at_once = max(1, _CELLS // max(len(shares), vectors.shape[1]))
    fold = np.full(count, -1)
    fold[labelled] = _folds(labels[labelled], groups[labelled])

    def chunks(rows: Ints) -> Iterator[tuple[Ints, Vectors]]:
        for start in range(0, len(rows), at_once):
            yield rows[start : start + at_once], vectors[image[rows[start : start + at_once]]]

    def sums(rows: Ints) -> _Sums:
        width = vectors.shape[1]
        totals, products = np.zeros((len(shares), width)), np.zeros((width, width))
        for own, chunk in chunks(rows):
            values, places = chunk.astype(np.float64), (labels[own], np.arange(len(own)))
            totals += csr_array((np.ones(len(own)), places), (len(shares), len(own))) @ values
            products += values.T @ values
        return _Sums(np.bincount(labels[rows], minlength=len(shares)), totals, products)

    everything, classifiers, is_known = sums(labelled), {}, np.zeros((_FOLDS, len(shares)), bool)
    for number in range(_FOLDS):
        if len(rows := np.flatnonzero(fold == number)) and (fitted := _fitted(everything - sums(rows))):
            classifiers[number], is_known[number] = fitted, fitted.is_known
            doubts.judged[rows] = fitted.is_known[labels[rows]]

    def scored(rows: Ints) -> Iterator[tuple[Ints, _Scores]]:
        for number, classifier in classifiers.items():
            yield from ((own, classifier.scores(chunk)) for own, chunk in chunks(rows[fold[rows] == number]))

    if not len(judged := np.flatnonzero(doubts.judged)):
        return doubts
    sample = np.random.default_rng(0).permutation(judged)[:at_once]
    rows, scores = map(np.concatenate, zip(*scored(sample), strict=True))
    sharpness, random = _trust(scores, labels[rows], shares)
    for rows, scores in scored(judged):
        chances, own = _chances(scores, sharpness, shares), (np.arange(len(rows)), labels[rows])
        doubts.agrees[rows] = chances.argmax(axis=1) == labels[rows]
        by_chance = random * shares[labels[rows]]
        evidence = (1 - random) * chances[own] + by_chance
        chances[own] = 0
        doubts.confidence[rows] = confidence = chances.max(axis=1) * by_chance / evidence
        doubts.suggested[rows] = np.where(confidence >= _LEAST_CONFIDENCE, chances.argmax(axis=1), -1)
    # A class that lies in one fold is unknown to that fold. It raises no doubt there, but may answer one.
    if overall := _fitted(everything):
        for rows, chunk in chunks(np.flatnonzero(doubts.suggested >= 0)):
            scores = overall.scores(chunk)
            scores[np.arange(len(rows)), labels[rows]] = -np.inf
            best = scores.argmax(axis=1)
            doubts.suggested[rows] = np.where(is_known[fold[rows], best], doubts.suggested[rows], best)
    return doubts


def _folds(labels: Ints, groups: Ints) -> Ints:
    """Groups are dealt out in turn, class after class, so that each class is spread as far as it can be."""
    firsts, group = np.unique(leaders(groups, labels), return_inverse=True)
    return np.argsort(np.argsort(labels[firsts], kind="stable"))[group] % _FOLDS


def _fitted(seen: _Sums) -> _Classifier | None:
    """None unless there are two classes to tell apart."""
    is_known = seen.counts >= _FEWEST_EXAMPLES
    if is_known.sum() < 2:
        return None
    counts, width = np.maximum(seen.counts, 1), len(seen.products)
    means = seen.sums / counts[:, None]
    spread = (seen.products - means.T @ seen.sums) / (seen.counts.sum() - np.count_nonzero(seen.counts))
    round_spread = max(np.trace(spread), 1e-6) / width * np.eye(width)
    inverse = np.linalg.inv((1 - _SHRINKAGE) * spread + _SHRINKAGE * round_spread)
    weights = inverse @ means.T
    # The mean of few examples lies further from every image than its class does. That is given back.
    biases = ((inverse * spread).sum() / counts - (means.T * weights).sum(axis=0)) / 2
    return _Classifier(weights.astype(np.float32), biases.astype(np.float32), is_known)


def _chances(scores: _Scores, sharpness: float, shares: Floats) -> Floats:
    chances: Floats = np.exp(log_softmax(sharpness * scores + np.log(np.maximum(shares, 1e-300)), axis=1))
    return chances


def _trust(scores: _Scores, labels: Ints, shares: Floats) -> tuple[float, float]:
    """The sharpness of the scores, and the share of labels drawn at random, that make these the likeliest."""
    randoms, best = np.linspace(0, _MOST_RANDOM, 101)[1:, None], []
    for sharpness in np.geomspace(1e-4, 2, 60).tolist():
        own = _chances(scores, sharpness, shares)[np.arange(len(labels)), labels]
        likelihoods = np.log((1 - randoms) * own + randoms * shares[labels]).sum(axis=1)
        best.append((likelihoods.max(), sharpness, randoms[likelihoods.argmax()].item()))
    return max(best)[1:]
