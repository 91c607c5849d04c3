"""Dedupe a workspace: match its images, decide which rows stay, and commit the tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prep.errors import UsageError
from prep.executors.tasks import TaskSummary
from prep.graph import Pairs, distinct
from prep.options.base import AnyPath
from prep.options.dedupe import DedupeOptions
from prep.options.values import read_task
from prep.stages.dedupe.flagging import flag
from prep.stages.dedupe.matching.cache import cache_folder
from prep.stages.dedupe.matching.corpus import Corpus, read_corpus
from prep.stages.dedupe.matching.judge import LEAST_PROOF_SIDE, Judge, is_too_small
from prep.stages.dedupe.matching.matchers import HashMatcher, Matcher, PixelMatcher
from prep.stages.dedupe.matching.signatures import remove_unused
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.searched import SEARCHED, to_search
from prep.stages.dedupe.summary import DedupeSummary, summarise
from prep.stages.dedupe.tallying import tally_columns
from prep.stages.dedupe.verdicts.clusters import Linker
from prep.stages.dedupe.verdicts.overrides import read_overrides
from prep.stages.dedupe.verdicts.resolve import read_files, resolve
from prep.stages.dedupe.verdicts.tables import looks_table, pairs_table, rows_table, with_columns
from prep.wording import counted
from prep.workspace import Workspace
from prep.workspace.files import Batches

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reference:
    """A dataset of `--against`, whose images ours must not match."""

    source: AnyPath
    workspace: Workspace
    images: int


def run_dedupe(
    workspace: Workspace, options: DedupeOptions, found: Mapping[str, Reference], *, thinned: bool = False
) -> DedupeSummary | TaskSummary:
    """The caller holds the workspace, and has `found` the datasets of `--against`.

    `thinned` says that the images are what is left of a dataset whose variants were tied before.
    """
    others = [reference.workspace for reference in found.values()]
    if options.hash:
        _refuse_other_framing(workspace, others)
    corpus = read_corpus(workspace, others)
    overrides = read_overrides(workspace, options.overrides, corpus.image_of, encoding=options.encoding)
    _explain_small_images(corpus, options)
    workspace.begin("dedupe")

    cache, task = cache_folder(workspace, corpus), read_task(options.task, options.commit_only)
    workers = Workers(cache, options.workers, options.executor, task, options.commit_only)
    judge = Judge(corpus, workers)
    matcher, distance = Matcher(judge), options.distance or 0
    if options.hash:
        matcher = HashMatcher(judge, options.hash, distance, overrides.apart)
    elif options.compares_pixels:
        matcher = PixelMatcher(judge, thinned)

    flagged = flag(corpus, workers, overrides, options.skip)
    overrides = replace(overrides, drop=overrides.drop | flagged.skipped)
    files = read_files(workspace, corpus, overrides.drop)
    linker = Linker(matcher, overrides.together, overrides.apart)
    clusters = linker.joined(linker.pictures(files.image_rank), _deciding_ties(matcher, options))
    verdicts = resolve(files, clusters, matcher, overrides, options)

    settings = {
        "drop": options.drop,
        "tie": options.tie,
        "on_conflict": options.on_conflict,
        "hash": options.hash,
        "distance": distance if options.hash else None,
        "against_images": int(np.count_nonzero(corpus.foreign >= 0)),
        "overrides": len(overrides.table),
        **({"skip": sorted(set(options.skip))} if options.skip else {}),
    }
    aside = (corpus.image_of >= 0) & (files.image < 0)
    searched = to_search(workspace, corpus, clusters.picture, verdicts.kept, aside, overrides, settings)
    if options.tie == "variants":
        clusters = linker.joined(clusters, matcher.ties(searched.images))
        # An audit will search only what is kept.
        if matcher.looks_closer(kept := np.unique(corpus.image_of[verdicts.kept]), searched.images):
            clusters = linker.joined(clusters, matcher.ties(kept))
    if options.task is not None:
        return TaskSummary("dedupe", options.task, workers.parts, workers.written)

    rows = ((at, flagged.added_to(at, piece)) for at, piece in rows_table(files, clusters, verdicts, corpus))
    tables: dict[str, Batches] = {
        "rows": with_columns(rows, tally_columns(workspace, corpus.image_of >= 0, workers)),
        "pairs": pairs_table(clusters, verdicts, corpus),
        "overrides": overrides.table,
    }
    if isinstance(matcher, PixelMatcher):
        tables["looks"] = with_columns(looks_table(matcher.outlines, corpus), {SEARCHED: searched.rows})
    details = {"against": {name: reference.images for name, reference in found.items()}} if found else {}
    workspace.commit("dedupe", settings, tables, {**details, SEARCHED: searched.key})
    workers.discard()
    remove_unused(cache, corpus)
    return summarise(files, clusters, verdicts, flagged)


def _deciding_ties(matcher: Matcher, options: DedupeOptions) -> Pairs:
    """The ties that can cost a row its place. Variants can only through `--against` or `--drop variants`.

    With `--skip` they are sought here too, as the later search sees only what is kept, and a skipped image
    still ties.
    """
    everything = np.arange(len(matcher.corpus.images))
    ties = [matcher.suspects[matcher.seems_copy(matcher.suspects)]] if options.tie != "exact" else []
    if options.tie == "variants" and (options.against or options.skip or options.drop == "variants"):
        ties.append(matcher.ties(everything))
    elif options.drop == "variants":
        variants = matcher.ties(everything)
        ties.append(variants[matcher.is_variant(variants)])
    return distinct(*ties)


def _refuse_other_framing(workspace: Workspace, others: Sequence[Workspace]) -> None:
    """A classic hash is of the whole stored image, so it cannot see through cropping or padding."""
    for other in others:
        if _framing(other) != _framing(workspace):
            raise UsageError(
                f"--hash would miss matches in {other.root}, whose images are {_framing(other)} while those "
                f"of {workspace.root} are {_framing(workspace)}; give --against its source folder instead, "
                "resize both with the same --fit and --background, or leave out --hash."
            )


def _framing(workspace: Workspace) -> str:
    settings = workspace.resized().settings
    if settings["fit"] == "pad":
        return f"padded with #{bytes(settings['background']).hex()}"
    return "cropped" if settings["fit"] == "crop" else "whole"


def _explain_small_images(corpus: Corpus, options: DedupeOptions) -> None:
    small = int(is_too_small(corpus.images[: corpus.own]).sum())
    if small and options.drop in ("copies", "variants"):
        log.info(
            "Resize shrank %s below %d pixels a side, too few to prove a copy; of those only identical files "
            "are dropped, and other matches are tied.",
            counted(small, "image"),
            LEAST_PROOF_SIDE,
        )
