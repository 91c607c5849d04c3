"""What holds for all containers: any store, any number of workers, no work done twice, and old workspaces."""

import errno
import functools
import http.server
import importlib.util
import os
import shutil
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

import prep
from prep.sources import containers, surveyor, surveys
from prep.sources.entries import ReadAhead, Undecoded
from prep.sources.scan import ResizeOptions, scan
from prep.sources.stores import seekable
from prep.sources.stores.cells import entries
from prep.stages.resize import plan, stage
from prep.workspace import Workspace
from tests.containers.support import grey, moving, pixels, reasons, resized, shard, stack, video
from tests.containers.support import scan as dicom
from tests.helpers import command, put, rows, texture

WINDOW = {"WindowCenter": 2000, "WindowWidth": 4000}
FILES = {
    "clip.mp4": video(moving(0, 35)),
    "cine.dcm": dicom(np.stack([grey(seed) for seed in range(1, 5)]), **WINDOW),
    "IM1": dicom(grey(5), **WINDOW),
    "pages.tif": stack([np.asarray(texture(seed)) for seed in range(6, 10)]),
    "rows.parquet": shard([texture(seed) for seed in range(10, 17)]),
}
COUNT = 4 + 4 + 1 + 4 + 7


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    for name, data in FILES.items():
        put(folder / "src" / name, data)
    assert resized(folder / "src", folder / "work")[0].kept == COUNT
    return pixels(folder / "work")


@pytest.fixture
def source(src):
    for name, data in FILES.items():
        put(src / name, data)
    return src


def same(found, expected):
    return found.keys() == expected.keys() and all(np.array_equal(found[p], expected[p]) for p in found)


def small_parts(monkeypatch):
    monkeypatch.setattr(plan, "_MOST_COST", 1)


@pytest.mark.parametrize("packing", ["zip", "tar", "gztar"])
def test_archives_give_the_same_pictures(tmp_path, source, work, expected, packing):
    resized(shutil.make_archive(tmp_path / "packed", packing, source), work)
    assert same(pixels(work), expected)


def test_object_storage_gives_the_same_pictures(source, work, expected, s3):
    bucket = s3.bucket()
    s3.fs.put(str(source), f"{bucket}/src", recursive=True)
    done = command("resize", f"{bucket}/src", work, "--size", 0, "--encode", "png", "--workers", 1)
    assert done.returncode == 0, done.stderr
    assert same(pixels(work), expected)


def test_one_file_is_a_source_on_disk_and_on_the_web(source, work, expected):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=source)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for number, root in enumerate([source, f"http://127.0.0.1:{server.server_port}"]):
            found = {}
            for name in FILES:
                resized(f"{root}/{name}", work / f"{number}{name}")
                found |= pixels(work / f"{number}{name}")
            assert same(found, expected)
        server.shutdown()


def test_workers_share_a_file_but_never_a_video_or_a_row_group(source, work, expected, monkeypatch):
    small_parts(monkeypatch)
    for task in range(2):
        prep.resize(source, work, size=0, encode="png", workers=1, task=f"{task}/2")
    assert resized(source, work, commit_only=True)[0].decoded == 0
    assert same(pixels(work), expected)
    workspace, parts = Workspace.open(work), {name: set() for name in FILES}
    for row in workspace.table(workspace.resized()).to_pylist():
        parts[row["path"].partition("#")[0]].add(row["part"])
    assert list(map(len, parts.values())) == [1, 4, 1, 4, 3]


def test_a_run_that_was_stopped_goes_on_where_it_was(source, work, expected, monkeypatch):
    small_parts(monkeypatch)
    written, write = [], stage.write_receipt

    def stop_at_the_eighth(workspace, name, own, *more):
        if len(written) == 7:
            raise KeyboardInterrupt
        write(workspace, name, own, *more)
        written.append(len(own))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(stage, "write_receipt", stop_at_the_eighth)
        resized(source, work)
    monkeypatch.setattr(surveys, "survey_batch", None)
    assert resized(source, work)[0].decoded == COUNT - sum(written)
    assert same(pixels(work), expected)


def test_only_new_content_is_decoded(source, work):
    resized(source, work)
    for file in source.iterdir():
        os.utime(file)
    (source / "more").mkdir()
    (source / "clip.mp4").rename(source / "more/clip.mp4")
    (work / "cache/surveys.txt").write_text((work / "cache/surveys.txt").read_text()[:-9])
    assert resized(source, work, layout="**/*")[0].decoded == 0
    put(source / "more/clip.mp4", video(moving(1, 35)))
    assert resized(source, work)[0].decoded == 4


def test_a_read_that_fails_stops_the_run_and_is_no_reject(tmp_path, source, monkeypatch):
    def fail(*_):
        raise OSError(errno.EACCES, "Permission denied")

    listed = entries(scan(ResizeOptions(source, "work", workers=1), tmp_path).rows["source"])
    monkeypatch.setattr(seekable.os, "pread", fail)
    for entry in (entry for entry in listed if entry.path.endswith("#000000")):
        with pytest.raises(prep.PrepError, match="Permission denied"):  # noqa: PT012
            picture = ReadAhead([]).picture(entry)
            assert isinstance(picture, Undecoded)
            picture([], 10**6)
        with pytest.raises(prep.PrepError, match="Permission denied"):
            surveyor._survey(file := entry.holder._replace(container="video"), surveyor._opened(file), 1)


def test_a_video_that_crashes_the_decoder_costs_only_its_own_rest(tmp_path, source, work):
    crashing = "\n".join([
        "import ctypes, prep.images.decode.video as video",
        "def open(self, time, *more, real=video.Player.open):",
        "    if time > 15000:",
        "        print('crash', file=__import__('sys').stderr, flush=True)",
        "        ctypes.string_at(0)",
        "    return real(self, time, *more)",
        "video.Player.open = open",
        "video.is_cut = lambda file: file.peek(5).startswith(b'crash') and ctypes.string_at(0)",
    ])  # fmt: skip
    put(source / "header.mp4", "crash")
    site = put(tmp_path / "site/sitecustomize.py", crashing).parent
    path = os.pathsep.join([str(site), str(Path(prep.__file__).parent.parent)])
    done = command("resize", source, work, "--workers", 1, env={**os.environ, "PYTHONPATH": path})
    assert list(reasons(rows(work))) == ["clip.mp4#000020", "clip.mp4#000030", "header.mp4"]
    assert (
        done.stderr.splitlines().count("crash") == 2
    )  # the worker, and then the child that showed the cause


def test_without_an_extra_the_run_stops_and_names_it(source, work, monkeypatch):
    monkeypatch.setattr(containers, "find_spec", lambda name: None)
    with pytest.raises(
        prep.PrepError, match=r"3 DICOM and video files.*pip install 'shardprep\[dicom,video\]'"
    ):
        resized(source, work)
    assert resized(source, work, exclude=["*.mp4", "*.dcm", "IM1"])[0].kept == 11
    assert all(
        importlib.util.find_spec(name) for one in containers.CONTAINERS.values() for name in one.libraries
    )


def test_the_dry_run_tries_each_kind_and_changes_nothing(tmp_path, source, work):
    summary = prep.run(source, tmp_path / "out", work=work, dry_run=True, workers=1)
    assert (summary.found.images, summary.sample.files, summary.sample.rejects) == (COUNT, COUNT, {})
    assert sorted(summary.groups.by) == ["patient", "stack", "video"]
    assert not work.exists()


def test_pictures_in_containers_are_matched_against(tmp_path, source, work):
    for seed in (7, 11, 99):
        put(tmp_path / f"ours/{seed}.png", texture(seed))
    resized(tmp_path / "ours", work)
    prep.dedupe(work, against=source, workers=1)
    assert [row["status"] == "kept" for row in rows(work).values()] == [False, False, True]


def test_a_workspace_of_0_2_0_goes_on_without_containers(tmp_path, monkeypatch, caplog):
    with tarfile.open(Path(__file__).parent.parent / "released/0.2.0.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "captions")
    before, folder = rows("work"), min(path for path in Path("src").iterdir() if path.is_dir())
    for name, data in FILES.items():
        put(folder / name, data)
    for _ in range(2):
        prep.resize("src", "work", workers=1)
        added = {path: row["reason"] for path, row in rows("work").items() if path not in before}
        assert added == {f"{folder.name}/pages.tif": "only the first page of the TIFF was read"}
    assert "Not read: 2 DICOM files" in caplog.text
    assert prep.resize("src", "work", workers=1, fps=1).decoded == 4
