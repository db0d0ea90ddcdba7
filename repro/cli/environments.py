"""`repro lock`, `build` and `clean`."""

import argparse
from typing import TYPE_CHECKING

from repro.cli.options import Commands, add_command, add_terms, calls, print_json
from repro.errors import BadInput, Unavailable

if TYPE_CHECKING:
    from repro.api.environments import Environments

NAMES = "environments of the matrix (default: all that this machine can use)"


def register(commands: Commands) -> None:
    lock = add_command(
        commands,
        "lock",
        calls("environments.lock", _exit_code, progress=True),
        "resolve environments, and save their locks in images/",
    )
    lock.add_argument("environments", nargs="*", metavar="ENV", help=NAMES)
    add_terms(lock, ["file"])
    mode = lock.add_mutually_exclusive_group()
    mode.add_argument("--refresh", action="store_true", help="resolve again, even where the lock is current")
    mode.add_argument("--check", action="store_true", help="resolve nothing; exit 1 if a lock is missing or stale")

    build = add_command(
        commands,
        "build",
        calls("environments.build", _exit_code, progress=True),
        "build environments to images, or install them in the cache",
    )
    build.add_argument("environments", nargs="*", metavar="ENV", help=NAMES)
    add_terms(build, ["file", "backend"])
    build.add_argument("--offline", action="store_true", help="use only current locks and cached files")
    build.add_argument("--dockerfile", action="store_true", help="print each Dockerfile, and build nothing")

    clean = add_command(commands, "clean", _clean, "free the disk that downloads, environments and images take")
    clean.add_argument(
        "--keep", metavar="SIZE", default="0", help="keep this much of the most recently used, like 10GiB"
    )


def _exit_code(found: "Environments") -> int:
    states = {status.state for status in found.environments}
    return Unavailable.exit_code if "unavailable" in states else int(bool(states & {"stale", "missing"}))


def _clean(args: argparse.Namespace) -> int:
    from dataclasses import asdict

    from repro.environments.store.eviction import clean
    from repro.files import cache_folder
    from repro.model.units import parse_bytes, show_bytes

    try:
        keep = parse_bytes(args.keep)
    except ValueError as error:
        raise BadInput(f"--keep: {error}.") from error
    cleaned = clean(keep)
    if args.json:
        print_json({"cache": str(cache_folder())} | asdict(cleaned))
    else:
        print(f"Freed {show_bytes(cleaned.freed_bytes)}. {cache_folder()} keeps {show_bytes(cleaned.kept_bytes)}.")
    return 0
