"""`prep audit`: measure the leaks between the splits that a source already has.

`prep.commands.contamination` says what counts as one.
"""

import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, highest, numbered, split_codes, splits_in
from prep.commands.contamination import contaminators
from prep.commands.report import leave_report, remember_audit
from prep.errors import UsageError
from prep.format import Manifest, Schema, ShardError, read_manifest
from prep.options.audit import AuditOptions
from prep.options.base import AnyPath, takes
from prep.options.dedupe import DedupeOptions
from prep.options.resize import ResizeOptions
from prep.sources.scan import Facts
from prep.spill import cells_at
from prep.splits import SPLITS
from prep.stages.dedupe.stage import run_dedupe
from prep.stages.resize.stage import check_outside_sources, run_resize
from prep.stages.split.groups.ids import Grouping, Ids, declared_ids
from prep.stages.split.groups.suspects import refuse_undeclared
from prep.stages.split.model import TRAIN, VAL, Samples, Settings
from prep.stages.split.rows import given_splits, read_samples
from prep.stages.split.settings import with_source_groups
from prep.wording import counted
from prep.workspace import Workspace, joined_rows
from prep.workspace.schema import KEPT

_EXAMPLES = 3
_MOST_IDS = 10


@dataclass(frozen=True)
class Cause:
    """One way in which a split is contaminated. A sample may be so in several."""

    cause: str
    """`copy`, `variant`, `shared NAME` for a declared id, or `chain` if only several links together do it."""
    samples: int
    examples: list[tuple[str, str]]
    """Paths: a contaminated sample, and one that contaminates it."""


@dataclass(frozen=True)
class HeldOut:
    """The findings for one held-out split."""

    samples: int
    contaminated: int
    share: float
    causes: list[Cause]
    repeats: int
    """Samples that are copies of another in the same split. They are no leak."""
    for_prediction: bool
    """A test split without the annotations of train. Its overlaps are leaks like any other."""


@dataclass(frozen=True)
class SpanningIds:
    """The declared ids of one kind that are found in several splits."""

    kind: str
    ids: int
    spanning: int
    largest: dict[str, dict[str, int]]
    """The largest of them, with their samples in each split."""
    examples: list[str]
    """The path of an image of each. The summary prints these, since an id may be a person's name."""


@dataclass(frozen=True)
class AuditSummary:
    leaking: bool
    train: int
    held_out: dict[str, HeldOut]
    groups: list[SpanningIds]
    report: str | None = None
    """The page written in `work`, if that was given."""

    def lines(self) -> Iterator[str]:
        total = counted(self.train + sum(split.samples for split in self.held_out.values()), "image")
        yield f"audit: {total}, {'the splits leak' if self.leaking else 'no leaks'}"
        for name, split in self.held_out.items():
            yield f"  {name}: {split.contaminated:,} of {split.samples:,} contaminated ({split.share:.1%})"
            for cause in split.causes:
                ours, theirs = cause.examples[0]
                share = cause.samples / split.samples
                yield f"    {cause.cause}: {cause.samples:,} ({share:.1%}), such as {ours} and {theirs}"
            if split.repeats:
                yield f"    copies within {name}, which are no leak: {split.repeats:,}"
        for kind in self.groups:
            yield f"  {kind.kind}: {kind.spanning:,} of {counted(kind.ids, 'id')} in more than one split"
            for path, counts in zip(kind.examples, kind.largest.values(), strict=True):
                yield f"    that of {path}: " + ", ".join(f"{n:,} {split}" for split, n in counts.items())
        if self.leaking:
            yield "`prep run` mends the splits, or with --resplit replaces them."
        if self.report:
            yield f"Open {self.report} to see the images."


@takes(AuditOptions)
def audit(options: AuditOptions) -> AuditSummary:
    """Find the leaks between the given splits of `source`, as `prep audit` does."""

    def check(listed: pa.Table, _: Schema, facts: Facts) -> None:
        _require_splits(listed, options.source)
        wanted, splits = as_mask(pc.equal(listed["status"], KEPT)), listed["given_split"]
        ids = declared_ids(listed, options, wanted)
        if not facts.group_column:
            sides = np.maximum(split_codes(splits, splits_in(splits)), TRAIN) + 1
            refuse_undeclared(listed, options, ids, np.where(wanted, sides, -1))

    scratch = nullcontext(options.work) if options.work else tempfile.TemporaryDirectory(prefix="prep-audit-")
    with scratch as work:
        shared = {field.name for field in dataclasses.fields(ResizeOptions)} - {"work"}
        reading = ResizeOptions(work=work, **{k: v for k, v in vars(options).items() if k in shared})
        check_outside_sources(work, reading)
        workspace = Workspace.create(work)
        if workspace.last("split"):
            raise UsageError(
                f"{work} holds a split dataset, which an audit would disturb; give another --work."
            )
        ours = _our_manifest(options.source)
        run_resize(_as_stored(reading, ours) if ours else reading, check, "audit")
        matching = DedupeOptions(work, drop="none", tie=options.tie, workers=options.workers)
        with workspace.locked():
            run_dedupe(workspace, matching, {}, thinned=ours is not None and _was_mended(ours))
        rows = joined_rows(workspace, "dedupe")
        _require_splits(rows, options.source)
        summary = examine(
            rows, workspace.schema(), with_source_groups(Settings.of_groups(options), workspace)
        )
        if not options.work:
            return summary
        remember_audit(workspace, options)
        return dataclasses.replace(summary, report=leave_report(work))


def _our_manifest(source: AnyPath) -> Manifest | None:
    try:
        return read_manifest(source)
    except ShardError:
        return None


def _as_stored(reading: ResizeOptions, dataset: Manifest) -> ResizeOptions:
    """A dataset of ours is compared in the very pixels that its own dedupe saw."""
    return dataclasses.replace(reading, size=0, encode=dataset.schema["image"].extension)  # type: ignore[arg-type]


def _was_mended(dataset: Manifest) -> bool:
    """Whether no cluster of variants was left to span two splits."""
    dedupe, split = (dataset.settings.get(stage) or {} for stage in ("dedupe", "split"))
    is_tied = dedupe.get("tie") == "variants" and not dedupe.get("hash")
    return is_tied and bool(split) and split.get("on_leak") != "keep"


def _require_splits(rows: pa.Table, source: AnyPath) -> None:
    given = pc.unique(rows["given_split"].filter(pc.equal(rows["status"], KEPT)).fill_null(SPLITS[TRAIN]))
    if len(given) < 2:
        raise UsageError(
            f"{source} does not have two splits to compare; give train, val or test folders, a label table "
            "with a split column, or --val or --test."
        )


def examine(rows: pa.Table, schema: Schema, grouping: Grouping) -> AuditSummary:
    """Audit resize's table joined with dedupe's."""
    settings = Settings.of_groups(grouping, splits_in(rows["given_split"]))
    samples = read_samples(rows, schema, settings)
    _, to_predict = given_splits(rows, schema, samples.active, settings)
    splits = np.where(samples.kept, np.maximum(samples.given, TRAIN), -1)
    held_out = {
        name: _held_out(rows, samples, splits, i, to_predict)
        for i, name in enumerate(settings.splits)
        if i >= VAL and (splits == i).any()
    }
    return AuditSummary(
        leaking=any(split.contaminated for split in held_out.values()),
        train=int((splits == TRAIN).sum()),
        held_out=held_out,
        groups=[_spanning(ids, splits, settings.splits, rows["path"]) for ids in samples.ids],
    )


def _held_out(rows: pa.Table, samples: Samples, splits: Ints, split: int, to_predict: Mask) -> HeldOut:
    inside, pictures = splits == split, numbered(rows["picture"])[0]
    found = contaminators(samples, pictures, splits, split)
    causes = []
    for cause, source in found.items():
        if len(hit := np.flatnonzero(source >= 0)):
            ours, theirs = (cells_at(rows["path"], at[:_EXAMPLES]).to_pylist() for at in (hit, source[hit]))
            causes.append(Cause(cause, len(hit), list(zip(ours, theirs, strict=True))))
    total = int(inside.sum())
    contaminated = int(np.any([source >= 0 for source in found.values()], axis=0).sum())
    copied = pictures[inside & (pictures >= 0)]
    repeats = len(copied) - len(np.unique(copied))
    return HeldOut(total, contaminated, contaminated / total, causes, repeats, bool(to_predict[inside].any()))


def _spanning(ids: Ids, splits: Ints, names: Sequence[str], paths: pa.ChunkedArray) -> SpanningIds:
    codes, values = ids.codes, ids.spellings
    counts = np.zeros((len(values), len(names)), np.int64)
    known = (codes >= 0) & (splits >= 0)
    np.add.at(counts, (codes[known], splits[np.nonzero(known)[1]]), 1)
    spanning = np.flatnonzero((counts > 0).sum(axis=1) > 1)
    largest = spanning[np.argsort(-counts[spanning].sum(axis=1), kind="stable")][:_MOST_IDS]
    shown = {
        values[i].as_py(): {name: int(count) for name, count in zip(names, counts[i], strict=True) if count}
        for i in largest
    }
    examples = cells_at(paths, highest(codes[known], np.nonzero(known)[1], len(values))[largest]).to_pylist()
    return SpanningIds(ids.kind, int(counts.any(axis=1).sum()), len(spanning), shown, examples)
