"""Self-supervised training with SimCLR: two views of each image, from one decoding.

    python recipes/train_simclr.py data/

It needs no labels.
"""

import argparse

import torch
import torchvision
from torch.nn.functional import cross_entropy, normalize
from torchvision.transforms import v2

from loaders import ShardDataset, ShardLoader, Views

TEMPERATURE = 0.2


def contrastive_loss(projections):
    """The first views and then the second. Each has to pick its partner from all others."""
    unit, count = normalize(projections), len(projections)
    similarities = (unit @ unit.T / TEMPERATURE).fill_diagonal_(-torch.inf)
    return cross_entropy(similarities, torch.arange(count, device=unit.device).roll(count // 2))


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
    augment = v2.Compose(
        [
            v2.RandomResizedCrop(args.size),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            v2.RandomGrayscale(0.2),
            v2.RandomApply([v2.GaussianBlur(args.size // 20 * 2 + 1)]),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
        ]
    )
    dataset = ShardDataset(args.data, "train", Views(augment, augment), fields=("image",))
    loader = ShardLoader(dataset, args.batch_size, num_workers=args.workers, drop_last=True, device=device)
    print(loader)

    model = torchvision.models.get_model(args.model, num_classes=128).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(args.epochs):
        total = torch.zeros((), device=device)
        for (views,) in loader:
            loss = contrastive_loss(model(torch.cat(views)))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
