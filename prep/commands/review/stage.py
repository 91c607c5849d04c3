"""Review a workspace: embed the images that are kept, look at their vectors, and store the findings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prep.columns import Ints, as_mask, numbered, position_in, wide
from prep.commands.report import leave_report
from prep.commands.review.labels import doubt_labels
from prep.commands.review.vectors import Vectors, vectors_of
from prep.errors import PrepError
from prep.executors import usable_cpus
from prep.graph import components, leaders, paired
from prep.options.base import takes
from prep.options.review import ReviewOptions
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.review import OUTLIER, forget_departed, review_folder, subjects, write_review

_LIBRARIES = ("faiss", "torch", "torchvision", "transformers")
_STORED = ("part", "offset", "length", "width", "height")


@dataclass(frozen=True)
class ReviewSummary:
    model: str
    images: int
    """Those that are kept."""
    embedded: int
    """Those that the model had not seen before, with identical ones counted once."""
    labelled: int
    """Images of one class each. Lists of classes and numbers are not checked."""
    checked: int
    """Those of them whose class has enough examples outside their own group."""
    agreeing: int
    """Those of these that cross-validation puts in their own class."""
    suggestions: int
    compared: int
    """Images outside train that have a nearest one in it."""
    closest: float | None
    """The highest similarity among those."""
    outliers: int
    report: str | None = None

    def lines(self) -> Iterator[str]:
        yield f"review: {counted(self.images, 'image')} ({self.embedded:,} newly embedded) with {self.model}"
        if self.checked:
            yield (
                f"  {self.suggestions:,} of {counted(self.checked, 'label')} may be wrong; "
                f"the model agrees with {self.agreeing / self.checked:.0%}"
            )
        if rest := self.labelled - self.checked:
            yield f"  {counted(rest, 'label')} not checked, for too few examples in other groups"
        if not self.labelled:
            yield "  no labels checked, as that needs one class for each image"
        if self.closest is not None:
            yield f"  {self.compared:,} held out, whose similarity to train is up to {self.closest:.2f}"
        yield f"  {counted(self.outliers, 'outlier')}"
        yield f"Nothing was changed. Judge them in {self.report or '`prep list`'}"


@takes(ReviewOptions)
def review(options: ReviewOptions) -> ReviewSummary:
    """Look at the workspace `work` with a pretrained model, as `prep review` does."""
    workspace = Workspace.open(options.work)
    if missing := [name for name in _LIBRARIES if find_spec(name) is None]:
        raise PrepError(
            f"A review needs {', '.join(missing)}; install it with pip install 'shardprep[review]'."
        )
    with workspace.locked():
        workspace.current("split")
        rows = subjects(workspace, _STORED)
        rows = rows.filter(rows["kept"])
        if not len(rows):
            raise PrepError(f"{options.work} keeps no image to review; `prep list` shows why.")
        summary = _review(workspace, rows, os.fspath(options.model), options.workers or usable_cpus())
    return replace(summary, report=leave_report(options.work))


def _review(workspace: Workspace, rows: pa.Table, model: str, cpus: int) -> ReviewSummary:
    # Late, as they need the extra.
    from prep.commands.review.model import load_backbone
    from prep.commands.review.neighbours import outliers

    backbone = load_backbone(model)
    image, checksums = numbered(rows["checksum"])
    firsts = np.unique(image, return_index=True)[1]
    stored = pa.table({name: wide(rows[name]) for name in ("path", "checksum", *_STORED)})
    forget_departed(workspace)
    vectors, embedded = vectors_of(
        checksums.to_numpy(),
        review_folder(workspace) / backbone.identity,
        lambda images: backbone.embed(workspace.root, stored.take(firsts[images]), cpus),
    )

    classes = pa.array(workspace.schema().label.classes, pa.string())
    labels, cluster = position_in(rows["label"], classes), numbered(rows["cluster"])[0]
    doubts = doubt_labels(vectors, image, labels, _joined(image, cluster, numbered(rows["group"])[0]))
    is_outlier, oddness = outliers(vectors, _joined(image, cluster)[firsts], cpus)
    closest, similarity = _nearest_in_train(vectors, image, rows, cpus)
    findings = {
        **{name: rows[name] for name in ("checksum", "label", "in_train")},
        "suggested_label": classes.take(pa.array(doubts.suggested, mask=doubts.suggested < 0)),
        "confidence": pa.array(doubts.confidence, mask=doubts.suggested < 0),
        "nearest": checksums.take(closest),
        "similarity": similarity,
        OUTLIER: is_outlier[image],
        "oddness": pa.array(oddness[image], from_pandas=True),
    }
    write_review(workspace, pa.table(findings))
    return ReviewSummary(
        model=model,
        images=len(rows),
        embedded=embedded,
        labelled=int((labels >= 0).sum()),
        checked=int(doubts.judged.sum()),
        agreeing=int(doubts.agrees.sum()),
        suggestions=int((doubts.suggested >= 0).sum()),
        compared=len(closest) - closest.null_count,
        closest=pc.max(similarity).as_py(),
        outliers=int(is_outlier[image].sum()),
    )


def _nearest_in_train(vectors: Vectors, image: Ints, rows: pa.Table, cpus: int) -> tuple[pa.Array, pa.Array]:
    """For each row in another split, the most similar image in train, and how similar it is."""
    from prep.commands.review.neighbours import nearest

    in_train = as_mask(rows["in_train"])
    held_out = as_mask(rows["split"].is_valid()) & ~in_train
    found, scores = nearest(vectors, image[held_out], np.unique(image[in_train]), 1, cpus)
    closest, similarity = np.full(len(rows), -1), np.zeros(len(rows), np.float32)
    closest[held_out], similarity[held_out] = found[:, 0], scores[:, 0]
    return pa.array(closest, mask=closest < 0), pa.array(similarity, mask=closest < 0)


def _joined(*groupings: Ints) -> Ints:
    """A number for each row, the same for those that share a group in any of these. -1 is no group."""
    links = []
    for groups in groupings:
        rows = np.flatnonzero(groups >= 0)
        links.append(paired(rows, rows[leaders(groups[rows], rows)]))
    return components(len(groupings[0]), np.concatenate(links))
