"""Choose a dataset's conventions from the traits of all its images.

The choice is a function of those traits and of the last committed choice, which stands for as long as it
suits the data. So neither the order of the files nor the number of workers or tasks has a say in it.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from prep.errors import PrepError
from prep.fields.choice.masks import mask_rules
from prep.fields.choice.pairs import usual_looks, with_look
from prep.fields.choice.window import choose_window, spelled
from prep.format import Schema
from prep.images import Conventions, Traits
from prep.images.conventions import PairLook, Span
from prep.images.mask_forms import MaskLook
from prep.images.model import VANISHED
from prep.options.resize import ResizeOptions
from prep.options.values import read_background
from prep.wording import counted, some

_IGNORED, _WHITE = 255, 0xFFFFFF
_FEW = 0.1
"""Up to this share of the images may be rejected as odd. More mean that the dataset is of two kinds."""


@dataclass(frozen=True)
class Earlier:
    """What the last committed run chose."""

    window: Span | None = None
    treatments: Mapping[str, str | None] = field(default_factory=dict)
    """By the text of the traits."""
    is_final: bool = False
    """Whether the window must stay, as images that have it cannot be made again."""


@dataclass(frozen=True)
class Choice:
    conventions: Conventions
    misfits: dict[str, str]
    """Why an image that does not fit them is rejected, by the text of its traits."""
    on_black: int
    """The images that are laid on black."""
    pairs: Mapping[str, PairLook] = field(default_factory=dict)
    """What is usual in each field of paired images."""

    def completed(self, schema: Schema) -> Schema:
        """With what only decoding could tell of its fields."""
        return Schema(tuple(with_look(f, self.pairs[f.name]) if f.name in self.pairs else f for f in schema))

    def recorded(self) -> dict[str, Any]:
        """What the choice adds to the settings of resize's record."""
        window = self.conventions.window
        return {"window": window, "window_chosen": True} if window else {}


def recorded_window(settings: Mapping[str, Any]) -> Span | None:
    """The window that `Choice.recorded` put in these settings."""
    low, high = settings["window"] if settings.get("window_chosen") else (0, 0)
    return (low, high) if low < high else None


def asked_for(options: ResizeOptions) -> Conventions:
    """The conventions that the options settle, and the likeliest fill."""
    fill = _IGNORED if options.mask_fill is None else options.mask_fill
    return Conventions(
        contrast=read_background(options.background) is None,
        mask_fill=fill if options.fit == "pad" else 0,
        masks_drawn=options.masks_drawn,
    )


def choose(images: pa.Table, options: ResizeOptions, earlier: Earlier) -> Choice:
    """`images` has the `path` and `traits` of each decoded image. Stops if many fit no convention."""
    counts = {
        row["values"]: row["counts"] for row in pc.value_counts(images["traits"].drop_null()).to_pylist()
    }
    found = {text: Traits.from_text(text) for text in counts}

    deep = {text: traits.levels for text, traits in found.items() if traits.levels}
    in_minority = 2 * sum(counts[text] for text in deep) < len(images)
    levels = choose_window(list(deep.values()), earlier.window, in_minority)
    conventions = replace(asked_for(options), window=levels.window, unit_floats=levels.unit_floats)
    if earlier.is_final:
        conventions = replace(conventions, window=earlier.window)

    looks = {text: traits.mask for text, traits in found.items() if traits.mask}
    if options.mask_fill is None and _are_black_and_white(looks.values()):
        conventions = replace(conventions, mask_fill=0)
    conventions, odd_looks = _with_mask_rule(conventions, found, counts, earlier)

    window = spelled(conventions.window) if conventions.window else ""
    kinds = [
        _Misfits(
            [text for text, levels in deep.items() if conventions.loses(levels) and not levels.is_arbitrary],
            f"nothing of it would show in the dataset's window, {window}; choose another with --window",
            f"would come out black or flat in the window that the others need, {window}",
            "give --window LO:HI for all alike, or --window auto to stretch each by its own range",
        ),
        _Misfits(
            [
                text
                for text, traits in found.items()
                if traits.visibility == "vanishes" and not conventions.contrast
            ],
            VANISHED,
            "would vanish on the background",
            "give another --background, or --background auto",
        ),
        _Misfits(
            [text for text, traits in found.items() if traits.mask in odd_looks],
            "mask: its values or colours are not those of the other masks; save it as they are saved",
            "have masks whose values or colours cannot be matched with those of the others",
            "save all masks in one form, or leave these out with --exclude",
        ),
    ]
    pairs = usual_looks(found, counts)
    kinds += [_unlike(usual, found) for usual in pairs.values()]
    many = [kind for kind in kinds if sum(counts[text] for text in kind.texts) > _FEW * len(images)]
    if not options.masks_drawn and (turned := [text for text in found if found[text].fits_either_way]):
        follower = "mask" if looks else "second image"
        fault = f"have an EXIF turn, and a {follower} that fits them before and after it"
        remedy = "give --masks-drawn upright if they were shown as viewers do, or else --masks-drawn stored"
        many.append(_Misfits(turned, "", fault, remedy))
    if many:
        raise PrepError(" ".join(kind.refusal(images) for kind in many))
    misfits = {text: kind.reason for kind in kinds for text in kind.texts}
    on_black = sum(counts[text] for text, traits in found.items() if conventions.lays_on_black(traits))
    return Choice(conventions, misfits, on_black, pairs)


def _are_black_and_white(looks: Collection[MaskLook]) -> bool:
    """Then 255 is the object, and padding must not be."""
    colours = {colour for look in looks for colour in look.colours}
    has_ids = any(set(look.values) - {0, 255} for look in looks)
    return _WHITE in colours and colours <= {0, _WHITE} and not has_ids


def _with_mask_rule(
    conventions: Conventions, found: Mapping[str, Traits], counts: Mapping[str, int], earlier: Earlier
) -> tuple[Conventions, set[MaskLook]]:
    """Also gives the looks that the rule does not fit."""
    looks = {text: traits.mask for text, traits in found.items() if traits.mask}
    stored = looks.keys() & earlier.treatments
    weights, total = Counter[MaskLook](), sum(counts.values())
    for text, look in looks.items():  # A mask that is stored as it was saved outweighs all newcomers.
        weights[look] += counts[text] * (total if text in stored and not earlier.treatments[text] else 1)
    rules, odd_looks = mask_rules(weights)
    has_alpha = any(look.mode.endswith("A") for look in weights)

    def upheaval(candidate: Conventions) -> tuple[int, bool, bool, int]:
        """Stored masks stay as they are. Next, alpha goes, ids beat colours, and the commonest form wins."""
        rule = candidate.masks
        moved = (text for text in stored if candidate.treatment(found[text]) != earlier.treatments[text])
        return (
            sum(counts[text] for text in moved),
            rule is None and has_alpha,
            rule is not None and rule.form == "colour",
            sum(counts[text] for text, look in looks.items() if rule and rule.change(look)),
        )

    return min((replace(conventions, masks=rule) for rule in rules), key=upheaval), odd_looks


@dataclass(frozen=True)
class _Misfits:
    texts: list[str]
    reason: str
    fault: str
    remedy: str

    def refusal(self, images: pa.Table) -> str:
        paths = images["path"].filter(pc.is_in(images["traits"], pa.array(self.texts, images["traits"].type)))
        count = f"{len(paths):,} of {counted(len(images), 'image')}"
        return f"{count} ({some(paths[:4].to_pylist())}) {self.fault}; {self.remedy}."


def _unlike(usual: PairLook, found: Mapping[str, Traits]) -> _Misfits:
    """A batch cannot hold both pictures and values, nor values with other channels."""
    texts = [
        text
        for text, traits in found.items()
        if any(look.name == usual.name and look.channels != usual.channels for look in traits.pairs)
    ]
    form = (
        f"16-bit or float values in {counted(usual.channels, 'channel')}"
        if usual.channels
        else "8-bit pictures"
    )
    return _Misfits(
        texts,
        f"{usual.name}: it is unlike the others, which are {form}; save it as they are saved",
        f"have a {usual.name} image that is unlike the others, which are {form}",
        "save all in one form, or leave these out with --exclude",
    )
