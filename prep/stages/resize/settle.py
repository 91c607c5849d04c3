"""After decoding: choose the conventions, and prepare again whatever lacks them or has been lost."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Mask, position_in
from prep.errors import PrepError
from prep.fields.choice import Choice, Earlier, choose, recorded_window
from prep.fields.choice.window import choose_window, spelled
from prep.images import PixelSettings, Traits
from prep.images.conventions import Levels, Span
from prep.options.resize import ResizeOptions
from prep.spill import pieces
from prep.stages.resize.plan import Plan, replan
from prep.stages.resize.precedent import last_resize
from prep.stages.resize.receipts import Receipts
from prep.stages.resize.tidy import Leftovers, find_leftovers
from prep.wording import counted
from prep.workspace import Workspace

_ROUNDS = 5
"""Lost parts, images that were never measured and the final choice each take a round at most."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settled:
    outcomes: pa.Table
    """For each row of the plan, as `Receipts.look_up` gives them, with the misfits rejected."""
    choice: Choice
    leftovers: Leftovers


def settle(
    workspace: Workspace,
    plan: Plan,
    settings: PixelSettings,
    options: ResizeOptions,
    decode: Callable[[Plan], object],
) -> Settled:
    versions = plan.versions()
    for _ in range(_ROUNDS):
        receipts = Receipts.load(workspace, settings, options.decode_timeout)
        outcomes, earlier = receipts.look_up(versions), earlier_choice(workspace, receipts)
        if earlier.window and plan.facts.earlier:
            earlier = _binding(workspace, plan, outcomes, earlier, options)
        choice = choose_for(plan, outcomes, options, earlier)
        if choice.misfits and plan.facts.earlier:
            _check_stored_fit(plan, outcomes, choice)
        if (suitable := receipts.under(choice.conventions)) is not receipts:
            outcomes = suitable.look_up(versions)
        if outcomes["decoded"].null_count == versions.null_count:
            if (window := choice.conventions.window) and earlier.window not in (None, window):
                log.info(
                    "The data has outgrown its last window, so all deep images have %s.", spelled(window)
                )
            return Settled(without_misfits(outcomes, choice), choice, find_leftovers(suitable, outcomes))
        again = replan(plan, suitable, choice.conventions, options, settings)
        log.info("Preparing %s again, to match the rest.", counted(len(again.todo), "image"))
        decode(again)
    raise PrepError(f"Parts keep vanishing from {workspace.root}; check its disk, and run the command again.")


def _binding(
    workspace: Workspace, plan: Plan, outcomes: pa.Table, earlier: Earlier, options: ResizeOptions
) -> Earlier:
    """Deep images whose originals are gone fix the window. Newcomers that do not fit it stop the run."""

    def levels(rows: Mask) -> list[Levels]:
        texts = pc.unique(outcomes["traits"].filter(rows)).drop_null().to_pylist()
        return [found for text in texts if (found := Traits.from_text(text).levels)]

    record = last_resize(workspace)
    if not (record and earlier.window and levels(~plan.in_source())):
        return earlier
    is_new = position_in(plan.rows["path"], workspace.table(record, ["path"])["path"]) < 0
    needed = choose_window(levels(is_new), earlier.window, in_minority=False).window
    if needed and needed != earlier.window and not options.allow_loss:
        raise PrepError(
            f"The new images need the window {spelled(needed)}, but the stored ones have "
            f"{spelled(earlier.window)} and cannot be made again; give --no-append and a source that has all "
            "the images, or --allow-loss to cut off the values outside the stored window.",
            add=["--allow-loss"],
        )
    return replace(earlier, is_final=True)


def _check_stored_fit(plan: Plan, outcomes: pa.Table, choice: Choice) -> None:
    """Newcomers must not make an image the odd one whose original is gone."""
    is_odd = position_in(outcomes["traits"], pa.array(choice.misfits, outcomes["traits"].type)) >= 0
    if len(rows := np.flatnonzero(is_odd & ~plan.in_source())):
        raise PrepError(
            f"Beside the images of SRC, {counted(len(rows), 'earlier image')} would be rejected, such as "
            f"{plan.rows['path'][rows[0]]} ({choice.misfits[outcomes['traits'][rows[0]].as_py()]}); save the "
            "new files as the earlier ones were saved."
        )


def choose_for(plan: Plan, outcomes: pa.Table, options: ResizeOptions, earlier: Earlier) -> Choice:
    """The choice for those rows of the plan that have an image which is large enough."""

    def large_enough(rows: pa.Table) -> pa.Table:
        shorter = pc.min_element_wise(rows["original_width"], rows["original_height"])
        paths = pc.if_else(rows["traits"].is_valid(), rows["path"], None)  # No message names an ordinary one.
        images = pa.table({"path": paths, "traits": rows["traits"]})
        return images.filter(pc.greater_equal(shorter, options.min_size))

    rows = outcomes.select(["traits", "original_width", "original_height"])
    images = map(large_enough, pieces(rows.append_column("path", plan.rows["path"])))
    return choose(pa.concat_tables(images), options, earlier)


def last_window(workspace: Workspace, settings: PixelSettings) -> Span | None:
    """The window that the last committed run chose, unless the user gives one."""
    record = last_resize(workspace)
    return recorded_window(record.settings) if record and settings.window is None else None


def earlier_choice(workspace: Workspace, receipts: Receipts) -> Earlier:
    if (record := last_resize(workspace)) is None:
        return Earlier()
    treatments = {}
    if any(traits.mask for traits in receipts.traits.values()):
        parts = pc.unique(workspace.table(record, ["part"])["part"]).drop_null()
        stored = receipts.rows.select(["traits", "treatment"]).filter(pc.is_in(receipts.rows["part"], parts))
        treatments = dict(zip(stored["traits"].to_pylist(), stored["treatment"].to_pylist(), strict=True))
    return Earlier(recorded_window(record.settings), treatments)


def without_misfits(outcomes: pa.Table, choice: Choice) -> pa.Table:
    """The outcomes, with those of the images that do not fit the conventions turned into rejects."""
    if not choice.misfits:
        return outcomes
    found = pc.index_in(outcomes["traits"], pa.array(choice.misfits, outcomes["traits"].type))
    rejected = {"decoded": False, "reason": pa.array(choice.misfits.values()).take(found)}
    columns = {
        name: pc.if_else(found.is_valid(), rejected.get(name), outcomes[name])
        for name in outcomes.column_names
    }
    return pa.table(columns)
