"""Choose the package, and its good and bad version: the pair that agrees best with all that the report says."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

from repro.errors import BadInput
from repro.intake.bug_reports.claim.mentions import Mention
from repro.intake.bug_reports.claim.roles import HINTED, PAIRED, RELATED, SAID, Lean
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.report_text import ReportText
from repro.intake.bug_reports.text.syntax import module_of
from repro.intake.bug_reports.vocabulary import is_plausible, package_name
from repro.model.versions import numbers, padded, same_release, unreleased

INSTALLED = 1.5
"""What the reporter runs usually has the bug."""
UNRELEASED = 1.5
"""A release can be installed, and a nightly cannot."""
IN_ORDER = 1.5
"""Of two versions, the earlier is usually the good one."""
OUT_OF_ORDER = 1.5
SUPERSEDED = 1.5
"""An earlier version than the installed one is seldom named only to say that it is bad."""


@dataclass(frozen=True)
class Candidate:
    """One release, and each mention of it."""

    mentions: list[Mention]
    installed: bool = False

    @cached_property
    def version(self) -> str:
        """The fullest spelling: a title's 2.6 is the text's 2.6.0."""
        spellings = (mention.version for mention in self.mentions)
        return max(spellings, key=lambda version: (len(numbers(version)), not unreleased(version)))

    @cached_property
    def key(self) -> tuple[int, ...]:
        return padded(self.version)

    @cached_property
    def points(self) -> float:
        """A repeat counts half as much as what was said more plainly."""
        bad = sorted((one.points for one in self.mentions if one.points > 0), reverse=True)
        good = sorted(one.points for one in self.mentions if one.points < 0)
        return sum(points / 2**rank for side in (bad, good) for rank, points in enumerate(side))

    @cached_property
    def is_paired(self) -> bool:
        return any(abs(one.points) == PAIRED for one in self.mentions)

    @cached_property
    def is_guessed(self) -> bool:
        said = [mention for mention in self.mentions if mention.points > 0]
        return bool(said) and all(mention.lean.guessed for mention in said)

    @cached_property
    def is_bare(self) -> bool:
        """A number such as 2.0 with no name before it may be a value."""
        return not self.is_paired and all(not one.package and one.version.count(".") < 2 for one in self.mentions)

    def line(self, sign: int) -> ReportLine:
        """Where it is spelt in full and most plainly called bad (1) or good (-1)."""
        return max(self.mentions, key=lambda one: (one.version == self.version, sign * one.points)).line


@dataclass(frozen=True)
class ChosenVersion:
    version: str
    line: ReportLine
    assumed: bool = False
    called: bool = True
    """The report says something of it, or lists it as installed."""
    unclear: bool = False
    """The report may as well mean another."""


_key = attrgetter("key")


def choose(
    mentions: Sequence[Mention], *, assume: bool, good: str | None = None, bad: str | None = None
) -> tuple[ChosenVersion | None, ChosenVersion | None]:
    """With `assume`, an earlier version is taken for the good one unless the report says that it has the problem too.

    `good` and `bad` are what the flags give. There is no bad version if every one that is named is called good.
    """
    found = _candidates(mentions)
    if bad:
        given = Candidate([Mention(bad, ReportLine(0, ""))])
        others = [one for one in found if one.key != given.key]
        return _Goods(others, mentions, assume).best_for(given)[1], ChosenVersion(bad, ReportLine(0, ""))
    found = [one for one in found if not good or one.key != padded(good)]
    # Where every version reads as good, one was misread, and the latest is the likeliest.
    if found and all(one.points < 0 or one.is_guessed for one in found):
        latest = max(found, key=lambda one: one.key)
        is_shared = any(mention.lean.shared for mention in latest.mentions)
        if latest.points < 0 and (latest.installed or (len(found) > 1 and not is_shared)):
            neutral = replace(latest, mentions=[replace(mention, lean=Lean()) for mention in latest.mentions])
            found[found.index(latest)] = neutral
    if all(one.points < 0 for one in found):
        last = max(found, key=_key, default=None)
        return ChosenVersion(last.version, last.line(-1), assumed=True) if last else None, None
    if len(found) > 2 and not any(one.points or one.installed for one in found):
        last = max(found, key=_key)
        return None, ChosenVersion(last.version, last.line(1), called=False, unclear=True)
    goods = list(map(_Goods([] if good else found, mentions, assume).best_for, found))
    newest = max(one.key for one in found)
    in_use = [one for one in found if one.installed and one.points >= 0 and not unreleased(one.version)]
    scores = [
        _badness(one, newest) + (points or -SUPERSEDED * _is_superseded(one, in_use))
        for one, (points, _) in zip(found, goods, strict=True)
    ]
    best = scores.index(max(scores))
    worst, chosen = found[best], goods[best][1]
    theirs = next((one for one in found if one.installed and chosen and one.version == chosen.version), None)
    if theirs and theirs.key > worst.key and not any(one.listed for one in worst.mentions):
        # People seldom report a bug that the version they have installed has fixed. More often it was misread.
        earlier = ChosenVersion(worst.version, worst.line(1), assumed=True)
        return earlier, ChosenVersion(theirs.version, theirs.line(1), unclear=True)
    return chosen, ChosenVersion(worst.version, worst.line(1), called=bool(worst.points > 0 or worst.installed))


def _candidates(mentions: Sequence[Mention]) -> list[Candidate]:
    """A series such as 2.1 goes with the releases of it that are named, unless the opposite is said of those."""
    by_key: dict[tuple[int, ...], list[Mention]] = defaultdict(list)
    for size in sorted({len(numbers(one.version)) for one in mentions}, reverse=True):
        fuller = defaultdict(list)
        for group in by_key.values() if size < 3 else ():
            fuller[numbers(group[0].version)[:size]].append((Candidate(group).points, group))
        for mention in (one for one in mentions if len(numbers(one.version)) == size):
            homes = [group for points, group in fuller[numbers(mention.version)] if points * mention.points >= 0]
            for home in homes or [by_key[padded(mention.version)]]:
                home.append(mention)
    found = sorted(
        map(Candidate, by_key.values()), key=lambda one: min(mention.line.number for mention in one.mentions)
    )
    # The lists at the end of collect_env's output may show a torch that is not the one in use.
    listed = [one for one in mentions if one.listed and not one.line.text.startswith(("[pip", "[conda"))]
    found = [
        one for one in found if not listed or any(not x.line.text.startswith(("[pip", "[conda")) for x in one.mentions)
    ]
    in_lists = [one for one in found if any(mention.listed and mention.points >= 0 for mention in one.mentions)]
    installed = max(in_lists, key=_as_installed, default=None)
    return [replace(one, installed=True) if one is installed else one for one in found]


def _as_installed(one: Candidate) -> tuple[object, ...]:
    is_named = any(mention.listed and mention.package for mention in one.mentions)
    return one.points >= 0, is_named, not unreleased(one.version), one.key


def _badness(candidate: Candidate, newest: tuple[int, ...]) -> float:
    """Beyond a point, it does not matter how often a version is called bad: the first that is named is taken."""
    said = [mention for mention in candidate.mentions if mention.points > 0]
    points = min(candidate.points, SAID) + candidate.is_paired * (candidate.points > 0)
    # "It also fails in 2.0" leaves the version that the report is about to be found.
    if said and all(one.lean.guessed or (one.lean.shared and not candidate.installed) for one in said):
        points = min(points, HINTED)
    # "Before 2.1" and "after 2.1" say less of 2.1 than that it fails.
    points -= 0.25 * bool(said and all(one.lean.boundary for one in said))
    points -= SAID * bool(said and all(one.lean.after for one in said) and newest > candidate.key)
    points += INSTALLED * candidate.installed if candidate.points < SAID else 0
    return points - UNRELEASED * bool(unreleased(candidate.version))


def _is_superseded(candidate: Candidate, in_use: Sequence[Candidate]) -> bool:
    is_onset = any(mention.points == RELATED or mention.lean.boundary for mention in candidate.mentions)
    return not is_onset and any(one.key > candidate.key for one in in_use)


class _Goods:
    """The versions that may be the good one, by how plainly the report says so."""

    def __init__(self, found: Sequence[Candidate], mentions: Sequence[Mention], assume: bool) -> None:
        ordered = sorted(found, key=_key)
        called = [one for one in ordered if one.points < 0]
        self.earlier = [
            (IN_ORDER + 1.5, [one for one in called if one.is_paired]),
            (IN_ORDER + 1, called),
            (IN_ORDER - 0.25, [one for one in ordered if assume and one.points >= 0 and _is_only_named(one)]),
        ]
        self.later = [one for one in called if one.points <= -SAID and not unreleased(one.version)]
        self.boundaries = [one for one in mentions if one.lean.boundary]

    def best_for(self, bad: Candidate) -> tuple[float, ChosenVersion | None]:
        """The nearest of the plainest kind, and the points for it."""
        options = []
        for points, kind in self.earlier:
            if index := bisect_left(kind, bad.key, key=_key):
                one = kind[index - 1]
                options.append(
                    (points, ChosenVersion(one.version, one.line(-1), assumed=one.points >= 0 or one.is_bare))
                )
        if bad.points > 0 and (index := bisect_right(self.later, bad.key, key=_key)) < len(self.later):
            options.append((SAID - OUT_OF_ORDER, ChosenVersion(self.later[index].version, self.later[index].line(-1))))
        if boundary := next((one for one in self.boundaries if padded(one.version) <= bad.key), None):
            options.append((IN_ORDER + 0.75, ChosenVersion(f"<{boundary.version}", boundary.line)))
        return max(options, key=lambda option: option[0], default=(0, None))


def _is_only_named(candidate: Candidate) -> bool:
    """Nothing is said against it, and it is more than the version that the reporter lists as theirs."""
    is_theirs = candidate.installed and all(mention.listed for mention in candidate.mentions)
    return not is_theirs and all(one.points <= 0 or one.lean.after or one.lean.guessed for one in candidate.mentions)


def as_typed(version: str, flag: str) -> str:
    if not re.fullmatch(r"v?\d{1,4}(?:\.\w{1,20}){0,5}(?:\+[\w.]{1,50})?", version):
        raise BadInput(f"{flag}: '{version}' is not a version.", f"Give one such as {flag} 2.5.1.")
    return version.removeprefix("v")


NEAR = 16
"""A report seldom spans more series than this."""
_LAST_MINOR = {
    "torch": {0: 4, 1: 14, 2: 30},
    "numpy": {1: 26, 2: 12},
    "scipy": {0: 19, 1: 30},
    "pandas": {0: 25, 1: 5, 2: 3, 3: 5},
    "scikit-learn": {0: 24, 1: 20},
    "transformers": {2: 11, 3: 5, 4: 57, 5: 50},
    "torchvision": {0: 50},
    "tokenizers": {0: 40},
    "pillow": dict.fromkeys(range(2, 16), 5),
}
"""For each major version. That of the newest leaves room for releases to come."""


def own_mentions(mentions: Sequence[Mention], package: str) -> list[Mention]:
    """With those that name no package, where they are near enough to its versions to be among them."""
    named = [mention for mention in mentions if mention.package == package and is_plausible(package, mention.version)]
    anchors = list({numbers(mention.version)[:2] for mention in named if "." in mention.version})
    is_named = set(named)
    own = [one for one in mentions if one in is_named or (one.package is None and _fits(package, one, anchors))]
    # "v2" may be the name of an API, unless there is a 2.x too.
    majors = {numbers(mention.version)[0] for mention in own if "." in mention.version}
    return [mention for mention in own if numbers(mention.version)[0] in majors]


def _fits(package: str, mention: Mention, anchors: Sequence[tuple[int, ...]]) -> bool:
    major, minor = (*numbers(mention.version), 0)[:2]
    same_major = [anchor[1] for anchor in anchors if anchor[0] == major]
    # "0.5" and "1.0" are more often values.
    if mention.version.count(".") == 1 and (major == 0 or minor == 0) and not mention.points and not mention.listed:
        return mention.version != "1.0" and any(abs(minor - other) <= 3 for other in same_major)
    if "." not in mention.version or any(abs(minor - other) <= 3 for other in same_major):
        return True
    if package not in _LAST_MINOR:
        return not anchors or any(abs(major - anchor[0]) <= 1 for anchor in anchors)
    place = _place(package, (major, minor))
    if place is None or (major == 0 and mention.version.count(".") == 1 and minor < 10 and not same_major):
        return False
    places = [found for anchor in anchors if (found := _place(package, anchor)) is not None]
    reach = NEAR * (3 if package == "transformers" else 1)
    return not places or any(abs(place - other) <= reach for other in places)


def _place(package: str, version: tuple[int, ...]) -> int | None:
    """How many series came before this one. None if there is no such series."""
    last = _LAST_MINOR[package]
    if version[1] > last.get(version[0], -1):
        return None
    return sum(minors + 1 for major, minors in last.items() if major < version[0]) + version[1]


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
_COMPANIONS = ("numpy", "psutil", "pytest", "tqdm", "matplotlib", "pandas")
"""Scripts about other packages import these, the first most often."""


def package_of(repository: str | None) -> str | None:
    return _REPOSITORIES.get(repository, package_name(repository.partition("/")[2])) if repository else None


def choose_package(report: ReportText, mentions: Sequence[Mention], imports: list[str], home: str | None) -> str:
    """Most points go to a package whose version changed. `home` is the package of the report's repository."""
    points = _named(report)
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
        scores[package] += 3 * any(one.line == report.title for one in named)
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


def _named(report: ReportText) -> Counter[str]:
    """The points for being named in the title, or by the issue template."""
    title = re.findall(r"[\w-]+", report.title.text if report.title else "")
    in_title = {*title, *(part for word in title for part in word.split("-"))}
    points = Counter({name: 3 for name, template in _TEMPLATES.items() if report.find(template)})
    points.update({package_name(module_of(word) if word in ("np", "pd") else word): 2 for word in in_title})
    return points
