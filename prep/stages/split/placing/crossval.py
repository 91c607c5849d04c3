"""The folds of `prep split --folds` as a scikit-learn cross-validator."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length
from sklearn.utils.multiclass import type_of_target

from prep.columns import Ints, numbered
from prep.stages.split.placing.balance import balance


class BalancedGroupKFold(BaseCrossValidator):  # type: ignore[misc]
    """K folds that keep each group whole and are even in size and in every class.

    It stands in for `StratifiedGroupKFold`, and also takes a multi-label indicator matrix as `y`. A `y` that
    is continuous or None balances sizes alone. The folds are a function of `y`, `groups` and `random_state`.

        cross_val_score(model, X, y, groups=patients, cv=BalancedGroupKFold(5))
    """

    __metadata_request__split: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(self, n_splits: int = 5, *, random_state: int = 0) -> None:
        if not isinstance(n_splits, int | np.integer) or n_splits < 2:
            raise ValueError(f"n_splits must be a whole number from 2 up, not {n_splits!r}.")
        if not isinstance(random_state, int | np.integer) or random_state < 0:
            raise ValueError(f"random_state must be a whole number from 0 up, not {random_state!r}.")
        self.n_splits: int = n_splits
        self.random_state: int = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return self.n_splits

    def _iter_test_indices(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Ints]:
        if groups is None or np.ndim(groups) != 1:
            raise ValueError("BalancedGroupKFold needs groups=, with one id for each sample.")
        check_consistent_length(X, y, groups)
        codes = _codes(groups)
        if (count := codes.max(initial=-1) + 1) < self.n_splits:
            raise ValueError(f"{count} groups cannot fill {self.n_splits} folds; lower n_splits.")
        seed = np.random.SeedSequence(self.random_state)
        folds = balance(codes, _classes(y, len(codes)), [1] * self.n_splits, seed)
        for fold in range(self.n_splits):
            yield np.flatnonzero(folds == fold)


def _codes(values: Any) -> Ints:
    codes = numbered(pa.array(np.asarray(values), from_pandas=True))[0]
    # As in `prep split`, a missing id is no group, so each such sample stands alone.
    missing = codes < 0
    codes[missing] = codes.max(initial=-1) + 1 + np.arange(missing.sum())
    return codes


def _classes(y: Any, count: int) -> csr_array:
    kind = "continuous" if y is None else type_of_target(y)
    if kind.startswith("continuous"):
        return csr_array((count, 0))
    if kind == "multilabel-indicator":
        return csr_array((y if issparse(y) else np.asarray(y)) > 0, dtype=np.float64)
    if kind not in ("binary", "multiclass"):
        raise ValueError(f"y must hold one class a sample or be a multi-label indicator matrix, not {kind}.")
    return csr_array((np.ones(count), (np.arange(count), _codes(np.ravel(y)))))
