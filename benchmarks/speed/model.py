"""What a row of the benchmark is made of."""

from dataclasses import dataclass
from typing import Literal

from benchmarks.speed.contenders import Figures
from benchmarks.speed.inputs import Input
from benchmarks.speed.install import Peer
from benchmarks.speed.process import Missing


@dataclass(frozen=True)
class Prep:
    """`prep COMMAND SOURCE TARGET OPTIONS`."""

    command: str
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Copy:
    """`cp -r SOURCE TARGET`."""

    sync: bool


@dataclass(frozen=True)
class Contender:
    name: str
    program: Prep | Copy | str
    """A string names a function in contenders/."""
    reads: Input
    peer: Peer | None = None
    scored: bool = False
    """Whether its PSNR is taken."""
    recipe: str = "plain"
    """For a loader that takes one: see contenders/transforms.py."""

    @property
    def is_ours(self) -> bool:
        return isinstance(self.program, Prep) or str(self.program).startswith("shardprep.")


@dataclass(frozen=True)
class Target:
    """The figure of `one` over that of `other`, or by itself when there is no other."""

    one: Contender
    other: Contender | None
    figure: Literal["rate", "yield", "wall", "cpu", "psnr"] = "rate"
    must: float | None = None
    aim: float | None = None


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    note: str
    columns: tuple[str, ...]
    contenders: tuple[Contender, ...]
    targets: tuple[Target, ...]
    cold: bool = False

    @property
    def reads(self) -> Input:
        """The contenders' inputs all have the kind and the amount of this one."""
        return self.contenders[0].reads


Results = dict[Contender, list[Figures] | Missing]
"""Each contender's figures, round by round."""
