"""Training on one GPU with the colour augmentation done there, on whole batches, by Kornia.

    python recipes/train_kornia.py data/

The workers only decode, crop and flip. Their images cross as bytes and become floats on the device.
"""

import argparse

import kornia.augmentation as augmentation
import torch
import torchvision
from torchvision.transforms import v2

from loaders import ShardDataset, ShardLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # Kornia's colour steps take values from 0 to 1, so normalising comes after them.
    in_workers = [v2.RandomResizedCrop(args.size), v2.RandomHorizontalFlip(), v2.ToImage()]
    transform = v2.Compose([*in_workers, v2.ToDtype(torch.float32, scale=True)])
    on_device = augmentation.AugmentationSequential(
        augmentation.ColorJiggle(0.4, 0.4, 0.4, 0.1, p=0.8),
        augmentation.RandomGrayscale(p=0.2),
        augmentation.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    )
    loader = ShardLoader(
        ShardDataset(args.data, "train", transform),
        args.batch_size,
        num_workers=args.workers,
        drop_last=True,
        device=device,
        channels_last=True,
        device_transform=on_device,
    )

    model = torchvision.models.get_model(args.model, num_classes=len(loader.dataset.classes))
    model.to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in range(args.epochs):
        total = torch.zeros((), device=device)
        for images, labels in loader:
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
