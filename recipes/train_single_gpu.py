"""Training on one GPU with mixed precision, gradient accumulation and a learning rate that follows the batch.

    python recipes/train_single_gpu.py data/ --batch-size 128 --accumulate 4 --weights model.pt

Set `--batch-size` to what fits in memory, and `--accumulate` to reach the batch that you want. Only their
product shapes the updates, except that batch norm sees one batch at a time. Without a GPU it runs on the CPU.
"""

import argparse
import math
from pathlib import Path

import torch
from torch.nn.functional import cross_entropy
from torchvision.models import get_model

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform

PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--weights", type=Path, help="a file to write the model to after each epoch")
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--size", type=positive, default=224)
    parser.add_argument("--batch-size", type=positive, default=128, help="samples on the device at once")
    parser.add_argument("--accumulate", type=positive, default=1, help="batches in one update")
    parser.add_argument("--lr", type=float, default=0.1, help="for updates of 256 samples; scaled to yours")
    parser.add_argument("--epochs", type=positive, default=10)
    parser.add_argument("--precision", choices=PRECISIONS, help="by default what the device does best")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def best_precision(device):
    if device == "cpu":
        return "fp32"  # most CPUs only emulate the others
    return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"


def warm_cosine(update, updates):
    """The share of the full learning rate. A scaled-up rate diverges unless it is reached gradually."""
    warmup = math.ceil(updates / 20)
    return min(1, (update + 1) / warmup) * (1 + math.cos(math.pi * update / updates)) / 2


def train_epoch(model, loader, optimizer, schedule, scaler, autocast, accumulate):
    """Each update follows the mean gradient of its samples, however they were cut into batches."""
    full = loader.batch_size * accumulate
    total = pending = 0
    for number, (images, labels) in enumerate(loader, 1):
        model.train(len(labels) != 1 or loader.batch_size == 1)  # batch norm may refuse a lone last sample
        with autocast:
            loss = cross_entropy(model(images), labels, reduction="sum")
        # A mean for each batch would give the samples of a short batch more weight than the rest.
        scaler.scale(loss / full).backward()
        total += loss.detach()  # stays on the device: reading it would wait for the GPU
        pending += len(labels)
        if number % accumulate and number < len(loader):
            continue
        if pending < full:  # the epoch's last update
            for parameter in model.parameters():
                if parameter.grad is not None:
                    parameter.grad *= full / pending
        optimizer.param_groups[0]["lr"] = next(schedule)
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()
        pending = 0
    return float(total) / len(loader.dataset)


@torch.no_grad()
def count_right(model, loader, autocast):
    model.eval()
    with autocast:
        return int(sum((model(images).argmax(1) == labels).sum() for images, labels in loader))


def main():
    args = parse_arguments()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(args.seed)
    options = {"num_workers": args.workers, "seed": args.seed, "device": device, "channels_last": True}
    train, val = (
        ShardLoader(ShardDataset(args.data, split, transform), args.batch_size, **options)
        for split, transform in (("train", TrainTransform(args.size)), ("val", EvalTransform(args.size)))
    )
    model = get_model(args.model, num_classes=len(train.dataset.classes))
    model.to(device, memory_format=torch.channels_last)

    # Linear scaling is the rule for SGD. For Adam, the square root is the usual one.
    samples = args.batch_size * args.accumulate
    lr = args.lr * samples / 256
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9, weight_decay=1e-4)
    updates = args.epochs * math.ceil(len(train) / args.accumulate)
    schedule = (lr * warm_cosine(update, updates) for update in range(updates))

    precision = args.precision or best_precision(device)
    autocast = torch.autocast(device, PRECISIONS[precision], enabled=precision != "fp32")
    # Small gradients underflow in fp16. bf16 has the range of fp32, and needs no scaling.
    scaler = torch.amp.GradScaler(device, enabled=precision == "fp16")
    print(f"{device} in {precision}: {updates} updates of {samples} samples, learning rate {lr:g}")

    if args.weights:
        args.weights.parent.mkdir(parents=True, exist_ok=True)
    for epoch in range(args.epochs):
        loss = train_epoch(model, train, optimizer, schedule, scaler, autocast, args.accumulate)
        right = count_right(model, val, autocast)
        print(f"epoch {epoch}: loss {loss:.3f}, {right} of {len(val.dataset)} right")
        print(f"  loader: {train.stats}")
        if args.weights:
            temporary = args.weights.with_name(args.weights.name + ".tmp")
            torch.save(model.state_dict(), temporary)
            temporary.replace(args.weights)


if __name__ == "__main__":
    main()
