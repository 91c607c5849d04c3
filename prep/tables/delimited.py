"""Cuts CSV, TSV and `path label` lists into a grid.

Arrow parses, but it guesses at loose quoting: it drops quotes or swallows the following rows. So such
quoting is first made strict, or refused. `csv` takes over twice as long, and only looks at the first rows.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from prep.errors import PrepError
from prep.tables.cells import BLANKS, matches, quoted, unchunked
from prep.tables.grid import HEAD_ROWS, Grid, check_compact, grid_of_rows
from prep.vocabulary import ENDS_AS_IMAGE, IMAGE_SUFFIX, names_in

_SEPARATORS = "\t;,|"  # On a tie, the one that is rarer inside cells.
_SAMPLE_BYTES, _SAMPLE_LINES = 1 << 18, 10 * HEAD_ROWS
_DECLARATION = re.compile(rb'"?sep=([ !#-~\t])"?[,;\t]*\n', re.IGNORECASE)
_LISTED = re.compile(rf"([^\t;,|]*?{IMAGE_SUFFIX}) +([^\t;,| ].*)", re.IGNORECASE)
_PATH_FIRST = re.compile(rf'"?(.*?{IMAGE_SUFFIX})"?(?:\s+(.*))?', re.IGNORECASE)
# `="007"`, bare or quoted, is how exports keep Excel from dropping leading zeros.
_FORCED_TEXT = re.compile(rb'(?<![^\n\t;,|])(?:="([\w.+-]+)"|"=""([\w.+-]+)""")(?![^\n\t;,|])')
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_NUMBERS = re.compile(r"[-\d.\s]+")


def read_delimited(path: Path, data: bytes, expected: Sequence[str]) -> Grid:
    """The grid of UTF-8 text with `\\n` line ends."""
    if declared := _DECLARATION.match(data):
        data = data[declared.end() - 1 :]  # The line stays, empty, so that the others keep their numbers.
    top = data[:_SAMPLE_BYTES].lstrip(b"\n").split(b"\n")[:_SAMPLE_LINES]
    sample = b"\n".join(top).decode(errors="ignore")
    separator = declared[1].decode() if declared else _guess_separator(sample, expected)
    if separator is None:
        lines = [line.strip(BLANKS) for line in data.decode().split("\n")]
        return grid_of_rows(path, _listed(lines), np.arange(1, len(lines) + 1), "line")
    if b'="' in data:
        data = _FORCED_TEXT.sub(lambda cell: cell[1] or cell[2], data)
    if b'"' in data and not _is_strict(data, separator):
        text, unclosed = _made_strict(data.decode(), separator)
        if unclosed:
            line = data.split(b"\n", unclosed)[unclosed - 1].decode()
            raise PrepError(
                f"{path} line {unclosed} opens a quote that is not closed at the end of a cell "
                f'({quoted([line])}); close it, and write a quote inside a cell as "".'
            )
        data = text.encode()
    return _grid(path, data, separator, mode(map(len, _first_rows(sample, separator) or [[""]])))


def _guess_separator(sample: str, expected: Sequence[str]) -> str | None:
    """The separator that lays bare the most column and file names; None for spaces."""
    lines = list(islice(filter(None, map(str.strip, sample.split("\n"))), HEAD_ROWS))
    if sum(bool(_LISTED.fullmatch(line)) for line in lines) > len(lines) / 2:
        return None
    scores: dict[str, tuple[tuple[int, int], int, int]] = {}
    for separator in _SEPARATORS:
        rows = _first_rows(sample, separator)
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


def _first_rows(sample: str, separator: str) -> list[list[str]]:
    """A look at the top of the file, up to any quote that is left open, as by the end of the sample."""
    lines = _made_strict(sample, separator)[0].split("\n")
    csv.field_size_limit(max(csv.field_size_limit(), _SAMPLE_BYTES))
    return list(islice(filter(any, csv.reader(lines, delimiter=separator)), HEAD_ROWS))


def _is_strict(data: bytes, separator: str) -> bool:
    """Whether quotes only ever enclose a whole cell of one line, which is far quicker to see than to mend."""
    mark = f"\\x{ord(separator):02x}"
    cell = f'(?:"(?:[^"\\n]|"")*"|[^"\\n{mark}]*)'
    return bool(matches(pa.array([data], pa.large_binary()), f"\\A{cell}(?:[\\n{mark}]{cell})*\\z")[0])


def _made_strict(text: str, separator: str) -> tuple[str, int | None]:
    """The text with strict quoting. If a line leaves a quote open: the lines before it, and its number."""
    mark = re.escape(separator)
    padding = "" if separator == " " else "[ \xa0\ufeff]*+"
    # Two stray quotes can make a well-formed cell of all the rows between them.
    row = rf'(?:[^"\n]|"")*(?i:{IMAGE_SUFFIX})[\n{mark}]'
    quoting = (
        rf"(?<![^\n{mark}])(?:"  # Where a cell begins:
        r'(?m:^)(?P<unquoted>(?:[^"\n]*+\n)++)'
        rf'|{padding}(?P<enclosed>"(?:[^"\n]++|""|\n(?!{row}))*+"){padding}(?![^\n{mark}])'
        # A comment, or a cell such as `"Hi" she said`, was never quoted, so its quotes are text.
        rf'|(?P<literal>(?m:^)# .*|{padding}"[^"\n{mark}]*+"[^\n{mark}]*+)'
        rf'|{padding}")'
    )
    pieces, end = [], 0
    for found in re.finditer(quoting, text):
        pieces.append(text[end : found.start()])
        end = found.end()
        if found.lastgroup is None:
            return "".join(pieces).rpartition("\n")[0], text.count("\n", 0, end) + 1
        if found.lastgroup == "literal":
            pieces.append('"' + found[0].replace('"', '""').replace(separator, f'"{separator}"') + '"')
        else:
            pieces.append(found[found.lastgroup])
    return "".join([*pieces, text[end:]]), None


def _grid(path: Path, data: bytes, separator: str, usual_width: int) -> Grid:
    """Arrow takes rows of one width, so the others are filled up, parsed apart and put back."""
    table, others = _parse(data, separator, usual_width)
    places = [row.number - 1 for row in others]
    widths = np.full(len(table) + len(others), usual_width)
    widths[places] = [row.actual_columns for row in others]
    heights = np.ones(len(widths), np.int64)
    heights[places] += np.array([row.text.count("\n") for row in others], np.int64)
    if data.count(b"\n", 0, -1) >= heights.sum():  # Cells of several lines are still uncounted.
        heights[widths == usual_width] += sum(pc.count_substring(c, "\n").to_numpy() for c in table.columns)
    lines = np.cumsum(heights) - heights + 1
    check_compact(path, widths, lines, "line")
    if others:
        widest = int(widths.max())
        text = "".join(row.text + separator * (widest - row.actual_columns) + "\n" for row in others)
        table = pa.concat_tables(
            [table, _parse(text.encode(), separator, widest)[0]], promote_options="default"
        )
        table = table.take(np.argsort(np.argsort(widths != usual_width, kind="stable")))
    return Grid(path, [unchunked(column).fill_null("") for column in table.columns], lines, "line", widths)


def _parse(data: bytes, separator: str, width: int) -> tuple[pa.Table, list[pyarrow.csv.InvalidRow]]:
    """The rows that have this many cells, and the others."""
    others = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    names = list(map(str, range(width)))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data or b"\n"),
        # Threads would not know the rows' numbers, and no row may be longer than a block.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return table, others


def _listed(lines: list[str]) -> Iterator[list[str]]:
    """Lines of `path label`, where either may hold spaces, or of `path 0 1 0`."""
    listed = [found for line in lines[:HEAD_ROWS] if (found := _PATH_FIRST.fullmatch(line))]
    rests = [found[2] for found in listed if found[2]]
    header = next((line.split() for line in lines if line and not line.startswith("#")), [])
    has_columns = all(map(_NUMBERS.fullmatch, rests)) or (
        len(header) > 2
        and not any(map(ENDS_AS_IMAGE.search, header))
        and all(len(rest.split()) == len(header) - 1 for rest in rests)
    )
    for line in lines:
        if line.startswith("#"):
            yield [line]
        elif found := _PATH_FIRST.fullmatch(line):
            rest = found[2] or ""
            yield [found[1], *(_words(rest) if has_columns or rest.startswith('"') else [rest])]
        else:
            words = _words(line)
            # CelebA and R name every column but the first.
            lacks_first = has_columns and rests and 2 < len(words) == len(rests[0].split())
            yield ["path", *words] if lacks_first else words


def _words(text: str) -> list[str]:
    if '"' not in text:
        return text.split()
    return [enclosed or plain for enclosed, plain in _WORD.findall(text)]
