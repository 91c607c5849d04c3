"""Parquet shards as the Hugging Face Hub lays them out, written without `datasets`.

The index needs each member's bytes in one piece. Pictures are so in their columns, which are not compressed.
The other members are columns of their own types, so their bytes also follow each row group, where Parquet
allows padding and its readers never look.
"""

import json
import mmap
import struct
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from prep.errors import PrepError
from prep.exports.shapes import shapes_in
from prep.format.batches import Batch, Offsets
from prep.format.manifest import DATA_FOLDER
from prep.format.schema import META, VALUES, Field, Schema
from prep.format.writing import Format, Target, Written
from prep.splits import VAL

_MOST_SHARDS = 99_999
_BEGINNING = 32


class _Feature(NamedTuple):
    """A type, to Arrow and to `datasets`, which ignores its own description of a column if they differ."""

    arrow: pa.DataType
    described: dict[str, Any]


_Column = tuple[_Feature, Sequence[Any]]

_IMAGE = _Feature(pa.struct({"bytes": pa.binary(), "path": pa.string()}), {"_type": "Image"})
_TEXT, _INTEGER, _NUMBER = (
    _Feature(pa.type_for_alias(name), {"_type": "Value", "dtype": name})
    for name in ("string", "int64", "float64")
)


class Parquet(Format):
    name = "parquet"
    shard_pattern = DATA_FOLDER + "/{}.parquet"

    def shard_name(self, split: str, number: int, count: int) -> str:
        """Only under such names does `datasets` find splits of any name."""
        if count > _MOST_SHARDS:
            raise PrepError(
                f"{split} would have over {_MOST_SHARDS:,} Parquet files; give a larger --shard-size."
            )
        return self.shard_pattern.format(
            f"{'validation' if split == VAL else split}-{number:05}-of-{count:05}"
        )

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        pictures = [field.name for field in target.schema if _column(field) in (_pictures, _arrays)]
        found: list[Offsets] = []
        beginnings: dict[str, list[bytes | None]] = {name: [] for name in pictures}
        with ExitStack() as stack:
            file, writer = stack.enter_context(pa.OSFile(str(target.path), "wb")), None
            for batch in batches:
                table = _table(target.schema, batch)
                writer = writer or stack.enter_context(_writer(file, table.schema))
                writer.write_table(table)  # a row group of a few megabytes, as the Hub's viewer wants
                found += _pad(file, batch, [name for name in batch.members if name not in pictures])
                for name, own in beginnings.items():
                    own += [
                        data and struct.pack("<I", len(data)) + data[:_BEGINNING]
                        for data in batch.members[name]
                    ]
        for name, own in beginnings.items():
            _locate(target.path, name, own, found)
        return Written(found)


def _writer(file: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        file,
        schema,
        compression="none",
        use_dictionary=False,
        write_statistics=False,
        write_page_checksum=True,
    )


def _pad(file: pa.NativeFile, batch: Batch, members: Sequence[str]) -> list[Offsets]:
    found: list[Offsets] = [{} for _ in batch.keys]
    padding, start = bytearray(), file.tell()
    for at, offsets in enumerate(found):
        for member in members:
            if (data := batch.members[member][at]) is not None:
                offsets[member] = start + len(padding)
                padding += data
    file.write(padding)
    return found


def _locate(path: Path, member: str, beginnings: Sequence[bytes | None], found: list[Offsets]) -> None:
    """Add a column's offsets. Each value follows its length, with at most a page's header before that."""
    about, row = pq.read_metadata(path), 0
    column = [about.schema.column(at).path for at in range(about.num_columns)].index(f"{member}.bytes")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for group in map(about.row_group, range(about.num_row_groups)):
            position = group.column(column).data_page_offset
            for at in range(row, row := row + group.num_rows):
                if beginning := beginnings[at]:
                    start = content.find(beginning, position)
                    assert start > 0, f"Arrow has not stored {member} plainly"
                    found[at][member] = start + 4
                    position = start + 4 + struct.unpack_from("<I", beginning)[0]


def _table(schema: Schema, batch: Batch) -> pa.Table:
    """The fields, then the other keys of `KEY.json`, then the image's size."""
    columns = {field.name: own for field in schema if (own := _column(field)(field, batch))}
    metas = [json.loads(meta or b"{}") for meta in batch.members[META]]
    for key, first in metas[0].items():
        if key not in schema or schema[key].extension:
            name = key
            while name in columns or (name != key and name in metas[0]):
                name = f"source_{name}"
            columns[name] = _INTEGER if isinstance(first, int) else _TEXT, [meta[key] for meta in metas]
    columns.setdefault("width", (_INTEGER, batch.widths))
    columns.setdefault("height", (_INTEGER, batch.heights))
    features = {name: feature.described for name, (feature, _) in columns.items()}
    return pa.table(
        {name: pa.array(values, feature.arrow) for name, (feature, values) in columns.items()},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )


def _list_of(item: _Feature) -> _Feature:
    """Newer versions of `datasets` call it `List`, and still read this."""
    return _Feature(pa.list_(item.arrow), {"_type": "Sequence", "feature": item.described})


def _class_of(field: Field) -> _Feature:
    return _Feature(pa.int64(), {"_type": "ClassLabel", "names": field.classes})


def _pictures(field: Field, batch: Batch) -> _Column:
    files = zip(batch.keys, batch.members[field.name], strict=True)
    return _IMAGE, [data and {"bytes": data, "path": f"{key}.{field.extension}"} for key, data in files]


def _arrays(field: Field, batch: Batch) -> _Column:
    """`datasets` has no type for a NumPy file, so its bytes are left for `numpy.load`."""
    described = {"bytes": {"_type": "Value", "dtype": "binary"}, "path": _TEXT.described}
    return _Feature(_IMAGE.arrow, described), _pictures(field, batch)[1]


def _number(field: Field, batch: Batch) -> _Column:
    return _NUMBER, batch.numbers[field.name]


def _one_class(field: Field, batch: Batch) -> _Column | None:
    return (_class_of(field), batch.single_ids(field.name)) if field.classes else None


def _class_list(field: Field, batch: Batch) -> _Column:
    return _list_of(_class_of(field)), batch.ids[field.name]


def _texts(field: Field, batch: Batch) -> _Column:
    return _TEXT, [(text or b"").decode() for text in batch.members[field.name]]


def _objects(field: Field, batch: Batch) -> _Column:
    """A list for each attribute, under the names that detection datasets on the Hub use."""
    numbers = _list_of(_NUMBER)
    attributes = {
        "bbox": (numbers, "bbox"),
        "category": (_class_of(field), "label"),
        "area": (_NUMBER, "area"),
        "iscrowd": (_INTEGER, "iscrowd"),
        "segmentation": (_list_of(numbers), "outlines"),
        "runs": (_TEXT, "runs"),
        **({"keypoints": (numbers, "keypoints")} if field.points else {}),
    }
    lists = {name: _list_of(item) for name, (item, _) in attributes.items()}
    feature = _Feature(
        pa.struct({name: own.arrow for name, own in lists.items()}),
        {name: own.described for name, own in lists.items()},
    )
    images = map(list, map(shapes_in, batch.members[field.name], batch.widths, batch.heights))
    return feature, [
        {name: [getattr(shape, own) for shape in shapes] for name, (_, own) in attributes.items()}
        for shapes in images
    ]


_COLUMNS: dict[str, Callable[[Field, Batch], _Column | None]] = {
    "image": _pictures,
    "mask": _pictures,
    "paired image": _pictures,
    "class": _one_class,
    "class list": _class_list,
    "number": _number,
    "text": _texts,
    "objects": _objects,
}


def _column(field: Field) -> Callable[[Field, Batch], _Column | None]:
    return _arrays if field.form == VALUES else _COLUMNS[field.kind]


FORMAT = Parquet()
