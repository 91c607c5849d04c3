"""Training on two datasets at once, with mixup and CutMix, and predicting back to paths.

    python recipes/train_mixed.py data/ --extra more-data/ --predictions val.csv

Classes of the same name are one class. The extra dataset fades out over the epochs, and its smallest images
are left out by its table, without reading them.
"""

import argparse

import numpy as np
import pyarrow.csv
import torch
import torchvision
from torch.utils.data import Subset
from torchvision.transforms import v2

from loaders import EvalTransform, Mix, ShardDataset, ShardLoader, TrainTransform


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--extra", required=True, help="another one")
    parser.add_argument("--predictions", required=True, help="a CSV file to write")
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=224)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    own, extra = (ShardDataset(path, "train", TrainTransform(args.size)) for path in (args.data, args.extra))
    is_large = np.minimum(extra.table["width"], extra.table["height"]) >= args.size / 2
    mix = Mix([own, Subset(extra, np.flatnonzero(is_large))], weights=[1, 1])
    classes = len(mix.classes)
    blend = v2.RandomChoice([v2.MixUp(num_classes=classes), v2.CutMix(num_classes=classes)])
    options = {"num_workers": args.workers, "device": device}
    loader = ShardLoader(mix, args.batch_size, drop_last=True, batch_transform=blend, **options)

    model = torchvision.models.get_model(args.model, num_classes=classes).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(args.epochs):
        mix.weights = [1, 1 - epoch / args.epochs]
        total = torch.zeros((), device=device)
        for images, shares in loader:
            loss = torch.nn.functional.cross_entropy(model(images), shares)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f} over {classes} classes")

    val = ShardDataset(args.data, "val", EvalTransform(args.size), fields=("image", "index"))
    names = [""] * len(val)
    with torch.inference_mode():
        for images, indices in ShardLoader(val, args.batch_size, **options):
            for index, label in zip(indices.tolist(), model.eval()(images).argmax(1).tolist(), strict=True):
                names[index] = mix.classes[label]
    pyarrow.csv.write_csv(val.table.select(["path"]).append_column("predicted", [names]), args.predictions)


if __name__ == "__main__":
    main()
