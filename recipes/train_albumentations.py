"""Training with an Albumentations pipeline, which the loader seeds for each sample.

python recipes/train_albumentations.py data/
"""

import argparse

import albumentations as A
import torch
import torchvision

from loaders import ShardDataset, ShardLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=224)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    augment = A.Compose(
        [
            A.RandomResizedCrop((args.size, args.size)),
            A.HorizontalFlip(),
            A.CLAHE(),
            A.Normalize(),
            A.ToTensorV2(),
        ]
    )
    dataset = ShardDataset(args.data, "train", augment)
    loader = ShardLoader(
        dataset, args.batch_size, num_workers=args.workers, drop_last=True, seed=0, device=device
    )

    model = torchvision.models.get_model(args.model, num_classes=len(dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(args.epochs):
        total = torch.zeros((), device=device)
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
