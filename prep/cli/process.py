"""Settings for the command's own process, which the Python functions must not force on their caller's."""

import atexit
import gc
import os
import sys


def slim_process() -> None:
    """Spare the command the start-up, memory and shutdown that its libraries would cost by default."""
    # Arrow's own allocator holds on to freed memory, which raises the peak of every stage.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Loading NumPy starts a spinning thread for each CPU. Our matrices are too small to share.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(20_000)  # or importing searches the new modules for cycles hundreds of times
    atexit.register(gc.freeze)  # or Python searches every module for cycles, just before they all go


def load_arrow_without_pandas() -> None:
    """Arrow's first array loads pandas, if installed, only to ask whether a list is a Series."""
    import pyarrow as pa

    sys.meta_path.insert(0, hook := _NoPandas())
    try:
        pa.array([""])  # it looks for pandas now, and never again
    finally:
        sys.meta_path.remove(hook)


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
