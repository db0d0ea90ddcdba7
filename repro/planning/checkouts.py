"""Sides that have files of their own: a commit, the working tree, or a patch."""

import os
import re
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from repro.environments.building.tree_builds import METADATA, build_requires, source_of
from repro.environments.projects.trees import Files, Repository, below, read_blob
from repro.errors import BadInput
from repro.files import decode, is_closed
from repro.intake.pin_files import Pin, Pins, read_project
from repro.model.environment import EnvironmentSpec
from repro.model.plan import Program
from repro.model.sides import Checkout
from repro.planning.commands import named_path
from repro.planning.patches import read_patch
from repro.planning.pins import checked
from repro.planning.question import Question, as_name
from repro.planning.stated_pins import pinned_names
from repro.planning.tree_environments import lacks_torch, requirements_of_tests, with_requirements
from repro.planning.tree_files import TreeStore, with_files, with_tests
from repro.privacy.ownership import known_to_git, private_in_trees
from repro.progress import Progress

WORKING_TREE, COMMIT = ".", "git:"
OUTSIDE = "outside-the-repository"
_ASKS_GIT = re.compile(r"scm|vcs|pdm.backend")


@dataclass(frozen=True)
class Tree:
    label: str
    commit: str | None
    files: Files


class Checkouts:
    """Gathers the sides of one question. `scratch` must last until the run has its folder."""

    def __init__(
        self, question: Question, scratch: Path, progress: Progress, repository: Repository | None = None
    ) -> None:
        self._question, self._scratch, self._progress = question, scratch, progress
        self._here = Path.cwd().resolve()
        self._given = repository
        self._store = TreeStore()
        self._checkouts: dict[str, Checkout] = {}
        self._files: dict[str, Files] = {}
        self._said: set[str] = set()
        self._tests: tuple[Tree, str, list[Pin]] | None = None

    @cached_property
    def repository(self) -> Repository:
        found = self._given or Repository.around(self._here)
        return found or Repository.standing_in_for(self._here, self._scratch)

    @property
    def stands_inside(self) -> bool:
        return self._here.is_relative_to(self.repository.top)

    @property
    def _workdir(self) -> Path:
        return self._here.relative_to(self.repository.top) if self.stands_inside else Path()

    @cached_property
    def _working_tree(self) -> Tree:
        return Tree(WORKING_TREE, self.repository.find_commit("HEAD"), self.repository.working_tree())

    def tree(self, typed: str) -> Tree:
        if typed == WORKING_TREE:
            return self._working_tree
        if not (self._given or Repository.around(self._here)):
            raise BadInput(f"'{typed}' is a commit, and {self._here} is in no git repository.")
        commit = self.repository.commit(typed.removeprefix(COMMIT))
        return Tree(typed, commit, self.repository.at(commit))

    def take_tests_from(self, tree: Tree) -> None:
        """The sides that are added next run these tests, with the packages that they need."""
        folder, files, project = self._project(tree)
        self._tests = tree, folder, self._for_tests(project, files)
        self._say(
            *(
                f"Not used, of the project: {skipped}."
                for skipped in project.skipped
                if f"/whl/{project.build}" not in skipped
            )
        )

    def _for_tests(self, project: Pins, files: Files) -> list[Pin]:
        needed = requirements_of_tests(project, files, self._question.program if self._question.is_pytest else None)
        if lacks_torch([*needed, *project.requirements()], files):
            needed.append(Pin("torch"))
            self._say("The project imports torch and does not declare it, so each side gets one.")
        return needed

    def project_of(self, tree: Tree) -> Pins:
        return self._project(tree)[2]

    def project_name(self, tree: Tree) -> str:
        return as_name(self.project_of(tree).name or self.repository.top.name)

    def _project(self, tree: Tree) -> tuple[str, Files, Pins]:
        """The nearest one at or above the folder that the command is typed in."""
        folders = [folder.as_posix() for folder in (self._workdir, *self._workdir.parents)]
        stated = (f for f in folders if any(os.path.normpath(f"{f}/{name}") in tree.files for name in METADATA))
        files = below(tree.files, folder := next(stated, "."))
        try:
            return (
                folder,
                files,
                read_project(lambda path: decode(files[path].content, path) if path in files else None, tree.label),
            )
        except BadInput:
            if self._tests is None:
                raise
            return folder, files, Pins(is_package=True)  # Its build then fails, and a bisection skips it.

    def add(self, name: str, tree: Tree | None, stated: dict[str, Any], torch: str | None = None) -> EnvironmentSpec:
        """Give the environment `name` a tree. With None, it is the tests' own, unless the pins name the project."""
        assert self._tests
        tests, tests_folder, for_tests = self._tests
        own, offline = tree or tests, self._question.offline
        folder, files, project = self._project(own)
        is_pinned = project.name in (pinned := pinned_names(stated))
        if tree and is_pinned:
            raise BadInput(f"{project.name} is given twice on one side: as {tree.label}, and as a pin.")
        checkout = Checkout(label=own.label, commit=own.commit, project=folder)
        if is_pinned or (tree is None and ("interpreter" in stated or "image" in stated)):
            stated, remarks = with_requirements(stated, Pins(), for_tests, "the project", offline, torch)
        else:
            needed = [*project.requirements(), *(for_tests if own is tests else self._for_tests(project, files))]
            own_names = {pin.name for pin in needed}
            needed += [pin for pin in for_tests if pin.name not in own_names]
            stated, remarks = with_requirements(stated, project, needed, "the project", offline, torch)
            code = "built" if project.is_package else "plain"
            checkout = checkout.model_copy(update={"tree": self._store.add(own.files, "own"), "code": code})
            if project.is_package:
                stated = stated | {
                    "sources": stated.get("sources", {}) | {self.project_name(tests): self._source(own, files)}
                }
        self._say(*remarks)
        if "interpreter" not in stated and "image" not in stated:
            declared = {pin.name for pin in project.requirements(project.for_tests())} | pinned
            checkout = checkout.model_copy(update={"added": sorted({pin.name for pin in for_tests} - declared)})
        self._checkouts[name], self._files[name] = checkout, own.files
        if own is not tests:
            is_pytest = self._question.is_pytest
            self._files[name] = with_tests(own.files, tests.files, tests_folder, project.name, pytest=is_pytest)
        return checked(stated, own.label)

    def differs_in_tests(self, name: str, tree: Tree, other: Tree) -> bool:
        """Whether the environment `name` is more than `tree` as it is, for having the tests of `other`."""
        sides = (self._project(one) for one in (tree, other))
        own, others = ({pin.name for pin in self._for_tests(project, files)} for _, files, project in sides)
        return self._files[name] != tree.files or not others <= own

    def pair(self, name: str, with_baseline_tests: str, tree: Tree) -> None:
        """Both environments are `tree`, each with one side's tests."""
        for one in (name, with_baseline_tests):
            files = self._files[one].items()
            borrowed = [
                p for p, blob in files if p.endswith(".py") and blob.mode != "link" and tree.files.get(p) != blob
            ]
            other = with_baseline_tests if one == name else None
            self._checkouts[one] = self._checkouts[one].model_copy(
                update={"borrowed": borrowed, "with_baseline_tests": other}
            )

    def _source(self, tree: Tree, files: Files) -> dict[str, Any]:
        setup = files["setup.py"].text if "setup.py" in files else ""
        asks_git = "PKG-INFO" not in files and _ASKS_GIT.search(f"{build_requires(files)} {setup}")
        source = source_of(files, self.repository.version(tree.commit) if asks_git else None)
        return source.model_dump(mode="json", exclude_defaults=True)

    def add_patch(self, name: str, path: Path) -> None:
        stored = self._store.add_patch(path, read_patch(path, self._progress))
        self._checkouts[name] = self._checkouts.get(name, Checkout(label=name)).model_copy(update={"patch": stored})

    def _say(self, *remarks: str) -> None:
        for remark in remarks:
            if remark not in self._said:
                self._said.add(remark)
                self._progress.note(remark)

    def attach(self, program: Program, root: Path) -> tuple[Program, Path]:
        """The program with the sides' files, and the folder that holds them all."""
        folder = self._scratch / "files"
        if self._files:  # Otherwise the side has only a patch.
            program = self._in_trees(program, root)
        for name in program.files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(root / name, folder / name)
        files = program.files | self._store.write(folder)
        program = program.model_copy(update={"files": files, "checkouts": self._checkouts})
        return program.model_copy(update={"private": self._private(program, folder)}), folder

    def _private(self, program: Program, folder: Path) -> list[str]:
        """Also closes to other users each copy in `folder` whose original is closed to them."""
        index, top = self._store.index, self.repository.top if self._files else folder
        stored = {(path, entry[1]) for layer in index.trees.values() for path, entry in layer.files.items() if entry}
        paths = {top / path for path, _ in stored}
        named = {os.path.normpath(self._workdir / named_path(word)) for word in program.command or []}
        public = {path.relative_to(top).as_posix() for path in known_to_git(paths, top)} | named
        for path, place in stored:
            if is_closed(top / path):
                (folder / place).chmod(0o600)
        return [
            *(name for name in program.private or [] if name in program.files),
            *private_in_trees(program, index, public),
        ]

    def _in_trees(self, program: Program, root: Path) -> Program:
        """What the command names is each side's own, and is lent to a side that lacks it; a script with its modules."""
        words = program.command or ["python", str(self._question.script)]
        top, lent, helpers, folders = self.repository.top, Files(), Files(), dict[str, Files]()
        named = {Path(os.path.abspath(named_path(word))) for word in words}
        scripts = {path for path in named if path.suffix in (".py", ".sh") and path.is_file()}
        places: dict[Path, str] = {}
        for path in scripts | {root / name for name in program.files}:
            if path in named or path.parent in {script.parent for script in scripts}:
                real = path.parent.resolve() / path.name
                inside = self.stands_inside and real.is_relative_to(top)
                places[path] = real.relative_to(top).as_posix() if inside else f"{OUTSIDE}/{path.name}"
                if path in named:
                    lent[places[path]] = read_blob(path.resolve())
                elif not (inside and path.with_name("__init__.py").exists()):
                    helpers[places[path]] = read_blob(path.resolve())
            elif self.stands_inside and path.is_relative_to(top) and not named.isdisjoint(path.parents):
                folder = next(parent for parent in path.parents if parent in named).relative_to(top).as_posix()
                folders.setdefault(folder, {})[path.relative_to(top).as_posix()] = read_blob(path)
        # What git ignores stays in place when a person switches branches.
        inside_top = [top / place for place in helpers if not place.startswith(f"{OUTSIDE}/")]
        ignored = set(inside_top) - known_to_git(inside_top, top, untracked=True)
        lent |= {place: blob for place, blob in helpers.items() if top / place in ignored and place.endswith(".py")}
        for name, files in self._files.items():
            given = lent | (helpers if any(places[script] not in files for script in scripts) else {})
            for folder, inner in folders.items():
                given |= {} if below(files, folder) else inner
            whole = with_files(files, {path: blob for path, blob in given.items() if path not in files})
            self._checkouts[name] = self._checkouts[name].model_copy(update={"files": self._store.add(whole, "trial")})
        for place in sorted(places[script] for script in scripts):
            if len({files.get(place, lent[place]).sha256 for files in self._files.values()}) > 1:
                self._say(f"{place} is not the same on every side, and each runs its own.")
        command = [self._relative(word, places) for word in words]
        cold = program.cold or "each side has its own files"
        changes: dict[str, Any] = {"files": {}, "workdir": self._workdir.as_posix(), "script": None, "preload": []}
        return program.model_copy(update=changes | {"command": command, "cold": cold})

    def _relative(self, word: str, places: dict[Path, str]) -> str:
        """An absolute path would lead every side to the user's own checkout."""
        typed = named_path(word)
        path = Path(os.path.abspath(typed))
        place = places.get(path)
        if (
            place is None
            and os.path.isabs(typed)
            and self.stands_inside
            and path.resolve().is_relative_to(self.repository.top)
        ):
            place = path.resolve().relative_to(self.repository.top).as_posix()
        if place is None or not (os.path.isabs(typed) or place.startswith(OUTSIDE)):
            return word
        return word.replace(typed, os.path.join(".", os.path.relpath(place, self._workdir)), 1)
