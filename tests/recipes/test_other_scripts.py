"""The recipes for self-supervision, diffusion, mixed datasets and Albumentations, on the CPU."""

import csv
import re

import pytest
import torch
import torchvision

from tests.helpers import texture
from tests.loaders.support import sample, write
from tests.recipes.support import recipe, run_script, tiny_model


@pytest.fixture
def train(monkeypatch, capsys):
    """Runs a recipe, and gives what it printed and each epoch's loss."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torchvision.models, "get_model", tiny_model)

    def run(script, *arguments):
        torch.manual_seed(0)
        run_script(script, *arguments, "--size", 32, "--workers", 0, "--batch-size", 8, "--epochs", 6)
        printed = capsys.readouterr().out
        losses = list(map(float, re.findall(r"loss (\S+)", printed)))
        assert len(losses) == 6
        return printed, losses

    return run


def test_simclr_learns_from_fused_views(train, data):
    printed, losses = train(recipe("train_simclr.py"), data)
    assert "2 views: fused" in printed
    assert "as given" not in printed
    assert losses[-1] < losses[0]


def test_the_denoiser_learns_from_batches_of_several_shapes(train, tmp_path):
    write(tmp_path, [sample(n, image=texture(n, *[(40, 40), (60, 30), (30, 60)][n % 3])) for n in range(20)])
    printed, losses = train(recipe("train_diffusion.py"), tmp_path, "--step", 8)
    assert "over 3 shapes" in printed
    assert losses[-1] < losses[0]


def test_a_mix_trains_on_the_united_classes_and_predicts_back_to_paths(train, data, tmp_path):
    samples = [sample(n, image=texture(n, 8 + 8 * n, 40), labels=[n % 2]) for n in range(6)]
    extra = write(tmp_path / "extra", samples, classes=("c", "d"))
    printed, _ = train(
        recipe("train_mixed.py"), data, "--extra", extra, "--predictions", tmp_path / "val.csv"
    )
    assert "over 4 classes" in printed
    rows = list(csv.DictReader((tmp_path / "val.csv").read_text().splitlines()))
    assert [row["path"] for row in rows] == [f"folder/{100 + number}.jpg" for number in range(11)]
    assert {row["predicted"] for row in rows} <= set("abcd")


def test_albumentations_repeats_with_the_seed(train, data):
    first, second = (train(recipe("train_albumentations.py"), data)[1] for _ in range(2))
    assert first == second
    assert first[-1] < first[0]
