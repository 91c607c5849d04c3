"""What the writers of all containers are given."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from prep.format.index import NO_FOLD, UNLABELLED

Offsets = dict[str, int]
"""Where in its shard each member of one sample begins."""


@dataclass(frozen=True)
class Layout:
    """What all shards of a dataset have in common; `Manifest` explains the fields."""

    container: str
    members: dict[str, str]
    classes: tuple[str, ...]
    multi_label: bool = False
    folds: int = 0


@dataclass(frozen=True)
class Sample:
    key: str
    members: Mapping[str, bytes]
    """By the names in `Layout.members`."""
    labels: Sequence[int] | None
    """Class ids: exactly one unless the dataset is multi-label; None when unlabelled."""
    width: int
    height: int
    fold: int = NO_FOLD

    @property
    def class_id(self) -> int:
        return self.labels[0] if self.labels else UNLABELLED

    def files(self, layout: Layout) -> Iterator[tuple[str, bytes, bytes]]:
        """The member, WebDataset name and content of each of its files."""
        for member, extension in layout.members.items():
            if member in self.members:
                yield member, f"{self.key}.{extension}".encode(), self.members[member]
        if not layout.multi_label:  # readers take `.cls` for a single integer
            yield "class", f"{self.key}.cls".encode(), b"%d" % self.class_id
