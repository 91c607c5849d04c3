"""Which of a source's other columns are published, and which of those seem to hold pixel coordinates."""

from collections.abc import Collection, Iterable, Sequence

from prep.errors import PrepError
from prep.splits import words
from prep.wording import counted, some

ALL = "all"

_COORDINATES = frozenset(
    {
        *("x", "y", "xmin", "xmax", "ymin", "ymax", "xcenter", "ycenter", "cx", "cy"),
        *("xywh", "xyxy", "left", "top"),
        *("bbox", "bboxes", "bndbox", "box", "boxes", "rect", "roi", "coordinates", "coords", "vertices"),
        *("points", "keypoint", "keypoints", "landmarks", "joints", "polygon", "polygons", "shapes"),
        *("segmentation", "rle", "pixels", "annotations", "objects", "regions"),
    }
)


def kept_columns(asked: Sequence[str], columns: Collection[str]) -> list[str]:
    """The columns to publish: those named, or `all`."""
    by_spelling = {name.strip().casefold(): name for name in (*columns, ALL)}
    # A name may itself hold a comma.
    spellings = [
        spelling.strip()
        for value in asked
        for spelling in ([value] if value.strip().casefold() in by_spelling else value.split(","))
    ]
    wanted = [spelling for spelling in spellings if spelling not in ("", "none")]
    if unknown := [spelling for spelling in wanted if spelling.casefold() not in by_spelling]:
        raise PrepError(
            f"--keep-cols names {unknown[0]!r}, but the source has {counted(len(columns), 'other column')}"
            f"{': ' if columns else ''}{some(columns, 30)}; name one of those."
        )
    if ALL in map(str.casefold, wanted):
        return list(columns)
    chosen = {spelling if spelling in columns else by_spelling[spelling.casefold()] for spelling in wanted}
    return [name for name in columns if name in chosen]


def with_coordinates(columns: Iterable[str]) -> list[str]:
    return [name for name in columns if _COORDINATES.intersection(words(name))]
