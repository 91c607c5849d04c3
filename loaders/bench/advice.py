"""From findings to the settings to paste, and to what to try next.

A remedy scales the measured rate by the cost of an image before and after it. Remedies are listed here
from the least trouble to the most, and ranked by the rate that they give: among those that feed the model,
the least trouble comes first.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from loaders.bench.findings import HEADROOM, Findings, side_to_store

_WORTH_TRYING = 1.1
_STILL_SCALING = 0.25  # of the gain that the last workers would bring if each added as much as the others
_LINK_BOUND = 0.7  # of the link's pace
_MEMORY_SHARE = 0.5  # for preloading: the workers and the model need the rest


@dataclass(frozen=True)
class Remedy:
    name: str
    text: str
    images_per_second: float | None
    """Predicted, for this remedy alone."""


def settings(findings: Findings) -> list[str]:
    """Lines of Python."""
    setup = findings.setup
    names: dict[str, list[str]] = {"loaders": ["ShardDataset", "ShardLoader"]}
    names.setdefault(setup.transform_module, []).append(setup.transform.partition("(")[0])
    device = "" if setup.device is None else f", device={setup.device!r}"
    fold = ", fold=0" if setup.needs_fold else ""
    return [
        *(f"from {module} import {', '.join(sorted(found))}" for module, found in names.items()),
        f"dataset = ShardDataset({setup.path!r}, {setup.split!r}, {setup.transform}{fold})",
        f"loader = ShardLoader(dataset, batch_size={setup.batch_size}, "
        f"num_workers={findings.best.workers}, persistent_workers=True{device})",
    ]


def remedies(findings: Findings) -> list[Remedy]:
    """The most useful first. Never empty."""
    now, needed = findings.best.images_per_second, findings.needed
    if findings.keeps_up:
        spare = now / (needed or now) - 1
        text = f"Nothing: the loader keeps up, with {spare:.0%} to spare."
        if spare < HEADROOM - 1:
            text += " That is little, so check loader.stats in training."
        if findings.setup.transform_module == "loaders":  # the starvation warning cannot name the user's
            text += " If you train with another transform, measure that with --transform."
        return [Remedy("nothing", text, None)]
    found = [
        remedy for remedy in _measured(findings) if (remedy.images_per_second or 0) >= _WORTH_TRYING * now
    ]
    found.sort(key=lambda remedy: -min(remedy.images_per_second or 0, HEADROOM * (needed or math.inf)))
    if _is_link_bound(findings):
        return found or [Remedy("copy", "Copy the dataset to a local disk: the link sets the pace.", None)]
    if not found or not _still_scales(findings):
        text = (
            "Find out why more workers gained so little: other jobs or hyper-threads may share the CPUs, "
            "or the storage or the main process may be at its limit."
        )
        found.append(Remedy("plateau", text, None))
    return found


def _measured(findings: Findings) -> Iterator[Remedy]:
    setup, costs, best = findings.setup, findings.costs, findings.best
    link = 1 / costs.read if setup.remote else math.inf
    read = 0.0 if setup.remote else costs.read  # a URL is fetched beside the workers
    cpu = costs.decode + costs.transform
    # What the workers could do if bytes came at once.
    pace = best.images_per_second
    if _is_link_bound(findings):
        pace = max(pace, min(findings.trials[-1].workers, setup.cpus) / cpu)

    def rate(cost: float, link: float = link) -> float:
        return min(link, pace * (read + cpu) / cost)

    if "device" in costs.remedies:
        text = 'Pass device="cuda" to the loader: images cross as uint8 and are normalised on the GPU.'
        yield Remedy("device", text, rate(read + costs.remedies["device"]))
    free = setup.free_memory
    room = _MEMORY_SHARE * free
    if setup.decoded_bytes <= room:
        text = (
            f"Pass preload=True to the dataset: it decodes once, into {_size(setup.decoded_bytes)} a "
            f"rank of the {_size(free)} available."
        )
        yield Remedy("preload", text, rate(costs.transform, math.inf))
    cache = f"cache_dir on a local disk, with room for {_size(setup.stored_bytes)} (cache_size)"
    if setup.remote:
        yield Remedy("cache", f"Give the dataset a {cache}: later epochs fetch nothing.", pace)
    else:
        text = f'Reading is slow: pass read="blocks" to the loader, or give the dataset a {cache}.'
        if setup.stored_bytes <= room:
            text += " The split fits in the page cache, so this may pass after the first epoch."
        yield Remedy("storage", text, rate(cpu))
    if "smaller" in costs.remedies:
        side = side_to_store(costs.side)
        text = (
            f"Prepare the dataset again with --size {side}: it is stored at {setup.stored_side} pixels and "
            f"used at {costs.side}. Small crops lose detail."
        )
        yield Remedy(
            "smaller", text, rate(read + costs.remedies["smaller"], link * (setup.stored_side / side) ** 2)
        )
    if "jpg" in costs.remedies:
        text = f"Prepare the dataset again with --encode jpg in place of {setup.encoding}, if lossy will do."
        yield Remedy("jpg", text, rate(read + costs.remedies["jpg"]))
    if "plain" in costs.remedies:
        text = (
            "Keep only the crop, flip and normalisation in the transform, and move the rest to the loader's "
            "device_transform. Start with the steps that print(loader) shows to run as given."
        )
        yield Remedy("transform", text, rate(read + costs.remedies["plain"]))
    if _still_scales(findings):
        yield _more_workers(findings, link)


def _more_workers(findings: Findings, link: float) -> Remedy:
    top, cpus = findings.trials[-1], findings.setup.cpus
    if top.workers * _WORTH_TRYING < cpus:  # held back by --max-workers or by memory
        workers = min(2 * top.workers, cpus)
        name, text = "workers", f"Try {workers} workers, if memory allows."
    else:
        workers = 2 * top.workers
        name, text = "cpus", f"Get {workers} CPUs for each GPU, and run as many workers."
    if findings.needed is not None:
        enough = math.ceil(top.workers * findings.needed / top.images_per_second)
        text += f" It takes about {enough} to keep up."
    return Remedy(name, text, min(link, top.images_per_second * workers / top.workers))


def _is_link_bound(findings: Findings) -> bool:
    return findings.setup.remote and findings.best.images_per_second * findings.costs.read >= _LINK_BOUND


def _still_scales(findings: Findings) -> bool:
    """Judged over at least a third more workers, since a smaller step drowns in noise."""
    top = findings.trials[-1]
    fewer = [trial for trial in findings.trials if 0 < 4 * trial.workers <= 3 * top.workers]
    if not fewer:
        return True
    gain = top.images_per_second / fewer[-1].images_per_second - 1
    return gain >= _STILL_SCALING * (top.workers / fewer[-1].workers - 1)


def _size(size: int) -> str:
    return f"{math.ceil(size / 1e8) / 10:,} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"
