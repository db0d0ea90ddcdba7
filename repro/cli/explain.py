"""`repro explain`: the line, the call, and a minimal script."""

import argparse

from repro.cli.options import SPEC, Commands, Pairs, add_command, add_terms, keywords, pair, show
from repro.model.terms import FLAGS


def register(commands: Commands) -> None:
    parser = add_command(commands, "explain", _explain, "find the line and the call that cause a regression")
    parser.add_argument("target", metavar="RUN|SCRIPT", help="a run's folder, or a script with its two sides")
    parser.add_argument("--baseline", action="append", metavar="SPEC", help=f"for a script: {SPEC}")
    parser.add_argument("--candidate", action="append", metavar="SPEC", help="the same, for the side said to be worse")
    parser.add_argument("--trust", action="store_true", help="let a stranger's run execute outside a container")
    parser.add_argument(
        "--data",
        type=pair,
        action=Pairs,
        metavar="NAME=PATH",
        help="where this machine has a `data:` input of that run",
    )
    add_terms(
        parser,
        [name for name in FLAGS if name not in ("margin", "better", "rounds")],
        metric="failed, time, memory, output, warnings or any (the default); for a run, one of its claims' metrics",
    )


def _explain(args: argparse.Namespace) -> int:
    from repro.api.explaining import explain

    show(args, explain(**keywords(args), progress=True))
    return 0
