"""Training a denoiser on images near their own shapes, as diffusion models are trained.

    prep run photos/ data/ --fit area --size 512
    python recipes/train_diffusion.py data/ --size 512

The model is a stand-in. Add "text" to the fields to get the captions that a real one is conditioned on.
"""

import argparse

import torch
from torch import nn
from torchvision.transforms import v2

from loaders import Buckets, ShardDataset, ShardLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--step", type=int, default=64, help="sides are multiples of this")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=512)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # No crop or resize: the buckets do both.
    to_floats = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.5])]
    dataset = ShardDataset(
        args.data, "train", v2.Compose([v2.RandomHorizontalFlip(), *to_floats]), fields=("image",)
    )
    buckets = Buckets(args.size, args.step)
    loader = ShardLoader(dataset, args.batch_size, num_workers=args.workers, buckets=buckets, device=device)

    model = nn.Sequential(nn.Conv2d(3, 32, 3, padding=1), nn.SiLU(), nn.Conv2d(32, 3, 3, padding=1)).to(
        device
    )
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(args.epochs):
        total, shapes = torch.zeros((), device=device), set()
        for (images,) in loader:
            noise, share = torch.randn_like(images), torch.rand(len(images), 1, 1, 1, device=device)
            errors = model(images.lerp(noise, share)) - (noise - images)
            # A sum, so that the images of a short batch count no more than others.
            loss = errors.square().mean((1, 2, 3)).sum()
            (loss / args.batch_size).backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
            shapes.add(images.shape[2:])
        print(f"epoch {epoch}: loss {total / len(dataset):.3f} over {len(shapes)} shapes")


if __name__ == "__main__":
    main()
