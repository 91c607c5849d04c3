"""The kernel under AddressSanitizer and UBSan. `make fuzz` runs it for much longer."""

import os
import subprocess
from itertools import product
from pathlib import Path

import numpy as np

from tests.kernel.support import SAMPLINGS, jpeg, needs_avx2, picture

SOURCES = Path(__file__).parents[2] / "prep/kernel/c"
SEED, RUNS = int(os.environ.get("FUZZ_SEED", 0)), int(os.environ.get("FUZZ_RUNS", 6000))
FLAGS = [
    *("-O1", "-g", "-march=haswell", "-fsanitize=address,undefined,float-cast-overflow"),
    *("-fno-sanitize-recover=all", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"),
]


def sound_files():
    sizes = [(1, 1), (7, 9), (33, 47), (100, 150)]  # the last is long enough for guessed starts
    for size, sampling, interval in product(sizes, (*SAMPLINGS, "grey"), (0, 1, 5)):
        yield jpeg(picture(*size), sampling, restart_marker_blocks=interval, optimize=interval == 5)
        yield jpeg(picture(*size, noise=200), sampling, quality=100, optimize=interval == 1)
    yield jpeg(np.zeros((900, 1200, 3), np.uint8))  # whose bits repeat, so that guesses fail
    yield jpeg(np.zeros((900, 1200, 3), np.uint8), "grey", optimize=True)  # an MCU of two bits


@needs_avx2
def test_no_damage_and_no_step_takes_the_kernel_outside_its_memory(tmp_path):
    sources = [path for path in SOURCES.glob("*.c") if path.name != "module.c"]
    build = ["cc", *FLAGS, f"-I{SOURCES}", *sources, Path(__file__).with_name("fuzz.c"), "-lm", "-o", "fuzz"]
    subprocess.run(build, cwd=tmp_path, check=True)
    files = []
    for number, data in enumerate(sound_files()):
        files.append(tmp_path / f"{number}.jpg")
        files[-1].write_bytes(data)
    done = subprocess.run([tmp_path / "fuzz", str(SEED), str(RUNS), *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    # Shrunk, transcoded, decoded, given as pixels and encoded; then those accepted although damaged.
    assert min(map(int, done.stdout.split())) > RUNS // 50, "The fuzzer seldom gets past the header."
