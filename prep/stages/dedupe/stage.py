"""Dedupe a workspace: match its images, decide which rows stay, and commit the tables."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from prep.columns import whole
from prep.errors import UsageError
from prep.graph import Pairs, distinct
from prep.options.base import AnyPath
from prep.options.dedupe import DedupeOptions
from prep.stages.dedupe.flagging import flag
from prep.stages.dedupe.matching.cache import cache_folder
from prep.stages.dedupe.matching.corpus import Corpus, read_corpus
from prep.stages.dedupe.matching.judge import LEAST_PROOF_SIDE, Judge, is_too_small
from prep.stages.dedupe.matching.matchers import HashMatcher, Matcher, PixelMatcher
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.searched import SEARCHED, to_search
from prep.stages.dedupe.summary import DedupeSummary, summarise
from prep.stages.dedupe.tallying import with_tallies
from prep.stages.dedupe.verdicts.clusters import Linker
from prep.stages.dedupe.verdicts.overrides import read_overrides
from prep.stages.dedupe.verdicts.resolve import read_files, resolve
from prep.stages.dedupe.verdicts.tables import looks_table, pairs_table, rows_table
from prep.wording import counted
from prep.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reference:
    """A dataset of `--against`, whose images ours must not match."""

    source: AnyPath
    workspace: Workspace
    images: int


def run_dedupe(
    workspace: Workspace, options: DedupeOptions, found: Mapping[str, Reference], *, thinned: bool = False
) -> DedupeSummary:
    """The caller holds the workspace, and has `found` the datasets of `--against`.

    `thinned` says that the images are what is left of a dataset whose variants were tied before.
    """
    others = [reference.workspace for reference in found.values()]
    if options.hash:
        _refuse_other_framing(workspace, others)
    corpus = read_corpus(workspace, others)
    paths, image_of = whole(workspace.table(workspace.resized(), ["path"])["path"]), corpus.image_of
    overrides = read_overrides(workspace, options.overrides, paths, image_of, encoding=options.encoding)
    _explain_small_images(corpus, options)
    workspace.begin("dedupe")

    judge = Judge(cache_folder(workspace, corpus), corpus, Workers(options.workers, options.executor))
    matcher, distance = Matcher(judge), options.distance or 0
    if options.hash:
        matcher = HashMatcher(judge, options.hash, distance, overrides.apart)
    elif options.compares_pixels:
        matcher = PixelMatcher(judge, thinned)

    flagged = flag(workspace, judge, overrides, options.skip, signed=isinstance(matcher, PixelMatcher))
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
        "against_images": corpus.foreign_paths.is_valid().true_count,
        "overrides": len(overrides.table),
        **({"skip": sorted(set(options.skip))} if options.skip else {}),
    }
    aside = (image_of >= 0) & (files.image < 0)
    searched = to_search(workspace, corpus, clusters.picture, verdicts.kept, aside, overrides, settings)
    if options.tie == "variants":
        clusters = linker.joined(clusters, matcher.ties(searched.images))

    rows = flagged.added_to(rows_table(files, clusters, verdicts, corpus))
    tables = {
        "rows": with_tallies(rows, workspace, judge.workers),
        "pairs": pairs_table(files, clusters, verdicts, corpus),
        "overrides": overrides.table,
    }
    if isinstance(matcher, PixelMatcher):
        looks = looks_table(matcher.outlines(np.arange(corpus.own)), corpus)
        tables["looks"] = looks.append_column(SEARCHED, [searched.rows])
    details = {"against": {name: reference.images for name, reference in found.items()}} if found else {}
    workspace.commit("dedupe", settings, tables, {**details, SEARCHED: searched.key})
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
