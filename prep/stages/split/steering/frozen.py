"""`--freeze`: a split that takes no new samples.

A split that has never had a sample is filled first, so one command or recipe serves the first run and all
later ones.
"""

import logging

from prep.columns import Ints
from prep.errors import PrepError, UsageError
from prep.stages.split.model import Placement, Settings
from prep.wording import counted, some
from prep.workspace.pieces import Rows, gathered

log = logging.getLogger(__name__)


def refuse_unknown_splits(given: Ints, settings: Settings) -> None:
    """`given` has the given split of each sample that is to be split."""
    has_samples = settings.shares(given) > 0
    has_samples[settings.pooled(given[given >= 0])] = True
    real = {name for name, has in zip(settings.splits, has_samples, strict=True) if has}
    real |= {*settings.put_splits, *settings.frozen}
    if unknown := [name for name in settings.freeze if name not in real]:
        names = some([name for name in settings.splits if name in real], 20)
        raise UsageError(f"--freeze: there is no split '{unknown[0]}'; choose from {names}, or none.")


def refuse_emptied(placement: Placement) -> None:
    """Stop where only newcomers are left for a frozen split, as when every file has been saved again."""
    settings = placement.settings
    for name in settings.frozen:
        inside = placement.samples.kept & (settings.split_of(placement.places) == settings.splits.index(name))
        if (count := int((inside & placement.late).sum())) and not (inside & placement.stays).any():
            raise PrepError(
                f"The frozen {name} split has none of its files left, and cannot take the "
                f"{counted(count, 'new or changed image')} tied to it; bring the old files back, or give "
                "--freeze none for one run."
            )


def warn_of_shrinking(placement: Placement, last: Rows) -> None:
    """`last` is split's last table. Whether files were deleted, filtered or skipped, scores will differ."""
    settings = placement.settings
    then, now = gathered(last, "split", settings.codes), settings.split_of(placement.served)
    for name in settings.frozen:
        had, has = (int((splits == settings.splits.index(name)).sum()) for splits in (then, now))
        if has < had:
            log.warning(
                "The frozen %s split has shrunk from %s to %s, so scores on it no longer compare with "
                "earlier ones. `prep list` gives the reason for each image that is still in the source.",
                *(name, counted(had, "sample"), f"{has:,}"),
            )
