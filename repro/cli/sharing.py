"""publish, replay and history."""

import argparse
import os
from pathlib import Path

from repro.cli.options import Commands, add_backend, add_command, add_out, add_resume, print_json
from repro.errors import BadInput


def register(commands: Commands) -> None:
    publish = add_command(commands, "publish", _publish, "put a run on S3, and print a link that anyone can open")
    publish.add_argument("run", metavar="DIR", help="the run's folder; with --renew, its id or its old link")
    publish.add_argument("address", metavar="s3://BUCKET/PREFIX")
    publish.add_argument("--renew", action="store_true", help="make a new link to a published run, with no folder")
    _add_links(publish)

    replay = add_command(commands, "replay", _replay, "run someone's run again, and set the two side by side")
    replay.add_argument("source", metavar="DIR_OR_LINK", help="a run's folder, its link, or its replay.zip")
    replay.add_argument("--trust", action="store_true", help="let its code run outside a container")
    replay.add_argument(
        "--data", action="append", default=[], metavar="NAME=PATH", help="where this machine has a `data:` input"
    )
    add_backend(replay)
    add_out(replay)
    add_resume(replay)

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
        "--expires", metavar="TIME", help="how long links last, such as 12h or 3d (default and most: 7d)"
    )
    parser.add_argument(
        "--public-base",
        metavar="URL",
        help="where the bucket's root is served to all; links are then permanent (default: $REPRO_PUBLIC_BASE)",
    )


def _publish(args: argparse.Namespace) -> int:
    from repro.cli.terminal import Terminal
    from repro.remote.catalog import run_named
    from repro.remote.links import parse_lifetime
    from repro.remote.publish import publish, renew
    from repro.runs.folder import RunFolder

    terminal, expires, base = Terminal(), parse_lifetime(args.expires), args.public_base
    if args.renew:
        published = renew(run_named(args.run), args.address, expires=expires, public_base=base, progress=terminal)
    elif not os.path.exists(args.run):
        raise BadInput(f"{args.run}: no such folder.", "For a new link to a run that is published, add --renew.")
    else:
        folder = RunFolder(Path(args.run))
        published = publish(folder, args.address, expires=expires, public_base=base, progress=terminal)
    for warning in published.warnings:
        terminal.note(f"Warning: {warning}")
    if args.json:
        print_json(published.document())
    else:
        terminal.note(
            f"The link expires on {published.expires:%Y-%m-%d at %H:%M} UTC."
            if published.expires
            else "The link is permanent."
        )
        print(published.url)
    return 0


def _replay(args: argparse.Namespace) -> int:
    from repro.cli.terminal import Terminal
    from repro.remote.replay import replay
    from repro.remote.sandbox import Terms, parse_data
    from repro.report.replay import SIDE_BY_SIDE, replay_document, replay_lines

    terms = Terms(backend=args.backend, trust=args.trust, data=parse_data(args.data), offline=args.offline)
    folder, original, results = replay(args.source, terms, args.out, Terminal(), resume=args.resume)
    if args.json:
        print_json(replay_document(original, results) | {"folder": str(folder.path)})
    else:
        print(*replay_lines(original, results), sep="\n")
        print(f"Side by side: {folder.path / SIDE_BY_SIDE}\nReport: {folder.path / 'index.html'}")
    return 0


def _history(args: argparse.Namespace) -> int:
    from repro.cli.terminal import Terminal
    from repro.report.history import history_document, history_lines

    terminal, warnings = Terminal(), []
    if "://" in args.place:
        from repro.remote.history import refresh_prefix
        from repro.remote.links import choose_links, parse_lifetime
        from repro.remote.store import Store

        links = choose_links(Store(args.place), parse_lifetime(args.expires), args.public_base)
        indexed, warnings = refresh_prefix(links, terminal), links.warnings
    else:
        from repro.runs.history import write_index

        indexed = write_index(Path(args.place))
    for warning in (*warnings, *indexed.warnings):
        terminal.note(f"Warning: {warning}")
    if args.json:
        print_json({"url": indexed.page, **history_document(indexed.history), "damaged": indexed.damaged})
    else:
        print(*history_lines(indexed.history), indexed.page, sep="\n")
    return 0
