"""Store workspaces that 0.2.0 made of sources which a later release would ask about, or read otherwise.

Run it with that release on the path, and with the name of the archive to write.
"""

import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import prep

OPTIONS = {
    "deep": {},
    "dev": {},
    "columns": {"labels": ["t.csv"]},
    "metadata": {},
    "lists": {"labels": ["trainval.txt", "test.txt"]},
    "members": {},
    "masks": {"fit": "pad"},
    "numbers": {"labels": ["t.csv"]},
    "pairs": {},
}
ADDED = {
    "deep": "a/patient9/0.jpg",
    "dev": "dev/a/9.jpg",
    "columns": "6.jpg",
    "metadata": "a/9.jpg",
    "numbers": "6.jpg",
}


def picture(path, **options):
    cells = np.random.default_rng(list(path.encode())).integers(0, 256, (6, 8, 3), np.uint8)
    (file := Path("src", path)).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(cells).resize((24, 16), Image.Resampling.BICUBIC).save(file, **options)


def lay_out(case):
    paths = {
        "deep": [f"{'ab'[p % 2]}/patient{p}/{i}.jpg" for p in range(3) for i in range(2)],
        "dev": [f"{split}/{label}/0.jpg" for split in ("train", "dev", "test", "extra") for label in "ab"],
        "columns": [f"{i}.jpg" for i in range(6)],
        "metadata": [f"{'ab'[i % 2]}/{i}.jpg" for i in range(4)],
        "lists": [f"{i}.jpg" for i in range(6)],
        "members": [f"k{i}.input.jpg" for i in range(3)],
        "masks": [f"images/{i}.jpg" for i in range(3)],
        "numbers": [f"{i}.jpg" for i in range(6)],
        "pairs": [f"{side}/scene_{i}.jpg" for side in "AB" for i in range(3)],
    }[case]
    exif = Image.Exif()
    exif[274] = 3
    for path in paths:
        picture(path, **({"exif": exif} if case == "masks" else {}))
    if case == "columns":
        rows = (
            f"{i}.jpg,{('haze', 'clear')[i % 2]} primary,{('train', 'test')[i % 2]},C{i // 2}"
            for i in range(7)
        )
        Path("t.csv").write_text("\n".join(["file,tags,Usage,case_id", *rows]))
    if case == "numbers":
        Path("t.csv").write_text("file,steering\n" + "".join(f"{i}.jpg,{i % 3 / 4}\n" for i in range(7)))
    if case == "metadata":
        Path("src/metadata.csv").write_text("file_name,label\na/0.jpg,x\n")
    if case == "lists":
        Path("trainval.txt").write_text("0.jpg a\n1.jpg b\n")
        Path("test.txt").write_text("".join(f"{i}.jpg a\n" for i in range(2, 6)))
    if case == "members":
        for i in range(3):
            Path(f"src/k{i}.output.cls").write_text("0")
            Path(f"src/k{i}.json").write_text('{"split": "test"}')
        files = sorted(Path("src").iterdir())
        with tarfile.open("src/00000.tar", "w") as shard:
            for file in files:
                shard.add(file, file.name, filter=anonymous)
                file.unlink()
    if case == "masks":
        Path("src/masks").mkdir()
        for i in range(3):
            Image.fromarray(np.triu(np.full((16, 24), i + 1, np.uint8))).save(f"src/masks/{i}.png")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tarfile.open(sys.argv[1], "x:xz") as tar, tempfile.TemporaryDirectory() as root:
        for case, options in OPTIONS.items():
            Path(root, case).mkdir()
            os.chdir(Path(root, case))
            lay_out(case)
            prep.run("src", "out", work="work", size=24, workers=1, **options)
            Path("rows.json").write_text(json.dumps({row["path"]: row for row in prep.list_rows("work")}))
            history = json.loads(Path("work/history.json").read_text())
            Path("work/history.json").write_text(json.dumps({**history, "sources": []}))  # absolute paths
            Path("work/report.html").unlink()
            tar.add(".", case, filter=anonymous)
