"""Decide which package a report is about."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from repro.errors import BadInput
from repro.intake.bug_reports.claim.mentions import Mention, numbers, same_release
from repro.intake.bug_reports.claim.roles import SAID
from repro.intake.bug_reports.claim.series import own_mentions
from repro.intake.bug_reports.reading import Reading
from repro.intake.bug_reports.script.names import module_of
from repro.intake.bug_reports.vocabulary import package_name

_REPOSITORIES = {
    "pytorch/vision": "torchvision",
    "pytorch/audio": "torchaudio",
    "pyg-team/pytorch_geometric": "torch-geometric",
}
_TEMPLATES = {name: rf"^\W*{name}\W+version" for name in ("transformers", "diffusers", "accelerate", "datasets")} | {
    "numpy": r"Reproduce the code example|numpy_version|^\W*NumPy/Python version",
    "pandas": r"Pandas version checks|copy-pastable example",
    "pillow": r"Python and Pillow versions|versions of Pillow",
    "scikit-learn": r"Steps/Code to Reproduce",
    "scipy": r"SciPy/NumPy/Python version",
    "torch": r"^\W*Is debug build|🐛 (?:Describe the )?bug",
}
_OTHER_VERSION = re.compile(
    r"\b(?:older|earlier|previous|newer|(?:up|down)grad\w+) (?:(?:versions?|releases?) of )?(?=([\w-]+))", re.I
)
_COMPANIONS = ("numpy", "psutil", "pytest", "tqdm", "matplotlib", "pandas")
"""Scripts about other packages import these, the first most often."""


def package_of(repository: str | None) -> str | None:
    return _REPOSITORIES.get(repository, package_name(repository.partition("/")[2])) if repository else None


def choose_package(reading: Reading, mentions: Sequence[Mention], imports: list[str], home: str | None) -> str:
    """Most points go to a package whose version changed. `home` is the package of the report's repository."""
    points = _named(reading)
    scores = Counter({name: 2 + points[name] + 4 * (name == home) for name in imports})
    by_package: dict[str, list[Mention]] = defaultdict(list)
    for mention in mentions:
        by_package[mention.package or ""].append(mention)
    changed = []
    unnamed = by_package.pop("", [])
    for package, named in by_package.items():
        # A version with no name is this package's beyond doubt if the package is also listed with it.
        bare = [one for one in own_mentions([*named, *unnamed], package) if not one.package]
        is_theirs = any(same_release(one.version, other.version) for one in bare for other in named)
        is_theirs |= imports == [package]
        said = [one for one in (*named, *(bare if is_theirs else ())) if not one.listed]
        scores[package] += 1 + (2 if said else 0) + (3 if any(abs(one.points) >= SAID for one in said) else 0)
        scores[package] += 3 * any(one.line == reading.title for one in named)
        if _differ(said) or (_differ(named) and any(one.points for one in named)):
            scores[package] += 6
            changed.append(package)
        elif _differ([one for one in named if not one.line.text.startswith("[")]):
            scores[package] += 4
    ranked = sorted(scores, key=lambda name: (-scores[name], *(name == one for one in _COMPANIONS), name != "torch"))
    if not ranked:
        raise BadInput("The report does not say which package it is about.", "Name it with --package.")
    tied = [package for package in ranked if scores[package] == scores[ranked[0]] and package in changed]
    if len(tied) > 1 and not ("torch" in tied and all(package.startswith("torch") for package in tied)):
        raise BadInput(f"The report changes the versions of both {tied[0]} and {tied[1]}.", "Name one with --package.")
    return ranked[0]


def _differ(mentions: Sequence[Mention]) -> bool:
    fullest = max(mentions, key=lambda mention: len(numbers(mention.version)), default=None)
    return fullest is not None and not all(same_release(one.version, fullest.version) for one in mentions)


def _named(reading: Reading) -> Counter[str]:
    """The points for being named in the title, in "older versions of numpy", or by the issue template."""
    title = re.findall(r"[\w-]+", reading.title.text if reading.title else "")
    in_title = {*title, *(part for word in title for part in word.split("-"))}
    in_words = {word for line in reading.sentences for word in _OTHER_VERSION.findall(line.text)}
    points = Counter({name: 3 for name, template in _TEMPLATES.items() if reading.find(template)})
    for words in (in_title, in_words):
        points.update({package_name(module_of(word) if word in ("np", "pd") else word): 2 for word in words})
    return points
