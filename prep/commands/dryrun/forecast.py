"""Resize's table as it is likely to be.

An image that WORK has a receipt for gets its real outcome. Any other gets that of its stand-in in the sample,
stored bytes and all, so the table is a valid one that the later stages can run on.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.commands.dryrun.sample import Numbers, Trial, draw, stand_ins, try_files
from prep.commands.dryrun.summary import Sampled
from prep.errors import PrepError
from prep.fields.choice import Earlier
from prep.format.tar import BLOCK
from prep.images import Conventions, PixelSettings
from prep.options.resize import ResizeOptions
from prep.sources.scan import entries
from prep.stages.resize.commit import statuses
from prep.stages.resize.part import Original
from prep.stages.resize.plan import Plan
from prep.stages.resize.receipts import Receipts
from prep.stages.resize.settle import choose_for, without_misfits
from prep.stages.resize.stage import following
from prep.workspace.schema import STORED

_OUTCOME = pa.schema(
    [("decoded", pa.bool_()), ("reason", pa.string()), *STORED, ("traits", pa.large_string())]
)
# A receipt holds 72 bytes of digests a row, which do not compress, in Parquet with a footer of two pages.
_RECEIPT_ROW_BYTES, _RECEIPT_BYTES = 72, 8192


@dataclass(frozen=True)
class Forecast:
    rows: pa.Table
    sample: Sampled
    seconds: float
    """What one worker would need."""
    part_bytes: int
    """Of the parts and receipts still to be written."""
    conventions: Conventions
    refusal: str | None
    """Why resize is likely to stop, if many images fit no conventions."""


def forecast(
    plan: Plan,
    receipts: Receipts,
    options: ResizeOptions,
    settings: PixelSettings,
    earlier: Earlier,
    part: Path,
) -> Forecast:
    """Try a sample of what `plan` has to do, storing its images in the tar at `part`."""
    todo = plan.todo["row"].to_numpy()
    sizes = sum(pc.struct_field(plan.rows[name], "size").fill_null(0).to_numpy()[todo] for name in plan.files)
    assert isinstance(sizes, np.ndarray)
    trials: list[Trial] = []
    tried, seconds = todo[:0], 0.0
    if len(todo):
        drawn = draw(sizes)
        originals = [_original(plan, number) for number in drawn]
        trials = try_files(
            originals,
            settings,
            options.decode_timeout,
            part,
            conventions=plan.conventions,
            followers=following(plan),
        )
        tried = drawn[: len(trials)]
        seconds = np.array([trial.seconds for trial in trials])[stand_ins(sizes, tried)].sum()

    extra = [column for field in plan.followers for column in field.place.typed()]
    wanted, outcomes = pa.schema([*_OUTCOME, *extra]), receipts.look_up(plan.versions())
    outcomes = pa.concat_tables([wanted.empty_table(), outcomes], promote_options="default").select(
        wanted.names
    )
    part_bytes = len(todo) * _RECEIPT_ROW_BYTES + len(plan.parts) * (_RECEIPT_BYTES + 2 * BLOCK)
    if finished := [number for number, trial in enumerate(trials) if trial.outcome]:
        nearest = stand_ins(sizes, tried[finished])
        guesses = pa.Table.from_pylist([trials[number].outcome for number in finished], wanted)
        is_new = np.array([not trials[number].known for number in finished])
        part_bytes += int((tar_bytes(guesses) * is_new)[nearest].sum())
        chosen = np.arange(len(outcomes))
        chosen[todo] = len(outcomes) + nearest
        outcomes = pa.concat_tables([outcomes, guesses]).take(chosen)

    conventions, refusal = plan.conventions, None
    try:
        choice = choose_for(plan, outcomes, options, earlier)
        conventions, outcomes = choice.conventions, without_misfits(outcomes, choice)
    except PrepError as error:
        refusal = str(error)

    listed = plan.listed()
    status, rejected, small = statuses(listed, outcomes, options.min_size)
    columns = {
        **{name: listed[name] for name in listed.column_names},
        **{name: outcomes[name] for name in [*STORED.names, *(column.name for column in extra)]},
        "status": status,
        # Files that share a stand-in must not pass for copies of each other.
        "digest": pc.coalesce(outcomes["digest"], plan.versions()),
    }
    by_path = sorted(
        (plan.rows["path"][todo[number]].as_py(), trial.outcome)
        for number, trial in zip(tried, trials, strict=True)
    )
    sample = Sampled(
        known=len(plan.rows) - plan.versions().null_count - len(todo),
        to_read=len(todo),
        files=len(trials),
        rejects={path: outcome["reason"] for path, outcome in by_path if outcome and not outcome["decoded"]},
        unfinished=[path for path, outcome in by_path if outcome is None],
        expected_rejects=pc.sum(rejected).as_py(),
        expected_too_small=pc.sum(small).as_py(),
    )
    return Forecast(pa.table(columns), sample, float(seconds), part_bytes, conventions, refusal)


def tar_bytes(rows: pa.Table) -> Numbers:
    """What each row's image and mask take in a tar."""
    lengths = np.array(
        [
            rows[name].fill_null(0).to_numpy()
            for name in ("length", "mask_length")
            if name in rows.column_names
        ]
    )
    sizes: Numbers = (BLOCK * (-(-lengths // BLOCK) + (lengths > 0))).sum(axis=0)
    return sizes


def _original(plan: Plan, number: int) -> Original:
    row = plan.rows_of(number, number + 1)
    image, *followers = (entries(row[name])[0] for name in plan.files)
    assert image is not None
    return Original(image, tuple(followers), plan.todo["known_content"][number].as_py())
