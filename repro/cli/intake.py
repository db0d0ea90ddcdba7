"""`repro import` and `repro triage`."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from repro.cli.options import Commands, add_command, keywords, print_json

if TYPE_CHECKING:
    from repro.intake.drafts.commands import Destination
    from repro.model.intake import Written


def register(commands: Commands) -> None:
    parser = add_command(commands, "import", _import, "turn a bug report into an environment and a scenario skeleton")
    parser.add_argument("source", metavar="FILE", help="the report, as pasted; - is standard input")
    parser.add_argument("--url", help="the report's address, to link to; it is not fetched")
    _add_destination(parser, "this folder if it has no matrix.yaml, else imported/<name>")

    parser = add_command(commands, "triage", _triage, "find what the slower rows of a benchmark table share")
    parser.add_argument("source", metavar="FILE", help="the alert, or a table of results; - is standard input")
    parser.add_argument("later", nargs="?", metavar="LATER", help="the later results, if FILE has only the earlier")
    parser.add_argument("--column", metavar="NAME", help="the column that holds the change, or the one to compare")
    parser.add_argument("--before", metavar="NAME", help="the column of the earlier side, or the label of its rows")
    parser.add_argument("--after", metavar="NAME", help="the same for the later side")
    parser.add_argument("--unit", choices=("percent", "fraction", "ratio", "difference"), help="what the change is")
    parser.add_argument(
        "--better", choices=("lower", "higher"), help="which way is better (default: read from the input)"
    )
    _add_destination(parser, "reports/triage-<name>")


def _add_destination(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--name", help="the scenario's name (default: from FILE)")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"where to write (default: {default})")
    parser.add_argument("--add", action="store_true", help="add to an existing matrix, keeping its comments and order")
    parser.add_argument("-f", "--file", type=Path, metavar="MATRIX", help="the matrix to write, or to --add to")
    parser.add_argument("--dry-run", action="store_true", help="write nothing")


def _destination(args: argparse.Namespace) -> "Destination":
    from repro.intake.drafts.commands import Destination

    return Destination(args.name, args.out, args.file, args.add, args.dry_run)


def _import(args: argparse.Namespace) -> int:
    from repro.intake.drafts.commands import import_report
    from repro.report.intake import render_import

    report, offers, written = import_report(args.source, _destination(args), args.url)
    offered = [{"name": offer.name, **offer.spec.pins(), "gaps": offer.gaps} for offer in offers]
    return _announce(
        args, {"format": 1, **report.model_dump(), "offers": offered}, render_import(report, offers), written
    )


def _triage(args: argparse.Namespace) -> int:
    from repro.api.triaging import triage

    result = triage(**keywords(args))
    return _announce(args, result.document(), str(result), result.written)


def _announce(args: argparse.Namespace, document: dict[str, Any], summary: str, written: "Written | None") -> int:
    from repro.report.intake import render_written

    if args.json:
        print_json(document | {"written": written and written.model_dump()})
    else:
        encoding = sys.stdout.encoding or "utf-8"
        print(summary.rstrip().encode(encoding, "replace").decode(encoding), flush=True)
    if written:
        print(f"\n{render_written(written)}", file=sys.stderr)
    return 0
