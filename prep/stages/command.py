"""What every command does around its stages: recall their options, and make the whole one transaction."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from prep.errors import UsageError
from prep.format.remote import absolute
from prep.options.base import AnyPath, Options
from prep.options.memory import Values, as_stored, lasting_fields, merged, spelt
from prep.workspace import Workspace
from prep.workspace.history import start_afresh_if_lost
from prep.workspace.remembered import Remembered, recall, remember
from prep.workspace.store import MARKER
from prep.workspace.transaction import transaction

_O = TypeVar("_O", bound=Options, covariant=True)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Step(Generic[_O]):
    """A stage as it is about to run."""

    stage: str
    out: str | None
    options: _O
    """Complete: the given ones, then the remembered ones, then the defaults."""
    lasting: Values
    """What the workspace is to remember."""
    recalled: list[str]
    """The options that were left out and keep their values, as they would be typed."""
    changed: list[str]


def step(kind: type[_O], arguments: Mapping[str, AnyPath], given: Mapping[str, Any]) -> Step[_O]:
    """Complete and check the options of one stage. Nothing is written."""
    stage, work = kind.__name__.removesuffix("Options").lower(), arguments["work"]
    out = absolute(arguments["out"]) if "out" in arguments else None
    workspace = Workspace.open(work) if Path(work, MARKER).is_file() else None
    last = recall(workspace, stage, out) if workspace else None
    fields = lasting_fields(kind)
    before = {name: value for name, value in (last or Remembered()).options.items() if name in fields}
    said = {name for name, value in given.items() if value is not None}
    if last and (unknown := [names for names in last.unknown if said.isdisjoint(names)]):
        listed = " and ".join(" or ".join(fields[name].spelling for name in names) for names in unknown)
        raise UsageError(
            f"{work} was last made with {listed}, and could not remember that (it never stores a URL's "
            "secrets, and shardprep 0.2 stored no paths); give each again, or as `none` to do without."
        )
    values = merged(before, given)
    if "overrides" in before.keys() - said and workspace and _only_the_copy_is_left(workspace, before):
        del values["overrides"]
    options = kind(**arguments, **values)

    def stored(name: str, source: Mapping[str, Any]) -> Any:
        return as_stored(fields[name], fields[name].checked(source.get(name, fields[name].default)))

    now, then, defaults = ({name: stored(name, of) for name in fields} for of in (values, before, {}))
    lasting = {name: value for name, value in now.items() if value != defaults[name]}
    recalled = [spelt(fields[name], value) for name, value in lasting.items() if name not in said]
    changed = [
        f"{spelt(field, now[name])} (was {spelt(field, then[name])})"
        for name, field in fields.items()
        if last and now[name] != then[name] and not any(name in names for names in last.unknown)
    ]
    return Step(stage, out, options, lasting, recalled, changed)


def _only_the_copy_is_left(workspace: Workspace, remembered: Values) -> bool:
    """Dedupe keeps the corrections that it last read, so their file may go."""
    return not os.path.exists(remembered["overrides"]) and workspace.is_whole("dedupe")


def say_recalled(steps: Sequence[Step[Options]]) -> None:
    if recalled := dict.fromkeys(option for one in steps for option in one.recalled):
        log.info("As last time: %s (`none` clears an option).", " ".join(recalled))


@contextmanager
def command(workspace: Workspace, steps: Sequence[Step[Options]]) -> Iterator[None]:
    """Hold the workspace for these steps, which the block runs."""
    say_recalled(steps)
    is_task = any(getattr(one.options, "task", None) for one in steps)
    with workspace.locked(shared=is_task), transaction(workspace.root, is_final=is_task):
        if is_task:  # it shares the workspace and so cannot go back, but it commits nothing either
            yield
        else:
            _clear_damage(workspace, steps)
        for one in steps:  # first, so that a command that is killed is remembered too
            remember(workspace, one.stage, one.out, one.lasting)
        if not is_task:
            yield


def _clear_damage(workspace: Workspace, steps: Sequence[Step[Options]]) -> None:
    """Discard the damaged records that these steps make again. Placements go only with `--resplit`."""
    resplit = any(getattr(one.options, "resplit", False) for one in steps)
    if resplit:
        start_afresh_if_lost(workspace)
    for stage in ("resize", "dedupe", "split") if resplit else ("resize", "dedupe"):
        if any(one.stage == stage for one in steps):
            workspace.discard_if_damaged(stage)
