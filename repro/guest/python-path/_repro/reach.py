"""The worker's side of a traced trial: what differs from the other side, and how much of that the trial reached."""

import ast
import collections
import contextlib
import glob
import json
import os
import re
import sys
import time
import zlib
from typing import Any, Dict, Iterator, List, Optional, Set

from _repro import notes, side, tracer
from _repro.opens import Opens
from _repro.scratch import Scratch, read_plain
from _repro.statements import Script, changes, mark_what_ran, statements_of

MOST_LISTED, MOST_SOUGHT = 50, 500
MOST_LINES = 2000
MOST_SECONDS = 30
"""For comparing statements. After that, a changed file counts as run if it was read."""
_MOST_BYTES = 64 << 20
_LONG_AGO = 86400 * 365
_SETTINGS = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".csv", ".tsv", ".npy", ".npz", ".pt", ".sh")
"""Files that are there to be read by a program. Any other, such as a README, may differ without being read."""
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".pyx", ".pxd", ".rs")
_OF_THE_BUILD = ("setup.py", "setup.cfg", "pyproject.toml", "tox.ini", "environment.yml", "environment.yaml")
_READS_ANY_ATTRIBUTE = {"vars", "__dict__", "getattr", "asdict", "astuple", "fields", "to_dict", "save_hyperparameters"}
_NOT_FILES = re.compile(r"/(proc|sys|dev(?!/shm/))/")
_OF_THE_SYSTEM = ("/usr/", "/etc/", "/lib/", "/lib64/", "/bin/", "/sbin/", "/proc/", "/sys/")
_MODULES = (".py", ".pyc", ".so")
_MOST_NAMING_BYTES = 1 << 20


class Reach:
    """Make it just before the trial, and `read` it afterwards."""

    def __init__(
        self,
        request: Dict[str, Any],
        scratch: Scratch,
        provided: Dict[str, Dict[str, str]],
        command: List[str],
        bytecode: Dict[str, str],
    ) -> None:
        """`bytecode` has the source of each compiled file, which is read in its place."""
        self._request, self._scratch, self._command = request, scratch, command
        self._theirs = _differences(scratch, request["checkout"] or {}, request["against"] or {})
        self._mine = {path: _content(path) for path in self._theirs}
        has_trees = all((request[side] or {}).get("files") for side in ("checkout", "against"))
        self._of_tree = [
            name
            for name, modules in provided.items()
            if has_trees and any((folder + "/").startswith(scratch.work + "/") for folder in modules.values())
        ]
        packages = {
            name: [os.path.join(folder, module) + ending for module, folder in modules.items() for ending in "/."]
            for name, modules in provided.items()
            if name not in self._of_tree
        }
        self._files = dict({path: path for path in scratch.files(scratch.work)}, **bytecode)
        for path in self._files:
            os.utime(path, (_LONG_AGO, os.stat(path).st_mtime))
        self.path = os.path.join(scratch.root, "trace-request")
        with open(self.path, "w") as stream:
            given = dict(request, root=scratch.root, work=scratch.work, packages=packages)
            began = os.fstat(stream.fileno()).st_ctime  # By the clock that files get their times from.
            changed = {path: theirs if path.endswith(".py") else None for path, theirs in self._theirs.items()}
            stream.write(ascii(dict(given, began=began, changed=changed)))
        os.utime(self.path, (_LONG_AGO, began))
        self._facts: Dict[str, List[Any]] = collections.defaultdict(list)
        self._began = began
        libraries = {sys.prefix + "/lib", sys.base_prefix + "/lib", os.path.dirname(__file__)}
        self.opens = Opens((*_OF_THE_SYSTEM, *(folder + "/" for folder in libraries)))

    def read(self, workdir: str, home: str) -> Dict[str, Any]:
        """The fields of `repro.model.reach.Reach`."""
        self.opens.close()
        for line in self._scratch.probe_file(tracer.FACTS).splitlines():
            with contextlib.suppress(ValueError, SyntaxError):
                kind, *fact = ast.literal_eval(line.decode())
                self._facts[kind].append(fact)
        keeps_access_times = _content(self.path) is None or _was_opened(self.path)
        self._opened = {source for path, source in self._files.items() if _was_opened(path) or not keeps_access_times}
        self._workdir, self._home = workdir, home
        self._deadline, self._room = time.monotonic() + MOST_SECONDS, MOST_LINES
        functions = collections.defaultdict(list)
        for package, function in self._facts["function"]:
            functions[package].append(function)
        script = self._script()
        unused = self._first("idle") - self._first("used") - set(functions)
        return dict(
            self._outside(),
            changes=list(filter(None, map(self._change, sorted(self._theirs)))),
            factors=self._factors(),
            functions={name: sorted(set(called))[: tracer.MOST_FUNCTIONS] for name, called in functions.items()},
            uncalled=sorted(unused) if not (self._facts["blind"] or (script and script.only_imports)) else [],
            of_tree=self._of_tree,
            python=zlib.crc32(os.fsencode(sys.executable)),
            only_pythons_files=not self.opens.has_worked,
            skipped_at=self._skipped_at(script),
        )

    def _first(self, kind: str) -> Set[Any]:
        return {fact[0] for fact in self._facts[kind]}

    def _statements(self, path: str, source: Optional[bytes]) -> Any:
        statements = statements_of(source) if source is not None else None
        lines = [line for file, line in self._facts["line"] if file == path]
        wholly = {line for file, line in self._facts["whole"] if file == path}
        mark_what_ran(statements or [], list(dict.fromkeys(lines)), wholly)
        return statements

    def _script(self) -> Optional[Script]:
        """Where the program is one script of its own."""
        mains = self._first("main")
        is_plain = len(mains) == 1 and not self._facts["blind"]
        statements = self._statements(min(mains), _content(min(mains))) if is_plain else None
        return Script(statements) if statements else None

    def _skipped_at(self, script: Optional[Script]) -> Optional[str]:
        line = script and script.skipped_at()
        return "{}:{}".format(self._shown(min(self._first("main"))), line) if line else None

    def _shown(self, path: str) -> str:
        """A tree's file by its path in the tree, and a patched one from its package on."""
        return path[len(self._scratch.work) + 1 :] if self._is_inside(path) else path.rpartition("-packages/")[2]

    def _is_inside(self, path: str) -> bool:
        return path.startswith(self._scratch.work + "/")

    def _change(self, path: str) -> Optional[Dict[str, Any]]:
        name, theirs = self._shown(path), self._theirs[path]
        is_python = path.endswith(".py") and time.monotonic() < self._deadline
        mine = self._statements(path, self._mine[path]) if is_python else None
        others = statements_of(theirs or b"") if mine is not None else None
        is_needed = theirs is not None and os.path.basename(name) not in _OF_THE_BUILD and not name.startswith(".")
        was_opened = path in self._opened or not self._is_inside(path)
        # A Python without the probe, or whose tracing was taken over, shows only that it read the file.
        unseen = self._facts["blind"] or (path not in self._first("traced") and self._is_inside(path))
        if mine is None or others is None:
            compiled = path.endswith(_SOURCES) and any(file.endswith(".so") for file in self._opened)
            is_needed = is_needed and name.endswith((*_SETTINGS, *_SOURCES, ".py"))
            return {"file": name, "ran": was_opened or compiled, "edited": is_needed}
        found = [(one, kind, ran or bool(unseen and was_opened)) for one, kind, ran in changes(mine, others)]
        source = (self._mine[path] or b"").decode("utf-8", "replace").split("\n")
        unreached = [line for one, _, ran in found if not ran for line in one.lines][: max(1, self._room)]
        self._room -= len(unreached)
        change = {
            "file": name,
            "ran": any(ran and kind != "declaration" for _, kind, ran in found),
            "edited": is_needed and any(kind == "edit" for _, kind, _ in found),
            "unreached": {line: "".join(source[line - 1 : line]).rstrip()[:200] for line in unreached},
        }
        return change if found else None

    def _factors(self) -> List[str]:
        """Of those that differ. One that was handed to code which cannot be followed counts as read."""
        read = self._first("factor")
        scripts = (path for path in self._opened - self._first("main") if not path.endswith((".py", ".pyc")))
        if (
            None in read
            or self._facts["blind"]
            or self._first("asked") - self._first("decoded")
            or any(b"REPRO_PARAMS" in (_content(path) or b"") for path in scripts)
        ):
            return list(self._request["differing"])
        landed = {(place, key) for place, keys in self._facts["landed"] for key in keys}
        read |= {key for place, keys in self._facts["spread"] for key in keys if (place, key) not in landed}
        for key, attribute, *keeper in self._facts["kept"]:
            mentioned = {name for *code, names in self._facts["names"] if code != keeper for name in names}
            if mentioned & {attribute, *_READS_ANY_ATTRIBUTE}:
                read.add(key)
        return [name for name in self._request["differing"] if name in read]

    def _add_system_calls(self) -> List[str]:
        """Adds what Python did not tell. Returns those of the paths that were not there."""
        sought, told, names = [], self._first("needless") | self._first("sought"), self._names()
        for (how, path), changed_at in self.opens.seen.items():
            # Libraries look at many files, and try hidden ones, so those count only if the program names them.
            parts = os.path.relpath(path, self._workdir).split("/")
            needed = {part for part in parts if re.match(r"\.[^.]", part)} if changed_at is None else set()
            is_named = names >= needed.union(parts[-1:] if how == tracer.LOOKED else ())
            if how == tracer.WROTE:
                self._facts[how].append([path])
            elif is_named and changed_at is None:
                sought += [] if path.endswith(_MODULES) or tracer.literal(path) in told else [tracer.literal(path)]
            elif is_named and changed_at and changed_at >= self._request["since"]:
                self._facts[how].append([path, changed_at < self._began])
        return sought

    def _names(self) -> Set[str]:
        """The words of the command, and of the program's own files that it read."""
        small = (path for path in self._opened if notes.attempt(lambda: os.path.getsize(path) < _MOST_NAMING_BYTES))  # noqa: B023
        texts = [*self._command, *(os.fsdecode(_content(path) or b"") for path in small)]
        return {word for text in texts for word in re.findall(r"[\w.+-]+", text)}

    def _outside(self) -> Dict[str, List[str]]:
        unseen_by_python = self._add_system_calls()
        wrote = self._first("wrote")
        seen = self._facts["read"] + [fact for fact in self._facts["looked"] if fact[0] not in wrote]
        made = set(map(tracer.literal, wrote))
        sought = [one for one in (*sorted(self._first("sought")), *unseen_by_python) if one not in made]
        vain = (one for one in dict.fromkeys(sought) if not any(glob.iglob(one, recursive=True)))
        return {
            "read": self._listed(path for path, _ in seen),
            "written": self._listed(path for path in wrote if not os.path.isdir(path)),
            "left_over": self._listed(path for path, is_left_over in seen if is_left_over),
            "sought": [typed for one in vain for typed in self._as_typed(one)][:MOST_SOUGHT],
        }

    def _listed(self, paths: Iterator[str]) -> List[str]:
        own = [self._scratch.root, sys.prefix, sys.base_prefix, *self._request["not_outside"]]
        left_out = tuple(os.path.realpath(folder) + "/" for folder in own)
        real = {os.path.realpath(path) for path in paths}
        kept = (path for path in real if not (path.startswith(left_out) or _NOT_FILES.match(path) or ".pyc" in path))
        return sorted(_from_home(path, os.path.realpath(self._request["home"])) for path in kept)[:MOST_LISTED]

    def _as_typed(self, pattern: str) -> Iterator[str]:
        """Each way in which the program may have named it. `../../data` leads to a folder above the trial's own."""
        if _NOT_FILES.match(pattern):
            return
        absolute = pattern if pattern.startswith(self._scratch.root) else _from_home(pattern, self._home)
        if absolute == pattern and not pattern.startswith(_OF_THE_SYSTEM):
            yield os.path.relpath(pattern, self._workdir)
        if not absolute.startswith(self._scratch.root):
            yield absolute


def _differences(scratch: Scratch, mine: Dict[str, Any], other: Dict[str, Any]) -> Dict[str, Optional[bytes]]:
    """Each of the trial's files that the other side does not have so, with what that side has in its place."""
    found: Dict[str, Optional[bytes]] = {}
    is_patched = mine.get("patch") not in (None, other.get("patch"))
    if mine.get("files") and other.get("files"):
        with open(os.path.join(scratch.scripts, side.FOLDER, "index.json"), encoding="utf-8") as stream:
            trees = json.load(stream)["trees"]
        own, theirs = (side.files_of(trees, one["files"]) for one in (mine, other))
        for name in (name for name in own if is_patched or own[name] != theirs.get(name)):
            path = os.path.normpath(os.path.join(scratch.work, name))
            content = _content(os.path.join(scratch.scripts, theirs[name][1])) if name in theirs else None
            if _content(path) not in (None, content):
                found[path] = content
    mirror = os.path.join(scratch.root, "patched")  # All that it holds are links, but for the changed files.
    for path in scratch.files(mirror) if is_patched else ():
        found[path] = _content(os.path.realpath(path[len(mirror) :]))
    return found


def _from_home(path: str, home: str) -> str:
    return "~" + path[len(home) :] if path.startswith(home + "/") else path


def _content(path: str) -> Optional[bytes]:
    return notes.attempt(lambda: read_plain(path, _MOST_BYTES))  # type: ignore[no-any-return]


def _was_opened(path: str) -> bool:
    """By any program: reading a file renews an old access time."""
    return bool(notes.attempt(lambda: os.stat(path).st_atime > _LONG_AGO))
