"""Among which images variants are sought.

What a search finds depends on the images in it, and an audit of the dataset will search those that are kept.
So dedupe does too. But other labels or another choice of rows only swap a picture's copies for each other, or
set some aside, and then the last search stands.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from prep.columns import Ints, Mask, as_mask
from prep.format.files import fingerprint
from prep.stages.dedupe.matching.corpus import Corpus
from prep.stages.dedupe.verdicts.overrides import DROP, Overrides
from prep.workspace import Workspace

SEARCHED = "searched"
"""The column of `looks` that marks those images' rows, and the detail that says when it holds."""


class Searched(NamedTuple):
    images: Ints
    rows: Mask
    key: str


def to_search(
    workspace: Workspace,
    corpus: Corpus,
    picture: Ints,
    kept: Mask,
    aside: Mask,
    overrides: Overrides,
    settings: Mapping[str, Any],
) -> Searched:
    """The images of the `kept` rows, and one of each other picture that is set `aside`, as it may return."""
    dropped = overrides.table["path"].filter(pc.equal(overrides.table["action"], DROP)).to_pylist()
    digests = [xxh3_128_hexdigest(own.tobytes()) for own in (corpus.identities, corpus.image_of)]
    key = fingerprint([digests, {**settings, "overrides": dropped}])

    images = np.unique(corpus.image_of[kept])
    # With any of these, all images have been searched already.
    if not (settings["drop"] == "variants" or settings["against_images"] or "skip" in settings):
        spare = np.setdiff1d(picture[corpus.image_of[aside & ~overrides.drop]], picture[images])
        images = np.union1d(images, spare)
    last = workspace.last("dedupe")
    if last and "looks" in last.tables and last.details.get(SEARCHED) == key:
        before = np.unique(corpus.image_of[as_mask(workspace.table(last, [SEARCHED], "looks")[SEARCHED])])
        if np.isin(picture[images], picture[before]).all():
            images = before
    return Searched(images, np.isin(corpus.image_of, images), key)
