"""The type of `prep.resize`: only a caller who passes `dry_run` has to expect a dry run's summary."""

from collections.abc import Callable
from typing import Any, Literal, ParamSpec, Protocol, cast, overload

from prep.commands.dryrun.summary import DryRunSummary
from prep.executors.tasks import TaskSummary
from prep.options.base import AnyPath, takes
from prep.options.resize import ResizeOptions
from prep.stages.resize.summary import ResizeSummary

_P = ParamSpec("_P")
_Done = ResizeSummary | TaskSummary


class Resize(Protocol[_P]):
    """The last overload, which checks every option, cannot say "without `dry_run`": hence the overlaps."""

    __name__: str

    @overload
    def __call__(
        self, source: AnyPath, work: AnyPath, *, dry_run: Literal[False], **options: Any
    ) -> _Done: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: AnyPath, work: AnyPath, *, dry_run: Literal[True], **options: Any
    ) -> DryRunSummary: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: AnyPath, work: AnyPath, *, dry_run: bool, **options: Any
    ) -> _Done | DryRunSummary: ...
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Done: ...


def takes_dry_run(
    options: Callable[_P, ResizeOptions],
) -> Callable[[Callable[[ResizeOptions], _Done | DryRunSummary]], Resize[_P]]:
    """`takes`, with a result whose type follows `dry_run`."""
    return lambda stage: cast("Resize[_P]", takes(options)(stage))
