"""`python -m loaders`: its commands, and errors as sentences."""

import io
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from loaders.bench.cli import bench
from loaders.show.cli import show
from prep.format import without_secrets

commands = click.Group(
    commands=[bench, show],
    help="Tools for shardprep's loader.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def main(arguments: Sequence[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # which a Python string reads back as it was
    try:
        commands.main(arguments, "python -m loaders", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("Stopped before it was done.", 130)


def _fail(message: str, status: int) -> NoReturn:
    spelled = "".join(
        letter if letter.isprintable() else repr(letter)[1:-1] for letter in without_secrets(message)
    )
    click.echo(f"Error: {spelled}", err=True)
    sys.exit(status)
