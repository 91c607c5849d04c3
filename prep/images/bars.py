"""Plain bars and margins beside a picture."""

from prep.kernel.reference import Pixels

BORDER_LEVELS = 12


def plain_run(rows: Pixels) -> int:
    """How many of the first rows of grey pixels are of one colour."""
    some = rows[0, ::8].tobytes()  # These settle it for most photos, and far sooner.
    if max(some) - min(some) > BORDER_LEVELS:
        return 0
    darkest, lightest = int(rows[0].min()), int(rows[0].max())
    if lightest - darkest > BORDER_LEVELS:
        return 0
    level = (darkest + lightest) // 2
    low, high = max(level - BORDER_LEVELS, 0), min(level + BORDER_LEVELS, 255)
    differs = rows - low > high - low  # bytes below `low` wrap round
    first = int(differs.argmax())
    return first // rows.shape[1] if differs.item(first) else len(rows)
