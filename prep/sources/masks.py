"""Tell a source's masks from its images: by the templates of `--masks`, or else by their names."""

import logging
import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from prep.columns import digests
from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.options.templates import Template
from prep.sources.containers.container import Listing
from prep.sources.layout.masks import masks_among
from prep.sources.layout.partners import ByImage, find_partners
from prep.sources.layout.reading import Layout, check_quick
from prep.sources.listing import list_source
from prep.sources.stores.packed import Entries, paths_of
from prep.sources.stores.store import Entry, Visit, locate
from prep.wording import counted, some

_OUTSIDE = re.compile(r"((?:\.\./|/|\w+://)(?:[^{}*/]*/)*)(.*)", re.DOTALL)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceMasks:
    files: Sequence[Entry] = ()
    of_image: Sequence[ByImage] = ()
    """If templates have paired some already."""
    strays: list[Entry] = field(default_factory=list)
    """Files that are named like masks, and are neither used nor samples."""
    used: Collection[str] = ()
    """The templates that found some."""


def by_names(images: Entries, excluded: Collection[Entry], *, expected: bool, guessed: bool) -> SourceMasks:
    """Under a layout that is not `guessed`, files that pair with no image are whatever it makes of them."""
    try:
        masks, strays = masks_among(images, excluded, expected=expected)
    except PrepError:
        if expected or guessed:
            raise
        return SourceMasks()
    if strays:
        log.warning(
            "Filtered %s named like a mask, as the other images have none: %s.",
            *(counted(len(strays), "file"), some(entry.path for entry in strays)),
        )
    return SourceMasks(masks, strays=strays)


def by_templates(
    templates: Sequence[Template],
    layout: Layout,
    listing: Listing,
    excluded: Collection[Entry],
    location: AnyPath,
    visit: Visit,
    prefix: str,
    flag: str = "--masks",
    noun: str = "mask",
    candidates: Callable[[Listing], Entries] = lambda listing: listing.images,
) -> SourceMasks:
    """Excluded images are paired too, so that their masks go with them. Second images are found alike.

    `prefix` begins the source's paths among the rows.
    """
    offers = []
    for template in templates:
        if found := _OUTSIDE.fullmatch(template.text):
            folder = found[1] if "://" in found[1] else os.path.join(locate(location), found[1])
            listed = candidates(list_source(folder if "://" in folder else posixpath.normpath(folder), visit))
            files = Entries(file._replace(path=found[1] + file.path) for file in listed)
        else:
            files = candidates(listing).where(lambda file: file not in excluded)
        check_quick([template], paths_of(files), flag)
        offers.append((template, files))
    fitting, numbers, is_spare, used = find_partners(layout, listing.images, offers, flag)
    spare, is_taken = fitting.only(is_spare), np.isin(np.arange(len(fitting)), numbers)
    strays = [file for file in spare if not _OUTSIDE.fullmatch(file.path) and layout.match(file.path)]
    taken, are_strays = fitting.only(is_taken), set(strays)
    taken.extend(file for file in spare if file not in are_strays)
    if not is_taken.any():
        return SourceMasks(taken, (), strays, used)
    if spare:
        log.warning("%s without an image: %s.", counted(len(spare), noun), some(paths_of(spare)))
    images = digests(prefix + path for path in compress(paths_of(listing.images), numbers >= 0))
    return SourceMasks(taken, [ByImage(images, numbers[numbers >= 0], fitting)], strays, used)
