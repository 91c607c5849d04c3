"""A script of the classic ImageNet shape, in which only the two class names have changed."""

import json
import os
import sys

import torch
import torch.distributed as dist
from torch.utils.data import DistributedSampler, Subset
from torchvision import transforms

from loaders import ShardDataset, ShardLoader

dist.init_process_group("gloo")
data, world_size = sys.argv[1], dist.get_world_size()
to_input = [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
train_steps = [transforms.RandomResizedCrop(8), transforms.RandomHorizontalFlip(), *to_input]
train_set = ShardDataset(os.path.join(data, "train"), transforms.Compose(train_steps))
val_set = ShardDataset(
    os.path.join(data, "val"), transforms.Compose([transforms.Resize(9), transforms.CenterCrop(8), *to_input])
)
train_sampler = DistributedSampler(train_set)
val_sampler = DistributedSampler(val_set, shuffle=False, drop_last=True)
common = {"batch_size": 4, "num_workers": 1, "pin_memory": True}
train_loader = ShardLoader(train_set, shuffle=train_sampler is None, sampler=train_sampler, **common)
val_loader = ShardLoader(val_set, shuffle=False, sampler=val_sampler, **common)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3 * 8 * 8, 3))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
followed = []
for epoch in range(2):
    train_sampler.set_epoch(epoch)
    wanted, delivered = [train_set.targets[index] for index in train_sampler], []
    for images, target in train_loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images.view(images.size(0), -1)), target).backward()
        optimizer.step()
        delivered += target.tolist()
    followed.append(delivered == wanted)


def count_classes(loader):
    """Averages over each batch as the classic meters do, so an empty one would be a division by zero."""
    return sum(torch.bincount(target, minlength=3) * (1 / len(target)) * len(target) for _, target in loader)


counts = count_classes(val_loader)
dist.all_reduce(counts)
if len(val_loader.sampler) * world_size < len(val_loader.dataset):
    rest = Subset(val_loader.dataset, range(len(val_loader.sampler) * world_size, len(val_loader.dataset)))
    counts += count_classes(ShardLoader(rest, shuffle=False, **common))
sys.stdout.write(json.dumps({"followed": followed, "classes": counts.round().tolist()}) + "\n")

dist.barrier()
dist.destroy_process_group()
