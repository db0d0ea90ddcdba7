"""Which files each side's trials get, and how a run stores several trees without repeating a file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from repro.environments.projects.trees import Blob, Files, Limit, tree_hash
from repro.model.sides import FOLDER, INDEX, SUFFIX, Index, Layer, Mode, PatchedFile

_TEST = re.compile(r"(?i)(^|/)(tests?/|unit_?tests/|conftest\.py$)")
_TEST_FILE = re.compile(r"(^|/)(tests?|test_[^/]*|[^/]*_tests?)\.py$")
_HAS_TESTS = re.compile(rb"(?m)^((async )?def test|class Test|class .*Test\w*[,)]|(import|from) (pytest|unittest)\b)")
_TEST_FOLDER = re.compile(r"(testing|bench|benches|benchmarks?)/")
_CONFIGURATION = re.compile(r"pyproject\.toml|setup\.cfg|tox\.ini|\.?pytest\.(ini|toml)")
_PYTEST_SECTION = re.compile(r"(?ms)^\[(?:tool[.:])?pytest\b.*?(?=^\[|\Z)")


def names_tests(command: Sequence[str]) -> bool:
    return any(word.endswith(".py") and (_TEST.search(word) or _TEST_FILE.search(word)) for word in command)


def with_tests(own: Files, other: Files, project: str, name: str | None, *, pytest: bool) -> Files:
    """`own`, with the tests of `other` in place of its own, and the new data files that only those tests name."""
    prefix = "" if project == "." else f"{project}/"

    def is_test(path: str) -> bool:
        inside = path.removeprefix(prefix)
        if _CONFIGURATION.fullmatch(inside):
            return pytest and _pytest_settings(own.get(path)) != _pytest_settings(other.get(path))
        is_folder = _TEST_FOLDER.match(inside) and inside.partition("/")[0] != name
        # By its name alone, a module such as t_test.py would be the candidate's on both sides.
        is_file = _TEST_FILE.search(inside) and _HAS_TESTS.search((other.get(path) or own[path]).content)
        return bool(_TEST.search(inside) or is_file or is_folder)

    tests = {path: blob for path, blob in other.items() if is_test(path)}
    kept = {path: blob for path, blob in own.items() if not is_test(path)}
    new = {path: blob for path, blob in other.items() if not (path in own or path in tests or path.endswith(".py"))}
    if new:
        code = {path: blob for path, blob in other.items() if path not in tests}
        only_of_tests, of_code = _words(tests), _words(kept) | _words(code)
        names = {path: set(path.removeprefix(prefix).split("/")) for path in new}
        new = {
            p: blob
            for p, blob in new.items()
            if names[p] & only_of_tests - of_code and p.rpartition("/")[2] not in of_code
        }
    return with_files(kept, new | tests)


def _pytest_settings(file: Blob | None) -> list[str]:
    return [section.strip() for section in _PYTEST_SECTION.findall(file.text.replace("\r", ""))] if file else []


def _words(files: Files) -> set[str]:
    return set().union(*(_quoted_words(blob) for path, blob in files.items() if path.endswith(".py")))


@lru_cache(maxsize=2**15)
def _quoted_words(blob: Blob) -> frozenset[str]:
    """The parts of the paths that a module may open."""
    return frozenset(
        part for text in re.findall(r"""["']([\w./-]+)(?=["'{*])""", blob.text) for part in text.split("/")
    )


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
