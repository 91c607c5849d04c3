"""The page says what the workspace holds."""

import base64
import io
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps

import prep
from prep.commands.report import classes, leaks, matches
from tests.helpers import put, rows
from tests.report.support import page, picture, put_all, stages

PLAIN = {f"{'ab'[i % 2]}/p{i}_0.jpg": i for i in range(20)}
GIVEN = {f"{'train' if i < 16 else 'val' if i < 18 else 'test'}/{name}": i for name, i in PLAIN.items()}


def number(text):
    return int(re.match(r"[\d,]+", text)[0].replace(",", ""))


def pairs(section):
    return [tuple(card.paths) for card in section.all("article")]


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    root = tmp_path_factory.mktemp("messy")
    blurred = ImageOps.mirror(picture(3)).filter(ImageFilter.GaussianBlur(2)).crop((6, 4, 122, 92))
    extra = {
        "a/twin.jpg": 0,
        "a/lossless.png": 2,
        "b/mirror.jpg": ImageOps.mirror(picture(1)),
        "b/blurred.jpg": blurred,
        "b/mislabelled.jpg": 4,
        "a/other_class.jpg": ImageOps.mirror(picture(5)),
        "a/empty.jpg": b"",
        "b/icon.png": picture(50).resize((12, 8)),
    }
    work = stages(put_all(root / "src", PLAIN | extra), root / "work", split={}, min_size=16)
    return page(work), rows(work)


def test_the_totals_are_those_of_list_and_add_up(messy):
    report, listed = messy
    shown = {name: number(cells[0]) for name, cells in list(report["#totals"].table.items())[1:]}
    assert shown.pop("All inputs") == sum(shown.values()) == len(listed) == 28
    assert +Counter(shown) == Counter(row["split"] or row["status"] for row in listed.values())


def test_classes_are_counted_in_each_split(messy):
    report, listed = messy
    counts = Counter((row["label"], row["split"]) for row in listed.values())
    for label in "ab":
        shown = [number(cell) for cell in report["#classes"].table[label][1:4]]
        assert shown == [counts[label, split] for split in ("train", "val", "test")]


def test_sizes_are_those_of_the_originals(messy):
    sizes = messy[0]["#sizes"]
    assert (sizes.table["8 to 15"][0], sizes.table["64 to 127"][0]) == ("1", "26")
    assert sizes.paths[0] == "b/icon.png"


def test_the_least_certain_cluster_comes_first_and_keepers_are_marked(messy):
    report, listed = messy
    cards = report["#clusters"].all("article")
    assert set(cards[0].paths) == {"b/blurred.jpg", "b/p3_0.jpg"}
    assert ["same picture" in card.text for card in cards] == [False] * 3 + [True, False, False]
    tiles = report["#clusters"].all("figure")
    marked = {
        kind: {t.paths[0] for t in tiles if kind in t.attributes["class"]} for kind in ("keeper", "out")
    }
    dropped = {path: row["duplicate_of"] for path, row in listed.items() if row["duplicate_of"]}
    assert marked == {"keeper": set(dropped.values()), "out": set(dropped)}
    assert len(dropped) == 2


def test_each_thumbnail_shows_the_image_that_it_names(messy):
    tiles = [tile for tile in messy[0].all("figure") if tile.attributes.get("data-path") in PLAIN]
    assert len(tiles) >= 24
    for tile in tiles:
        drawn = Image.open(io.BytesIO(base64.b64decode(tile["img"].attributes["src"].partition(",")[2])))
        named = picture(PLAIN[tile.attributes["data-path"]]).resize(drawn.size)
        assert abs(np.asarray(drawn, int) - np.asarray(named)).mean() < 14


def test_conflicts_and_rejects_are_shown_with_what_is_wrong(messy):
    report = messy[0]
    assert list(map(set, pairs(report["#conflicts"]))) == [
        {"a/p4_0.jpg", "b/mislabelled.jpg"},
        {"a/other_class.jpg", "b/p5_0.jpg"},
    ]
    reasons = [heading.text for heading in report["#rejects"].all("h4")]
    assert reasons == ["the file is empty 1 file", "smaller than --min-size 16 1 file"]
    assert report["#rejects"].paths == ["a/empty.jpg", "b/icon.png"]


@pytest.fixture
def leaky(tmp_path):
    extra = {
        "train/a/p50_copy.jpg": 18,
        "train/b/p51 in val_.jpg": ImageOps.mirror(picture(19)),
        "train/a/p16_visit.jpg": 52,
    }
    return put_all(tmp_path / "src", GIVEN | extra)


LEAKS = [
    ("train/b/p51 in val_.jpg", "test/b/p19_0.jpg"),
    ("train/a/p16_visit.jpg", "val/a/p16_0.jpg"),
    ("train/a/p50_copy.jpg", "test/a/p18_0.jpg"),
]


@pytest.mark.parametrize(("on_leak", "fate"), [("withhold", "withheld"), ("keep", "kept in spite of a leak")])
def test_the_leaks_that_split_met_lie_beside_what_they_leak(tmp_path, leaky, on_leak, fate):
    options = {"group_pattern": r"(p\d+)", "on_leak": on_leak}
    section = page(stages(leaky, tmp_path / "work", split=options))["#leaks"]
    assert [heading.text for heading in section.all("h3")] == [
        f"2 images {fate}",
        "1 image dropped for a duplicate in another split",
    ]
    assert pairs(section) == LEAKS


def test_an_audit_leaves_a_page_with_its_findings_that_report_repeats(tmp_path, leaky):
    work = tmp_path / "work"
    summary = prep.audit(leaky, work=work, group_pattern=r"(p\d+)", workers=1)
    written = (work / "report.html").read_bytes()
    section = page(work)["#leaks"]
    assert (summary.report, written) == (str(work / "report.html"), (work / "report.html").read_bytes())
    assert number(section["h3"].text) == sum(split.contaminated for split in summary.held_out.values()) == 3
    assert {pair[::-1] for pair in pairs(section)} == set(LEAKS)

    put(leaky / "train/a/unlike_the_pattern.jpg", picture(60))
    assert "Shared patients, videos and the like were not" in page(stages(leaky, work))["#leaks"].text


def test_overlaps_with_a_test_split_for_prediction_are_leaks(tmp_path):
    files = {f"train/{name}": seed for name, seed in PLAIN.items()} | {"test/x.jpg": 0, "test/y.jpg": 70}
    source = put_all(tmp_path / "src", files)
    assert page(stages(source, tmp_path / "work"))["#leaks"]["h3"].text.startswith("1 image contaminated")
    report = page(stages(source, tmp_path / "work", split={}))
    assert pairs(report["#leaks"]) == [("train/a/p0_0.jpg", "test/x.jpg")]
    assert report["#classes"].table["unlabelled"][0] == "2"
    assert not report.all(".lacking")


def test_no_declared_id_or_other_cell_is_shown_or_published(tmp_path, caplog):
    source = put_all(tmp_path / "src", {f"{i}.jpg": i for i in range(12)})
    lines = [f"{i}.jpg,a,{'test' if i > 9 else 'train'},Hush {i % 11},hush{i}@example.org" for i in range(12)]
    table = put(tmp_path / "t.csv", "\n".join(["file,label,split,patient,email", *lines]))
    options = {"labels": table, "group_by": "patient", "workers": 1}
    audited = prep.audit(source, work=tmp_path / "audit", **options)
    done = prep.run(source, tmp_path / "out", on_leak="keep", **options)
    assert audited.leaking
    assert done.split.leaks == 1
    files = [*(tmp_path / "out").iterdir(), *tmp_path.glob("*/report.html")]
    printed = "".join([*audited.lines(), *done.lines(), caplog.text])
    for text in (printed, *(file.read_text("latin-1") for file in files if file.is_file())):
        assert not re.search(r"(?i)hush[ \d]\d*[@\W]", text)


def test_a_match_in_another_dataset_is_named(tmp_path):
    other = put_all(tmp_path / "benchmark", {"theirs.png": 3})
    work = stages(put_all(tmp_path / "src", PLAIN), tmp_path / "work", dedupe={"against": other})
    assert pairs(page(work)["#leaks"]) == [("b/p3_0.jpg", "theirs.png")]


def test_a_class_that_lost_its_images_is_listed_but_an_excluded_one_is_not(tmp_path):
    source = put_all(tmp_path / "src", PLAIN | {"lost/empty.jpg": b"", "unwanted/1.jpg": 60})
    shown = page(stages(source, tmp_path / "work", split={}, exclude="unwanted/*"))["#classes"].table
    assert {name: cells[0] for name, cells in list(shown.items())[1:-1]} == {
        "a": "10",
        "b": "10",
        "lost": "0",
    }


def test_a_drop_is_shown_with_its_keeper_however_large_the_cluster(tmp_path):
    crops = {f"a/{i:02}.png": picture(0).crop((i, 0, 100 + i, 96)) for i in range(0, 28, 2)}
    source = put_all(tmp_path / "src", crops | {"a/z.png": 0, "a/z_twin.png": 0})
    cluster = page(stages(source, tmp_path / "work", dedupe={"drop": "exact"}))["#clusters"]["article"]
    assert "16 images, 1 dropped, 8 not shown" in cluster.text
    assert (cluster[".keeper"].paths, cluster[".out"].paths) == (["a/z.png"], ["a/z_twin.png"])


def test_several_labels_and_folds_are_counted(tmp_path):
    source = put_all(tmp_path / "src", {f"{i}.jpg": i for i in range(12)})
    cells = "".join(f"{i}.jpg,{('x|y', 'x')[i % 2]}\n" for i in range(12))
    table = put(tmp_path / "labels.csv", "file,labels\n" + cells)
    work = stages(source, tmp_path / "work", split={"folds": 3, "ratios": "100/0/0"}, labels=table)
    section, names = page(work)["#classes"], ("x", "y", "All images")
    assert [section.table[name][0] for name in names] == ["12", "6", "12"]
    assert [section["#folds"].table[name] for name in names] == [["4"] * 3, ["2"] * 3, ["4"] * 3]


def test_boxes_give_the_classes_and_are_drawn_where_copies_disagree(tmp_path):
    texts = ["0 .5 .5 .5 .5\n0 .2 .2 .1 .1\n", "1 .5 .5 .25 .5\n", "0 .5 .5 .2 .2\n\n1 .1 .1 .1 .1\n", ""]
    files = {f"images/{i}.jpg": max(i, 1) for i in range(4)} | {
        f"labels/{i}.txt": t for i, t in enumerate(texts)
    }
    report = page(stages(put_all(tmp_path / "src", files), tmp_path / "work"))
    assert [report["#classes"].table[name][0] for name in ("0", "1", "no boxes")] == ["2", "2", "1"]
    first, second = (tile.all("rect") for tile in report["#conflicts"].all("figure"))
    assert (len(first), second[0].attributes) == (
        2,
        {"x": "48.0", "y": "24.0", "width": "32.0", "height": "48.0"},
    )


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, "RGB", "P"])
def test_masks_that_disagree_are_drawn_with_a_colour_for_each_id(tmp_path, kind):
    files = {f"images/{name}.jpg": picture(1).resize((320, 240)) for name in "ab"}
    for name, right in (("a", 1), ("b", 2)):
        ids = np.tile(np.repeat([1, right], 160), (240, 1))
        mask = Image.fromarray(ids.astype(np.uint8 if isinstance(kind, str) else kind))
        files[f"masks/{name}.png"] = mask.convert(kind) if isinstance(kind, str) else mask
    report = page(stages(put_all(tmp_path / "src", files), tmp_path / "work"))
    urls = (frame["img"].attributes["src"] for frame in report["#conflicts"].all(".follower"))
    a, b = (np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))), int) for url in urls)
    assert abs(a - b)[:, :80].max() < 8
    assert abs(a - b)[:, -80:].sum(axis=2).min() > 60


def test_long_lists_are_cut_to_the_worst_and_say_how_many_are_left(tmp_path, monkeypatch):
    monkeypatch.setattr(classes, "MOST_CLASSES", 2)
    monkeypatch.setattr(matches, "MOST_CLUSTERS", 2)
    monkeypatch.setattr(leaks, "MOST_PAIRS", 3)
    files = GIVEN | {f"train/a/twin{i}.jpg": 18 for i in range(40)} | {"train/z/only.jpg": 80}
    files |= {f"train/{'ab'[i % 2]}/again{i}.jpg": i for i in range(4)}
    files |= {f"train/a/empty{i}.jpg": b"" for i in range(30)}
    report = page(stages(put_all(tmp_path / "src", files), tmp_path / "work", split={}, max_rejects=30))
    assert list(report["#classes"].table)[1] == "z"
    left = {
        name: number(report[f"#{name}"][".more"].text) for name in ("classes", "clusters", "leaks", "rejects")
    }
    assert left == {"classes": 1, "clusters": 3, "leaks": 37, "rejects": 6}
    huge = report["#clusters"]["article"]
    assert (len(huge.all("img")), huge.paths[0]) == (matches.MOST_MEMBERS, "test/a/p18_0.jpg")
    assert "41 images, 40 dropped, 33 not shown" in huge.text
