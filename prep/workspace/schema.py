"""The columns of each stage's table.

Resize's table has one row per input image, sorted by path. The tables of dedupe and split have the same
rows in the same order, so a row's number is all that joins them. Each has its own `status` and `reason`,
null wherever the stage leaves the earlier verdict alone.
"""

import pyarrow as pa

from prep.format.schema import Field

KEPT = "kept"
DUPLICATE = "duplicate"
LEAK = "leak"
REJECTED = "rejected"
FILTERED = "filtered"

COLUMN_PREFIX = "column:"
"""Resize's table also has each other column of the label tables and sidecars, as text, under this prefix."""
GROUP_PREFIX = "group:"
"""And under this one, each kind of id that containers imply, such as `patient`. These are never published."""
SOURCE_PATH = "source_path"
"""And if any `path` has a pseudonym in it, the real one in this column, which is null for the others."""
SOURCE_PREFIX = "source:"
"""Where the user has changed a field's column, the source's own stands under this prefix."""
CORRECTION = "correction"
"""And if there are any, this column has what the `label` lines of `--overrides` say of each row."""

UNCHOSEN = "not chosen by "
"""In the reason of a row that `--where` or a limit has filtered."""


def column_of(field: Field) -> str:
    """Where resize's table holds a number, or lists of class names. A prefix keeps a user's name apart."""
    return "labels" if field.name == "label" and not field.is_number else f"field:{field.name}"


LISTED = pa.schema(
    [
        ("path", pa.string()),
        ("key", pa.string()),
        ("status", pa.string()),  # kept, rejected or filtered
        ("reason", pa.string()),  # why it is not kept; a warning, if any, when it is
        ("given_split", pa.string()),  # null unless the source says
        ("folder", pa.string()),  # the image's folder less any split folder: what `--group-by folder` means
    ]
)
"""What is known of an image before it is decoded, besides the columns of its fields (`prep.fields`)."""

STORED = pa.schema(
    [
        ("digest", pa.binary(16)),  # XXH3-128 of the original file
        ("original_bytes", pa.int64()),  # less a JPEG's metadata and trailing bytes
        ("original_width", pa.int32()),  # upright
        ("original_height", pa.int32()),
        ("lossless", pa.bool_()),  # of the original's coding
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("part", pa.string()),  # identical files may share one stored image, and a part may hold unused ones
        ("offset", pa.int64()),
        ("length", pa.int64()),
        ("checksum", pa.uint64()),  # XXH3-64 of the stored bytes
    ]
)
"""What decoding adds, besides a `Place` for each file that follows the image. Null unless it was stored."""

OBSERVED = pa.schema(
    [
        ("original_format", pa.string()),  # null for what a container decodes, such as a frame
        ("original_mode", pa.string()),
        ("measures", pa.binary(8)),  # of `prep.images.measures`
        ("counts", pa.large_binary()),  # of `prep.images.mask_ids`; null for a mask with very many values
    ]
)
"""It also adds these, which 0.2 did not."""

DEDUPE = pa.schema(
    [
        ("status", pa.string()),  # duplicate, leak or filtered; null if the image stays
        ("reason", pa.string()),  # may be a warning on an image that stays
        ("cluster", pa.string()),  # shared by copies and variants: the key of one of them; null if alone
        ("picture", pa.string()),  # shared by proven copies only, named in the same way
        ("duplicate_of", pa.string()),  # path
    ]
)

FLAG_BITS = "flag_bits"
"""Dedupe's table also has this byte of `prep.flags` for each stored image, unless 0.2 wrote it."""

MATCH_KINDS = ("variant", "copy", "exact")
"""From the least certain to the most."""

PAIRS = pa.schema(
    [
        ("path", pa.string()),
        ("other", pa.string()),
        ("kind", pa.string()),  # one of MATCH_KINDS
        ("score", pa.float32()),  # up to 1, which copies and the user's matches have
        ("against", pa.bool_()),  # whether `other` is a path in a dataset of --against
    ]
)
"""Confirmed pairs: enough to join each cluster, though not every pair within it."""

LOOK = pa.field("look", pa.binary(32))
"""A column of dedupe's `looks`: a perceptual code, by which split knows a picture that returns."""

SPLIT = pa.schema(
    [
        ("status", pa.string()),  # leak, or kept for a duplicate that must be predicted on; else null
        ("reason", pa.string()),
        ("group", pa.string()),
        ("split", pa.string()),  # null unless the image is kept
        ("fold", pa.int32()),
    ]
)
