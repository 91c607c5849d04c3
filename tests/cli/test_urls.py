"""Sources and datasets in object storage."""

import json
import shutil

import pytest

import prep
from prep.format import remote
from tests.helpers import command, digests, put, put_pictures, texture

NAMES = [f"{'aé'[i % 2]}/p{i // 2} [{i}].jpg" for i in range(12)]


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pictures(tmp_path / "src", NAMES)
    put(tmp_path / "src" / NAMES[0].replace(".jpg", ".txt"), "a caption")
    put(tmp_path / "src/a/empty.jpg", b"")
    put(tmp_path / "src/.hidden/x.jpg", texture(99))


def upload(s3, folder, url):
    for path in folder.rglob("*"):
        if path.is_file():
            s3.fs.pipe_file(f"{url}/{path.relative_to(folder)}", path.read_bytes())


def download(s3, url, folder):
    for name in s3.fs.find(url):
        put(folder / f"s3://{name}".removeprefix(f"{url}/"), s3.fs.cat_file(name))
    return digests(folder)


def succeeds(*arguments):
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_troubled_store_gives_the_bytes_of_a_local_run(tmp_path, s3):
    put(tmp_path / "src/labels.csv", "file,label\n" + "".join(f"{name},x{name[0]}\n" for name in NAMES))
    prep.run("src", "local", labels="src/labels.csv", shard_size="30KB")
    bucket = s3.bucket()
    upload(s3, tmp_path / "src", f"{bucket}/src")
    s3.faults, s3.every = ["delay", "short", "503", "cut", "short"], 4
    options = ["--work", "work", "--labels", f"{bucket}/src/labels.csv", "--shard-size", "30KB"]
    succeeds("run", f"{bucket}/src/", f"{bucket}/out", *options)
    assert s3.injected > 10
    s3.reset()
    assert download(s3, f"{bucket}/out", tmp_path / "fetched") == digests("local")
    assert prep.verify(f"{bucket}/out", workers=1).problems == []

    s3.fs.pipe_file(f"{bucket}/src/{NAMES[1]}", put(tmp_path / "new.jpg", texture(50)).read_bytes())
    s3.fs.pipe_file(f"{bucket}/out/NOTES.md", b"mine")
    s3.reset()
    assert succeeds("run", f"{bucket}/src", f"{bucket}/out", *options[:-1], "1MB")["resize"]["decoded"] == 1
    assert sum(request.method == "GET" and request.path.endswith(".jpg") for request in s3.requests) == 1
    names = download(s3, f"{bucket}/out", tmp_path / "updated")
    assert "NOTES.md" in names
    assert "train-000001.tar" not in names
    assert prep.verify("updated").problems == []


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives_and_exports_by_url(tmp_path, kind):
    archive = shutil.make_archive("packed", kind, "src")
    container = {"zip": "folder", "tar": "lmdb", "gztar": "tfrecord"}[kind]
    prep.run("src", "local", format=container)
    prep.run(f"file://{archive}", f"file://{tmp_path}/by-url", work="work", format=container, workers=1)
    assert digests("by-url") == digests("local")
    assert prep.verify(f"file://{tmp_path}/by-url", workers=1).problems == []


def test_errors_name_the_url(s3):
    bucket = s3.bucket()
    s3.fs.pipe_file(f"{bucket}/theirs/thesis.tex", b"years of work")
    with pytest.raises(prep.PrepError, match=f"{bucket}/nothing does not exist"):
        prep.resize(f"{bucket}/nothing", "work")
    with pytest.raises(prep.PrepError, match=f"{bucket}/theirs holds files"):
        prep.run("src", f"{bucket}/theirs", work="work")
    with pytest.raises(prep.UsageError, match="--work"):
        prep.run("src", f"{bucket}/out")
    with pytest.raises(prep.UsageError, match="workspace must be a folder"):
        prep.resize("src", f"{bucket}/work")
    with pytest.raises(prep.PrepError, match="no URL that fsspec knows"):
        prep.resize("nosuchscheme://x", "work")


def test_retries_are_bounded_and_a_short_read_is_never_data(s3, monkeypatch):
    url = f"{s3.bucket()}/object"
    s3.fs.pipe_file(url, bytes(1000))
    monkeypatch.setattr(remote, "_PAUSES", (0.001, 0.001))
    s3.faults, s3.every = ["short"], 1
    with pytest.raises(OSError, match=f"got 50 of 100 bytes.*{url}"):
        remote.read_range(url, 10, 100)
    assert s3.injected == 3
    assert remote.read_range(url, 10, 0) == b""
