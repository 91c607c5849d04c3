"""Batches of one shape: every sample once, in equal steps, on any ranks and after any resume."""

from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import v2

from loaders import Buckets, ShardDataset, TrainTransform
from loaders.order.buckets import BucketSchedule
from loaders.order.orders import Shuffled
from loaders.order.ranks import Ranks
from loaders.order.schedule import Batching, Cursor
from tests.kernel.support import picture
from tests.loaders.support import INDEXED, loader, ranks, sample, seen, together, write

BUCKETS = Buckets(32, step=8)
SIZES = [(40, 40), (30, 56), (80, 25), (9, 200)]
shape_lists = st.lists(st.integers(0, 3), min_size=1, max_size=60).map(np.array)


def steps_of(shapes, cursor, batch_size, world, **options):
    batching = Batching(batch_size, options.get("drop_last", False), None, empty_batches=True)
    schedule = BucketSchedule(batching=batching, order=Shuffled(len(shapes)), buckets=BUCKETS, shapes=shapes)
    cursor = schedule.settled(cursor, Ranks(0, world))
    draws = [schedule.draw(5, cursor, Ranks(rank, world)) for rank in range(world)]
    steps = list(zip(*(draw.steps() for draw in draws), strict=True))
    assert len(steps) == draws[0].length
    assert cursor.offset or len(steps) == schedule.count(0, Ranks(0, world))
    for batch in (batch for step in steps for batch in step):
        assert len(batch.indices) <= batch_size
        assert {BUCKETS.shapes[number] for number in shapes[batch.indices]} <= {batch.shape}
    return cursor, steps


def seeded(steps):
    return [
        pair
        for step in steps
        for one in step
        for pair in zip(one.indices.tolist(), one.seeds.tolist(), strict=True)
    ]


@given(shape_lists, st.lists(st.tuples(st.integers(1, 6), st.integers(1, 4), st.integers(1, 3)), max_size=3))
def test_any_resumes_give_every_sample_once_with_the_same_seed(shapes, legs):
    cursor, given_so_far = Cursor(epoch=2), []
    for batch_size, world, count in [*legs, (3, 2, len(shapes))]:
        cursor, steps = steps_of(shapes, cursor, batch_size, world)
        assert all(step[0].end < len(shapes) for step in steps[:-1])
        given_so_far += seeded(steps[:count])
        if count >= len(steps):
            break
        cursor = Cursor(2, steps[count - 1][0].end, deals=cursor.deals)
    assert sorted(given_so_far) == sorted(seeded(steps_of(shapes, Cursor(epoch=2), 1, 1)[1]))
    assert sorted(index for index, _ in given_so_far) == list(range(len(shapes)))


@given(shape_lists, st.integers(1, 6), st.integers(1, 4))
def test_a_batch_is_empty_only_if_samples_are_too_few_and_drop_last_gives_full_ones(
    shapes, batch_size, world
):
    sizes = [
        len(batch.indices) for step in steps_of(shapes, Cursor(), batch_size, world)[1] for batch in step
    ]
    assert min(sizes) > 0 or len(shapes) < len(sizes)
    _, steps = steps_of(shapes, Cursor(), batch_size, world, drop_last=True)
    assert {len(batch.indices) for step in steps for batch in step} <= {batch_size}


@given(st.integers(4, 32), st.sampled_from([8, 14, 32, 64]), st.floats(1 / 3, 3))
def test_shapes_are_multiples_of_the_step_near_the_area_and_the_nearest_is_taken(steps, step, aspect):
    buckets = Buckets(steps * step, step)
    shapes = np.array(buckets.shapes)
    assert not (shapes % step).any()
    assert (abs(shapes.prod(1) / buckets.size**2 - 0.875) <= 0.125).all()
    apart = abs(np.log(shapes[:, 1] / shapes[:, 0] / aspect))
    assert apart[buckets.nearest(np.ones(1), np.full(1, aspect))] <= apart.min() + 1e-9


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    images = [Image.fromarray(picture(*SIZES[n % 4], n, noise=0)) for n in range(22)]
    samples = [sample(n, image=one, mask=one.getchannel(0), format="PNG") for n, one in enumerate(images)]
    return write(tmp_path_factory.mktemp("buckets"), samples, extension="png")


def test_a_loader_resumes_on_other_ranks_and_another_batch_size_with_the_same_pixels(root):
    dataset = ShardDataset(
        root, transform=v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage()]), fields=INDEXED
    )
    stopped, resumed = ranks(dataset, 2, 3, buckets=BUCKETS), ranks(dataset, 3, 2, buckets=BUCKETS)
    first = seen(batch for step in islice(zip(*stopped, strict=True), 2) for batch in step)
    for one in resumed:
        one.load_state_dict(stopped[0].state_dict())
    assert sorted(first + together(resumed)) == sorted(seen(loader(dataset, buckets=BUCKETS, num_workers=1)))
    assert resumed[0].epoch == 1


def test_a_state_is_not_resumed_with_another_drop_last_which_orders_the_batches_otherwise(root):
    dataset = ShardDataset(root, fields=INDEXED)
    stopped = loader(dataset, 4, buckets=BUCKETS)
    list(islice(stopped, 3))
    with pytest.raises(ValueError, match="drop_last"):
        loader(dataset, 4, buckets=BUCKETS, drop_last=True).load_state_dict(stopped.state_dict())


def test_images_are_cropped_at_the_centre_and_masks_with_them(root):
    for images, masks, numbers in loader(
        ShardDataset(root, fields=("image", "mask", "index")), buckets=BUCKETS
    ):
        assert images.shape[2:] == masks.shape[1:] == [(32, 32), (24, 40), (64, 16), (16, 64)][numbers[0] % 4]
        assert (images[:, 0] - masks).abs().float().mean() < 4
    functions = ShardDataset(root, transform=lambda image: torch.tensor(image.size))
    assert {tuple(sizes[0].tolist()) for sizes, _ in loader(functions, buckets=BUCKETS)} >= {(40, 24)}


@pytest.mark.parametrize(
    ("dataset", "options", "words"),
    [
        ({"transform": TrainTransform(8)}, {}, "does so again"),
        ({"transform": lambda *both: both, "fields": ("image", "mask")}, {}, "that is fused"),
        ({}, {"sampling": "balanced"}, "leave out sampling"),
        ({}, {"steps_per_epoch": 3}, "whole epochs"),
        ({}, {"read": "blocks"}, "buckets"),
        ({}, {"rank": 0, "world_size": 23}, "an empty batch"),
    ],
)
def test_what_buckets_cannot_do_is_refused(root, dataset, options, words):
    with pytest.raises(ValueError, match=words):
        list(loader(ShardDataset(root, **dataset), buckets=BUCKETS, **options))


def test_a_size_that_leaves_square_images_without_a_shape_is_refused():
    with pytest.raises(ValueError, match="divides the size"):
        Buckets(224)
