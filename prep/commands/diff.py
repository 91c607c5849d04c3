"""`prep diff`: what tells one dataset from another."""

from collections.abc import Iterator
from dataclasses import dataclass

from prep.format.changes import KINDS, ClassIds, Version, compare, in_words
from prep.format.manifest import open_dataset
from prep.options.base import takes
from prep.options.diff import DiffOptions
from prep.text import without_secrets

_MOST_SHOWN = 10


@dataclass(frozen=True)
class DiffSummary:
    """The lists hold paths in the source, in order. `prep.format.changes.compare` says what each means."""

    old: str
    new: str
    added: list[str]
    removed: list[str]
    relabelled: list[str]
    moved: list[str]
    changed: list[str]
    class_ids: ClassIds

    def lines(self) -> Iterator[str]:
        paths: dict[str, list[str]] = {kind: getattr(self, kind) for kind in KINDS}
        counts, *classes = in_words({kind: len(own) for kind, own in paths.items()}, self.class_ids)
        yield f"diff: from {self.old} to {self.new}, {counts}"
        yield from (f"  {line}" for line in classes)
        for kind, own in paths.items():
            yield from (f"  {kind:<10}  {path}" for path in own[:_MOST_SHOWN])
            if len(own) > _MOST_SHOWN:
                yield f"  {kind:<10}  ... and {len(own) - _MOST_SHOWN:,} more, which --json lists"


@takes(DiffOptions)
def diff(options: DiffOptions) -> DiffSummary:
    """List the samples that differ between the datasets `old` and `new`, as `prep diff` does."""
    changes = compare(Version(*open_dataset(options.old)), Version(*open_dataset(options.new)))
    old, new = (without_secrets(str(place)) for place in (options.old, options.new))
    paths = {kind: changes.paths(kind) for kind in KINDS}
    return DiffSummary(old, new, **paths, class_ids=changes.class_ids())
