"""Small pieces that messages and summaries share."""

import shlex
from collections.abc import Iterable, Sequence
from itertools import islice


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """`1 image`, `1,200 images`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(items: Iterable[object], most: int = 3) -> str:
    """The first few items, with an ellipsis if there are more."""
    first = [str(item) for item in islice(items, most + 1)]
    return ", ".join([*first[:most], "..."] if len(first) > most else first)


def typed_layout(templates: Sequence[str], most: int = 12) -> str:
    """As the option that gives these templates."""
    return " ".join(
        [*(f"--layout {shlex.quote(one)}" for one in templates[:most]), *["..."] * (len(templates) > most)]
    )


def byte_size(size: float) -> str:
    """`830 B`, `12.4 MB`."""
    for unit in ("B", "KB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
