"""The way that docs/updating.md gives to store a dataset's images again without losing its splits."""

import shlex
import shutil

import prep
from tests.docs.pages import ROOT, blocks, lines
from tests.helpers import command, put_pictures, rows


def test_deleting_the_parts_resizes_again_and_moves_no_sample(tmp_path):
    section = (ROOT / "docs/updating.md").read_text().partition("### Resizing everything again")[2]
    remove, run = (shlex.split(line, comments=True) for line in lines(blocks(section)[0][1]))
    assert (remove[:2], run[0]) == (["rm", "-r"], "prep")
    for first in (0, 20):  # grown in two steps, so that only the ledger can give these placements
        put_pictures(tmp_path / "photos", [f"{i % 2}/{i}.jpg" for i in range(first, first + 20)], first)
        prep.run(tmp_path / "photos", tmp_path / "data", workers=1)
    before = rows(tmp_path / "data.work")

    shutil.rmtree(tmp_path / remove[2])
    done = command(*run[1:], cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "40 files decoded" in done.stdout
    assert rows(tmp_path / "data.work") == before
    assert prep.verify(tmp_path / "data", workers=1).samples == 40
