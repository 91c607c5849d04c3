"""Dedupe a workspace: match its images, decide which rows stay, and commit the tables."""

import logging
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from prep.graph import Numbers, Pairs, distinct
from prep.options.dedupe import DedupeOptions
from prep.stages.dedupe.against import Reference, foreign_paths_of, refuse_other_framing
from prep.stages.dedupe.matching.cache import cache_folder
from prep.stages.dedupe.matching.corpus import Corpus, read_corpus
from prep.stages.dedupe.matching.judge import LEAST_PROOF_SIDE, is_too_small
from prep.stages.dedupe.matching.matchers import match_bytes, match_hashes, match_pixels
from prep.stages.dedupe.matching.workers import Workers
from prep.stages.dedupe.pixels.signature import Codes
from prep.stages.dedupe.summary import DedupeSummary, summarise
from prep.stages.dedupe.verdicts.clusters import Linker
from prep.stages.dedupe.verdicts.overrides import read_overrides
from prep.stages.dedupe.verdicts.resolve import image_ranks, resolve
from prep.stages.dedupe.verdicts.samples import read_samples
from prep.stages.dedupe.verdicts.tables import pairs_table, rows_table
from prep.wording import counted
from prep.workspace import Workspace

log = logging.getLogger(__name__)


def run_dedupe(
    workspace: Workspace, options: DedupeOptions, found: Mapping[str, Reference], *, thinned: bool = False
) -> DedupeSummary:
    """The caller holds the workspace, and has `found` the datasets of `--against`.

    `thinned` says that the images are what is left of a dataset whose variants were tied before.
    """
    others = [reference.workspace for reference in found.values()]
    workers = Workers(options.workers, options.executor)
    if options.hash:
        refuse_other_framing(workspace, others)
    corpus = read_corpus([workspace, *others])
    image_of = corpus.image_of[0]
    paths = workspace.table(workspace.resized(), ["path"])["path"].combine_chunks()
    overrides = read_overrides(workspace, options.overrides, paths, image_of, encoding=options.encoding)
    _explain_small_images(corpus, options)
    workspace.begin("dedupe")

    cache, distance = cache_folder(workspace, corpus), options.distance or 0
    if options.hash:
        matches = match_hashes(cache, corpus, options.hash, distance, overrides.apart, workers)
    elif options.compares_pixels:
        matches = match_pixels(cache, corpus, workers, thinned=thinned)
    else:
        matches = match_bytes()

    samples = read_samples(workspace, image_of, overrides.drop)
    foreign_paths = foreign_paths_of(corpus, others)
    foreign = np.flatnonzero(foreign_paths.is_valid())
    linker = Linker(matches, len(corpus.images), corpus.own, overrides.apart)
    clusters = linker.pictures(image_ranks(samples, linker.count))
    clusters = linker.joined(clusters, _deciding_ties(linker, options))
    verdicts = resolve(samples, clusters, matches, overrides, options, foreign)
    if options.tie == "variants":
        # What a search finds depends on the images in it. An audit of the dataset will repeat this one.
        clusters = linker.joined(clusters, matches.ties(np.unique(image_of[verdicts.kept])))
    settings = {
        "drop": options.drop,
        "tie": options.tie,
        "on_conflict": options.on_conflict,
        "hash": options.hash,
        "distance": distance if options.hash else None,
        "against_images": len(foreign),
        "overrides": len(overrides.table),
    }
    tables = {
        "rows": rows_table(samples, clusters, verdicts, foreign_paths),
        "pairs": pairs_table(samples, clusters, verdicts, foreign_paths),
        "overrides": overrides.table,
    }
    if matches.outlines:
        tables["looks"] = _looks_table(matches.outlines(np.arange(corpus.own)), image_of)
    details = {"against": {name: reference.images for name, reference in found.items()}} if found else {}
    workspace.commit("dedupe", settings, tables, details)
    return summarise(samples, clusters, verdicts)


def _looks_table(outlines: Codes, image_of: Numbers) -> pa.Table:
    """Each row's outline, by which split knows a picture that returns re-encoded under another name."""
    looks = pa.Array.from_buffers(pa.binary(32), len(outlines), [None, pa.py_buffer(outlines.tobytes())])
    return pa.table({"look": looks.take(pa.array(image_of, mask=image_of < 0))})


def _deciding_ties(linker: Linker, options: DedupeOptions) -> Pairs:
    """The ties that can cost a row its place. Variants can only through `--against` or `--drop variants`."""
    matches, everything = linker.matches, np.arange(linker.count)
    ties = [matches.suspects[matches.seems_copy(matches.suspects)]] if options.tie != "exact" else []
    if options.tie == "variants" and (options.against or options.drop == "variants"):
        ties.append(matches.ties(everything))
    elif options.drop == "variants":
        variants = matches.ties(everything)
        ties.append(variants[matches.is_variant(variants)])
    return distinct(*ties)


def _explain_small_images(corpus: Corpus, options: DedupeOptions) -> None:
    small = int(is_too_small(corpus.images[: corpus.own]).sum())
    if small and options.drop in ("copies", "variants"):
        log.info(
            "Resize shrank %s below %d pixels a side, too few to prove a copy; of those only identical files "
            "are dropped, and other matches are tied.",
            counted(small, "image"),
            LEAST_PROOF_SIDE,
        )
