"""A file that is replaced after it was listed must not lend its pixels to another's path and label."""

import os
import shutil
from contextlib import closing

import pytest

import prep
from prep.format import remote
from prep.options.resize import ResizeOptions
from prep.sources.entries import ReadAhead
from prep.sources.scan import scan
from prep.sources.stores.cells import entries
from prep.sources.stores.folder import Folder
from tests.helpers import put, put_pictures

NAMES = ["a/1.bmp", "b/2.bmp"]  # of one size, whatever they show


def read_all(found):
    listed = entries(found.rows["source"])
    with closing(ReadAhead(listed)) as reader:
        return [reader.read(entry) for entry in listed]


def export(tmp_path, kind, seed):
    """Write the source over the last one, keeping its dates."""
    folder = put_pictures(tmp_path / "src", NAMES, seed)
    made = folder if kind == "folder" else tmp_path / shutil.make_archive(tmp_path / "packed", kind, folder)
    for file in folder.rglob("*.bmp") if kind == "folder" else [made]:
        os.utime(file, (1e9, 1e9))
    return made


@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_a_replaced_file_or_archive_stops_the_reading(tmp_path, kind):
    found = scan(ResizeOptions(export(tmp_path, kind, 0), "work"), tmp_path / "spool")
    assert read_all(found) == [(tmp_path / "src" / name).read_bytes() for name in NAMES]
    export(tmp_path, kind, 10)
    with pytest.raises(prep.PrepError, match=r"(1\.bmp|packed\.\w+) has changed since it was listed"):
        read_all(found)


def test_a_compressed_tar_is_read_as_it_was_listed(tmp_path):
    found = scan(ResizeOptions(export(tmp_path, "gztar", 0), "work"), tmp_path / "spool")
    before = [(tmp_path / "src" / name).read_bytes() for name in NAMES]
    export(tmp_path, "gztar", 10)
    assert read_all(found) == before


@pytest.mark.parametrize("kind", ["folder", "tar", "zip"])
def test_a_replaced_object_stops_the_reading(tmp_path, s3, monkeypatch, kind):
    monkeypatch.setattr(remote, "_PAUSES", (0,))
    url = f"{s3.bucket()}/src"
    s3.fs.put(str(export(tmp_path, kind, 0)), url, recursive=kind == "folder")
    found = scan(ResizeOptions(url, "work"), tmp_path / "spool")
    assert len(read_all(found)) == 2
    made = export(tmp_path, kind, 10)
    s3.fs.put_file(*((str(made / NAMES[0]), f"{url}/{NAMES[0]}") if kind == "folder" else (str(made), url)))
    with pytest.raises(prep.PrepError, match="has changed since it was listed"):
        read_all(found)


def test_a_replaced_sidecar_stops_the_scan(tmp_path, src, monkeypatch):
    put(put_pictures(src, ["1.jpg"]) / "1.txt", "a cat")
    real = Folder.read
    monkeypatch.setattr(Folder, "read", lambda *args: put(src / "1.txt", "a dog") and real(*args))
    with pytest.raises(prep.PrepError, match=r"1\.txt has changed"):
        scan(ResizeOptions(src, "work"), tmp_path / "spool")
