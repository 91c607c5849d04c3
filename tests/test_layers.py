"""The shape of the code: imports point one way at every level, and the architecture page says which."""

import ast
import re
from collections import defaultdict
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import get_args

import pytest

from prep.format.schema import Kind

ROOT = Path(__file__).parent.parent
PAGE = (ROOT / "docs/contributing/architecture.md").read_text()
STAGES = ("resize", "dedupe", "split", "shard")
MODEL = ("prep", "commands", "review", "model")
"""It stands on both packages, so what it imports from outside `prep` is left out of the layers."""
SOURCES = {
    tuple(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_text())
    for top in ("prep", "loaders")
    for path in (ROOT / top).rglob("*.py")
}


def module_of(dotted):
    """The file that a name comes from, as the parts of its path. A library's is its first name."""
    parts = tuple(dotted.split("."))
    files = (file for end in range(len(parts), 0, -1) for file in (parts[:end], (*parts[:end], "__init__")))
    return next((file for file in files if file in SOURCES), parts[:1])


@cache
def imports(file):
    """Late ones and those for the type checker too."""
    found = set()
    for node in ast.walk(SOURCES[file]):
        if isinstance(node, ast.Import):
            found.update(module_of(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import, which this test cannot follow"
            found.update(module_of(f"{node.module}.{alias.name}") for alias in node.names)
    return {other for other in found - {file} if file != MODEL or other[0] == "prep"}


def used_by(*place):
    return {other for file in SOURCES if file[: len(place)] == place for other in imports(file)}


def between_siblings():
    """For each file or folder, those beside it that anything in it imports from."""
    graph = defaultdict(set)
    for file in SOURCES:
        for other in imports(file) & SOURCES.keys():
            depth = next(
                n for n, names in enumerate(zip(file, other, strict=False), 1) if len(set(names)) > 1
            )
            graph["/".join(file[:depth])].add("/".join(other[:depth]))
    return graph


def rows(heading):
    """The places that each row of the table under a heading of the page begins with."""
    section = PAGE.partition(f"# {heading}\n")[2].partition("\n#")[0]
    cells = (line.split("|")[1] for line in section.splitlines() if line.startswith("| `"))
    return [[name.removesuffix(".py") for name in re.findall(r"`([\w/.]+)`", cell)] for cell in cells]


def test_no_files_or_folders_import_each_other():
    try:
        TopologicalSorter(between_siblings()).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


@pytest.mark.parametrize("top", ["prep", "loaders"])
def test_the_page_has_each_layer_once_and_imports_point_down_its_table(top):
    table, graph = rows(f"The layers of `{top}`"), between_siblings()
    present = {"/".join(file[:2]) for file in SOURCES if file[0] == top and not file[1].startswith("__")}
    assert sorted(place for row in table for place in row) == sorted(present)
    for number, row in enumerate(table):
        above = {place for earlier in table[:number] for place in earlier}
        assert [(place, graph[place] & above) for place in row if graph[place] & above] == []


def test_the_page_names_nothing_that_is_gone():
    pages = "".join(page.read_text() for page in ROOT.glob("docs/contributing/*.md"))
    named = set(re.findall(r"`((?:prep|loaders|benchmarks|tests)/[a-z_/.]+)`", pages))
    assert len(named) > 20
    assert [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("stage", STAGES)
def test_no_stage_imports_another(stage):
    assert {file[2] for file in used_by("prep", "stages", stage) if file[:2] == ("prep", "stages")} == {stage}


def test_prep_needs_no_torch_and_loaders_only_the_format_and_the_kernel():
    assert {file[0] for file in used_by("prep")}.isdisjoint(
        {"torch", "torchvision", "transformers", "loaders"}
    )
    assert [file for file in SOURCES if MODEL in imports(file)] == [(*MODEL[:-1], "stage")]
    assert {file[1] for file in used_by("loaders") if file[0] == "prep"} == {"format", "kernel"}
    assert {file[0] for file in used_by("prep", "format")}.isdisjoint({"pyarrow", "PIL", "scipy"})


def test_only_the_schema_and_the_two_lists_of_kinds_tell_kinds_apart():
    """Elsewhere a field is asked what it does. `class list` is the kind whose name means nothing else."""
    assert "class list" in get_args(Kind)

    def compares_a_kind(node):
        sides = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        texts = {one.value for side in sides for one in ast.walk(side) if isinstance(one, ast.Constant)}
        return any(getattr(side, "attr", None) == "kind" for side in sides) and texts & set(get_args(Kind))

    comparing = {file for file, tree in SOURCES.items() if any(map(compares_a_kind, ast.walk(tree)))}
    assert comparing == {("prep", "format", "schema")}


@pytest.mark.parametrize("place", ["prep/stages", "prep/commands", "loaders/loader", "loaders/batch/builder"])
def test_the_stages_the_report_and_the_loader_import_no_kind(place):
    top = place.partition("/")[0]
    kinds = {file[2] for file in imports((top, "fields", "__init__")) if file[:2] == (top, "fields")}
    named = {file[2] for file in used_by(*place.split("/")) if file[:2] == (top, "fields")}
    assert len(kinds) > 5
    assert named & kinds <= {"base", "kind"}
