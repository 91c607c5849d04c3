"""What the page needs in order to write a file for `--overrides`. `page/marks.js` does the writing."""

from dataclasses import dataclass

from prep.commands.report.state import CORRECTION, State
from prep.text import FORMULA, NUMBER, harmless

_MOST_CLASSES = 25_000


@dataclass(frozen=True)
class Corrections:
    """Text is spelt as on the rest of the page, which `--overrides` reads back."""

    in_force: list[list[str]]
    """All of them, however many, since a file for `--overrides` takes the place of the last."""
    unknown: int
    """Those that a finished dataset was made with, but does not hold."""
    classes: list[str]
    """To choose a label from. None are listed if they are too many."""
    formula: str = FORMULA
    number: str = NUMBER


def corrections(state: State) -> Corrections:
    lines = zip(*(state.corrections[name].to_pylist() for name in CORRECTION), strict=True)
    in_force = [list(map(harmless, line)) for line in lines]
    added = state.schema.added
    classes = {name for field in state.schema if field not in added for name in field.classes}
    return Corrections(
        in_force=in_force,
        unknown=0 if in_force else state.settings.get("dedupe", {}).get("overrides", 0),
        classes=sorted(map(harmless, classes)) if len(classes) <= _MOST_CLASSES else [],
    )
