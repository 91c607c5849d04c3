"""The recipes and real trainers, with ranks under torchrun on loopback."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import WeightedRandomSampler

from loaders import ShardDataset, TrainTransform
from tests.loaders.scripts.watched import fingerprints
from tests.loaders.support import loader, seen

SCRIPTS = Path(__file__).parent / "scripts"
RECIPES = Path(__file__).parents[2] / "recipes"
SMALL = ("--model", "squeezenet1_1", "--size", "32", "--workers", "1")


def torchrun(ranks, *arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--rdzv-backend=static", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    done = subprocess.run(
        [*command, f"--master-port={port}", *map(str, arguments)],
        env={
            **os.environ,
            "GLOO_SOCKET_IFNAME": loopback,
            "OMP_NUM_THREADS": "1",
            "CUDA_VISIBLE_DEVICES": "",
        },
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done


def run_recipe(name, ranks, folder, *arguments):
    """What the recipe printed, and its train images step by step and rank by rank."""
    folder.mkdir()
    done = torchrun(ranks, SCRIPTS / "watched.py", folder, RECIPES / name, *arguments, *SMALL)
    logs = [(folder / f"{rank}.jsonl").read_text().splitlines() for rank in range(ranks)]
    steps = zip(*logs, strict=True)
    return done.stdout, [image for step in steps for batch in step for image in json.loads(batch)]


@pytest.fixture(scope="module")
def two_epochs(root):
    alone = loader(ShardDataset(root, transform=TrainTransform(32)))
    return [image for _ in range(2) for images, _ in alone for image in fingerprints(images)]


def test_two_ranks_train_stop_and_resume_on_three(root, tmp_path, two_epochs):
    arguments = (root, "--checkpoint", tmp_path / "run.pt", "--epochs", 2)
    _, before = run_recipe(
        "train_ddp.py", 2, tmp_path / "two", *arguments, "--batch-size", 12, "--max-steps", 4
    )
    # One sample a rank, so that each epoch ends with zero rows on two of them.
    printed, after = run_recipe("train_ddp.py", 3, tmp_path / "three", *arguments, "--batch-size", 3)
    assert len(before) == 48
    assert before + after == two_epochs
    assert printed.count("of 11 right") == 2
    assert all(weights.isfinite().all() for weights in torch.load(tmp_path / "run.pt")["model"].values())


def test_accelerate_neither_splits_twice_nor_loses_any(root, tmp_path, two_epochs):
    arguments = (root, "--checkpoint", tmp_path / "run", "--batch-size", 6)
    printed, first = run_recipe("train_accelerate.py", 2, tmp_path / "a", *arguments, "--epochs", 1)
    _, second = run_recipe("train_accelerate.py", 1, tmp_path / "b", *arguments, "--epochs", 2)
    assert "over 61 samples" in printed
    assert first + second == two_epochs


def test_lightning_splits_the_data_once_among_two_ranks(root, tmp_path, two_epochs):
    arguments = (root, "--checkpoints", tmp_path / "run", "--devices", 2, "--batch-size", 6, "--epochs", 2)
    printed, images = run_recipe("train_lightning.py", 2, tmp_path / "log", *arguments)
    assert images == two_epochs
    assert "epoch 1: " in printed
    assert "of 11 right" in printed


def test_the_classic_imagenet_script_runs_with_two_names_changed(root):
    done = torchrun(2, SCRIPTS / "classic_imagenet.py", root)
    results = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert results == [{"followed": [True, True], "classes": [2, 3, 6]}] * 2
    assert done.stderr.count("give every rank the same seed") == 1


def test_the_kornia_recipe_trains(root, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(root), *SMALL, "--batch-size", "16", "--epochs", "1"])
    runpy.run_path(str(RECIPES / "train_kornia.py"), run_name="__main__")
    assert 0 < float(capsys.readouterr().out.removeprefix("epoch 0: loss ")) < 100


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.batches = []

    def training_step(self, batch):
        self.batches.append(batch)
        return self.weight * batch[0].mean()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options", [{}, {"sampler": WeightedRandomSampler([1] * 61, 61)}], ids=["own", "sampler"]
)
def test_lightning_resumes_mid_epoch_on_the_last_batch_and_at_the_epochs_end(root, train, tmp_path, options):
    def fit(callbacks=(), checkpoint=None):
        model = Recorder()
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        batches = loader(train, 16, num_workers=1, **options)
        trainer.fit(model, batches, loader(ShardDataset(root, "val")), ckpt_path=checkpoint)
        return seen(model.batches)

    whole = fit(
        [
            ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=2),
            ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True),
        ]
    )
    alone = loader(train, 16, **options)
    assert whole == seen(alone) + seen(alone) + seen(alone)
    for name, done in (("step=6", 61 + 32), ("step=4", 61), ("epoch=1", 122)):
        assert fit(checkpoint=tmp_path / f"{name}.ckpt") == whole[done:], name
