"""Click parameters from an options class."""

import inspect
from collections.abc import Sequence
from typing import Any

import click

from prep.options.base import NONE, Declared, Options

JSON_FLAG = click.Option(["--json", "as_json"], is_flag=True, help="Print the summary as one JSON object.")


def parameters(fields: Sequence[Declared]) -> list[click.Parameter]:
    """Where a recipe or the workspace may set an option, a flag must be able to undo that."""
    clearable = any(field.name == "config" for field in fields)
    return [_argument(field) if field.positional else _option(field, clearable=clearable) for field in fields]


def help_texts(options: type[Options]) -> dict[str, Any]:
    """A command's help texts. The examples go last, and are not rewrapped."""
    text, _, examples = inspect.cleandoc(options.__doc__ or "").partition("Examples:")
    whole_sentence = " ".join(text.partition("\n\n")[0].split())  # which Click would cut short
    return {"help": text, "short_help": whole_sentence, "epilog": f"\b\nExamples:{examples}"}


def given(context: click.Context, values: dict[str, Any]) -> dict[str, Any]:
    """The values that the user typed. The rest are left to the options class, or to a recipe."""
    default = click.core.ParameterSource.DEFAULT
    return {name: value for name, value in values.items() if context.get_parameter_source(name) != default}


def _argument(field: Declared) -> click.Argument:
    return click.Argument([field.name], metavar=field.flag.metavar)


class _OrNone(click.ParamType):  # type: ignore[type-arg]  # generic only in later releases of Click
    """A number or a choice, or else the word that clears any option."""

    def __init__(self, inner: Any) -> None:
        self.inner, self.name = inner, inner.name
        self.get_metavar = inner.get_metavar  # type: ignore[method-assign]

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == NONE else self.inner.convert(value, param, ctx)


def _option(field: Declared, *, clearable: bool) -> click.Option:
    names = [field.spelling, field.name]
    if field.kind is bool:
        if clearable:
            names[0] += f"/{field.negation}"
        return click.Option(names, is_flag=True, help=field.flag.help)
    kind = click.Choice(field.choices) if field.choices else click.types.convert_type(field.kind)
    has_default = field.default not in (None, ())
    return click.Option(
        names,
        type=_OrNone(kind) if clearable else kind,
        multiple=field.repeatable,
        default=field.default if has_default else None,
        show_default=has_default,
        metavar=field.flag.metavar,
        help=field.flag.help + ("  [repeatable]" if field.repeatable else ""),
    )
