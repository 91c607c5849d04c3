"""Containers that are tables, as Parquet shards are. Their names give the splits."""

import logging
import posixpath
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from prep.columns import Ints, as_mask
from prep.options.splits import SplitNames
from prep.options.templates import LABEL, SPLIT
from prep.sources.annotations.contained import rows_of
from prep.sources.annotations.draft import MASK, Draft, Notes, Said, unlabelled
from prep.sources.containers.container import SHARD_NAME
from prep.sources.layout import folder_of, held_out_as
from prep.sources.layout.reading import Layout
from prep.sources.questions import Answer, Question
from prep.sources.source import UNMATCHED
from prep.spill import cells_at
from prep.splits import TEST, TRAIN, split_in, with_the_usual
from prep.wording import counted, some

_Files = Mapping[str, str]
"""The path of each file, and that of its first row."""
_Cells = dict[str, Sequence[str | None]]
"""Columns with a cell for each file."""

_FEW_LOOSE = 10
_MOST_MISSING = 0.25

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    for contents in (one for one in draft.source.contents if one.files):
        from prep.sources.annotations.contained_columns import (
            by_columns,  # late, as it loads the tables' code
        )

        at, counts = rows_of(draft, contents), list(contents.files.values())
        file_of = np.repeat(np.arange(len(counts)), counts)
        firsts = cells_at(draft.rows["path"], at[np.cumsum(counts) - counts]).to_pylist()
        files = dict(zip(contents.files, firsts, strict=True))
        values, columns = (
            {name: cells_at(pa.array(cells, pa.string()), file_of) for name, cells in own.items()}
            for own in (
                _by_layout(draft, draft.layout, files) if draft.layout else (_by_names(draft, files), {})
            )
        )
        yield Said(at, values, columns=columns, notes=Notes(has_columns_of_images=True))
        _check_whole(draft, contents.missing, firsts)
        yield from by_columns(draft, contents, at)
        yield from _without_masks(draft, at, file_of)
        yield from _loose_images(draft, len(at))


def _by_layout(draft: Draft, layout: Layout, files: _Files) -> tuple[_Cells, _Cells]:
    """The values and the other columns."""
    matches = list(map(layout.for_source(draft.source.split).match, files))
    draft.matched.update(match.template.text for match in matches if match)
    names = sorted({name for match in matches if match for name in match.captures} - {SPLIT, LABEL})
    values: _Cells = {
        "given_split": [draft.source.split or (one.meaning.given_split if one else None) for one in matches],
        "label": [match.meaning.label if match else None for match in matches],
        "folder": list(map(folder_of, files)),
        "left_out": [None if match else UNMATCHED for match in matches],
    }
    return values, {name: [one.captures.get(name) if one else None for one in matches] for name in names}


class _Place(NamedTuple):
    split: str | None
    home: str
    """The folders that say nothing of the split. Hugging Face calls one a configuration."""
    name: str
    """What would name the split."""


def _by_names(draft: Draft, files: _Files) -> _Cells:
    places = [_place(file, draft.split_names) for file in files]
    if draft.source.split is None:
        _ask_of_splits(draft, files, places)
        _ask_of_configurations(draft, files, places)
    splits = [draft.source.split or place.split for place in places]
    return {"given_split": splits, "folder": [place.home for place in places]}


def _place(file: str, split_names: SplitNames) -> _Place:
    """Of `train-00000-of-00002.parquet` or `train/0000.parquet`. Of two splits, the more held out counts."""
    shard = SHARD_NAME.fullmatch(file)
    *folders, stem = (shard["set"] if shard else posixpath.splitext(file)[0]).split("/")
    splits = {name: split_names.split(name) or split_in(name) for name in (*folders, stem)}
    own = folders[-1] if folders and stem.isdecimal() else stem
    name = next((name for name in splits if held_out_as(name) and not splits[name]), own)
    split = max(filter(None, splits.values()), key=with_the_usual(splits.values()).index, default=None)
    home = "/".join(folder for folder in folders if not splits[folder])
    return _Place(None if split == TRAIN and name != own else split, home, name)


def _ask_of_splits(draft: Draft, files: _Files, places: Sequence[_Place]) -> None:
    sets = {place.name for file, place in zip(files, places, strict=True) if SHARD_NAME.fullmatch(file)}
    are_splits = len(sets) > 1 or any(place.split for place in places)
    odd = {
        first: place.name
        for first, place in zip(files.values(), places, strict=True)
        if not place.split and (are_splits or held_out_as(place.name))
    }
    if names := sorted(set(odd.values())):
        text = f"The shards called {some(names)} are in no known split; say which with --split-names."
        answers = [
            Answer(["--split-names", ",".join(f"{name}={split}" for name in names)], meaning)
            for split, meaning in ((TEST, "To hold them out"), (TRAIN, "To train on them"))
        ]
        ignored = [word for name in names for word in ("--exclude", f"{name}*")]
        answers.append(Answer(ignored, "To leave them out"))
        draft.questions.append(Question(f"shards {names[0]}", "no split", text, list(odd), answers))


def _ask_of_configurations(draft: Draft, files: _Files, places: Sequence[_Place]) -> None:
    homes = sorted({place.home for place in places if place.split == TRAIN})
    if len(homes) > 1 and not draft.options.include:
        text = (
            f"The folders {some(homes)} each have a train split, and may be versions of one dataset; name "
            "those that you want with --include."
        )
        answers = [Answer(["--include", home], f"For {home}") for home in homes[:3] if home]
        draft.questions.append(Question("configurations", "files", text, list(files.values()), answers))


def _check_whole(draft: Draft, missing: Sequence[str], paths: Sequence[str]) -> None:
    """The shards of one split are of about one size, so their count tells how much is lost."""
    if not missing:
        return
    text = f"The source lacks {counted(len(missing), 'shard')}: {some(missing)}"
    sets = Counter((name["set"], int(name["count"])) for name in map(SHARD_NAME.fullmatch, missing) if name)
    key, is_much = (
        f"lacks {missing[0]}",
        any(lost > _MOST_MISSING * count for (_, count), lost in sets.items()),
    )
    if is_much:
        question = f"{text}; finish the download, or give --allow-loss."
        answers = [Answer(["--allow-loss"], "To go on without")]
        draft.questions.append(Question(key, "loss", question, paths, answers, shows_paths=False))
    if not is_much or draft.options.allow_loss or key in draft.precedent.settled:
        log.warning("%s.", text)


def _without_masks(draft: Draft, at: Ints, file_of: Ints) -> Iterator[Said]:
    """A whole shard may have none, as one of test does."""
    has_mask = as_mask(draft.rows[MASK.name].is_valid())[at]
    if len(bare_rows := at[~has_mask & np.isin(file_of, file_of[has_mask])]):
        paths = cells_at(draft.rows["path"], bare_rows[:4]).to_pylist()
        log.warning("Filtered %s without a mask: %s.", counted(len(bare_rows), "image"), some(paths))
        yield Said(bare_rows, {"left_out": ["no mask"] * len(bare_rows)})


def _loose_images(draft: Draft, rows: int) -> Iterator[Said]:
    """A dataset's card may bring a few figures along."""
    paths = [image.path for image in draft.source.wanted]
    has_stacks = any(image.container for image in draft.source.wanted)
    if 0 < len(paths) <= min(_FEW_LOOSE, rows // 4) and not (draft.layout or has_stacks):
        log.warning("Filtered %s beside the shards: %s.", counted(len(paths), "image"), some(paths))
        yield unlabelled(draft.wanted(), "beside the shards")
