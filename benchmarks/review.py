"""How well `prep review` finds planted wrong labels, beside cleanlab, and what its steps cost at scale.

    python benchmarks/review.py labels WORK [--cleanlab PYTHON] [--draws 20]
    python benchmarks/review.py scale 1000000

WORK is a workspace with one class an image, whose labels count as the truth. Its vectors are cached, so
only the first run needs the model's time. PYTHON is an interpreter that has cleanlab, which gets the same
vectors, the same planted labels and folds that keep the same clusters together.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STRENGTHS = (1, 10)
"""Of cleanlab's logistic regression: its default C, and a weaker penalty."""


def planted(truth, share, seed):
    rng, classes = np.random.default_rng(seed), truth.max() + 1
    others = (truth + rng.integers(1, classes, len(truth))) % classes
    return np.where(rng.random(len(truth)) < share, others, truth)


def by_cleanlab(file):
    """Runs in the other interpreter, and replaces the file with the suggestions."""
    from cleanlab.filter import find_label_issues
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    given, found = dict(np.load(file)), {}
    for strength in STRENGTHS:
        suggestions = []
        for labels in given["draws"]:
            chances = cross_val_predict(
                LogisticRegression(C=strength, max_iter=500),
                given["vectors"].astype(np.float32),
                labels,
                groups=given["groups"],
                cv=StratifiedGroupKFold(10),
                method="predict_proba",
            )
            suggestions.append(np.where(find_label_issues(labels, chances, n_jobs=1), chances.argmax(1), -1))
        found[f"cleanlab, C={strength}"] = suggestions
    np.savez(file, **found)


def measure_labels(arguments):
    import pyarrow.compute as pc

    from prep.columns import numbered
    from prep.commands.review.labels import doubt_labels
    from prep.commands.review.model import load_backbone
    from prep.commands.review.vectors import vectors_of
    from prep.executors import usable_cpus
    from prep.workspace import Workspace
    from prep.workspace.review import review_folder, subjects

    workspace, backbone = Workspace.open(arguments.work), load_backbone(arguments.model)
    rows = subjects(workspace, ("part", "offset", "length", "width", "height"))
    rows = rows.filter(pc.and_(rows["kept"], rows["label"].is_valid()))
    rows = rows.take(np.sort(np.unique(rows["checksum"], return_index=True)[1]))
    vectors, _ = vectors_of(
        rows["checksum"].to_numpy(),
        review_folder(workspace) / backbone.identity,
        lambda images: backbone.embed(workspace.root, rows.take(images), usable_cpus()),
    )
    truth, groups = numbered(rows["label"])[0], numbered(pc.coalesce(rows["cluster"], rows["path"]))[0]
    random = np.random.default_rng(0).permutation(truth)
    draws = [truth, random, *(planted(truth, arguments.share, seed) for seed in range(arguments.draws))]
    found = {
        "prep review": [doubt_labels(vectors, np.arange(len(truth)), one, groups).suggested for one in draws]
    }
    if arguments.cleanlab:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(file := Path(folder, "draws.npz"), vectors=vectors, groups=groups, draws=draws)
            subprocess.run([arguments.cleanlab, "-Wignore", __file__, "cleanlab", file], check=True)
            found |= np.load(file)

    print(
        f"{len(truth):,} images, {truth.max() + 1} classes, {arguments.draws} draws of {arguments.share:.0%}"
    )
    print("| Tool | Put right | Suggestions true | Doubted of the given labels | Of shuffled ones |")
    print("|---|---|---|---|---|")
    for tool, (clean, shuffled, *suggested) in found.items():
        is_wrong, suggested = np.array(draws[2:]) != truth, np.array(suggested)
        right = (is_wrong & (suggested == truth)).sum(axis=1)
        shares = (
            right / np.maximum(is_wrong.sum(axis=1), 1),
            right / np.maximum((suggested >= 0).sum(axis=1), 1),
        )
        cells = [f"{share.mean():.0%} ({share.min():.0%}–{share.max():.0%})" for share in shares]
        print(
            "|", " | ".join([tool, *cells, *(f"{(one >= 0).mean():.1%}" for one in (clean, shuffled))]), "|"
        )


def measure_scale(arguments):
    """On made-up vectors of 1,000 classes, which vary along 32 directions and a little along all others."""
    from prep.commands.review.labels import doubt_labels
    from prep.commands.review.neighbours import nearest, outliers
    from prep.executors import usable_cpus

    rng, count, cpus = np.random.default_rng(0), arguments.images, usable_cpus()
    truth, images, vectors = (
        rng.integers(0, 1000, count),
        np.arange(count),
        np.empty((count, 384), np.float16),
    )
    centres, directions = rng.normal(size=(1000, 32)), rng.normal(size=(32, 384))
    pieces = np.array_split(images, count // 10_000 + 1)
    for piece in pieces:
        points = (centres[truth[piece]] + rng.normal(0, 0.7, (len(piece), 32))) @ directions
        points += rng.normal(0, 2, points.shape)
        vectors[piece] = points / np.linalg.norm(points, axis=1, keepdims=True)

    def timed(name, step, *values):
        start = time.process_time()
        result = step(*values)
        print(f"{name}: {1000 * (time.process_time() - start) / count:.3f} CPU ms an image")
        return result

    held_out = count // 5
    timed("labels", doubt_labels, vectors, images, planted(truth, 0.05, 0), images)
    timed("outliers", outliers, vectors, images, cpus)
    found, _ = timed("nearest", nearest, vectors, images[:held_out], images[held_out:], 1, cpus)
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000:,.0f} MB")
    asked = vectors[: min(held_out, 300)].astype(np.float32)
    exact = np.hstack([asked @ vectors[piece].astype(np.float32).T for piece in pieces])[:, held_out:]
    print(f"the very nearest: {(exact.argmax(axis=1) + held_out == found[: len(asked), 0]).mean():.1%}")


def main():
    if sys.argv[1:2] == ["cleanlab"]:
        return by_cleanlab(sys.argv[2])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    labels, scale = commands.add_parser("labels"), commands.add_parser("scale")
    labels.add_argument("work")
    labels.add_argument("--model", default="facebook/dinov2-small")
    labels.add_argument("--cleanlab", metavar="PYTHON")
    labels.add_argument("--draws", type=int, default=20)
    labels.add_argument("--share", type=float, default=0.05)
    labels.set_defaults(measure=measure_labels)
    scale.add_argument("images", type=int)
    scale.set_defaults(measure=measure_scale)
    arguments = parser.parse_args()
    return arguments.measure(arguments)


if __name__ == "__main__":
    main()
