"""`--mask-ids`. The workspace's masks stay as they are: the schema holds the table, and shard applies it."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.images import Conventions, Traits
from prep.images.mask_forms import GREY, MaskLook, MaskRule
from prep.images.mask_ids import Value, names_of, new_id, of_colour
from prep.options.changes import OTHERS, read_mask_ids
from prep.stages.resize.changes.asked import Changes
from prep.wording import some

log = logging.getLogger(__name__)


def with_mask_ids(
    changes: Changes, typed: Sequence[str], traits: pa.ChunkedArray, conventions: Conventions
) -> Changes:
    """`traits` are those of the images that are stored."""
    texts = pc.unique(traits).drop_null().to_pylist()
    looks = [look for text in texts if (look := Traits.from_text(text).mask)]
    ids = read_mask_ids(typed)
    values = {value for look in looks for value in _stored(look, conventions.masks)}
    held = sorted({names_of(value)[0] for value in values}, key=lambda name: (len(name), name))
    absent = sorted(ids.keys() - {OTHERS} - {name for value in values for name in names_of(value)})
    if absent and len(absent) == len(ids.keys() - {OTHERS}):
        raise PrepError(f"--mask-ids finds no {some(absent, 10)} in the masks, which hold {some(held, 40)}.")
    if absent:
        log.warning("No mask holds %s, which --mask-ids names.", some(absent, 10))
    if OTHERS not in ids:
        lacking = sorted(names_of(value)[0] for value in values if new_id(ids, value) is None)
        if lacking or not all(look.whole or look.mode == "I;16" for look in looks):
            raise PrepError(
                f"--mask-ids gives no id to the colours {some(lacking, 40) or 'of some masks'}; add them, or "
                "add *=N for all others."
            )
    elif conventions.mask_fill:  # padding is no class
        ids.setdefault(str(conventions.mask_fill), conventions.mask_fill)
    form = ",".join(f"{old}={new}" for old, new in sorted(ids.items()))
    return replace(changes, asked=replace(changes.asked, mask_ids=form))


def _stored(look: MaskLook, rule: MaskRule | None) -> Iterator[Value]:
    """What a mask holds once it has been brought to the dataset's form."""
    if rule and rule.change(look):
        colours = rule.colours(look)
        if look.mode in rule.by_colour:
            colours = tuple(dict(rule.indices).get(colour, 0) * GREY for colour in colours)
        yield from map(of_colour, colours)
    elif look.values:
        yield from zip(look.values, look.colours or [None] * len(look.values), strict=True)
    else:
        yield from map(of_colour, look.colours)
