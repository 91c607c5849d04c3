"""Contact sheets, large groups and the splits by column."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import prep
from prep.commands.report import groups, sheets
from tests.helpers import put, rows
from tests.report.support import page, picture, put_all, stages

SPLITS = ("train", "val", "test")


def marked(node):
    return [tile.attributes["data-path"] for tile in node.all("figure")]


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """Patients 0, 1 and 2 have four images each, and a mirrored picture joins each to the next."""
    root = tmp_path_factory.mktemp("clinic")
    files = {f"{i:02}.jpg": i for i in range(44)}
    files |= {"04.jpg": ImageOps.mirror(picture(3)), "08.jpg": ImageOps.mirror(picture(7))}
    lines = ["file,label,split,patient,sex,age,scanner,note,secret"]
    for i in range(44):
        split, patient = "test" if i >= 32 else "val" if i >= 26 else "train", i // 4 if i < 12 else i
        cells = ["abc"[i % 3], split, f"Hush{patient}", "fm"[i % 2] * (i != 20), 20 + i, split == "test"]
        lines.append(",".join(map(str, [f"{i:02}.jpg", *cells, f"remark {i}", f"Hush{i % 2}"])))
    options = {
        "labels": put(root / "t.csv", "\n".join(lines)),
        "keep_cols": ["sex", "age", "scanner", "note"],
    }
    work = stages(put_all(root / "src", files), root / "work", split={"group_by": "patient"}, **options)
    return work, page(work), rows(work)


def test_a_sheet_holds_the_images_of_its_class_and_split(clinic):
    _, report, listed = clinic
    shown = {
        path: (sheet["h4"].text, strip[".tag"].text)
        for sheet in report["#sheets"].all(".sheet")
        for strip in sheet.all(".strip")
        for path in marked(strip)
    }
    assert shown == {path: (row["label"], row["split"]) for path, row in listed.items()}


def test_sheets_are_bounded_say_what_they_leave_out_and_can_be_chosen(clinic, monkeypatch):
    monkeypatch.setattr(sheets, "MOST_THUMBNAILS", 24)
    section = page(clinic[0])["#sheets"]
    assert (section[".head"].text, len(marked(section)) <= 24) == ("train 6 of 9", True)
    assert section[".more"].text.startswith("1 more class not shown")
    chosen = page(clinic[0], where=["label=c", "patient=Hush0"])
    assert (marked(chosen["#sheets"]), "Hush" in chosen.text) == (["02.jpg"], False)


def test_a_class_of_many_images_or_many_boxes_has_a_sheet(tmp_path):
    files = {f"images/{i}.png": Image.new("L", (8, 8), i) for i in range(128)}
    files |= {f"labels/{i}.txt": "0 .5 .5 .5 .5\n" * (1 if i else 256) for i in range(128)}
    prep.resize(put_all(tmp_path / "src", files), tmp_path / "work", workers=1)
    report = page(tmp_path / "work")
    assert (report["#classes"].table["0"][0], report["#sheets"][".head"].text) == ("128", "kept 48 of 128")


def test_a_chain_of_real_links_leads_through_a_large_group(clinic, monkeypatch):
    section = clinic[1]["#groups"]
    assert section["h3"].text == "12 images in train 27.3% of all · 3 ids by patient · 2 matches"
    links = [marked(card) for card in section.all("article")]
    assert all(one[1] == other[0] for one, other in pairwise(links))
    assert sorted(map(sorted, links[1::2])) == [["03.jpg", "04.jpg"], ["07.jpg", "08.jpg"]]
    assert [int(one[:2]) // 4 == int(other[:2]) // 4 for one, other in links] == [True, False] * 2 + [True]
    heads = [card[".head"].text for card in section.all("article")]
    assert (heads[0], heads[1][-12:], heads[3][-12:]) == ("same patient", "joins 4 to 8", "joins 8 to 4")

    monkeypatch.setattr(groups, "MOST_LINKS", 2)
    section = page(clinic[0])["#groups"]
    assert ([marked(card) for card in section.all("article")], len(section.all(".gap"))) == (links[1::2], 3)


def test_only_public_columns_are_counted_and_an_uneven_one_comes_first(clinic):
    work, report, listed = clinic
    tables = {next(iter(box.table)): box.table for box in report["#columns"].all(".scroll")}
    assert list(tables) == ["age uneven", "scanner uneven", "sex"]
    counts = Counter(
        ("fm"[int(path[:2]) % 2], row["split"]) for path, row in listed.items() if path != "20.jpg"
    )
    for sex in "fm":
        assert [int(cell.split()[0]) for cell in tables["sex"][sex]] == [counts[sex, one] for one in SPLITS]
    assert tables["sex"]["blank"] == ["1 3.8%", "0 0.0%", "0 0.0%"]
    assert list(tables["age uneven"])[1:] == ["20 to 30", "31 to 41", "42 to 52", "53 to 63"]
    assert "note has 44 values" in report["#columns"].text
    assert "2columns differ between splits" in report["#attention"].text
    assert "Hush" not in (work / "report.html").read_text()


def test_frozen_out_and_unchosen_images_are_shown_without_the_condition(tmp_path):
    source = put_all(tmp_path / "src", {f"{i}.jpg": i for i in range(13)})
    lines = [f"{i}.jpg,a,Hush{i}" for i in range(13)]
    table = put(tmp_path / "t.csv", "\n".join(["file,label,patient", *lines]))
    options = {
        "labels": table,
        "group_by": "patient",
        "where": "patient!=Hush12",
        "freeze": "test",
        "workers": 1,
    }
    prep.run(source, tmp_path / "data", **options)
    tested = next(path for path, row in rows(tmp_path / "data").items() if row["split"] == "test")
    put(source / "new.jpg", picture(50))
    put(table, f"{table.read_text()}\nnew.jpg,a,Hush{tested.removesuffix('.jpg')}")
    assert "Hush" not in Path(prep.run(source, tmp_path / "data", workers=1).report).read_text()
    section = page(tmp_path / "data.work")["#rejects"]
    assert [heading.text for heading in section.all("h3")] == [
        "1 file filtered",
        "1 file withheld by --freeze",
    ]
    assert section.paths == ["12.jpg", "new.jpg"]


def test_a_finished_dataset_has_the_same_counts_and_pictures(clinic, tmp_path):
    prep.shard(clinic[0], tmp_path / "data", workers=1)
    report = page(tmp_path / "data", out=tmp_path / "page.html")
    for section in ("#classes", "#columns", "#sheets"):
        assert report[section].text == clinic[1][section].text
    images = ([image.attributes for image in one["#sheets"].all("img")] for one in (report, clinic[1]))
    assert next(images) == next(images) != []
    assert report["#groups"]["h3"].text.startswith("12 images in train")
