"""The recipes that give batches of objects straight to torchvision's detectors."""

import math
import re

import pytest
import torch

from tests.loaders.objects import write_objects
from tests.recipes.support import recipe, run_script


@pytest.mark.parametrize(
    ("script", "arguments"),
    [(recipe("train_detector.py"), ()), (recipe("train_segmenter.py"), ("--regions", 4))],
)
def test_a_detector_takes_the_batches_and_its_loss_falls(script, arguments, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    torch.manual_seed(0)
    run_script(
        script, write_objects(tmp_path, count=3), "--size", 64, "--workers", 0, "--epochs", 4, *arguments
    )
    losses = list(map(float, re.findall(r"loss (\S+)", capsys.readouterr().out)))
    assert len(losses) == 4
    assert 0 < min(losses[1:]) < losses[0] < math.inf
