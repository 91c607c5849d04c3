"""Readers for option values that are written as text: sizes, shares, colours, windows and task slices."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Literal

from prep.errors import UsageError
from prep.options.base import Flag

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_COLOURS = {"white": (255, 255, 255), "black": (0, 0, 0), "grey": (128, 128, 128), "gray": (128, 128, 128)}
_NUMBER = r"\d+(?:\.\d*)?|\.\d+"

TaskFlag = Annotated[str | None, Flag("Do only task I of N, counting from 0.", "I/N")]
CommitOnly = Annotated[bool, Flag("Combine the results of the tasks, or name what is missing.")]


@dataclass(frozen=True)
class Task:
    """Slice `index` of `count`: every `count`-th part of a stage."""

    index: int
    count: int

    def owns(self, part: int) -> bool:
        return part % self.count == self.index


def read_task(text: str | None, commit_only: bool) -> Task | None:
    if text is None:
        return None
    if commit_only:
        raise UsageError("--task and --commit-only exclude each other: run the tasks first, then commit.")
    match = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not match or int(match[1]) >= int(match[2]):
        raise UsageError(f"--task must be I/N with I from 0 to N-1, such as 0/8, not {text!r}.")
    return Task(int(match[1]), int(match[2]))


def read_bytes(value: int | str, flag: str) -> int:
    match = re.fullmatch(rf"({_NUMBER})\s*([kmg]i?)?b?", str(value).strip().lower())
    size = round(float(match[1]) * _UNITS[match[2] or ""]) if match else 0
    if size < 1:
        raise UsageError(f"{flag} must be a size in bytes, such as 500KB or 256MB, not {value!r}.")
    return size


def read_reject_limit(value: int | str | None, total: int) -> int:
    """How many of `total` files may be rejected."""
    if value is None:
        return max(10, total // 100)
    text = str(value).strip()
    if text.isdecimal():
        return int(text)
    match = re.fullmatch(rf"({_NUMBER})\s*%", text)
    if not match or float(match[1]) > 100:
        raise UsageError(f"--max-rejects must be a count or a share, such as 25 or 2%, not {value!r}.")
    return math.floor(total * float(match[1]) / 100)


def read_background(value: str | tuple[int, int, int]) -> tuple[int, int, int] | None:
    """None for `auto`."""
    text = value.strip().lower() if isinstance(value, str) else ",".join(map(str, value))
    if text == "auto":
        return None
    if text in _COLOURS:
        return _COLOURS[text]
    levels: list[int] = []
    if match := re.fullmatch(r"#?([0-9a-f]{6})", text):
        levels = list(bytes.fromhex(match[1]))
    elif re.fullmatch(r"\d+ *, *\d+ *, *\d+", text):
        levels = [int(level) for level in text.split(",")]
    if not levels or max(levels) > 255:
        raise UsageError(f"--background must be auto, white, black, grey, #RRGGBB or R,G,B, not {value!r}.")
    return levels[0], levels[1], levels[2]


def read_window(value: str | tuple[float, float] | None) -> tuple[float, float] | Literal["auto"] | None:
    if value is None:
        return None
    if value == "auto":
        return "auto"
    try:
        low, high = map(float, value.split(":") if isinstance(value, str) else value)
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise UsageError(f"--window must be auto, or LO:HI with LO below HI such as 0:4095, not {value!r}.")
    return low, high
