"""What every command does around its stages: recall their options, and make the whole one transaction."""

import logging
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from prep.errors import UsageError
from prep.format.remote import absolute
from prep.options.base import NONE, AnyPath, Declared, Options
from prep.options.memory import OF_A_SOURCE, Values, as_stored, lasting_fields, merged, spelt
from prep.options.resize import ResizeOptions
from prep.options.targets import Pair
from prep.options.templates import is_template
from prep.text import without_secrets
from prep.workspace import Workspace
from prep.workspace.history import start_afresh_if_lost
from prep.workspace.marker import is_workspace
from prep.workspace.remembered import Remembered, followed, recall, remember
from prep.workspace.store import STAGES, Stage
from prep.workspace.transaction import transaction

_O = TypeVar("_O", bound=Options, covariant=True)
_REMADE: tuple[Stage, ...] = ("resize", "dedupe")
"""The stages that promise nothing, and so can be made again at any time."""

_OF_READING = (
    *(*OF_A_SOURCE, "layout", "include", "exclude", "missing_masks", "fps", "field"),
    *("path_col", "label_col", "label_sep", "label_kind", "text_col", "split_col", "split_names"),
)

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


def ask_for_forgotten(work: AnyPath, given: Mapping[type[Options], Mapping[str, Any]]) -> None:
    """Stop if these stages were last run with options that the workspace could not store, and lack them."""
    if not is_workspace(work):
        return
    workspace, wanted, why = Workspace.open(work), [], ""
    for kind, values in given.items():
        last, fields = recall(workspace, _stage(kind)) or Remembered(), lasting_fields(kind)
        for names in last.unknown:
            if all(values.get(name) is None for name in names):
                wanted.append(" or ".join(fields[name].spelling for name in names))
                why = "URLs with secrets are never stored" if last.root else "shardprep 0.2 stored no paths"
    if wanted:
        raise UsageError(
            f"{work} was last made with {' and '.join(wanted)}, but {why}; give "
            f"{'each' if len(wanted) > 1 else 'it'} again, or as `none` to do without."
        )


def _stage(kind: type[Options]) -> str:
    return kind.__name__.removesuffix("Options").lower()


def step(kind: type[_O], arguments: Mapping[str, AnyPath], given: Mapping[str, Any]) -> Step[_O]:
    """Complete and check the options of one stage. Nothing is written."""
    stage, work = _stage(kind), arguments["work"]
    out = absolute(arguments["out"]) if "out" in arguments else None
    workspace = Workspace.open(work) if is_workspace(work) else None
    last = recall(workspace, stage, out) if workspace else None
    fields = lasting_fields(kind)
    before = _as_of_now(last or Remembered(), fields, os.path.abspath(work))
    said = {name for name, value in given.items() if value is not None}
    values = merged(before, given)
    if values.get("append"):
        values = _without_departed(values, said)

    def stored(name: str, source: Mapping[str, Any]) -> Any:
        return as_stored(fields[name], fields[name].checked(source.get(name, fields[name].default)))

    now, then, defaults = ({name: stored(name, of) for name in fields} for of in (values, before, {}))
    lasting = {name: value for name, value in now.items() if value != defaults[name]}
    recalled = [spelt(fields[name], value) for name, value in lasting.items() if name not in said]
    if "overrides" in before.keys() - said and workspace and _only_the_copy_is_left(workspace, before):
        del values["overrides"]
    try:
        options = kind(**arguments, **values)
    except UsageError:
        _say(recalled)  # one of which may be the cause
        raise
    changed = [
        f"{without_secrets(spelt(field, now[name]))} (was {spelt(field, then[name])})"
        for name, field in fields.items()
        if last and now[name] != then[name] and not any(name in names for names in last.unknown)
    ]
    if isinstance(options, ResizeOptions) and options.append and last and options.has_no_files:
        _refuse_idle(
            [fields[name].spelling for name in _OF_READING if lasting.get(name, then[name]) != then[name]]
        )
    return Step(stage, out, options, lasting, recalled, changed)


def _as_of_now(last: Remembered, fields: Mapping[str, Declared], work: str) -> Values:
    """The remembered options, with their paths as they are where the workspace has gone."""
    values = {
        name: followed(value, last.root, work) if last.root and fields[name].is_path else value
        for name, value in last.options.items()
        if name in fields
    }
    if last.root and "pair" in values:
        pairs = map(Pair.read, values["pair"])
        values["pair"] = [f"{name}={followed(place, last.root, work)}" for name, place in pairs]
    return values


def _without_departed(values: Values, said: Collection[str]) -> Values:
    """Under `--append`, remembered tables and folders may have gone with their source."""

    def is_there(name: str, value: str) -> bool:
        place = Pair.read(value).place if name == "pair" else value
        return "://" in place or is_template(place) or os.path.exists(place)

    values = dict(values)
    for name in values.keys() & set(OF_A_SOURCE).difference(said):
        if isinstance(values[name], list):
            values[name] = [value for value in values[name] if is_there(name, value)]
        elif not is_there(name, values[name]):
            del values[name]
    return values


def _refuse_idle(flags: Sequence[str]) -> None:
    if flags:
        raise UsageError(
            f"With --append, {' and '.join(flags)} would apply only to the files of SRC, which has none; for "
            "stored images there are --where, --rename-class and --overrides."
        )


def _only_the_copy_is_left(workspace: Workspace, remembered: Values) -> bool:
    """Dedupe keeps the corrections that it last read, so their file may go."""
    file = remembered["overrides"]
    return file != NONE and not os.path.exists(file) and workspace.is_whole("dedupe")


def say_recalled(steps: Sequence[Step[Options]]) -> None:
    _say([option for one in steps for option in one.recalled])


def _say(recalled: Sequence[str]) -> None:
    if recalled:
        log.info("As last time: %s (`none` clears an option).", " ".join(dict.fromkeys(recalled)))


@contextmanager
def command(workspace: Workspace, steps: Sequence[Step[Options]]) -> Iterator[None]:
    """Hold the workspace for these steps, which the block runs."""
    say_recalled(steps)
    is_task = any(getattr(one.options, "task", None) for one in steps)
    with workspace.locked(shared=is_task), transaction(workspace.root, is_final=is_task):
        if is_task:  # it shares the workspace and so cannot go back, but it commits nothing either
            yield
        else:
            clear_damage(workspace, [one.options for one in steps])
        for one in steps:  # first, so that a command that is killed is remembered too
            if one.changed and one.stage in _REMADE:  # or later stages would go on without the new options
                workspace.begin(one.stage)
            remember(workspace, one.stage, one.out, one.lasting)
        if not is_task:
            yield


def clear_damage(workspace: Workspace, stages: Sequence[Options]) -> None:
    """Discard the damaged records that these stages make again. Placements go only with `--resplit`."""
    resplit = any(getattr(options, "resplit", False) for options in stages)
    if resplit:
        start_afresh_if_lost(workspace)
    for stage in STAGES if resplit else _REMADE:
        # What is appended to cannot be made again.
        if any(_stage(type(one)) == stage and not getattr(one, "append", False) for one in stages):
            workspace.discard_if_damaged(stage)
