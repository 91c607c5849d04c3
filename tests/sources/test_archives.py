import json
import os
import shutil
import tarfile
import zipfile

import pytest

import prep
from tests.helpers import digests, encoded, put, put_pictures, tar_of, texture

NAMES = ["pets/cat/1.jpg", "pets/cat/1.png", "pets/chien é/1.jpg", "pets/chien é/deep/2.webp"]


def picture(seed):
    return encoded(texture(seed))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_an_archive_gives_the_dataset_of_its_folder(tmp_path, src, kind):
    put_pictures(src, NAMES)
    put(src / "pets/cat/1.txt", "a caption")
    put(src / "__MACOSX/pets/._1.jpg", b"\0")
    archive = shutil.move(shutil.make_archive(tmp_path / "packed", kind, src), tmp_path / "no-suffix")
    for name, source in (("folder", src), ("archive", archive)):
        prep.resize(source, tmp_path / f"{name}.work", workers=1)
        prep.shard(tmp_path / f"{name}.work", tmp_path / name)
    assert digests(tmp_path / "archive") == digests(tmp_path / "folder")
    assert not list((tmp_path / "archive.work/cache").rglob("*.tar"))
    assert prep.resize(archive, tmp_path / "archive.work").decoded == 0


@pytest.mark.parametrize("packed", [True, False])
def test_a_tar_per_class(tmp_path, src, listed, packed):
    inner = {f"n0144076{i}.tar": tar_of({f"n0144076{i}_1.JPEG": picture(i)}) for i in range(2)}
    for name, content in inner.items():
        put(src / name, content)
    rows = listed(put(tmp_path / "train.tar", tar_of(inner)) if packed else src)
    assert {path: (row["label"], row["status"]) for path, row in rows.items()} == {
        f"n0144076{i}/n0144076{i}_1.JPEG": (f"n0144076{i}", "kept") for i in range(2)
    }


def test_webdataset_shards_keep_their_classes_captions_and_json(src, sharded, tmp_path):
    for i, (shard, cls) in enumerate([("train-0000", 11), ("train-0001", 2), ("validation-0000", 2)]):
        members = {"k.left.jpg": picture(i), "k.cls": b"%d" % cls, "k.txt": b"text %d" % i}
        put(src / f"{shard}.tar", tar_of({**members, "k.json": b'{"url": "u", "path": "p", "n": 1.5}'}))
    samples = sharded(src, keep_cols="all")
    assert [(sample["cls"], sample["txt"]) for _, sample in sorted(samples.items())] == [
        (b"11", b"text 0"),
        (b"2", b"text 1"),
        (b"2", b"text 2"),
    ]
    meta = json.loads(samples["train-0000/k.left.jpg"]["json"])
    assert (meta["url"], meta["source_path"], meta["n"]) == ("u", "p", "1.5")
    assert sorted(path.name for path in (tmp_path / "out").glob("*.tar")) == [
        "train-000000.tar",
        "val-000000.tar",
    ]


def test_shard_names_are_no_classes(src, listed):
    for i in range(2):
        put(src / f"0000{i}.tar", tar_of({f"{i}.jpg": picture(i)}))
    assert [row["label"] for row in listed(src).values()] == [None, None]


def test_a_member_replaces_the_file_that_was_unpacked_from_it(src, listed):
    put(src / "set/metadata.csv", "file_name,label\n0.jpg,cat\n")
    put(src / "set.tar", tar_of({"0.jpg": picture(0), "metadata.csv": b"file_name,label\n0.jpg,dog\n"}))
    assert [row["label"] for row in listed(src).values()] == ["dog"]


def test_every_further_image_of_a_sample_is_filtered(src, listed):
    names = ["j.jpg", "k.jpg", "k.depth.jpg", "k.depth.jpeg"]
    put(src / "00000.tar", tar_of({name: picture(seed) for seed, name in enumerate(names)}))
    kept = [path for path, row in listed(src).items() if row["status"] == "kept"]
    assert kept == ["00000/j.jpg", "00000/k.jpg"]


def test_member_names_are_only_text(tmp_path, listed):
    archive = put(
        tmp_path / "in/a.tar", tar_of({"../up.jpg": picture(0), f"{tmp_path}/in/abs.jpg": picture(1)})
    )
    assert [row["status"] for row in listed(archive).values()] == ["kept", "kept"]
    assert not list(tmp_path.rglob("*.jpg"))


def test_links_in_a_tar_read_as_their_targets(tmp_path, src, listed):
    put_pictures(src, ["a/1.jpg", "b/2.jpg"])
    os.link(src / "a/1.jpg", src / "b/hard.jpg")
    (src / "b/soft.jpg").symlink_to("../a/1.jpg")
    (src / "b/outside.jpg").symlink_to(put(tmp_path / "secret.jpg", texture(5)))
    rows = listed(shutil.make_archive(tmp_path / "a", "tar", src))
    assert [path for path, row in rows.items() if row["status"] != "kept"] == ["b/outside.jpg"]
    assert len(rows) == 5


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
@pytest.mark.parametrize("where", ["inside", "between"])
def test_a_cut_archive_is_an_error_not_a_smaller_dataset(tmp_path, src, listed, kind, where):
    archive = shutil.make_archive(tmp_path / "cut", kind, put_pictures(src, NAMES))
    size = os.path.getsize(archive) // 3
    if (kind, where) == ("tar", "between"):
        with tarfile.open(archive) as tar:
            size = tar.getmembers()[-1].offset
    os.truncate(archive, size)
    with pytest.raises(prep.PrepError, match=r"cut\..* is cut short"):
        listed(archive)


def test_zips_from_other_systems(tmp_path, listed):
    archive = tmp_path / "a.zip"
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("cat\\1.jpg", picture(0))
        packed.writestr("XX/1.jpg", picture(1))
        packed.writestr("cat/bad.jpg", picture(2))
    content = archive.read_bytes().replace(b"XX/1.jpg", "é/1.jpg".encode())  # UTF-8 without its flag
    archive.write_bytes(content.replace(picture(2)[-40:], bytes(40)))
    rows = listed(archive)
    assert {path: row["status"] for path, row in rows.items()} == {
        "cat/1.jpg": "kept",
        "é/1.jpg": "kept",
        "cat/bad.jpg": "rejected",
    }
    assert "damaged inside the zip" in rows["cat/bad.jpg"]["reason"]


class LegacyInfo(zipfile.ZipInfo):
    def _encodeFilenameFlags(self):
        return self.filename.encode("cp932"), self.flag_bits


def legacy_zip(path, names):
    with zipfile.ZipFile(path, "w") as packed:
        for seed, name in enumerate(names):
            packed.writestr(LegacyInfo(name), picture(seed))
    return path


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_zips_legacy_class_names_need_their_encoding(tmp_path, listed, separator):
    classes = ["ソファ", "机", "表"]  # ソ and 表 end in the byte of a backslash
    archive = legacy_zip(tmp_path / "a.zip", [f"{name}{separator}1.jpg" for name in ["a", *classes]])
    with pytest.raises(prep.PrepError, match=r"class folder cannot be read.*--encoding"):
        listed(archive)
    rows = listed(archive, encoding="cp932")
    assert {path: row["label"] for path, row in rows.items()} == {f"{n}/1.jpg": n for n in ["a", *classes]}


def test_legacy_names_that_are_no_classes_keep_their_spelling_until_a_table_needs_them(tmp_path, listed):
    archive = legacy_zip(tmp_path / "a.zip", ["cat/表.jpg", "dog/机.jpg"])
    assert {path: row["label"] for path, row in listed(archive).items()} == {
        "cat/ò\\.jpg": "cat",
        "dog/è≈.jpg": "dog",
    }
    table = put(tmp_path / "t.csv", "file,label\n表.jpg,a\n机.jpg,b\n")
    with pytest.raises(prep.PrepError, match="--encoding"):
        listed(archive, labels=table)
    assert [row["label"] for row in listed(archive, labels=table, encoding="cp932").values()] == ["a", "b"]


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_member_is_a_reject_however_it_was_packed(tmp_path, listed, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as packed:
        packed.writestr("bad.jpg", picture(0))
        packed.writestr("good.jpg", picture(1))
    with open(tmp_path / "a.zip", "r+b") as file:
        file.seek(60)
        file.write(bytes(50))
    assert [row["status"] for row in listed(tmp_path / "a.zip").values()] == ["rejected", "kept"]


def test_a_preview_beside_the_archives_is_not_taken_for_the_dataset(src, listed):
    put(src / "all.tar", tar_of({f"{i}.jpg": picture(i) for i in range(8)}))
    put(src / "preview.jpg", texture(9))
    with pytest.raises(prep.PrepError, match=r"all\.tar .*preview\.jpg.*--exclude"):
        listed(src)
    assert [row["status"] for row in listed(src, exclude="preview.jpg").values()] == ["kept"] * 8 + [
        "filtered"
    ]


def test_a_member_replaced_by_one_of_the_same_size_and_date_is_noticed(tmp_path, listed):
    images = [encoded(texture(seed), "BMP") for seed in range(3)]
    archive = put(tmp_path / "a.tar", tar_of({"0.bmp": images[0], "1.bmp": images[1]}))
    listed(archive)
    put(archive, tar_of({"0.bmp": images[0], "1.bmp": images[2]}))
    listed(archive)
    assert listed.summary.decoded == 1


def test_imagenets_download_folder(src, listed):
    put(
        src / "ILSVRC2012_img_train.tar",
        tar_of({f"n0{i}.tar": tar_of({"1.JPEG": picture(i)}) for i in range(2)}),
    )
    put(src / "ILSVRC2012_img_val.tar", tar_of({"v.JPEG": picture(2)}))
    assert [(row["split"], row["label"]) for row in listed(src).values()] == [
        ("train", "n00"),
        ("train", "n01"),
        ("val", None),
    ]


def test_a_samples_further_images_are_no_samples(src, sharded):
    members = {"k.jpg": picture(0), "k.depth.png": encoded(texture(1), "PNG"), "k.cls": b"0"}
    put(src / "00000.tar", tar_of(members))
    assert list(sharded(src)) == ["00000/k.jpg"]


def test_an_excluded_archive_is_never_opened(src, listed):
    put(src / "a.tar", tar_of({"1.jpg": picture(0)}))
    put(src / "old.tar", b"cut")
    assert list(listed(src, exclude="old.tar")) == ["a/1.jpg"]
