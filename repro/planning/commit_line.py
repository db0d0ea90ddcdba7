"""The commits that a bisection of a command searches, each as a tree."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.environments.projects.git import commits_between
from repro.environments.projects.trees import Repository
from repro.errors import BadInput
from repro.model.environment import EnvironmentSpec
from repro.model.plan import Version
from repro.planning.checkouts import COMMIT, WORKING_TREE, Checkouts
from repro.planning.question import Question
from repro.progress import Progress

MOST_COMMITS = 3_000


@dataclass(frozen=True)
class Line:
    package: str
    versions: list[Version]
    environments: dict[str, EnvironmentSpec]
    good: str
    bad: str


def commit_line(
    question: Question, git: str, ends: tuple[str, str], rest: dict[str, Any], progress: Progress, scratch: Path
) -> tuple[Line, Checkouts]:
    """The tests are the working tree's where the user stands in the repository, and otherwise the bad end's."""
    local = Repository.around(Path(git).resolve()) if Path(git).is_dir() else None
    if git == WORKING_TREE and local is None:
        raise BadInput("This folder is in no git repository.", "Give --git or --package.")
    good, bad = (end.removeprefix(COMMIT) for end in ends)
    if local:
        git, good, bad = str(local.top), local.commit(good), local.commit(bad)
    elif Path(git).exists():
        git = str(Path(git).resolve())
    with progress.task("Reading the history"):
        commits, bad = commits_between(git, good, bad, MOST_COMMITS)
        checkouts = Checkouts(question, scratch, progress, local or Repository.mirroring(git, bad))
        tests = checkouts.tree(WORKING_TREE if checkouts.stands_inside else COMMIT + bad)
        checkouts.take_tests_from(tests)
        package, versions, specs = checkouts.project_name(tests), [], {}
        for commit in commits:
            name = f"{package}-{commit.hash[:12]}"
            versions.append(Version(label=commit.hash, environment=name, title=commit.subject, parents=commit.parents))
            specs[name] = checkouts.add(name, checkouts.tree(COMMIT + commit.hash), rest)
    return Line(package, versions, specs, versions[0].label, bad), checkouts
