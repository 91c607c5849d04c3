"""The findings as a page of text with bar charts, or as one JSON object."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from loaders.bench.advice import Remedy, remedies, settings
from loaders.bench.findings import Findings

BLOCKS = " ▏▎▍▌▋▊▉█"
_WIDEST, _LONGEST_BAR = 100, 40
_USUAL_STEPS_MS = (25, 50, 100, 200, 400, 800)

_Bar = tuple[str, float, str]
"""A label, a length from 0 to 1, and a figure."""


def as_json(findings: Findings) -> dict[str, Any]:
    costs, step_ms = findings.costs, findings.step_ms
    return {
        **asdict(findings.setup),
        "step_ms": step_ms,
        "ms_per_image": {name: 1000 * getattr(costs, name) for name in ("read", "decode", "transform")},
        "sweep": [
            {
                "num_workers": trial.workers,
                "images_per_second": trial.images_per_second,
                "utilisation": None if step_ms is None else findings.utilisation(trial, step_ms),
            }
            for trial in findings.trials
        ],
        "num_workers": findings.best.workers,
        "settings": "\n".join(settings(findings)),
        "next": [asdict(remedy) for remedy in remedies(findings)],
    }


def lines(findings: Findings, width: int, *, blocks: bool) -> Iterator[str]:
    """Everything but the settings fits the width: wrapped, they would not paste."""
    setup, width = findings.setup, min(width, _WIDEST)
    yield from textwrap.wrap(
        f"{setup.split}: {setup.images:,} {setup.encoding} image{'s' * (setup.images > 1)} stored at "
        f"{setup.stored_side} pixels, {setup.transform}, batches of {setup.batch_size:,}, "
        f"{setup.cpus} CPU{'s' * (setup.cpus > 1)}",
        width,
    )
    if setup.no_kernel:
        notice = f"This ran on the slower Python reference of the pixel kernel, as {setup.no_kernel}."
        yield from textwrap.wrap(notice, width)
    for title, bars in (_costs(findings), _throughput(findings), _utilisation(findings)):
        yield from ("", *textwrap.wrap(title, width), *_chart(bars, width, blocks))
    yield from ("", "Settings to paste", "", *settings(findings), "")
    batch_ms = findings.batch_ms(findings.best)
    condition = "" if findings.step_ms else f", if your step takes less than {batch_ms:,.0f} ms"
    yield from textwrap.wrap(f"What to try next{condition}", width)
    for number, remedy in enumerate(remedies(findings), 1):
        text = remedy.text + _outcome(findings, remedy)
        yield from textwrap.wrap(
            text, width, initial_indent=f"  {number}. ", subsequent_indent=" " * 5, break_on_hyphens=False
        )


def _costs(findings: Findings) -> tuple[str, list[_Bar]]:
    costs = findings.costs
    parts = {"read": costs.read, "decode": costs.decode, "transform": costs.transform}
    whole = sum(parts.values())
    bars = [
        (name, cost / whole, f"{1000 * cost:,.3f} ms {cost / whole:4.0%}") for name, cost in parts.items()
    ]
    link = " (read is the link's pace, which all workers share)" if findings.setup.remote else ""
    return f"Cost of an image on one CPU{link}", bars


def _throughput(findings: Findings) -> tuple[str, list[_Bar]]:
    rates = {str(trial.workers): trial.images_per_second for trial in findings.trials}
    if findings.needed is not None:
        rates["model"] = findings.needed
    most = max(rates.values())
    bars = [(label, rate / most, f"{rate:,.0f}") for label, rate in rates.items()]
    return "Images a second, by num_workers", bars


def _utilisation(findings: Findings) -> tuple[str, list[_Bar]]:
    if step_ms := findings.step_ms:
        title = f"Predicted utilisation with a step of {step_ms:,g} ms, by num_workers"
        shares = {str(trial.workers): findings.utilisation(trial, step_ms) for trial in findings.trials}
    else:
        best = findings.best
        title = f"Predicted utilisation with num_workers={best.workers}, by step (give yours with --step-ms)"
        shares = {f"{step} ms": findings.utilisation(best, step) for step in _USUAL_STEPS_MS}
    return title, [(label, share, f"{share:.0%}") for label, share in shares.items()]


def _outcome(findings: Findings, remedy: Remedy) -> str:
    if (rate := remedy.images_per_second) is None:
        return ""
    share = "" if findings.needed is None else f", {min(1, rate / findings.needed):.0%} utilisation"
    return f" [about {float(f'{rate:.2g}'):,.0f} images/s{share}]"


def _chart(bars: Sequence[_Bar], width: int, blocks: bool) -> Iterator[str]:
    labels, figures = len("transform"), max(len(figure) for *_, figure in bars)
    room = min(_LONGEST_BAR, width - labels - figures - 4)
    for label, length, figure in bars:
        if blocks:
            full, eighths = divmod(round(8 * room * length), 8)
            drawn = (BLOCKS[-1] * full + BLOCKS[eighths]).rstrip()
        else:
            drawn = "#" * round(room * length)
        cells = [label.rjust(labels + 2), drawn.ljust(room), figure.rjust(figures)]
        yield " ".join(cells) if room > 0 else f"{label} {figure}"
