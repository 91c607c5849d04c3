"""How a workspace has read its source so far, so that the next scan reads it in the same way."""

import logging
from collections import defaultdict
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.format.remote import absolute
from prep.options.resize import ResizeOptions
from prep.sources.layout import Meaning
from prep.sources.layout.guess import templates_for
from prep.sources.scan import Precedent
from prep.sources.source import prefix_of
from prep.splits import split_in
from prep.text import without_secrets
from prep.workspace import Record, Workspace
from prep.workspace.history import has_promised, has_served_another, settled_questions

_UNKNOWN_TO_0_2 = ("Parquet", "DICOM", "video", "TIFF")

log = logging.getLogger(__name__)


def last_resize(workspace: Workspace) -> Record | None:
    try:
        return workspace.last("resize")
    except PrepError:  # This run replaces a damaged record.
        return None


def precedent_of(workspace: Workspace, options: ResizeOptions) -> Precedent:
    if (record := last_resize(workspace)) is None:
        return Precedent()

    def chosen(*columns: str) -> pa.Table:
        rows = workspace.table(record, ["path", "reason", *columns])
        return rows.filter(pc.invert(pc.match_substring(rows["reason"], "matched by --").fill_null(False)))

    details, is_unasked = record.details, "fields" not in record.details
    guessed = _layouts(chosen("given_split", "folder"), options) if is_unasked else details.get("guessed", {})
    return Precedent(
        classes=workspace.source_schema(record).label.classes if options.append else (),
        label=workspace.source_schema(record).label,
        label_column=details.get("label_column"),
        globs=details.get("globs", {}),
        templates=details.get("templates", ()),
        guessed=guessed if is_unasked or has_promised(workspace) else {},
        unopened=details.get("unopened", _UNKNOWN_TO_0_2),
        settled=settled_questions(workspace, record),
        rows=cache(lambda: chosen("given_split")),
        is_unasked=is_unasked,
        elsewhere=cache(lambda: _served_before(workspace, record, options)),
    )


def places_of(options: ResizeOptions) -> tuple[list[str], str]:
    """Where the tables and the folders of masks and pairs are, and where SRC is."""
    places = [options.source, *options.labels, *options.sources[len(options.sources_by_split) :]]
    source, *annotations = (without_secrets(absolute(place)) for place in places)
    return annotations, source


def _served_before(workspace: Workspace, record: Record, options: ResizeOptions) -> list[str]:
    """Last month's row or mask for `a/1.jpg` must not go to this month's `b/1.jpg`."""
    if not (options.append and has_served_another(workspace, *places_of(options))):
        return []
    if options.labels:
        log.info(
            "Stored images that SRC lacks keep the labels they were read with; --overrides corrects them."
        )
    paths: list[str] = workspace.table(record, ["path"])["path"].to_pylist()
    return paths


def _layouts(rows: pa.Table, options: ResizeOptions) -> dict[str, list[str]]:
    """Version 1 stores no templates, but its rows show what each folder meant."""
    rows = rows.append_column("place", pc.replace_substring_regex(rows["path"], "/?[^/]*$", ""))
    meanings: dict[str | None, dict[str, Meaning]] = defaultdict(dict)
    for row in rows.group_by(["place", "given_split", "folder"], use_threads=False).aggregate([]).to_pylist():
        names, split, folder = row["place"].split("/"), row["given_split"], row["folder"]
        source = split if split == names[0] and split in options.sources_by_split else None
        # Otherwise a table gave the split.
        is_spelt = list(map(split_in, names)).count(split) > list(map(split_in, folder.split("/"))).count(
            split
        )
        meaning = Meaning(split if is_spelt else None, folder.partition("/")[0] or None, folder)
        meanings[source]["/".join(names[bool(source) :])] = meaning
    return {prefix_of(source): templates_for(own) for source, own in meanings.items()}
