"""A caption or other annotation text, which is empty if the sample has none. A batch is a tuple."""

from loaders.fields.base import Kind
from loaders.read.records import Record


class Text(Kind):
    target_rank = 2

    def value(self, record: Record) -> str:
        return record.member(self.name, b"").decode()
