"""The options of `prep run`: its own, and those of the four stages from flags or a recipe file."""

import difflib
import logging
import os
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from prep.errors import PrepError, UsageError
from prep.options.base import AnyPath, Declared, Flag, Options, declared
from prep.options.dedupe import DedupeOptions
from prep.options.resize import ResizeOptions
from prep.options.shard import ShardOptions
from prep.options.split import SplitOptions

# Task slices belong to single stages, and a label table is split by `prep split` alone.
_NOT_IN_A_RUN: dict[type[Options], tuple[str, ...]] = {
    ResizeOptions: ("task", "commit_only"),
    DedupeOptions: (),
    SplitOptions: ("out", "label_col", "path_col", "encoding", "no_dedupe", "escape_formulas"),
    ShardOptions: ("task", "commit_only"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RunOptions(Options):
    r"""Make the dataset OUT from the images in SRC.

    Runs resize, dedupe, split and shard, takes their options, and writes report.html in the workspace.
    SRC is a folder, a zip, a tar or the URL of one, and is never written to. Run it again after an
    interruption or a change to SRC, and it does only what is missing.

    Examples:
      prep run photos/ data/ --dry-run
      prep run photos/ data/
      prep run photos/ data/ --labels train.csv --label-col target --group-by patient_id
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
    config: Annotated[AnyPath | None, Flag("A TOML file of options. Flags override it.", "FILE")] = None


@dataclass(frozen=True)
class Stages:
    resize: ResizeOptions
    dedupe: DedupeOptions
    split: SplitOptions
    shard: ShardOptions


def stage_fields() -> list[Declared]:
    """The stages' options that `prep run` takes. One that two stages share, such as `seed`, sets both."""
    fields: dict[str, Declared] = {}
    for stage in _NOT_IN_A_RUN:
        for field in _fields(stage):
            fields.setdefault(field.name, field)
    return list(fields.values())


def stage_options(run: RunOptions, given: Mapping[str, Any]) -> Stages:
    """Each stage's options, all checked before any stage starts."""
    _check_known(given, "`prep.run`")
    values = {**(_read_recipe(Path(run.config), given) if run.config else {}), **given}
    if run.work is None and "://" in os.fspath(run.out):
        raise UsageError("OUT is a URL, and the workspace must be a folder: name one with --work.")
    work = run.work or os.path.abspath(run.out) + ".work"

    def of(stage: type[Options]) -> dict[str, Any]:
        return {field.name: values[field.name] for field in _fields(stage) if field.name in values}

    return Stages(
        ResizeOptions(run.source, work, **of(ResizeOptions)),
        DedupeOptions(work, **of(DedupeOptions)),
        SplitOptions(work, **of(SplitOptions)),
        ShardOptions(work, run.out, **of(ShardOptions)),
    )


def _fields(stage: type[Options]) -> list[Declared]:
    return [
        field for field in declared(stage) if not field.positional and field.name not in _NOT_IN_A_RUN[stage]
    ]


def _read_recipe(path: Path, overridden: Collection[str]) -> dict[str, Any]:
    try:
        recipe = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PrepError(f"Cannot read the recipe {path} ({error.strerror}); check --config.") from None
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8 ({error}); mend it.") from None
    values = {key.replace("-", "_"): value for key, value in recipe.items()}
    if not values:
        log.warning("The recipe %s sets no option.", path)
    _check_known(values, str(path))
    for field in stage_fields():
        if field.name in values and field.name not in overridden:
            _check_value(field, values[field.name], path)
            if sum(key.replace("-", "_") == field.name for key in recipe) > 1:
                log.warning("%s sets %s twice, with - and with _; the last holds.", path, field.spelling)
    return values


def _check_value(field: Declared, value: object, recipe: Path) -> None:
    try:
        field.checked(value)
    except UsageError as error:
        raise UsageError(f"In {recipe}, {error}") from None
    if isinstance(value, bool) and field.kind is not bool:
        log.warning(
            "In %s, %s takes a value, so %s counts as %d.", recipe, field.spelling, str(value).lower(), value
        )


def _check_known(values: Mapping[str, Any], where: str) -> None:
    known = [field.name for field in stage_fields()]
    for name in values:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"did you mean {close[0]!r}?" if close else "`prep run --help` lists the options."
            if name in (own.name for own in declared(RunOptions)):
                remedy = "give that in the command."
            elif isinstance(values[name], dict):
                remedy = "write the options at the top of the file, with no [section]."
            raise UsageError(f"{where} has no use for {name!r}; {remedy}")
