"""The one home of a dataset on disk: manifest, index and containers. docs/formats.md describes them.

This is all that `loaders` imports from `prep`, so it needs only NumPy and xxhash, and fsspec for URLs.
"""

from prep.flags import FLAG_SETS
from prep.format.errors import ShardError
from prep.format.index import NO_FOLD, UNLABELLED, sample_key
from prep.format.manifest import Manifest, read_manifest
from prep.format.reader import SplitReader
from prep.format.schema import Field, Schema
from prep.splits import SPLITS, TEST, TRAIN, VAL
from prep.text import without_secrets

__all__ = [
    "FLAG_SETS",
    "NO_FOLD",
    "SPLITS",
    "TEST",
    "TRAIN",
    "UNLABELLED",
    "VAL",
    "Field",
    "Manifest",
    "Schema",
    "ShardError",
    "SplitReader",
    "read_manifest",
    "sample_key",
    "without_secrets",
]
