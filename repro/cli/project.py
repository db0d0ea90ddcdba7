"""`repro init`, `doctor` and `schema`."""

import argparse
from pathlib import Path

from repro.cli import cloud
from repro.cli.options import Commands, add_command, add_terms, calls, keywords, print_json


def register(commands: Commands) -> None:
    init = add_command(commands, "init", _init, "start from the bundled cases: matrix.yaml, scenarios and locks")
    init.add_argument(
        "folder", type=Path, metavar="DIR", nargs="?", default=Path(), help="where to write them (default: here)"
    )
    doctor = add_command(commands, "doctor", _doctor, "check this machine, an AWS stack or a Slurm cluster")
    add_terms(doctor, ["file"])
    doctor.add_argument("--offline", action="store_true", help="do not check that images and torch builds exist")
    cloud.add_site_check(doctor)
    add_command(commands, "schema", _schema, "print the JSON Schema of matrix.yaml")


def _init(args: argparse.Namespace) -> int:
    from repro.matrix.starter import write_starter

    written = [str(path) for path in write_starter(args.folder)]
    if args.json:
        print_json({"written": written})
    else:
        print("\n".join([*(f"wrote {path}" for path in written), "Next: `repro plan`, then `repro run`."]))
    return 0


def _doctor(args: argparse.Namespace) -> int:
    offline = vars(args).pop("offline")
    # With no flag for a site, it checks this machine, whatever REPRO_TO says.
    if any(value for name, value in keywords(args).items() if name != "file"):
        return calls("cloud.check_site")(args)
    from repro.api.doctor import describe, examine

    document = examine(args.file, offline=offline)
    if args.json:
        print_json(document)
    else:
        print("\n".join(describe(document)))
    return 0


def _schema(args: argparse.Namespace) -> int:
    from repro.matrix.schema import matrix_schema

    print_json(matrix_schema())
    return 0
