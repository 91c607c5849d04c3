"""The images that are most alike, by Faiss, and those that are like no other.

A large set is divided into cells around seeded centres, and an image is compared only with the cells
nearest to it. The work then grows with the count to the power 1.5, and not with its square.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from prep.columns import Ints, Mask
from prep.commands.review.vectors import Vectors
from prep.graph import group_sizes

Similarities = NDArray[np.float32]

EXACT_UP_TO = 20_000
_CELLS_PER_ROOT, _PROBES, _EXAMPLES_A_CELL = 2, 24, 40
_AT_ONCE = 2048
_COMPANIONS = 5
"""An image is measured against this many, so that a handful of strays do not vouch for each other."""
_MOST_IN_A_STRAY = 10
"""A larger cluster, such as the frames of a video, is a part of the dataset however unlike the rest."""
_FEWEST_FOR_OUTLIERS = 30
_FENCE = 2.0
"""How far an outlier lies beyond the upper quartile, in distances between the quartiles."""


def nearest(
    vectors: Vectors, queries: Ints, among: Ints, count: int, threads: int
) -> tuple[Ints, Similarities]:
    """For each of the images `queries`, the `count` most similar in `among`, the best first. -1 fills up."""
    found = np.full((len(queries), count), -1)
    similarities = np.full(found.shape, np.nan, np.float32)
    if not (len(queries) and len(among)):
        return found, similarities

    def search(start: int) -> None:
        own = slice(start, start + _AT_ONCE)
        scores, places = index.search(_widened(vectors[queries[own]]), count)
        found[own] = np.where(places >= 0, among[places], -1)
        similarities[own] = np.where(places >= 0, scores.clip(-1, 1), np.nan)

    # Faiss and torch each bring an OpenMP, and two that both start threads can crash. So these are ours.
    with ThreadPoolExecutor(threads, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
        index = pool.submit(_index, vectors, among).result()
        list(pool.map(search, range(0, len(queries), _AT_ONCE)))
    return found, similarities


def _index(vectors: Vectors, images: Ints) -> Any:
    width = vectors.shape[1]
    index: Any
    if len(images) <= EXACT_UP_TO:
        index = faiss.IndexFlatIP(width)
    else:
        cells = min(round(_CELLS_PER_ROOT * math.sqrt(len(images))), len(images) // _EXAMPLES_A_CELL)
        index = faiss.index_factory(width, f"IVF{cells},SQfp16", faiss.METRIC_INNER_PRODUCT)
        index.nprobe, index.by_residual = _PROBES, False
        examples = np.random.default_rng(0).choice(images, cells * _EXAMPLES_A_CELL, replace=False)
        index.train(_widened(vectors[examples]))  # Its k-means has a fixed seed.
    for start in range(0, len(images), _AT_ONCE):
        index.add(_widened(vectors[images[start : start + _AT_ONCE]]))
    return index


def _widened(vectors: Vectors) -> NDArray[np.float32]:
    """Rounding has changed their lengths by more than the similarities of near twins differ."""
    wide = vectors.astype(np.float32)
    faiss.normalize_L2(wide)
    return wide


def outliers(vectors: Vectors, cluster: Ints, threads: int) -> tuple[Mask, Similarities]:
    """Which images lie far from the rest, and how far each does. NaN if there are too few to tell.

    Copies and variants are no company for each other, so the first of each `cluster` stands for it. Models
    and datasets differ too much for a fixed limit, so it is taken from the spread of the distances.
    """
    _, firsts, own = np.unique(cluster, return_index=True, return_inverse=True)
    if len(firsts) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(len(cluster), bool), np.full(len(cluster), np.nan, np.float32)
    found, similarities = nearest(vectors, np.arange(len(vectors)), firsts, _COMPANIONS + 1, threads)
    is_other = (found >= 0) & (found != firsts[own, None])
    counts = is_other & (is_other.cumsum(axis=1) <= _COMPANIONS)
    oddness = 1 - np.where(counts, similarities, 0).sum(axis=1) / _COMPANIONS
    low, high = np.percentile(oddness[firsts], (25, 75))
    return (oddness > high + _FENCE * (high - low)) & (group_sizes(own) <= _MOST_IN_A_STRAY), oddness
