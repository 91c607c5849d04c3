"""All that the page shows: the totals in full, and of every list only the worst cases."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from prep.commands.report import totals
from prep.commands.report.classes import Balance, balance, read_classes
from prep.commands.report.columns import Spread, spreads
from prep.commands.report.corrections import Corrections, corrections
from prep.commands.report.groups import Group, large_groups
from prep.commands.report.leaks import Leaks, leaks
from prep.commands.report.matches import Matches, matches
from prep.commands.report.page.model import Excerpt, StageState
from prep.commands.report.quality import Quality, quality
from prep.commands.report.sheets import Sheets, sheets
from prep.commands.report.state import CHOSEN_BY, State
from prep.commands.report.suspects import Suspects, suspects
from prep.conditions import Condition, meeting
from prep.options.split import NO_GROUPS
from prep.spill import let_go
from prep.stages.split.groups.ids import implied_kinds
from prep.workspace.schema import FILTERED, REJECTED

_T = TypeVar("_T")


@dataclass(frozen=True)
class Findings:
    fates: list[totals.Fate]
    balance: Balance
    columns: Excerpt[Spread]
    sheets: Sheets
    sizes: totals.Sizes
    matches: Matches | None
    """None without a current dedupe."""
    leaks: list[Leaks]
    grouping: list[str] | None
    """The declared ids that leaks were judged by; None if neither split nor audit has said."""
    groups: Excerpt[Group]
    suspects: Suspects | None
    """None without a review."""
    quality: Quality
    rejected: totals.Reasons
    filtered: totals.Reasons
    frozen_out: totals.Reasons
    warned: totals.Reasons
    corrections: Corrections

    @property
    def images(self) -> int:
        return sum(fate.images for fate in self.fates)


@dataclass(frozen=True)
class Report:
    name: str | None
    is_dataset: bool
    stages: dict[str, StageState]
    settings: Mapping[str, Mapping[str, Any]]
    """Of the stages that are done."""
    findings: Findings | None
    """None unless resize is done."""


def findings(state: State, conditions: Sequence[Condition]) -> Findings:
    """The `conditions` choose the images of the contact sheets."""
    grouping = None
    if state.grouping:
        grouping = [column for column in state.grouping.group_by if column != NO_GROUPS]
        grouping += filter(None, [state.grouping.group_pattern])
        grouping += implied_kinds(state.rows, state.grouping)

    def made(section: Callable[..., _T], *more: object) -> _T:
        let_go()  # of the columns that the last one read
        return section(state, *more)

    classes = made(read_classes)
    return Findings(
        fates=made(totals.fates),
        balance=made(balance, classes),
        columns=made(spreads),
        sheets=made(sheets, classes, meeting(state.rows, conditions, CHOSEN_BY) if conditions else None),
        sizes=made(totals.sizes),
        matches=made(matches) if "dedupe" in state.settings and not state.is_dataset else None,
        leaks=made(leaks),
        grouping=grouping,
        groups=made(large_groups),
        suspects=made(suspects, state.review) if state.review else None,
        quality=made(quality),
        rejected=made(totals.left_out, REJECTED),
        filtered=made(totals.left_out, FILTERED),
        frozen_out=made(totals.frozen_out),
        warned=made(totals.warned),
        corrections=made(corrections),
    )
