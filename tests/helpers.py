"""What tests share: made-up pictures, the `prep` command, and reading its output with stock tools."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

PREP = str(Path(sys.executable).with_name("prep"))


def texture(seed, width=64, height=48):
    """A smooth picture, unlike that of any other seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (12, 16, 3), np.uint8)
    return Image.fromarray(cells).resize((width, height), Image.Resampling.BICUBIC)


def encoded(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **{"quality": 92, **options})
    return buffer.getvalue()


def tar_of(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return buffer.getvalue()


def put(path, content):
    """Write bytes, text or a picture (in the format that the suffix names), making the folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, Image.Image):
        content = encoded(content, Image.registered_extensions()[path.suffix.lower()])
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def put_pictures(root, names, first_seed=0):
    """A different picture under each relative name."""
    for seed, name in enumerate(names, first_seed):
        put(root / name, texture(seed))
    return root


def command(*args, cwd=None, **options):
    """Run the installed `prep` command, which must never print a traceback."""
    done = subprocess.run(
        [PREP, *map(str, args)], capture_output=True, text=True, cwd=cwd, timeout=300, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def rows(work):
    """The rows of `prep list`, by path."""
    from prep import list_rows

    return {row["path"]: row for row in list_rows(work)}


def tar_samples(out, split="*"):
    """Each sample's members by extension, by source path, in stored order, read with tarfile alone."""
    samples = defaultdict(dict)
    for shard in sorted(Path(out).glob(f"{split}-*.tar")):
        with tarfile.open(shard) as tar:
            for member in tar:
                key, extension = member.name.split(".", 1)
                samples[key][extension] = tar.extractfile(member).read()
    return {json.loads(sample["json"])["path"]: sample for sample in samples.values()}


def digests(folder):
    """Of every file, less those of a version that an update has kept."""
    return {
        str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).hexdigest()
        for path in Path(folder).rglob("*")
        if path.is_file() and ".previous" not in path.relative_to(folder).parts
    }
