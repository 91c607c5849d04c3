"""Cuts CSV, TSV and `path label` lists into a grid.

Arrow parses a regular file at full speed, but it and the `csv` module both guess at broken quoting:
they drop quotes or swallow the following rows. So Arrow only gets files that are shown to be
regular, and the rest go through `_records`, which reads what is plain and names what is not.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from prep.errors import PrepError
from prep.tables.arrays import flat, matches
from prep.tables.grid import HEAD_ROWS, Grid, grid_of_rows
from prep.tables.table import BLANKS, MAX_COLUMNS, quoted
from prep.tables.vocabulary import ENDS_AS_IMAGE, IMAGE_SUFFIX, names_in

_SEPARATORS = "\t;,|"  # On a tie, the one that is rarer inside cells.
_SAMPLE_BYTES = 1 << 18
_DECLARATION = re.compile(rb'"?sep=([ -~\t])"?[,;\t]*\n', re.IGNORECASE)
_LISTED = re.compile(rf"([^\t;,|]*?{IMAGE_SUFFIX}) +([^\t;,| ].*)", re.IGNORECASE)
_PATH_FIRST = re.compile(rf'"?(.*?{IMAGE_SUFFIX})"?(?:\s+(.*))?', re.IGNORECASE)
# `="007"`, bare or quoted, is how exports keep Excel from dropping leading zeros.
_FORCED_TEXT = re.compile(rb'(?<![^\n\t;,|])(?:="([\w.+-]+)"|"=""([\w.+-]+)""")(?![^\n\t;,|])')
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_NUMBERS = re.compile(r"[-\d.\s]+")

Records = Iterator[tuple[int, list[str]]]


def read_delimited(path: Path, data: bytes, expected: Sequence[str]) -> Grid:
    """The grid of UTF-8 text with `\\n` line ends."""
    separator: str | None
    if declared := _DECLARATION.match(data):
        # The line is emptied, not removed, so that the others keep their numbers.
        separator, data = declared[1].decode(), data[declared.end() - 1 :]
    else:
        separator = _guess_separator(path, data[:_SAMPLE_BYTES].decode(errors="ignore"), expected)
    if separator is None:
        return grid_of_rows(path, _listed(data.decode()), "line")
    if b'="' in data:
        data = _FORCED_TEXT.sub(lambda cell: cell[1] or cell[2], data)
    return _regular(data, separator) or grid_of_rows(path, _records(path, data.decode(), separator), "line")


def _guess_separator(path: Path, sample: str, expected: Sequence[str]) -> str | None:
    """The separator that lays bare the most column and file names; None for spaces."""
    lines = list(islice(filter(None, map(str.strip, sample.split("\n"))), HEAD_ROWS))
    if sum(bool(_LISTED.fullmatch(line)) for line in lines) > len(lines) / 2:
        return None
    scores: dict[str, tuple[tuple[int, int], int, int]] = {}
    for separator in _SEPARATORS:
        rows: list[list[str]] = []
        with suppress(PrepError):  # The sample may end inside quotes.
            records = (cells for _, cells in _records(path, sample, separator) if any(cells))
            rows.extend(islice(records, HEAD_ROWS))
        cut = [[cell.strip(BLANKS) for cell in row] for row in rows if len(row) > 1]
        names = max((names_in(row, expected) for row in cut), default=(0, 0))
        if cut and (any(names) or len(cut) > len(rows) / 2):
            files = sum(any(map(ENDS_AS_IMAGE.search, row)) for row in cut)
            scores[separator] = (names, files, max(Counter(map(len, cut)).values()))
    if scores:
        return max(scores, key=scores.__getitem__)
    spaced = sum(" " in line and not line.startswith('"') for line in lines)
    one_column = not lines or names_in(lines[:1], expected) != (0, 0)
    return None if spaced > len(lines) / 2 and not one_column else ","


def _regular(data: bytes, separator: str) -> Grid | None:
    """Arrow's reading, if each line is one row, well quoted and as wide as the first."""
    if b'"' in data:
        mark = f"\\x{ord(separator):02x}"
        cell = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{mark}]*)'
        whole = pa.array([data], pa.large_binary())
        if not matches(whole, f"\\A{cell}(?:[\\n{mark}]{cell})*\\z")[0]:
            return None
    end = data.find(b"\n")
    most = data.count(separator.encode(), 0, end if end >= 0 else None) + 1
    if most > MAX_COLUMNS:
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types={f"f{i}": pa.string() for i in range(most)}),
        )
    except pa.ArrowInvalid:
        return None
    return Grid([flat(column) for column in table.columns], np.arange(1, len(table) + 1), "line")


def _records(path: Path, text: str, separator: str) -> Records:
    mark = re.escape(separator)
    padding = "" if separator == " " else "[ \xa0\ufeff]*+"
    enclosed = re.compile(rf'{padding}"((?:[^"]++|"")*+)"{padding}(?={mark}|\n|\Z)')
    # A cell such as `"Hi" she said` or `5" nail` was never quoted, so its quotes are text.
    plain = re.compile(rf'{padding}(?:"[^"\n{mark}]*+"|(?!"))[^\n{mark}]*+')
    # Two stray quotes can make a well-formed cell of all the rows between them.
    swallowed_row = re.compile(rf"\n.*{IMAGE_SUFFIX}(?:{mark}|\n)", re.IGNORECASE)
    position, number = 0, 1
    while position < len(text):
        start = position
        position = text.find("\n", start)
        if position < 0:
            position = len(text)
        line = text[start:position]
        if '"' not in line or line.startswith("# "):
            yield number, line.split(separator)
        else:
            cells: list[str] = []
            position = start - 1
            while not cells or text[position : position + 1] == separator:
                found = enclosed.match(text, position + 1)
                if found and not swallowed_row.search(found[1]):
                    cells.append(found[1].replace('""', '"'))
                elif found := plain.match(text, position + 1):
                    cells.append(found[0])
                else:
                    raise PrepError(
                        f"{path} line {number} opens a quote that is not closed at the end of a "
                        f'cell ({quoted([line])}); close it, and write a quote inside a cell as "".'
                    )
                position = found.end()
            yield number, cells
            number += text.count("\n", start, position)
        position, number = position + 1, number + 1


def _listed(text: str) -> Records:
    """Lines of `path label`, where either may hold spaces, or of `path 0 1 0`."""
    lines = [line.strip(BLANKS) for line in text.split("\n")]
    listed = [found for line in lines[:HEAD_ROWS] if (found := _PATH_FIRST.fullmatch(line))]
    rests = [found[2] for found in listed if found[2]]
    header = next((line.split() for line in lines if line and not line.startswith("#")), [])
    has_columns = all(map(_NUMBERS.fullmatch, rests)) or (
        len(header) > 2
        and not any(map(ENDS_AS_IMAGE.search, header))
        and all(len(rest.split()) == len(header) - 1 for rest in rests)
    )
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            yield number, [line]
        elif found := _PATH_FIRST.fullmatch(line):
            rest = found[2] or ""
            yield number, [found[1], *(_words(rest) if has_columns or rest.startswith('"') else [rest])]
        else:
            words = _words(line)
            # CelebA and R name every column but the first.
            lacks_first = has_columns and rests and 2 < len(words) == len(rests[0].split())
            yield number, ["path", *words] if lacks_first else words or [""]


def _words(text: str) -> list[str]:
    if '"' not in text:
        return text.split()
    return [enclosed or plain for enclosed, plain in _WORD.findall(text)]
