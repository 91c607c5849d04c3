"""A source as bare pictures, to match another dataset against.

Its labels, splits and sidecars do not matter then, so none of them can stop the run or filter an image.
"""

import os
from contextlib import suppress
from pathlib import Path

from prep.errors import PrepError
from prep.options.resize import ResizeOptions
from prep.sources.entries import DANGLING
from prep.sources.gather import DANGLING_LINK
from prep.sources.listing import list_source
from prep.sources.masks import masks_among
from prep.sources.model import Gathered, Image
from prep.sources.names import LegacyNames
from prep.sources.samples import take_own_samples


def gather_pictures(options: ResizeOptions, spool: Path) -> Gathered:
    gathered = Gathered(LegacyNames(options.encoding))
    listing = list_source(options.source, spool, gathered.skipped, gathered.names)
    entries = [image.entry for image in take_own_samples(listing, Gathered(gathered.names), None)]
    masks = set()
    with suppress(PrepError):  # what may not be a mask is compared too
        masks = set(masks_among(listing.images, [], expected=False)[0])
    entries += [entry for entry in listing.images if entry not in masks]
    if not entries:
        raise PrepError(
            f"{os.fspath(options.source)} holds no images; give a folder of images, a zip or a tar."
        )
    gathered.images = [
        Image(entry, left_out=DANGLING_LINK if entry.kind == DANGLING else None) for entry in sorted(entries)
    ]
    return gathered
