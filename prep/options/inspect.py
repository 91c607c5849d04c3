"""The options of the commands that only look: `prep list`, `prep report` and `prep verify`."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Literal

from prep.options.base import AnyPath, Flag, Options, Workers


@dataclass(frozen=True)
class ListOptions(Options):
    """Print one row per input image of WORK: its status, and the reason if it is not kept.

    WORK may also be a finished dataset, which has a row for each of its samples.

    In CSV, text that a spreadsheet would take for a formula begins with an apostrophe, and several labels
    are joined by |. JSON Lines has every value exactly.

    Examples:
      prep list work/ > rows.csv
      prep list work/ --where split=test --where 'age>=65'
      prep list work/ --format jsonl | jq 'select(.status == "rejected")'
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    format: Annotated[Literal["csv", "jsonl"], Flag("How to print the rows.")] = "csv"
    where: Annotated[Sequence[str], Flag("Print only the rows that meet this.", "CONDITION")] = ()


@dataclass(frozen=True)
class ReportOptions(Options):
    """Write one HTML page that shows the data and what needs a look, in which corrections can be marked.

    WORK is a workspace or a finished dataset.

    The page needs no other file and no network. `prep run` and `prep audit --work` write it too.

    Examples:
      prep report data.work/
      prep report s3://bucket/data --out review.html
      prep report data.work/ --where 'label=otter|beaver'
    """

    work: Annotated[AnyPath, Flag(metavar="WORK")]
    _: KW_ONLY
    out: Annotated[
        AnyPath | None,
        Flag(
            "The .html file to write.  [default: WORK/report.html, or NAME.report.html for a dataset]", "FILE"
        ),
    ] = None
    where: Annotated[
        Sequence[str], Flag("Make the contact sheets of the images that meet this.", "CONDITION")
    ] = ()


@dataclass(frozen=True)
class VerifyOptions(Options):
    """Check every byte of the dataset OUT against its manifest, and that no group spans splits.

    The exit status is 1 if anything is wrong. Leaks that --on-leak keep let in are listed, and are no fault.

    Examples:
      prep verify data/
      prep verify data/ --json
    """

    out: Annotated[AnyPath, Flag(metavar="OUT")]
    _: KW_ONLY
    workers: Workers = None
