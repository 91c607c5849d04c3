"""A background that many pictures share ties none of them, and what is found depends on content alone."""

from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import prep
from tests.dedupe.support import deduped, lettered, resized, scene, smaller, tied, with_status
from tests.helpers import encoded, put

EDITS = {
    "brighter": lambda image: ImageEnhance.Brightness(smaller(image)).enhance(1.15),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((30, 10, 310, 220)),
    "tilted": lambda image: image.rotate(6, Image.Resampling.BILINEAR),
    "bordered": lambda image: ImageOps.expand(image, 20, "white"),
    "watermarked": lambda image: lettered(image, (230, 215), "(c) me", 18, "white"),
    "small": smaller,
}


def frame(seed, room=0):
    """Two things somewhere in a room."""
    rng, image = np.random.default_rng([seed, room]), scene(1000 + room)
    for thing in range(2):
        image.paste(scene(2 * seed + thing, 44, 44), tuple(rng.integers((40, 20), (230, 160)).tolist()))
    return image


@cache
def footage():
    files = {f"{seed}.jpg": frame(seed) for seed in range(20)}
    files |= {f"{seed}-{name}.jpg": edit(frame(seed)) for seed, (name, edit) in enumerate(EDITS.items())}
    return {name: encoded(image) for name, image in files.items()}


def clusters(found):
    members = defaultdict(set)
    for path, row in found.items():
        members[row["cluster"] or path].add(path)
    return set(map(frozenset, members.values()))


def test_a_fixed_camera_ties_each_frame_to_its_edits_alone_in_another_dataset_too(tmp_path):
    found = deduped(work := resized(tmp_path, footage()))
    shots = defaultdict(set)
    for path in found:
        shots[path.removesuffix(".jpg").partition("-")[0]].add(path)
    assert clusters(found) == set(map(frozenset, shots.values()))

    other = put(tmp_path / "other" / "a.jpg", ImageOps.mirror(frame(12))).parent
    assert with_status(deduped(work, against=other), "leak") == {"12.jpg"}


def test_two_cameras_are_each_taken_apart(tmp_path):
    files = {f"{room}-{seed}.jpg": frame(seed, room) for room in range(2) for seed in range(16)}
    assert len(clusters(deduped(resized(tmp_path, files)))) == len(files)


def test_a_short_clip_stays_together(tmp_path):
    found = deduped(resized(tmp_path, {f"{seed}.jpg": frame(seed) for seed in range(10)}))
    assert tied(found, *found)


def test_many_edits_of_one_picture_are_no_fixed_camera(tmp_path):
    versions = [ImageEnhance.Contrast(scene(0)).enhance(contrast) for contrast in np.linspace(0.5, 1.5, 16)]
    versions += [edit(scene(0)) for edit in EDITS.values()]
    found = deduped(resized(tmp_path, {f"{n}.jpg": image for n, image in enumerate(versions)}))
    assert tied(found, *found)


@cache
def borderline():
    """Beside the footage, crops so tight that whether they match is a close call."""
    files = dict(footage())
    for seed in range(8):
        files[f"photo{seed}.jpg"] = encoded(scene(50 + seed))
        files[f"crop{seed}.jpg"] = encoded(scene(50 + seed).crop((130 + 6 * seed, 95 + 5 * seed, 320, 240)))
    return files


def test_shuffled_names_give_the_same_clusters_and_keepers(tmp_path):
    def outcome(folder, order):
        names = {f"{place:02}.jpg": name for place, name in enumerate(order)}
        found = deduped(resized(tmp_path / folder, {new: borderline()[old] for new, old in names.items()}))
        found = {names[path]: row for path, row in found.items()}
        return clusters(found), {name: row["status"] for name, row in found.items()}

    shuffled = np.random.default_rng(0).permutation(list(borderline())).tolist()
    assert outcome("shuffled", shuffled) == outcome("in order", borderline())


@pytest.mark.parametrize("drop", ["none", "copies"])
def test_an_audit_of_the_dataset_finds_no_leak(tmp_path, drop):
    for name, content in borderline().items():
        put(tmp_path / "src" / name, content)
    prep.run(tmp_path / "src", tmp_path / "out", ratios="40/30/30", size=200, drop=drop, workers=1)
    assert not prep.audit(tmp_path / "out", workers=1).leaking


def test_an_audit_knows_a_fixed_camera_of_which_split_withheld_some_frames(tmp_path):
    for seed in range(13):
        put(tmp_path / "src/train" / f"{seed}.jpg", frame(seed))
    for seed in range(4):
        put(tmp_path / "src/val" / f"{seed}.jpg", ImageOps.mirror(frame(seed)))
    assert prep.run(tmp_path / "src", tmp_path / "out", on_leak="withhold", workers=1).split.withheld == 4
    assert not prep.audit(tmp_path / "out", workers=1).leaking
