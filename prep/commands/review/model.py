"""A pretrained backbone, which turns stored images into vectors.

This is the one file of `prep` that imports torch or `loaders`, and only a running review imports it.
"""

import logging
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import xxhash
from numpy.typing import NDArray
from PIL import Image
from transformers import AutoImageProcessor, AutoModel
from transformers.utils import logging as their_logging

from loaders.loader import ShardLoader
from loaders.pixels.augment.geometry import Resize
from loaders.pixels.finish import Finish
from loaders.pixels.pictures import Encoded, Size
from loaders.pixels.pipeline import Pipeline
from loaders.pixels.run import finished
from prep.errors import PrepError
from prep.workspace import PartReader

_RECIPE = 2
"""Change this with any change to how an image becomes a vector."""
_BATCH_ON_CPU, _BATCH_ON_GPU = 8, 128
_MOST_READERS = 16


@dataclass(frozen=True)
class Backbone:
    name: str
    network: torch.nn.Module
    size: Size
    finish: Finish
    has_pooler: bool
    """A classifier's checkpoint may lack the weights of its bare model's pooler, which are then random."""

    @property
    def identity(self) -> str:
        """Of all that shapes a vector. A name would not do, as a folder can be saved over."""
        state = xxhash.xxh3_128(repr((_RECIPE, self.size, self.finish, str(self.network))).encode())
        for name, weights in self.network.state_dict().items():
            if self.has_pooler or not _is_of_pooler(name):
                state.update(weights.cpu().flatten().view(torch.uint8).numpy().data)
        return state.hexdigest()[:24]

    def embed(self, root: Path, images: pa.Table, cpus: int) -> Generator[NDArray[np.float16], None, None]:
        """Batches of unit vectors, in order, for these rows of the workspace at `root`."""
        device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        on_cpu = device.type == "cpu"  # where the model takes a hundred times as long as the reading
        whole = Resize(self.size, filter=Image.Resampling.BICUBIC)  # a crop could lose what the label names
        loader = ShardLoader(
            _Stored(root, images, Pipeline((whole,), Finish())),
            _BATCH_ON_CPU if on_cpu else _BATCH_ON_GPU,
            shuffle=False,
            num_workers=0 if on_cpu else min(cpus, _MOST_READERS),
            seed=0,
            device=device,
            rank=0,  # or under torchrun it would deliver a share of the images
            world_size=1,
        )
        self.network.to(device)
        with _quietly(), _threads(cpus):
            for pixels in loader:
                with torch.autocast(device.type, enabled=device.type == "cuda"):
                    vectors = self.vectors(self.finish.apply(pixels))
                if not vectors.isfinite().all():
                    raise PrepError(f"The model {self.name} gives values that are no numbers; try another.")
                yield vectors.to("cpu", torch.float16).numpy()

    @torch.inference_mode()
    def vectors(self, pixels: torch.Tensor) -> torch.Tensor:
        """The model's own summary of each image, or else its class token, or else its average feature."""
        output = self.network(pixel_values=pixels)
        features = output.get("pooler_output") if self.has_pooler else None
        if features is None:
            hidden = output["last_hidden_state"]
            features = hidden[:, 0] if hidden.ndim == 3 else hidden.mean((2, 3))
        return torch.nn.functional.normalize(features.flatten(1).float())


def load_backbone(model: str) -> Backbone:
    """From a folder, or else from the Hugging Face Hub. No code that comes with a model is run."""
    try:
        with _quietly():
            network, loading = AutoModel.from_pretrained(
                model, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
            )
            network = getattr(network, "vision_model", network).eval()  # of a model that reads text too
            if getattr(network, "main_input_name", "pixel_values") != "pixel_values":
                raise ValueError("it does not take images")
            processor = AutoImageProcessor.from_pretrained(model, trust_remote_code=False)
        missing = sorted(loading["missing_keys"])
        if untrained := [name for name in missing if not _is_of_pooler(name)]:
            raise ValueError(f"its files hold no weights for {untrained[0]}")
        backbone = Backbone(model, network, *_input_of(processor), has_pooler=not missing)
        backbone.vectors(torch.zeros(1, 3, *backbone.size))
    except Exception as error:  # The libraries raise many kinds, and each means that this model will not do.
        raise PrepError(_unusable(model, error)) from error
    return backbone


def _input_of(processor: Any) -> tuple[Size, Finish]:
    """Processors spell their settings in many ways, but each shows them in what it makes of two pictures."""
    pictures = [Image.new("RGB", (256, 256), colour) for colour in ("black", "white")]
    pixels = processor(images=pictures, return_tensors="pt")["pixel_values"]
    _, _, height, width = pixels.shape
    black, white = pixels[:, :, height // 2, width // 2].double()
    mean, std = (
        tuple(round(one, 5) for one in each.tolist())
        for each in (black / (black - white), 1 / (white - black))
    )
    return Size(height, width), Finish(torch.float32, mean, std)


def _is_of_pooler(weights: str) -> bool:
    return weights.startswith("pooler.")


def _unusable(model: str, error: Exception) -> str:
    cause = " ".join(str(error).split("\n\n")[0].split()).rstrip(".")[:300] or repr(error)
    if isinstance(error, OSError) and not os.path.isdir(model):
        return (
            f"Cannot get the model {model} from the Hugging Face Hub, and it is no folder ({cause}). Check "
            "the name and the network, or fetch it elsewhere with `hf download NAME --local-dir FOLDER` and "
            "give --model FOLDER."
        )
    return (
        f"Cannot use the model {model} ({cause}); give --model an image backbone that transformers loads "
        "with no code of the model's own, with its image processor."
    )


@dataclass(frozen=True)
class _Stored:
    """Images in a workspace's parts, as a dataset."""

    root: Path
    rows: pa.Table
    pipeline: Pipeline

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Any:
        (row,) = self.rows.slice(index, 1).to_pylist()
        with PartReader(self.root) as parts:
            stored = parts.read(row["part"], row["offset"], row["length"], row["checksum"])
        size = Size(row["height"], row["width"])
        picture = Encoded(stored, size, lambda fault: PrepError(f"The stored {row['path']} {fault}."))
        return finished(self.pipeline.draw(picture, 0)[0])


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the advice that is meant for training: on unused heads, and on a loader that is waited for."""
    logs = [logging.getLogger(name) for name in ("transformers", "loaders.starvation")]
    levels, had_bars = [log.level for log in logs], their_logging.is_progress_bar_enabled()
    for log in logs:
        log.setLevel(logging.ERROR)
    their_logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    try:
        yield
    finally:
        for log, level in zip(logs, levels, strict=True):
            log.setLevel(level)
        if had_bars:
            their_logging.enable_progress_bar()  # type: ignore[no-untyped-call]


@contextmanager
def _threads(count: int) -> Iterator[None]:
    """Torch would take every core of the machine, whatever a container or Slurm allows."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
