"""Scripts that could silently get other samples than they expect are served, warned or refused."""

from dataclasses import dataclass
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    get_worker_info,
)
from torchvision import transforms as v1

from loaders import ShardDataset, TrainTransform
from loaders.batch.builder import Batch
from tests.loaders.support import indices, loader, ranks, sample, together, write


def state_after(batches, steps):
    list(islice(batches, steps))
    return batches.state_dict()


def test_a_worker_can_set_opencvs_threads_after_the_parent_started_its_pool(train):
    threads = cv2.getNumThreads()
    cv2.setNumThreads(2)
    try:
        for _ in range(3):
            cv2.resize(np.zeros((512, 512, 3), np.uint8), (1024, 1024))
            batches = loader(
                train, 61, num_workers=1, timeout=20, worker_init_fn=lambda _: cv2.setNumThreads(1)
            )
            assert len(indices(batches)) == 61
            assert cv2.getNumThreads() == 2
    finally:
        cv2.setNumThreads(threads)


@dataclass(frozen=True)
class Boxed:
    numbers: torch.Tensor
    samples: list
    weight: float


def test_a_rank_without_samples_gets_none_from_any_collate_function(train):
    def last(collate):
        return list(
            loader(Subset(train, [4, 5, 6]), 1, rank=1, world_size=2, collate_fn=collate, empty_batches=True)
        )[-1]

    assert last(list) == []
    assert last(lambda samples: tuple(zip(*samples, strict=True))) == ((), (), ())
    assert last(lambda samples: [torch.stack([one[0] for one in samples])])[0].shape == (0, 3, 16, 16)
    boxed = last(lambda samples: Boxed(torch.tensor([one[2] for one in samples]), samples, 0.5))
    assert (boxed.numbers.tolist(), boxed.samples, boxed.weight) == ([], [], 0.5)
    with pytest.raises(TypeError, match="SimpleNamespace cannot be cut"):
        last(lambda samples: {"batch": SimpleNamespace(samples=samples)})


@pytest.mark.parametrize("other", [{"seed": 1}, {"shuffle": False}])
def test_the_state_of_a_distributed_sampler_with_other_settings_is_refused(train, other):
    def both(**settings):
        sampler = DistributedSampler(train, 2, 0, **settings)
        return loader(train, sampler=sampler), loader(train, 1, batch_sampler=BatchSampler(sampler, 4, False))

    for saved, resumed in zip(both(), both(**other), strict=True):
        with pytest.raises(ValueError, match="seed=0, shuffle=True"):
            resumed.load_state_dict(state_after(saved, 2))


class OwnGenerator:
    def __init__(self):
        self.rng = np.random.default_rng(5)

    def __len__(self):
        return 20

    def __iter__(self):
        return iter(self.rng.permutation(20).tolist())


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("sampler", SubsetRandomSampler(range(15)), SubsetRandomSampler(range(15, 30))),
        ("sampler", OwnGenerator(), OwnGenerator()),
        ("batch_sampler", BatchSampler(range(20), 4, False), BatchSampler(range(20), 5, False)),
    ],
)
def test_resuming_within_other_indices_is_refused(train, name, before, after):
    saved, resumed = loader(train, 1, **{name: before}), loader(train, 1, **{name: after})
    list(saved)
    assert "drawn" not in saved.state_dict()
    resumed.load_state_dict(state_after(saved, 2))
    with pytest.raises(ValueError, match="other indices for epoch 1"):
        next(iter(resumed))
    resumed.set_epoch(2)
    assert len(list(resumed)) == len(resumed)


def test_a_sampler_that_counts_its_own_epochs_resumes(train):
    class Counting(DistributedSampler):
        def __iter__(self):
            order = super().__iter__()
            self.epoch += 1
            return order

    saved, resumed = (loader(train, sampler=Counting(train, 1, 0)) for _ in range(2))
    plain = loader(train, sampler=DistributedSampler(train, 1, 0))
    resumed.load_state_dict(state_after(saved, 2))
    assert [indices(resumed), indices(resumed)] == [indices(plain)[16:], indices(plain)]


def test_a_dataset_that_changes_under_its_loader_is_refused(train):
    subset, numbers = Subset(train, np.arange(3)), [1, 2, 3]
    loaders = loader(subset), loader(numbers)
    subset.indices[0] = 7
    numbers.append(4)
    for stale in loaders:
        with pytest.raises(ValueError, match="build a new ShardLoader"):
            list(stale)


@pytest.mark.parametrize(
    "share", [range(1, 61, 2), range(31, 61), np.random.default_rng(0).permutation(61)[:30]]
)
def test_a_subset_that_may_be_a_ranks_share_is_not_split_again(train, share):
    subset = Subset(train, share)
    with pytest.raises(ValueError, match="world_size=1"):
        list(loader(subset, rank=1, world_size=2))
    assert len(indices(loader(subset, world_size=1))) == 30
    assert len(together(ranks(subset, 4, 2, sampler=RandomSampler(subset)))) == 30
    assert len(together(ranks(Subset(train, range(30)), 4, 2))) == 30


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("place", ["transform", "step", "target_transform", "collate_fn", "worker_init_fn"])
def test_stop_iteration_in_the_users_code_is_an_error(root, place, num_workers):
    def stop(_):
        raise StopIteration

    dataset, options = ShardDataset(root, transform=TrainTransform(8)), {"num_workers": num_workers}
    if place == "step":
        dataset.transform = v1.Compose([stop, v1.ToTensor()])
    elif place.endswith("transform"):
        setattr(dataset, place, stop)
    else:
        options |= {place: stop, "num_workers": max(num_workers, place == "worker_init_fn")}
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader(dataset, **options))


def test_a_worker_sees_and_can_change_the_users_dataset():
    class Opened:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return (self.handle + index,)

    def start(_):
        get_worker_info().dataset.handle = 10

    assert indices(loader(Opened(), num_workers=1, worker_init_fn=start)) == [10, 11]


def test_a_dataloaders_attributes_are_there(train):
    options = {
        "batch_sampler": BatchSampler(RandomSampler(train), 4, False),
        "pin_memory": True,
        "prefetch_factor": 3,
        "persistent_workers": True,
        "worker_init_fn": print,
        "timeout": 9,
        "generator": torch.Generator(),
    }
    given, facade = loader(train, 1, **options), loader(train, 5, drop_last=True).batch_sampler
    assert all(getattr(given, name) is value for name, value in options.items())
    assert (facade.batch_size, facade.drop_last) == (5, True)
    given.worker_init_fn = None  # Lightning assigns one when it seeds workers


def test_v1_bicubic_on_tensors_matches_on_hard_edges(tmp_path):
    board = (np.indices((64, 64)) // 9).sum(0) % 2 * 255
    image = v1.ToPILImage()(board.astype(np.uint8)).convert("RGB")
    resize = v1.Resize(72, v1.InterpolationMode.BICUBIC)
    compose = v1.Compose([v1.PILToTensor(), resize, v1.ConvertImageDtype(torch.float32)])
    root = write(tmp_path, [sample(0, image=image)])
    images, _ = next(iter(loader(ShardDataset(root, transform=compose))))
    assert (images[0] - compose(ShardDataset(root)[0][0])).abs().max() <= 3 / 255


def test_only_tensors_on_the_cpu_are_pinned():
    elsewhere = torch.empty(2, device="meta")
    assert Batch([elsewhere], 1, 0, 0).pin_memory().data[0] is elsewhere
