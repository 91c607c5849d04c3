"""The `s3` fixture: moto's S3 server on loopback, which counts requests and misbehaves on demand."""

import itertools
import logging
import os
import threading
import time
from typing import NamedTuple

import pytest


class Request(NamedTuple):
    method: str
    path: str
    sent: int
    """Bytes in the answer."""


class Server:
    """Every `every`-th request gets the next of the `faults`: "delay", "503", "short" or "cut"."""

    def __init__(self, app):
        self._app, self._lock, self._buckets = app, threading.Lock(), itertools.count()
        self.reset()

    def reset(self):
        self.requests, self.faults, self.every, self.injected, self._seen = [], [], 3, 0, 0

    def bucket(self):
        import fsspec

        name = f"bucket{next(self._buckets)}"
        self.fs = fsspec.filesystem("s3", use_listings_cache=False)
        self.fs.mkdir(name)
        return f"s3://{name}"

    def __call__(self, environ, start_response):
        from werkzeug.wrappers import Request as Incoming
        from werkzeug.wrappers import Response

        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        with self._lock:
            self._seen += 1
            fault = None
            if self.faults and self._seen % self.every == 0:
                fault = self.faults[self._seen // self.every % len(self.faults)]
            if fault in ("short", "cut") and "HTTP_RANGE" not in environ:
                fault = None
            self.injected += fault is not None
        if fault == "delay":
            time.sleep(0.05)
        if fault == "503":
            Incoming(environ).get_data()
            return Response("<Error><Code>SlowDown</Code></Error>", 503)(environ, start_response)
        with self._lock:  # moto is not safe for threads
            answer = Response.from_app(self._app, environ, buffered=True)
        body = answer.get_data()
        if fault in ("short", "cut"):  # half the body, with an honest length or the whole one
            answer.set_data(body[: len(body) // 2])
            answer.headers["Content-Length"] = len(body) // 2 if fault == "short" else len(body)
        self.requests.append(Request(method, path, len(answer.get_data())))
        return answer(environ, start_response)


@pytest.fixture(scope="session")
def s3_server():
    if not os.environ.get("LOOPBACK_ONLY"):
        pytest.skip("the AWS libraries run only where there is no network: use tests/offline")
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server(DomainDispatcherApplication(create_backend_app))
    http = make_server("127.0.0.1", 0, server, threaded=True)
    threading.Thread(target=http.serve_forever, daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{http.port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",  # so that our own retries are what is tested
        }.items():
            patch.setenv(name, value)
        yield server
    http.shutdown()


@pytest.fixture
def s3(s3_server):
    s3_server.reset()
    yield s3_server
    s3_server.reset()
