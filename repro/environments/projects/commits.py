"""A repository's history, for a bisection."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from repro.environments.projects.git import mirror, resolve_commit
from repro.errors import BadInput

MAX_COMMITS = 20_000


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: list[str]
    subject: str


def commits_between(git: str, good: str, bad: str) -> tuple[list[Commit], str]:
    """`good`, and all that came after it up to the newest commit, parents first; and the full hash of `bad`.

    The newest is HEAD if `bad` is in its history, and otherwise `bad` itself.
    """
    folder = mirror(git)
    first, last = resolve_commit(git, good), resolve_commit(git, bad)
    if first == last or _log(folder, f"{last}..{first}"):
        raise BadInput(f"--good {good} must be an ancestor of --bad {bad}.", "Their merge base is one.")
    has_head = _log(folder, "--max-count=1", "--ignore-missing", "HEAD")
    newest = "HEAD" if has_head and not _log(folder, "--max-count=1", f"HEAD..{last}") else last
    commits = _log(folder, f"{first}..{newest}")
    if len(commits) > MAX_COMMITS:
        raise BadInput(
            f"{len(commits):,} commits follow {good}, past the limit of {MAX_COMMITS:,}.", "Narrow it by release first."
        )
    return _log(folder, "--max-count=1", first) + commits, last


def _log(folder: Path, *revisions: str) -> list[Commit]:
    command = ["git", "--git-dir", str(folder), "log", "-z", "--topo-order", "--reverse", "--format=%H%n%P%n%s"]
    printed = subprocess.run([*command, *revisions, "--"], capture_output=True, check=True).stdout
    entries = (entry.split("\n", 2) for entry in printed.decode(errors="replace").split("\0") if entry)
    return [Commit(commit, parents.split(), subject) for commit, parents, subject in entries]
