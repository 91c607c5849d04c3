"""Take a batch apart into what can be drawn of each sample."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from loaders.fields.base import IMAGE, LABEL
from loaders.fields.objects import OBJECTS
from loaders.pixels.pictures import Pixels

Array = NDArray[Any]

MOST_SAMPLES = 256
_IN_RANGE = 0.9  # not all, as random erasing leaves noise beyond black and white
_MOST_CLASSES = 4


class Normalisation(NamedTuple):
    mean: Array
    std: Array


class Known(NamedTuple):
    names: Mapping[int | str, str]
    """Of the fields, by their places in a batch."""
    classes: Mapping[str, Sequence[str]]
    """By field."""
    normalisations: Sequence[Normalisation]


class Objects(NamedTuple):
    names: list[str]
    parts: Mapping[str, Array]
    """`boxes`, and any of `labels`, `masks` and `keypoints`."""


@dataclass
class Sample:
    pictures: list[Pixels] = field(default_factory=list)
    masks: list[Array] = field(default_factory=list)
    """Ids, or colours along a last axis."""
    objects: list[Objects] = field(default_factory=list)
    words: list[str] = field(default_factory=list)


def taken_apart(batch: Any, known: Known) -> tuple[list[Sample], list[str]]:
    """The samples, and a line about each part of the batch."""
    parts = list(_parts(batch, known.names or {0: IMAGE, 1: LABEL}))
    samples, notes = [Sample() for _ in range(min(len(parts[0][1]), MOST_SAMPLES))], []
    for name, column in parts:
        values, note = [_plain(value) for value in column[:MOST_SAMPLES]], f"{name}: {_form(column)}"
        is_spatial = isinstance(values[0], np.ndarray) and values[0].ndim >= 2
        if is_spatial and samples[0].pictures and _holds_ids(name, values[0]):
            for sample, mask in zip(samples, values, strict=False):
                sample.masks.append(_channels_last(mask))
        elif is_spatial and _channels_last(values[0]).shape[2] <= 4:
            pictures, how = _as_bytes(list(map(_channels_last, values)), known.normalisations)
            note += how
            for sample, picture in zip(samples, pictures, strict=False):
                sample.pictures.append(picture)
        else:
            for sample, value in zip(samples, values, strict=False):
                if isinstance(value, Mapping) and "boxes" in value:
                    sample.objects.append(_objects(value, known.classes.get(OBJECTS, ())))
                else:
                    words = _in_words(value, known.classes.get(name, ()))
                    sample.words.append(
                        words if name == LABEL or isinstance(value, str) else f"{name}: {words}"
                    )
        notes.append(note)
    if not samples[0].pictures:
        raise ValueError(f"it holds no images, only {'; '.join(notes)}")
    return samples, notes


def _parts(batch: Any, names: Mapping[int | str, str]) -> Iterator[tuple[str, Any]]:
    """Each with a value for every sample. Several views of the image are several parts."""
    if isinstance(batch, torch.Tensor | np.ndarray):
        batch = [batch]
    for place, part in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
        name = names.get(place, place if isinstance(place, str) else f"item {place}")
        if isinstance(part, Mapping):
            yield from _parts(part, {})
        elif isinstance(part, list | tuple) and getattr(part[0], "ndim", 0) == 4:
            yield from ((name, view) for view in part)
        elif isinstance(part, list | tuple) or getattr(part, "ndim", 0) > 0:
            yield name, part


def _plain(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value) if isinstance(value, Image.Image) else value


def _form(column: Any) -> str:
    if not isinstance(column, torch.Tensor | np.ndarray):
        return f"{len(column)} of {type(column[0]).__name__}"
    values = _plain(column)
    kind = str(column.dtype).removeprefix("torch.")
    return f"{kind} {tuple(column.shape)}, from {float(values.min()):.4g} to {float(values.max()):.4g}"


def _holds_ids(name: str, value: Array) -> bool:
    return value.dtype.kind != "f" and (name == "mask" or value.ndim == 2 or value.dtype != np.uint8)


def _channels_last(value: Array) -> Array:
    value = np.atleast_3d(value)
    return value.transpose(1, 2, 0) if value.shape[0] <= 4 and value.shape[0] < value.shape[2] else value


def _as_bytes(images: Sequence[Array], known: Sequence[Normalisation]) -> tuple[list[Pixels], str]:
    """As RGB, and in words how they were brought to it."""
    mean, std, how = _undoing(np.concatenate([i[::4, ::4].reshape(-1, i.shape[2]) for i in images]), known)
    levels = (np.nan_to_num(image * std + mean).clip(0, 1) for image in images)
    shown = (np.rint(255 * (one[..., :3] if one.shape[2] > 2 else one[..., [0, 0, 0]])) for one in levels)
    return [one.astype(np.uint8) for one in shown], how


def _undoing(pixels: Array, known: Sequence[Normalisation]) -> tuple[Any, Any, str]:
    """The first normalisation that these pixels can have come from, or else their own range."""
    if pixels.dtype == np.uint8:
        return 0, 1 / 255, ""
    candidates = [(*one, "; normalisation undone") for one in known if len(one.mean) in (1, pixels.shape[1])]
    for mean, std, how in (*candidates, (np.zeros(1), np.ones(1), "")):
        if np.mean(np.abs(pixels * std + mean - 0.5) <= 0.51) >= _IN_RANGE:
            return mean, std, how
    low, high = np.nanquantile(pixels, [0.001, 0.999], axis=0)
    span = np.maximum(high - low, 1e-12)
    return -low / span, 1 / span, "; stretched from black to white, as no known normalisation fits"


def _objects(value: Mapping[str, Any], classes: Sequence[str]) -> Objects:
    parts = {name: _plain(part) for name, part in value.items()}
    labels = parts.get("labels", np.zeros(len(parts["boxes"]), np.int64))
    return Objects([_in_words(label, classes) for label in labels], {**parts, "labels": labels})


def _in_words(value: Any, classes: Sequence[str]) -> str:
    if isinstance(value, str | Mapping):
        return str(value)
    value = np.asarray(value)
    if value.ndim == 0 and value.dtype.kind in "iu" and -1 <= value < len(classes) > 0:
        return "no label" if value < 0 else classes[int(value)]
    if value.shape == (len(classes),) and len(classes):  # several classes, or two that were mixed
        chosen = [n for n in np.argsort(-value, kind="stable")[:_MOST_CLASSES] if value[n] > 1e-3]
        names = [classes[n] if value[n] == 1 else f"{classes[n]} {value[n]:.2f}" for n in chosen]
        return ", ".join(names) or ("no label" if value.min() < 0 else "no class")
    return np.array2string(value, precision=4, threshold=8)
