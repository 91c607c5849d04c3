"""Training with Lightning, resumable in the middle of an epoch.

    python recipes/train_lightning.py data/ --checkpoints run/ --devices 4

Run the same command again to go on. Lightning keeps the loader's state in its checkpoint and sets its
epoch; it adds no DistributedSampler, because the loader is not a DataLoader.
"""

import argparse
from pathlib import Path

import lightning
import torch
import torchvision
from lightning.pytorch.callbacks import ModelCheckpoint

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform


class Classifier(lightning.LightningModule):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def training_step(self, batch):
        images, labels = batch
        batch_size = self.trainer.train_dataloader.batch_size
        self.network.train(len(labels) != 1 or batch_size == 1)  # batch norm may refuse a lone last sample
        # A sum, since the mean of a rank that has no sample in the last step would be NaN.
        losses = torch.nn.functional.cross_entropy(self.network(images), labels, reduction="sum")
        return losses / batch_size

    def on_validation_epoch_start(self):
        self.counts = torch.zeros(2, dtype=torch.int64, device=self.device)

    def validation_step(self, batch):
        images, labels = batch
        self.counts[0] += (self.network(images).argmax(1) == labels).sum()
        self.counts[1] += len(labels)

    def on_validation_epoch_end(self):
        correct, count = self.trainer.strategy.reduce(self.counts, reduce_op="sum").tolist()
        self.print(f"epoch {self.current_epoch}: {correct} of {count} right")

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-3)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--checkpoints", type=Path, required=True)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--save-every", type=int, default=500, help="steps between checkpoints")
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--batch-size", type=int, default=64, help="on each device")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0, help="of the order and the crops")
    args = parser.parse_args()

    # Loaders look their rank up when they start, so they can be built before the trainer's processes.
    options = {"num_workers": args.workers, "seed": args.seed, "empty_batches": True}
    train, val = (
        ShardLoader(ShardDataset(args.data, split, transform), args.batch_size, **options)
        for split, transform in (("train", TrainTransform(args.size)), ("val", EvalTransform(args.size)))
    )
    trainer = lightning.Trainer(
        devices=args.devices,
        max_epochs=args.epochs,
        logger=False,
        callbacks=[ModelCheckpoint(args.checkpoints, every_n_train_steps=args.save_every, save_last=True)],
    )
    network = torchvision.models.get_model(args.model, num_classes=len(train.dataset.classes))
    last = args.checkpoints / "last.ckpt"
    trainer.fit(Classifier(network), train, val, ckpt_path=last if last.exists() else None)


if __name__ == "__main__":
    main()
