import errno
import json
import os

import pytest

import prep
from prep.sources import entries, stores
from prep.sources.stores.folder import Folder, loose_entry
from tests.helpers import encoded, put, put_pictures, texture


def labels(rows):
    return {path: row["label"] for path, row in rows.items()}


def test_content_finds_images_and_everything_else_is_counted(src, listed, caplog):
    put_pictures(src, ["a/1.jpg", "b/1.jpg", "a/.hidden.jpg", ".cache/2.jpg", "__MACOSX/a/1.jpg"])
    put(src / "a/no-suffix", encoded(texture(9)))
    put(src / "b/odd.download", encoded(texture(10), "PNG"))
    for name in ("Thumbs.db", "README", "types.ts", "old.zip"):
        put(src / name, b"not a picture")
    os.mkfifo(src / "pipe.jpg")
    assert labels(listed(src)) == {"a/1.jpg": "a", "a/no-suffix": "a", "b/1.jpg": "b", "b/odd.download": "b"}
    assert listed.summary.skipped == {"hidden or system": 5, "other": 2, "unopened archive": 1}
    assert "1 unopened archive file" in caplog.text


def test_links_are_followed_but_never_round_a_loop(tmp_path, src, listed):
    put_pictures(tmp_path, ["src/a/1.jpg", "elsewhere/2.jpg"])
    (src / "b").symlink_to(tmp_path / "elsewhere")
    (src / "a/file.jpg").symlink_to(tmp_path / "elsewhere/2.jpg")
    (src / "a/up").symlink_to(src)
    (src / "a/far-up").symlink_to(tmp_path)
    (src / "a/self.jpg").symlink_to(src / "a/self.jpg")
    (tmp_path / "elsewhere/back").symlink_to(src)
    statuses = {path: row["status"] for path, row in listed(src).items()}
    assert statuses == {"a/1.jpg": "kept", "a/file.jpg": "kept", "b/2.jpg": "kept", "a/self.jpg": "filtered"}


def test_many_dangling_links_stop_the_run(src, listed):
    put_pictures(src, ["0.jpg"])
    for i in range(1, 13):
        (src / f"{i}.jpg").symlink_to("/nowhere/at/all.jpg")
    with pytest.raises(prep.PrepError, match="target is missing"):
        listed(src)
    assert len(listed(src, exclude=["1*.jpg"])) == 13


def test_any_name_reaches_the_shards(src, sharded):
    names = ["猫/é.jpg", "猫/line\nbreak.jpg", os.fsdecode(b"caf\xe9/\xff.jpg")]
    put_pictures(src, names)
    with pytest.raises(prep.PrepError, match=r"caf.xe9.*--encoding"):
        sharded(src)
    labelled = {
        path: json.loads(one["json"])["label"] for path, one in sharded(src, encoding="cp1252").items()
    }
    assert labelled == {"caf\\xe9/\\xff.jpg": "café", "猫/line\nbreak.jpg": "猫", "猫/é.jpg": "猫"}


def test_a_name_that_is_no_class_needs_no_encoding(src, listed):
    put_pictures(src, [os.fsdecode(b"a/\xe9/\xff.jpg"), "b/1.jpg"])
    assert labels(listed(src)) == {"a/\\xe9/\\xff.jpg": "a", "b/1.jpg": "b"}


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"include": "cat/*"}, {"cat/1.jpg": "cat", "cat/old/2.png": "cat"}),
        ({"include": "**/*.png"}, {"cat/old/2.png": "cat"}),
        ({"exclude": "old"}, {"cat/1.jpg": "cat", "dog/1.jpg": "dog"}),
        ({"include": "*.jpg", "exclude": "./dog/"}, {"cat/1.jpg": "cat"}),
    ],
)
def test_globs_filter_rows_and_keep_labels(src, listed, options, kept):
    rows = listed(put_pictures(src, ["cat/1.jpg", "cat/old/2.png", "dog/1.jpg"]), **options)
    assert {path: row["label"] for path, row in rows.items() if row["status"] == "kept"} == kept
    assert len(rows) == 3
    assert all("clude" in row["reason"] for row in rows.values() if row["status"] != "kept")


def test_splits_that_lie_elsewhere(tmp_path, src, listed):
    put_pictures(tmp_path, ["src/a/1.jpg", "src/b/1.jpg", "held/b/1.jpg", "src/final/1.jpg"])
    rows = listed(src, val=tmp_path / "held", test=src / "final")
    assert {path: (row["split"], row["label"]) for path, row in rows.items()} == {
        "a/1.jpg": ("train", "a"),
        "b/1.jpg": ("train", "b"),
        "val/b/1.jpg": ("val", "b"),
        "test/1.jpg": ("test", None),
    }


def test_a_second_val_split_is_refused(tmp_path, src, listed):
    put_pictures(tmp_path, ["src/train/1.jpg", "src/valid/1.jpg", "held/1.jpg"])
    with pytest.raises(prep.PrepError, match="val split already"):
        listed(src, val=tmp_path / "held")


@pytest.mark.parametrize(
    ("failures", "code", "fails"), [(2, errno.EIO, False), (9, errno.EIO, True), (1, errno.EACCES, True)]
)
def test_an_io_error_is_retried_if_it_may_pass(src, monkeypatch, failures, code, fails):
    put_pictures(src, ["1.jpg"])
    real, left = Folder.read, [failures]

    def flaky(*args):
        left[0] -= 1
        if left[0] >= 0:
            raise OSError(code, os.strerror(code))
        return real(*args)

    monkeypatch.setattr(Folder, "read", flaky)
    monkeypatch.setattr(stores, "_PAUSES", (0.001,) * 3)
    entry = loose_entry("1.jpg", str(src / "1.jpg"), os.stat(src / "1.jpg"))
    if fails:
        with pytest.raises(prep.PrepError, match=r"Cannot read .*1\.jpg"):
            entries.read_entry(entry)
    else:
        assert entries.read_entry(entry) == (src / "1.jpg").read_bytes()


def test_an_unreadable_file_fails_the_run_and_is_never_a_reject(src, listed):
    put_pictures(src, ["1.jpg"])
    (src / "2.jpg").symlink_to("/proc/self/mem")  # opens, and gives an I/O error
    if not (src / "2.jpg").exists():
        pytest.skip("needs Linux")
    with pytest.raises(prep.PrepError, match=r"Cannot read .*2\.jpg"):
        listed(src)


def test_a_dangling_link_to_a_class_is_named(src, listed):
    (put_pictures(src, ["cat/1.jpg", "dog/1.jpg"]) / "bird").symlink_to("/not/mounted")
    with pytest.raises(prep.PrepError, match="bird"):
        listed(src, max_rejects=0)


def test_globs_can_choose_among_trees(src, listed):
    put_pictures(src, [f"{tree}/{label}/1.jpg" for tree in ("colour", "grey") for label in "ab"])
    listed(src, include="colour")
    assert listed.summary.classes == ["a", "b"]


def test_a_source_may_be_all_val(src, listed):
    listed(put_pictures(src, ["val2017/1.jpg", "val2017/2.jpg"]))
    assert listed.summary.given_splits == {"val": 2}
