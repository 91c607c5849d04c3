"""Flags, shortcuts, mask ids and captions, in pictures."""

import base64
import io
import shlex

import numpy as np
import pytest
from PIL import Image, ImageColor

import prep
from prep.commands.report import quality
from tests.helpers import rows, texture
from tests.report.support import page, put_all, stages


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Every sick image is a PNG. Images 0 to 9 are blank, and image 12 alone has id 7, which becomes 9."""
    root, files = tmp_path_factory.mktemp("quality"), {}
    for i in range(40):
        stem, suffix = f"{('well', 'sick')[i % 2]}/{i}", ("jpg", "png")[i % 2]
        files[f"src/{stem}.{suffix}"] = Image.new("RGB", (64, 48), (90, 20 * i, 90)) if i < 10 else texture(i)
        files[f"src/{stem}.txt"] = {11: "", 13: "a scan", 14: "A  scan", 15: "twice\ntwice"}.get(
            i, f"scan {i}"
        )
        files[f"masks/{stem}.png"] = Image.new("L", (64, 48), 7 if i == 12 else 1)
    put_all(root, files)
    options = {"masks": root / "masks", "mask_ids": ["7=9"], "dedupe": {"drop": "exact", "tie": "exact"}}
    return stages(root / "src", root / "work", split={}, **options)


def test_flagged_images_are_shown_and_the_command_lists_the_rest(work, monkeypatch):
    monkeypatch.setattr(quality, "MOST_FLAGGED", 24)
    report = page(work)
    blank = {path for path, row in rows(work).items() if "blank" in row["flags"]}
    assert set(report["#flags"].paths) < blank
    assert report["#flags"][".more"].text.startswith("2 more images")
    *_, condition = shlex.split(report["#flags"][".more"]["code"].text)
    assert {row["path"] for row in prep.list_rows(work, where=condition)} == blank
    links = [link.attributes["href"] for link in report["#attention"].all("a")]
    assert links == ["#shortcuts", "#masks", "#captions", "#flags"]


def test_a_shortcut_is_shown_beside_the_other_classes(work):
    section = page(work)["#shortcuts"]
    assert {heading.text for heading in section.all("h4")} == {"sick is PNG", "well is JPEG"}
    shown = [{(t[".mark"].text, t["b"].text) for t in card.all("figure")} for card in section.all("article")]
    assert sorted(shown[:2], key=min) == [{("JPEG", "well")}, {("PNG", "sick")}]


def test_a_mask_id_has_its_counts_and_an_example_in_its_colour(work):
    section = page(work)["#masks"]
    assert section.table["9"] == ["1 3.1%", "0 none", "0 none"]
    example = section.all("figure")[-1]
    assert example.attributes["title"] == "well/12.jpg"
    mask = Image.open(
        io.BytesIO(base64.b64decode(example[".follower"]["img"].attributes["src"].split(",")[1]))
    )
    colour = ImageColor.getrgb(section.all("rect")[-1].attributes["fill"])
    assert abs(np.asarray(mask, int) - colour).max() < 5


def test_flags_and_empty_shared_and_repeated_captions_are_shown_in_a_dataset_too(work, tmp_path):
    prep.shard(work, tmp_path / "data", workers=1)
    flags = {path: row["flags"] for path, row in rows(work).items()}
    assert {path: row["flags"] for path, row in rows(tmp_path / "data").items()} == flags
    for place in (work, tmp_path / "data"):
        report = page(place, out=tmp_path / "page.html")
        assert set(report["#flags"].paths) == set(filter(flags.get, flags))
        assert report["#captions"].paths == ["sick/11.png", "sick/13.png", "well/14.jpg", "sick/15.png"]
        assert [row["path"] for row in prep.list_rows(place, where="text=")] == ["sick/11.png"]
