"""`--against`: other datasets, whose images ours must not match."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prep.errors import UsageError
from prep.options.base import AnyPath
from prep.stages.dedupe.matching.corpus import Corpus
from prep.workspace import Workspace


@dataclass(frozen=True)
class Reference:
    source: AnyPath
    workspace: Workspace
    images: int


def refuse_other_framing(workspace: Workspace, others: Sequence[Workspace]) -> None:
    """A classic hash is of the whole stored image, so it cannot see through cropping or padding."""
    for other in others:
        if _framing(other) != _framing(workspace):
            raise UsageError(
                f"--hash would miss matches in {other.root}, whose images are {_framing(other)} while those "
                f"of {workspace.root} are {_framing(workspace)}; give --against its source folder instead, "
                "resize both with the same --fit and --background, or leave out --hash."
            )


def _framing(workspace: Workspace) -> str:
    settings = workspace.resized().settings
    if settings["fit"] == "pad":
        return f"padded with #{bytes(settings['background']).hex()}"
    return "cropped" if settings["fit"] == "crop" else "whole"


def foreign_paths_of(corpus: Corpus, others: Sequence[Workspace]) -> pa.Array:
    """For each image, its first path in the other datasets, or null if they do not have it."""
    tables = [other.table(other.resized(), ["path"])["path"].combine_chunks() for other in others]
    images, rows = np.unique(np.concatenate([[-1], *corpus.image_of[1:]]), return_index=True)
    first_row = np.zeros(len(corpus.images), np.int64)
    first_row[images[1:]] = rows[1:]
    return pa.concat_arrays([pa.nulls(1, pa.string()), *tables]).take(first_row)
