"""The page in a real browser, with names that try to be anything but text, from a click to the next run."""

import json
import os
import shlex
import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from PIL import ImageOps

import prep
from prep.workspace import Workspace
from prep.workspace.review import FINDINGS, subjects, write_review
from tests.helpers import put, rows
from tests.report.browser import chromium_tab
from tests.report.support import page, picture, put_all, stages

MARKUP = "\"'><img src=x onerror=alert(1)><h6>{{7*7}}&amp;"
CAPTION = "</i></figure><script>alert(1)</script>"
NAMES = {
    f"{MARKUP}.jpg": f"{MARKUP}.jpg",
    "evil\u202egpj.exe.jpg": "evil\\u202egpj.exe.jpg",
    "bell\x07\x1b[2J\nline.jpg": "bell\\x07\\x1b[2J\\nline.jpg",
    os.fsdecode(b"caf\xe9.jpg"): "caf\\xe9.jpg",
    "W" * 240 + ".jpg": "W" * 50 + ".jpg",
}


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        (pytest.fail if os.environ.get("REQUIRE_CHROMIUM") else pytest.skip)("Chromium is not on PATH")
    with chromium_tab(program, tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Each odd name is in a leak, a cluster and a conflict, and the source, a class and a reject have one."""
    root = tmp_path_factory.mktemp("odd")
    files = {f"train/{'L' * 200}/{i}.jpg": i for i in range(12)}
    files |= {f"test/{MARKUP}/{name}": i for i, name in enumerate(NAMES)}
    files |= {f"test/{MARKUP}/{MARKUP}.txt": CAPTION, f"test/{MARKUP}/empty{MARKUP}.jpg": b""}
    work = stages(
        put_all(root / MARKUP, files),
        root / "work",
        layout="{split}/{label}/*",
        split={"on_leak": "withhold"},
    )
    return Path(prep.report(work).out)


def test_it_loads_whole_from_the_one_file_with_text_as_text_and_may_load_no_other(tab, report):
    tab.open(report)
    assert (
        tab.value("document.querySelectorAll('main script, h6, [onerror], img:not([src^=data])').length") == 0
    )
    assert tab.value("document.title") == f"{MARKUP} · shardprep report"
    for section in ("leaks", "conflicts", "clusters"):
        text = tab.value(f"document.getElementById('{section}').innerText")
        assert [shown for shown in [*NAMES.values(), CAPTION] if shown not in text] == []
    for section in ("classes", "rejects"):
        assert MARKUP in tab.value(f"document.getElementById('{section}').innerText")

    widths = tab.value("[...document.images].map(image => image.naturalWidth)")
    assert (len(widths) >= 30, set(widths)) == (True, {96, 128})
    assert tab.value("document.documentElement.scrollWidth <= innerWidth")
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert tab.seen("Log.entryAdded") == []
    assert tab.value("[...document.links].filter(a => !document.querySelector(a.hash)).length") == 0

    additions = '<script>document.title = "ran"</script><img id="other" src="other.png"></body>'
    edited = put_all(report.parent, {"other.png": 0}) / "edited.html"
    edited.write_text(report.read_text("utf-8").replace("</body>", additions), "utf-8")
    tab.open(edited)
    assert tab.value("[document.title == 'ran', other.naturalWidth]") == [False, 0]


@pytest.mark.parametrize(
    ("width", "scheme", "media", "is_dark"),
    [(360, "light", "screen", False), (700, "dark", "screen", True), (1280, "dark", "print", False)],
)
def test_it_fits_the_window_and_is_dark_only_on_a_dark_screen(tab, report, width, scheme, media, is_dark):
    tab.open(report, width, scheme, media)
    assert tab.value("document.documentElement.scrollWidth") <= width
    red = "Number(getComputedStyle(document.body).{}.match(/\\d+/)[0])"
    background, text = (tab.value(red.format(name)) for name in ("backgroundColor", "color"))
    assert (background < 60, text > 200) == (is_dark, is_dark)


def test_marks_reach_the_next_run_and_no_correction_is_lost(tab, tmp_path):
    formula, odd, spaced = '=cat/=1+1,"x";@y.jpg', "dog/two\nlines\r\x07é.jpg", " fox/ 1.jpg"
    files = {f"{('=cat', 'dog', ' fox')[i % 3]}/{i}.jpg": i for i in range(18)} | {
        formula: 20,
        odd: 21,
        spaced: 22,
    }
    files |= {"dog/mirror.jpg": ImageOps.mirror(picture(1)), "dog/twin.jpg": 4}
    source, work = put_all(tmp_path / "src", files), tmp_path / "data.work"
    first = put(tmp_path / "first.csv", "action,path,other\ndrop,dog/7.jpg,\ndrop,dog/10.jpg,\n")
    prep.run(source, tmp_path / "data", overrides=first, workers=1)
    before = rows(work)
    (twin,) = (path for path, row in before.items() if row["status"] == "duplicate")
    tested = next(path for path, row in before.items() if row["split"] == "test" and not row["cluster"])
    trained = next(
        path
        for path, row in before.items()
        if row["split"] == "train" and not row["cluster"] and path[-6].isdigit()
    )
    found = {row["path"]: row | {"outlier": False} for row in subjects(Workspace.open(work)).to_pylist()}
    found[formula] |= {"suggested_label": "dog", "confidence": 0.9}
    found[spaced] |= {"suggested_label": "dog", "confidence": 0.8}
    found[tested] |= {"nearest": found[trained]["checksum"], "similarity": 0.8}
    kept = [row for row in found.values() if row["kept"]]
    write_review(Workspace.open(work), pa.Table.from_pylist(kept, FINDINGS))

    def tile(section, path):
        return f"#{section} .tile[data-path^={json.dumps(path)}]"

    def save_and_run():
        file = tab.download(tmp_path, lambda: tab.press("s", "Enter"))
        assert shlex.split(tab.value("command.innerText"))[-2:] == ["--overrides", f"~/Downloads/{file.name}"]
        assert tab.seen("Log.entryAdded") == []
        prep.run(source, tmp_path / "data", overrides=file, workers=1)
        return file, rows(work)

    tab.open(Path(prep.report(work).out))
    tab.click("#labels .tile")
    tab.press("y", "ArrowRight", "d", "z", "y", "n")  # the drop is undone, and the last word holds
    tab.click(tile("sheets", "dog/two"))
    tab.press("l", *"=C", "Enter")
    tab.click("#nearest [data-action=match]")
    tab.click("#clusters [data-action=not-a-match]")
    tab.click(tile("clusters", twin))
    tab.press("k")
    tab.click(tile("rejects", "dog/7.jpg"))
    tab.click("#bar [data-action=drop]")  # which is in force, and so is taken back
    assert tab.value("finish.innerText") == "Save 7 marks…"
    file, after = save_and_run()
    assert '"label","\'=cat/=1+1,""x"";\'@y.jpg","dog"\n' in file.read_text("utf-8")
    assert [after[path]["label"] for path in (formula, spaced, odd)] == ["dog", " fox", "=cat"]
    assert [after[path]["status"] for path in (twin, "dog/7.jpg", "dog/10.jpg")] == [
        "kept",
        "kept",
        "filtered",
    ]
    assert (bool(before["dog/mirror.jpg"]["cluster"]), after["dog/mirror.jpg"]["cluster"]) == (True, None)
    assert (after[tested]["split"], after[trained]["status"]) == ("test", "leak")
    assert not page(work).all("#labels")

    tab.open(work / "report.html")
    tab.click(tile("sheets", "dog/mirror.jpg"))
    tab.press("d")
    again = save_and_run()[1]
    assert [path for path in after if after[path]["status"] != again[path]["status"]] == ["dog/mirror.jpg"]
    assert [row["label"] for row in again.values()] == [row["label"] for row in after.values()]
