"""Objects stay on their pixels through every fit and turn, or the run stops."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from pycocotools import mask as run_lengths

import prep
from prep.fields.objects.column import Outlines
from prep.fields.objects.follow import _clipped
from prep.sources.annotations.found import Malformed
from prep.sources.annotations.objects import runs
from tests.helpers import encoded, put, put_pictures, tar_samples, texture
from tests.objects.support import boxes, coco, put_all, resize, stored, voc


def with_turn(image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, "PNG", exif=exif)


def extent(mask):
    ys, xs = mask.nonzero()
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


@pytest.mark.parametrize("drawn", ["upright", "stored"])
@pytest.mark.parametrize("fit", ["shorter", "longer", "area", "crop", "pad"])
def test_all_parts_of_an_object_follow_the_pixels(tmp_path, fit, drawn):
    """Half turns and mirrors cannot tell what they were drawn on, and go by the quarter turns."""
    picture, images, notes = Image.new("RGB", (120, 80)), [], []
    picture.paste("red", (6, 10, 50, 40))
    for turn in range(1, 9):
        file = put(tmp_path / f"src/{turn}.png", with_turn(picture, turn))
        seen = ImageOps.exif_transpose(Image.open(file)) if drawn == "upright" else picture
        x1, y1, x2, y2 = map(int, extent(red := np.asarray(seen)[..., 0] > 0))
        images.append({"file_name": file.name, "width": seen.width, "height": seen.height})
        common = {"image_id": turn, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        counts = runs.of_pixels(red.astype(np.uint8))
        notes += [
            {
                **common,
                "segmentation": [[x1, y1, x2, y1, x2, y2, x1, y2]],
                "keypoints": [(x1 + x2) / 2, (y1 + y2) / 2, 2],
            },
            {**common, "segmentation": {"size": red.shape, "counts": counts}},
        ]
    put(tmp_path / "src/x.json", coco(images, notes))
    samples, members = stored(tmp_path, fit=fit, size=50, encode="png")[1], tar_samples(tmp_path / "out")
    assert len(samples) == 8
    for path, own in samples.items():
        pixels = np.asarray(Image.open(io.BytesIO(members[path]["png"])))
        red = (pixels[..., 0] > 127) & (pixels[..., 1] < 60)
        mask = run_lengths.decode([{"size": red.shape, "counts": own["runs"][1]}])[..., 0]
        corners = np.reshape(own["outlines"][0], (-1, 2))
        for box in (*own["boxes"], extent(mask), [*corners.min(axis=0), *corners.max(axis=0)]):
            assert np.abs(np.subtract(box, extent(red))).max() <= 1, path
        x, y, visibility = own["keypoints"][0]
        assert (red[int(y), int(x)], visibility) == (True, 2)


def test_a_turn_that_nothing_tells_about_stops_the_run(tmp_path):
    put_all(tmp_path / "src", {"a.png": with_turn(texture(0), 3), "a.xml": voc(("cat", 0, 0, 10, 8))})
    with pytest.raises(prep.PrepError, match=r"a\.png.*--objects-drawn"):
        resize(tmp_path)
    assert boxes(stored(tmp_path, objects_drawn="upright")[1]) == {"a.png": [("cat", 0, 0, 10, 8)]}
    assert boxes(stored(tmp_path, objects_drawn="stored")[1]) == {"a.png": [("cat", 54, 40, 64, 48)]}


@pytest.mark.parametrize(("box", "found"), [("0,0,10,60", (0, 0, 10, 60)), ("0,0,60,10", (38, 0, 48, 60))])
def test_without_a_declared_size_a_box_that_fits_one_way_tells(tmp_path, box, found):
    put_all(tmp_path / "src", {"a.png": with_turn(texture(0), 6), "x.csv": f"file,x1,y1,x2,y2\na.png,{box}"})
    assert boxes(stored(tmp_path)[1]) == {"a.png": [("object", *found)]}


def test_another_declared_size_stops_the_run_unless_the_image_is_rejected(tmp_path):
    src = put_pictures(tmp_path / "src", ["a.jpg"])
    put_all(
        src,
        {"a.xml": voc(("cat", 0, 0, 20, 16), size=(128, 96)), "b.jpg": "", "b.xml": voc(("cat", 1, 2, 3, 4))},
    )
    with pytest.raises(prep.PrepError, match=r"of 1 image .*a\.jpg.*128×96 of an image of 64×48"):
        resize(tmp_path)
    assert boxes(stored(tmp_path, objects_drawn="scaled")[1]) == {"a.jpg": [("cat", 0, 0, 10, 8)]}
    assert boxes(stored(tmp_path, objects_drawn="upright")[1]) == {"a.jpg": [("cat", 0, 0, 20, 16)]}


def test_empty_boxes_are_dropped_and_counted_and_many_stop_the_run(tmp_path, caplog):
    empty = [("cat", 5, 5, 5, 9), ("cat", 9, 9, 5, 5), ("cat", 70, 0, 1e300, 9)]
    src = put_all(
        put_pictures(tmp_path / "src", ["a.jpg"]),
        {"a.xml": voc(("cat", -5, 40, 30, 60), ("cat", 0, 0, 8, 8), *empty)},
    )
    assert boxes(stored(tmp_path, fit="crop", size=48)[1]) == {"a.jpg": [("cat", 0, 40, 22, 48)]}
    assert "Dropped 3 objects" in caplog.text
    assert "cuts off 1 object" in caplog.text
    put(src / "a.xml", voc(*empty, *empty))
    with pytest.raises(prep.PrepError, match="6 of 6 objects have no area"):
        resize(tmp_path)


def area(corners):
    x, y = corners.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, 20), min_size=6, max_size=6), min_size=1, max_size=4), st.integers(1, 19)
)
def test_the_parts_of_a_clipped_outline_add_up(triangles, cut):
    corners, count = np.reshape(triangles, (-1, 2)).astype(float), len(triangles)
    outlines, areas = Outlines(corners, np.arange(count).repeat(3), np.arange(count)), np.zeros(count)
    for window in ([0, 0, cut, 20], [cut, 0, 20, cut], [cut, cut, 20, 20]):
        part = _clipped(outlines, np.tile(window, (count, 1)))
        assert ((part.corners >= window[:2]) & (part.corners <= window[2:])).all()
        for polygon, item in enumerate(part.item):
            areas[item] += area(part.corners[part.polygon == polygon])
    assert areas == pytest.approx(list(map(area, corners.reshape(-1, 3, 2))), abs=1e-9)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 5000), min_size=1, max_size=9))
def test_run_lengths_must_fill_their_mask(lengths):
    counts = runs.checked(lengths, 1, sum(lengths))
    assert runs.checked(counts, sum(lengths), 1) == counts
    with pytest.raises(Malformed):
        runs.checked(counts, sum(lengths) + 1, 1)
