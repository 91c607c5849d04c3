"""The rules by which masks, however each was saved, give one kind of target and one set of ids."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from prep.images.mask_forms import GREY, WIDENING, MaskLook, MaskRule

Entry = tuple[int, int]
"""A colour, and its index in a palette."""

_WHITE = 0xFFFFFF
_GREY_MODES = ("L", "LA", "I;16")


def mask_rules(weights: Mapping[MaskLook, int]) -> tuple[list[MaskRule | None], set[MaskLook]]:
    """The rules that would do, and the looks that had to be set aside, lightest kind first, to find any."""
    kinds: dict[tuple[str, bool], list[MaskLook]] = defaultdict(list)
    odd = _rarer_foreground(weights)
    for look in (look for look in weights if look not in odd):
        kinds[look.mode, look.is_grey].append(look)
    left = sorted(kinds, key=lambda kind: (sum(weights[look] for look in kinds[kind]), kind))
    while not (rules := list(_rules({look: weights[look] for kind in left for look in kinds[kind]}))):
        odd.update(kinds[left.pop(0)])
    return rules, odd


def _rarer_foreground(weights: Mapping[MaskLook, int]) -> set[MaskLook]:
    """If some masks draw a shape with 1, the others with 255 and none with both, the rarer of the two kinds.

    They cannot be converted, as 255 may also mean "ignore".
    """
    drawn: dict[frozenset[int], set[MaskLook]] = defaultdict(set)
    for look in weights:
        if look.mode not in ("P", "I;16") and len(look.colours) > 1:
            drawn[frozenset(look.colours)].add(look)
    if drawn.keys() != {frozenset({0, GREY}), frozenset({0, _WHITE})}:
        return set()
    return min(drawn.values(), key=lambda looks: (sum(weights[look] for look in looks), min(looks)))


def _rules(weights: Mapping[MaskLook, int]) -> Iterator[MaskRule | None]:
    modes = {look.mode for look in weights}
    palettes = [look for look in weights if look.mode == "P"]
    entries = Counter[Entry]()
    for look in palettes:
        entries.update(dict.fromkeys(zip(look.colours, look.values, strict=True), weights[look]))
    indices_tell, colours_tell = _what_tells_the_class(palettes, entries)
    if len(modes) <= 1 and indices_tell:
        yield None

    wide = {value for look in weights if look.mode == "I;16" for value in look.values}
    rule = MaskRule("grey", narrow=len(modes) > 1 and any(wide) and not any(v % WIDENING for v in wide))
    shown: dict[str, set[int]] = defaultdict(set)
    for look in weights:
        shown[look.mode].update(rule.colours(look))
    in_colour = {look.mode for look in weights if not look.is_grey}

    # Beside palette masks, the greys of other masks may be the same ids, or the shades of the same colours.
    greys = {colour // GREY for mode in modes - in_colour - {"P"} for colour in shown[mode]} - {0}
    as_ids = len(greys & {index for _, index in entries})
    as_shades = len(greys & {_shade(colour) for colour, _ in entries})
    showable = colours_tell and as_shades >= as_ids

    if showable and not in_colour:
        yield rule
    if palettes:
        by_colour = (modes if as_shades > as_ids or (as_shades and not indices_tell) else in_colour) - {"P"}
        by_colour |= set() if indices_tell else {"P"}
        indices = _common_palette(entries)
        if all(shown[mode] <= indices.keys() for mode in by_colour):
            table = tuple(sorted(indices.items())) if by_colour else ()
            yield replace(rule, form="index", by_colour=tuple(sorted(by_colour)), indices=table)
    # A colour mask that happens to hold only greys may have been saved as grey.
    colours = {0, _WHITE}.union(*(shown[mode] for mode in modes.difference(_GREY_MODES)))
    if showable and all(shown[mode] <= colours for mode in _GREY_MODES):
        yield replace(rule, form="colour")


def _what_tells_the_class(palettes: Collection[MaskLook], entries: Collection[Entry]) -> tuple[bool, bool]:
    """Whether the indices of palette masks do, and whether their colours do.

    Optimisers and `quantize` give each file a palette of its own colours, in any order.
    """
    if any(len(set(look.colours)) < len(look.colours) for look in palettes):
        return True, False
    if len({colour for colour, _ in entries}) < len(entries):
        return False, True
    if len({index for _, index in entries}) < len(entries):
        designed = any(look.full_palette for look in palettes)
        return designed, not designed
    return True, True


def _common_palette(entries: Counter[Entry]) -> dict[int, int]:
    """The index that most masks give each colour, and with it each colour's shade of grey."""
    indices: dict[int, int] = {}
    for colour, index in sorted(entries, key=lambda entry: (-entries[entry], entry)):
        if index not in indices.values():
            indices.setdefault(colour, index)
    return {_shade(colour) * GREY: index for colour, index in indices.items()} | indices


def _shade(colour: int) -> int:
    """The grey that Pillow converts a colour to."""
    red, green, blue = colour.to_bytes(3)
    return (red * 19595 + green * 38470 + blue * 7471 + 0x8000) >> 16
