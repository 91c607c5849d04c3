"""The fields that say which sample this is. Any dataset has them beside its schema."""

import json
from typing import Any, cast

from loaders.fields.base import Kind
from loaders.fields.columns import Column, Room
from loaders.read.records import Record
from loaders.read.stored import StoredRecord
from prep.format.schema import META


class Index(Kind):
    members = ()

    def value(self, record: Record) -> int:
        return cast(StoredRecord, record).shown


class Path(Kind):
    members = (META,)

    def value(self, record: Record) -> str:
        return record.path()


class Meta(Kind):
    def value(self, record: Record) -> Any:
        return json.loads(record.member(META, b"{}"))

    def column(self, room: Room) -> Column:
        return Column(list)  # nulls and lists of any length do not stack
