"""What dedupe finds and what it confuses, beside pHash, imagededup's rule and PDQ on the same files.

    pip install pdqhash
    python benchmarks/dedupe_quality.py PHOTOS [--faces DIR] [--cifair DIR PAIRS.csv] [--seed N]

PHOTOS is a folder of distinct photos. Each is edited in one way only, so no match comes through a chain.
`--faces` has a folder for each person. PAIRS.csv has the columns a, b and judgment (`same shot` counts).
"""

import argparse
import csv
import random
import tempfile
from collections import defaultdict
from collections.abc import Callable
from itertools import combinations, cycle
from pathlib import Path

import imagehash
import numpy as np
import pdqhash
from dedupe_edits import COPIES, EVERYDAY, HARD, lookalikes, open_photo, smooth_object
from PIL import Image
from scipy.fft import dctn

import prep

Pair = tuple[str, str]
SMOOTH = "smooth object on white"
OURS = "shardprep"


def plant(folder: Path, photos: list[Path], faces: Path | None, rng: random.Random) -> dict[str, list[Pair]]:
    """Write files named SUBJECT_WHAT, and return the pairs that each kind of edit made."""
    folder.mkdir()
    edits = {name: (edit, "jpg", 90) for name, edit in (EVERYDAY | HARD).items()} | COPIES
    pairs = defaultdict(list)
    originals = [(f"photo{n}", open_photo(path)) for n, path in enumerate(rng.sample(photos, len(photos)))]
    jobs = list(zip(originals, cycle(edits.items())))
    for number, edit in enumerate(EVERYDAY.values()):
        jobs.append(((f"object{number}", smooth_object(rng)), (SMOOTH, (edit, "jpg", 90))))
    for (subject, image), (name, (edit, extension, quality)) in jobs:
        pair = f"{subject}_original.jpg", f"{subject}_edited.{extension}"
        image.save(folder / pair[0], quality=92)
        edit(image, rng).save(folder / pair[1], quality=quality)
        pairs[name].append(pair)
    for number, (kind, image) in enumerate(lookalikes(rng)):
        image.save(folder / f"{kind}{number}_original.jpg", quality=92)
    for path in sorted(faces.glob("*/*")) if faces else ():
        Image.open(path).save(folder / f"face-{path.parent.name}_{path.stem}.png")
    return pairs


def imagededup_hash(image: Image.Image) -> np.ndarray:
    """Its default, PHash: unlike imagehash, it leaves the mean out of the median."""
    terms = dctn(np.asarray(image.resize((32, 32), Image.Resampling.LANCZOS).convert("L"), float))[
        :8, :8
    ].ravel()
    return (terms >= np.median(terms[1:]))[None]


PEERS: dict[str, tuple[Callable[[Image.Image], np.ndarray], int]] = {
    "Equal pHash": (lambda image: imagehash.phash(image).hash.reshape(1, -1), 0),
    "imagededup's rule": (imagededup_hash, 10),
    "PDQ with flips": (lambda image: np.array(pdqhash.compute_dihedral(np.asarray(image))[0]), 31),
}
"""For each, an image's hashes as rows of bits, the upright one first, and the distance that matches."""


def matches(folder: Path, work: Path) -> tuple[dict[str, set[Pair]], dict[str, dict]]:
    """The pairs that each method matches, and our rows."""
    prep.resize(folder, work)
    prep.dedupe(work)
    rows = {row["path"]: row for row in prep.list_rows(work)}
    paths, clusters = sorted(rows), defaultdict(list)
    for path in paths:
        clusters[rows[path]["cluster"] or path].append(path)
    found = {}
    for name, (hashes, distance) in PEERS.items():
        signs = (
            np.array([hashes(Image.open(folder / path).convert("RGB")) for path in paths], np.float32) * 2 - 1
        )
        close = (signs.shape[2] - (signs @ signs[:, 0].T).max(axis=1)) / 2 <= distance
        found[name] = {(paths[a], paths[b]) for a, b in np.argwhere(np.triu(close | close.T, 1))}
    found[OURS] = {pair for members in clusters.values() for pair in combinations(members, 2)}
    return found, rows


def subject(path: str) -> str:
    return path.partition("_")[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--faces", type=Path)
    parser.add_argument("--cifair", type=Path, nargs=2, metavar=("DIR", "PAIRS.csv"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5, help="how many times to deal the edits afresh")
    args = parser.parse_args()

    rng, methods = random.Random(args.seed), [*PEERS, OURS]
    hits = defaultdict(list)  # for each row of the table, a flag for each pair and method
    confused = defaultdict(lambda: np.zeros(len(methods), int))
    dropped, wrong_drops = [], []
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            pairs = plant(Path(scratch, "src"), sorted(args.photos.iterdir()), args.faces, rng)
            found, rows = matches(Path(scratch, "src"), Path(scratch, "work"))
        for name, planted in pairs.items():
            flags = [[tuple(sorted(pair)) in found[method] for method in methods] for pair in planted]
            hits["copies" if name in COPIES else "everyday edits" if name in EVERYDAY else name] += flags
            hits["all variants"] += [] if name in COPIES else flags
        dropped += [
            rows[a]["duplicate_of"] == b or rows[b]["duplicate_of"] == a
            for name in COPIES
            for a, b in pairs[name]
        ]
        for path, row in rows.items():
            keeper = row["duplicate_of"]
            if keeper and (subject(keeper) != subject(path) or path.startswith("face")):
                wrong_drops.append(path)
        for column, method in enumerate(methods):
            for a, b in found[method]:
                kind = a[:4] if a[:4] == b[:4] and a[:4] in ("face", "page", "flat") else "other"
                confused[kind][column] += subject(a) != subject(b)
    if args.cifair:
        with tempfile.TemporaryDirectory() as scratch, args.cifair[1].open() as file:
            found, _ = matches(args.cifair[0], Path(scratch, "work"))
            real = [
                tuple(sorted((row["a"], row["b"])))
                for row in csv.DictReader(file)
                if row["judgment"] == "same shot"
            ]
        hits["ciFAIR's real pairs"] = [[pair in found[method] for method in methods] for pair in real]

    print("| Matched | Pairs |", " | ".join(methods), "|\n" + "|---" * (len(methods) + 2) + "|")
    for name in ("copies", "everyday edits", *HARD, SMOOTH, "all variants", "ciFAIR's real pairs"):
        if hits[name]:
            print(
                f"| {name} | {len(hits[name]):,} |",
                " | ".join(f"{share:.1%}" for share in np.mean(hits[name], axis=0)),
                "|",
            )
    print("\n| Different subjects matched |", " | ".join(methods), "|\n" + "|---" * (len(methods) + 1) + "|")
    for kind, title in {
        "face": "faces",
        "page": "pages",
        "flat": "flat colours",
        "other": "anything else",
    }.items():
        print(f"| {title} |", " | ".join(f"{count:,}" for count in confused[kind]), "|")
    print(f"\nDropped {sum(dropped)} of {len(dropped)} copies and {len(wrong_drops)} different pictures.")


if __name__ == "__main__":
    main()
