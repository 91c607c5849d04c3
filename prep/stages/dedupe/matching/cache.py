"""What dedupe keeps between runs, in the files of `prep.workspace.cache`.

Every entry is a pure function of stored bytes, so the cache changes how long a run takes and never what it
finds.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL
import simplejpeg
from xxhash import xxh3_128

from prep.format.files import fingerprint
from prep.graph import Pairs
from prep.locks import file_lock
from prep.stages.dedupe.matching.corpus import Corpus
from prep.workspace import Workspace
from prep.workspace.cache import hold_only, load, save

VERSION = "12"
"""Change this with any change to signatures, the search, alignment or the proofs."""


def cache_folder(workspace: Workspace, corpus: Corpus) -> Path:
    """The cache, holding nothing of any image that is not in the corpus."""
    # Another release of a library may round differently.
    libraries = [np.__version__, cv2.__version__, simplejpeg.__version__, PIL.__version__]
    with file_lock(workspace.folder("cache") / "dedupe.lock"):  # of several tasks, the first clears it
        folder = workspace.folder("cache", "dedupe", f"{VERSION}-{fingerprint(libraries)[:8]}")
        hold_only(folder, corpus.images["checksum"], corpus.own)
    return folder


def digest(*inputs: Any) -> str:
    """A name for a result, from all that it depends on: arrays, and values that `repr` spells out."""
    state = xxh3_128()
    for each in inputs:
        is_array = isinstance(each, np.ndarray)
        state.update(repr((each.shape, each.dtype.str) if is_array else each).encode())
        state.update(np.ascontiguousarray(each).reshape(-1).view(np.uint8).data if is_array else b"")
    return state.hexdigest()


def remembered(folder: Path, name: str, compute: Callable[[], Pairs]) -> Pairs:
    """The pairs that `compute` finds, under their `digest`. `folder` holds the latest such result."""
    pairs = load(folder / name, np.int64)
    if pairs is None:
        save(folder / name, pairs := compute())
    for path in folder.glob("[!.]*"):  # not what another task is writing
        if path.name != name:
            path.unlink(missing_ok=True)
    return pairs.reshape(-1, 2)
