"""The loader's command-line options."""

import argparse
import difflib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

_DESCRIPTION = """\
Load CSV files into a PostgreSQL table: every row accounted for, or nothing changed.

examples:
  %(prog)s
      load a bundled example into a private local PostgreSQL
  %(prog)s --input=orders.csv --output=local
      load your own file there
  %(prog)s --input='orders*.csv.gz' --output=postgresql://me@db/shop --table=orders
      load many files into a table, which is created if it is missing
  %(prog)s --input='daily/*.csv' --table=orders --mode=upsert --only_new_files
      each night, update the table from the files that are new
  %(prog)s --input=orders.csv --max_rejects=1%% --rejects=bad.jsonl --date_format=%%d/%%m/%%Y
      set bad rows aside, on the server that PGHOST and its kin name
"""
_EPILOG = """\
Beam's own options, such as --direct_num_workers=2, pass through.
Exit status: 0 loaded, 1 nothing loaded, 2 wrong usage, 3 partly loaded or outcome unknown.
"""


@dataclass(frozen=True)
class Options:
    input: list[str] | None
    output: str | None
    table: str | None
    password: str | None
    mode: Any
    key: list[str]
    commit: Any
    load_id: str | None
    only_new_files: bool
    new_columns: Any
    missing_columns: Any
    allow_empty: bool
    staging_schema: str | None
    delimiter: str | None
    encoding: str
    skip_rows: int | None
    null: list[str]
    types: list[tuple[str, str]]
    date_format: list[str]
    timezone: str | None
    max_rejects: str
    rejects: str | None
    report: str | None
    preview: bool
    runner: str
    verbose: bool


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"Error: {message}. See --help.\n")


def parse_options(module: str, arguments: Sequence[str]) -> tuple[Options, list[str]]:
    """Our options, and the arguments that are left for Beam."""
    ours, others = _parser(module).parse_known_args(arguments)
    return Options(**vars(ours)), others


def unknown_option_message(argument: str, beam_options: Collection[str]) -> str:
    if not argument.startswith("-"):
        # It is not repeated, since it may be a URL with a password.
        return "One argument belongs to no option. Write each as --name=value, and put a pattern in quotes."
    name = argument.partition("=")[0]
    ours = [f"--{field}" for field in Options.__dataclass_fields__]
    close = difflib.get_close_matches(name, ours, 1) or difflib.get_close_matches(name, beam_options, 1, 0.8)
    return f"Unknown option {name}. " + (f"Did you mean {close[0]}?" if close else "See --help.")


def _parser(module: str) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=f"python -m {module}",
        usage="%(prog)s --input=GLOB --output=URL --table=NAME [options]",
        description=_DESCRIPTION,
        epilog=_EPILOG,
        formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, max_help_position=30),
        allow_abbrev=False,
    )
    add = parser.add_argument_group("what to load, and where").add_argument
    add("--input", metavar="GLOB", action="extend", nargs="+", help="CSV files, plain or .gz, .zst or .bz2")
    add(
        "--output",
        metavar="URL",
        help="postgresql://user@host/database, or local (default: libpq's PGHOST and its kin)",
    )
    add("--table", metavar="[SCHEMA.]NAME", help="default: the file's name")
    add("--password", metavar="REFERENCE", help="env:NAME or file:PATH (default: PGPASSWORD or ~/.pgpass)")

    add = parser.add_argument_group("how to write").add_argument
    add("--mode", metavar="MODE", default="append", help="append (default), replace, upsert or skip_existing")
    add("--key", metavar="A,B", type=lambda text: text.split(","), default=[], help="default: the primary key")
    add("--commit", metavar="STYLE", default="atomic", help="atomic (default), or chunk: rows appear as they load")
    add("--load_id", metavar="ID", help="do nothing if a load with this ID was published")
    add("--only_new_files", action="store_true", help="skip files that the table has had, and refuse changed ones")
    add("--new_columns", metavar="CHOICE", default="fail", help="that the table lacks: fail (default), add or ignore")
    add("--missing_columns", metavar="CHOICE", help="that a file lacks: allow (default) or fail (replace's default)")
    add("--allow_empty", action="store_true", help="let replace empty the table when the input has no rows")
    add("--staging_schema", metavar="NAME", help="where to keep the load's own tables (default: beside the table)")

    add = parser.add_argument_group("reading").add_argument
    add("--delimiter", metavar="CHARACTER", help="default: comma, semicolon, tab or pipe, as each file shows")
    add("--encoding", metavar="NAME", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip_rows", metavar="N", type=int, help="lines above the header (default: a title is recognised)")
    add("--null", metavar="WORD", action="append", default=[], help="a word that means NULL, such as NA; repeatable")
    add("--types", metavar="NAME:TYPE,...", type=_types, action="extend", default=[],
        help="for a new table, such as 'zip:text,price:numeric(10,2)'")  # fmt: skip
    add("--date_format", metavar="PATTERN", action="append", default=[], help="such as %%d/%%m/%%Y; repeatable")
    add("--timezone", metavar="NAME", help="the zone of local times, such as Europe/Paris")

    add = parser.add_argument_group("bad rows").add_argument
    add(
        "--max_rejects",
        metavar="N|N%",
        default="0",
        help="how many may be set aside (default: 0, so one stops the load)",
    )
    add("--rejects", metavar="PATH", help="where to save them, as JSON Lines (default: a place that is printed)")

    add = parser.add_argument_group("running").add_argument
    add("--preview", action="store_true", help="show the columns, first rows and rejects, and change nothing")
    add("--report", metavar="PATH", help="write the counts as JSON, on failure too")
    add(
        "--runner",
        metavar="NAME",
        default="DirectRunner",
        help="default: DirectRunner, which is local and on all cores",
    )
    add("--verbose", action="store_true", help="show Beam's log, and tracebacks")
    return parser


def _types(text: str) -> list[tuple[str, str]]:
    pairs = [each.rpartition(":") for each in re.split(r",(?![^(]*\))", text)]
    if not all(name.strip() and type_name.strip() for name, _, type_name in pairs):
        raise argparse.ArgumentTypeError("write it as NAME:TYPE,NAME:TYPE")
    return [(name.strip(), type_name.strip()) for name, _, type_name in pairs]
