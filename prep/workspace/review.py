"""What `prep review` leaves under `cache/review/`, and how much of it still holds.

    findings.parquet      a row for each image that was reviewed
    MODEL/NAME.parquet    the vectors of some images

Every row names its image by the checksum of the stored bytes. So a finding follows a file that is renamed,
never passes to another picture under the same name, and can be forgotten with its image.
"""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import as_ints
from prep.errors import PrepError
from prep.flags import FLAG_SETS
from prep.format.files import remove_temporaries
from prep.spill import cells_at
from prep.splits import TRAIN
from prep.workspace.files import read_table, write_table
from prep.workspace.rows import joined_rows
from prep.workspace.schema import CORRECTION, FLAG_BITS, KEPT, column_of
from prep.workspace.store import STAGES, Stage, Workspace

OUTLIER = "outlier"
"""The flag, and the column of the findings that says who has it."""

FINDINGS = pa.schema(
    [
        ("checksum", pa.uint64()),
        ("label", pa.string()),  # as it was then
        ("in_train", pa.bool_()),
        ("suggested_label", pa.string()),
        ("confidence", pa.float32()),
        ("nearest", pa.uint64()),  # a checksum
        ("similarity", pa.float32()),
        (OUTLIER, pa.bool_()),
        ("oddness", pa.float32()),
    ],
)


@dataclass(frozen=True)
class Review:
    rows: pa.Table
    """One for each of resize's, in the same order, and null wherever nothing holds:

    suggested_label   for an image whose label looks wrong
    confidence        the estimated chance that the suggestion is right
    nearest           for an image outside train, the path of the most similar one in train
    nearest_row       the number of that one's row
    similarity        the cosine of their vectors, at most 1
    outlier           never null
    oddness           1 less the similarity to the images most like it: the higher, the more of an outlier
    """
    is_outdated: bool
    """Whether images, labels or splits have changed since, so that another review would have more to say."""

    def listed(self, rows: pa.Table) -> dict[str, pa.ChunkedArray]:
        """What a review adds to `prep list`, and the `flags` of the joined `rows` with its own."""
        bits = rows[FLAG_BITS].cast(pa.int32())
        bits = pc.if_else(self.rows[OUTLIER], pc.add(bits.fill_null(0), len(FLAG_SETS)), bits)
        flags = pa.array([*FLAG_SETS, *([*names, OUTLIER] for names in FLAG_SETS)]).take(bits)
        names = ("suggested_label", "confidence", "nearest", "similarity", "oddness")
        return {"flags": flags, **{name: self.rows[name] for name in names}}


def review_folder(workspace: Workspace) -> Path:
    return workspace.root / "cache" / "review"


def subjects(workspace: Workspace, more: tuple[str, ...] = ()) -> pa.Table:
    """Each row's `path`, `checksum`, `kept`, `label`, `split` and `in_train`, by the stages that are current.

    `label` is null unless the dataset has one class an image. `more` names further columns of resize's.
    """
    through: Stage = next((last for last, stage in pairwise(STAGES) if workspace.problem(stage)), "split")
    schema = workspace.schema()
    labels = column_of(schema.label)
    rows = joined_rows(workspace, through, ["path", "checksum", "given_split", labels, *more])
    kept = pc.equal(rows["status"], KEPT)
    split = rows["split" if through == "split" and workspace.last("split") else "given_split"]
    own = {
        "kept": kept,
        "label": pc.binary_join(rows[labels], "") if schema.has_cls else pa.nulls(len(rows), pa.string()),
        "split": pc.if_else(kept, split, None),
        "in_train": pc.and_(kept, pc.equal(split, TRAIN).fill_null(False)),
    }
    return pa.table({**dict(zip(rows.column_names, rows.columns, strict=True)), **own})


def write_review(workspace: Workspace, findings: pa.Table) -> None:
    table = findings.select(FINDINGS.names).cast(FINDINGS)
    review_folder(workspace).mkdir(parents=True, exist_ok=True)
    write_table(_findings_path(workspace), table)


def read_review(workspace: Workspace) -> Review | None:
    """The findings that later runs cannot have overturned, or None if there has been no review.

    A suggestion holds while the image keeps its label, and no correction confirms that. A new image may be
    nearer than the nearest, or keep an outlier company, so the nearest hold until an image enters train, and
    the outliers until one is added.
    """
    if (then := _sound(_findings_path(workspace))) is None:
        return None
    has_corrections = bool(workspace.resized().details.get("has_corrections"))
    now = subjects(workspace, (CORRECTION,) * has_corrections)
    image = pc.if_else(now["kept"], now["checksum"], None)
    trained = pc.if_else(now["in_train"], image, None)
    own = then.take(_position(image, then["checksum"]))
    # Identical files may have different labels, and each its own suggestion.
    labelled = then.take(
        _position(_labelled(image, now["label"]), _labelled(then["checksum"], then["label"]))
    )
    none_added = _among(image, then["checksum"])
    none_entered = _among(trained, then["checksum"].filter(then["in_train"]))

    classes = pa.array(workspace.schema().label.classes, pa.string())
    suggests = pc.is_in(labelled["suggested_label"], classes)
    if has_corrections:
        suggests = pc.and_(suggests, now[CORRECTION].is_null())
    held_out = pc.and_not(now["split"].is_valid(), now["in_train"])
    tested = then.filter(then["nearest"].is_valid())
    tested = tested.take(
        _position(pc.if_else(pc.and_(held_out, none_entered), image, None), tested["checksum"])
    )
    nearest_row = _position(tested["nearest"], trained)
    rows = {
        "suggested_label": pc.if_else(suggests, labelled["suggested_label"], None),
        "confidence": pc.if_else(suggests, labelled["confidence"], None),
        "nearest": cells_at(now["path"], as_ints(nearest_row)),
        "nearest_row": nearest_row,
        "similarity": pc.if_else(nearest_row.is_valid(), tested["similarity"], None),
        OUTLIER: pc.and_(own[OUTLIER].fill_null(False), none_added),
        "oddness": pc.if_else(none_added, own["oddness"], None),
    }
    facts = ["checksum", "label", "in_train"]
    before, after = (_in_order(table.select(facts)) for table in (then, now.filter(now["kept"])))
    orphaned = then["nearest"].null_count > then["similarity"].null_count  # by `forget_departed`
    return Review(pa.table(rows), orphaned or not before.equals(after))


def forget_departed(workspace: Workspace) -> None:
    """Remove the vectors and findings of the images that resize no longer stores, and whatever is damaged."""
    folder = review_folder(workspace)
    if not folder.exists():
        return
    for inner in (folder, *folder.glob("*/")):
        remove_temporaries(inner)
    cached = {}
    for path in sorted(folder.rglob("*.parquet")):
        if (table := _sound(path, ["checksum"])) is None:
            path.unlink()
        else:
            cached[path] = table["checksum"].combine_chunks()
    stored = workspace.table(workspace.resized(), ["checksum"])["checksum"]
    # In one search for all files, since each search first hashes every stored image.
    stays, end = _position(pa.chunked_array(list(cached.values()), pa.uint64()), stored).is_valid(), 0
    for path, checksums in cached.items():
        own, end = stays.slice(end, len(checksums)), end + len(checksums)
        if pc.all(own, min_count=0).as_py():
            continue
        if (table := _sound(path)) is None or not pc.any(own).as_py():
            path.unlink()
            continue
        if (at := table.schema.get_field_index("nearest")) >= 0:
            table = table.set_column(at, "nearest", stored.take(_position(table["nearest"], stored)))
        write_table(path, table.filter(own))


def _findings_path(workspace: Workspace) -> Path:
    return review_folder(workspace) / "findings.parquet"


def _sound(path: Path, columns: list[str] | None = None) -> pa.Table | None:
    """None if it is missing or damaged, since the next review makes it again."""
    try:
        return read_table(path, columns)
    except PrepError:
        return None


def _position(column: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.index_in(column, values.combine_chunks(), skip_nulls=True)


def _among(column: pa.ChunkedArray, values: pa.ChunkedArray) -> bool:
    return bool(_position(column, values).null_count == column.null_count)


def _labelled(checksums: pa.ChunkedArray, labels: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(checksums.cast(pa.string()), labels, " ")


def _in_order(table: pa.Table) -> pa.Table:
    return table.sort_by([(name, "ascending") for name in table.column_names])
