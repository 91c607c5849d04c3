"""`prep report`: gather the findings and write the page."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from prep.commands.report import totals
from prep.commands.report.leaks import leaks
from prep.commands.report.matches import matches
from prep.commands.report.page.model import Findings, Report, StageState
from prep.commands.report.page.render import SIGNATURE, render
from prep.commands.report.page.thumbnails import Thumbnails
from prep.commands.report.state import State, read_state, stage_states
from prep.errors import PrepError, UsageError
from prep.format.files import replacing
from prep.format.remote import is_url
from prep.format.storage import lies_in
from prep.options.base import AnyPath, takes
from prep.options.inspect import ReportOptions
from prep.options.split import NO_GROUPS
from prep.stages.split.groups.ids import implied_kinds
from prep.text import without_secrets
from prep.wording import byte_size, counted
from prep.workspace import PartReader, Workspace
from prep.workspace.history import sources
from prep.workspace.schema import FILTERED, GROUP_PREFIX, REJECTED
from prep.workspace.store import STAGES

DEFAULT_NAME = "report.html"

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
    """Write the workspace `work` up as one HTML file, as `prep report` does."""
    workspace = Workspace.open(options.work)
    out = Path(options.work, DEFAULT_NAME) if options.out is None else options.out
    target = _usable_target(out, workspace)
    with workspace.locked(shared=True), PartReader(workspace.root) as parts:
        content = _gather(workspace)
        page = render(content, Thumbnails(parts.read)).encode()
        _write(page, target)
    images = content.findings.images if content.findings else 0
    return ReportSummary(os.fspath(out), len(page), images, content.stages)


def leave_report(work: AnyPath) -> str | None:
    """Write WORK/report.html for a command whose own work is done, and must not fail for the page's sake."""
    try:
        return report(work).out
    except Exception as error:
        log.warning("The report was not written, and nothing else is affected: %s", str(error) or repr(error))
    with suppress(OSError):  # an earlier run's page would pass for this one's
        if _is_report(old := Path(work, DEFAULT_NAME)):
            old.unlink()
    return None


def _usable_target(out: AnyPath, workspace: Workspace) -> Path:
    """No file of a stage is named .html, so the suffix keeps workspaces and datasets safe."""
    name = os.fspath(out)
    if is_url(name) or not name.lower().endswith((".html", ".htm")):
        raise UsageError(f"--out must name a local .html file, not {name}.")
    for source in sources(workspace):
        if lies_in(out, source):
            raise PrepError(
                f"{name} lies inside the source {source}, which is never written to; choose another --out."
            )
    target = Path(out)
    is_empty = target.is_file() and not target.stat().st_size
    if target.exists() and not (is_empty or _is_report(target)):
        raise PrepError(f"{name} exists and is not a report; move it, or give `prep report` another --out.")
    return target.resolve() if target.exists() else target  # write through a link, unless it dangles


def _write(page: bytes, target: Path) -> None:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as temporary:
            temporary.write_bytes(page)
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise PrepError(f"Cannot write {target} ({cause}); give `prep report` another --out.") from None


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SIGNATURE)) == SIGNATURE.encode()


def _gather(workspace: Workspace) -> Report:
    states = stage_states(workspace)
    records = {
        stage: record
        for stage, state in states.items()
        if state == "done" and (record := workspace.last(stage))
    }
    # Only the last part of the source's location, since the page is for sharing.
    names = [without_secrets(source).rpartition("/")[2] for source in sources(workspace)]
    state = read_state(workspace, records) if "resize" in records else None
    may_be_a_patient = state is not None and f"{GROUP_PREFIX}patient" in state.rows.column_names
    return Report(
        name=names[0] if names and not may_be_a_patient else None,
        stages={stage: states[stage] for stage in STAGES},
        settings={stage: record.settings for stage, record in records.items()},
        findings=_findings(state) if state else None,
    )


def _findings(state: State) -> Findings:
    grouping = None
    if state.grouping:
        grouping = [column for column in state.grouping.group_by if column != NO_GROUPS]
        grouping += filter(None, [state.grouping.group_pattern])
        grouping += implied_kinds(state.rows, state.grouping)
    return Findings(
        fates=totals.fates(state),
        balance=totals.balance(state),
        sizes=totals.sizes(state),
        matches=matches(state) if "dedupe" in state.records else None,
        leaks=leaks(state),
        grouping=grouping,
        rejected=totals.left_out(state, REJECTED),
        filtered=totals.left_out(state, FILTERED),
        warned=totals.warned(state),
    )
