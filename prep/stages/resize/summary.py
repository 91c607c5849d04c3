"""What `prep resize` reports."""

from collections.abc import Iterator
from dataclasses import dataclass

from prep.fields.choice.window import spelled
from prep.options.base import StageSummary
from prep.wording import byte_size, counted, some, typed_layout

_MASK_FORMS = {
    "index": "the indices of the palette",
    "grey": "their grey levels as ids",
    "colour": "RGB colours",
}


@dataclass(frozen=True)
class ResizeSummary(StageSummary):
    images: int
    """Input images: `kept`, `rejected` and `filtered` add up to this."""
    kept: int
    rejected: int
    filtered: int
    unchosen: int
    """Those of the filtered that `--where` or a limit left out."""
    corrected: int
    """Images that `--overrides` gives a label."""
    decoded: int
    """Files decoded by this run; the rest were known."""
    earlier: int
    """Images that `--append` keeps although the source does not have them."""
    warnings: int
    unlabelled: int
    layout: list[str]
    """The templates that the paths were read by, typed or guessed."""
    classes: list[str]
    given_splits: dict[str, int]
    captioned: int
    text_kind: str | None
    """Whether those texts are each a `caption`, or `boxes`."""
    masked: int
    with_objects: int
    """Images that have any."""
    objects: int
    object_classes: list[str]
    targets: dict[str, str]
    """In words, what each number, further class and paired image holds."""
    columns: list[str]
    """The other columns that go to `KEY.json`."""
    private_columns: list[str]
    """Those that stay in the workspace."""
    skipped: dict[str, int]
    """Files that are not input images, by kind."""
    original_bytes: int
    stored_bytes: int
    window: tuple[float, float] | None
    """The one that was chosen for the 16-bit and float images; None if there are none, or it was given."""
    on_black: int
    """Transparent images that white would have hidden."""
    mask_form: str | None
    """What the masks were brought to: `index`, `grey` or `colour`. None if all are as they were saved."""

    def lines(self) -> Iterator[str]:
        yield (
            f"resize: {counted(self.images, 'image')}: {self.kept:,} kept, {self.rejected:,} rejected, "
            f"{self.filtered:,} filtered"
        )
        if self.unchosen:
            yield f"  {self.unchosen:,} of those filtered were not chosen by --where or a limit"
        yield (
            f"  {byte_size(self.original_bytes)} became {byte_size(self.stored_bytes)}; "
            f"{counted(self.decoded, 'file')} decoded in this run"
        )
        if self.earlier:
            yield f"  {self.earlier:,} of them are not in SRC, and stay because of --append"
        if self.layout:
            yield f"  read as {typed_layout(self.layout)}"
        if self.classes:
            yield f"  {counted(len(self.classes), 'class', 'classes')}: {some(self.classes, 6)}"
        yield (
            f"  {self.kept - self.unlabelled:,} with a label, {self.captioned:,} with "
            f"{'boxes' if self.text_kind == 'boxes' else 'a caption'}, {self.masked:,} with a mask"
        )
        if self.corrected:
            yield f"  {counted(self.corrected, 'label')} corrected by --overrides"
        if self.object_classes:
            yield (
                f"  {counted(self.objects, 'object')} in {counted(self.with_objects, 'image')}, and "
                f"{self.kept - self.with_objects:,} with none; "
                f"{counted(len(self.object_classes), 'class', 'classes')}: {some(self.object_classes, 6)}"
            )
        yield from (f"  {name}: {said}" for name, said in self.targets.items())
        if self.window:
            yield f"  deep images share the window {spelled(self.window)}; --window sets another"
        if self.on_black:
            yield f"  {counted(self.on_black, 'image')} laid on black, as white would hide what they show"
        if self.mask_form:
            yield f"  masks were brought to one form, and hold {_MASK_FORMS[self.mask_form]}"
        if self.given_splits:
            yield "  given splits: " + ", ".join(
                f"{name} {count:,}" for name, count in self.given_splits.items()
            )
        if self.columns:
            yield f"  published columns: {some(self.columns, 30)}"
        if self.private_columns:
            yield f"  not published, unless --keep-cols names them: {some(self.private_columns, 30)}"
        if self.skipped:
            yield "  not input images: " + ", ".join(
                f"{count:,} {kind}" for kind, count in self.skipped.items()
            )
