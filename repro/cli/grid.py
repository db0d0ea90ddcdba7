"""`repro grid`: one program on many versions."""

from pathlib import Path

from repro.cli.options import SPEC, Commands, add_command, add_terms, calls
from repro.model.terms import FLAGS

_OF_TWO_SIDES = ("margin", "better", "rtol", "atol", "fails_with", "warns_with")


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "grid", calls("grids.grid", progress=True), "find the versions that a project works on"
    )
    parser.add_argument(
        "script", type=Path, nargs="?", metavar="SCRIPT", help="a Python script; or give any command after `--`"
    )
    parser.set_defaults(command=None)
    parser.add_argument(
        "--across",
        action="append",
        metavar="NAME=VALUES",
        help="an axis: a package, python, cuda or param.NAME, with a list, a range such as 2.4..latest, or lowest",
    )
    parser.add_argument("--bounds", action="store_true", help="test the bounds that the project declares")
    parser.add_argument("--with", dest="with_", action="append", metavar="SPEC", help=f"what all cells share: {SPEC}")
    parser.add_argument("--check", action="store_true", help="exit 1 if a cell fails or is flaky, or a bound is false")
    parser.add_argument("--fail-on", action="append", metavar="STATES", help="exit 1 on these, as in fails,unavailable")
    add_terms(
        parser,
        [name for name in FLAGS if name not in _OF_TWO_SIDES],
        metric="also show each cell's level of time, memory or a logged metric",
        rounds="run each cell that passes this many times (default: 1, or 5 with --metric)",
        param="a setting for every cell, which the script reads in REPRO_PARAMS",
    )
