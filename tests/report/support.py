"""Reading a report back without a browser."""

from html.parser import HTMLParser
from pathlib import Path

import prep
from tests.helpers import put, texture

VOID = {"meta", "link", "img"}
CLOSED_BY = {"tr": {"tr", "td", "th"}, "td": {"td", "th"}, "th": {"td", "th"}, "li": {"li"}}


class Node:
    def __init__(self, tag="", attributes=()):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        return " ".join("".join(self._texts()).split())

    def all(self, wanted):
        """The elements below this one with a `tag`, `.class` or `#id`."""
        found = []
        for child in self.children:
            if isinstance(child, Node):
                classes = (child.attributes.get("class") or "").split()
                names = {child.tag, f"#{child.attributes.get('id')}", *(f".{name}" for name in classes)}
                found += [child] * (wanted in names) + child.all(wanted)
        return found

    def __getitem__(self, wanted):
        return self.all(wanted)[0]

    @property
    def paths(self):
        return [node.attributes["title"] for node in self.all(".path")]

    @property
    def table(self):
        """The first table's cells, by the head of their row."""
        rows = [
            [cell.text for cell in row.children if isinstance(cell, Node)] for row in self["table"].all("tr")
        ]
        return {head: cells for head, *cells in rows}

    def _texts(self):
        for child in self.children:
            yield from child._texts() if isinstance(child, Node) else [child]


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Node()]

    def handle_starttag(self, tag, attributes):
        while self.open[-1].tag in CLOSED_BY.get(tag, ()):
            self.open.pop()
        self.open[-1].children.append(node := Node(tag, attributes))
        self.open += [node] * (tag not in VOID)

    def handle_endtag(self, tag):
        while self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        self.open[-1].children.append(data)


def page(work, **options):
    """Write the report and parse it."""
    parser = Parser()
    parser.feed(Path(prep.report(work, **options).out).read_text("utf-8"))
    return parser.open[0]


def picture(seed):
    """Large enough for dedupe to prove a copy."""
    return texture(seed, 128, 96)


def put_all(root, files):
    """`files` has, by name, a seed or whatever `put` takes."""
    for name, content in files.items():
        put(root / name, picture(content) if isinstance(content, int) else content)
    return root


def stages(source, work, dedupe=None, split=None, **resize):
    """Resize and dedupe, and split if it has options."""
    prep.resize(source, work, workers=1, **resize)
    prep.dedupe(work, workers=1, **dedupe or {})
    if split is not None:
        prep.split(work, **split)
    return work
