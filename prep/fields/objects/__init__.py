"""Objects: boxes with a class, each perhaps with outlines, a run-length mask or keypoints, or of a crowd.

column      as Arrow, and as flat arrays
placing     from the annotation's coordinates to the stored pixels, by `drawn` and `follow`
versions    whether copies agree
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, Mask, as_mask, numbered, whole
from prep.fields.kind import Box, Column, Drawing, Held, Kind
from prep.fields.objects.column import CORNERS, ROW, Flat, counts_of, items_of, names_of, nested, renamed
from prep.fields.objects.versions import versions
from prep.format import objects as stored_form
from prep.spill import pieces, spilled, taken
from prep.wording import some
from prep.workspace.schema import KEPT

if TYPE_CHECKING:
    from prep.options.resize import ResizeOptions

_MOST_DRAWN = 50
_ROWS_AT_ONCE = 512  # that are Python objects


class Objects(Kind):
    """An image without any is background, and yields to a copy that has some."""

    noun = "objects"
    plural = "boxes"

    @property
    def columns(self) -> Sequence[str]:
        return [self.name]

    def present(self, rows: pa.Table) -> Mask:
        return counts_of(rows[self.name]) > 0

    def counts(self, rows: pa.Table) -> Ints:
        return counts_of(rows[self.name])

    def placed(self, rows: pa.Table, options: "ResizeOptions", spool: Path) -> dict[str, Column]:
        from prep.fields.objects.placing import placed  # late, as only resize needs the decoders

        if (is_out := ~as_mask(pc.equal(rows["status"], KEPT))).any():
            kept = taken(rows.select([self.name]), np.where(is_out, -1, np.arange(len(rows))))
            rows = rows.drop_columns(self.name).append_column(self.name, spilled(kept, spool)[0])
        column, moved = placed(self.field, rows, options, spool)
        if self.field.form != "yolo" or not moved.any():
            return {self.name: column}

        def retold(piece: pa.Table) -> pa.Table:
            lines = pa.array(map(self._as_yolo, _each(piece[self.name])), pa.large_string(), size=len(piece))
            return pa.table({"text": pc.if_else(piece["moved"], lines, piece["text"])})

        table = pa.table({self.name: column, "moved": moved, "text": rows["text"]})
        return {self.name: column, "text": spilled(map(retold, pieces(table)), spool)[0]}

    def class_names(self, rows: pa.Table) -> pa.Array:
        names = names_of(rows[self.name])
        return nested(names, np.repeat(np.arange(len(rows)), self.counts(rows)), len(rows))

    def with_class_names(self, rows: pa.Table, names: pa.Array) -> dict[str, Column]:
        return {self.name: renamed(whole(rows[self.name]), names)}

    def corrected(self, names: list[str] | None, said: list[str]) -> list[str]:
        if not names:
            raise ValueError("it has no objects")
        if len(said) > 1 or len(set(names)) > 1:
            raise ValueError(f"its objects are {some(dict.fromkeys(names), 10)}, so say which with OLD=NEW")
        return said * len(names)

    def versions(self, rows: pa.Table) -> Column:
        return versions(rows[self.name], rows["cluster"], len(self.field.points))

    def strata(self, rows: pa.Table) -> Column:
        """A class counts once in an image."""
        codes, names = numbered(names_of(rows[self.name]))
        owners = np.repeat(np.arange(len(rows)), counts_of(rows[self.name]))
        pairs = np.unique(owners << 32 | codes)
        return nested(names.take(pairs & 0xFFFFFFFF), pairs >> 32, len(rows))

    def stored(self, rows: pa.Table) -> Column:
        flat = Flat.of(items_of(rows[self.name]), len(self.field.points))
        members = _each(flat.attributes(len(rows), self.field.classes))
        encoded = (stored_form.Objects(**member).encoded() for member in members)
        return pa.array(encoded, pa.large_binary(), size=len(rows))

    def restored(self, held: Held) -> dict[str, Column]:
        def row(member: bytes, width: int, height: int) -> dict[str, Any]:
            items = [
                {"name": self.field.classes[label], **dict(zip(CORNERS, box, strict=True))}
                | {"iscrowd": iscrowd, "keypoints": keypoints, "outlines": outlines, "runs": runs}
                for box, label, iscrowd, keypoints, outlines, runs in zip(
                    *stored_form.Objects.decoded(member) if member else (), strict=True
                )
            ]
            return {"width": width, "height": height, "items": items}

        sides = (held.records[side].tolist() for side in ("width", "height"))
        return {self.name: pa.array(map(row, held.members, *sides), ROW, size=len(held.members))}

    def restated(self, rows: pa.Table) -> dict[str, Column]:
        """YOLO lines hold ids, so those whose ids are no longer their objects' are written again."""
        if self.field.form != "yolo":
            return {}
        names, texts = self.class_names(rows), whole(rows["text"]).fill_null("")
        ids = pc.index_in(names.values, pa.array(self.field.classes, pa.string())).cast(pa.string())
        due = pc.binary_join(pa.ListArray.from_arrays(names.offsets, ids), " ")
        written = pc.utf8_trim_whitespace(pc.replace_substring_regex(texts, r"\s*(\S+)[^\n]*", r"\1 "))
        stale = as_mask(pc.not_equal(due, written)) & as_mask(pc.not_equal(texts, ""))
        lines = pa.array(map(self._as_yolo, _each(rows[self.name].filter(stale))), texts.type)
        return {"text": pc.replace_with_mask(texts, stale, lines.fill_null(""))}

    def drawing(self, row: Mapping[str, Any]) -> Drawing:
        own = row[self.name]
        if not (own and own["items"]):
            return Drawing()
        items, width, height = own["items"][:_MOST_DRAWN], own["width"], own["height"]
        corners = ((item["name"], *(item[corner] for corner in CORNERS)) for item in items)
        return Drawing(
            boxes=[
                Box(name, x1 / width, y1 / height, (x2 - x1) / width, (y2 - y1) / height)
                for name, x1, y1, x2, y2 in corners
            ],
            outlines=[outline for item in items for outline in item["outlines"]],
            points=[
                item["keypoints"][at : at + 2]
                for item in items
                for at in range(0, len(item["keypoints"]), 3)
                if item["keypoints"][at + 2]
            ],
        )

    def _as_yolo(self, row: Mapping[str, Any] | None) -> str | None:
        """The lines that the objects were read from, for a text that a crop or a turn has made wrong."""
        if row is None:
            return None
        lines, sides = [], np.array([row["width"], row["height"]])
        for item in row["items"]:
            start, end = np.reshape([item[corner] for corner in CORNERS], (2, 2)) / sides
            numbers = [
                *(start + end) / 2,
                *(end - start),
                *(np.reshape(item["keypoints"], (-1, 3)) / (*sides, 1)).flat,
            ]
            if item["outlines"]:
                numbers = list((np.reshape(item["outlines"][0], (-1, 2)) / sides).flat)
            lines.append(
                f"{self.field.classes.index(item['name'])} {' '.join(f'{n:.6g}' for n in numbers)}\n"
            )
        return "".join(lines)


def _each(rows: pa.Table | pa.ChunkedArray) -> Iterator[Any]:
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield from rows[start : start + _ROWS_AT_ONCE].to_pylist()
