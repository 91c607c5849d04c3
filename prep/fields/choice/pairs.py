"""The one form and the one scale of each field of paired images."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from prep.format import Field
from prep.format.schema import VALUES
from prep.images.conventions import PairLook, Traits


def usual_looks(found: Mapping[str, Traits], counts: Mapping[str, int]) -> dict[str, PairLook]:
    """By name, the commonest number of channels, with the commonest scale of the pairs that have it."""
    looks: dict[str, Counter[PairLook]] = defaultdict(Counter)
    for text, traits in found.items():
        for look in traits.pairs:
            looks[look.name][look._replace(fits_either_way=False)] += counts[text]

    def usual(own: Counter[PairLook]) -> PairLook:
        by_channels = Counter[int]()
        for look, count in own.items():
            by_channels[look.channels] += count
        return max(own, key=lambda look: (by_channels[look.channels], look.channels, own[look], look.scale))

    return {name: usual(own) for name, own in looks.items()}


def with_look(field: Field, look: PairLook) -> Field:
    """The field as it is stored, which only decoding could tell."""
    field = replace(field, scale=look.scale)
    return replace(field, form=VALUES, extension=f"{field.name}.npy") if look.channels else field
