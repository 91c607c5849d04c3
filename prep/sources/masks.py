"""Tell a source's masks from its images: by the templates of `--masks`, or else by their names."""

import logging
import os
import posixpath
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from prep.errors import PrepError
from prep.options.base import AnyPath
from prep.options.templates import Template
from prep.sources.containers.container import Listing
from prep.sources.layout.masks import masks_among
from prep.sources.layout.partners import find_partners
from prep.sources.layout.reading import Layout, check_quick
from prep.sources.listing import list_source
from prep.sources.stores.packed import Entries
from prep.sources.stores.store import Entry, Visit, locate
from prep.wording import counted, some

_OUTSIDE = re.compile(r"((?:\.\./|/|\w+://)(?:[^{}*/]*/)*)(.*)", re.DOTALL)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceMasks:
    files: Sequence[Entry] = ()
    of_image: dict[str, Entry] | None = None
    """By the image's path, if templates have paired them already."""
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
    flag: str = "--masks",
    noun: str = "mask",
    candidates: Callable[[Listing], Sequence[Entry]] = lambda listing: listing.images,
) -> SourceMasks:
    """Excluded images are paired too, so that their masks go with them. Second images are found alike."""
    offers, outside = [], set[Entry]()
    for template in templates:
        files = [file for file in candidates(listing) if file not in excluded]
        if found := _OUTSIDE.fullmatch(template.text):
            folder = found[1] if "://" in found[1] else os.path.join(locate(location), found[1])
            listed = candidates(list_source(folder if "://" in folder else posixpath.normpath(folder), visit))
            outside.update(files := [file._replace(path=found[1] + file.path) for file in listed])
        check_quick([template], [file.path for file in files], flag)
        offers.append((template, files))
    partners = find_partners(layout, [image.path for image in listing.images], offers, flag)
    strays = [file for file in partners.spare if file not in outside and layout.match(file.path)]
    files = [*dict.fromkeys(partners.of_image.values()), *set(partners.spare).difference(strays)]
    if partners.spare and partners.of_image:
        spare = some(file.path for file in partners.spare)
        log.warning("%s without an image: %s.", counted(len(partners.spare), noun), spare)
    used = {template.text for template in templates if template not in partners.idle}
    return SourceMasks(files, partners.of_image, strays, used)
