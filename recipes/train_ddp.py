"""Distributed training that can be stopped, and resumed on any number of GPUs, with exact validation.

    torchrun --nproc-per-node 4 recipes/train_ddp.py data/ --checkpoint run.pt

Run the same command again to go on. `--batch-size` is the total over all ranks, so a resumed run sees
the same batches on any number of ranks that divides it. On the same number, and with deterministic
kernels, it ends with the same weights as a run that was never stopped.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torchvision.models import get_model

from loaders import EvalTransform, ShardDataset, ShardLoader, TrainTransform


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="the output folder of `prep run`")
    parser.add_argument("--checkpoint", type=Path, required=True)
    parser.add_argument("--model", default="resnet18", help="a torchvision model")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=256, help="over all ranks")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save-every", type=int, default=500, help="steps between checkpoints")
    parser.add_argument("--max-steps", type=int, help="stop after this many steps of this run")
    return parser.parse_args()


def summed(values, device):
    totals = torch.tensor(values, dtype=torch.float64, device=device)
    dist.all_reduce(totals)
    return totals


@torch.no_grad()
def validate(model, loader, device):
    """No sample is padded or dropped, so sums over the ranks give the figures that one GPU would."""
    # DDP takes rank 0's batch-norm statistics only before a step, so the last one left them apart.
    for buffer in model.buffers():
        dist.broadcast(buffer, 0)
    model.eval()
    correct = count = loss = 0
    for images, labels in loader:
        scores = model(images)
        correct += (scores.argmax(1) == labels).sum().item()
        loss += cross_entropy(scores, labels, reduction="sum").item()
        count += len(labels)
    correct, count, loss = summed([correct, count, loss], device).tolist()
    return f"{correct:.0f} of {count:.0f} right, loss {loss / count:.5f}"


def seed_step(loader):
    """Make dropout depend on the position in the data, so that no generator's state needs saving."""
    state = loader.state_dict()
    position = np.random.SeedSequence([loader.seed, state["epoch"], state["offset"], dist.get_rank()])
    torch.manual_seed(position.generate_state(1).item())


def save(path, parts):
    """The loader's state is the same on all ranks, so one of them writes."""
    if dist.get_rank() == 0:
        temporary = path.with_name(path.name + ".tmp")
        torch.save({name: part.state_dict() for name, part in parts.items()}, temporary)
        temporary.replace(path)


def train(args, device):
    world_size = dist.get_world_size()
    if args.batch_size % world_size:
        raise SystemExit(
            f"--batch-size {args.batch_size} cannot be shared by {world_size} ranks; change either."
        )
    args.checkpoint.parent.mkdir(parents=True, exist_ok=True)
    options = {"batch_size": args.batch_size // world_size, "num_workers": args.workers, "device": device}
    options["empty_batches"] = True  # the losses below are sums
    loader = ShardLoader(
        ShardDataset(args.data, "train", TrainTransform(args.size)), seed=args.seed, **options
    )
    val_loader = ShardLoader(ShardDataset(args.data, "val", EvalTransform(args.size)), **options)

    torch.manual_seed(args.seed)
    model = get_model(args.model, num_classes=len(loader.dataset.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), args.lr)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint, map_location="cpu").items():
            parts[name].load_state_dict(state)
    parallel = DistributedDataParallel(model)

    steps = 0
    for epoch in range(loader.epoch, args.epochs):
        for images, labels in loader:
            seed_step(loader)
            # Batch norm may refuse a lone last sample.
            model.train(len(labels) != 1 or loader.batch_size == 1)
            # Ranks hold unequal shares of the last step, perhaps none. This weighs every sample alike.
            share = world_size / summed(len(labels), device)
            loss = cross_entropy(parallel(images), labels, reduction="sum") * share
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            steps += 1
            if loader.epoch > epoch:
                break  # the epoch's last step is saved after validation, so that no resumed run skips that
            if steps % args.save_every == 0 or steps == args.max_steps:
                save(args.checkpoint, parts)
            if steps == args.max_steps:
                return
        result = validate(model, val_loader, device)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {result}\n  loader on rank 0: {loader.stats}", flush=True)
        save(args.checkpoint, parts)
        if steps == args.max_steps:
            return


def main():
    args = parse_arguments()
    device = torch.device("cpu")
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    train(args, device)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
