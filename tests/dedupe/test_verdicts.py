"""Which of the matching rows stay: keepers, given splits, conflicts, other datasets and the user's word."""

import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import prep
from prep.workspace import Workspace
from tests.dedupe.support import deduped, keepers, resized, scene, smaller, tied, with_status
from tests.helpers import encoded, put, rows

PICTURE = scene(0)
MIRROR = ImageOps.mirror(PICTURE)
FAMILY = {
    "best.jpg": PICTURE,
    "same.jpg": PICTURE,
    "small.jpg": smaller(PICTURE),
    "mirror.jpg": smaller(MIRROR, 0.9),
}


def test_each_level_of_drop_adds_to_the_one_before(tmp_path):
    work = resized(tmp_path, FAMILY | {"broken.jpg": b"no image", "other.jpg": scene(1)})
    order = ["same.jpg", "small.jpg", "mirror.jpg"]
    for count, drop in enumerate(["none", "exact", "copies", "variants"]):
        found = deduped(work, drop=drop)
        assert keepers(found) == dict.fromkeys(order[:count], "best.jpg")
        assert tied(found, *FAMILY)
        assert found["other.jpg"]["cluster"] is None
        assert found["broken.jpg"]["status"] == "rejected"


def test_a_cluster_holds_what_tie_names_and_what_drop_finds(tmp_path):
    files = FAMILY | {"grey.jpg": ImageOps.grayscale(PICTURE)}
    work = resized(tmp_path, files)
    for tie, drop, joined in [
        ("exact", "none", 2),
        ("exact", "exact", 2),
        ("exact", "copies", 3),
        ("copies", "none", 3),
        ("copies", "variants", 4),
        ("variants", "none", 5),
    ]:
        found = deduped(work, tie=tie, drop=drop)
        assert {path for path in files if tied(found, "best.jpg", path)} == set(list(files)[:joined])
        assert all(tied(found, path, keeper) for path, keeper in keepers(found).items())


def test_tie_also_says_what_matches_another_dataset_or_a_hash(tmp_path):
    other = put(tmp_path / "other" / "a.jpg", PICTURE).parent
    work = resized(tmp_path, FAMILY)
    for tie, count in (("exact", 2), ("copies", 3), ("variants", 4)):
        found = deduped(work, against=other, tie=tie, drop="none")
        assert with_status(found, "leak") == set(list(FAMILY)[:count])
    work = resized(tmp_path / "hashed", FAMILY | {"grey.jpg": ImageOps.grayscale(PICTURE)})
    for tie in ("copies", "variants"):
        found = deduped(work, hash="phash", distance=6, tie=tie, drop="none")
        assert tied(found, "best.jpg", "small.jpg")
        assert tied(found, "best.jpg", "grey.jpg") == (tie == "variants")
    with pytest.raises(prep.UsageError, match="--hash would do nothing"):
        prep.dedupe(work, hash="phash", tie="exact", drop="exact")


def test_the_summary_and_the_pairs_tell_the_kinds_apart(tmp_path):
    summary = prep.dedupe(work := resized(tmp_path, FAMILY), workers=1)
    assert (summary.images, summary.kept, summary.exact, summary.copies, summary.tied) == (4, 2, 1, 1, 2)
    workspace = Workspace.open(work)
    record = workspace.current("dedupe")
    pairs = {(p["path"], p["other"]): p["kind"] for p in workspace.table(record, name="pairs").to_pylist()}
    assert pairs["best.jpg", "same.jpg"] == "exact"
    assert pairs["best.jpg", "small.jpg"] == "copy"
    assert {kind for pair, kind in pairs.items() if "mirror.jpg" in pair} == {"variant"}
    best, mirror, same, small = workspace.table(record)["picture"].to_pylist()
    assert best == same == small != mirror


@pytest.mark.parametrize(
    ("worse", "better"),
    [
        (encoded(smaller(PICTURE, 0.9), "PNG"), encoded(PICTURE, quality=60)),
        (encoded(PICTURE, quality=70), encoded(PICTURE, quality=90)),
        (encoded(PICTURE, quality=95) + bytes(300_000), encoded(PICTURE, "PNG")),
        (encoded(PICTURE, quality=60, comment=b"x" * 60_000), encoded(PICTURE, quality=90)),
        (encoded(PICTURE, quality=60) + bytes(60_000), encoded(PICTURE, quality=90)),
        (encoded(PICTURE, "MPO", quality=70, save_all=True, append_images=[MIRROR] * 3), encoded(PICTURE)),
    ],
    ids=["more pixels", "more bytes", "lossless", "metadata", "trailing bytes", "further pictures"],
)
def test_the_better_copy_is_kept_whatever_its_path(tmp_path, worse, better):
    assert keepers(deduped(resized(tmp_path, {"a.jpg": worse, "z.jpg": better}))) == {"a.jpg": "z.jpg"}


def test_given_val_and_test_outrank_train_and_are_not_cut(tmp_path, caplog):
    files = {"train/c/a.jpg": PICTURE, "val/c/a.jpg": smaller(PICTURE), "val/c/b.jpg": smaller(PICTURE, 0.5)}
    files |= {"train/c/b.jpg": scene(1), "test/c/a.jpg": smaller(scene(1)), "test/c/b.jpg": smaller(scene(1))}
    found = deduped(resized(tmp_path, files), drop="variants")
    assert keepers(found) == {"train/c/a.jpg": "val/c/a.jpg", "train/c/b.jpg": "test/c/a.jpg"}
    assert "given val split repeats" in caplog.text


def test_an_unlabelled_test_image_is_tied_to_its_labelled_copies_and_replaces_none(tmp_path):
    files = {"train/c/a.jpg": smaller(PICTURE), "train/c/b.jpg": smaller(PICTURE, 0.5), "test/a.jpg": PICTURE}
    found = deduped(resized(tmp_path, files))
    assert keepers(found) == {"train/c/b.jpg": "train/c/a.jpg"}
    assert tied(found, *files)


def test_a_placed_sample_outlasts_a_better_newcomer(tmp_path):
    work = resized(tmp_path, {f"{seed}.jpg": smaller(scene(seed)) for seed in range(10)})
    prep.dedupe(work, workers=1)
    prep.split(work)
    resized(tmp_path, {"new.jpg": PICTURE})
    for _ in range(2):  # by the second time, split has recorded the newcomer too
        assert keepers(deduped(work)) == {"new.jpg": "0.jpg"}
        prep.split(work)
    deduped(work, drop="none")  # a trial, after which the newcomer has still never served
    assert keepers(deduped(work, drop="copies")) == {"new.jpg": "0.jpg"}


def test_the_keeper_stays_the_same_picture_when_files_swap_names(tmp_path):
    work = resized(tmp_path, {f"{seed}.jpg": smaller(scene(seed)) for seed in range(10)})
    prep.dedupe(work, workers=1)
    prep.split(work)
    resized(tmp_path, {"0.jpg": PICTURE, "10.jpg": smaller(PICTURE)})
    assert keepers(deduped(work)) == {"0.jpg": "10.jpg"}


def test_a_copy_is_not_dropped_for_one_that_lacks_its_label(tmp_path):
    files = {"a.jpg": PICTURE, "b.jpg": smaller(PICTURE), "c.jpg": smaller(PICTURE, 0.5), "d.jpg": scene(1)}
    lines = "path,label,split\na.jpg,,val\nb.jpg,cat,train\nc.jpg,cat,train\nd.jpg,cat,val\n"
    found = deduped(resized(tmp_path, files, labels=put(tmp_path / "labels.csv", lines)))
    assert keepers(found) == {"c.jpg": "b.jpg"}
    assert tied(found, "a.jpg", "b.jpg")


def test_copies_with_different_labels_stay_or_all_go(tmp_path, caplog):
    files = {"cat/a.jpg": PICTURE, "dog/a.jpg": smaller(PICTURE), "dog/b.jpg": smaller(PICTURE, 0.5)}
    work = resized(tmp_path, files | {"dog/mirror.jpg": MIRROR})
    for drop in ("copies", "variants"):
        found = deduped(work, drop=drop)
        assert keepers(found) == {"dog/b.jpg": "dog/a.jpg"}
        assert tied(found, *found)
    assert "labels differ" in found["cat/a.jpg"]["reason"]
    assert "--on-conflict" in caplog.text
    assert with_status(deduped(work, on_conflict="drop"), "filtered") == set(files)


def test_an_unlabelled_copy_gives_way_to_a_labelled_one(tmp_path):
    table = put(tmp_path / "labels.csv", "path,label\nbig.jpg,\nsmall.jpg,cat\n")
    work = resized(tmp_path, {"big.jpg": PICTURE, "small.jpg": smaller(PICTURE)}, labels=table)
    assert keepers(deduped(work)) == {"big.jpg": "small.jpg"}


def test_boxes_conflict_by_their_values_and_not_their_order(tmp_path):
    one, two = "0 0.5 0.5 0.2 0.2\n", "1 0.25 0.25 0.1 0.1\n"
    boxes = {"a": one + two, "b": two + one.replace("0.5 ", "0.50 "), "c": one}
    files = {f"images/{name}.jpg": PICTURE for name in boxes}
    found = deduped(resized(tmp_path, files | {f"labels/{name}.txt": text for name, text in boxes.items()}))
    assert keepers(found) == {"images/b.jpg": "images/a.jpg"}
    assert "boxes differ" in found["images/c.jpg"]["reason"]


@pytest.mark.parametrize("kind", ["boxes", "masks"])
def test_a_variant_is_dropped_only_if_its_annotations_agree(tmp_path, kind):
    files = {"images/a.jpg": PICTURE, "images/b.jpg": smaller(MIRROR, 0.9)}
    options = {"masks": tmp_path / "masks", "size": 200} if kind == "masks" else {}
    for value, dropped in ((2, {}), (1, {"images/b.jpg": "images/a.jpg"})):
        for name, number in (("a", 1), ("b", value)):
            if kind == "masks":
                put(
                    tmp_path / "masks" / f"{name}.png",
                    Image.new("L", files[f"images/{name}.jpg"].size, number),
                )
            else:
                put(tmp_path / "src" / "labels" / f"{name}.txt", f"0 0.{number} 0.5 0.1 0.1\n")
        assert keepers(deduped(resized(tmp_path, files, **options), drop="variants")) == dropped


def test_copies_with_different_masks_conflict(tmp_path, caplog):
    for name, value in {"a": 1, "b": 1, "c": 2}.items():
        put(tmp_path / "masks" / f"{name}.png", Image.new("L", PICTURE.size, value))
    found = deduped(resized(tmp_path, {f"{name}.jpg": PICTURE for name in "abc"}, masks=tmp_path / "masks"))
    assert keepers(found) == {"b.jpg": "a.jpg"}
    assert "masks differ" in found["c.jpg"]["reason"]
    assert "Kept 2 images whose masks differ" in caplog.text


def test_neighbouring_frames_may_differ_in_their_masks_but_not_in_their_labels(tmp_path):
    pictures = {"clip/9": 0, "clip/10": 0, "clip/11": 1, "clip/12": 0, "far/1": 2, "far/2": 3, "far/3": 2}
    pictures |= {"mixed/1": 4, "mixed/2": 4, "other/2": 4, "labelled/1": 5, "labelled/2": 5}
    files = {}
    for number, (name, seed) in enumerate(pictures.items()):
        files[f"{name}.jpg"] = encoded(scene(seed, 128, 96), quality=95 - number % 4)
        put(tmp_path / "masks" / f"{name}.png", Image.new("L", (128, 96), number))
    files["same/1.jpg"] = files["same/2.jpg"] = encoded(scene(6, 128, 96))
    for number in (1, 2):
        put(tmp_path / "masks" / "same" / f"{number}.png", Image.new("L", (128, 96), number))
    lines = "".join(f"{path},{'dog' if path == 'labelled/2.jpg' else 'cat'}\n" for path in files)
    labels = put(tmp_path / "labels.csv", f"path,label\n{lines}")
    found = deduped(resized(tmp_path, files, masks=tmp_path / "masks", labels=labels), on_conflict="drop")
    assert with_status(found, "kept") == {"far/2.jpg", *(path for path in files if "clip" in path)}
    assert tied(found, "clip/9.jpg", "clip/10.jpg", "clip/12.jpg")
    assert found["clip/9.jpg"]["reason"] is None
    assert "labels differ" in found["labelled/1.jpg"]["reason"]


@pytest.mark.parametrize("form", ["folder", "archive", "workspace"])
def test_whatever_matches_another_dataset_is_withheld(tmp_path, form):
    other = resized(tmp_path / "other", {f"{seed}.jpg": scene(seed) for seed in range(4)}, size=128)
    if form != "workspace":
        other = tmp_path / "other" / "src"
    if form == "archive":
        other = shutil.make_archive(tmp_path / "other", "zip", other)
    leaks = {"train/mirror.jpg": MIRROR, "train/same.jpg": scene(1), "val/small.jpg": smaller(scene(2))}
    work = resized(tmp_path, leaks | {"train/clean.jpg": scene(9), "test/same.jpg": scene(3)})
    found = deduped(work, against=other)
    assert with_status(found, "leak") == set(leaks)
    assert [found[path]["reason"][-5:] for path in [*leaks, "test/same.jpg"]] == [
        f"{n}.jpg" for n in range(4)
    ]


def test_another_dataset_that_has_shrunk_stops_the_command(tmp_path):
    files = [put(tmp_path / "other" / f"{seed}.jpg", scene(seed)) for seed in range(3)]
    work = resized(tmp_path, {"a.jpg": MIRROR, "b.jpg": scene(9)})
    before = deduped(work, against=tmp_path / "other")
    files[0].unlink()
    for _ in range(2):
        with pytest.raises(prep.PrepError, match=r"2 images where it had 3.*--allow-loss"):
            deduped(work)
    assert rows(work) == before
    assert not with_status(deduped(work, allow_loss=True), "leak")


@pytest.mark.parametrize("tie", ["copies", "variants"])
def test_the_deep_images_of_another_dataset_are_read_like_ours(tmp_path, tie):
    def deep(seed, gain):
        return Image.fromarray(np.asarray(scene(seed).convert("L")).astype(np.uint16) * gain)

    other = put(tmp_path / "other" / "a.tif", deep(0, 6)).parent
    work = resized(tmp_path, {"dim.png": deep(0, 6), "bright.png": deep(1, 16)})
    assert with_status(deduped(work, against=other, tie=tie), "leak") == {"dim.png"}


def test_a_damaged_copy_of_another_dataset_is_made_again(tmp_path):
    other = put(tmp_path / "other" / "a.jpg", MIRROR).parent
    before = deduped(work := resized(tmp_path, {"a.jpg": PICTURE}), against=other)
    for pattern in ("workspace.json", "resize.json", "tables/*"):
        next(work.glob(f"cache/against/*/{pattern}")).write_bytes(b"?")
        assert deduped(work) == before


def test_a_dataset_named_twice_counts_once(tmp_path):
    other = put(tmp_path / "other" / "a.jpg", MIRROR).parent
    work = resized(tmp_path, {"a.jpg": PICTURE})
    assert with_status(deduped(work, against=[other, other / ".." / "other"]), "leak") == {"a.jpg"}


@pytest.mark.parametrize("fit", ["crop", "pad"])
def test_a_classic_hash_refuses_a_workspace_of_another_framing(tmp_path, fit):
    other = resized(tmp_path / "other", {"a.jpg": smaller(PICTURE)}, fit=fit)
    work = resized(tmp_path, {"a.jpg": PICTURE})
    with pytest.raises(prep.UsageError, match="same --fit"):
        deduped(work, against=other, hash="phash")
    resized(tmp_path / "other", {}, fit="longer")
    assert with_status(deduped(work, against=other, hash="phash", distance=4), "leak") == {"a.jpg"}


def test_a_bad_against_leaves_the_last_result_usable(tmp_path):
    before = deduped(work := resized(tmp_path, FAMILY))
    with pytest.raises(prep.UsageError, match="itself"):
        prep.dedupe(work, against=work)
    with pytest.raises(prep.PrepError, match="nowhere"):
        prep.dedupe(work, against=tmp_path / "nowhere")
    assert rows(work) == before


def test_overrides_are_obeyed_and_remembered_until_replaced(tmp_path):
    work = resized(tmp_path, FAMILY)
    file = put(tmp_path / "fixes.csv", "action,path\ndrop,best.jpg\nkeep,small.jpg\n")
    found = deduped(work, overrides=file)
    assert with_status(found, "kept") == {"same.jpg", "small.jpg", "mirror.jpg"}
    file.unlink()
    shutil.rmtree(work / "cache")
    assert deduped(work) == found
    cleared = deduped(work, overrides="none")
    assert with_status(cleared, "kept") == {"best.jpg", "mirror.jpg"}


@pytest.mark.parametrize("other", ["mirror.jpg", "small.jpg"])
def test_no_chain_joins_images_that_are_not_a_match(tmp_path, other):
    file = put(tmp_path / "fixes.csv", f"action,path,other\nnot-a-match,best.jpg,{other}\n")
    found = deduped(resized(tmp_path, FAMILY), overrides=file, drop="variants")
    assert not tied(found, "best.jpg", other)
    assert all(tied(found, path, keeper) for path, keeper in keepers(found).items())


def test_a_match_ties_unlike_images_drops_neither_and_outranks_a_copy(tmp_path):
    work = resized(tmp_path, {"a.jpg": PICTURE, "small.jpg": smaller(PICTURE), "b.jpg": scene(1)})
    file = put(tmp_path / "fixes.csv", "action,path,other\nmatch,b.jpg,small.jpg\n")
    for options in ({"tie": "exact", "drop": "none"}, {"tie": "variants", "drop": "variants"}):
        found = deduped(work, overrides=file, **options)
        assert tied(found, "b.jpg", "small.jpg")
        assert found["b.jpg"]["status"] == "kept"
    assert tied(found, "a.jpg", "b.jpg")
    file.write_text(file.read_text() + "not-a-match,a.jpg,b.jpg\n")
    found = deduped(work)
    assert tied(found, "b.jpg", "small.jpg")
    assert found["a.jpg"]["cluster"] is None
    assert not keepers(found)


def test_not_a_match_unties_no_other_pair_of_equal_hashes(tmp_path):
    files = {f"{name}.jpg": encoded(PICTURE, quality=95 - n) for n, name in enumerate("abcd")}
    lines = "".join(f"not-a-match,a.jpg,{name}.jpg\n" for name in "bc")
    file = put(tmp_path / "fixes.csv", f"action,path,other\n{lines}")
    found = deduped(resized(tmp_path, files), overrides=file, hash="phash", distance=2, drop="none")
    assert tied(found, "b.jpg", "c.jpg")
    assert not tied(found, "a.jpg", "b.jpg")
    assert found["d.jpg"]["cluster"] is not None


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("delete,best.jpg,", "line 2: 'delete' is no action"),
        ("not-a-match,best.jpg,", "line 2: not-a-match takes"),
        ("keep,best.jpg,\ndrop,best.jpg,", "line 3: best.jpg is both kept and dropped"),
        ("keep,src/best.jpg,", "names no known image"),
        ("keep,best.jpg,\ndrop,smal.jpg,", "names no known image in smal.jpg"),
        ("not-a-match,best.jpg,miror.jpg", "names no known image in miror.jpg"),
        ("keep,broken.jpg,", "keeps broken.jpg, which resize has rejected"),
        ("not-a-match,best.jpg,same.jpg", "their bytes are equal"),
        ("match,best.jpg,best.jpg", "line 2: match takes two images"),
        ("match,best.jpg,miror.jpg", "names no known image in miror.jpg"),
        ("match,best.jpg,small.jpg\nmatch,mirror.jpg,small.jpg\nnot-a-match,mirror.jpg,same.jpg", "tie them"),
    ],
)
def test_faulty_overrides_are_refused(tmp_path, lines, complaint):
    file = put(tmp_path / "fixes.csv", f"action,path,other\n{lines}\n")
    with pytest.raises(prep.PrepError, match=complaint):
        prep.dedupe(resized(tmp_path, FAMILY | {"broken.jpg": b"no image"}), overrides=file)


def test_a_correction_may_outlive_its_file_but_not_miss_a_renamed_one(tmp_path):
    work = resized(tmp_path, {f"{seed}.jpg": scene(seed) for seed in range(3)})
    file = put(tmp_path / "fixes.csv", "action,path\ndrop,0.jpg\n")
    assert with_status(deduped(work, overrides=file), "filtered") == {"0.jpg"}
    (tmp_path / "src" / "0.jpg").unlink()
    assert with_status(deduped(resized(tmp_path, {})), "kept") == {"1.jpg", "2.jpg"}

    resized(tmp_path, {"0.jpg": scene(3), "3.jpg": scene(0)})
    with pytest.raises(prep.PrepError, match=r"`drop` of 0\.jpg, whose picture is now 3\.jpg"):
        deduped(work)
    file.write_text("action,path\ndrop,3.jpg\n")
    assert with_status(deduped(work), "filtered") == {"3.jpg"}


def test_overrides_are_read_in_the_encoding_given(tmp_path):
    work = resized(tmp_path, {"café.jpg": PICTURE, "other.jpg": scene(1)})
    file = put(tmp_path / "fixes.csv", "action,path\ndrop,café.jpg\n".encode("cp1252"))
    with pytest.raises(prep.PrepError, match="--encoding"):
        deduped(work, overrides=file)
    assert with_status(deduped(work, overrides=file, encoding="cp1252"), "filtered") == {"café.jpg"}


def test_a_cluster_that_swallows_what_is_kept_is_warned_of(tmp_path, caplog):
    work = resized(tmp_path, dict.fromkeys((f"{n}.jpg" for n in range(60)), encoded(PICTURE)))
    assert with_status(deduped(work), "kept") == {"0.jpg"}
    assert "One cluster" not in caplog.text
    deduped(work, drop="none")
    assert "One cluster holds 100% of the data" in caplog.text
