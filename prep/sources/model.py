"""The input images while they are being described, before they become rows."""

from collections import Counter
from dataclasses import dataclass, field

from prep.errors import PrepError
from prep.sources.entries import Entry
from prep.sources.globs import Places
from prep.sources.names import LegacyNames


@dataclass(slots=True)
class Image:
    """An input image, as far as it is known before decoding."""

    entry: Entry
    split: str | None = None
    label: str | None = None
    labels: list[str] | None = None
    """In place of `label`, for a sample of a multi-label dataset."""
    folder: str = ""
    text: str | None = None
    mask: Entry | None = None
    left_out: str | None = None
    """Why a rule filters it."""
    warning: str | None = None
    doubt: str | None = None
    """Why the run must stop unless a table gives it a split."""


@dataclass
class Gathered:
    names: LegacyNames
    images: list[Image] = field(default_factory=list)
    """Sorted by path."""
    columns: dict[str, dict[str, str]] = field(default_factory=dict)
    """From JSON sidecars: by column, then by path."""
    unread: dict[str, PrepError] = field(default_factory=dict)
    """The columns that could not be decoded, with the error that publishing each would be."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The files that are not input images, by kind."""
    globs: Places = field(default_factory=dict)
    has_boxes: bool = False
    has_pixel_texts: bool = False
    """Whether the texts seem to be annotations in pixels of the originals."""
    boxes_outside: str | None = None
    """An image's text that is not read, since its `labels` tree lies beside SRC."""
    has_class_ids: bool = False
    """Whether the labels are the numbers in WebDataset's `.cls` members."""
    class_order: tuple[str, ...] = ()
    """The classes by id, if the source is a dataset of ours."""
    group_column: str | None = None
    """The column that holds the groups of such a dataset."""

    def included(self) -> list[Image]:
        return [image for image in self.images if image.left_out is None]
