"""Random erasing. It comes after normalisation, so the kernel has no part in it."""

from dataclasses import dataclass
from typing import Literal

import torch

from loaders.pixels.augment.choices import Range, pick
from loaders.pixels.augment.geometry import anywhere, random_window
from loaders.pixels.drawn import Drawn
from loaders.pixels.finish import Patch


@dataclass(frozen=True)
class Erasing:
    scale: Range
    """Of all patches together."""
    ratio: Range
    """Of the height to the width."""
    values: tuple[float, ...] | Literal["noise", "random colour"]
    counts: range = range(1, 2)

    def draw(self, image: Drawn) -> None:
        size, chance = image.size, image.chance
        for _ in range(count := pick(self.counts, chance)):
            scale = self.scale[0] / count, self.scale[1] / count
            for _ in range(10):
                width, height = random_window(size, scale, self.ratio, chance)
                if height < size.height and width < size.width:
                    values = self._values(height, width, int(chance() * 2**53))
                    image.patches.append(Patch(*anywhere(height, width, size, chance), height, width, values))
                    break

    def _values(self, height: int, width: int, seed: int) -> torch.Tensor:
        if isinstance(self.values, tuple):
            return torch.tensor(self.values, dtype=torch.float32, device="cpu").view(-1, 1, 1)
        shape = (3, height, width) if self.values == "noise" else (3, 1, 1)
        generator = torch.Generator().manual_seed(seed)
        return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu")
