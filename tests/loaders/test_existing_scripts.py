"""What scripts written for ImageFolder and DataLoader do to their datasets and loaders."""

from itertools import count, islice

import pytest
import torch
from torch.utils.data import (
    BatchSampler,
    ConcatDataset,
    DistributedSampler,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
    random_split,
)

from loaders import EvalTransform, ShardDataset
from tests.loaders.support import INDEXED, class_of, indices, loader, ranks, seen, together

SAMPLERS = {
    "weighted": lambda: WeightedRandomSampler(torch.arange(61.0), 50),
    "own generator": lambda: RandomSampler(range(61), generator=torch.Generator().manual_seed(3)),
    "subset": lambda: SubsetRandomSampler(range(10, 50)),
}


@pytest.mark.parametrize("make", SAMPLERS.values(), ids=SAMPLERS)
def test_a_sampler_is_shared_among_ranks_and_resumes(train, make):
    sampler = make()
    one = loader(train, sampler=sampler)
    assert one.sampler is sampler
    first, second = seen(one), seen(one)
    assert len(first) == len(sampler)
    assert [index for index, _ in first] != [index for index, _ in second]
    two, three = ranks(train, 4, 2, sampler=make()), ranks(train, 3, 3, sampler=make())
    assert together(two) == first
    head = together([islice(rank, 2) for rank in two])
    for rank in three:
        rank.load_state_dict(two[0].state_dict())
    assert head + together(three) == second


def test_a_distributed_sampler_is_followed_and_never_split_twice(train, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    sampler, twin = DistributedSampler(train, 2, 1), DistributedSampler(train, 2, 1)
    batches = loader(train, sampler=sampler, num_workers=1, persistent_workers=True)
    assert (len(batches), len(batches.sampler)) == (4, 31)
    for epoch in (5, 5, 0, 1):
        sampler.set_epoch(epoch)
        twin.set_epoch(epoch)
        assert indices(batches) == list(twin)
    twin.set_epoch(2)
    assert indices(batches) == list(twin)  # a script that forgets set_epoch still gets a new order


def test_a_distributed_sampler_resumes_on_more_ranks(train):
    def group(world):
        return [loader(train, 3, sampler=DistributedSampler(train, world, rank)) for rank in range(world)]

    old, new = group(2), group(3)
    for rank in old:
        rank.set_epoch(4)
    head = together([islice(rank, 4) for rank in old])
    for rank in new:
        rank.load_state_dict(old[0].state_dict())
        rank.sampler.set_epoch(4)
    whole = loader(train, sampler=DistributedSampler(train, 1, 0))
    whole.set_epoch(4)
    resumed = head + together(new)
    assert len(resumed) == 63  # the sampler's own padding
    assert set(resumed) >= set(seen(whole))


def test_a_batch_sampler_makes_the_batches_and_resumes(train):
    def make():
        return loader(train, 1, batch_sampler=BatchSampler(RandomSampler(train), 7, drop_last=False))

    whole, stopped, resumed = list(make()), make(), make()
    assert [len(batch[0]) for batch in whole] == [7] * 8 + [5]
    assert sorted(indices(whole)) == list(range(61))
    head = list(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    assert seen([*head, *resumed]) == seen(whole)


def test_an_endless_sampler_needs_steps_per_epoch(train):
    class Evens:
        def __iter__(self):
            return (number % 60 for number in count(0, 2))

    with pytest.raises(TypeError, match="steps_per_epoch"):
        len(loader(train, sampler=Evens()))
    assert indices(loader(train, 2, sampler=Evens(), steps_per_epoch=2)) == [0, 2, 4, 6]
    stopped, wider = (loader(train, size, sampler=Evens(), steps_per_epoch=2) for size in (2, 3))
    wider.load_state_dict(stopped.state_dict())
    next(iter(stopped))
    with pytest.raises(ValueError, match="epoch of 4 positions where this loader has 6"):
        wider.load_state_dict(stopped.state_dict())


@pytest.mark.parametrize("options", [{"sampler": [3, 1, 2]}, {"batch_sampler": [[3], [1]]}])
def test_steps_per_epoch_is_refused_for_a_sampler_with_a_length(train, options):
    with pytest.raises(ValueError, match="sampler with a length"):
        loader(train, 1, steps_per_epoch=2, **options)


@pytest.mark.parametrize("length", [2, 4])
def test_a_sampler_whose_length_is_wrong_is_an_error(train, length):
    class Miscounted(list):
        def __len__(self):
            return length

    with pytest.raises(ValueError, match="__len__"):
        list(loader(train, sampler=Miscounted([0, 1, 2])))


def test_the_loaders_own_sampler_lists_what_it_will_deliver(train):
    one = loader(train, rank=1, world_size=3)
    one.sampler.set_epoch(3)
    planned, batched = list(one.sampler), list(one.batch_sampler)
    assert (len(one.sampler), len(one.batch_sampler)) == (len(planned), len(one))
    assert [batch[2].tolist() for batch in one] == batched
    assert planned == [index for batch in batched for index in batch]


def test_nested_subsets_stay_fused_and_can_be_sampled_by_class(train):
    part, _ = random_split(train, [40, 21], torch.Generator().manual_seed(0))
    nested = Subset(part, torch.arange(0, 40, 2))
    batches = loader(nested)
    assert batches.dataset is nested
    assert "fused" in repr(batches)
    assert sorted(indices(batches)) == sorted(part.indices[::2])
    drawn = indices(loader(Subset(train, range(9, 30)), sampling="balanced"))
    assert set(drawn) <= set(range(9, 30))
    assert sorted(map(class_of, drawn)) == [0] * 7 + [1] * 7 + [2] * 7


def test_an_overridden_getitem_is_used_and_seeded(root):
    class TwoViews(ShardDataset):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] + torch.rand(()), index

    dataset = TwoViews(root, transform=EvalTransform(8))
    assert seen(loader(dataset)) == together(ranks(dataset, 4, 2, num_workers=1))
    assert len(next(iter(loader(dataset)))) == 2
    assert indices(loader(dataset)) != list(range(61))


def test_any_map_style_dataset_can_be_loaded(train):
    assert indices(loader(TensorDataset(torch.arange(5)), 2)) == [0, 1, 2, 3, 4]
    both = loader(ConcatDataset([train, Subset(train, [0, 1])]), sampling="stratified")
    assert sorted(indices(both)) == sorted([0, 1, *range(61)])


def test_a_transform_swapped_between_epochs_takes_effect(root):
    dataset = ShardDataset(root, "val", EvalTransform(8), fields=INDEXED)
    batches = loader(dataset, 16)
    assert next(iter(batches))[0].shape[-1] == 8
    dataset.transform = EvalTransform(12)
    assert next(iter(batches))[0].view(11, -1).shape == (11, 3 * 12 * 12)


def test_a_generator_supplies_the_seed(train):
    assert seen(loader(train, generator=torch.Generator().manual_seed(9))) == seen(loader(train, seed=9))
