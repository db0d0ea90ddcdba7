"""Apply a patch to an installed package without touching it: in a mirror of links, with the changed files in it."""

import contextlib
import os
import py_compile
import sys
from typing import Any, Dict, List, Optional, Tuple


class DoesNotApply(Exception):
    pass


class Patch:
    def __init__(self, name: str, changes: List[Dict[str, Any]], own: List[str], folder: str) -> None:
        """`own` are the trial's own folders of code, which are changed in place."""
        self._name, self._changes, self._own, self._folder = name, changes, own, folder
        here = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        self._installed = [path for path in sys.path if os.path.isabs(path) and path != here]
        self.mirrors: Dict[str, str] = {}
        """For each folder on Python's path that holds a changed file."""

    def apply(self) -> None:
        for change in self._changes:
            site, name = self._find(change)
            path = os.path.join(site, name) if site in self._own else self._mirror(site, name)
            lines = []
            if change["change"] != "add":
                with open(path, encoding="utf-8", errors="surrogateescape") as stream:
                    lines = stream.read().split("\n")
                os.unlink(path)
            elif os.path.lexists(path):
                raise self._refusal(change, "is there already")
            text = "\n".join(self._edited(lines, change))
            if change["change"] != "remove":
                _write(path, text)

    def _refusal(self, change: Dict[str, Any], problem: str) -> DoesNotApply:
        return DoesNotApply("The patch {} does not apply: {} {}.".format(self._name, change["path"], problem))

    def _find(self, change: Dict[str, Any]) -> Tuple[str, str]:
        """A diff's paths start at a repository's top, which may be some folders above the package."""
        parts = change["path"].split("/")
        for start in range(len(parts)):
            name, is_whole = "/".join(parts[start:]), start == 0 or parts[start - 1] in ("src", "site-packages")
            if len(parts) - start == 1 and not is_whole:
                break
            for site in (*self._own, *self._installed):
                is_new = change["change"] == "add" and "/" in name
                if os.path.exists(os.path.join(site, parts[start] if is_new else name)):
                    return site, name
        raise self._refusal(change, "is not installed")

    def _mirror(self, site: str, name: str) -> str:
        """It starts at the environment's top, since a compiled module finds its libraries by a relative path."""
        real = sys.prefix if site.startswith(sys.prefix + "/") else site
        mirror = self._folder + real
        self.mirrors[site] = self._folder + site
        for part in os.path.relpath(os.path.join(site, name), real).split("/"):
            _open_up(real, mirror)
            real, mirror = os.path.join(real, part), os.path.join(mirror, part)
        caches = [os.path.join(os.path.dirname(path), "__pycache__") for path in (real, mirror)]
        _open_up(*caches)
        for cached in os.listdir(caches[1]):
            if cached.partition(".")[0] == os.path.basename(name).partition(".")[0]:
                os.unlink(os.path.join(caches[1], cached))
        return mirror

    def _edited(self, lines: List[str], change: Dict[str, Any]) -> List[str]:
        shift = done = 0
        for number, hunk in enumerate(change["hunks"], 1):
            before, after = hunk["before"], hunk["after"]
            start = _place(lines, before, hunk["line"] + shift, done)
            if start is None:
                already = " It seems to be applied already" if _place(lines, after, 0, 0) is not None else ""
                problem = "lacks the lines that hunk {} expects at line {}".format(number, hunk["line"] + 1)
                raise self._refusal(change, problem + ("." + already if already else ""))
            lines[start : start + len(before)] = after
            shift, done = start - hunk["line"] + len(after) - len(before), start + len(after)
        return lines


def _place(lines: List[str], wanted: List[str], near: int, first: int) -> Optional[int]:
    starts = range(first, len(lines) - len(wanted) + 1)
    found = [start for start in starts if lines[start : start + len(wanted)] == wanted]
    return min(found, key=lambda start: abs(start - near)) if found else None


def _open_up(real: str, mirror: str) -> None:
    """Make `mirror` a folder of links to what `real` holds."""
    if os.path.islink(mirror):
        os.unlink(mirror)
    if not os.path.isdir(mirror):
        os.makedirs(mirror)
        for name in os.listdir(real) if os.path.isdir(real) else ():
            os.symlink(os.path.join(real, name), os.path.join(mirror, name))


def _write(path: str, text: str) -> None:
    """With its bytecode, or this side alone would pay for compiling it."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w", encoding="utf-8", errors="surrogateescape") as stream:
        stream.write(text)
    if path.endswith(".py"):
        with contextlib.suppress(py_compile.PyCompileError):
            py_compile.compile(path, doraise=True)
