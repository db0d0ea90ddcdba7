"""Refuse packages that would write outside their prefix. A replayed lock is a stranger's."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from repro.errors import Unavailable

MOST_LINKS = 40
_PLAIN_WORD = re.compile(r"\w[\w.+!-]*")


def refusal(package: str, path: str) -> Unavailable:
    return Unavailable(
        f"The package {package} names '{path}', which leaves its folder.", "Do not use this lock or its channel."
    )


def check_contained(extracted: Mapping[str, Path], site_packages: str) -> None:
    """Follow every path that the unpacked conda packages would write, through the links that they would make."""
    files: list[tuple[str, str]] = []
    links: list[tuple[str, str, str]] = []
    for name, folder in extracted.items():
        index = json.loads((folder / "info/index.json").read_bytes())
        for word in (str(index[key]) for key in ("name", "version", "build")):
            if not _PLAIN_WORD.fullmatch(word):
                raise refusal(name, word)
        files.append((name, index.get("python_site_packages_path") or "."))
        files += [(name, f"bin/{command}") for command in _commands(folder)]
        files.append((name, f"conda-meta/{index['name']}-{index['version']}-{index['build']}.json"))
        real_parents: dict[str, bool] = {}
        for path in listed_paths(folder):
            parent = os.path.dirname(path)
            if parent not in real_parents:
                real_parents[parent] = (folder / parent).resolve().is_relative_to(folder.resolve())
            if ".." in path.split("/") or not real_parents[parent]:
                raise refusal(name, path)
            placed = _placed(path, site_packages) if index.get("noarch") == "python" else path
            if os.path.islink(source := f"{folder}/{path}"):
                links.append((name, placed, os.readlink(source)))
            else:
                files.append((name, placed))
    _check_writes(files, links)


def _check_writes(files: list[tuple[str, str]], links: list[tuple[str, str, str]]) -> None:
    targets: dict[str, str] = {}
    for name, path, target in sorted(links, key=lambda link: link[1].count("/")):
        parent = _follow(os.path.dirname(path), targets)
        if parent is None:
            raise refusal(name, path)
        placed = "/".join([*parent, os.path.basename(path)])
        # Where two packages claim one link, either may win, so the one that escapes is the one to judge.
        if placed not in targets or _follow(placed, targets) is not None:
            targets[placed] = target
    for name, path in [*files, *((name, os.path.dirname(path)) for name, path, _ in links)]:
        if _follow(path, targets) is None:
            raise refusal(name, path)


def _follow(path: str, targets: Mapping[str, str]) -> list[str] | None:
    """The parts of `path` once its links are followed, or None if it leaves the root."""
    if path.startswith("/"):
        return None
    pending, reached, followed = path.split("/")[::-1], list[str](), 0
    while pending:
        part = pending.pop()
        if part == "..":
            if not reached:
                return None
            reached.pop()
        elif part not in ("", "."):
            reached.append(part)
            if (target := targets.get("/".join(reached))) is not None:
                followed += 1
                if target.startswith("/") or followed > MOST_LINKS:
                    return None
                reached.pop()
                pending += target.split("/")[::-1]
    return reached


def _placed(path: str, site_packages: str) -> str:
    top, _, rest = path.partition("/")
    return {"site-packages": f"{site_packages}/{rest}", "python-scripts": f"bin/{rest}"}.get(top, path)


def listed_paths(folder: Path) -> list[str]:
    if (listing := folder / "info/paths.json").exists():
        return [entry["_path"] for entry in json.loads(listing.read_bytes())["paths"]]
    return (folder / "info/files").read_text().splitlines()


def _commands(folder: Path) -> Iterable[str]:
    if not (link := folder / "info/link.json").exists():
        return []
    entry_points = (json.loads(link.read_bytes()).get("noarch") or {}).get("entry_points") or []
    return [entry_point.partition("=")[0].strip() for entry_point in entry_points]
