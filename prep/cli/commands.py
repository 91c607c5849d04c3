"""The commands, each made from its options class."""

from collections.abc import Sequence
from typing import Any

import click

import prep
from prep.cli.options import JSON_FLAG, given, help_texts, parameters
from prep.cli.output import print_csv, print_jsonl, print_summary
from prep.cli.process import load_arrow_without_pandas
from prep.options.audit import AuditOptions
from prep.options.base import Declared, Options, declared
from prep.options.dedupe import DedupeOptions
from prep.options.diff import DiffOptions
from prep.options.erase import EraseOptions
from prep.options.inspect import ListOptions, ReportOptions, VerifyOptions
from prep.options.resize import ResizeOptions
from prep.options.review import ReviewOptions
from prep.options.run import RunOptions, stage_fields
from prep.options.shard import ShardOptions
from prep.options.split import SplitOptions


def _command(
    name: str, options: type[Options], more: Sequence[Declared] = (), fails_if: str | None = None
) -> click.Command:
    """Calls the function of this name and prints its summary; exits 1 if that has a true `fails_if`."""

    @click.pass_context
    def call(context: click.Context, /, as_json: bool, **values: Any) -> None:
        load_arrow_without_pandas()
        summary = getattr(prep, name)(**given(context, values))
        print_summary(summary, as_json)
        context.exit(1 if fails_if and getattr(summary, fails_if) else 0)

    params = [*parameters([*declared(options), *more]), JSON_FLAG]
    return click.Command(name, callback=call, params=params, **help_texts(options))


def _list(work: str, format: str, where: Sequence[str]) -> None:
    load_arrow_without_pandas()
    from prep.commands.listing import list_rows

    (print_csv if format == "csv" else print_jsonl)(list_rows(work, where=where))


COMMANDS = [
    _command("run", RunOptions, stage_fields()),
    _command("resize", ResizeOptions),
    _command("dedupe", DedupeOptions),
    _command("split", SplitOptions),
    _command("shard", ShardOptions),
    click.Command(
        "list", callback=_list, params=parameters(declared(ListOptions)), **help_texts(ListOptions)
    ),
    _command("report", ReportOptions),
    _command("review", ReviewOptions),
    _command("verify", VerifyOptions, fails_if="problems"),
    _command("diff", DiffOptions),
    _command("erase", EraseOptions),
    _command("audit", AuditOptions, fails_if="leaking"),
]
