"""The recipes for one device, which here is the CPU."""

import math
import re

import pytest
import torch
import torchvision
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform
from tests.recipes.support import recipe, run_script

SMALL = ("--size", 32, "--workers", 0)


def plain_model(_name, num_classes):
    """No batch norm or dropout, so that a sample's gradient does not depend on its batch."""
    return nn.Sequential(nn.AvgPool2d(8), nn.Flatten(), nn.Linear(48, num_classes))


@pytest.fixture
def train(data, tmp_path, monkeypatch):
    """Runs the recipe, and gives each update's learning rate and gradient, and the model's output types."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def run(*arguments):
        rates, gradients, types = [], [], set()

        def get_model(name, num_classes):
            model = plain_model(name, num_classes)
            model.register_forward_hook(lambda _model, _images, scores: types.add(scores.dtype))
            return model

        def record(optimizer, *_):
            (group,) = optimizer.param_groups
            rates.append(group["lr"])
            gradients.append(group["params"][0].grad.clone())

        monkeypatch.setattr(torchvision.models, "get_model", get_model)
        with register_optimizer_step_pre_hook(record):
            run_script(recipe("train_single_gpu.py"), data, *SMALL, *arguments)
        return rates, gradients, types

    return run


@pytest.mark.parametrize(("batch_size", "accumulate"), [(24, 1), (8, 3), (12, 2), (1, 24), (5, 4), (40, 9)])
def test_each_update_follows_the_mean_gradient_of_its_samples(data, train, batch_size, accumulate):
    _, gradients, _ = train("--batch-size", batch_size, "--accumulate", accumulate, "--lr", 0, "--epochs", 2)
    torch.manual_seed(0)
    model = plain_model("", 3)
    whole = ShardLoader(
        ShardDataset(data, "train", TrainTransform(32)), batch_size * accumulate, num_workers=0, seed=0
    )
    expected = [
        torch.autograd.grad(nn.functional.cross_entropy(model(images), labels), model[-1].weight)[0]
        for _ in range(2)
        for images, labels in whole
    ]
    torch.testing.assert_close(gradients, expected)


@pytest.mark.parametrize(("batch_size", "accumulate"), [(2, 1), (2, 3), (6, 1)])
def test_the_rate_warms_up_to_one_in_proportion_to_the_update_and_decays(train, batch_size, accumulate):
    rates, _, _ = train("--batch-size", batch_size, "--accumulate", accumulate, "--lr", 0.256, "--epochs", 3)
    full = batch_size * accumulate / 1000
    assert max(rates) == pytest.approx(full, rel=0.02)
    assert rates[0] <= full / 2
    assert 0 < rates[-1] < full / 100


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_mixed_precision_computes_in_half_and_gets_the_gradients_of_full(train, precision, dtype):
    arguments = ("--batch-size", 8, "--accumulate", 3, "--epochs", 1)
    _, expected, default_types = train(*arguments)
    _, gradients, types = train(*arguments, "--precision", precision)
    assert (default_types, types) == ({torch.float32}, {dtype})
    torch.testing.assert_close(gradients, expected, atol=0.01, rtol=0)


def test_a_real_model_is_saved_with_the_accuracy_that_was_printed(data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    weights = tmp_path / "new/model.pt"
    arguments = ("--model", "squeezenet1_1", "--batch-size", 16, "--epochs", 2, "--weights", weights)
    run_script(recipe("train_single_gpu.py"), data, *SMALL, *arguments)
    model = torchvision.models.squeezenet1_1(num_classes=3).eval()
    model.load_state_dict(torch.load(weights))
    ((images, labels),) = ShardLoader(ShardDataset(data, "val", EvalTransform(32)), 11, num_workers=0)
    right = (model(images).argmax(1) == labels).sum()
    printed = capsys.readouterr().out
    assert re.search(rf"epoch 1: loss \d\.\d+, {right} of 11 right", printed)
    assert printed.count("images/s") == 2


def test_a_last_batch_of_one_sample_gets_through_batch_norm(data, capsys, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    model = nn.Sequential(plain_model("", 3), nn.BatchNorm1d(3))
    monkeypatch.setattr(torchvision.models, "get_model", lambda *_, **__: model)
    run_script(recipe("train_single_gpu.py"), data, *SMALL, "--batch-size", 30, "--epochs", 2)
    assert model[1].num_batches_tracked == 4
    assert "epoch 1: loss" in capsys.readouterr().out


def test_the_kornia_recipe_trains(data, capsys):
    arguments = ("--model", "squeezenet1_1", "--size", 32, "--workers", 1, "--batch-size", 16, "--epochs", 1)
    run_script(recipe("train_kornia.py"), data, *arguments)
    loss = float(capsys.readouterr().out.removeprefix("epoch 0: loss "))
    assert math.isfinite(loss)
    assert loss > 0
