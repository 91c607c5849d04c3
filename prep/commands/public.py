"""The four stages as users call them: with a recipe, and with the options that the workspace remembers."""

import dataclasses
import functools
import inspect
import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, cast

from prep.commands.steps import ask_for_forgotten, command, say_recalled, step
from prep.options.base import AnyPath, Options, StageSummary, declared
from prep.options.recipe import read_recipe
from prep.options.resize import ResizeOptions
from prep.options.run import fields_in_a_run, stage_fields
from prep.options.split import SplitOptions
from prep.workspace import Workspace

_F = TypeVar("_F", bound=Callable[..., Any])

log = logging.getLogger(__name__)


def remembering(stage: _F) -> _F:
    """`stage` is a function made by `takes`, which knows only the options that it is handed."""
    kind: type[Options] = stage.options  # type: ignore[attr-defined]
    positional = [field.name for field in declared(kind) if field.positional]

    @functools.wraps(stage)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(stage).bind(*args, **kwargs).arguments)
        arguments = {name: given.pop(name) for name in positional}
        is_table = kind is SplitOptions and (
            given.get("out") is not None or Path(arguments["work"]).is_file()
        )
        if (config := given.pop("config", None)) is not None:
            given |= _from_recipe(config, kind, given, is_table)
        ask_for_forgotten(arguments["work"], {kind: given})
        one = step(kind, arguments, given)
        options = one.options
        if is_table or getattr(options, "dry_run", False):
            say_recalled([one])
            return stage(**vars(options))
        with command(_workspace(options), [one]):
            summary = stage(**vars(options))
        return (
            dataclasses.replace(summary, changed=one.changed)
            if isinstance(summary, StageSummary)
            else summary
        )

    return cast("_F", call)


def _workspace(options: Any) -> Workspace:
    if not isinstance(options, ResizeOptions):
        return Workspace.open(options.work)
    from prep.stages.resize.stage import check_outside_sources  # late, to spare the other commands

    check_outside_sources(options.work, options)
    return Workspace.create(options.work)


def _from_recipe(
    file: AnyPath, kind: type[Options], given: Mapping[str, Any], is_table: bool
) -> dict[str, Any]:
    """One recipe serves `prep run` and every stage, each of which takes its own options from it."""
    own = {field.name: field for field in declared(kind) if not field.positional and field.name != "config"}
    of_a_run = {field.name: field for field in stage_fields()}
    if not is_table:  # the columns of a workspace's table are resize's to name
        for name in (own.keys() & of_a_run.keys()) - {field.name for field in fields_in_a_run(kind)}:
            del own[name]
    values = read_recipe(file, of_a_run | own, given)
    if others := [of_a_run[name].spelling for name in values if name not in own]:
        log.info("%s also sets %s, so give it to the other stages too.", file, ", ".join(others))
    return {name: value for name, value in values.items() if name in own}
