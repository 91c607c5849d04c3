import io

import numpy as np
import pytest
import tifffile
from PIL import Image

from prep.images import PixelSettings, Undecodable, prepare
from prep.sources.containers import stack as limits
from prep.sources.containers import tiff
from prep.sources.containers.tiff import TiffStacks
from tests.containers.support import grey, pixels, reasons, resized, stack
from tests.helpers import encoded, put, texture

PAGES = [np.asarray(texture(seed, 67, 45)) for seed in range(3)]
WAYS = {
    "plain": {},
    "strips": {"compression": "lzw", "predictor": True, "rowsperstrip": 7},
    "tiles": {"compression": "zlib", "tile": (16, 32)},
    "jpeg": {"compression": "jpeg"},
    "big and big-endian": {"file": {"bigtiff": True, "byteorder": ">"}, "rowsperstrip": 20},
    "turned": {"extratags": [(274, "H", 1, 6)]},
}


def pages_of(data):
    reel = TiffStacks().reel(io.BytesIO(data))
    return [reel(address) for address in TiffStacks().survey(io.BytesIO(data), 1).pictures.values()]


def stored(data):
    result = prepare(data, PixelSettings(size=0, encode="png"))
    assert result.warning is None
    return result.image


@pytest.mark.parametrize("way", WAYS)
def test_a_page_is_stored_as_it_would_be_in_a_file_of_its_own(way):
    for pages in (PAGES, [page[..., 0].astype(np.uint8 if way == "jpeg" else np.uint16) for page in PAGES]):
        alone = [stored(stack([page], **WAYS[way])) for page in pages]
        assert list(map(stored, pages_of(stack(pages, **WAYS[way])))) == alone


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("P", "packbits"), ("RGB", "jpeg")])
def test_so_is_one_that_pillow_wrote(mode, compression):
    first, *others = images = [Image.fromarray(page).convert(mode) for page in PAGES]
    how = {"compression": compression}
    first.save(buffer := io.BytesIO(), "TIFF", save_all=True, append_images=others, **how)
    for image, page in zip(images, pages_of(buffer.getvalue()), strict=True):
        image.save(alone := io.BytesIO(), "TIFF", **how)
        assert stored(page) == stored(alone.getvalue())


@pytest.mark.parametrize("how", [{"imagej": True}, {}])
def test_a_stack_with_one_directory_for_all_planes_gives_them_all(how):
    planes = np.stack([grey(seed) for seed in range(5)])
    tifffile.imwrite(buffer := io.BytesIO(), planes, truncate=True, **how)
    assert np.array_equal([tifffile.imread(io.BytesIO(page)) for page in pages_of(buffer.getvalue())], planes)


def test_thumbnails_and_pyramids_are_no_pages(src, work):
    with tifffile.TiffWriter(put(src / "thumbnail.tif", b"")) as writer:
        writer.write(PAGES[0])
        writer.write(PAGES[0][::4, ::4], subfiletype=1)
    put(src / "pyramid.tif", stack([PAGES[1], PAGES[1][::2, ::2]], tile=(16, 16)))
    put(src / "letter.tiff", stack([PAGES[2], PAGES[0][:30]]))
    put(src / "misnamed.tif", encoded(texture(9)))
    summary, listed = resized(src, work)
    assert list(listed) == [
        "letter.tiff#000000",
        "letter.tiff#000001",
        "misnamed.tif",
        "pyramid.tif",
        "thumbnail.tif",
    ]
    assert summary.kept == 5


def test_a_cut_stack_keeps_its_whole_pages_and_names_the_loss(src, work):
    data = stack(PAGES)
    for length in range(len(data) // 2, len(data) - 8, 1500):
        put(src / f"{length}.tif", data[:length])
    listed = resized(src, work, max_rejects=100)[1]
    assert {path.partition("#")[0] for path in reasons(listed)} == {file.name for file in src.iterdir()}
    assert all(np.array_equal(page, PAGES[int(path[-1])]) for path, page in pixels(work).items())


def test_a_stack_of_masks_follows_page_by_page(src, work):
    ids = [grey(seed, 5, np.uint8) for seed in range(9)]
    for number, name in enumerate("abc"):
        put(src / f"images/{name}.tif", stack([grey(3 * number + page) for page in range(3)]))
        put(src / f"masks/{name}.tif", stack(ids[3 * number : min(3 * number + 3, 8)]))
    listed = resized(src, work)[1]
    assert np.array_equal(list(pixels(work, "mask_").values()), ids[:6])
    assert reasons(listed, "filtered") == {"images/c.tif": "it has 3 pictures, but its mask has 2 pictures"}


def test_a_stack_without_masks_can_have_an_empty_one_for_each_page(src, work):
    for number, name in enumerate("ab"):
        put(src / f"images/{name}.tif", stack([grey(2 * number + page) for page in range(2)]))
    put(src / "masks/a.tif", stack([grey(seed, 5, np.uint8) for seed in range(2)]))
    resized(src, work, missing_masks="empty")
    assert [ids.any() for ids in pixels(work, "mask_").values()] == [True, True, False, False]


def test_too_many_pages_are_refused_and_a_loop_of_pages_ends(monkeypatch):
    data = bytearray(stack(PAGES))
    last = tifffile.TiffFile(io.BytesIO(data)).pages[-1]
    end = last.offset + 2 + 12 * len(last.tags)
    data[end : end + 4] = data[4:8]
    assert len(pages_of(data)) == 3
    for module in (limits, tiff):
        monkeypatch.setattr(module, "MOST_PICTURES", 1)
    with pytest.raises(Undecodable, match="2 pages or more"):
        pages_of(data)
