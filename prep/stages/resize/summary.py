"""What `prep resize` reports."""

from collections.abc import Iterator
from dataclasses import dataclass

from prep.wording import byte_size, counted, some


@dataclass(frozen=True)
class ResizeSummary:
    images: int
    """Input images: `kept`, `rejected` and `filtered` add up to this."""
    kept: int
    rejected: int
    filtered: int
    decoded: int
    """Files decoded by this run; the rest were known."""
    warnings: int
    unlabelled: int
    classes: list[str]
    given_splits: dict[str, int]
    columns: list[str]
    """The other columns that go to `KEY.json`."""
    skipped: dict[str, int]
    """Files that are not input images, by kind."""
    original_bytes: int
    stored_bytes: int

    def lines(self) -> Iterator[str]:
        yield (
            f"resize: {counted(self.images, 'image')}: {self.kept:,} kept, {self.rejected:,} rejected, "
            f"{self.filtered:,} filtered"
        )
        yield (
            f"  {byte_size(self.original_bytes)} became {byte_size(self.stored_bytes)}; "
            f"{counted(self.decoded, 'file')} decoded in this run"
        )
        if self.classes:
            unlabelled = f"; {counted(self.unlabelled, 'image')} unlabelled" if self.unlabelled else ""
            yield f"  {counted(len(self.classes), 'class', 'classes')}: {some(self.classes, 6)}{unlabelled}"
        else:
            yield "  no class labels"
        if self.given_splits:
            yield "  given splits: " + ", ".join(
                f"{name} {count:,}" for name, count in self.given_splits.items()
            )
        if self.columns:
            yield f"  other columns: {some(self.columns, 30)}"
        if self.skipped:
            yield "  not input images: " + ", ".join(
                f"{count:,} {kind}" for kind, count in self.skipped.items()
            )
