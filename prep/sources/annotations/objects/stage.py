"""Which annotations of objects are read, and what follows from them for the rows."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from prep.columns import Mask, as_mask, numbered
from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.draft import BOXES, Draft, Said, unlabelled
from prep.sources.annotations.objects import box_tables, coco, labelme, lists, own, voc, yolo
from prep.sources.annotations.objects.files import GLANCE, MOST_BYTES, Files, as_utf8
from prep.sources.annotations.objects.merging import by_precedence, merged
from prep.sources.annotations.tables import Located
from prep.sources.layout import IMAGE_FOLDERS
from prep.sources.questions import Answer, Question
from prep.splits import TEST, TRAIN
from prep.wording import counted, some

_PRECEDENCE = ("table", "COCO", "own", "VOC", "LabelMe", "YOLO")

log = logging.getLogger(__name__)


def read(draft: Draft) -> Iterator[Said]:
    """What `--labels` names, or else all that lies in the sources."""
    files, found = Files(draft), draft.objects
    configs = [config for table in list(draft.tables) if (config := _read_named(files, table))]
    has_texts = BOXES.name in draft.fields and not draft.notes.has_pixel_texts
    has_lines = has_texts and (draft.has_boxes or bool(configs))
    if configs and not has_lines:
        raise PrepError(
            f"{configs[0].file} is for YOLO labels, and no image has any; give the folder that holds both "
            "`images` and `labels` as SRC."
        )
    is_free = not (
        found
        or configs
        or any(box_tables.seems_one(one.file, draft.options.encoding) for one in draft.tables)
    )
    if not (draft.reads_objects or found or configs):
        return
    found["own"] += own.read(draft)
    if is_free:
        found["COCO"] += coco.lying_in(files)
        found["VOC"] += voc.read(files)
        found["LabelMe"] += labelme.read(files)
        configs = yolo.configs_in(files) if has_texts else []
        has_lines |= any(config.splits for config in configs)  # however malformed they are
    if has_lines and not found["own"]:
        found["YOLO"] += yolo.read(files, configs)
    if is_free and not any(found.values()):
        draft.tables += box_tables.lying_in(files)

    official = voc.official_lists(files) if any(found.values()) or draft.tables else ()
    for listed in (
        lists.by_names(draft, found["COCO"]),
        *official,
        *(yolo.lists_of(files, one) for one in configs),
    ):
        yield from lists.apply(draft, listed)
    draft.unused = files.unused()


def declare(draft: Draft) -> Iterator[Said]:
    formats, count = draft.objects, len(draft.rows)
    chosen = by_precedence([formats[name] for name in _PRECEDENCE], count)
    if not any(found.has_objects for found in chosen):
        return
    field, column = merged(chosen, draft)
    listing = [found.rows for found in formats["COCO"] if found.has_objects]
    is_yolo = all(any(found is one for one in formats["YOLO"]) for found in chosen)
    del chosen, draft.items
    formats.clear()
    draft.has_objects = True
    if not draft.layout and _lie_in_image_folders(draft):
        yield unlabelled(np.flatnonzero(draft.has_folder_label()))
    if draft.purpose == "audit":
        return
    fields = [replace(field, form="yolo"), replace(BOXES, form="yolo")] if is_yolo else [field]
    yield Said(np.arange(count), {field.name: column}, fields=fields)

    included, described = as_mask(draft.rows["left_out"].is_null()), as_mask(column.is_valid())
    splits, _ = numbered(draft.rows["given_split"].fill_null(TRAIN))
    if listing:
        among = included & np.isin(splits, splits[np.concatenate(listing)])
        yield from lists.leave_out(draft, among & ~described, among, "not listed in a COCO file")
    bare = as_mask(draft.rows["left_out"].is_null()) & ~described
    covered = np.isin(splits, splits[described])
    if draft.purpose == "publish":
        _ask_of_bare_splits(draft, bare & ~covered & ~as_mask(pc.equal(draft.rows["given_split"], TEST)))
    if (bare := bare & covered).any() and not is_yolo:  # YOLO's own way to say background
        paths = draft.rows["path"].filter(bare)[:4].to_pylist()
        log.warning(
            "Kept %s without annotations as background: %s.", counted(int(bare.sum()), "image"), some(paths)
        )


def _read_named(files: Files, table: Located) -> yolo.Config | None:
    """If it is a COCO file or a `data.yaml`, it is no longer among the tables."""
    draft, name = files.draft, str(table.file)
    if not table.is_named or not table.file.is_file() or table.file.stat().st_size > MOST_BYTES:
        return None  # the reader of tables says what is wrong with it
    if table.file.suffix.lower() in (".yaml", ".yml"):
        draft.tables.remove(table)
        return yolo.read_config(
            name, decode(table.file.read_bytes(), draft.options.encoding), table.home or ""
        )
    with table.file.open("rb") as file:
        is_json = decode(file.read(GLANCE), draft.options.encoding).lstrip().startswith("{")
    if is_json and coco.holds_objects(data := as_utf8(table.file.read_bytes(), draft.options.encoding)):
        draft.tables.remove(table)
        draft.objects["COCO"] += filter(None, [coco.read(files, name, data, table.home, is_named=True)])
    return None


def _lie_in_image_folders(draft: Draft) -> bool:
    """As in `VOC2007/JPEGImages` beside `VOC2012/JPEGImages`, where the outer folders are no classes."""
    folders = draft.included("folder")[1]["folder"].unique().drop_null().to_pylist()
    return all(folder.rpartition("/")[2].lower() in IMAGE_FOLDERS for folder in folders)


def _ask_of_bare_splits(draft: Draft, bare: Mask) -> None:
    if bare.any():
        rows = draft.rows.select(["path", "given_split"]).filter(bare)
        text = (
            f"No image in {some(rows['given_split'].fill_null(TRAIN).unique().to_pylist())} has "
            "annotations, so all would be background; add theirs, or leave those images out with --exclude."
        )
        answers = [Answer(["--allow-loss"], "If they do show nothing")]
        draft.questions.append(Question("bare splits", "loss", text, rows["path"].to_pylist(), answers))
