"""Git repositories, read through mirrors in the cache."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urljoin

from repro.environments.store import cache, strangers
from repro.environments.store.children import log_end, run_tied
from repro.environments.store.downloads import local_path
from repro.errors import BadInput, Unavailable
from repro.model.base import digest

_HASH = re.compile(r"[0-9a-f]{7,64}")
_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_REFS = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*", "+refs/remotes/*:refs/remotes/*")
_OF_ANOTHER_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR")
_ANONYMOUS = {
    **dict.fromkeys(("HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "NETRC"), os.devnull),
    **dict.fromkeys(("GIT_ASKPASS", "SSH_ASKPASS", "GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT", "XDG_CONFIG_HOME"), ""),
    "GIT_ALLOW_PROTOCOL": "http:https",
}
"""Without the user's credentials, keys and local repositories, which a submodule could name too."""
DEEPEST_SUBMODULE = 8
MAX_COMMITS = 20_000
LIST_SETTINGS = ("config", "--null", "--list", "--blob")


class _Refused(Exception):
    """git's own words."""


def variables() -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    # An address may be a stranger's, and git's `ext` transport runs a command.
    ours = {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    return inherited | ours | (_ANONYMOUS if strangers.at_work() else {})


def _git(repository: Path, *arguments: str, places: Mapping[str, str] | None = None) -> str:
    command = ["git", "--git-dir", str(repository), "-c", "gc.auto=0", "-c", "core.autocrlf=false", *arguments]
    try:
        done = run_tied(command, env=variables() | dict(places or {}), keeps_terminal=True)
    except FileNotFoundError as error:
        raise Unavailable("`sources:` needs git, which is not installed.", "Install git.") from error
    if done.returncode:
        with cache.disk_faults():
            raise _Refused(log_end(done.stderr.decode(errors="replace")))
    return os.fsdecode(done.stdout)


def _entry(git: str) -> str:
    return f"git/{strangers.apart(digest(git))[:16]}"


def _is_local(git: str) -> bool:
    return os.path.isabs(git) or local_path(git) is not None


def may_refer(git: str, submodule: str) -> bool:
    """A repository from the network must not bring one of this machine's into a build."""
    return _is_local(git) or not _is_local(submodule)


def cached(git: str) -> Path:
    """The mirror as it is, which may be empty."""

    def make(folder: Path) -> cache.Marker:
        _git(folder, "init", "--quiet", "--bare")
        return {}

    cache.hold(_entry(git))
    cache.ensure(_entry(git), make)
    return cache.path_of(_entry(git))


def _fetch(git: str, *refs: str) -> None:
    folder = cached(git)
    with cache.exclusive(_entry(git)):
        for stale in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:  # Left by a fetch that was killed.
            stale.unlink()
        _git(folder, "fetch", "--quiet", "--prune", "--update-shallow", "--update-head-ok", "--", git, *refs)
        cache.write_marker(_entry(git), cache.own_bytes(folder))


def mirror(git: str) -> Path:
    """A bare clone that is up to date: every branch and tag, and HEAD."""
    folder = cached(git)
    try:
        _fetch(git, *_REFS)
    except _Refused as error:
        raise Unavailable(
            f"The repository {git} cannot be fetched:\n{error}",
            "Check the address and the network, or give the path of a clone under `git:`.",
        ) from error
    with suppress(_Refused):  # A repository need not have a HEAD.
        _fetch(git, "+HEAD:refs/repro/head")
        with cache.exclusive(_entry(git)):
            _git(folder, "symbolic-ref", "HEAD", "refs/repro/head")
    return folder


def _commit(folder: Path, revision: str) -> str | None:
    try:
        return _git(folder, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    except _Refused:
        return None


def resolve_commit(git: str, revision: str, *, offline: bool = False) -> str:
    """The full hash of a commit, tag or branch. A hash that the mirror holds needs no network."""
    folder = cached(git)
    if _HASH.fullmatch(revision) and (commit := _commit(folder, revision)) and commit.startswith(revision):
        return commit
    if offline and not _is_local(git):
        raise Unavailable(
            f"{revision} of {git} is not in the cache, and this run is offline.", "Run `repro build` with the network."
        )
    mirror(git)
    if _FULL_HASH.fullmatch(revision) and not _commit(folder, revision):
        with suppress(_Refused):  # It may be on no branch, as the commits of a pull request are.
            _fetch(git, f"+{revision}:refs/repro/commits/{revision}")
    if commit := _commit(folder, revision):
        return commit
    raise Unavailable(
        f"{git} has no commit, tag or branch '{revision}', or that short hash is ambiguous.",
        "Check it, and give the full hash of a commit that is on no branch.",
    )


def has_moved(git: str, revision: str, commit: str, *, offline: bool = False) -> bool:
    """Whether a name such as HEAD or main now means another commit. A hash or a tag stays as it was locked."""
    if commit.startswith(revision) or _is_tag(git, revision):
        return False
    return resolve_commit(git, revision, offline=offline) != commit and not _is_tag(git, revision)


def _is_tag(git: str, revision: str) -> bool:
    return _commit(cached(git), f"refs/tags/{revision.removeprefix('refs/tags/')}") is not None


def tree(git: str, commit: str) -> tuple[list[str], dict[str, str]]:
    """The files of a resolved commit, and the commit of each submodule by its path."""
    files, submodules = [], {}
    for row in filter(None, _git(cached(git), "ls-tree", "-rz", commit).split("\0")):
        about, _, path = row.partition("\t")
        if about.split()[1] == "commit":
            submodules[path] = about.split()[2]
        else:
            files.append(path)
    return files, submodules


def read_file(git: str, commit: str, path: str) -> str:
    return _git(cached(git), "cat-file", "blob", f"{commit}:{path}")


def cached_diff(git: str, before: str, after: str) -> str:
    """Empty unless the mirror already holds both commits."""
    with suppress(_Refused, Unavailable):
        options = "--no-ext-diff", "--no-textconv", "--no-color", "--unified=2", "--end-of-options"
        printed = _git(cache.path_of(_entry(git)), "diff", *options, before, after, "--")
        lines = os.fsencode(printed).decode(errors="replace").splitlines()
        return "\n".join(line for line in lines if not line.startswith(("diff --git ", "index ")))
    return ""


def nearest_tag(git: str, commit: str) -> tuple[str, int] | None:
    """The last tag before a commit, and how many commits lie between."""
    try:
        tag, distance, _ = _git(cached(git), "describe", "--tags", "--long", commit).rsplit("-", 2)
    except _Refused:
        return None
    return tag, int(distance)


def check_out(git: str, commit: str, folder: Path, *, offline: bool = False, depth: int = 0) -> None:
    """Write a commit's files and submodules into `folder`, without git's own."""
    commit = resolve_commit(git, commit, offline=offline)
    folder.mkdir(parents=True, exist_ok=True)
    with cache.lease([]) as scratch:
        places = {"GIT_INDEX_FILE": str(scratch / "index"), "GIT_WORK_TREE": str(folder)}
        try:
            _git(cached(git), "read-tree", "--reset", "-u", commit, places=places)
        except _Refused as error:
            raise Unavailable(f"{commit} of {git} cannot be checked out:\n{error}", "Use another commit.") from error
    addresses = _submodule_addresses(git, commit)
    for path, pinned in tree(git, commit)[1].items():
        if (address := addresses.get(path)) is None:
            continue
        escapes = not (folder / path).resolve().is_relative_to(folder.resolve())
        if escapes or depth >= DEEPEST_SUBMODULE or not may_refer(git, address):
            raise Unavailable(f"The submodule {path} of {git} points where it may not.", "Do not use this commit.")
        check_out(address, pinned, folder / path, offline=offline, depth=depth + 1)


def _submodule_addresses(git: str, commit: str) -> dict[str, str]:
    try:
        return submodule_addresses(git, _git(cached(git), *LIST_SETTINGS, f"{commit}:.gitmodules"))
    except _Refused:
        return {}


def submodule_addresses(git: str, listing: str) -> dict[str, str]:
    """By path, from what LIST_SETTINGS prints for a .gitmodules."""
    settings = {key: value for key, _, value in (row.partition("\n") for row in listing.split("\0"))}
    return {
        path: _absolute(git, address)
        for key, path in settings.items()
        if key.endswith(".path") and (address := settings.get(key.removesuffix("path") + "url"))
    }


def _absolute(parent: str, address: str) -> str:
    if not address.startswith(("./", "../")):
        return address if ":" in address else os.path.abspath(address)
    if parent.startswith(("http:", "https:", "file:")):
        return urljoin(parent.rstrip("/") + "/", address)
    host, path = re.fullmatch(r"(\w+://[^/]*|[^/]*:|)(.*)", parent, re.DOTALL).groups()  # type: ignore[union-attr]
    return f"{host}{os.path.normpath(f'{path}/{address}')}"


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: list[str]
    author: str
    date: str
    subject: str


def commits_between(git: str, good: str, bad: str, limit: int = MAX_COMMITS) -> tuple[list[Commit], str]:
    """`good`, and all that came after it up to the newest commit, parents first; and the full hash of `bad`.

    The newest is HEAD if `bad` is in its history, and otherwise `bad` itself.
    """
    folder = mirror(git)
    first, last = resolve_commit(git, good), resolve_commit(git, bad)
    if first == last or _log(folder, f"{last}..{first}"):
        raise BadInput(f"--good {good} must be an ancestor of --bad {bad}.", "Their merge base is one.")
    has_head = _log(folder, "--max-count=1", "--ignore-missing", "HEAD")
    newest = "HEAD" if has_head and not _log(folder, "--max-count=1", f"HEAD..{last}") else last
    if (count := int(_git(folder, "rev-list", "--count", f"{first}..{newest}", "--"))) > limit:
        raise BadInput(f"{count:,} commits follow {good}, past the limit of {limit:,}.", "Give a later --good.")
    return _log(folder, "--max-count=1", first) + _log(folder, f"{first}..{newest}"), last


def _log(folder: Path, *revisions: str) -> list[Commit]:
    printed = _git(folder, "log", "-z", "--topo-order", "--reverse", "--format=%H%n%P%n%aN%n%as%n%s", *revisions, "--")
    entries = (entry.split("\n", 4) for entry in os.fsencode(printed).decode(errors="replace").split("\0") if entry)
    return [Commit(commit, parents.split(), *about) for commit, parents, *about in entries]
