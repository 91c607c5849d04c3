"""Draw the photos of first-run.md: `python docs/leaves.py leaves/`.

They are leaves of 30 plants, with the faults of a real collection: copies, mirror images, a copy that was
filed under the wrong disease, and a download that was cut short.
"""

import math
import shutil
import sys
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

SPOTS = {"healthy": None, "mildew": (225, 228, 215), "rust": (190, 95, 25)}
PLANTS, LEAVES = 30, 4
WIDTH, HEIGHT = 480, 360


def draw_collection(root: Path) -> None:
    rng = np.random.default_rng(0)
    for plant in range(PLANTS):
        label = list(SPOTS)[plant % len(SPOTS)]
        (root / label).mkdir(parents=True, exist_ok=True)
        for leaf in range(LEAVES):
            _photo(rng, SPOTS[label]).save(root / label / f"plant{plant:02}_{leaf}.jpg", quality=92)

    shutil.copyfile(root / "healthy/plant03_1.jpg", root / "healthy/plant03_1 (copy).jpg")
    shutil.copyfile(root / "rust/plant08_2.jpg", root / "mildew/plant08_2.jpg")
    for name in ("rust/plant05_0", "mildew/plant10_3"):
        ImageOps.scale(Image.open(root / f"{name}.jpg"), 0.75).save(root / f"{name}_small.jpg", quality=85)
    for name in ("rust/plant14_1", "mildew/plant22_0"):
        ImageOps.mirror(Image.open(root / f"{name}.jpg")).save(root / f"{name}_edit.jpg", quality=92)
    cut = root / "healthy/plant27_3.jpg"
    cut.write_bytes(cut.read_bytes()[:9000])


def _photo(rng: np.random.Generator, spots: tuple[int, int, int] | None) -> Image.Image:
    y, x = np.indices((HEIGHT, WIDTH), np.float32)
    y, x = y - rng.normal(HEIGHT / 2, 15), x - rng.normal(WIDTH / 2, 15)
    angle, length, width, bend = rng.uniform((0, 160, 65, -0.3), (2 * np.pi, 210, 105, 0.3)).tolist()
    along = (x * math.cos(angle) + y * math.sin(angle)) / length
    across = abs((y * math.cos(angle) - x * math.sin(angle)) / width + bend * along**2)
    edge = (1 - along**2) * (1 - 0.3 * along) + 0.025 * np.sin(60 * along)
    blade = np.clip((edge - across) * width, 0, 1)
    veins = np.exp(-60 * across) + 0.5 * np.exp(
        -30 * np.sin(rng.uniform(9, 14) * (along - 0.4 * across)) ** 2
    )

    leaf = _colour(rng.uniform((45, 105, 30), (95, 150, 60))) * (1 + 0.1 * _noise(rng, 60)) + 60 * veins
    if spots:
        leaf += (_colour(spots) - leaf) * np.clip(1.5 * _noise(rng, 13) + 0.5 * _noise(rng, 4) - 1, 0, 0.9)
    soil = rng.uniform(0.7, 1.2) * _colour((105, 82, 62))
    soil = soil * (1 + 0.15 * _noise(rng, 40) + 0.15 * _noise(rng, 9) + 0.1 * _noise(rng, 3))
    planes = np.clip(soil + (leaf - soil) * blade, 0, 255).astype(np.uint8)
    return Image.merge("RGB", [Image.fromarray(plane) for plane in planes])


def _colour(levels: ArrayLike) -> np.ndarray:
    return np.array(levels, np.float32).reshape(3, 1, 1)


def _noise(rng: np.random.Generator, grain: int) -> np.ndarray:
    cells = Image.fromarray(rng.standard_normal((HEIGHT // grain, WIDTH // grain), np.float32))
    return np.asarray(cells.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))


if __name__ == "__main__":
    draw_collection(Path(sys.argv[1]))
