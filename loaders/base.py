"""What makes a `ShardDataset` give its samples. `Subset`s, mixes and the loader build on this."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any, SupportsIndex

import numpy as np
from torch.utils.data import Dataset, get_worker_info

from loaders.fields import Catalogue, Fields, names_in
from loaders.fields.assembler import Assembler
from loaders.fields.base import LABEL, Unlabelled, unlabelled_error
from loaders.order.hashing import Integers
from loaders.order.seeding import draw_seed
from loaders.pixels.pipeline import Transform
from loaders.pixels.recognise import is_built_in
from loaders.read.reader import Fetched
from loaders.read.stored import StoredSplit
from prep.format import TRAIN, VAL

IN_HAND: ContextVar[Mapping[StoredSplit | None, Fetched] | None] = ContextVar("IN_HAND", default=None)
"""While a `ShardLoader` calls the user's own `__getitem__`: the bytes that came with its step, by split."""


class StoredDataset(Dataset[Any]):
    """The samples of a stored split, as these fields and with these transforms."""

    split: str
    fields: Fields
    transform: Transform | None
    target_transform: Transform | None
    unlabelled: Unlabelled
    _stored: StoredSplit
    _catalogue: Catalogue

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: SupportsIndex) -> Any:
        return self._sample(index, self._catalogue)

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """What a stock `DataLoader` calls for a batch."""
        samples = [self[index] for index in indices]
        if self._needs_labels:
            self._check_labelled(np.asarray(indices, np.int64))
        return samples

    def _sample(self, index: SupportsIndex, catalogue: Catalogue, shown: int | None = None) -> Any:
        """A mix gives its own catalogue, and the index to show."""
        self._stored.reader.check_index()
        in_hand, transform = IN_HAND.get(), self.transform
        record = self._stored.record(index, (in_hand or {}).get(self._stored, {}), shown)
        if self._needs_labels and (in_hand or get_worker_info()):  # also through a wrapper
            self._check_labelled(np.array([index], np.int64))
        if is_built_in(transform):
            return self._assembler(catalogue).sample(record, transform.next_seed())
        # Outside ShardLoader a Compose runs as given, so it draws just what it would with ImageFolder.
        assembler = self._assembler(catalogue, as_given=True)
        if transform is not None and assembler.followers:
            return self._assembler(catalogue).sample(record, draw_seed())
        return assembler.sample(record, None)

    def _assembler(self, catalogue: Catalogue, **options: bool) -> Assembler:
        return Assembler(catalogue.pick(self.fields), self.transform, self.target_transform, **options)

    @property
    def _gives_labels(self) -> bool:
        """Whether a sample without a label would get a -1 that nobody has asked for."""
        return self.unlabelled is None and LABEL in names_in(self.fields)

    @cached_property
    def _needs_labels(self) -> bool:
        """Not without labels, nor in a split that has no label at all and is only predicted on."""
        if not self._gives_labels or not self._catalogue.label.is_given:
            return False
        missing = self._catalogue.label.missing(self._stored)
        return bool(missing.any() and (self.split in (TRAIN, VAL) or not missing.all()))

    def _check_labelled(self, indices: Integers | None) -> None:
        missing = partial(self._catalogue.label.missing, self._stored)
        if self._needs_labels and missing(slice(None) if indices is None else indices).any():
            raise unlabelled_error(f"{missing().sum():,} of the samples in {self._stored}")
