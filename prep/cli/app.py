"""The entry point: notices, signals, and errors as sentences."""

import io
import logging
import os
import shlex
import signal
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, NoReturn

import click

from prep.cli.commands import COMMANDS
from prep.cli.output import NoticeHandler, printable
from prep.cli.process import slim_process
from prep.errors import NO_ROOM, PrepError, UsageError

_EXAMPLES = """\b
Examples:
  prep run photos/ data/
  prep list data.work/
  prep verify data/
  prep run --help
"""


class _Stopped(BaseException):
    """Raised by a signal, with its number, so that every `finally` runs."""


class _Group(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PrepError as error:
            _fail(error.lines[0], 2 if isinstance(error, UsageError) else 1, error.add, error.lines[1:])
        except BrokenPipeError:
            raise  # `prep list | head`; Click ends quietly
        except OSError as error:
            _fail(_sentence(error), 1)
        except MemoryError:
            _fail("Memory ran out; finished work is kept, so run the command again with fewer --workers.", 1)
        except _Stopped as stopped:
            _fail(
                "Stopped; finished work is kept, and the same command goes on from there.",
                128 + stopped.args[0],
            )


def _print_version(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        from prep.images import imaging_build

        click.echo(f"shardprep {version('shardprep')} ({imaging_build()})")
        context.exit()


def main() -> None:
    slim_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    log = logging.getLogger("prep")
    log.addHandler(NoticeHandler())
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    version = click.Option(
        ["--version"],
        is_flag=True,
        is_eager=True,
        expose_value=False,
        callback=_print_version,
        help="Show the version and the imaging build.",
    )
    _Group(
        "prep",
        COMMANDS,
        params=[version],
        help="Resize, deduplicate, split and shard an image dataset, once.",
        epilog=_EXAMPLES,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    ).main(prog_name="prep")


def _stop(number: int, _: FrameType | None) -> NoReturn:
    raise _Stopped(number)


def _sentence(error: OSError) -> str:
    name = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else "a file"
    if error.errno in NO_ROOM:
        return (
            f"There is no room to write {name} ({error.strerror}); free some space and run the same command "
            "again, which keeps finished work."
        )
    return f"Cannot use {name} ({error.strerror or error}); mend that and run the same command again."


def _fail(message: str, status: int, add: Sequence[str] = (), details: Sequence[str] = ()) -> NoReturn:
    click.echo("\n".join(map(printable, (f"Error: {message}", *details))), err=True)
    if add:
        click.echo(printable("  " + shlex.join(["prep", *sys.argv[1:], *add])), err=True)
    sys.exit(status)
