"""Survey the videos, DICOM files and stacks that are still wanted, for `prep.sources.pictures` to unfold."""

from collections.abc import Iterator

import numpy as np

from prep.columns import as_mask
from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said, unlabelled
from prep.sources.containers import STACKS, check_installed
from prep.sources.pseudonyms import telling_paths
from prep.sources.rows import file_columns, with_stacks
from prep.sources.stores.cells import each_entry
from prep.sources.stores.packed import Entries
from prep.sources.surveys import survey_all
from prep.spill import each_cell


def survey(draft: Draft) -> Iterator[Said]:
    """All that it says is that a folder which is named after a patient is no class."""
    chosen = with_stacks(draft.rows)
    wanted = draft.only(chosen & as_mask(draft.rows["left_out"].is_null()))
    files = (file for name in file_columns(wanted) for file in each_entry(wanted[name]))
    stacks = Entries(file for file in files if file.container in STACKS)
    if draft.options.fps and not any(STACKS[str(file.container)].sequential for file in stacks):
        raise PrepError(
            "--fps takes frames from videos, but the source has none to read; give --fps none.",
            add=["--fps", "none"],
        )
    if not stacks:
        return
    check_installed(stacks)
    draft.surveys = survey_all(stacks, draft.options, draft.visit.surveys)
    draft.telling = telling_paths(each_entry(draft.only(chosen, "source")[0]), draft.surveys)
    if names := {path.rpartition("/")[2] for path in draft.telling}:
        yield unlabelled(np.flatnonzero([label in names for label in each_cell(draft.rows["label"])]))
