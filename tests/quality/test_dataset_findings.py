"""Shortcuts, and the counts of mask ids and captions."""

import numpy as np
import pyarrow as pa
import pytest
from PIL import Image

import prep
from prep.fields.tallies import tally_mask
from prep.quality.captions import count_captions
from prep.quality.shortcuts import find_shortcuts
from tests.helpers import encoded, put, texture
from tests.images.support import run


def told(labels, sizes=(500, 375), formats="JPEG", groups=None):
    """The classes that each trait gives away."""
    count = len(labels)
    width, height = np.broadcast_to(sizes, (count, 2)).T
    unknown = pa.nulls(count, pa.string())
    columns = {"format": np.broadcast_to(formats, count).tolist(), "coding": unknown, "mode": unknown}
    originals = pa.table({"width": width.copy(), "height": height.copy(), **columns})
    lists = pa.array([[str(label)] for label in labels])
    found = find_shortcuts(lists, originals, np.arange(count) if groups is None else groups)
    return {one.trait: sorted(tell.name for tell in one.classes) for one in found}


@pytest.mark.parametrize(("count", "classes"), [(16, 2), (40, 2), (200, 10), (2000, 200)])
def test_traits_that_have_nothing_to_do_with_the_label_are_no_shortcut(count, classes):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        sizes = rng.integers(200, 900, ([3, count][seed % 2], 2))
        sizes, formats = sizes[rng.integers(len(sizes), size=count)], rng.choice(["PNG", "JPEG"], count)
        assert told(rng.integers(classes, size=count), sizes, formats) == {}


def test_large_against_small_is_found_although_no_two_sizes_are_equal():
    labels = np.arange(100) % 2
    sizes = np.random.default_rng(0).integers(200, 400, (100, 2)) * (1 + 2 * labels[:, None])
    assert told(labels, sizes) == {"size": ["0", "1"]}


def test_one_class_among_many_is_found_and_so_is_a_partial_shortcut():
    labels = np.random.default_rng(1).permutation(1000) % 50
    assert told(labels, formats=np.where(labels == 7, "PNG", "JPEG")) == {"format": ["7"]}
    share = np.where(labels % 2, 0.75, 0.1)
    formats = np.where(np.random.default_rng(0).random(1000) < share, "PNG", "JPEG")
    assert told(labels % 2, formats=formats) == {"format": ["0", "1"]}


def test_a_size_that_only_one_group_has_proves_nothing():
    videos = np.arange(400) // 20
    sizes = np.random.default_rng(0).integers(200, 900, (20, 2))[videos]
    assert told(videos % 2, sizes) == {"size": ["0", "1"]}
    assert told(videos % 2, sizes, groups=videos) == {}


def test_a_run_names_the_trait_the_classes_and_the_values(tmp_path, caplog):
    for seed in range(16):
        put(tmp_path / f"src/healthy/{seed}.jpg", encoded(texture(seed, 40, 40), "PNG"))
        put(tmp_path / f"src/sick/{seed}.jpg", texture(50 + seed, 48, 32).convert("L"))
    found = prep.run(tmp_path / "src", tmp_path / "out", workers=1).split.findings.shortcuts
    assert {one.trait: {tell.name: tell.value for tell in one.classes} for one in found} == {
        "size": {"healthy": "40x40", "sick": "48x32"},
        "format": {"healthy": "PNG", "sick": "JPEG"},
        "colour mode": {"healthy": "RGB", "sick": "grey"},
    }
    assert "format is a shortcut to 2 classes: healthy is PNG (100% of its images, 0% of" in caplog.text


def test_mask_ids_are_counted_as_published_and_a_rare_one_reaches_every_split(tmp_path):
    for seed in range(30):
        ids = np.zeros((24, 32), np.uint8)
        ids[:6], ids[-1, :5] = 1, 2 + seed // 3 if seed < 9 else 0
        put(tmp_path / f"src/images/{seed}.png", texture(seed, 32, 24))
        put(tmp_path / f"src/masks/{seed}.png", Image.fromarray(ids))

    put(tmp_path / "src/images/small.png", texture(99, 8, 8))
    put(tmp_path / "src/masks/small.png", Image.new("L", (8, 8), 7))

    def counts(**options):
        summary = prep.run(tmp_path / "src", tmp_path / "out", min_size=9, workers=1, **options)
        assert "mask id" in "".join(summary.lines())
        return {one.id: one for one in summary.split.findings.mask_ids}

    found = counts()
    assert found["1"].pixels == {"train": 24 * 192, "val": 3 * 192, "test": 3 * 192}
    assert [found[rare].images for rare in "234"] == [{"train": 1, "val": 1, "test": 1}] * 3
    merged = counts(mask_ids=["0=0,1=1,*=9"])
    assert list(merged) == ["0", "1", "9"]
    assert merged["9"].pixels == {"train": 15, "val": 15, "test": 15}


def test_the_split_balances_the_pixels_of_an_id_that_every_mask_has(tmp_path):
    for seed in range(40):
        ids = (np.arange(24 * 32) <= seed**2 // 3).astype(np.uint8).reshape(24, 32)
        put(tmp_path / f"src/images/{seed}.png", texture(seed, 32, 24))
        put(tmp_path / f"src/masks/{seed}.png", Image.fromarray(ids))
    pixels = prep.run(tmp_path / "src", tmp_path / "out", workers=1).split.findings.mask_ids[1].pixels
    assert np.array(list(pixels.values())) / sum(pixels.values()) == pytest.approx([0.8, 0.1, 0.1], abs=0.002)


@pytest.mark.parametrize("noted", [True, False])
def test_any_form_of_mask_is_tallied_unless_it_holds_shades_with_or_without_resizes_counts(noted):
    def tallied(values, ids=None, palette=None):
        mask = Image.fromarray(values)
        if palette:
            mask.putpalette(palette)
        done = run(encoded(Image.new("RGB", mask.size)), encoded(mask, "PNG"), size=0)
        return tally_mask(ids, *((done.counts, None) if noted else (None, lambda: done.followers["mask"])))

    shades = np.arange(200, dtype=np.uint8).reshape(10, 20)
    assert tallied(np.array([[300, 0, 300]], np.uint16)) == [(0, 1), (300, 2)]
    assert tallied(np.array([[[255, 0, 1]] * 2], np.uint8)) == [(0x1FF0001, 2)]
    assert tallied(np.array([[[255, 0, 1], [7, 7, 7]]], np.uint8), {"#ff0001": 1}) == [(1, 1), (7, 1)]
    assert tallied(shades[:1, :3], {"#010203": 2}, [0, 0, 0, 1, 2, 3, 9, 9, 9]) == [(0, 1), (2, 2)]
    assert tallied(shades) is None
    assert tallied(shades, {"0": 0, "*": 1}) == [(0, 1), (1, 199)]


def test_captions_that_are_empty_shared_or_repeated_are_counted():
    texts = [None, " \n", "A cat", "a  cat \nsits", "a dog\nA dog", "a bird", "a bird", "A CAT"]
    paths = pa.chunked_array([list("abcdefgh")])
    found = count_captions(pa.chunked_array([texts[:3], texts[3:]]), paths, np.array([0] * 7 + [1]))
    assert (found.empty_paths, found.repeated_paths) == (["a", "b"], ["e"])
    assert (found.empty, found.shared, found.across_splits, found.repeated) == (2, 5, 3, 1)
    assert {one.text: "".join(one.paths) for one in found.commonest} == {"a cat": "cdh", "a bird": "fg"}


def test_the_summary_counts_captions_as_published(tmp_path):
    for name, seed, text in [("a", 0, ""), ("b", 0, "a cat"), ("c", 1, "a cat"), ("d", 2, "")]:
        put(tmp_path / f"src/{name}.png", texture(seed))
        put(tmp_path / f"src/{name}.txt", text)
    lines = prep.run(tmp_path / "src", tmp_path / "out", workers=1, ratios="train=1").lines()
    assert any(line.startswith("  captions: 1 empty, 2 shared with another image") for line in lines)
