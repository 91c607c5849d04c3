"""Store what this release writes, for the tests of later ones: `python -m tests.released.store VERSION`.

An archive has a folder for each case, with `src`, `work`, `out` and `expected.json`. Never rewrite one.
"""

import json
import sys
import tarfile
import tempfile
from contextlib import chdir
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import prep
from loaders import ShardDataset, ShardLoader, TrainTransform
from tests.helpers import put, rows


def squares(seed, side=4):
    """Squares of random colours, which compress well and differ under any two crops."""
    cells = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return Image.fromarray(cells.repeat(side, 0).repeat(side, 1))


def add_captioned(number, name="a"):
    """Large enough to be stored in JPEG tiles."""
    put(Path(f"src/{name}/p{number // 2}_{number}.png"), squares(number, 16))
    put(Path(f"src/{name}/p{number // 2}_{number}.txt"), f"légende {number}")


def add_tagged(number, name="a"):
    put(Path(f"src/{number}.png"), squares(number))
    with Path("src/tags.csv").open("a") as table:
        header = "" if table.tell() else "file,tags,site\n"
        table.write(f"{header}{number}.png,{name}{'|c' * (number % 2)},s{number % 5}\n")


def add_masked(number, name="a"):
    put(Path(f"src/images/{name}/{number}.png"), squares(number))
    put(Path(f"src/masks/{name}/{number}.png"), squares(number).getchannel("R").point(lambda red: red // 86))


def add_boxed(number, name="a"):
    put(Path(f"src/images/{number}.png"), squares(number))
    put(Path(f"src/labels/{number}.txt"), f"{int(name == 'a')} 0.5 0.5 0.{number + 10} 0.25\n")


ADD = {"captions": add_captioned, "tags": add_tagged, "masks": add_masked, "boxes": add_boxed}
OPTIONS = {
    "captions": {"group_pattern": r"(p\d+)_", "shard_size": "30kB"},
    "tags": {"labels": "src/tags.csv", "label_col": "tags", "folds": 3, "format": "lmdb"},
    "masks": {"masks": "src/masks"},
    "boxes": {},
}
SCHEDULES = {
    "shuffled": {},
    "balanced": {"sampling": "balanced"},
    "stratified on a rank": {"sampling": "stratified", "rank": 1, "world_size": 2},
    "blocks": {"read": "blocks"},
    "steps": {"steps_per_epoch": 4},
}
LOADERS = {
    "captions": {
        **{name: ({"fields": ["image", "label", "text"]}, options) for name, options in SCHEDULES.items()},
        "stream": ({"path": "out/train-{000000..000002}.tar", "fields": ["image", "label", "text"]}, {}),
    },
    "tags": {
        "shuffled fold": ({"fields": ["image", "label", "meta"], "fold": 1}, {}),
        "balanced fold": ({"fields": ["image", "label", "path"], "fold": 0}, {"sampling": "balanced"}),
    },
    "masks": {"shuffled": ({"fields": ["image", "mask", "path"]}, {})},
    "boxes": {"shuffled": ({"fields": ["image", "text", "path"]}, {})},
}


def open_loader(of_dataset, of_loader):
    dataset = ShardDataset(**{"path": "out", **of_dataset}, transform=TrainTransform(32, dtype=torch.uint8))
    return ShardLoader(dataset, 2, num_workers=0, seed=7, **of_loader)


def outline(batch):
    """A batch as JSON: a few of its pixels, which tell one crop from another, and its other fields."""
    pixels, *others = (field[..., 4::8, 4::8] if np.ndim(field) > 2 else field for field in batch)
    return [pixels.flatten().tolist(), [np.asarray(field).tolist() for field in others]]


def two_epochs(loader):
    return [outline(batch) for _ in range(2) for batch in loader]


def _stop_and_go_on(arguments):
    """A state from within the second epoch, and what a loader that was never stopped gives after it."""
    stopped, whole = open_loader(*arguments), open_loader(*arguments)
    list(stopped), list(whole), list(islice(stopped, 1))
    return {"arguments": arguments, "state": stopped.state_dict(), "rest": two_epochs(whole)[1:]}


def _store_case(case):
    for number in range(18):
        ADD[case](number, "aab"[number % 3])
    if case == "captions":
        put(Path("src/a/p0_twin.png"), squares(0, 16))
        put(Path("src/b/p0_empty.png"), b"")
    prep.run("src", "out", work="work", **OPTIONS[case])
    history = Path("work/history.json")  # which names the source by its absolute path
    history.write_text(json.dumps({**json.loads(history.read_text()), "sources": []}))
    Path("work/report.html").unlink()
    stops = {name: _stop_and_go_on(arguments) for name, arguments in LOADERS[case].items()}
    put(Path("expected.json"), json.dumps({"options": OPTIONS[case], "rows": rows("work"), "stops": stops}))


def _anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def store(version):
    archive = Path(__file__).with_name(f"{version}.tar.xz")
    with tempfile.TemporaryDirectory() as root, tarfile.open(archive, "x:xz") as tar:
        for case in ADD:
            Path(root, case).mkdir()
            with chdir(Path(root, case)):
                _store_case(case)
                tar.add(".", case, filter=_anonymous)


if __name__ == "__main__":
    store(sys.argv[1])
