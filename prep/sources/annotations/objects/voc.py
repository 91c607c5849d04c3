"""Pascal VOC: an XML file for each image, and the lists of the splits in `ImageSets`."""

import posixpath
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from xml.etree.ElementTree import Element, ParseError

import numpy as np
import pyarrow as pa
from defusedxml import DefusedXmlException, ElementTree

from prep.columns import Digests, Ints, Lookup, digests
from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.found import Found, Item, Malformed, extent, number
from prep.sources.annotations.objects.by_stem import of_images
from prep.sources.annotations.objects.files import Files
from prep.sources.annotations.objects.lists import Lists
from prep.sources.stores.store import Entry
from prep.spill import taken
from prep.splits import split_name

_ROOT = re.compile(r"<annotation[\s>/]")
_DECLARED = re.compile(rb"<\?xml[^>]*encoding=[\"']([-\w]+)")
_LIST = re.compile(r"(?is)(?P<home>.*/|)ImageSets/(?:(?P<task>Main|Segmentation)/)?(?P<name>[^/]+)\.txt")


def read(files: Files) -> Iterator[Found]:
    encoding, every = files.draft.options.encoding, files.ending(".xml")
    if not files.any_is(every, _ROOT.search):
        return
    (rows, own), gatherer = of_images(files, every), files.gatherer()
    for row, file, data in zip(map(int, rows), own, files.read(own), strict=True):
        root = _parse(path := file.path, data, encoding)
        if root.tag != "annotation":
            continue
        files.used.append(file)
        where = path
        try:
            sides = ((root.findtext(f"size/{side}", "").strip() or "0", side) for side in ("width", "height"))
            gatherer.describe(row, *(number(*side) for side in sides))
            for at, element in enumerate(root.iterfind("object"), 1):
                where = f"{path}: object {at}"
                gatherer.add(row, _item(element))
        except Malformed as error:
            raise error.at(where) from None
    if own:
        yield gatherer.found(own[0].path)


def official_lists(files: Files) -> Iterator[Lists]:
    """Those of `Main`, or of `Segmentation` if the masks are read. Those of single classes add nothing."""
    tasks: dict[str, dict[str, list[tuple[str, Entry]]]] = defaultdict(lambda: defaultdict(list))
    for file in files.ending(".txt"):
        if found := _LIST.fullmatch(file.path):
            tasks[found["home"]][(found["task"] or "main").lower()].append((found["name"], file))
    for home, own in tasks.items():
        first, second = ("segmentation", "main") if files.draft.masks else ("main", "segmentation")
        scope, used = files.below(home[:-1]), []
        names, owners = _names(files, scope)
        listed: dict[str, list[Ints]] = defaultdict(list)
        for name, file in own[first] or own[second]:
            if split := files.draft.split_names.split(name) or split_name(name):
                lines = list(filter(None, map(str.strip, files.text(file).splitlines())))
                listed[split].append(named := _rows_of(lines, names, owners))
                if lines and not len(named):
                    continue  # so that it is asked about
            used.append(file)
        rows = {split: np.concatenate(named) for split, named in listed.items()}
        if any(map(len, rows.values())):
            files.used.extend(used)
            yield Lists(rows, scope)


def _names(files: Files, rows: Ints) -> tuple[Digests, Ints]:
    """All that a list may call these images, which is with any of their folders, and the row of each."""
    counts = array("i")

    def each() -> Iterator[str]:
        for piece in taken(pa.table({"path": files.images}), rows):
            for path in piece[0].to_pylist():
                counts.append(len(names := posixpath.splitext(path)[0].split("/")))
                yield from ("/".join(names[start:]) for start in range(len(names)))

    return digests(each()), np.repeat(rows.astype(np.int32), counts)


def _rows_of(lines: Sequence[str], names: Digests, owners: Ints) -> Ints:
    """A line that names no image as it stands may have an extension."""
    at = (given := Lookup(spelt := digests(lines))).find(names)
    lost = ~np.isin(given.find(spelt), at[at >= 0])
    stems = digests(posixpath.splitext(line)[0] for line in compress(lines, lost))
    return owners[(at >= 0) | (Lookup(stems).find(names) >= 0)]


def _parse(path: str, data: bytes, encoding: str | None) -> Element:
    declared = _DECLARED.match(data)
    try:
        text = decode(data, encoding or (declared and declared[1].decode()) or None)
        return ElementTree.fromstring(text.strip())
    except DefusedXmlException:
        raise PrepError(f"{path} declares XML entities, which are not read; write their text out.") from None
    except (ParseError, ValueError) as error:
        raise Malformed(f"is not valid XML ({error})").at(path) from None


def _item(element: Element) -> Item:
    if not (name := element.findtext("name", "").strip()):
        raise Malformed("has no name")
    corners = [
        one for one in element.iterfind("polygon/*") if re.fullmatch(r"[xy]\d+", one.tag)
    ]  # Roboflow's
    outline = [
        number(one.text, one.tag) for one in sorted(corners, key=lambda one: (int(one.tag[1:]), one.tag))
    ]
    if len(outline) % 2:
        raise Malformed("has a polygon whose numbers are no pairs")
    outlines = [outline] if len(outline) >= 6 else []
    if (box := element.find("bndbox")) is None and outlines:
        return Item(name, *extent(outlines), outlines=outlines)
    if box is None:
        raise Malformed("has no bndbox")
    x1, y1, x2, y2 = (number(box.findtext(tag), tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
    return Item(name, x1, y1, x2, y2, outlines=outlines)
