"""Training with Accelerate, with the loader's position in its checkpoints.

    accelerate launch recipes/train_accelerate.py data/ --checkpoint run/

Run the same command again to go on. The loader splits the data among the ranks and moves it to the
device by itself, and `prepare` leaves it alone.
"""

import argparse
import os

import torch
from accelerate import Accelerator
from torchvision import models

from loaders import ShardDataset, ShardLoader, TrainTransform


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--checkpoint", required=True, help="a folder")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64, help="on each device")
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--seed", type=int, default=0, help="of the order and the crops")
    args = parser.parse_args()

    accelerator = Accelerator(cpu=not torch.cuda.is_available())
    dataset = ShardDataset(args.data, "train", TrainTransform(args.size))
    options = {"num_workers": args.workers, "seed": args.seed, "device": accelerator.device}
    loader = ShardLoader(dataset, args.batch_size, empty_batches=True, **options)  # the losses are sums
    model = models.get_model(args.model, num_classes=len(dataset.classes))
    model, optimizer, loader = accelerator.prepare(model, torch.optim.AdamW(model.parameters()), loader)
    accelerator.register_for_checkpointing(loader)
    if os.path.isdir(args.checkpoint):
        accelerator.load_state(args.checkpoint, map_location="cpu")

    for epoch in range(loader.epoch, args.epochs):
        totals = torch.zeros(2, dtype=torch.float64, device=accelerator.device)
        for images, labels in loader:
            # Batch norm may refuse a lone last sample.
            model.train(len(labels) != 1 or args.batch_size == 1)
            losses = torch.nn.functional.cross_entropy(model(images), labels, reduction="none")
            accelerator.backward(losses.sum() / args.batch_size)
            optimizer.step()
            optimizer.zero_grad()
            totals[0] += losses.detach().sum()
            totals[1] += len(losses)
        # Sum, do not gather: gathering needs equal batches on all ranks, and the last ones are not padded.
        loss, count = accelerator.reduce(totals, "sum").tolist()
        accelerator.print(f"epoch {epoch}: loss {loss / count:.3f} over {count:.0f} samples")
        accelerator.save_state(args.checkpoint)
    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    main()
