"""`repro verify`: a report as it was pasted, to a verdict."""

import argparse
from pathlib import Path
from typing import Any

from repro.cli.options import EXPLAIN, Commands, Once, add_command, add_terms, calls
from repro.errors import MachineFailure
from repro.model.terms import FLAGS, ReportTerms


class _OneOrSeveral(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, args: argparse.Namespace, value: Any, flag: Any = None) -> None:
        setattr(args, self.dest, value[0] if len(value) == 1 else value)


def exit_code(record: Any) -> int:
    return MachineFailure.exit_code if getattr(record, "problem", None) else 0


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "verify",
        calls("verifying.verify", exit_code, progress=True),
        "read a bug report as it was pasted, and test whether it is right",
    )
    parser.add_argument(
        "report",
        nargs="+",
        action=_OneOrSeveral,
        metavar="REPORT",
        help="a file, a notebook, gh's JSON, a GitHub issue's address, or - for standard input; "
        "several, a folder, a JSON list or a repository's address give one table",
    )
    parser.add_argument("--label", action="append", metavar="NAME", help="only a repository's issues with this label")
    parser.add_argument(
        "--agent-script",
        type=Path,
        metavar="FILE",
        help="a script that an agent wrote for the report",
    )
    parser.add_argument("--dry-run", action="store_true", help="show what was understood and the script; run nothing")
    parser.add_argument("--newest", action="store_true", help="also say whether the newest release has it")
    parser.add_argument(
        "--with",
        dest="with_",
        action=Once,
        metavar="SPEC",
        help="try it in this environment, such as host for this Python",
    )
    parser.add_argument("--bisect", action="store_true", help="find the release that broke it, and try the newest")
    parser.add_argument("--explain", action="store_true", help=EXPLAIN)
    parser.add_argument("--trust", action="store_true", help="let the report's code run outside a container")
    read = parser.add_argument_group("to overrule what the report says")
    read.add_argument("--package", action=Once, metavar="NAME", help="the package whose version changed")
    read.add_argument("--good", action=Once, metavar="V", help="a version that works")
    read.add_argument("--bad", action=Once, metavar="V", help="the version that does not")
    read.add_argument(
        "--symptom", action=Once, choices=("failure", "time", "memory", "output", "warning"), help="what goes wrong"
    )
    read.add_argument(
        "--script", type=Path, metavar="FILE", help="a script or a notebook to run in place of the report's"
    )
    read.add_argument("--build", choices=("pypi", "conda"), help="PyPI's wheel of torch, or conda-forge's build")
    read.add_argument(
        "--pins",
        type=Path,
        metavar="FILE",
        help="add the pins of a requirements.txt, environment.yml or pyproject.toml",
    )
    add_terms(
        parser.add_argument_group("how it is measured and run"),
        [name for name in FLAGS if name in ReportTerms.__annotations__],
        margin="how much slower or larger counts (default: 10%%)",
        timeout="the time limit of one trial (default: 40s for a hang, else 10m)",
    )
