"""Sources, tables and datasets on a web server, and stores whose backends have quirks."""

import base64
import http.server
import logging
import shutil
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import prep
from prep.format import ShardError, SplitReader, remote, web
from tests.helpers import put, put_pictures

NAMES = [f"{'ab'[i % 2]}/{i}.jpg" for i in range(10)]
SIGNATURE = "?sig=MADEUP%2F%3D"


class Handler(http.server.SimpleHTTPRequestHandler):
    """Lists no folder. `server.statuses` come first; `server.locked` wants a login or a signed GET."""

    def log_message(self, *_):
        pass

    def list_directory(self, _):
        self.send_error(403)

    def send_head(self):
        self.server.requests.append((self.command, self.path))
        logged_in = self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:MADEUP').decode()}"
        signed = self.command == "GET" and self.path.endswith(SIGNATURE)
        if self.server.statuses or (self.server.locked and not logged_in and not signed):
            return self.send_error(self.server.statuses.pop() if self.server.statuses else 403)
        if not (self.server.ranges and self.headers["Range"]):
            return super().send_head()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        with open(self.translate_path(self.path), "rb") as file:
            part = file.read()[first : last + 1]
        self.send_response(206)
        self.send_header("Content-Length", str(len(part)))
        self.end_headers()
        self.wfile.write(part)
        return None


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0, 0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.requests, server.statuses, server.locked, server.ranges = [], [], False, False
        server.host = f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may hang up once it has its range
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_is_fetched_once_and_decoded_once(tmp_path, src, server, listed, kind):
    name = shutil.make_archive(tmp_path / "my photos", kind, put_pictures(src, NAMES)).rpartition("/")[2]
    server.statuses = [503] * 3
    rows = listed(f"http://{server.host}/{name}")
    assert {path: (row["label"], row["status"]) for path, row in rows.items()} == {
        path: (path[0], "kept") for path in NAMES
    }
    assert [method for method, _ in server.requests[3:]].count("GET") <= 2
    listed(f"http://{server.host}/{name}")
    assert listed.summary.decoded == 0


@pytest.mark.parametrize("form", ["http://me:MADEUP@{}/{}", "http://{}/{}" + SIGNATURE])
def test_secrets_open_the_files_and_are_never_shown_or_stored(tmp_path, src, server, listed, caplog, form):
    caplog.set_level(logging.INFO, "prep")
    server.locked, url = True, partial(form.format, server.host)
    shutil.make_archive(tmp_path / "a", "gztar", put_pictures(src, NAMES))
    put(tmp_path / "t.csv", "file,label\n" + "".join(f"{name},x{name[0]}\n" for name in NAMES))
    shown = []
    for source, table in (("no.zip", "t.csv"), ("a.tar.gz", "no.csv"), ("t.csv", "t.csv")):
        with pytest.raises(prep.PrepError, match=server.host) as caught:
            listed(url(source), labels=url(table))
        shown += traceback.format_exception(caught.value.with_traceback(None))
    assert {row["label"] for row in listed(url("a.tar.gz"), labels=url("t.csv")).values()} == {"xa", "xb"}
    stored = [f"{path} {path.is_file() and path.read_bytes()}" for path in (tmp_path / "work").rglob("*")]
    assert "MADEUP" not in "".join([*shown, *stored, caplog.text])


@pytest.mark.parametrize(
    ("status", "error", "attempts"),
    [(404, FileNotFoundError, 1), (403, PermissionError, 1), (503, OSError, 4)],
)
def test_only_what_may_pass_is_tried_again(server, status, error, attempts):
    server.statuses = [status] * 20
    with pytest.raises(error) as caught:
        remote.size(f"http://{server.host}/x")
    assert isinstance(caught.value, FileNotFoundError) == (status == 404)
    assert server.requests.count(("GET", "/x")) == attempts


@pytest.mark.parametrize("ranges", [True, False])
def test_a_dataset_needs_no_listing(tmp_path, src, server, listed, ranges):
    prep.run(put_pictures(src, NAMES), tmp_path / "out", workers=1)
    server.ranges, url = ranges, f"http://{server.host}/out"
    near, far = SplitReader(tmp_path / "out", "train"), SplitReader(url, "train")
    assert [far.read(i) for i in range(len(far))] == [near.read(i) for i in range(len(near))]
    assert prep.verify(url, workers=1).problems == []
    assert sorted(listed(url)) == sorted(NAMES)
    (tmp_path / "out/train-000000.tar").unlink()
    with pytest.raises(ShardError, match=r"train-000000\.tar is missing"):
        SplitReader(url, "train")


def test_a_large_file_is_not_fetched_again_for_each_range(tmp_path, server, monkeypatch):
    monkeypatch.setattr(web, "MOST_SKIPPED", 10)
    put(tmp_path / "x", bytes(100))
    with pytest.raises(OSError, match="does not serve ranges"):
        remote.read_range(f"http://{server.host}/x", 50, 10)


class Quirky(MemoryFileSystem):
    """A synchronous backend, each of whose instances belongs to the thread that made it."""

    protocol = "quirky"
    failures = ()

    def __init__(self, **options):
        super().__init__(**options)
        self.thread = threading.get_ident()

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("quirky://"))

    def ls(self, path, **options):
        if path.endswith("/b") and self.failures:
            raise self.failures.pop()
        return super().ls(path, **options)

    def cat_file(self, path, start=None, end=None, **options):
        assert (self.thread, options) == (threading.get_ident(), {"cache_type": "none"})
        return super().cat_file(path, start, end)


@pytest.fixture
def quirky(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_PAUSES", (0, 0))
    fsspec.register_implementation("quirky", Quirky, clobber=True)
    for name in NAMES:
        Quirky().pipe_file(f"/{tmp_path.name}/{name}", name.encode())
    return f"quirky://{tmp_path.name}"


def test_a_folder_that_fails_to_list_is_tried_again_and_never_dropped(quirky, monkeypatch):
    monkeypatch.setattr(Quirky, "failures", [TimeoutError()] * 2)
    assert sorted(found.name for found in remote.find(quirky)) == sorted(NAMES)
    monkeypatch.setattr(Quirky, "failures", [TimeoutError()] * 3)
    with pytest.raises(OSError, match="TimeoutError"):
        list(remote.find(quirky))
    monkeypatch.setattr(Quirky, "failures", [OSError("Forbidden: bucket/b")])  # as gcsfs says 403
    with pytest.raises(PermissionError):
        list(remote.find(quirky))


def test_threads_share_no_synchronous_backend(quirky):
    remote.size(f"{quirky}/{NAMES[0]}")
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(lambda name: remote.read(f"{quirky}/{name}").decode(), NAMES))
    assert read == NAMES
