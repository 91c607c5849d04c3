"""How a command's options combine with those that the workspace remembers.

An option that is left out keeps its last value, and `none` puts it back to its default. So a rerun can never
change the dataset by an oversight.
"""

import os
import shlex
from collections.abc import Mapping
from typing import Any

from prep.options.base import NONE, Declared, Options, declared
from prep.options.targets import Pair
from prep.options.templates import is_template

Values = dict[str, Any]

# They say how to run, or grant something once, and nothing about what the dataset is.
FOR_ONE_RUN = (
    *("config", "workers", "executor", "task", "commit_only", "dry_run"),
    *("allow_loss", "resplit", "no_dedupe", "overwrite"),
)
OF_A_SOURCE = ("labels", "val", "test", "masks", "pair")
"""They name files and folders that belong to one source, and under `--append` may go with it."""
# For these `none` is an answer, where the default is to guess or to carry on.
_NONE_IS_A_VALUE = (
    "freeze",
    "put",
    "drop",
    "group_by",
    "label_col",
    "label_sep",
    "overrides",
    "split_col",
    "text_col",
)
# Clearing the first clears the others, which mean nothing without it.
_DEPENDANTS = {
    "labels": ("path_col", "label_col", "label_sep", "label_kind", "field", "text_col", "split_col"),
    "masks": ("missing_masks", "mask_ids"),
    "hash": ("distance",),
    "group_by": ("group_pattern",),
}


def lasting_fields(stage: type[Options]) -> dict[str, Declared]:
    """The options of a stage that a workspace remembers."""
    return {f.name: f for f in declared(stage) if not f.positional and f.name not in FOR_ONE_RUN}


def merged(remembered: Mapping[str, Any], given: Mapping[str, Any]) -> Values:
    """The options to run with. Python's None counts as left out, since callers pass on unset arguments."""
    given = {name: value for name, value in given.items() if value is not None}
    values = dict(remembered)
    for name, dependants in _DEPENDANTS.items():
        if _is_none(given.get(name)):
            values = {key: value for key, value in values.items() if key not in dependants}
        elif _is_none(values.get(name)) and not given.keys().isdisjoint(dependants):
            del values[name]
    values |= given
    return {name: value for name, value in values.items() if name in _NONE_IS_A_VALUE or not _is_none(value)}


def _is_none(value: object) -> bool:
    return list(value) == [NONE] if isinstance(value, list | tuple | set) else value == NONE


def as_stored(field: Declared, value: Any) -> Any:
    """A checked value as JSON, which means the same from any folder."""
    if isinstance(value, Mapping):
        return {key: float(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_stored(field, item) for item in value]
    if field.name == "pair" and value != NONE:
        name, place = Pair.read(str(value))
        return f"{name}={place if '://' in place or is_template(place) else os.path.abspath(place)}"
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        is_local = field.is_path and text != NONE and "://" not in text
        is_below_source = "TEMPLATE" in (field.flag.metavar or "") and is_template(value)
        return os.path.abspath(text) if is_local and not is_below_source else text
    return value.item() if hasattr(value, "item") else value  # a NumPy scalar


def spelt(field: Declared, value: Any) -> str:
    """An option as it would be typed."""
    if field.kind is bool:
        return field.spelling if value else field.negation
    if isinstance(value, dict):
        value = ",".join(f"{name}={share:.12g}" for name, share in value.items())
    elif isinstance(value, list) and not field.repeatable:
        value = (":" if field.name == "window" else ",").join(f"{number:.12g}" for number in value)
    items = value if isinstance(value, list) else [] if value is None else [value]
    return shlex.join(word for item in items or [NONE] for word in (field.spelling, str(item)))
