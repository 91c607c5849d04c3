"""What the stages that can run as task slices share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prep.errors import PrepError
from prep.wording import counted, some


@dataclass(frozen=True)
class TaskSummary:
    """The result of `--task I/N`, which commits nothing."""

    stage: str
    task: str
    parts: int
    """The parts of this slice, all of which are now done."""
    written: int
    """Those that this run did."""

    def lines(self) -> Iterator[str]:
        yield (
            f"{self.stage}: task {self.task} has done its {counted(self.parts, 'part')}, {self.written:,} in "
            "this run; after all tasks, run the command without --task to commit"
        )


def check_none_missing(stage: str, missing: Sequence[int], total: int) -> None:
    """The refusal of `--commit-only`."""
    if missing:
        raise PrepError(
            f"The {stage} stage still lacks {len(missing):,} of {counted(total, 'part')} "
            f"({some(missing, 20)}; part P belongs to task P mod N); run those tasks, or this command "
            "without --commit-only."
        )
