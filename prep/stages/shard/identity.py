"""A dataset's id, version 1. Saved loader states name it, so the same samples must always keep the same id.

That is why everything that it covers is listed here. A new setting or attribute changes no id unless it is
added below, and a new field changes only the ids of the datasets that have it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import xxhash

from prep.fields import converters
from prep.format.files import fingerprint
from prep.format.writer import Writer

_SETTINGS = {
    "resize": (
        *("size", "fit", "encode", "quality", "background", "window", "ignore_exif", "max_pixels"),
        *("min_size", "imaging", "window_chosen"),
    ),
    "dedupe": ("drop", "on_conflict", "hash", "distance", "against_images", "overrides", "tie"),
    "split": ("ratios", "group_by", "group_pattern", "folds", "seed", "on_leak", "ignore_given"),
    "shard": ("format", "shard_size", "seed"),
}
_UNSAID = [("tie", "variants")]
"""Settings that count as absent, since they say what was done before there was a choice."""

_COLUMNS = {"key": None, "image": None, "mask": None, "text": "", "meta": None, "label": None, "fold": None}
"""Of a shard's samples, each with what stands in if the dataset has no such field. Other fields follow."""


def dataset_id(
    writer: Writer,
    settings: Mapping[str, Mapping[str, Any]],
    shards: Iterable[tuple[str, pa.Table]],
    naming: Sequence[object],
) -> str:
    """`shards` are the split and the samples of each, in order. `naming` is that of a tree's files."""
    schema = writer.schema
    shape: dict[str, Any] = {
        "container": writer.format.name,
        "members": schema.members,
        "classes": schema.label.classes,
        "multi_label": schema.label.is_list,
        "folds": writer.folds,
    }
    if others := [(field.name, field.classes, field.scale) for field in schema.added]:
        shape["fields"] = others
    if converted := [(name, schema[name].form) for name in converters(schema)]:
        shape["converted"] = converted
    covered = {
        stage: {name: value for name, value in own.items() if _counts(stage, name, value)}
        for stage, own in settings.items()
    }
    columns = list(dict.fromkeys([*_COLUMNS, *(field.name for field in schema)]))
    contents = [(split, _digest(samples, columns)) for split, samples in shards]
    # Members hold only ids and numbers, so what those stand for could change unnoticed.
    meanings = [(own.classes, own.points, own.mirrored) for own in schema if own.extension and own.classes]
    return fingerprint([shape, covered, contents, *([naming] if naming else []), *meanings])


def _counts(stage: str, name: str, value: object) -> bool:
    return name in _SETTINGS[stage] and (name, value) not in _UNSAID


def _digest(samples: pa.Table, columns: Sequence[str]) -> str:
    digest = xxhash.xxh3_128()
    for name in columns:
        values = (
            samples[name].to_pylist() if name in samples.column_names else [_COLUMNS[name]] * len(samples)
        )
        digest.update(ascii(values).encode())
    return digest.hexdigest()
