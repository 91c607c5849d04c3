"""Everything that can be known of a dataset without decoding it: one row per input image."""

import dataclasses
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from prep.decoding import codec
from prep.errors import PrepError
from prep.format import Field, Schema, remote
from prep.format.storage import lies_in
from prep.options.base import AnyPath
from prep.options.resize import ResizeOptions
from prep.sources.annotations import OF_ALL_SOURCES, OF_EACH_SOURCE, annotate, unused
from prep.sources.annotations.draft import Draft, Notes, Purpose
from prep.sources.columns import kept_columns, with_coordinates
from prep.sources.containers import CONTAINERS
from prep.sources.globs import Globs, Places, Selection
from prep.sources.listing import account_for_others, list_source
from prep.sources.names import LegacyNames
from prep.sources.pairs import in_folders
from prep.sources.pictures import unfold
from prep.sources.questions import Precedent
from prep.sources.rows import finished
from prep.sources.source import UNMATCHED, Rules, no_images, open_pictures, open_source, prefix_of
from prep.sources.stores.packed import Keyed
from prep.sources.stores.store import Entry, Visit, locate
from prep.spill import filled
from prep.wording import counted, some
from prep.workspace.schema import column_of

if TYPE_CHECKING:
    from prep.sources.annotations.tables import LabelJoin

__all__ = ["Facts", "Precedent", "Purpose", "Scan", "scan"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Facts:
    """What holds for the dataset as a whole."""

    kept_columns: list[str]
    """Those that `--keep-cols` publishes. The rows hold all."""
    pixel_annotations: list[str]
    """What is passed on although it seems to hold pixel coordinates of the originals."""
    globs: Places = field(default_factory=dict)
    """Those of `--include` and `--exclude`, for the next scan's `Precedent`."""
    layout: list[str] = field(default_factory=list)
    """The templates that the paths were read by, as the user typed them or could have."""
    templates: list[str] = field(default_factory=list)
    guessed: dict[str, list[str]] = field(default_factory=dict)
    settled: list[str] = field(default_factory=list)
    """These three are for the next `Precedent` too."""
    group_column: str | None = None
    """The column with the groups that the source declares itself, as a dataset of ours does."""
    label_column: str | None = None
    """The one column that gave the labels, or "" if none did."""
    unopened: list[str] = field(default_factory=list)
    """The containers that are not read, as the workspace was made before they could be."""
    earlier: int = 0
    """The images that `--append` keeps although the source does not have them."""


@dataclass(frozen=True)
class Scan:
    rows: pa.Table
    """The workspace's `LISTED` columns, with `left_out` and `warning` in place of a verdict; the entries
    `source` and `mask`; and `version`, which changes whenever either of those may have."""
    columns: dict[str, pa.ChunkedArray]
    schema: Schema
    facts: Facts
    skipped: dict[str, int]
    join: "LabelJoin | None" = None


def scan(
    options: ResizeOptions,
    spool: Path,
    precedent: Precedent | None = None,
    purpose: Purpose = "publish",
    groups: Sequence[str] = (),
    *,
    surveys: Path | None = None,
) -> Scan:
    """`groups` are what split is to group by. The file `surveys` remembers what containers hold."""
    codec(options.encoding)
    sources, precedent = options.sources_by_split, precedent or Precedent()
    roots = {prefix_of(split): locate(source) for split, source in sources.items()}
    include, exclude = (Globs(globs, roots, precedent.globs) for globs in (options.include, options.exclude))
    unopened = [name for name in precedent.unopened if not (options.fps and CONTAINERS[name].sequential)]
    visit = Visit(spool, LegacyNames(options.encoding), unopened=frozenset(unopened), surveys=surveys)
    draft = Draft(options, purpose, Selection(include, exclude), visit, groups, precedent)
    if purpose == "match":
        draft.add(open_pictures(options, draft.visit))
        draft.close()
    else:
        _gather(draft, sources)
        draft.close()
        _check_gathered(draft)
    names = sorted(draft.columns)  # those of tables follow, in the tables' order
    annotate(draft, OF_ALL_SOURCES)
    unfold(draft)

    given, notes = draft.columns, draft.notes
    columns = filled(pa.table({name: given[name] for name in dict.fromkeys([*names, *given])}), spool)
    heads = {head.name for head in options.heads}
    published = [name for name in kept_columns(options.keep_cols, columns) if name not in heads]
    unused.check_columns(draft, published)
    needed = [*published, *map(draft.column_named, groups)]
    if error := next((draft.unread[name] for name in needed if name in draft.unread), None):
        raise error
    rows = finished(draft.rows, list(_by_column(draft)), spool)
    in_pixels = with_coordinates(published) + ["KEY.txt"] * notes.has_pixel_texts
    facts = Facts(
        published,
        in_pixels,
        include.places | exclude.places,
        layout=list(notes.layout),
        templates=[
            template.text
            for template in (*options.templates, *options.mask_templates, *options.pair_templates)
        ],
        guessed=draft.guessed,
        settled=sorted(draft.settled | precedent.settled),
        group_column=notes.group_column,
        label_column=notes.final_column.name if notes.final_column else "",
        unopened=unopened,
    )
    skipped = dict(sorted(draft.visit.skipped.items()))
    return Scan(rows, columns, _schema(draft, rows), facts, skipped, notes.join)


def _gather(draft: Draft, sources: Mapping[str | None, AnyPath]) -> None:
    """Add the images of each source, with what it says of them. The keys are the splits that they are for."""
    options, visit = draft.options, draft.visit
    apart = frozenset(map(_real, options.sources[1:]))
    has_masks = _real(options.source) in map(_real, options.mask_folders) if options.masks else None
    for folder in (folder for folder in options.mask_folders if _real(folder) != _real(options.source)):
        masks: Iterable[Entry] = list_source(folder, visit).images
        if len(options.mask_folders) > 1:  # its name may be all that tells train's from val's
            name = os.path.basename(_real(folder))
            masks = (mask._replace(path=f"{name}/{mask.path}") for mask in masks)
        draft.masks.extend(masks)
    draft.pairs = in_folders(options.pairs, visit)
    for folder in options.sources[len(sources) :]:
        if lies_in(folder, options.source):  # so to exclude that folder from the images is no miss
            draft.selection.exclude.match(_real(folder).removeprefix(f"{_real(options.source)}/"))
    if same := next(
        (pair for pair in options.pairs if _real(pair.place) in map(_real, sources.values())), None
    ):
        raise PrepError(f"--pair {same.name} names the images' own folder; give it another, or a template.")
    rules = Rules(options, draft.selection, draft.layout, options.mask_templates, has_masks, apart)
    tables = set(map(locate, options.labels))
    for split, location in sources.items():
        if split and split in draft.included("given_split")[1]["given_split"].unique().to_pylist():
            raise PrepError(f"{os.fspath(options.source)} has a {split} split already; drop --{split}.")
        source = open_source(location, split, visit, rules)
        draft.add(source)
        used = Keyed(annotate(draft, OF_EACH_SOURCE))
        others = source.listing.others.only(entry.path not in used for entry in source.listing.others)
        visit.skipped.update(account_for_others(source.listing, others, tables))
        draft.unused[split] = others
        if not source.images:
            raise no_images(location, visit.skipped)
        if len(sources) > 1 and set(source.left_out) == {UNMATCHED}:
            raise PrepError(
                f"No --layout matches an image of {os.fspath(location)}, such as "
                f"{source.listing.images[0].path}; add a template for the paths below it."
            )
    if draft.masks:
        visit.skipped["mask"] = len(draft.masks)
    visit.skipped.update({f"{name} image": len(offered.files) for name, offered in draft.pairs.items()})


def _real(source: AnyPath) -> str:
    return root if remote.is_url(root := locate(source)) else os.path.realpath(root)


def _check_gathered(draft: Draft) -> None:
    path, reason = draft.rows["path"][0].as_py(), draft.rows["left_out"][0].as_py()
    draft.selection.check_matched(path)
    _check_templates(draft)
    if not draft.rows["left_out"].null_count:
        raise PrepError(f"No image is left, see {path} ({reason}); mend that and run again.")
    if draft.options.mask_folders and not draft.masks:
        raise PrepError(
            f"{os.fspath(draft.options.masks[0])} holds no masks; give --masks their own folder, or name "
            "each like a_mask.png for a.jpg."
        )


def _check_templates(draft: Draft) -> None:
    """Each must match something, unless it did in the last run."""
    options, paths = draft.options, draft.rows["path"]
    unmatched = paths.filter(pc.equal(draft.rows["left_out"], UNMATCHED))
    shown = some((unmatched if len(unmatched) else paths)[:4].to_pylist())
    for flag, templates, fault in (
        ("--layout", options.templates, "reads no image"),
        ("--masks", options.mask_templates, "gives no image a mask"),
        ("--pair", options.pair_templates, "gives no image a file"),
    ):
        for text in (template.text for template in templates):
            if text not in draft.matched and text not in draft.precedent.templates:
                raise PrepError(
                    f"{flag} '{text}' {fault}; mend or drop it. A template matches a whole path below SRC, "
                    f"such as {shown}."
                )
    if len(unmatched):
        log.warning("Filtered %s that no --layout matches: %s.", counted(len(unmatched), "image"), shown)


def _schema(draft: Draft, rows: pa.Table) -> Schema:
    """The image, the label with its classes, and the other fields that readers declared."""
    fields, label = _by_column(draft), draft.fields["label"]
    others = [fields[name] for name in rows.column_names if name in fields and fields[name] != label]

    def with_classes(field: Field) -> Field:
        if field.extension or field.is_number:
            return field
        names = set(pc.list_flatten(rows[column_of(field)]).unique().to_pylist())
        classes = _classes(names, draft.notes) if field == label else _in_order(names, field.classes)
        return dataclasses.replace(field, classes=tuple(classes))

    return Schema((Field("image", "image", draft.options.encode), *map(with_classes, (label, *others))))


def _by_column(draft: Draft) -> dict[str, Field]:
    """The declared fields, by the column of the rows that holds each."""
    return {field.name if field.extension else column_of(field): field for field in draft.fields.values()}


def _in_order(names: set[str], numbered: Sequence[str]) -> list[str]:
    """Of a further field: as the source has `numbered` them, or by value if they are ids, or else sorted."""
    ids = list(map(str, range(len(names))))
    return list(dict.fromkeys([*numbered, *(ids if names == set(ids) else sorted(names))]))


def _classes(names: set[str], notes: Notes) -> list[str]:
    """Sorted names, as in ImageFolder; but labels that are class ids already keep their values."""
    in_tables = notes.join.classes if notes.join else ()
    if notes.class_order and not in_tables:
        return [*notes.class_order, *sorted(names.difference(notes.class_order))]
    everything = names.union(in_tables)
    if not all(name.isascii() and name.isdecimal() and len(name) < 10 for name in everything):
        return sorted(names)
    count = max(map(int, everything), default=-1) + 1
    if in_tables:
        if count == len(everything) and everything == set(map(str, range(count))):
            return list(map(str, range(count)))
        log.info("The labels are numbers but not 0 to K-1, so their class ids follow their order as text.")
    elif notes.has_class_ids:
        return list(map(str, range(count)))
    return sorted(names)
