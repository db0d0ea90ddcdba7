"""Which files each side's trials get, and how a run stores several trees without repeating a file."""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from repro.environments.projects.trees import Blob, Files, Limit, tree_hash
from repro.model.sides import FOLDER, INDEX, SUFFIX, Index, Layer, Mode, PatchedFile

_TEST = re.compile(r"(?i)(^|/)(tests?/|unit_?tests/|conftest\.py$)")
_TEST_FILE = re.compile(r"(^|/)(tests?|test_[^/]*|[^/]*_tests?)\.py$")
_HAS_TESTS = re.compile(rb"(?m)^((async )?def test|class Test|class .*Test\w*[,)]|(import|from) (pytest|unittest)\b)")
_TEST_FOLDER = re.compile(r"(testing|bench|benches|benchmarks?)/")
_CONFIGURATION = re.compile(r"pyproject\.toml|setup\.cfg|tox\.ini|\.?pytest\.(ini|toml)")


def with_tests(own: Files, other: Files, project: str, name: str | None) -> Files:
    """`own`, with the tests of `other` in place of its own, and the data files that only `other` has."""
    prefix = "" if project == "." else f"{project}/"

    def is_test(path: str) -> bool:
        inside = path.removeprefix(prefix)
        is_folder = _TEST_FOLDER.match(inside) and inside.partition("/")[0] != name
        # By its name alone, a module such as t_test.py would be the candidate's on both sides.
        is_file = _TEST_FILE.search(inside) and _HAS_TESTS.search((other.get(path) or own[path]).content)
        return bool(_TEST.search(inside) or is_file or is_folder or _CONFIGURATION.fullmatch(inside))

    def is_code(path: str) -> bool:
        top = path.removeprefix(prefix).partition("/")[0]
        return top in ("src", "lib") or f"{prefix}{top}/__init__.py" in other or top == (name or "").replace("-", "_")

    new = {
        path: blob for path, blob in other.items() if path not in own and not path.endswith(".py") and not is_code(path)
    }
    kept = {path: blob for path, blob in own.items() if not is_test(path)}
    return with_files(kept, new | {path: blob for path, blob in other.items() if is_test(path)})


def with_files(files: Files, more: Files) -> Files:
    """A file in one tree may be a folder in the other. `more` wins."""
    folders = {
        str(folder) for parent in {PurePosixPath(path).parent for path in more} for folder in (parent, *parent.parents)
    }
    replaced = tuple(f"{path}/" for path in more.keys() - files.keys())
    return {path: blob for path, blob in files.items() if path not in folders and not path.startswith(replaced)} | more


@dataclass
class TreeStore:
    """Each tree is kept as its differences from the one before it."""

    index: Index = field(default_factory=lambda: Index(trees={}, patches={}))
    contents: dict[str, Blob] = field(default_factory=dict)
    _limit: Limit = field(default_factory=lambda: Limit("What the run must keep", "Narrow the range."))
    _places: dict[str, str] = field(default_factory=dict)
    _last: dict[str, tuple[str, Files]] = field(default_factory=dict)

    def add(self, files: Files, series: str) -> str:
        """Returns the tree's hash. The trees of one `series` are much alike."""
        name = tree_hash(files)
        parent, before = self._last.get(series) or next(iter(self._last.values()), (None, {}))
        if name not in self.index.trees:
            changed: dict[str, tuple[Mode, str] | None] = dict.fromkeys(sorted(before.keys() - files.keys()))
            for path, blob in sorted(files.items()):
                if before.get(path) != blob:
                    place = self._places.setdefault(blob.sha256, f"{FOLDER}/{name[:12]}/{path}{SUFFIX}")
                    if place not in self.contents:
                        self._limit.count(path, len(blob.content))
                    self.contents[place], changed[path] = blob, (blob.mode, place)
            self.index.trees[name] = Layer(parent=parent, files=changed)
        self._last[series] = name, files
        return name

    def add_patch(self, path: Path, changes: list[PatchedFile]) -> str:
        name = path.name
        while self.index.patches.setdefault(name, changes) != changes:
            name = f"other-{name}"
        self.contents[f"{FOLDER}/patches/{name}{SUFFIX}"] = Blob(path.read_bytes())
        return name

    def write(self, folder: Path) -> dict[str, str]:
        """Returns each file's SHA-256, by its path in `folder`."""
        contents = self.contents | {INDEX: Blob(self.index.model_dump_json().encode())}
        for path, blob in contents.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(blob.content)
        return {path: blob.sha256 for path, blob in contents.items()}
