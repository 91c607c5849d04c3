"""TFRecord shards of `tf.train.Example`, written without TensorFlow.

An example has a bytes feature for `key` and for each member (`image`, `meta`, `text`, `mask`), and int64
features for `label`, `fold`, `width` and `height`. A number is a float feature. Only length-delimited fields
occur, so the protocol buffer encoding takes a few lines.
"""

import math
import struct
from collections.abc import Container, Iterable

import google_crc32c

from prep.format import UNLABELLED
from prep.format.batches import Batch, Offsets
from prep.format.writing import Format, Target, Written

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_RECORD_HEADER = 12


class TfRecord(Format):
    name = "tfrecord"
    shard_pattern = "{}.tfrecord"

    def write(self, target: Target, batches: Iterable[Batch]) -> Written:
        found = []
        with target.path.open("wb", buffering=1 << 20) as file:
            for batch in batches:
                lists = {name for name in batch.ids if target.schema[name].is_list}
                for number in range(len(batch)):
                    example, offsets = _example(batch, number, lists)
                    start = file.tell() + _RECORD_HEADER
                    length = struct.pack("<Q", len(example))
                    file.writelines((length, _masked_crc(length), example, _masked_crc(example)))
                    found.append({member: start + offset for member, offset in offsets.items()})
        return Written(found)


def _example(batch: Batch, at: int, lists: Container[str]) -> tuple[bytes, Offsets]:
    numbers = {name: ids[at] or ([] if name in lists else [UNLABELLED]) for name, ids in batch.ids.items()}
    numbers |= {"fold": [batch.folds[at]], "width": [batch.widths[at]], "height": [batch.heights[at]]}
    features = _feature("key", _BYTES_LIST, batch.keys[at].encode())
    for name, values in numbers.items():
        features += _feature(name, _INT64_LIST, b"".join(map(_varint, values)))
    for name, column in batch.numbers.items():
        features += _feature(
            name, _FLOAT_LIST, struct.pack("<f", math.nan if column[at] is None else column[at])
        )
    offsets = {}
    for member, contents in batch.members.items():
        data = contents[at] or b""  # every example has every feature, as parsers expect
        features += _feature(member, _BYTES_LIST, data)
        offsets[member] = len(features) - len(data)
    example = _field(1, features)
    return example, {member: offset + len(example) - len(features) for member, offset in offsets.items()}


def _feature(name: str, kind: int, value: bytes) -> bytes:
    """An entry of the map `Features.feature`. It ends with `value`."""
    return _field(1, _field(1, name.encode()) + _field(2, _field(kind, _field(1, value))))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    number &= (1 << 64) - 1
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)


def _masked_crc(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


FORMAT = TfRecord()
