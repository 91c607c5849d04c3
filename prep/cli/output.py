"""What the commands print. File names and labels are other people's text, and must stay text."""

import csv
import dataclasses
import json
import logging
import sys
from collections.abc import Iterable
from typing import Any

from prep.options.base import StageSummary, Summary
from prep.text import harmless, without_formulas, without_secrets


def printable(line: str) -> str:
    return harmless(without_secrets(line))


class NoticeHandler(logging.Handler):
    """Prints notices on stderr, clear of any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(printable(prefix + record.getMessage()), file=sys.stderr)


def print_summary(summary: Summary, as_json: bool) -> None:
    assert dataclasses.is_dataclass(summary)
    lines = list(summary.lines())
    if isinstance(summary, StageSummary) and summary.changed:
        lines.insert(0, f"changed: {', '.join(summary.changed)}")
    print(json.dumps(dataclasses.asdict(summary)) if as_json else "\n".join(map(printable, lines)))


def print_jsonl(rows: Iterable[dict[str, Any]]) -> None:
    sys.stdout.writelines(json.dumps(row) + "\n" for row in rows)


def print_csv(rows: Iterable[dict[str, Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, row in enumerate(rows):
        writer.writerows(map(_cell, cells) for cells in ([row.values()] if number else [row, row.values()]))


def _cell(value: object) -> object:
    if isinstance(value, list):
        value = "|".join(value)
    if not isinstance(value, str):
        return value
    return "\n".join(map(harmless, without_formulas(value).split("\n")))  # a quoted cell may have lines
