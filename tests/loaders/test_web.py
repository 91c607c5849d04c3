"""Datasets and streams on a web server, whose URLs hold secrets."""

import json
import logging
import shutil
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from loaders import ShardDataset, ShardError
from loaders.cli import main
from tests.loaders.support import indices, loader

SECRET = "MADEUP"
LOGIN, QUERY = f"http://me:{SECRET}@{{}}", f"http://{{}}?signature={SECRET}"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(params=[LOGIN, QUERY], ids=["login", "query"])
def url_of(request, root, tmp_path):
    shutil.copytree(root, tmp_path / "data")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield lambda path: request.param.format(f"127.0.0.1:{server.server_port}/{path}")
        server.shutdown()


def failure(action):
    with pytest.raises((ShardError, ValueError, IndexError)) as raised:
        action()
    return "".join(traceback.format_exception(raised.value, limit=0))


def test_a_datasets_secrets_are_neither_shown_nor_stored(url_of, tmp_path, caplog, capsys):
    caplog.set_level(logging.INFO, "loaders")
    dataset = ShardDataset(url_of("data/train"), fields=("image", "index"), cache_dir=tmp_path / "cache")
    batches, bare = loader(dataset), ShardDataset(url_of("data"))
    assert sorted(indices(batches)) == list(range(61))
    loader(bare, sampling="balanced")
    with pytest.raises(SystemExit):
        main(["bench", url_of("data"), "--split", "none"])
    (tmp_path / "data/train-000001.tar").unlink()
    shown = [
        repr(batches),
        json.dumps(batches.state_dict()),
        failure(lambda: bare[61]),
        failure(lambda: list(loader(bare))),
        failure(lambda: ShardDataset(url_of("data"))),
        failure(lambda: ShardDataset(url_of("nowhere"))),
        failure(lambda: ShardDataset(url_of("data"), "val", fold=1)),
        failure(lambda: ShardDataset(url_of("data/val"), "train")),
        failure(lambda: ShardDataset(url_of("data/val"), fields=("mask",))),
        *capsys.readouterr(),
        *map(str, (tmp_path / "cache").rglob("*")),
    ]
    assert SECRET not in "".join(shown) + caplog.text


@pytest.mark.parametrize("most_skipped", [0, 1 << 30], ids=["in one request", "in ranges"])
def test_a_streams_secrets_are_not_shown(url_of, monkeypatch, most_skipped):
    monkeypatch.setattr("prep.format.web.MOST_SKIPPED", most_skipped)
    url = url_of("data/train-{000000..000003}.tar")
    batches = loader(ShardDataset(url))
    assert len(indices(batches)) == 61
    loader(ShardDataset(url.replace(SECRET, "RENEWED"))).load_state_dict(batches.state_dict())
    assert SECRET not in repr(batches) + failure(lambda: list(ShardDataset(url_of("none.tar"))))
