import pytest


@pytest.fixture
def src(tmp_path):
    return tmp_path / "src"


@pytest.fixture
def work(tmp_path):
    return tmp_path / "work"
