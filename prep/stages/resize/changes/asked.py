"""The changes that the user asks for."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pyarrow as pa

from prep.format import Schema
from prep.format.remote import absolute
from prep.options.changes import read_renames
from prep.options.resize import ResizeOptions
from prep.stages.resize.precedent import last_resize
from prep.text import without_secrets
from prep.workspace import Record, Workspace
from prep.workspace.schema import CORRECTION

Corrections = Mapping[str, list[str]]
"""By path, what the `label` lines of `--overrides` say."""

RECORDED = ("changes", "source_fields", "has_corrections")


@dataclass(frozen=True)
class Asked:
    renames: dict[str, str] = field(default_factory=dict)
    classes: dict[str, list[str]] = field(default_factory=dict)
    """The names by id, for each field of another dataset. Those of a file are under ""."""
    classes_from: str | None = None
    where: list[str] = field(default_factory=list)
    limit: int | None = None
    limit_per_class: int | None = None
    seed: int = 0
    waits_for_sizes: bool = False
    """Whether `--min-size` has a say in which rows the limits choose from."""
    mask_ids: str | None = None
    """The table as shard is to apply it, which is settled once the masks have been decoded."""

    @classmethod
    def of(cls, record: Record | None) -> "Asked":
        return cls(**record.details.get("changes", {})) if record else cls()

    @property
    def class_names(self) -> frozenset[str]:
        """Those that the options speak of."""
        return frozenset(self.renames).union(*self.classes.values())

    @property
    def limits(self) -> bool:
        return bool(self.limit or self.limit_per_class)


@dataclass(frozen=True)
class Changes:
    asked: Asked = field(default_factory=Asked)
    corrections: Corrections = field(default_factory=dict)
    last: Record | None = None

    def __bool__(self) -> bool:
        return bool(self.corrections) or self.asked != Asked()

    @property
    def are_new(self) -> bool:
        return replace(self.asked, mask_ids=None) != replace(Asked.of(self.last), mask_ids=None)

    def recorded(self, source: Schema, table: pa.Table) -> dict[str, Any]:
        """For the record's details. Its settings are published, and a condition may name a patient."""
        values = asdict(self.asked), source.to_json(), CORRECTION in table.column_names
        return dict(zip(RECORDED, values, strict=True)) if self else {}


def changes_for(
    workspace: Workspace, options: ResizeOptions, corrections: Corrections | None = None
) -> Changes:
    """With no `corrections` given, the last ones stand."""
    last = last_resize(workspace)
    origin = without_secrets(absolute(options.classes)) if options.classes else None
    classes = {}
    if options.classes:
        from prep.stages.resize.changes.classes import read_classes  # late, as few runs need it

        before = Asked.of(last)
        classes = read_classes(workspace, options, before.classes if before.classes_from == origin else {})
    limits = bool(options.limit or options.limit_per_class)
    asked = Asked(
        read_renames(options.rename_class),
        classes,
        origin,
        list(map(str, options.where)),
        options.limit,
        options.limit_per_class,
        options.seed if limits else 0,
        limits and options.min_size > 0,
    )
    return Changes(asked, last_corrections(workspace, last) if corrections is None else corrections, last)


def last_corrections(workspace: Workspace, record: Record | None) -> dict[str, list[str]]:
    if record is None or not record.details.get("has_corrections"):
        return {}
    rows = workspace.table(record, ["path", CORRECTION]).drop_null()
    return dict(zip(rows["path"].to_pylist(), rows[CORRECTION].to_pylist(), strict=True))
