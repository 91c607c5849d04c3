import pytest

import prep
from tests.helpers import rows, tar_samples


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def listed(tmp_path):
    """Resize a source, and return its rows. The summary is left in `listed.summary`."""

    def run(source, **options):
        run.summary = prep.resize(source, tmp_path / "work", workers=1, **options)
        return rows(tmp_path / "work")

    return run


@pytest.fixture
def sharded(tmp_path, listed):
    """Resize and shard a source, keeping any splits that it has, and return its samples."""

    def run(source, **options):
        listed(source, **options)
        if listed.summary.given_splits:
            prep.split(tmp_path / "work", no_dedupe=True)
        prep.shard(tmp_path / "work", tmp_path / "out")
        return tar_samples(tmp_path / "out")

    return run
