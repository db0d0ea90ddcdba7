"""publish, replay and history."""

import argparse
import sys

from repro.cli.options import (
    Commands,
    Pairs,
    add_command,
    add_include,
    add_terms,
    calls,
    keywords,
    pair,
    show,
)
from repro.model.terms import RunTerms


def register(commands: Commands) -> None:
    publish = add_command(commands, "publish", _publish, "put a run on S3, and print a link that anyone can open")
    publish.add_argument("run", metavar="DIR", help="the run's folder; with --renew, its id or its old link")
    publish.add_argument("address", nargs="?", metavar="s3://BUCKET/PREFIX", help="where to store it")
    publish.add_argument("--out", metavar="DIR", help="write the public copy into this folder, and send nothing")
    add_include(publish)
    publish.add_argument("--renew", action="store_true", help="make a new link to a published run, with no folder")
    _add_links(publish)

    replay = add_command(
        commands,
        "replay",
        calls("sharing.replay", progress=True),
        "run someone's run again, and set the two side by side",
    )
    replay.add_argument("source", metavar="DIR_OR_LINK", help="a run's folder, its link, or its replay.zip")
    replay.add_argument("--trust", action="store_true", help="let its code run outside a container")
    replay.add_argument(
        "--data", type=pair, action=Pairs, metavar="NAME=PATH", help="where this machine has a `data:` input"
    )
    add_terms(replay, RunTerms.__annotations__)

    history = add_command(commands, "history", _history, "write the page of each claim's verdicts over time")
    history.add_argument(
        "place",
        nargs="?",
        default="reports",
        metavar="DIR_OR_PREFIX",
        help="a folder of runs (default: reports), or s3://...",
    )
    _add_links(history)


def _add_links(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--expires", metavar="TIME", help="how long links last, such as 12h or 3d (default and maximum: 7d)"
    )
    parser.add_argument(
        "--public-base",
        metavar="URL",
        help="where the bucket's root is served to all; links are then permanent (default: $REPRO_PUBLIC_BASE)",
    )


def _publish(args: argparse.Namespace) -> int:
    from repro.api.sharing import publish

    published = publish(**keywords(args), progress=True)
    _warn(published.warnings)
    if not args.json and not args.out:
        print(published.lifetime, file=sys.stderr)
    show(args, published)
    return 0


def _history(args: argparse.Namespace) -> int:
    from repro.api.sharing import history

    result = history(**keywords(args), progress=True)
    _warn(result.warnings)
    show(args, result)
    return 0


def _warn(warnings: list[str]) -> None:
    from repro.terminal import Terminal

    for warning in warnings:
        Terminal().note(f"Warning: {warning}")
