"""One schema and one set of columns for stored and new rows, or a stop that says why there is none."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from prep.errors import PrepError
from prep.fields import Kind, PixelKind, annotations, kind_of
from prep.format import Field, Schema
from prep.options.resize import ResizeOptions
from prep.vocabulary import bare, fold
from prep.wording import counted, some

_ANOTHER = "or use another workspace for it"


def merged_schema(old: Schema, new: Schema, old_rows: pa.Table, new_rows: pa.Table) -> Schema:
    """The rows are those that are included. The stored classes come first, and so keep their ids."""
    # The form of a picture follows from its pixels and the options, later.
    fields = {
        own.name: replace(own, form=None) if isinstance(kind_of(own), PixelKind) else own for own in old
    }
    for field in new:
        if (then := fields.get(field.name)) is None:
            fields[field.name] = field
        elif field.name == "label" and not _has(field, new_rows):
            continue  # every schema has one, which is a class until something says otherwise
        elif field.name == "label" and not _has(then, old_rows) and then.is_number != field.is_number:
            fields[field.name] = field
        else:
            fields[field.name] = _merged(then, field)
    return Schema(tuple(fields.values()))


def check_none_lost(schema: Schema, then: pa.Table, now: pa.Table, options: ResizeOptions) -> None:
    """For the images that SRC gives again."""
    for field in annotations(schema) if len(now) and not options.allow_loss else ():
        if _has(field.field, then) and not _has(field.field, now):
            raise PrepError(
                f"SRC would take the {_plural(field)} from {counted(len(now), 'stored image')} "
                f"({some(now['path'][:4].to_pylist())}); give the options that they were read with, such as "
                "--labels or --masks, or --allow-loss."
            )


def check_alike(fields: Sequence[Kind], old: pa.Table, new: pa.Table, options: ResizeOptions) -> None:
    """Stop if the `new` images lack what the `old` ones have, or the reverse: an option may be missing."""
    for field in fields:
        then, now = _has(field.field, old), _has(field.field, new)
        may_lack = not isinstance(field, PixelKind)
        if then == now or not len(old) or not len(new) or (may_lack and options.allow_loss):
            continue
        sides = [f"the {counted(len(rows), f'{age} image')}" for rows, age in ((old, "stored"), (new, "new"))]
        having, lacking = sides if then else reversed(sides)
        remedy = "give SRC the option that they need, such as --labels, --masks or --layout '{label}/*'"
        raise PrepError(
            f"There are {_plural(field)} for {having}, but none for {lacking} "
            f"({some((new if then else old)['path'][:4].to_pylist())}); "
            f"{remedy if then else 'read SRC as the earlier source was read, as by --layout'}, "
            f"{'or give --allow-loss if that is meant' if may_lack else _ANOTHER}.",
            add=["--allow-loss"] * may_lack,
        )


def check_same_classes(old: Field, new: Field) -> None:
    """For labels that come from another column than before, or from folders in its stead."""
    if old.classes and new.classes and set(old.classes).isdisjoint(new.classes):
        raise PrepError(
            f"SRC's labels ({some(new.classes)}) come from elsewhere than the stored ones "
            f"({some(old.classes)}), and share no class with them; check --labels, --label-col and --layout, "
            "or give --allow-loss if they are all new classes."
        )


def spelt_as_before(old: Collection[str], new: Mapping[str, pa.ChunkedArray]) -> dict[str, pa.ChunkedArray]:
    """`Patient ID` is last month's `patient_id`."""
    known = {bare(name): name for name in old if name not in new}
    return {name if name in old else known.pop(bare(name), name): cells for name, cells in new.items()}


def check_columns(needed: Mapping[str, str], old: Collection[str], new: Collection[str]) -> None:
    """`needed` has the option that goes by each column, and would take all of SRC for blank without it."""
    for name, flag in needed.items():
        if fold(name) in set(map(fold, old)).difference(map(fold, new)):
            raise PrepError(
                f"{flag} goes by {name}, and SRC has no such column (it has {some(new, 30) or 'none'}); "
                "give it one with --labels or --layout."
            )


def _plural(field: Kind) -> str:
    return f"{field.name}{'' if field.name.endswith('s') else 's'}"


def _has(field: Field, rows: pa.Table) -> bool:
    kind = kind_of(field)
    return kind.columns[0] in rows.column_names and bool(kind.filled(rows).any())


def _merged(old: Field, new: Field) -> Field:
    classes = tuple(dict.fromkeys([*old.classes, *new.classes]))
    if {old.kind, new.kind} == {"class", "class list"}:
        return replace(old if old.is_list else new, classes=classes)
    facts: dict[str, tuple[str | None, str | None]] = {
        "kind": (old.kind, new.kind),
        "form": (old.form, new.form),
    }
    facts["keypoints"] = ", ".join(old.points), ", ".join(new.points)
    if old.form == "yolo":  # whose lines are passed on as they are, with the ids in them
        facts["class ids"] = ", ".join(classes[: len(new.classes)]), ", ".join(new.classes)
    for what, (then, now) in facts.items():
        if then != now:
            raise PrepError(
                f"The field {old.name} of SRC differs from the stored one in its {what}: {now or 'none'}, "
                f"where that has {then or 'none'}; make them alike, {_ANOTHER}."
            )
    return replace(new, classes=classes, mirrored=old.mirrored or new.mirrored)
