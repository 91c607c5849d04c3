"""Training a detector of torchvision's on a dataset with boxes.

    prep run coco/ data/ --size 512
    python recipes/train_detector.py data/

FCOS counts classes from 0, as the dataset does. For a model that does not, see train_segmenter.py.
"""

import argparse

import torch
from torchvision.models.detection import FCOS
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import v2

from loaders import ShardDataset, ShardLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=512)
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # The detector normalises for itself. Boxes that a crop leaves empty are dropped by the loader.
    framing = [v2.RandomResizedCrop(args.size, (0.3, 1)), v2.RandomHorizontalFlip()]
    transform = v2.Compose([*framing, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    dataset = ShardDataset(args.data, "train", transform, fields=("image", "objects"))
    loader = ShardLoader(dataset, args.batch_size, num_workers=args.workers, device=device)

    backbone = resnet_fpn_backbone(
        backbone_name="resnet18",
        weights=None,
        norm_layer=torch.nn.BatchNorm2d,
        trainable_layers=5,
        returned_layers=[2, 3, 4],
    )
    anchors = AnchorGenerator([(8,), (16,), (32,), (64,)], [(1.0,)] * 4)
    model = FCOS(backbone, len(dataset.object_classes), args.size, args.size, anchor_generator=anchors).to(
        device
    )
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    for epoch in range(args.epochs):
        total = torch.zeros((), device=device)
        for images, objects in loader:
            loss = sum(model(images, objects).values())
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            total += loss.detach()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
