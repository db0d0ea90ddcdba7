"""`repro compare`, `bisect` and `explain`: one script, and no YAML."""

import argparse
from pathlib import Path

from repro.cli.options import EXPLAIN, SPEC, Commands, Once, add_command, add_terms, calls
from repro.model.terms import FLAGS, SiteTerms


def register(commands: Commands) -> None:
    compare = add_command(
        commands,
        "compare",
        calls("comparing.compare", progress=True),
        "test whether a version, a branch or a patch is worse",
    )
    compare.add_argument(
        "--baseline",
        required=True,
        action="append",
        metavar="SPEC",
        help=f"git:REV, `.` (the working tree), patch=FILE, env.NAME=VALUE, {SPEC}",
    )
    compare.add_argument("--candidate", action="append", metavar="SPEC", help="the same, for the side said to be worse")
    compare.add_argument(
        "--fix",
        action="append",
        metavar="SPEC",
        help="a side that should fix the bug of --candidate, or without that, of --baseline",
    )
    _add_question(compare)
    bisect = add_command(
        commands,
        "bisect",
        calls("bisecting.bisect", progress=True),
        "find the package, release or commit that broke a program",
    )
    bisect.add_argument(
        "--good", action="append", required=True, metavar="A", help=f"what works: a release, a commit, a date, {SPEC}"
    )
    bisect.add_argument("--bad", action="append", required=True, metavar="B", help="the same, for what does not")
    over = bisect.add_mutually_exclusive_group()
    over.add_argument("--package", action=Once, metavar="NAME", help="search this package's releases")
    over.add_argument("--git", action=Once, metavar="REPO", help="search this repository's commits")
    bisect.add_argument(
        "--versions", action="append", metavar="A,B,C", help="the releases to search (default: the registry's)"
    )
    bisect.add_argument("--all", action="store_true", help="measure every version, and report every transition")
    bisect.add_argument(
        "--with", dest="with_", action="append", metavar="SPEC", help=f"the rest of the environment: {SPEC}"
    )
    bisect.add_argument("--explain", action="store_true", help=EXPLAIN)
    _add_question(bisect)
    _register_explain(commands)


def _add_question(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "script", type=Path, nargs="?", metavar="SCRIPT", help="a Python script; or give any command after `--`"
    )
    parser.set_defaults(command=None)
    parser.add_argument(
        "--fail-on", action="append", metavar="VERDICTS", help="exit 1 on these verdicts, as in reproduced,not_run"
    )
    add_terms(parser, FLAGS)


def _register_explain(commands: Commands) -> None:
    parser = add_command(
        commands,
        "explain",
        calls("explaining.explain", progress=True),
        "find the line and the call that cause a regression",
    )
    parser.add_argument(
        "target", nargs="?", metavar="RUN|SCRIPT", help="a run's folder; or a script, or a command after `--`"
    )
    parser.set_defaults(command=None)
    parser.add_argument("--baseline", action="append", metavar="SPEC", help=f"for a script: {SPEC}")
    parser.add_argument("--candidate", action="append", metavar="SPEC", help="the same, for the side said to be worse")
    parser.add_argument("--trust", action="store_true", help="let a stranger's run execute outside a container")
    add_terms(
        parser,
        [name for name in FLAGS if name not in ("margin", "better", "rounds", *SiteTerms.__annotations__)],
        data="a large input, as for compare; for a run, where this machine has that input",
        metric="failed, time, memory, output, warnings or any (the default); for a run, one of its claims' metrics",
    )
