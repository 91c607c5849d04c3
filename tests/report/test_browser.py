"""The page in a real browser, with names that try to be anything but text."""

import os
import shutil
from pathlib import Path

import pytest

import prep
from tests.report.browser import chromium_tab
from tests.report.support import put_all, stages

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


def test_names_labels_and_captions_are_shown_as_text(tab, report):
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


def test_it_loads_whole_from_the_one_file_and_may_load_no_other(tab, report):
    tab.open(report)
    widths = tab.value("[...document.images].map(image => image.naturalWidth)")
    assert (len(widths) >= 30, set(widths)) == (True, {96, 128})
    requests = [event["request"]["url"] for event in tab.seen("Network.requestWillBeSent")]
    assert len([url for url in requests if not url.startswith("data:")]) == 1
    assert tab.seen("Log.entryAdded") == []
    assert tab.value("[...document.links].filter(a => !document.querySelector(a.hash)).length") == 0

    additions = '<script>document.title = "ran"</script><img id="other" src="other.png"></body>'
    edited = put_all(report.parent, {"other.png": 0}) / "edited.html"
    edited.write_text(report.read_text("utf-8").replace("</body>", additions), "utf-8")
    tab.open(edited)
    assert tab.value("[document.title == 'ran', other.naturalWidth]") == [False, 0]


@pytest.mark.parametrize("width", [360, 700, 1280])
def test_nothing_is_wider_than_the_window(tab, report, width):
    tab.open(report, width)
    assert tab.value("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("scheme", "media", "is_dark"),
    [("light", "screen", False), ("dark", "screen", True), ("dark", "print", False)],
)
def test_it_is_dark_on_a_dark_screen_and_never_on_paper(tab, report, scheme, media, is_dark):
    tab.open(report, scheme=scheme, media=media)
    red = "Number(getComputedStyle(document.body).{}.match(/\\d+/)[0])"
    background, text = (tab.value(red.format(name)) for name in ("backgroundColor", "color"))
    assert (background < 60, text > 200) == (is_dark, is_dark)
