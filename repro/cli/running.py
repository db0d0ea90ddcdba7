"""`repro run`, `plan` and `report`."""

import argparse
from pathlib import Path

from repro.cli.options import Commands, Pairs, add_command, add_terms, calls, keywords, pair, print_json
from repro.model.terms import RunTerms


def register(commands: Commands) -> None:
    run = add_command(
        commands, "run", calls("running.run", progress=True), "test the claims of matrix.yaml, and write the report"
    )
    _add_selection(run)
    add_terms(run, RunTerms.__annotations__)
    _add_check(run)
    plan = add_command(commands, "plan", _plan, "show what would run here, and what would not")
    _add_selection(plan)
    add_terms(plan, ["backend"])
    plan.add_argument("--offline", action="store_true", help="do not check that images and torch builds exist")
    report = add_command(
        commands, "report", calls("running.write_report"), "make a run's results and report again from its trials"
    )
    report.add_argument(
        "folder",
        type=Path,
        metavar="DIR",
        nargs="?",
        default=Path("reports/latest"),
        help="the run's folder (default: reports/latest)",
    )
    _add_check(report)


def _add_check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--check", action="store_true", help="exit 1 if a verdict is not the expected one")


def _add_selection(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help="SCENARIO or SCENARIO/CLAIM (default: all)")
    add_terms(parser, ["file"])
    parser.add_argument("--seed", type=int, help="round n has this seed plus n (default: the matrix's)")
    for flag, metavar, summary in (
        ("--only", "FACTOR=VALUE", "keep the claims that have this value"),
        ("--swap", "OLD=NEW", "run one environment's claims in another, as stand-ins"),
    ):
        parser.add_argument(flag, type=pair, action=Pairs, metavar=metavar, help=summary)


def _plan(args: argparse.Namespace) -> int:
    from repro.api.planning import plan
    from repro.runs.preview import describe

    document = plan(**keywords(args))
    if args.json:
        print_json(document)
    else:
        print("\n".join(describe(document)))
    return 0
