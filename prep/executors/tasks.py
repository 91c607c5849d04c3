"""What the stages that can run as task slices share."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from prep.errors import PrepError
from prep.locks import file_lock
from prep.options.values import Task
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


def turns(task: Task | None, parts: int, locks: Path) -> Generator[range, None, None]:
    """For a step that must be whole before any task can go on: the parts of each slice in turn.

    A task takes its own slice first, then those that nobody is at, and last waits for the rest. So tasks
    that run together share the work, and one that runs alone waits for nobody.
    """
    if task is None:
        yield range(parts)
        return
    locks.mkdir(parents=True, exist_ok=True)
    indexes = ((task.index + ahead) % task.count for ahead in range(task.count))
    waiting = deque((index, False) for index in indexes if index < parts)
    while waiting:
        index, waits = waiting.popleft()
        with ExitStack() as stack:
            try:
                stack.enter_context(file_lock(locks / f"{index}.lock", busy=None if waits else "busy"))
            except PrepError:
                waiting.append((index, True))
            else:
                yield range(index, parts, task.count)
