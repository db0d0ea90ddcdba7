"""Sides that are a commit, a working tree or a patch. Their files are stored among the scenario's own."""

import re
from collections.abc import Iterable
from typing import Literal

from repro.model.base import InsidePath, Name, Record

FOLDER = "repro-sides"
"""Among a scenario's files. A trial gets only its own side of what is in there."""
INDEX = f"{FOLDER}/index.json"
SUFFIX = ".stored"
"""Ends each stored file's name. A run's folder often lies in the checkout, where pytest would collect its tests."""
Mode = Literal["file", "program", "link"]


def project_path(name: str) -> str:
    """The path that the user knows one of a scenario's files by. A side's file is stored under another."""
    match = re.fullmatch(rf"{FOLDER}/[^/]+/(.+){re.escape(SUFFIX)}", name, re.DOTALL)
    return match[1] if match else name


def stored_tree_files(paths: Iterable[str]) -> list[str]:
    """Of a run's files, those of its sides, by their paths in the repository."""
    names = (path.split("/", 2)[2] for path in paths if path.startswith("scripts/"))
    return sorted({project_path(name) for name in names if project_path(name) != name})


GIT_TEMPLATE, GIT_OBJECTS = "-git", "-git-objects"
"""Among a worker's inputs: what it makes each trial's `.git` from."""


class Checkout(Record):
    """The files that the trials of one environment start with."""

    label: str
    """As it was typed: `git:main`, or `.`."""
    commit: str | None = None
    """For the working tree, the commit that it stands on."""
    tree: str | None = None
    """The SHA-256 of the side's own files. It is also their name in the index."""
    files: str | None = None
    """The same for what a trial gets: those files, with the tests that all sides share."""
    borrowed: list[InsidePath] = []
    """The Python files among those that are another side's."""
    added: list[str] = []
    """The packages that repro added for the tests, and that the project does not ask for."""
    with_baseline_tests: Name | None = None
    """The environment that is this side with the baseline's own tests, where those are other tests."""
    project: InsidePath = "."
    """The folder in the tree that holds the package's metadata."""
    code: Literal["built", "plain", "installed"] = "installed"
    """Where imports find the project: in the tree after a build, in the tree as it is, or in the environment."""
    patch: str | None = None
    """The name of a patch in the index."""


class Layer(Record):
    """A tree, as its differences from another."""

    parent: str | None = None
    files: dict[InsidePath, tuple[Mode, InsidePath] | None]
    """Each path's kind, and where among the scenario's files its content is. None removes it."""


class Hunk(Record):
    line: int
    before: list[str]
    after: list[str]


class PatchedFile(Record):
    path: InsidePath
    change: Literal["edit", "add", "remove"]
    hunks: list[Hunk]


class Index(Record):
    trees: dict[str, Layer] = {}
    patches: dict[str, list[PatchedFile]] = {}

    def files_of(self, tree: str) -> dict[str, tuple[Mode, str]]:
        layers, name = dict[str, Layer](), tree
        while name in self.trees and name not in layers:
            layers[name] = self.trees[name]
            name = layers[name].parent or ""
        merged = {path: entry for layer in reversed(layers.values()) for path, entry in layer.files.items()}
        return {path: entry for path, entry in merged.items() if entry}
