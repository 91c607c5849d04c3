"""The device stage. Every test runs on the CPU, and on CUDA where there is a GPU."""

from collections import UserDict
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter, itemgetter
from types import MappingProxyType, SimpleNamespace
from unittest.mock import MagicMock

import kornia.augmentation
import pytest
import torch
from torch.nn.utils.rnn import pack_sequence
from torch.utils.data import default_collate
from torchvision import transforms

from loaders import ShardDataset, TrainTransform
from loaders.batch.device import _CudaLane
from tests.loaders.support import INDEXED, indices, loader, ranks

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def all_images(batches):
    return torch.cat([batch[0] for batch in batches]).cpu()


@pytest.mark.parametrize("num_workers", [0, 1])
@pytest.mark.parametrize("dtype", [None, torch.bfloat16])
@pytest.mark.parametrize("channels_last", [False, True])
def test_normalising_on_the_device_gives_the_workers_result(train, device, num_workers, dtype, channels_last):
    moved = loader(train, device=device, dtype=dtype, channels_last=channels_last, num_workers=num_workers)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    for batch, plain in zip(list(moved), loader(train), strict=True):
        assert {tensor.device.type for tensor in batch} == {device}
        assert batch[0].is_contiguous(memory_format=layout)
        torch.testing.assert_close(batch[0].cpu(), plain[0].to(dtype or torch.float32))
        assert batch[2].cpu().equal(plain[2])


def test_images_cross_as_bytes(train, device, monkeypatch):
    crossed, to = [], torch.Tensor.to

    def watched(tensor, *args, **options):
        if "non_blocking" in options and tensor.ndim == 4:
            crossed.append((tensor.dtype, tensor.is_pinned() or device == "cpu"))
        return to(tensor, *args, **options)

    monkeypatch.setattr(torch.Tensor, "to", watched)
    next(iter(loader(train, device=device)))
    assert crossed == [(torch.uint8, True)] * 2  # the next batch is already on its way


def test_the_batch_sent_ahead_does_not_count_as_delivered(train, device):
    stopped, resumed = loader(train, device=device), loader(train, device=device)
    head = indices(islice(stopped, 3))
    resumed.load_state_dict(stopped.state_dict())
    assert head + indices(resumed) == indices(loader(train))


def test_an_unfused_transform_is_moved_and_cast_too(root, device):
    dataset = ShardDataset(root, transform=transforms.functional.to_tensor)
    moved = all_images(loader(dataset, device=device, dtype=torch.float16))
    assert moved.equal(all_images(loader(dataset)).half())


def test_bytes_stay_bytes_and_are_never_cast_unscaled(root, device):
    dataset = ShardDataset(root, transform=TrainTransform(16, torch.uint8))
    assert all_images(loader(dataset, device=device, channels_last=True)).equal(all_images(loader(dataset)))
    with pytest.raises(ValueError, match="uint8"):
        list(loader(dataset, device=device, dtype=torch.float16))


def test_kornia_augments_alike_after_a_resume(root, device):
    dataset = ShardDataset(root, transform=transforms.ToTensor(), fields=INDEXED)

    def augmenting():
        augment = kornia.augmentation.AugmentationSequential(
            kornia.augmentation.ColorJiggle(0.3, 0.3), kornia.augmentation.RandomGaussianNoise(p=1)
        )
        return loader(dataset, device=device, device_transform=augment)

    whole, stopped, resumed = all_images(augmenting()), augmenting(), augmenting()
    assert not whole.equal(all_images(loader(dataset)))
    list(islice(stopped, 2))
    resumed.load_state_dict(stopped.state_dict())
    assert all_images(resumed).equal(whole[16:])


def test_the_device_transform_is_spared_empty_batches(train, device):
    last_rank = ranks(train, 1, 2, device=device, device_transform=lambda images: images / images.max())[1]
    images = list(last_rank)[-1][0]
    assert (images.shape, images.device.type) == ((0, 3, 16, 16), device)


@dataclass(frozen=True, slots=True)
class Frozen:
    images: torch.Tensor


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (Frozen, attrgetter("images")),
        (lambda images: [SimpleNamespace(inner={"x": images})], lambda batch: batch[0].inner["x"]),
        (lambda images: MappingProxyType({"x": images}), itemgetter("x")),
        (lambda images: UserDict(x=images), itemgetter("x")),
        (pack_sequence, attrgetter("data")),
    ],
    ids=["dataclass", "object", "mapping", "user dict", "packed"],
)
def test_tensors_are_moved_in_a_batch_of_any_make(train, pack, unpack):
    batch = next(
        iter(loader(train, device="meta", collate_fn=lambda samples: pack(default_collate(samples)[0])))
    )
    assert type(batch) is type(pack(torch.ones(1, 1)))
    assert unpack(batch).is_meta
    assert getattr(batch, "batch_sizes", torch.ones(1)).is_cpu


def test_the_cuda_lane_orders_its_streams(monkeypatch):
    """With a mock for CUDA, and the meta device for the GPU."""
    cuda, gpu = MagicMock(), torch.device("meta")
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda tensor, stream: cuda.record(id(tensor), stream))
    lane, side, model = _CudaLane(gpu), cuda.Stream.return_value, cuda.current_stream.return_value
    there = torch.empty(1, device=gpu)
    batch = UserDict(there=there, here=torch.empty(1))

    def calls(action):
        cuda.reset_mock()
        action()
        return [name for name, *_ in cuda.mock_calls if name.endswith(("wait_stream", "record", "__enter__"))]

    def queue(data):
        with lane.ahead(data):
            pass

    entering = ["device().__enter__", "stream().__enter__"]
    assert calls(lambda: queue([batch["here"]])) == entering
    assert calls(lambda: queue(batch)) == ["Stream().wait_stream", "record", *entering]
    cuda.record.assert_called_once_with(id(there), side)
    assert calls(lambda: lane.hand_over(batch)) == ["current_stream().wait_stream", "record"]
    cuda.record.assert_called_once_with(id(there), model)
    assert batch["there"] is there


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs the lack of a GPU")
def test_asking_for_a_missing_gpu_is_a_clear_error(train):
    with pytest.raises(ValueError, match="no GPU"):
        loader(train, device="cuda")


@needs_gpu
def test_a_slow_model_never_reads_memory_that_the_next_copy_took(train):
    sums = []
    for images, _, _ in loader(train, 4, device="cuda", num_workers=1):
        torch.cuda._sleep(20_000_000)
        sums.append(images.sum())
    expected = [images.sum() for images, _, _ in loader(train, 4)]
    torch.testing.assert_close(torch.stack(sums).cpu(), torch.stack(expected), rtol=1e-4, atol=1e-2)


@needs_gpu
def test_the_gpus_random_state_is_left_alone(train):
    before = torch.cuda.get_rng_state()
    list(loader(train, device="cuda", device_transform=torch.rand_like))
    assert torch.cuda.get_rng_state().equal(before)


@needs_gpu
def test_later_epochs_reserve_no_more_gpu_memory(train):
    batches, reserved = loader(train, device="cuda"), []
    for _ in range(6):
        for _ in batches:
            torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[1]
