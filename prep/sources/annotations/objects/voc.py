"""Pascal VOC: an XML file for each image, and the lists of the splits in `ImageSets`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException, ElementTree

from prep.decoding import decode
from prep.errors import PrepError
from prep.sources.annotations.found import Found, Gatherer, Item, Malformed, extent, number
from prep.sources.annotations.objects.files import Files
from prep.sources.annotations.objects.lists import Lists
from prep.splits import split_name

_ROOT = re.compile(r"<annotation[\s>/]")
_DECLARED = re.compile(rb"<\?xml[^>]*encoding=[\"']([-\w]+)")
_LIST = re.compile(r"(?is)(?P<home>.*/|)ImageSets/(?:(?P<task>Main|Segmentation)/)?(?P<name>[^/]+)\.txt")


def read(files: Files) -> Iterator[Found]:
    encoding, every = files.draft.options.encoding, files.ending(".xml")
    if not files.any_is(every, _ROOT.search):
        return
    paths, gatherer = files.of_images(every), Gatherer()
    for (row, path), data in zip(paths.items(), files.read(list(paths.values())), strict=True):
        root = _parse(path, data, encoding)
        if root.tag != "annotation":
            continue
        files.used.add(path)
        where = path
        try:
            sides = ((root.findtext(f"size/{side}", "").strip() or "0", side) for side in ("width", "height"))
            gatherer.describe(row, *(number(*side) for side in sides))
            for at, element in enumerate(root.iterfind("object"), 1):
                where = f"{path}: object {at}"
                gatherer.add(row, _item(element))
        except Malformed as error:
            raise error.at(where) from None
    if paths:
        yield gatherer.found(next(iter(paths.values())))


def official_lists(files: Files) -> Iterator[Lists]:
    """Those of `Main`, or of `Segmentation` if the masks are read. Those of single classes add nothing."""
    tasks: dict[str, dict[str, list[re.Match[str]]]] = defaultdict(lambda: defaultdict(list))
    for found in filter(None, map(_LIST.fullmatch, files.ending(".txt"))):
        tasks[found["home"]][(found["task"] or "main").lower()].append(found)
    for home, own in tasks.items():
        first, second = ("segmentation", "main") if files.draft.masks else ("main", "segmentation")
        lists, scope, rows = own[first] or own[second], files.below(home[:-1]), defaultdict(list)
        for row in scope.tolist():  # a name may have folders
            names = posixpath.splitext(files.images[row])[0].split("/")
            for start in range(len(names)):
                rows["/".join(names[start:])].append(row)
        listed: dict[str, list[int]] = defaultdict(list)
        unread = set()
        for found in lists:
            if split := files.draft.split_names.split(found["name"]) or split_name(found["name"]):
                lines = list(filter(None, map(str.strip, files.text(found[0]).splitlines())))
                named = [row for line in lines for row in _rows_of(line, rows)]
                listed[split] += named
                if lines and not named:
                    unread.add(found[0])  # so that it is asked about
        if any(listed.values()):
            files.used.update({found[0] for found in lists} - unread)
            yield Lists({split: np.array(own, np.int64) for split, own in listed.items()}, scope)


def _rows_of(line: str, rows: Mapping[str, list[int]]) -> list[int]:
    return rows.get(line) or rows.get(posixpath.splitext(line)[0]) or []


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
