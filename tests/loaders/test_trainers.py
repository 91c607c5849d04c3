"""Real trainers that other people wrote: the classic ImageNet script, and Lightning."""

import json
from itertools import islice
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.utils.data import WeightedRandomSampler

from loaders import ShardDataset
from tests.loaders.support import loader, seen
from tests.torchrun import torchrun

SCRIPTS = Path(__file__).parent / "scripts"


def test_the_classic_imagenet_script_runs_with_two_names_changed(root):
    done = torchrun(2, SCRIPTS / "classic_imagenet.py", root)
    results = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    assert results == [{"followed": [True, True], "classes": [2, 3, 6]}] * 2


def test_ranks_agree_or_are_refused(root):
    done = torchrun(2, SCRIPTS / "disagreeing_ranks.py", root)
    first, second = (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{"))
    epochs = [one + other for one, other in zip(first.pop("epochs"), second.pop("epochs"), strict=True)]
    assert [sorted(epoch) for epoch in epochs] == [list(range(61))] * 2
    assert epochs[0] != epochs[1]
    errors = {name: first[name] + second[name] for name in first}
    assert errors.pop("one subset") == errors.pop("after a look") == ""
    assert "no other rank has begun" in errors.pop("alone")
    assert "steps_per_epoch" in errors.pop("stream")
    assert all(f"has {name} " in error for name, error in errors.items()), errors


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
    ("options", "limit"),
    [({}, None), ({"sampler": WeightedRandomSampler([1] * 61, 61)}, None), ({"seed": None}, 3)],
    ids=["own", "sampler", "unseeded and short"],
)
def test_lightning_resumes_mid_epoch_on_the_last_batch_and_at_the_epochs_end(
    root, train, tmp_path, options, limit
):
    def fit(callbacks=(), checkpoint=None):
        model = Recorder()
        quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            limit_train_batches=limit,
            callbacks=list(callbacks),
            enable_checkpointing=bool(callbacks),
            **quiet,
        )
        torch.manual_seed(1)
        batches = loader(train, 16, num_workers=1, **options)
        trainer.fit(model, batches, loader(ShardDataset(root, "val")), ckpt_path=checkpoint)
        return seen(model.batches)

    whole = fit(
        [
            ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, every_n_train_steps=2),
            ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1, save_on_train_epoch_end=True),
        ]
    )
    torch.manual_seed(1)
    alone, size = loader(train, 16, **options), 16 * limit if limit else 61
    assert whole == [pair for _ in range(3) for pair in seen(islice(alone, limit))]
    for name, done in (
        ("step=2", 32),
        ("step=6", 96 if limit else 93),
        ("step=4", 64 if limit else 61),
        ("epoch=1", 2 * size),
    ):
        assert fit(checkpoint=tmp_path / f"{name}.ckpt") == whole[done:], name
