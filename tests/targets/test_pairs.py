"""`--pair`: finding second images, and storing them at their own scale."""

import io
import re
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import prep
from prep.fields import kind_of
from prep.format import Field, read_manifest
from prep.images import Conventions, PixelSettings, Undecodable, prepare
from tests.helpers import encoded, put, put_pictures, rows, tar_samples, texture
from tests.targets.support import heights, ramps, run, saved

FOLLOW = kind_of(Field("other", "paired image")).follower
TURNS = {3: Image.Transpose.ROTATE_180, 6: Image.Transpose.ROTATE_90, 5: Image.Transpose.TRANSPOSE}


def opened(data):
    return np.load(io.BytesIO(data)) if data.startswith(b"\x93") else np.asarray(Image.open(io.BytesIO(data)))


def both(image, pair, conventions=None, **settings):
    settings = PixelSettings(encode="png", background=(0, 0, 0), **settings)
    done = prepare(image, settings, conventions or Conventions(), followers=[("other", FOLLOW, pair)])
    return opened(done.image), opened(done.followers["other"]), done.traits.pairs[0]


def lying(image, turn):
    exif = Image.Exif()
    exif[274] = turn
    return encoded(image.transpose(TURNS[turn]) if turn > 1 else image, "PNG", exif=exif)


@given(
    fit=st.sampled_from(["shorter", "longer", "area", "crop", "pad"]),
    size=st.sampled_from([24, 36, 200]),
    height=st.sampled_from([38, 54, 110]),
    scale=st.sampled_from([0.5, 1, 1.5, 4]),
    turn=st.sampled_from([1, 3, 5, 6]),
    as_values=st.booleans(),
)
def test_a_pair_follows_every_fit_and_turn_at_its_own_scale(fit, size, height, scale, turn, as_values):
    own = round(80 * scale), round(height * scale)
    pair = saved(heights(*own)) if as_values else lying(ramps(*own), 1 if turn > 3 else turn)
    upright = Conventions(masks_drawn="upright")
    image, other, look = both(lying(ramps(80, height), turn), pair, upright, size=size, fit=fit)
    assert (look.scale, look.channels) == (scale, 2 * as_values)
    assert other.shape[:2] == tuple(round(side * scale) for side in image.shape[:2])
    shown = other[..., 0] > 0 if as_values else other[..., 2] > 0
    under = np.ix_(
        *(
            ((np.arange(b) + 0.5) * a / b).astype(int)
            for a, b in zip(image.shape[:2], shown.shape, strict=True)
        )
    )
    if scale in (1, 4):
        assert np.array_equal(shown, image[under][..., 2] > 0)
    errors = abs(other[..., :2].astype(float) - 1000 * as_values - image[under][..., :2])[shown]
    assert np.median(errors) < 6


@pytest.mark.parametrize(
    ("dtype", "format"), [(np.uint16, "PNG"), (np.float32, "TIFF"), (np.int32, "TIFF"), (">f8", None)]
)
def test_deep_values_are_picked_and_never_blended(dtype, format):
    values = np.random.default_rng(0).choice([0, 300, 40000], (48, 64)).astype(dtype)
    pair = (
        encoded(Image.fromarray(values), format, quality=None) if format else saved(np.asfortranarray(values))
    )
    assert np.array_equal(both(encoded(texture(0)), pair, size=0)[1], values)
    assert set(both(encoded(texture(0)), pair, size=20, window=(0, 9))[1].ravel()) == {0, 300, 40000}


def test_a_remainder_at_a_whole_scale_is_cut_off_and_not_resampled():
    fine = texture(1, 259, 194)
    _, stored, look = both(encoded(texture(0)), encoded(fine, "PNG"), size=0)
    assert look.scale == 4
    assert np.array_equal(stored, np.asarray(fine)[:192, :256])


@pytest.mark.parametrize(
    ("pair", "reason"),
    [
        (encoded(texture(0, 48, 64)), "48x64, another shape"),
        (saved(np.zeros((48, 64)))[:-9], "truncated"),
        (saved(np.zeros((48, 64)))[:30], "damaged"),
        (saved(np.zeros((48, 64, 9))), "up to 4 channels"),
        (saved(np.array([[{}]]), allow_pickle=True), "save numbers"),
    ],
    ids=range(5),
)
def test_a_pair_that_cannot_be_used_says_why(pair, reason):
    with pytest.raises(Undecodable, match=f"other: .*{reason}"):
        both(encoded(texture(0)), pair)


def scenes(folder, count=12, name="rgb/{}.png", other="depth/{}.npy"):
    for number in range(count):
        put(folder / "src" / name.format(number), texture(number))
        put(folder / "src" / other.format(number), saved(np.full((24, 32), number, np.float32)))


def depths(out):
    return {path: opened(sample["depth.npy"])[0, 0] for path, sample in tar_samples(out).items()}


def test_a_folder_inside_the_source_holds_no_samples_and_is_remembered(tmp_path, monkeypatch):
    scenes(tmp_path)
    monkeypatch.chdir(tmp_path)
    summary = run(tmp_path, pair=["depth=src/depth"])
    assert (summary.resize.images, summary.resize.classes) == (12, [])
    assert depths(tmp_path / "out") == {f"rgb/{n}.png": n for n in range(12)}
    assert read_manifest(tmp_path / "out").schema["depth"].scale == 0.5
    assert not prep.verify(tmp_path / "out").problems

    monkeypatch.chdir(tmp_path / "src")
    put(tmp_path / "src/depth/3.npy", saved(np.full((24, 32), 99.0)))
    assert run(tmp_path).resize.decoded == 1
    assert depths(tmp_path / "out")["rgb/3.png"] == 99

    prep.run(tmp_path / "out", tmp_path / "again", workers=1, hash="phash")
    assert depths(tmp_path / "again") == depths(tmp_path / "out")


def test_the_same_files_under_another_name_are_stored_under_that(tmp_path):
    scenes(tmp_path, 3)
    run(tmp_path, "src/rgb", pair=[f"relief={tmp_path}/src/depth"])
    run(tmp_path, "src/rgb", pair=[f"depth={tmp_path}/src/depth"])
    assert depths(tmp_path / "out") == {f"{n}.png": n for n in range(3)}


def test_images_that_share_a_file_share_a_split(tmp_path):
    for haze in range(3):
        scenes(tmp_path, other="clear/{}.npy")
        put_pictures(tmp_path / "src", [f"hazy/{n}_{haze}.png" for n in range(12)], 100 * haze)
    run(tmp_path, layout=["hazy/{id}_*.png"], pair=["depth=clear/{id}.npy"])
    assert all(f"/{value:.0f}_" in path for path, value in depths(tmp_path / "out").items())
    placed = {
        (path.split("_")[0], row["split"])
        for path, row in rows(tmp_path / "out.work").items()
        if row["split"]
    }
    assert (len(placed), len({split for _, split in placed})) == (12, 3)


def test_missing_and_odd_pairs_are_named_and_many_stop_the_run(tmp_path):
    scenes(tmp_path, 14)
    options = {"source": "src/rgb", "pair": [f"depth={tmp_path}/src/depth"]}
    for number in (0, 1):
        (tmp_path / f"src/depth/{number}.npy").unlink()
    put(tmp_path / "src/depth/1.png", texture(0))
    run(tmp_path, **options)
    listed = rows(tmp_path / "out.work")
    assert (listed["0.png"]["status"], listed["0.png"]["reason"]) == ("filtered", "no depth image")
    assert listed["1.png"]["status"] == "rejected"
    for number in range(2, 7):
        (tmp_path / f"src/depth/{number}.npy").unlink()
    with pytest.raises(prep.PrepError, match="no file for 6 of 14"):
        run(tmp_path, **options)
    for number in range(2, 7):
        put(tmp_path / f"src/depth/{number}.png", texture(0))
    with pytest.raises(prep.PrepError, match="unlike the others"):
        run(tmp_path, **options)


def test_a_pair_that_fits_before_and_after_a_turn_needs_an_answer(tmp_path):
    put(tmp_path / "src/rgb/0.png", lying(ramps(64, 48), 3))
    put(tmp_path / "src/depth/0.npy", saved(heights(64, 48)[..., 0]))
    options = {"source": "src/rgb", "pair": [f"depth={tmp_path}/src/depth"]}
    with pytest.raises(prep.PrepError, match="--masks-drawn"):
        run(tmp_path, **options)
    for drawn, corner in (("upright", 1002), ("stored", 1253)):
        run(tmp_path, masks_drawn=drawn, **options)
        assert depths(tmp_path / "out") == {"0.png": corner}


def test_copies_whose_pairs_differ_are_drawn_with_them(tmp_path):
    scenes(tmp_path, 3)
    put(tmp_path / "src/rgb/1.png", texture(0))
    run(tmp_path, "src/rgb", pair=[f"depth={tmp_path}/src/depth"])
    assert "its depth images differ" in rows(tmp_path / "out.work")["0.png"]["reason"]
    assert (tmp_path / "out.work/report.html").read_text().count(">depth image</span>") == 2


@pytest.mark.parametrize(
    "path",
    [
        "{0}/scene_{2}.png|A|B",
        "{1}/{0}/{2}.png|lr|hr",
        "{0}/{1}/{2}.png|A|B",
        "{1}{0}/{2}.png|A|B",
        "{0}/{2}7{2}.png|foggy|sunny",
    ],
)
def test_folders_with_the_same_names_stop_with_an_answer_that_pairs_them(tmp_path, path):
    template, *sides = path.split("|")
    names = [template.format(side, ("train", "test")[n // 4], n) for side in sides for n in range(8)]
    put_pictures(tmp_path / "src", names)
    with pytest.raises(prep.PrepError, match="--pair") as stop:
        run(tmp_path)
    _, layout, _, pair = shlex.split(
        next(line for line in str(stop.value).splitlines() if re.match(" *--layout.*--pair", line))
    )
    run(tmp_path, layout=[layout], pair=[pair], encode="png")
    samples = tar_samples(tmp_path / "out")
    assert sorted(samples) == sorted(names[:8])
    assert np.array_equal(opened(samples[names[2]][f"{sides[1]}.png"]), texture(10))


@pytest.mark.parametrize(("count", "strays"), [(5, ()), (12, ("clean/img_700.jpg", "dirty/img_90.jpg"))])
def test_classes_whose_files_are_counted_are_classes(tmp_path, count, strays):
    counted = [f"{name}/img_{n}.jpg" for name in ("clean", "dirty") for n in range(count)]
    put_pictures(tmp_path / "src", [*counted, *strays])
    assert prep.resize(tmp_path / "src", tmp_path / "work", workers=1).classes == ["clean", "dirty"]


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ("src/b", "NAME=DIR"),
        ("mask=src/b", "another NAME"),
        ("b=b/{id}.png", "--layout"),
        ("b=src", "own folder"),
    ],
)
def test_a_pair_that_cannot_be_meant_is_refused(tmp_path, monkeypatch, pair, message):
    put_pictures(tmp_path / "src", ["1.png"])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(prep.PrepError, match=message):
        run(tmp_path, pair=[pair])
