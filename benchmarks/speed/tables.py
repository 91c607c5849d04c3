"""Figures as Markdown. A cell is the median of the rounds, with their range in brackets."""

import math
import re
from collections.abc import Iterable, Sequence
from statistics import median

from benchmarks.speed.model import Results, Row, Target
from benchmarks.speed.process import Missing

_COLUMNS = {
    "wall": ("Seconds", "{:,.2f}"),
    "rate": ("Images a second", "{:,.0f}"),
    "yield": ("Images a CPU second", "{:,.0f}"),
    "cpu": ("CPU ms an image", "{:,.3g}"),
    "psnr": ("Worst PSNR, dB", "{:.1f}"),
    "first": ("First batch, s", "{:.2f}"),
    "epoch": ("Whole epoch, s", "{:.2f}"),
    "memory": ("MB a worker", "{:,.0f}"),
    "mapped": ("With mapped files", "{:,.0f}"),
    "disk": ("MB read from disk", "{:,.0f}"),
}
_COMPARED = {
    "rate": "speed",
    "yield": "speed by CPU time",
    "wall": "time",
    "cpu": "CPU time",
    "psnr": "worst PSNR",
}
_COSTS = ("wall", "cpu")
_TARGET_HEADINGS = ("Measured", "Median (range)", "Must", "Aim")


def table(headings: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    cells = [[text(cell) for cell in line] + [""] * (len(headings) - len(line)) for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *cells])


def text(words: str) -> str:
    """Paths and error messages stay text, in Markdown and in the terminal."""
    printable = "".join(letter if letter.isprintable() else " " for letter in words)
    return re.sub(r"[\\|<`*\[]", r"\\\g<0>", printable)


def spread(values: Sequence[float], form: str, unit: str = "") -> str:
    middle, low, high = (form.format(value) for value in (median(values), min(values), max(values)))
    return f"{middle}{unit}" if low == high else f"{middle}{unit} ({low} to {high})"


def compared(target: Target, results: Results) -> list[float]:
    """The target's figure in each round; none if a side is missing."""
    one, other = results.get(target.one), results.get(target.other)
    if not isinstance(one, list):
        return []
    if target.other is None:
        return _column(one, target.figure)
    if not isinstance(other, list):
        return []
    pairs = zip(_column(one, target.figure), _column(other, target.figure), strict=True)
    return [ours / theirs if theirs else math.inf for ours, theirs in pairs]


def verdict(target: Target, limit: float | None, values: Sequence[float]) -> str:
    if limit is None:
        return ""
    is_cost = target.figure in _COSTS
    wanted = f"{'≤' if is_cost else '≥'} {limit:g}{_unit(target)}"
    if not values:
        return f"{wanted}: not measured"
    met = median(values) <= limit if is_cost else median(values) >= limit
    return f"{wanted}: {'met' if met else 'MISSED'}"


def section(row: Row, count: int, results: Results) -> str:
    lines, absent = [], []
    for contender, rounds in results.items():
        if isinstance(rounds, Missing):
            lines.append([contender.name, "missing"])
            absent.append(f"- {contender.name} is missing: {text(str(rounds))}")
        else:
            columns = ((_column(rounds, name), _COLUMNS[name][1]) for name in row.columns)
            lines.append(
                [contender.name, *(spread(values, form) if values else "" for values, form in columns)]
            )
    blocks = [
        f"## {row.title}",
        f"{count:,} images. {row.note}",
        table(["", *(_COLUMNS[name][0] for name in row.columns)], lines),
        "\n".join(absent),
        table(_TARGET_HEADINGS, (_target_line(target, results) for target in row.targets)),
    ]
    return "\n\n".join(filter(None, blocks))


def summary(measured: Iterable[tuple[Row, Results]]) -> str:
    """Every Must and Aim in one table."""
    lines = [
        [row.name, *_target_line(target, results)]
        for row, results in measured
        for target in row.targets
        if target.must or target.aim
    ]
    return f"## Targets\n\n{table(['Row', *_TARGET_HEADINGS], lines)}" if lines else ""


def _target_line(target: Target, results: Results) -> list[str]:
    values = compared(target, results)
    names = f"{target.one.name} / {target.other.name}" if target.other else target.one.name
    return [
        f"{names}: {_COMPARED[target.figure]}",
        spread(values, "{:.2f}" if target.other else "{:.1f}", _unit(target)) if values else "missing",
        *(verdict(target, limit, values) for limit in (target.must, target.aim)),
    ]


def _unit(target: Target) -> str:
    return "×" if target.other else " dB"


def _column(rounds: list[dict[str, float]], name: str) -> list[float]:
    return [figures[name] for figures in rounds if name in figures]
