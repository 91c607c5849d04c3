"""Train one small model on a random split and on prep's, and see which val accuracy can be believed.

    python recipes/honest_accuracy.py                     # generated scans: nothing to download
    python recipes/honest_accuracy.py photos/             # class folders, where only duplicates leak
    python recipes/honest_accuracy.py scans/ --labels train.csv --label-col target --group-by patient_id

For each seed, `prep run` splits the images 60/20/20. Its test split is set aside as new data, which neither
model sees. One model learns from prep's train split. For the other, the same train and val images are dealt
again at random, keeping the sizes and the class mix. The network, its first weights and its steps are the
same. A val accuracy is honest if the model goes on to score about as much on the new data.

It runs on the CPU, on 32-pixel images held in memory: the gap is the result, not the accuracy itself.
"""

import argparse
import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn
from torchvision.transforms import v2

import prep
from loaders import ShardDataset, ShardLoader

SIZE = 32
SPLITS = ("train", "val", "test")
PREP_OPTIONS = ("labels", "path_col", "label_col", "group_by", "group_pattern")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", nargs="?", help="images with one class each; by default, generated ones")
    for name in PREP_OPTIONS:
        action = "store" if name in ("path_col", "group_pattern") else "append"
        parser.add_argument("--" + name.replace("_", "-"), action=action, help="as for `prep run`")
    parser.add_argument("--seeds", type=int, default=3, help="times to split and train")
    parser.add_argument("--steps", type=int, default=300, help="of training, for each model")
    args = parser.parse_args()
    options = {name: getattr(args, name) for name in PREP_OPTIONS if getattr(args, name)}
    if options and not args.source:
        parser.error("label and group options need a source")
    if min(args.seeds, args.steps) < 1:
        parser.error("--seeds and --steps must be at least 1")
    return args, options


def generate_scans(folder, patients=160, scans=5):
    """Each patient's tissue has a look of its own. The ill have a spot in it, plain or all but invisible."""
    random = np.random.default_rng(0)
    for patient in range(patients):
        label = ("healthy", "ill")[patient % 2]
        cells = random.integers(40, 200, (6, 6, 3), np.uint8)
        tissue = Image.fromarray(cells).resize((80, 80), Image.Resampling.BICUBIC)
        strength = int(random.integers(10, 160))
        (folder / label).mkdir(parents=True, exist_ok=True)
        for scan in range(scans):
            left, top = random.integers(0, 17, 2)
            image = tissue.crop((left, top, left + 64, top + 64))
            if label == "ill":
                spot = tuple(random.integers(12, 52, 2))
                ImageDraw.Draw(image, "RGBA").circle(spot, 5, (255, 255, 255, strength))
            noisy = np.asarray(image) + random.normal(0, 12, (64, 64, 3))
            name = f"patient{patient}_{scan}.png"
            Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(folder / label / name)


def load(out):
    """The labelled images as bytes, their classes, and the number of the split that each is in."""
    transform = v2.Compose([v2.Resize((SIZE, SIZE)), v2.PILToTensor()])
    batches = []
    for number, split in enumerate(SPLITS):
        dataset = ShardDataset(out, split, transform, unlabelled="keep")
        for images, labels in ShardLoader(dataset, 256, num_workers=0, seed=0):
            if labels.ndim > 1 or not dataset.classes:
                sys.exit("Each image needs one class: give class folders, or --labels and --label-col.")
            known = labels >= 0
            batches.append((images[known], labels[known], torch.full_like(labels[known], number)))
    return [torch.cat(column) for column in zip(*batches, strict=True)]


def dealt_at_random(splits, labels, seed):
    """Shuffle train and val within each class, as a stratified `train_test_split` would. Test stays."""
    generator = torch.Generator().manual_seed(seed)
    dealt = splits.clone()
    for label in labels.unique():
        pool = torch.nonzero((labels == label) & (splits != SPLITS.index("test")))[:, 0]
        dealt[pool] = splits[pool[torch.randperm(len(pool), generator=generator)]]
    return dealt


def network(classes):
    layers = []
    for before, after in ((3, 16), (16, 32), (32, 64)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def accuracies(images, labels, splits, seed, steps):
    """Train on the train split, and give the percentage right on val and on test."""
    train, *held_out = (torch.nonzero(splits == number)[:, 0] for number in range(len(SPLITS)))
    torch.manual_seed(seed)
    model = network(int(labels.max()) + 1).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    augment = v2.Compose([v2.RandomCrop(SIZE, padding=2, padding_mode="edge"), v2.RandomHorizontalFlip()])
    for _ in range(steps):
        batch = train[torch.randint(len(train), (32,))]
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(augment(images[batch]) / 255), labels[batch]).backward()
        optimizer.step()
        schedule.step()
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(batch / 255).argmax(1) for batch in images.split(256)])
    return [100 * (guesses == labels)[rows].float().mean().item() for rows in held_out]


def trial(source, out, options, seed, steps):
    """The accuracies on val and on new data: of the random split, and then of prep's."""
    # No copy is dropped, so that both models have the same images to draw on.
    run = prep.run(source, out, size=128, drop="none", ratios="60/20/20", resplit=True, seed=seed, **options)
    logging.getLogger("prep").setLevel(logging.ERROR)  # later seeds would repeat the warnings
    if len(run.shard.samples) < len(SPLITS):
        sys.exit("The groups are too few to fill train, val and test; give more data or a finer grouping.")
    images, labels, splits = load(out)
    ways = (dealt_at_random(splits, labels, seed), splits)
    random, ours = (accuracies(images, labels, way, seed, steps) for way in ways)
    sizes = "/".join(map(str, splits.bincount().tolist()))
    print(
        f"seed {seed}, {sizes} images: random split {random[0]:.1f}% on val and {random[1]:.1f}% on new data;"
        f" prep's {ours[0]:.1f}% and {ours[1]:.1f}%",
        flush=True,
    )
    return random, ours


def report(results):
    """`results` is indexed by seed, way of splitting, and val or new data."""
    print(f"\n{'Accuracy, %':14}{'on val':>14}{'on new data':>14}{'overstated by':>16}")
    for name, (val, new) in zip(("random split", "prep's split"), results.transpose(1, 2, 0), strict=True):
        cells = [
            f"{values.mean():.1f}" + (f" ± {values.std(ddof=1):.1f}" if len(values) > 1 else "")
            for values in (val, new, val - new)
        ]
        print(f"{name:14}{cells[0]:>14}{cells[1]:>14}{cells[2]:>16}")
    if len(results) > 1:
        print(f"Mean ± standard deviation over {len(results)} seeds.")


def main():
    args, options = parse_arguments()
    with tempfile.TemporaryDirectory() as scratch:
        source, out = args.source, Path(scratch, "data")
        if source is None:
            print("These scans are generated, and made to leak. Name a folder to measure your own data.")
            source, options = Path(scratch, "scans"), {"group_pattern": r"(patient\d+)_"}
            generate_scans(source)
        try:
            results = [trial(source, out, options, seed, args.steps) for seed in range(args.seeds)]
        except prep.PrepError as error:
            sys.exit(f"Error: {error}")
    report(np.array(results))


if __name__ == "__main__":
    main()
