from pathlib import Path

import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder. A run writes no report there, as that would take most of the time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("prep.commands.run.leave_report", lambda *_: None)
    return Path()
