"""The command line. torch is imported only once the options are sound, so that `--help` is quick."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from loaders.bench.cli import cause_of, reference
from prep.format import ShardError

_EXAMPLES = """\b
Examples:
  python -m loaders show data/ --out batch.png
  python -m loaders show data/ --transform train:augment --fields image,mask
  python -m loaders show --loader train:train_loader
"""


@click.command(epilog=_EXAMPLES)
@click.argument("data", metavar="[OUT]", required=False)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    default="batch.png",
    show_default=True,
    help="The picture to write.",
)
@click.option("--split", metavar="NAME", help="By default train, or else the first there is.")
@click.option("--batch-size", type=click.IntRange(1), metavar="N", help="The images to show.  [default: 16]")
@click.option("--size", type=click.IntRange(1), metavar="PIXELS", help="The built-in transform's crop size.")
@click.option(
    "--transform", callback=reference, metavar="MODULE:NAME", help="Yours, in place of the built-in one."
)
@click.option("--fields", metavar="NAMES", help="Such as image,mask. By default all that the dataset has.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Chooses the batch.  [default: 0]")
@click.option(
    "--loader",
    callback=reference,
    metavar="MODULE:NAME",
    help="A loader of yours, or a function that makes one, in place of OUT.",
)
def show(out: Path, loader: str | None, **options: Any) -> None:
    """Draw a batch of the dataset OUT as the model gets it, with its labels, masks and boxes."""
    given = {name: value for name, value in options.items() if value is not None}
    if loader and given:
        name = next(iter(given))
        spelt = "OUT" if name == "data" else "--" + name.replace("_", "-")
        raise click.UsageError(f"The loader of --loader has its own data and settings; leave out {spelt}.")
    if not loader and "data" not in given:
        raise click.UsageError("Give the dataset OUT, or --loader.")
    if "size" in given and "transform" in given:
        raise click.UsageError("--size is for the built-in transform; leave it out with --transform.")
    if out.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp"):
        raise click.UsageError(f"--out names a picture, such as batch.png, not {out}.")
    try:
        with redirect_stdout(sys.stderr):  # the user's code may print
            lines = _show(out, loader, given)
    except click.ClickException:
        raise
    except Exception as error:  # the user's code may raise anything
        raise click.ClickException(_sentence(error, given)) from None
    click.echo("\n".join(lines))


def _show(out: Path, loader: str | None, given: dict[str, Any]) -> list[str]:
    from loaders.show.samples import taken_apart
    from loaders.show.sheet import sheet
    from loaders.show.subject import first_batch, imported_loader, opened

    batch, known = first_batch(imported_loader(loader) if loader else opened(**given))
    samples, notes = taken_apart(batch, known)
    picture = sheet(samples)
    out.parent.mkdir(parents=True, exist_ok=True)
    picture.save(out)
    return [*notes, f"Drew {len(samples):,} of its samples in {out}."]


def _sentence(error: Exception, given: dict[str, Any]) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return "Showing a batch needs PyTorch: pip install 'shardprep[torch]'."
    if isinstance(error, ShardError):
        return cause_of(error)
    remedy = "; if the transform takes the image alone, give --fields image,label" * ("transform" in given)
    return f"Cannot show a batch ({type(error).__name__}: {cause_of(error).rstrip('.')}){remedy}."
