"""The options of `prep run`: its own, and those of the four stages from flags or a recipe file."""

import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, Literal

from prep.errors import UsageError
from prep.options.base import AnyPath, Config, Declared, Flag, Options, declared
from prep.options.dedupe import DedupeOptions
from prep.options.recipe import check_known, read_recipe
from prep.options.resize import ResizeOptions
from prep.options.shard import ShardOptions
from prep.options.split import COLUMNS_OF_A_TABLE, NO_GROUPS, SplitOptions

# Task slices belong to single stages, and a label table is split by `prep split` alone.
_NOT_IN_A_RUN: dict[type[Options], tuple[str, ...]] = {
    ResizeOptions: ("task", "commit_only"),
    DedupeOptions: ("task", "commit_only"),
    SplitOptions: ("out", *COLUMNS_OF_A_TABLE, "no_dedupe", "escape_formulas"),
    ShardOptions: ("task", "commit_only"),
}


@dataclass(frozen=True)
class RunOptions(Options):
    r"""Make the dataset OUT from the images in SRC.

    Runs resize, dedupe, split and shard, takes their options, and writes report.html in the workspace.
    SRC is a folder, a zip, a tar or the URL of one, and is never written to. Run it again after an
    interruption or a change to SRC, and it does only what is missing. The workspace remembers the options:
    one that is left out keeps its last value, and `none` clears it.

    Examples:
      prep run photos/ data/ --dry-run
      prep run photos/ data/
      prep run photos/ data/ --labels train.csv --label-col target --group-by patient_id
      prep run scans/ data/ --layout '{label}/{patient}/*' --group-by patient
      prep run frames/ data/ --group-pattern '(video\d+)_' --format lmdb
      prep run scans/ data/ --config recipes/medical.toml
    """

    source: Annotated[AnyPath, Flag(metavar="SRC")]
    out: Annotated[AnyPath, Flag(metavar="OUT")]
    _: KW_ONLY
    work: Annotated[
        AnyPath | None,
        Flag("The workspace, which keeps the resized images and the splits.  [default: OUT.work]", "DIR"),
    ] = None
    config: Config = None

    @property
    def workspace(self) -> AnyPath:
        if self.work is None and "://" in os.fspath(self.out):
            raise UsageError("OUT is a URL, and the workspace must be a folder: name one with --work.")
        return self.work or os.path.abspath(self.out) + ".work"


@dataclass(frozen=True)
class Stages:
    resize: ResizeOptions
    dedupe: DedupeOptions
    split: SplitOptions
    shard: ShardOptions

    @property
    def aims(self) -> tuple[Literal["publish", "predict"], list[str]]:
        """What resize needs to know of split: its purpose, and what it groups by."""
        split = self.split
        groups = [name for name in (*split.group_by, split.group_pattern) if name not in (None, NO_GROUPS)]
        return "predict" if split.predicts else "publish", list(map(str, groups))


def stage_fields() -> list[Declared]:
    """The stages' options that `prep run` takes. One that two stages share, such as `seed`, sets both."""
    fields: dict[str, Declared] = {}
    for stage in _NOT_IN_A_RUN:
        for field in fields_in_a_run(stage):
            fields.setdefault(field.name, field)
    return list(fields.values())


def fields_in_a_run(stage: type[Options]) -> list[Declared]:
    apart = ("config", *_NOT_IN_A_RUN[stage])
    return [field for field in declared(stage) if not field.positional and field.name not in apart]


def given_by_stage(config: AnyPath | None, given: Mapping[str, Any]) -> dict[type[Options], dict[str, Any]]:
    """What the flags and the recipe say to each stage."""
    fields = {field.name: field for field in stage_fields()}
    check_known(given, fields, "`prep.run`")
    values = {**given, **(read_recipe(config, fields, given) if config else {})}
    return {
        stage: {field.name: values[field.name] for field in fields_in_a_run(stage) if field.name in values}
        for stage in _NOT_IN_A_RUN
    }
