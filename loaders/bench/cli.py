"""The command line. torch is imported only once the options are sound, so that `--help` is quick."""

import json
import logging
import math
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, TypeVar

import click

from loaders.bench import page
from loaders.bench.findings import Findings
from prep.format import ShardError

_EXAMPLES = """\b
Examples:
  python -m loaders bench data/
  python -m loaders bench data/ --batch-size 128 --step-ms 90 --device cuda
  python -m loaders bench s3://bucket/data --transform train:augment
"""
_F = TypeVar("_F", bound=Callable[..., Any])
_COSTS_SHARE = 0.15  # of the time


def _positive(_: click.Context, __: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter(f"{value} is not a number above 0.")
    return value


def reference(_: click.Context, __: click.Parameter, value: str | None) -> str | None:
    module, _colon, name = (value or "").partition(":")
    if value is not None and not all(word.isidentifier() for word in (*module.split("."), name)):
        raise click.BadParameter(f"{value!r} is not MODULE:NAME, as in train:augment for train.py's augment.")
    return value


def _number(
    name: str, metavar: str, text: str, kind: type = int, default: int | None = None
) -> Callable[[_F], _F]:
    return click.option(name, type=kind, default=default, callback=_positive, metavar=metavar, help=text)


@click.command(epilog=_EXAMPLES, context_settings={"show_default": True})
@click.argument("out")
@_number("--step-ms", "MS", "The model's time for one batch, to predict how busy the GPU would be.", float)
@_number("--batch-size", "N", "Images a step on each GPU.", default=256)
@click.option(
    "--split", metavar="NAME", help="The split to load: by default train, or else the first there is."
)
@_number(
    "--size", "PIXELS", "The crop size of the built-in transform: by default 224, or the stored size if less."
)
@click.option(
    "--transform",
    callback=reference,
    metavar="MODULE:NAME",
    help="A transform of yours, imported from MODULE, in place of the built-in one.",
)
@click.option("--device", metavar="DEVICE", help="Deliver batches there, such as cuda.")
@_number(
    "--max-workers",
    "N",
    "The most workers to try: by default the CPUs allowed. With several GPUs, give one's share.",
)
@_number("--seconds", "S", "About how long to measure.", float, default=20)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench(as_json: bool, **options: Any) -> None:
    """Measure the loader on the dataset OUT, a folder or URL, and recommend settings."""
    if options["size"] and options["transform"]:
        raise click.UsageError("--size is for the built-in transform; leave it out with --transform.")
    try:
        with redirect_stdout(sys.stderr):  # the user's transform may print
            findings = _measure(**options)
    except click.ClickException:
        raise
    except Exception as error:  # the user's transform may raise anything
        raise click.ClickException(_sentence(error, options["out"], options["transform"])) from None
    if as_json:
        click.echo(json.dumps(page.as_json(findings)))
    else:
        blocks = page.BLOCKS.encode(sys.stdout.encoding or "ascii", "replace").count(b"?") == 0
        print("\n".join(page.lines(findings, shutil.get_terminal_size().columns, blocks=blocks)), flush=True)


def _measure(
    out: str, step_ms: float | None, max_workers: int | None, seconds: float, **what: Any
) -> Findings:
    from loaders.bench.costs import local_read_seconds, measure_costs
    from loaders.bench.subject import open_subject
    from loaders.bench.sweep import sweep

    # These warn about training, and would do so for each of the many loaders to come.
    for name in ("loaders.indexed", "loaders.starvation"):
        logging.getLogger(name).setLevel(logging.ERROR)
    setup, dataset = open_subject(out, **what)
    click.echo(f"Measuring for about {seconds:g} s.", err=True)
    costs = measure_costs(setup, dataset, _COSTS_SHARE * seconds)
    trials = tuple(sweep(setup, dataset, costs, max_workers or setup.cpus, (1 - _COSTS_SHARE) * seconds))
    if not setup.remote:  # a small dataset is in the page cache by now, as it was for the sweep
        costs = replace(costs, read=local_read_seconds(dataset))
    return Findings(setup, costs, trials, step_ms)


def cause_of(error: Exception) -> str:
    cause = str(error).strip()
    if "Traceback (most recent call last)" in cause:  # torch puts a worker's in the message
        return cause.rpartition(f"{type(error).__name__}: ")[2]
    return cause


def _sentence(error: Exception, out: str, transform: str | None) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return "The bench needs PyTorch: pip install 'shardprep[torch]'."
    kind, cause = type(error).__name__, cause_of(error)
    if isinstance(error, ShardError | MemoryError) and cause:
        return cause
    remedy = (
        f"check that {transform} takes a PIL image and returns a tensor of one size"
        if transform
        else "mend that, or try a lower --batch-size or --max-workers"
    )
    return f"Loading {out} failed ({kind}: {cause.rstrip('.')}); {remedy}."
