"""`--layout` and mask templates, and the guess as one more layout."""

import io
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.errors import PrepError, UsageError
from prep.options.resize import ResizeOptions
from prep.options.splits import SplitNames
from prep.options.templates import Template
from prep.sources.layout.folders import read_folders
from prep.sources.layout.guess import templates_for
from prep.sources.layout.reading import Layout
from tests.helpers import command, encoded, put, put_pictures, rows, tar_samples, texture


@pytest.mark.parametrize(
    ("template", "path", "split", "captures"),
    [
        ("images/{label}_*.jpg", "images/great_dane_7.jpg", None, {"label": "great_dane"}),
        ("{label}/*", "a/b/1.jpg", None, None),
        ("**/{label}/*", "a/b/c/1.jpg", None, {"label": "c"}),
        ("a/**", "a/b/1.jpg", None, {}),
        ("{label:.+}/*", "a/b/1.jpg", None, {"label": "a/b"}),
        ("{id:[0-9]{3}}*", "0012.jpg", None, {"id": "001"}),
        ("{city}/{city}_{id}.png", "ulm/ulm_0_19.png", None, {"city": "ulm", "id": "0_19"}),
        ("{city}/{city}_{id}.png", "ulm/bonn_0.png", None, None),
        ("{split}/*", "Valid2017/1.jpg", "val", {"split": "Valid2017"}),
        ("{split}/*", "trainannot/1.jpg", None, None),
        ("{split}/*", "B/1.jpg", "final", {"split": "B"}),
        ("dev=x/*", "x/1.jpg", "val", {}),
        ("./year=1/{{a}} (2).*", "year=1/{a} (2).jpg", None, {}),
        ("café/*", "cafe\u0301/1.jpg", None, {}),
    ],
)
def test_what_a_template_matches(template, path, split, captures):
    found = Layout([Template.of_layout(template)], SplitNames.read("b=final")).match(path)
    assert (found and found.meaning.given_split, found and found.captures) == (split, captures)


@pytest.mark.parametrize(
    "options",
    [
        *({"layout": text} for text in ("{label/*", "{}", "a}", "{a:(}", "a/", "val={split}/*", "tets=*")),
        {"masks": "m/{id}.png"},
        {"layout": "{name}.jpg", "masks": "m/{id}.png"},
        {"split_names": "a=train,A=val"},
        {"split_names": "train"},
        {"mask_fill": 7},
    ],
)
def test_what_cannot_work_is_wrong_usage(options):
    with pytest.raises(UsageError, match="--"):
        ResizeOptions("src", "work", **options)


NAMES = st.sampled_from(["train", "test", "val2017", "images", "a", "b", "c*", "{d}", "e=f", "train_set"])


@given(st.sets(st.lists(NAMES, max_size=4).map("/".join), min_size=1, max_size=6))
def test_the_guess_is_exactly_what_its_templates_say(folders):
    meanings = read_folders({folder: tuple(filter(None, folder.split("/"))) for folder in folders})
    layout = Layout.of(templates_for(meanings))
    assert {folder: layout.of_folder(folder) for folder in folders} == meanings


def test_the_first_match_wins_captures_group_and_the_rest_is_filtered(tmp_path, src):
    put_pictures(
        src,
        [*(f"{'ab'[p % 2]}/k{p}/{i}.jpg" for p in range(6) for i in range(2)), "x/y/z/1.jpg", "t/u/1.jpg"],
    )
    options = {"layout": ["test=t/*/*", "{label}/{who}/*"], "group_by": "who", "keep_cols": "who"}
    summary = prep.run(src, tmp_path / "out", workers=1, ratios="2/1", **options)
    listed = rows(tmp_path / "out.work")
    assert listed.pop("x/y/z/1.jpg")["reason"] == "not matched by --layout"
    held_out = listed.pop("t/u/1.jpg")
    assert (held_out["split"], held_out["label"]) == ("test", None)
    assert len({(path.split("/")[1], row["split"]) for path, row in listed.items()}) == 6
    assert "  read as --layout 'test=t/*/*' --layout '{label}/{who}/*'" in summary.lines()
    shutil.rmtree(src / "t")
    assert prep.run(src, tmp_path / "out", workers=1).resize.layout == options["layout"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": ["*/*", "cats/*"]}, "'cats/.' reads no image"),
        ({"layout": "{a}/{id}.jpg", "masks": "m/{id}.png"}, "gives no image a mask"),
        ({"layout": "{split:c.t}/*"}, "--split-names cat=test"),
        ({"split_names": "A=test"}, "gives no image a split"),
        ({"layout": "cat/{id:(a+)+b}"}, "backtracks too much"),
        ({"missing_masks": "empty"}, "there are none"),
        ({"text_col": "title"}, "no column 'title'"),
    ],
)
def test_an_option_takes_effect_or_stops(src, listed, options, message):
    with pytest.raises(PrepError, match=message):
        listed(put_pictures(src, [f"cat/{'a' * 60}.jpg", "dog/1.jpg"]), **options)


def test_folders_take_their_splits_from_split_names(src, listed):
    listed(put_pictures(src, ["A/cat/1.jpg", "A/dog/1.jpg", "B/cat/1.jpg"]), split_names="A=train,B=val")
    assert (listed.summary.given_splits, listed.summary.classes) == ({"train": 2, "val": 1}, ["cat", "dog"])


def test_a_stop_comes_before_decoding_and_ends_with_a_command_that_works(tmp_path, src):
    put_pictures(src, [f"{split}/{i}.jpg" for split in ("train", "test") for i in range(3)])
    shutil.copytree(shutil.copytree(src, tmp_path / "copy"), src / "again")
    done = command("resize", "src", "work", cwd=tmp_path)
    assert done.stderr.splitlines()[-1] == "  prep resize src work --layout '{split}/*'"
    assert "    again/test/0.jpg" in done.stderr.splitlines()
    assert not list(tmp_path.rglob("*.tar"))


def test_a_workspace_keeps_its_reading_as_the_source_changes(tmp_path, src):
    def run(**options):
        prep.run(src, tmp_path / "out", workers=1, allow_loss=True, **options)
        return {row["label"] for row in rows(tmp_path / "out.work").values()}

    put_pictures(src, ["cat/in/1.jpg", "cat/out/2.jpg", "dog/3.jpg"])
    assert run() == {"cat", "dog"}
    shutil.rmtree(src / "dog")
    assert run() == {"cat"}
    assert run(layout="cat/{label}/*") == run(layout="none") == {"in", "out"}
    put_pictures(src, ["more/4.jpg"], 9)
    with pytest.raises(PrepError, match="what its earlier images mean"):
        run()


def test_declared_groups_say_what_folders_are(tmp_path, src):
    put_pictures(src / "deep", [f"{'ab'[p % 2]}/{p}/{i}.jpg" for p in range(4) for i in range(2)])
    put_pictures(src / "flat", [f"patient{p}/{i}.jpg" for p in range(4) for i in range(2)])
    for name, classes in (("deep", ["a", "b"]), ("flat", [])):
        assert prep.run(src / name, tmp_path / name, group_by="folder", workers=1).resize.classes == classes


def test_the_answers_for_one_source_leave_the_others_as_they_are(tmp_path, src, listed):
    put_pictures(tmp_path, ["src/a/1.jpg", "src/b/2.jpg", "held/x/a/p/3.jpg", "held/x/b/q/4.jpg"])
    with pytest.raises(PrepError, match=r"--layout '{label}/\*' --layout 'val=x/{label}/\*\*/\*'\n"):
        listed(src, val=tmp_path / "held")
    with pytest.raises(PrepError, match=r"No --layout matches an image of .*held"):
        listed(src, val=tmp_path / "held", layout="{label}/*")
    listed(src, val=tmp_path / "held", layout=["{label}/*", "val=x/{label}/**/*"])
    assert (listed.summary.given_splits, listed.summary.classes) == ({"train": 2, "val": 2}, ["a", "b"])


def test_a_set_to_predict_on_needs_no_answers(tmp_path, src):
    names = ["part_1/x/1.jpg", "part_2/y/2.jpg", "part_2/test/3.jpg"]
    summary = prep.run(put_pictures(src, names), tmp_path / "out", ratios="test=1", workers=1)
    assert (sorted(tar_samples(tmp_path / "out", "test")), summary.resize.classes) == (sorted(names), [])


def test_classes_in_the_names_are_pointed_out(src, listed, caplog):
    listed(
        put_pictures(src, [*(f"train/{k}.{i}.jpg" for k in ("cat", "dog") for i in range(2)), "test1/1.jpg"])
    )
    assert "give --layout 'train=train/{label}.*.jpg' --layout 'test=test1/*'." in caplog.text


def mask(value, mode="L"):
    return Image.new("L", (64, 48), value).convert(mode)


def stored(samples):
    return {
        path: np.asarray(Image.open(io.BytesIO(one["mask.png"]))) if "mask.png" in one else None
        for path, one in samples.items()
    }


def values(samples):
    return {path: ids if ids is None else ids.max() for path, ids in stored(samples).items()}


@pytest.mark.parametrize(
    ("image", "its_mask", "template"),
    [
        ("{id}.png", "{id}_m.png", None),
        ("{id}_sat.png", "{id}.png", None),
        ("x/{id}.jpg", "y/deep/{id}_v2.bmp", "y/**/{id}_*"),
        ("{id}.jpg", "../gt/{id}.png", None),
    ],
)
def test_masks_are_paired_by_template_and_are_never_samples(src, sharded, image, its_mask, template):
    put_pictures(src, [image.format(id=name) for name in "123"])
    for name in "1234":
        put(src / its_mask.format(id=name), mask(int(name)))
    samples = sharded(src, layout=image, masks=template or its_mask, exclude=image.format(id=3))
    assert values(samples) == {image.format(id=name): name for name in (1, 2)}


def test_the_first_template_with_a_mask_wins_and_two_masks_are_refused(src, sharded):
    put_pictures(src, ["1.jpg", "2.jpg"])
    for path, value in (("fine/1.png", 1), ("coarse/1.png", 5), ("coarse/2.png", 6)):
        put(src / path, mask(value))
    samples = sharded(src, layout="{id}.jpg", masks=["fine/{id}.png", "coarse/{id}.png"])
    assert values(samples) == {"1.jpg": 1, "2.jpg": 6}
    with pytest.raises(PrepError, match=r"both coarse/1\.png and fine/1\.png"):
        sharded(src, masks="*/{id}.png")


def test_one_mask_never_serves_two_splits(src, listed):
    put(put_pictures(src, ["train/1.jpg", "test/1.jpg"]) / "gt/1.png", mask(1))
    with pytest.raises(PrepError, match="in different splits"):
        listed(src, layout="{split}/{id}.jpg", masks="gt/{id}.png")


def test_empty_masks_fill_a_train_split_that_has_no_defects(src, sharded):
    put(
        put_pictures(src, ["train/good/0.png", "test/good/0.png", "test/cut/0.png"]) / "gt/cut/0.png", mask(1)
    )
    samples = sharded(
        src, layout="{split}/{label}/{id}.png", masks="gt/{label}/{id}.png", missing_masks="empty"
    )
    assert values(samples) == {"train/good/0.png": 0, "test/good/0.png": 0, "test/cut/0.png": 1}


def test_each_split_may_have_its_own_folder_of_masks(tmp_path, src, sharded):
    put_pictures(src, ["train/1.jpg", "val/1.jpg"])
    folders = [
        put(tmp_path / name / "1.png", mask(i)).parent for i, name in enumerate(["train_masks", "val_masks"])
    ]
    assert values(sharded(src, masks=folders, exclude=())) == {"train/1.jpg": 0, "val/1.jpg": 1}


def test_an_excluded_image_takes_its_mask_with_it(tmp_path, src, sharded):
    put_pictures(src, ["1.jpg", "3.jpg", "old/3.jpg", "a/4.jpg", "old/4.jpg"])
    for path, value in (("1.png", 1), ("old/3.png", 7), ("4.png", 4)):
        put(tmp_path / "gt" / path, mask(value))
    assert values(sharded(src, masks=tmp_path / "gt", exclude="old")) == {"1.jpg": 1, "a/4.jpg": 4}


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_missing_masks_are_asked_about_and_may_be_empty(src, sharded, mode):
    put_pictures(src, [*(f"train/{i}.jpg" for i in range(6)), "test/9.jpg"])
    put(src / "gt/0.png", Image.new("RGB", (64, 48), "red").convert(mode))
    options = {"layout": "{split}/{id}.jpg", "masks": "gt/{id}.png"}
    with pytest.raises(PrepError, match=r"5 of 6 images have none.*--missing-masks"):
        sharded(src, **options)
    masks = stored(sharded(src, **options, missing_masks="empty"))
    assert masks.pop("test/9.jpg") is None
    assert [ids.any() for _, ids in sorted(masks.items())] == [True, *[False] * 5]
    assert len({ids.shape for ids in masks.values()}) == 1


@pytest.mark.parametrize(("drawn", "options", "fill"), [(3, {}, 255), (255, {}, 0), (3, {"mask_fill": 9}, 9)])
def test_padding_is_no_class(src, sharded, drawn, options, fill):
    put(put_pictures(src, ["1.jpg"]) / "1_mask.png", mask(drawn))
    (ids,) = stored(sharded(src, fit="pad", size=32, **options)).values()
    assert (ids[0, 0], ids[16, 16]) == (fill, drawn)


def test_a_mask_that_fits_a_turned_image_either_way_is_asked_about(src, sharded, listed):
    exif, ids = Image.Exif(), np.zeros((48, 64), np.uint8)
    exif[274], ids[:24] = 3, 1
    put(put_pictures(src, ["images/plain.jpg"]) / "images/turned.jpg", encoded(texture(5), exif=exif))
    for name in ("plain", "turned"):
        put(src / f"masks/{name}.png", Image.fromarray(ids))
    with pytest.raises(PrepError, match=r"turned\.jpg.*--masks-drawn upright"):
        listed(src)
    for drawn, top in (("upright", 1), ("stored", 0)):
        masks = stored(sharded(src, masks_drawn=drawn))
        assert (masks["images/plain.jpg"][0, 0], masks["images/turned.jpg"][0, 0]) == (1, top)
        assert listed.summary.decoded <= 1
