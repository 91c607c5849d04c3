"""The commands, each made from its options class."""

from collections.abc import Sequence
from typing import Any

import click

import prep
from prep.cli.options import JSON_FLAG, given, help_texts, parameters
from prep.cli.output import print_csv, print_jsonl, print_summary
from prep.options.base import Declared, Options, declared
from prep.options.inspect import ListOptions, VerifyOptions
from prep.options.resize import ResizeOptions
from prep.options.shard import ShardOptions
from prep.options.split import SplitOptions


def _command(name: str, options: type[Options], more: Sequence[Declared] = ()) -> click.Command:
    """A command that calls the function of the same name and prints its summary."""

    @click.pass_context
    def call(context: click.Context, /, as_json: bool, **values: Any) -> None:
        summary = getattr(prep, name)(**given(context, values))
        print_summary(summary, as_json)
        context.exit(1 if getattr(summary, "failed", False) else 0)

    params = [*parameters([*declared(options), *more]), JSON_FLAG]
    return click.Command(name, callback=call, params=params, **help_texts(options))


def _list(work: str, format: str) -> None:
    from prep.stages.listing import FIELDS, list_rows

    if format == "csv":
        print_csv(FIELDS, list_rows(work))
    else:
        print_jsonl(list_rows(work))


COMMANDS = [
    _command("resize", ResizeOptions),
    _command("split", SplitOptions),
    _command("shard", ShardOptions),
    click.Command(
        "list", callback=_list, params=parameters(declared(ListOptions)), **help_texts(ListOptions)
    ),
    _command("verify", VerifyOptions),
]
try:  # PENDING
    from prep.options.audit import AuditOptions

    COMMANDS.append(_command("audit", AuditOptions))
except ImportError:
    pass
try:
    from prep.options.dedupe import DedupeOptions
    from prep.options.run import RunOptions, stage_fields

    COMMANDS += [_command("run", RunOptions, stage_fields()), _command("dedupe", DedupeOptions)]
except ImportError:
    pass
