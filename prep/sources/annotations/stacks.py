"""Survey the videos, DICOM files and stacks that are still wanted, for `prep.sources.pictures` to unfold."""

from collections.abc import Iterator

import numpy as np

from prep.errors import PrepError
from prep.sources.annotations.draft import Draft, Said, unlabelled
from prep.sources.containers import STACKS, check_installed
from prep.sources.pseudonyms import telling_paths
from prep.sources.rows import file_columns, with_stacks
from prep.sources.stores.cells import entries
from prep.sources.surveys import survey_all


def survey(draft: Draft) -> Iterator[Said]:
    """All that it says is that a folder which is named after a patient is no class."""
    chosen = with_stacks(draft.rows)
    rows = draft.rows.filter(chosen)
    wanted = rows.filter(rows["left_out"].is_null())
    files = (file for name in file_columns(rows) for file in entries(wanted[name]))
    stacks = list(dict.fromkeys(file for file in files if file and file.container in STACKS))
    if draft.options.fps and not any(STACKS[str(file.container)].sequential for file in stacks):
        raise PrepError(
            "--fps takes frames from videos, but the source has none to read; give --fps none.",
            add=["--fps", "none"],
        )
    if not stacks:
        return
    check_installed(stacks)
    draft.surveys = dict(zip(stacks, survey_all(stacks, draft.options, draft.visit.surveys), strict=True))
    draft.telling = telling_paths(list(filter(None, entries(rows["source"]))), draft.surveys)
    if names := {path.rpartition("/")[2] for path in draft.telling}:
        yield unlabelled(np.flatnonzero([label in names for label in draft.rows["label"].to_pylist()]))
