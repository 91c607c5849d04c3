"""What the command loads: imports are most of the cost of a small run."""

import os

from tests.helpers import command, put_pictures


def loaded(*args, cwd):
    """The modules that the command and its workers import."""
    done = command(*args, cwd=cwd, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0, done.stderr
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines() if "|" in line}


def test_commands_load_only_what_they_use(tmp_path):
    put_pictures(tmp_path / "src", [f"{i % 2}/{i}.jpg" for i in range(20)])
    never = {"pandas.core", "sklearn", "torch", "fsspec", "scipy.cluster"}
    tables = {"prep.tables", "prep.sources.annotations.tables"}

    assert not loaded("run", "--help", cwd=tmp_path) & {"numpy", "pyarrow", *never, *tables}
    resize = loaded("resize", "src", "work", cwd=tmp_path)
    assert {"numpy", "pyarrow", "simplejpeg"} <= resize
    assert not resize & {"cv2", "scipy", *never, *tables}
    assert not loaded("shard", "work", "out", cwd=tmp_path) & {"cv2", "scipy", "PIL", *never, *tables}
    assert not loaded("run", "src", "other", cwd=tmp_path) & never
