"""An `--include` or `--exclude` takes effect, or the command stops."""

import unicodedata

import pytest

import prep
from prep.options.resize import ResizeOptions
from prep.sources.scan import Precedent, scan
from tests.helpers import put, put_pictures

NAMES = ["cat/1.jpg", "cat/privé [2]/a.jpg", "cat/privé 2/a.jpg", "dog/1.jpg"]


@pytest.fixture
def scanned(tmp_path, src, monkeypatch):
    put_pictures(src, NAMES)
    monkeypatch.chdir(tmp_path)
    return lambda proven=None, **options: scan(
        ResizeOptions(src, "work", **options), tmp_path, Precedent(proven or {})
    )


def left_out(found):
    return [row["path"] for row in found.rows.to_pylist() if row["left_out"]]


@pytest.mark.parametrize(
    "glob",
    [
        "privé [2]",
        "src/cat/privé [2]",
        "./src/cat/privé [2]/",
        "src/dog/../cat/privé [2]/*.jpg",
        "{tmp}/src/cat/privé [2]/a.jpg",
        "{tmp}/link/cat/privé [2]",
        "src\\cat\\privé [2]\\",
        unicodedata.normalize("NFD", "src/cat/privé [2]"),
    ],
)
def test_a_path_works_however_it_is_spelt(tmp_path, src, scanned, glob):
    (tmp_path / "link").symlink_to(src)
    glob = glob.format(tmp=tmp_path)
    assert left_out(scanned(exclude=[glob])) == [NAMES[1]]
    assert set(left_out(scanned(include=[glob]))) == set(NAMES) - {NAMES[1]}


def test_brackets_that_no_path_has_are_a_set(scanned):
    assert left_out(scanned(exclude=["privé [12]"])) == [NAMES[2]]


def test_a_path_into_another_split(tmp_path, scanned):
    put_pictures(tmp_path / "held", ["cat/1.jpg", "dog/1.jpg"])
    assert left_out(scanned(val="held", exclude=["held/cat"])) == ["val/cat/1.jpg"]


@pytest.mark.parametrize("option", ["include", "exclude"])
@pytest.mark.parametrize("glob", ["privat", "src/cat/privat", "elsewhere/cat", "/no/.such/cat"])
def test_a_glob_that_matches_nothing_stops(scanned, option, glob):
    with pytest.raises(prep.PrepError, match=f"No file matches --{option} '{glob}'"):
        scanned(**{option: ["dog", glob]})


def test_excluding_what_is_never_an_image_is_no_miss(src, scanned):
    (src / "empty").mkdir()
    put(src / "notes.md", "")
    assert left_out(scanned(exclude=["src/empty", "*.md", ".git", "__MACOSX"])) == []


def test_a_proven_glob_holds_from_any_folder_and_outlives_its_files(src, scanned, monkeypatch):
    proven = scanned(exclude=["src/dog"]).facts.globs
    monkeypatch.chdir("/")
    assert left_out(scanned(proven, exclude=["src/dog"])) == ["dog/1.jpg"]
    (src / "dog/1.jpg").unlink()
    assert left_out(scanned(proven, exclude=["src/dog"])) == []
