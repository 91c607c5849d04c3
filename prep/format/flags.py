"""The samples' quality flags: for each split, an array of a byte a sample, as `prep.flags` spells them out.

They stand beside the index, and outside the dataset's id. So a dataset keeps its id and its shards when
a sample is flagged otherwise, and one that was written without flags is none the less up to date.
"""

import numpy as np
from numpy.typing import NDArray

from prep.format.manifest import INDEX_FOLDER, Manifest
from prep.format.reader import load_array
from prep.format.storage import Store


def flags_name(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.flags.npy"


def read_flags(store: Store, manifest: Manifest, split: str) -> NDArray[np.uint8] | None:
    """In stored order. None if the dataset was made without dedupe, or by shardprep 0.2."""
    return next((load_array(store, file) for file in manifest.extras if file.name == flags_name(split)), None)
