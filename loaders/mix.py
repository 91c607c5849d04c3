"""`Mix`: several prepared datasets as one."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from loaders.fields.base import LABEL, unlabelled_error
from loaders.fields.objects import OBJECTS
from loaders.nesting import Nest, Union
from loaders.pixels.pipeline import Transform
from loaders.read.levels import HasLevels
from loaders.read.stored import StoredSplit
from loaders.read.table import HasTable, read_table, rows_at
from prep.format.files import fingerprint

if TYPE_CHECKING:
    import pyarrow as pa


class Mix(HasTable, HasLevels, Union):
    """The samples of all datasets, one after the other, with their classes united by name.

    The first dataset keeps its class ids, and each new name gets the next. Every dataset keeps its transform.

    Args:
        datasets: `ShardDataset`s, or subsets or mixes of them, that have the same fields.
        weights: Each dataset's share of what a `ShardLoader` draws. An epoch stays as long, and a dataset
            shows all of its samples before it repeats one. Without weights, every sample comes once.
    """

    def __init__(self, datasets: Iterable[Any], weights: Sequence[float] | None = None) -> None:
        if not (datasets := list(datasets)):
            raise ValueError("Mix needs at least one dataset.")
        super().__init__(datasets)
        self.weights, parts = weights, [Nest.of(dataset) for dataset in datasets]
        if not all(part.has_records for part in parts):
            raise TypeError(
                "Mix takes ShardDatasets, and subsets or mixes of them, with no __getitem__ of your own: "
                "put other datasets in a ConcatDataset."
            )
        united: dict[str, list[str]] = {}
        for leaf in (leaf for part in parts for leaf in part.leaves):
            for name, classes in leaf.catalogue.classes.items():
                united[name] = list(dict.fromkeys([*united.get(name, ()), *classes]))
        self.field_classes, self.classes = united, united.get(LABEL, [])
        self.object_classes = united.get(OBJECTS, [])
        self.class_to_idx = {name: number for number, name in enumerate(self.classes)}
        if self._nest.fields is None:
            raise ValueError(
                "The datasets of a Mix must have the same fields, of the same kinds: give each the same "
                "fields=, and leave out one whose form differs, such as other keypoints or another scale."
            )
        first = self._nest.leaves[0].dataset
        self.fields = first.fields
        self._refuse_unlabelled()

    def _refuse_unlabelled(self) -> None:
        """A dataset that has no label at all does not mind by itself."""
        leaves = [leaf for leaf in self._nest.leaves if len(leaf.dataset)]
        bare = [leaf.dataset for leaf in leaves if leaf.catalogue.label.missing(leaf.dataset._stored).all()]
        for dataset in bare if len(bare) < len(leaves) else ():
            if dataset._gives_labels:
                raise unlabelled_error(f"The samples of {dataset._stored}")

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """What a stock `DataLoader` calls for a batch."""
        if self.weights is not None:
            raise TypeError("A DataLoader would ignore the weights of a Mix: use a ShardLoader.")
        self._nest.check_labelled(np.asarray(indices, np.int64))
        return [self[index] for index in indices]

    @property
    def id(self) -> str:
        """That of its datasets if they are splits of one, and otherwise a digest of theirs."""
        ids = list(dict.fromkeys(leaf.dataset._stored.reader.manifest.id for leaf in self._nest.leaves))
        return ids[0] if len(ids) == 1 else fingerprint(ids)

    @property
    def transform(self) -> Transform | None:
        """The first dataset's. Setting it sets that of each."""
        return self._nest.leaves[0].dataset.transform

    @transform.setter
    def transform(self, transform: Transform | None) -> None:
        for leaf in self._nest.leaves:
            leaf.dataset.transform = transform

    @property
    def target_transform(self) -> Transform | None:
        """As `transform`. It is given the united ids."""
        return self._nest.leaves[0].dataset.target_transform

    @target_transform.setter
    def target_transform(self, transform: Transform | None) -> None:
        for leaf in self._nest.leaves:
            leaf.dataset.target_transform = transform

    @cached_property
    def targets(self) -> Any:
        """As for a `ShardDataset`, with the united ids."""
        each = [leaf.catalogue.label.targets(leaf.dataset._stored) for leaf in self._nest.leaves]
        targets = np.concatenate([np.asarray(own) for own in each if len(own)] or [np.empty(0)])[self._rows()]
        return targets.tolist() if isinstance(each[0], list) else targets

    def _read_table(self) -> "pa.Table":
        import pyarrow as pa  # late, as it is slow to import

        each = [read_table(leaf.dataset._stored) for leaf in self._nest.leaves]
        return rows_at(pa.concat_tables(each, promote_options="permissive"), self._rows())

    def _splits(self) -> list[StoredSplit]:
        return [leaf.dataset._stored for leaf in self._nest.leaves]

    def _rows(self) -> Any:
        """Where each sample stands when the leaves are laid end to end, whole."""
        starts = np.cumsum([0, *(len(leaf.dataset) for leaf in self._nest.leaves)])
        places = self._nest.locate(np.arange(len(self)))
        return starts[places.leaves] + places.indices

    def __copy__(self) -> "Mix":
        """With copies of its datasets, so that it can be given another transform by itself."""
        copied = object.__new__(type(self))
        vars(copied).update(self.__getstate__(), datasets=list(map(_copied, self.datasets)))
        return copied

    def __repr__(self) -> str:
        weights = "" if self.weights is None else f", weights={list(map(float, self.weights))}"
        return f"Mix({self.datasets!r}{weights})"

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in super().__getstate__().items() if name not in ("targets", "_nest")
        }


def _copied(dataset: Any) -> Any:
    copied = copy.copy(dataset)
    if type(dataset) is Subset:
        copied.dataset = _copied(dataset.dataset)
    elif type(dataset) is ConcatDataset:
        copied.datasets = list(map(_copied, dataset.datasets))
    return copied
