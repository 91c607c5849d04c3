"""`watched.py FOLDER SCRIPT ARGS...` runs a script, and logs each train batch to FOLDER/RANK.jsonl.

Whatever torchvision model the script asks for, it gets a tiny one.
"""

import hashlib
import json
import runpy
import sys
from pathlib import Path

import torchvision

from loaders import ShardLoader
from tests.recipes.support import tiny_model


def fingerprints(images):
    return [hashlib.sha1(image.cpu().numpy().tobytes()).hexdigest() for image in images]


def watch(folder):
    iterate = ShardLoader.__iter__

    def logging_iter(loader):
        for batch in iterate(loader):
            if getattr(loader.dataset, "split", None) == "train":
                with (folder / f"{loader.rank}.jsonl").open("a") as log:
                    print(
                        json.dumps(fingerprints(batch["pixel_values" if isinstance(batch, dict) else 0])),
                        file=log,
                    )
            yield batch

    ShardLoader.__iter__ = logging_iter


if __name__ == "__main__":
    watch(Path(sys.argv[1]))
    torchvision.models.get_model = tiny_model
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
