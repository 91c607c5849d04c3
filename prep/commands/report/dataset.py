"""A finished dataset as the report sees it: every image is kept, and no match or correction is known."""

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from prep.columns import split_codes, splits_in
from prep.commands.finished import dataset_rows
from prep.commands.report.page.model import Picture
from prep.commands.report.state import NO_CORRECTIONS, NO_PAIRS, State
from prep.errors import PrepError
from prep.fields import kinds
from prep.format import Manifest, ShardError
from prep.format.storage import Store
from prep.quality.captions import count_captions
from prep.quality.findings import Findings
from prep.workspace.schema import COLUMN_PREFIX


def dataset_state(store: Store, manifest: Manifest) -> State:
    if manifest.is_tree:
        raise PrepError(
            f"{store} is a {manifest.container} export, whose index does not lead to its pictures; give "
            "its workspace, or a dataset written with --format wds."
        )
    rows = dataset_rows(store, manifest, kinds(manifest.schema))
    names, none = splits_in(rows["split"]), np.full(len(rows), -1, np.int32)
    splits = split_codes(rows["split"], names)
    texts = (rows[column] for field in kinds(manifest.schema) for column in field.captions)
    captions = (count_captions(text, rows["path"], splits) for text in texts)
    return State(
        settings=manifest.settings,
        schema=manifest.schema,
        rows=rows,
        kept_columns=[
            n.removeprefix(COLUMN_PREFIX) for n in rows.column_names if n.startswith(COLUMN_PREFIX)
        ],
        kept=np.ones(len(rows), np.bool_),
        split_names=names,
        given=none,
        splits=splits,
        clusters=none,
        pictures=none,
        keepers=none,
        pairs=NO_PAIRS,
        grouping=None,
        own_column=lambda *_: pa.chunked_array([pa.nulls(len(rows), pa.string())]),
        corrections=NO_CORRECTIONS,
        examined=Findings([], [], next(captions, None)),
        review=None,
        is_dataset=True,
    )


def read_stored(store: Store, picture: Picture) -> bytes:
    shard, offset, length, checksum = picture.stored
    try:
        data = store.read_range(shard, offset, length)
    except OSError as error:
        raise ShardError(f"Cannot read {store.path(shard)} ({error.strerror}); run `prep verify`.") from error
    if xxh3_64_intdigest(data) != checksum:
        raise ShardError(f"{store.path(shard)} does not match its checksums; run `prep verify`.")
    return data
