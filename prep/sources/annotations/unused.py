"""Annotation files that nothing read. They are named, and stop the run if a split or a group rests on one."""

import logging
import os
import posixpath
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, compress

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_mask, wide
from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft
from prep.sources.annotations.named_columns import named_columns
from prep.sources.columns import with_coordinates
from prep.sources.entries import DamagedMember, Entry, read_entry
from prep.sources.layout import held_out_as
from prep.sources.questions import Answer, Question
from prep.splits import ANY_SPELLING, HOLDOUT, TRAIN, split_in, split_name, words
from prep.wording import counted, some

_TEXTS = (".csv", ".jsonl", ".lst", ".tsv", ".txt")
_TABLES = (*_TEXTS, ".json", ".parquet", ".xls", ".xlsx")
_ARRAYS = (".mat", ".npy", ".npz", ".pkl")
_SUFFIXES = frozenset({*_TABLES, *_ARRAYS, ".cls", ".geojson", ".xml", ".yaml", ".yml"})
_SPLIT_CELL = re.compile(rf'(?m)(?:^|[,;\t"])({ANY_SPELLING})(?=[,;\t"\r]|$)')
_PAPERWORK = re.compile(r"(?i)readme|licen[cs]e|citation|copyright|changelog|md5|sha\d|checksum|requirements")
_TOKEN = re.compile(r"""[^\s,;|"'\[\]{}]+""")
_STEM = r"(?s)^.*[/\\]|\.[A-Za-z]\w{1,4}$"
_NESTED = r"^[\[{].*\d"
_MOST_LISTS, _MOST_BYTES = 8, 64 << 20

log = logging.getLogger(__name__)


def check(draft: Draft) -> None:
    unused = chain.from_iterable(draft.unused.values())
    files = [one for one in unused if one.suffix in _SUFFIXES and not _PAPERWORK.search(_name(one))]
    if not files:
        return
    stems, included = _stems(draft.rows["path"]), draft.rows["left_out"].is_null()
    own = _stems(pa.array([file.path for file in files], pa.string()))
    is_theirs = pc.is_in(own, stems.filter(included))
    is_moot = as_mask(pc.and_not(pc.is_in(own, stems), is_theirs))  # its image is left out
    _ask_of_lists(draft, list(compress(files, ~as_mask(pc.is_in(own, stems)))))
    by_stem = zip(own.to_pylist(), files, strict=True)
    _check_groups(draft, {stem: file for stem, file in by_stem if file.suffix == ".json"})
    if paths := [file.path for file in compress(files, ~is_moot)]:
        log.warning(
            "Not read: %s (%s). A table is named with --labels, and a sidecar lies beside its image.",
            counted(len(paths), "annotation file"),
            some(sorted(paths, key=lambda path: (path.count("/"), path)), 5),
        )


def check_columns(draft: Draft, published: Sequence[str]) -> None:
    """Such as `objects` in Hugging Face's `metadata.jsonl`, whose boxes have no one form."""
    if draft.has_objects or draft.purpose != "publish":
        return
    columns = draft.columns
    named = map(draft.column_named, named_columns(draft.options))
    spare = columns.keys() - {*named, *published}
    if nested := [
        name
        for name in with_coordinates(sorted(spare))
        if pc.any(pc.match_substring_regex(columns[name], _NESTED)).as_py()
    ]:
        log.warning(
            "Not read as objects: what is in %s. Boxes need a COCO file, or a table with a row for each.",
            some(f"'{name}'" for name in nested),
        )


def _ask_of_lists(draft: Draft, files: Sequence[Entry]) -> None:
    """`test.txt`, `splits.mat` or a table with the cells `train` and `test` may be the official split."""
    given = set(draft.distinct("given_split")) - {TRAIN}
    named = {file: _split_of(file) for file in files if file.suffix in (*_TABLES, *_ARRAYS)}
    lacking = [
        file
        for file, split in named.items()
        if split not in (TRAIN, *given) and not (given and split in (None, HOLDOUT))
    ]
    paths = draft.rows["path"].filter(draft.may_reach_train())
    for file in sorted(lacking, key=lambda one: (not named[one], len(_name(one)), one.path))[:_MOST_LISTS]:
        # These know the images by numbers of their own, or cannot be read.
        is_opaque = file.suffix not in (*_TEXTS, ".json") or "split" in words(_name(file))
        listed = paths if is_opaque and named[file] and not given else _listed_in(file, paths, named[file])
        if len(listed):
            kin = [one for one in named if one == file or (named[one] and _kind(one) == _kind(file))]
            if any(TRAIN in words(_name(one)) for one in kin):  # `trainval` would repeat those of val
                kin = [one for one in kin if "trainval" not in words(_name(one))]
            draft.questions.append(_question(draft, file, kin, listed.to_pylist()))
            return


def _question(draft: Draft, file: Entry, kin: Sequence[Entry], paths: list[str]) -> Question:
    places = sorted(
        place.removeprefix(f"{os.getcwd()}/") for place, one in draft.unused_places() if one in kin
    )
    answers = [Answer([word for one in sorted(kin) for word in ("--exclude", one.path)], "To ignore it")]
    remedy = "write its split as a table for --labels, and leave it out with --exclude"
    if file.suffix in _TABLES:
        answers.insert(0, Answer([word for one in places for word in ("--labels", one)], "To keep its split"))
        remedy = "name it with --labels, or ignore it with --exclude"
    text = f"{file.path} seems to hold images out, but is not read, so they could reach train; {remedy}."
    return Question("lists", "train", text, paths, answers)


def _split_of(file: Entry) -> str | None:
    """`HOLDOUT` for a file that may give all the splits."""
    name = posixpath.splitext(_name(file))[0]
    return (
        split_in(name)
        or held_out_as(name)
        or (HOLDOUT if {"split", "splits", "partition", "setid"} & {*words(name)} else None)
    )


def _kind(file: Entry) -> tuple[str, list[str], list[str]]:
    """What the lists of one division have in common."""
    rest = [word for word in words(_name(file)) if not split_in(word)]
    return posixpath.dirname(file.path), rest, re.findall(r"\d+", _name(file))


def _listed_in(file: Entry, paths: pa.ChunkedArray, split: str | None) -> pa.ChunkedArray:
    """The images that a file names, if most of its lines name one, and it or its cells name a `split`."""
    text = ""
    if file.suffix in _TEXTS + (".json",) * bool(split) and file.size <= _MOST_BYTES and not file.dangling:
        with suppress(DamagedMember):
            text = decode(read_entry(file), None)
    if not split and len({split_name(cell) for cell in _SPLIT_CELL.findall(text)}) < 2:
        return paths[:0]
    listed = paths.filter(pc.is_in(_stems(paths), _stems(pa.array(set(_TOKEN.findall(text)), pa.string()))))
    return listed if file.suffix == ".json" or 2 * len(listed) >= text.count("\n") - 1 else paths[:0]


def _check_groups(draft: Draft, sidecars: dict[str, Entry]) -> None:
    """An image without its id would be dealt by itself."""
    for name in filter(None, map(draft.column_named, draft.groups)):
        blank = pc.and_(draft.rows["left_out"].is_null(), pc.equal(draft.columns[name].fill_null(""), ""))
        paths = draft.rows["path"].filter(blank)
        for path, stem in zip(paths.to_pylist(), _stems(paths).to_pylist(), strict=True):
            if stem in sidecars:
                raise PrepError(
                    f"{path} has no {name}, and {sidecars[stem].path} is not read; move that beside the "
                    "image, or leave either out with --exclude."
                )


def _name(file: Entry) -> str:
    return posixpath.basename(file.path)


def _stems(paths: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.replace_substring_regex(wide(paths), _STEM, "")
