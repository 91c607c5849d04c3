"""`--config`: options from a TOML file."""

import difflib
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from prep.errors import PrepError, UsageError
from prep.options.base import NONE, AnyPath, Declared

_IN_THE_COMMAND = ("source", "out", "work", "config")


def read_recipe(file: AnyPath, fields: Mapping[str, Declared], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that the file sets, less those `given` a value already. Each must be one of `fields`."""
    try:
        recipe = tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise PrepError(f"Cannot read the recipe {file} ({error.strerror}); check --config.") from None
    except ValueError as error:
        raise UsageError(f"{file} is not valid TOML in UTF-8 ({error}); mend it.") from None
    values: dict[str, Any] = {}
    for key, value in recipe.items():
        if (name := key.replace("-", "_")) in values:
            raise UsageError(f"{file} sets {name} twice, with - and with _; keep one.")
        values[name] = value
    if not values:
        raise UsageError(f"The recipe {file} sets no option; mend it, or leave out --config.")
    check_known(values, fields, str(file))
    values = {name: value for name, value in values.items() if given.get(name) is None}
    for name, value in values.items():
        try:
            if value != NONE:
                fields[name].checked(value)
        except UsageError as error:
            raise UsageError(f"In {file}, {error}") from None
    return values


def check_known(values: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for name in values:
        if name not in known:
            close = difflib.get_close_matches(name, known, 1)
            remedy = f"did you mean {close[0]!r}?" if close else "`prep run --help` lists the options."
            if name in _IN_THE_COMMAND:
                remedy = "give that in the command."
            elif isinstance(values[name], dict):
                remedy = "write the options at the top of the file, with no [section]."
            raise UsageError(f"{where} has no use for {name!r}; {remedy}")
