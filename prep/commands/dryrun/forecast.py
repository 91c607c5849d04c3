"""Resize in the copy of WORK. A file that is not tried takes the receipt of its stand-in, pixels and all."""

import dataclasses
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints
from prep.commands.dryrun.sample import PATIENCE, draw, stand_ins, try_files
from prep.commands.dryrun.summary import Sampled
from prep.errors import PrepError
from prep.fields.choice import Choice
from prep.images import PixelSettings
from prep.options.resize import ResizeOptions
from prep.stages.resize.changes import Changes
from prep.stages.resize.commit import commit, statuses
from prep.stages.resize.plan import Plan, replan
from prep.stages.resize.receipts import Receipts, part_prefix, write_receipt
from prep.stages.resize.settle import Settled, choose_for, earlier_choice, without_misfits
from prep.stages.resize.stage import make_part, originals
from prep.stages.resize.tidy import Leftovers
from prep.workspace import Workspace
from prep.workspace.parts import receipt_path
from prep.workspace.schema import KEPT


@dataclass(frozen=True)
class Cost:
    """Of a stage's work on all images, in one process."""

    seconds: float = 0
    bytes: int = 0
    tried: int = 0


@dataclass(frozen=True)
class Forecast:
    sample: Sampled
    cost: Cost | None
    """None if the sample kept no image, so that nothing was committed."""
    parts: int
    refusal: str | None
    """Why resize is likely to stop, if many images fit no conventions."""


@dataclass(frozen=True)
class _Tried:
    rows: Ints
    unfinished: Ints
    acts_as: Ints
    """For each row of the plan, the row whose outcome it has."""
    cost: Cost


def forecast(
    copy: Workspace,
    plan: Plan,
    receipts: Receipts,
    settings: PixelSettings,
    options: ResizeOptions,
    changes: Changes,
) -> Forecast:
    """Try a sample of what `plan` has to do, and commit the result as it is likely to be."""
    versions, earlier = plan.versions(), earlier_choice(copy, receipts)
    tried = _try_sample(copy, plan, settings, options)
    outcomes = Receipts.load(copy, settings, options.decode_timeout).look_up(versions.take(tried.acts_as))
    try:
        choice, refusal = choose_for(plan, outcomes, options, earlier), None
    except PrepError as error:
        choice, refusal = Choice(plan.conventions, {}, 0), str(error)
    else:
        suitable = receipts.under(choice.conventions)
        if choice.conventions.window != plan.conventions.window or not suitable.holds.equals(receipts.holds):
            plan = replan(plan, suitable, choice.conventions, options, settings)
            tried = _try_sample(copy, plan, settings, options)
            suitable = Receipts.load(copy, settings, options.decode_timeout).under(choice.conventions)
            outcomes = suitable.look_up(versions.take(tried.acts_as))

    # Files that share a stand-in must not pass for copies of each other.
    digests = pc.if_else(tried.acts_as == np.arange(len(versions)), outcomes["digest"], versions)
    outcomes = without_misfits(outcomes.drop_columns("digest").append_column("digest", digests), choice)
    status, rejected, small = statuses(plan.listed(), outcomes, options.min_size)
    paths, reasons = plan.rows["path"], pc.if_else(rejected, outcomes["reason"], None)
    finished = np.setdiff1d(tried.rows, tried.unfinished)
    sample = Sampled(
        known=len(versions) - versions.null_count - len(plan.todo),
        to_read=len(plan.todo),
        files=len(tried.rows),
        rejects={paths[row].as_py(): reasons[row].as_py() for row in finished if reasons[row].is_valid},
        unfinished=[paths[row].as_py() for row in np.sort(tried.unfinished)],
        expected_rejects=pc.sum(rejected).as_py(),
        expected_too_small=pc.sum(small).as_py(),
    )
    kept = outcomes["decoded"].filter(pc.equal(status, KEPT))
    if kept.null_count or not len(kept):
        return Forecast(sample, None, len(plan.parts), refusal)
    nothing = Leftovers(used={path.name for path in copy.folder("parts").iterdir()}, unwanted={})
    # A loss is judged by digests and objects by sizes, which are made up.
    lenient = dataclasses.replace(options, allow_loss=True, mask_ids=(), objects_drawn="scaled")
    with muted():
        commit(
            copy,
            plan.decoded(),
            Settled(outcomes, choice, nothing),
            settings,
            lenient,
            len(versions),
            0,
            changes,
        )
    return Forecast(sample, tried.cost, len(plan.parts), refusal)


def _try_sample(copy: Workspace, plan: Plan, settings: PixelSettings, options: ResizeOptions) -> _Tried:
    """Leaves one part and its receipt, in the place of an earlier sample's."""
    todo, acts_as = plan.todo["row"].to_numpy(), np.arange(len(plan.rows))
    if not len(todo):
        return _Tried(todo, todo, acts_as, Cost())
    sizes = np.sum([pc.struct_field(plan.rows[name], "size").fill_null(0) for name in plan.files], 0)[todo]
    drawn, name = draw(sizes), part_prefix(settings) + "sample"
    files = [file for number in drawn for file in originals(plan, number, number + 1)]
    part = make_part(copy, plan, name, files, settings, min(options.decode_timeout, PATIENCE))
    outcomes, seconds, stored = zip(*try_files(part), strict=True)
    tried = drawn[: len(outcomes)]
    rows = pa.concat_tables(plan.rows_of(number, number + 1) for number in tried)
    write_receipt(copy, name, rows, outcomes, [field.place for field in plan.followers])

    # A file that the real run would wait longer for has no outcome to lend.
    late = np.array(
        [bool(each.get("timeout")) and part.timeout < options.decode_timeout for each in outcomes]
    )
    size = receipt_path(copy.root, name).stat().st_size * len(todo) // len(tried)
    if not late.all():
        nearest = stand_ins(sizes, tried[~late])
        acts_as[todo] = todo[tried[~late]][nearest]
        size += int(np.array(stored)[~late][nearest].sum())
    cost = Cost(float(np.array(seconds)[stand_ins(sizes, tried)].sum()), size, len(tried))
    return _Tried(todo[tried], todo[tried[late]], acts_as, cost)


@contextmanager
def muted() -> Iterator[None]:
    """What a stage has to say of stand-ins or of a selection is not true of the dataset."""
    log = logging.getLogger("prep")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
