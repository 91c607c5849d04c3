"""What a dry run reports: first what is certain, then what is estimated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prep.wording import byte_size, counted, some, typed_layout

_MOST_CLASSES = 8
_MOST_FILES = 5


@dataclass(frozen=True)
class Example:
    """How one path was understood."""

    path: str
    split: str | None
    labels: list[str]


@dataclass(frozen=True)
class JoinCounts:
    rows_matched: int
    rows_without_file: int
    images_without_row: int
    """These are filtered."""
    images_not_covered: int
    """In splits that no table covers; these stay."""

    def line(self) -> str:
        uncovered = f", {self.images_not_covered:,} in splits that no table covers"
        return (
            f"  label join: {counted(self.rows_matched, 'row')} matched, {self.rows_without_file:,} without "
            f"a file; {counted(self.images_without_row, 'image')} without a row"
            + (uncovered if self.images_not_covered else "")
        )


@dataclass(frozen=True)
class Found:
    """What the listing shows. The counts below `left_out` are of the images that are not left out."""

    images: int
    left_out: dict[str, int]
    """Input images that a rule filters, by reason."""
    bytes: int
    layout: str
    templates: list[str]
    examples: list[Example]
    given_splits: dict[str, int]
    classes: dict[str, int]
    unlabelled: int
    masks: int
    captions: int
    boxes: int
    """Images with objects."""
    targets: dict[str, int]
    """The images that have each field of `--field` and `--pair`."""
    columns: list[str]
    join: JoinCounts | None
    skipped: dict[str, int]
    """Files that are not input images, by kind."""

    def lines(self) -> Iterator[str]:
        taken = self.images - sum(self.left_out.values())
        of_all = f" of {self.images:,}" if self.left_out else ""
        yield f"found: {counted(taken, 'image')}{of_all} to take ({byte_size(self.bytes)})"
        yield f"  layout: {self.layout}"
        if self.templates:
            yield f"  read as {typed_layout(self.templates)}"
        for example in self.examples:
            label = f"label {some(example.labels)}" if example.labels else "no label"
            yield f"    {example.path}: {f'split {example.split}, ' if example.split else ''}{label}"
        yield f"  given splits: {_named(self.given_splits) or 'none'}"
        if self.classes:
            unlabelled = f"; {counted(self.unlabelled, 'image')} unlabelled" if self.unlabelled else ""
            yield f"  {counted(len(self.classes), 'class', 'classes')}: {_extremes(self.classes)}{unlabelled}"
        if self.join:
            yield self.join.line()
        annotated = {"with a mask": self.masks, "with a caption": self.captions, "with boxes": self.boxes}
        annotated |= {f"with {name}": count for name, count in self.targets.items()}
        if any(annotated.values()):
            yield f"  annotations: {_counts(annotated)}"
        if self.columns:
            yield f"  other columns: {some(self.columns, 30)}"
        for reason, count in self.left_out.items():
            yield f"  left out: {count:,} ({reason})"
        if self.skipped:
            yield f"  not input images: {_counts(self.skipped)}"


@dataclass(frozen=True)
class Sampled:
    known: int
    """Images that WORK has an outcome for, which cost nothing more."""
    to_read: int
    files: int
    """Those of `to_read` that the dry run tried."""
    rejects: dict[str, str]
    """Of the files tried: the reason, by path."""
    unfinished: list[str]
    """Files that took longer than a dry run waits."""
    expected_rejects: int
    """In the whole source, as is `expected_too_small`."""
    expected_too_small: int

    def lines(self) -> Iterator[str]:
        if not self.to_read:
            yield f"sample: none, as WORK knows all {counted(self.known, 'image')}"
        else:
            known = f" (WORK knows {self.known:,} more)" if self.known else ""
            yield (
                f"sample: tried {self.files:,} of {counted(self.to_read, 'file')}{known}, and rejected "
                f"{len(self.rejects):,}"
            )
        shown = [*self.rejects.items(), *((path, "not finished in time") for path in self.unfinished)]
        for path, reason in shown[:_MOST_FILES]:
            yield f"    {path}: {reason}"
        if len(shown) > _MOST_FILES:
            yield f"    and {len(shown) - _MOST_FILES:,} more, which --json lists"
        if self.expected_rejects or self.expected_too_small:
            lost = {"rejected": self.expected_rejects, "under --min-size": self.expected_too_small}
            yield f"  expect in all: {'' if self.files == self.to_read else 'about '}{_counts(lost)}"


@dataclass(frozen=True)
class Groups:
    """A split by the declared groups alone; the copies and variants that dedupe finds will change it."""

    by: list[str]
    groups: int
    largest: int
    samples: dict[str, int]
    withheld: int

    def lines(self) -> Iterator[str]:
        if self.by:
            yield (
                f"groups: {self.groups:,} by {' and '.join(self.by)}; the largest has "
                f"{counted(self.largest, 'image')}"
            )
        else:
            yield "groups: none declared, so only copies and variants are kept together"
        withheld = f"; {self.withheld:,} withheld as leaks" if self.withheld else ""
        yield f"  splits, before dedupe has its say: {_named(self.samples)}{withheld}"


@dataclass(frozen=True)
class Time:
    seconds: float
    basis: str
    """What was measured, and what is left out."""


@dataclass(frozen=True)
class Disk:
    path: str
    bytes: int
    """For WORK, what the run adds to it; for OUT, the whole dataset."""
    free: int | None
    """None for a URL."""
    temporary: int = 0
    """Needed besides, until resize ends, for compressed tars."""
    replaces: int = 0
    """The size of the dataset in OUT, which is removed once the new one is whole."""

    def line(self, name: str) -> str:
        notes = [
            f", and {byte_size(self.temporary)} of unpacked tar until resize ends" * bool(self.temporary),
            f", in place of {byte_size(self.replaces)}" * bool(self.replaces),
            "" if self.free is None else f"; {byte_size(self.free)} free",
        ]
        return f"  {name:<6}  {byte_size(self.bytes)} in {self.path}{''.join(notes)}"


@dataclass(frozen=True)
class DryRunSummary:
    """`time` and `disk` are empty when the sample gives nothing to go by."""

    found: Found
    sample: Sampled
    groups: Groups | None
    """Of `prep run`, unless its split is expected to stop."""
    time: dict[str, Time]
    """By stage."""
    disk: dict[str, Disk]
    """`work`, and for `prep run` also `out`."""
    warnings: list[str]
    """Why the real run is likely to stop."""
    dry_run: bool = True

    def lines(self) -> Iterator[str]:
        yield from self.found.lines()
        yield from self.sample.lines()
        if self.groups:
            yield from self.groups.lines()
        if self.time:
            total = sum(time.seconds for time in self.time.values())
            is_floor = self.sample.unfinished or "dedupe" in self.time
            yield f"time: {'at least' if is_floor else 'about'} {_duration(total)}"
            yield from (f"  {name:<7} {_duration(t.seconds):<7} {t.basis}" for name, t in self.time.items())
        if self.disk:
            yield f"disk: about {byte_size(sum(disk.bytes for disk in self.disk.values()))}"
            yield from (disk.line(name.upper()) for name, disk in self.disk.items())
        yield from (f"Warning: {warning}" for warning in self.warnings)
        yield "This was a dry run, and changed nothing."


def _duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.{int(seconds < 10 * length)}f} {unit}"
    return f"{seconds:.{int(seconds < 10)}f} s"


def _named(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)


def _extremes(classes: Mapping[str, int]) -> str:
    """Every class, or else the largest and the smallest."""
    ranked = sorted(classes.items(), key=lambda item: -item[1])
    shown = [f"{name} ({count:,})" for name, count in ranked]
    half = _MOST_CLASSES // 2
    return ", ".join(shown if len(shown) <= _MOST_CLASSES + 2 else [*shown[:half], "...", *shown[-half:]])
