"""Containers whose pictures are all of one thing, as a video's frames are.

Such a file is listed, laid out and annotated as if it were one image. Only then is it surveyed, and its row
unfolded into one for each picture (`prep.sources.pictures`).
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, ClassVar

from prep.images import Undecodable
from prep.sources.containers.container import Container

MOST_PICTURES = 100_000
"""Of one file."""


@dataclass(frozen=True)
class Survey:
    """What a file holds, as far as can be told without decoding it."""

    pictures: Mapping[int, str] = field(default_factory=dict)
    """Where the container's `reel` finds each, by its number. Empty if the file is one picture."""
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Each has a cell for each of `pictures`."""
    group: str | None = None
    """An id that it shares with other files. Without one, its pictures are a group by themselves."""
    private: Sequence[str] = ()
    """Words that would tell whom it shows."""
    left_out: str | None = None
    """Why it is no sample, although it is sound."""


class Stack(Container, ABC):
    group: ClassVar[str]
    """What its groups are called."""
    most_lots: ClassVar[int] = MOST_PICTURES
    """Into how many stretches a file may be cut, for workers to share."""

    @abstractmethod
    def survey(self, file: IO[bytes], fps: float) -> Survey:
        """Raises `Undecodable` if none of the file can be used."""


def check_count(count: int, noun: str, remedy: str = "cut it into several") -> None:
    if count > MOST_PICTURES:
        raise Undecodable(f"it has {count:,} {noun}, and one file may give {MOST_PICTURES:,}; {remedy}")
