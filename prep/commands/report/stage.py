"""`prep report`: gather the findings and write the page."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prep.commands.finished import is_dataset
from prep.commands.report.dataset import dataset_state, read_stored
from prep.commands.report.findings import Report, findings
from prep.commands.report.page.model import StageState
from prep.commands.report.page.render import SIGNATURE, render
from prep.commands.report.page.thumbnails import Thumbnails
from prep.commands.report.workspace import read_part, read_state, stage_states
from prep.conditions import Condition, read_condition
from prep.errors import PrepError, UsageError
from prep.executors import usable_cpus
from prep.format.files import replacing
from prep.format.manifest import open_dataset
from prep.format.remote import absolute, is_url
from prep.format.storage import CONCURRENT_REQUESTS, lies_in
from prep.options.base import AnyPath, takes
from prep.options.inspect import ReportOptions
from prep.quality.findings import Findings
from prep.text import without_secrets
from prep.wording import byte_size, counted
from prep.workspace import PartReader, Workspace
from prep.workspace.history import sources
from prep.workspace.schema import GROUP_PREFIX
from prep.workspace.store import STAGES

DEFAULT_NAME = "report.html"
_MOST_THREADS = 4

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportSummary:
    out: str
    bytes: int
    images: int
    """Input images; 0 until resize is done."""
    stages: dict[str, StageState]
    """The page has the results of those that are `done`."""

    def lines(self) -> Iterator[str]:
        yield f"report: {counted(self.images, 'image')} in {self.out} ({byte_size(self.bytes)})"
        for stage, state in self.stages.items():
            if state != "done":
                yield f"  without {stage}, which {'has not run' if state == 'missing' else f'is {state}'}"


@takes(ReportOptions)
def report(options: ReportOptions) -> ReportSummary:
    """Write the workspace or finished dataset `work` up as one HTML file, as `prep report` does."""
    conditions = list(map(read_condition, options.where))
    make = _of_dataset if is_dataset(options.work) else _of_workspace
    return make(options.work, options.out, conditions)


def leave_report(work: AnyPath, examined: Findings | None = None) -> str | None:
    """Write WORK/report.html for a command whose own work is done, and must not fail for the page's sake.

    A command that has just `examined` the workspace spares the report doing so again.
    """
    try:
        return _of_workspace(work, None, (), examined).out
    except Exception as error:
        log.warning("The report was not written, and nothing else is affected: %s", str(error) or repr(error))
    with suppress(OSError):  # an earlier run's page would pass for this one's
        if _is_report(old := Path(work, DEFAULT_NAME)):
            old.unlink()
    return None


def _of_workspace(
    work: AnyPath, out: AnyPath | None, conditions: Sequence[Condition], examined: Findings | None = None
) -> ReportSummary:
    workspace = Workspace.open(work)
    out = Path(work, DEFAULT_NAME) if out is None else out
    target = _usable_target(out, sources(workspace))
    with workspace.locked(shared=True), PartReader(workspace.root) as parts:
        states = stage_states(workspace)
        done = (stage for stage, state in states.items() if state == "done")
        records = {stage: record for stage in done if (record := workspace.last(stage))}
        with _writing(target):  # the workspace may be read-only, so long tables are kept beside the page
            state = (
                read_state(workspace, records, conditions, examined, target.parent)
                if "resize" in records
                else None
            )
        may_be_a_patient = state is not None and f"{GROUP_PREFIX}patient" in state.rows.column_names
        content = Report(
            name=None if may_be_a_patient else next(map(_last_name, sources(workspace)), None),
            is_dataset=False,
            stages={stage: states[stage] for stage in STAGES},
            settings={stage: record.settings for stage, record in records.items()},
            findings=findings(state, conditions) if state else None,
        )
        thumbnails = Thumbnails(partial(read_part, parts), min(usable_cpus(), _MOST_THREADS))
        return _write(content, thumbnails, out, target)


def _of_dataset(place: AnyPath, out: AnyPath | None, conditions: Sequence[Condition]) -> ReportSummary:
    store, manifest = open_dataset(place)
    name = _last_name(absolute(place))
    if out is None:  # in the current folder, unless that would add a file to the dataset
        out = Path(os.path.dirname(absolute(place)) if lies_in(".", place) else "", f"{name}.{DEFAULT_NAME}")
    target = _usable_target(out, [])
    stages: dict[str, StageState] = {one: "done" if one in manifest.settings else "missing" for one in STAGES}
    found = findings(dataset_state(store, manifest), conditions)
    threads = CONCURRENT_REQUESTS if is_url(place) else min(usable_cpus(), _MOST_THREADS)
    thumbnails = Thumbnails(partial(read_stored, store), threads)
    return _write(Report(name, True, stages, manifest.settings, found), thumbnails, out, target)


def _last_name(place: str) -> str:
    """No more of a place is shown, since the page is for sharing."""
    return without_secrets(place).rpartition("/")[2]


def _usable_target(out: AnyPath, read_only: Sequence[str]) -> Path:
    """No file of a stage is named .html, so the suffix keeps workspaces and datasets safe."""
    name = os.fspath(out)
    if is_url(name) or not name.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out must name a local .html file, not {name}.")
    for source in read_only:
        if lies_in(out, source):
            raise PrepError(
                f"{name} lies inside the source {source}, which is never written to; choose another --out."
            )
    target = Path(out)
    is_empty = target.is_file() and not target.stat().st_size
    if target.exists() and not (is_empty or _is_report(target)):
        raise PrepError(f"{name} exists and is not a report; move it, or give `prep report` another --out.")
    return target.resolve() if target.exists() else target  # write through a link, unless it dangles


def _write(content: Report, thumbnails: Thumbnails, out: AnyPath, target: Path) -> ReportSummary:
    page = render(content, thumbnails).encode()
    with _writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary:
            temporary.write_bytes(page)
    images = content.findings.images if content.findings else 0
    return ReportSummary(os.fspath(out), len(page), images, content.stages)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise PrepError(f"Cannot write {target} ({cause}); give `prep report` another --out.") from None


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE.encode()
