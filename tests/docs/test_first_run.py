"""The commands and the script of docs/first-run.md print what the page shows."""

import doctest
import re
import shlex

from tests.docs.pages import ROOT, blocks, python
from tests.helpers import command

BLOCKS = blocks((ROOT / "docs/first-run.md").read_text())


def run(words, folder):
    match words:
        case ["python", script, *arguments]:
            return python(folder, ROOT / script, *arguments)
        case ["rm", path]:
            (folder / path).unlink()
            return ""
        case ["prep", *arguments]:
            done = command(*arguments, cwd=folder)
            assert done.returncode == 0, done.stderr
            return done.stdout
    raise AssertionError(f"This test cannot run {words}.")


def test_the_page_shows_what_is_printed(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # torch's threads crawl while other tests have the CPUs
    session = "".join(block for language, block in BLOCKS if language == "console")
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE):
        printed = run(shlex.split(line), tmp_path)
        expected = re.sub(r"[\d.]+ MB", "... MB", shown)  # sizes depend on the imaging libraries
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed

    by_language = dict(BLOCKS)
    assert python(tmp_path, "-c", by_language["python"]) == by_language["text"]
