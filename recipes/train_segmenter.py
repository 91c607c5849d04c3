"""Training Mask R-CNN on a dataset whose objects have outlines or run lengths.

prep run coco/ data/ --size 512
python recipes/train_segmenter.py data/
"""

import argparse

import torch
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.transforms import v2

from loaders import ShardDataset, ShardLoader


def for_mask_rcnn(objects):
    """It keeps class 0 for the background, and would take a crowd for one object."""
    single = {name: values[objects["iscrowd"] == 0] for name, values in objects.items()}
    return {**single, "labels": single["labels"] + 1}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--regions", type=int, default=512, help="that are trained on in each image")
    args = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    # The detector normalises for itself. Boxes that a crop leaves empty are dropped by the loader.
    framing = [v2.RandomResizedCrop(args.size, (0.3, 1)), v2.RandomHorizontalFlip()]
    transform = v2.Compose([*framing, v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    dataset = ShardDataset(
        args.data, "train", transform, for_mask_rcnn, fields=("image", "objects"), object_masks=True
    )
    loader = ShardLoader(dataset, args.batch_size, num_workers=args.workers, device=device)

    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    model = MaskRCNN(
        backbone, len(dataset.object_classes) + 1, args.size, args.size, box_batch_size_per_image=args.regions
    )
    model.to(device)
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
