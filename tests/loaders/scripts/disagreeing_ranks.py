"""Habits of scripts that would break the split among ranks. Each rank prints what came of them."""

import json
import sys
from itertools import islice

import torch
import torch.distributed as dist
from torch.utils.data import SubsetRandomSampler, random_split

from loaders import ShardDataset, ShardLoader
from loaders.order import peers

dist.init_process_group("gloo")
rank, data = dist.get_rank(), ShardDataset(sys.argv[1], fields=("index",))
torch.manual_seed(42 + rank)
halves = random_split(data, [30, 31], torch.Generator().manual_seed(0))


def loader(dataset=data, batch_size=4, **options):
    return ShardLoader(dataset, batch_size, num_workers=0, **options)


def error_of(batches):
    try:
        list(batches)
    except ValueError as error:
        return str(error)
    return ""


if rank == 1:
    next(iter(loader()))
    next(iter(loader(seed=5)))
results = {"epochs": [[index for (batch,) in loader() for index in batch.tolist()] for _ in range(2)]}
warmed = loader()
results["one subset"] = error_of(loader(halves[0]))
results["dataset"] = error_of(loader(halves[rank]))
results["seed"] = error_of(loader(seed=42 + rank))
results["batch_size"] = error_of(loader(batch_size=4 + rank))
results["indices"] = error_of(loader(sampler=SubsetRandomSampler(range(rank, 60, 2))))
results["stream"] = error_of(loader(ShardDataset(f"{sys.argv[1]}/train-000000.tar")))
val = ShardDataset(sys.argv[1], "val", fields=("index",))
if rank == 0:
    list(islice(loader(val, 2), 2))
results["after a look"] = error_of(loader(val))
list(islice(warmed, 2 * rank))
results["epoch"] = error_of(warmed)
peers._PATIENCE = 0
results["alone"] = "" if rank else error_of(loader(val))
sys.stdout.write(json.dumps(results) + "\n")
dist.barrier()
dist.destroy_process_group()
