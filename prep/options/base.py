"""How options are declared.

A command's options are one frozen dataclass. Its positional fields are the command's arguments and its
keyword-only fields are the flags, each annotated with a `Flag`. The type says how a flag is read: `bool`
is a switch, `Literal` a choice, `Sequence` repeatable. The class's docstring is the command's help::

    @dataclass(frozen=True)
    class PaintOptions(Options):
        '''Paint the images in WORK.'''

        work: Annotated[AnyPath, Flag(metavar="WORK")]
        _: KW_ONLY
        coats: Annotated[int, Flag("How many coats.", least=1)] = 2

    @takes(PaintOptions)
    def paint(options: PaintOptions) -> PaintSummary: ...

    paint("work/", coats=3)     # checked by mypy against the dataclass
"""

import collections.abc
import dataclasses
import functools
import inspect
import numbers
import os
import types
import typing
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Literal, ParamSpec, Protocol, TypeVar

from prep.errors import UsageError

AnyPath = str | os.PathLike[str]
NONE = "none"
"""Given for any option, it clears the value that the workspace remembers."""

_P = ParamSpec("_P")
_O = TypeVar("_O", bound="Options")
_R = TypeVar("_R")


@dataclass(frozen=True)
class Flag:
    """What the command line says about a field, and the bounds of a number."""

    help: str = ""
    metavar: str | None = None
    least: float | None = None
    most: float | None = None


Workers = Annotated[
    int | None, Flag("The number of worker processes.  [default: the usable CPUs]", "N", least=1)
]
Executor = Annotated[
    Literal["local", "ray"],
    Flag("Run on this machine, or on a Ray cluster."),
]
Config = Annotated[AnyPath | None, Flag("A TOML file of options. Flags override it.", "FILE")]
AllowLoss = Annotated[bool, Flag("Continue even if over a quarter of the images are lost.")]
Seed = Annotated[int, Flag("The seed for random choices.", "N", least=0)]


@dataclass(frozen=True)
class Declared:
    """One field of an options class, taken apart."""

    name: str
    flag: Flag
    default: Any
    positional: bool
    repeatable: bool
    choices: tuple[str, ...]
    kind: type
    """`bool`, `int` or `float`; `str` for whatever the command line passes on as text."""
    types: tuple[type, ...]
    """What Python callers and recipes may pass."""
    is_path: bool

    @property
    def spelling(self) -> str:
        return "--" + self.name.replace("_", "-")

    @property
    def negation(self) -> str:
        """The flag that turns a switch off."""
        name = self.spelling.removeprefix("--")
        return f"--{name.removeprefix('no-')}" if name.startswith("no-") else f"--no-{name}"

    def checked(self, value: Any) -> Any:
        """The value as a stage expects it: a tuple if repeatable, else of the right kind and in bounds."""
        if self.repeatable:
            values = (
                tuple(value) if isinstance(value, list | tuple | set) else () if value is None else (value,)
            )
            for item in values:
                self._check_type(item, (str, os.PathLike))
            return values
        if value is None and self.default is None:
            return None
        if self.kind not in (int, float) and not self.choices:
            self._check_type(value, self.types)
        if self.choices and value not in self.choices:
            raise UsageError(f"{self.spelling} must be one of {', '.join(self.choices)}, not {value!r}.")
        if self.kind in (int, float):
            is_number = isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
            if not is_number or isinstance(value, bool):
                wanted = "a whole number" if self.kind is int else "a number"
                raise UsageError(f"{self.spelling} must be {wanted}, not {value!r}.")
            value = self.kind(value)
            if self.flag.least is not None and value < self.flag.least:
                raise UsageError(f"{self.spelling} must be at least {self.flag.least}, not {value}.")
            if self.flag.most is not None and value > self.flag.most:
                raise UsageError(f"{self.spelling} must be at most {self.flag.most}, not {value}.")
        return value

    def _check_type(self, value: object, types: tuple[type, ...]) -> None:
        fits = isinstance(value, (*types, list) if tuple in types else types)
        if not fits or (isinstance(value, bool) and self.kind is not bool):
            name = self.flag.metavar if self.positional else self.spelling
            wanted = "true or false" if self.kind is bool else "text"
            wanted += " or a whole number" * (int in types) + " or a list" * (tuple in types)
            raise UsageError(f"{name} must be {wanted}, not {value!r}.")


@dataclass(frozen=True)
class Options:
    """Checks every field against its declaration. A subclass adds its own checks in `__post_init__`."""

    def __post_init__(self) -> None:
        for field in declared(type(self)):
            object.__setattr__(self, field.name, field.checked(getattr(self, field.name)))


class Summary(Protocol):
    """What a command returns: a frozen dataclass of JSON values, which is what `--json` prints."""

    def lines(self) -> Iterator[str]:
        """The closing summary, for people."""
        ...


@dataclass(frozen=True, kw_only=True)
class StageSummary:
    """What the summaries of the commands that remember their options share."""

    changed: list[str] = dataclasses.field(default_factory=list)
    """The options that differ from the last run's."""


def declared(options: type[Options]) -> list[Declared]:
    """The fields of an options class, in order."""
    found = []
    for field in dataclasses.fields(options):
        annotation, flag = typing.get_args(field.type)
        is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
        kinds = [
            k for k in (typing.get_args(annotation) if is_union else [annotation]) if k is not type(None)
        ]
        origins = [typing.get_origin(kind) for kind in kinds]
        found.append(
            Declared(
                name=field.name,
                flag=flag,
                default=field.default,
                positional=not field.kw_only,
                repeatable=origins[0] is collections.abc.Sequence,
                choices=typing.get_args(kinds[0]) if origins[0] is Literal else (),
                kind=kinds[0] if kinds in ([bool], [int], [float]) else str,
                types=tuple(origin or kind for origin, kind in zip(origins, kinds, strict=True)),
                is_path=os.PathLike in origins or typing.get_args(kinds[0]) == (AnyPath,),
            )
        )
    return found


def takes(options: Callable[_P, _O]) -> Callable[[Callable[[_O], _R]], Callable[_P, _R]]:
    """Turn a function of an options object into one that takes the options as its own arguments."""

    def decorate(stage: Callable[[_O], _R]) -> Callable[_P, _R]:
        @functools.wraps(stage)
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            return stage(options(*args, **kwargs))

        returns = inspect.signature(stage).return_annotation
        call.__signature__ = inspect.signature(options).replace(return_annotation=returns)  # type: ignore[attr-defined]
        call.options = options  # type: ignore[attr-defined]
        return call

    return decorate
