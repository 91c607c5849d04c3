"""The distributed recipes, with real ranks under torchrun."""

import json
import re
import runpy
import shutil
from argparse import Namespace
from pathlib import Path

import pytest
import torch

from loaders import EvalTransform, ShardDataset, TrainTransform
from tests.loaders.support import loader
from tests.recipes.support import recipe, tiny_model
from tests.recipes.watched import fingerprints
from tests.torchrun import torchrun


def run_ranks(script, ranks, folder, *arguments):
    """What the recipe printed, and its train images step by step and rank by rank."""
    folder.mkdir()
    watched = Path(__file__).with_name("watched.py")
    done = torchrun(ranks, watched, folder, script, *arguments, "--size", 32, "--workers", 1)
    logs = [(folder / f"{rank}.jsonl").read_text().splitlines() for rank in range(ranks)]
    steps = zip(*logs, strict=True)
    return done.stdout, [image for step in steps for batch in step for image in json.loads(batch)]


@pytest.fixture(scope="module")
def two_epochs(data):
    alone = loader(ShardDataset(data, transform=TrainTransform(32)))
    return [image for _ in range(2) for images, _ in alone for image in fingerprints(images)]


def run_ddp(data, ranks, folder, *arguments):
    checkpoint = folder / "checkpoints/run.pt"
    script = recipe("train_ddp.py")
    return *run_ranks(script, ranks, folder / "log", data, "--checkpoint", checkpoint, *arguments), checkpoint


@pytest.fixture(scope="module")
def stopped(data, tmp_path_factory):
    """The images and the checkpoint of two ranks that took four of an epoch's six steps."""
    return run_ddp(data, 2, tmp_path_factory.mktemp("stopped"), "--batch-size", 12, "--max-steps", 4)[1:]


def assert_validated_as_by_one_process(printed, data, checkpoint):
    model = tiny_model("", 3).eval()
    model.load_state_dict(torch.load(checkpoint)["model"])
    ((images, labels),) = loader(ShardDataset(data, "val", EvalTransform(32)), 11)
    scores = model(images)
    right, loss = re.findall(r"(\d+) of 11 right, loss (\S+)", printed)[-1]
    assert int(right) == (scores.argmax(1) == labels).sum()
    assert float(loss) == pytest.approx(torch.nn.functional.cross_entropy(scores, labels).item(), abs=1e-5)


def test_ddp_resumes_to_the_weights_of_a_run_that_never_stopped(data, tmp_path, tmp_path_factory, stopped):
    shutil.copytree(stopped[1].parent, tmp_path / "checkpoints")
    *_, resumed = run_ddp(data, 2, tmp_path, "--batch-size", 12, "--epochs", 1)
    # This one is stopped on the epoch's last step, which must not cost it the validation.
    printed, _, whole = run_ddp(
        data, 2, tmp_path_factory.mktemp("whole"), "--batch-size", 12, "--max-steps", 6
    )
    torch.testing.assert_close(torch.load(resumed)["model"], torch.load(whole)["model"], atol=0, rtol=0)
    assert_validated_as_by_one_process(printed, data, whole)
    assert printed.count("images/s") == 1


def test_ddp_resumes_on_three_ranks_with_the_next_sample(data, tmp_path, stopped, two_epochs):
    before, checkpoint = stopped
    shutil.copytree(checkpoint.parent, tmp_path / "checkpoints")
    # One sample a rank, so that each epoch ends with zero rows on two of them.
    printed, after, checkpoint = run_ddp(data, 3, tmp_path, "--batch-size", 3, "--epochs", 2)
    assert len(before) == 48
    assert before + after == two_epochs
    assert printed.count("of 11 right") == 2
    assert_validated_as_by_one_process(printed, data, checkpoint)


def test_ddp_refuses_a_batch_that_the_ranks_cannot_share(monkeypatch):
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 3)
    with pytest.raises(SystemExit, match="256 cannot be shared by 3 ranks"):
        runpy.run_path(str(recipe("train_ddp.py")))["train"](Namespace(batch_size=256), "cpu")


def test_accelerate_neither_splits_twice_nor_loses_any(data, tmp_path, two_epochs):
    script = recipe("train_accelerate.py")
    arguments = (data, "--checkpoint", tmp_path / "run", "--batch-size", 6)
    printed, first = run_ranks(script, 2, tmp_path / "a", *arguments, "--epochs", 1)
    _, second = run_ranks(script, 1, tmp_path / "b", *arguments, "--epochs", 2)
    assert "over 61 samples" in printed
    assert first + second == two_epochs


def test_lightning_splits_the_data_once_among_two_ranks(data, tmp_path, two_epochs):
    arguments = (data, "--checkpoints", tmp_path / "run", "--devices", 2, "--batch-size", 6, "--epochs", 2)
    printed, images = run_ranks(recipe("train_lightning.py"), 2, tmp_path / "log", *arguments)
    assert images == two_epochs
    assert "epoch 1: " in printed
    assert "of 11 right" in printed


def test_a_hugging_face_trainer_that_would_skip_samples_is_not_resumed(monkeypatch, capsys):
    monkeypatch.delattr("transformers.Trainer.get_resumed_dataloader", raising=False)
    monkeypatch.setattr("sys.argv", ["", "data", "--model=any", "--output=run", "--resume=run/checkpoint-4"])
    with pytest.raises(SystemExit):
        runpy.run_path(str(recipe("train_hugging_face.py")), run_name="__main__")
    assert "would skip samples" in capsys.readouterr().err


def test_the_hugging_face_trainer_resumes_on_one_process_what_two_began(data, tmp_path):
    from transformers import Trainer, ViTConfig, ViTModel

    if not hasattr(Trainer, "get_resumed_dataloader"):
        pytest.skip("the recipe refuses to resume with this release of transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    ViTModel(ViTConfig(image_size=32, **sizes)).save_pretrained(tmp_path / "model")
    script, run = recipe("train_hugging_face.py"), tmp_path / "run"
    arguments = (data, "--model", tmp_path / "model", "--output", run, "--epochs", 2, "--batch-size", 12)
    printed, whole = run_ranks(script, 2, tmp_path / "a", *arguments, "--save-steps", 4)
    _, rest = run_ranks(script, 1, tmp_path / "b", *arguments, "--resume", run / "checkpoint-4")
    batches = loader(ShardDataset(data, "train", TrainTransform(32)))
    assert whole == [image for _ in range(2) for images, _ in batches for image in fingerprints(images)]
    assert rest == whole[4 * 12 :]
    assert "val accuracy 0." in printed
