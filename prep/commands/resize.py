"""`prep resize`, and its dry run."""

from collections.abc import Callable
from typing import Any, Literal, ParamSpec, Protocol, cast, overload

from prep.commands.dryrun.summary import DryRunSummary
from prep.commands.public import remembering
from prep.executors.tasks import TaskSummary
from prep.options.base import AnyPath, takes
from prep.options.resize import ResizeOptions
from prep.stages.resize.stage import run_resize
from prep.stages.resize.summary import ResizeSummary

_P = ParamSpec("_P")
_Done = ResizeSummary | TaskSummary


class Resize(Protocol[_P]):
    """Only a caller who passes `dry_run` has to expect a dry run's summary.

    The last overload, which checks every option, cannot say "without `dry_run`": hence the overlaps.
    """

    __name__: str

    @overload
    def __call__(self, source: AnyPath, work: AnyPath, *, dry_run: Literal[False], **more: Any) -> _Done: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: AnyPath, work: AnyPath, *, dry_run: Literal[True], **more: Any
    ) -> DryRunSummary: ...
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, source: AnyPath, work: AnyPath, *, dry_run: bool, **more: Any
    ) -> _Done | DryRunSummary: ...
    @overload
    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _Done: ...


def _typed_by_dry_run(function: Callable[_P, _Done | DryRunSummary]) -> Resize[_P]:
    return cast("Resize[_P]", function)


@_typed_by_dry_run
@remembering
@takes(ResizeOptions)
def resize(options: ResizeOptions) -> ResizeSummary | TaskSummary | DryRunSummary:
    """Decode, resize and pack the images of `source` into the workspace `work`, as `prep resize` does."""
    if options.dry_run:
        from prep.commands.dryrun.command import dry_run  # late, as it loads every stage

        return dry_run(options)
    return run_resize(options)
