"""Choose the good and the bad version: the pair that agrees best with all that the report says and shows."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

from repro.errors import BadInput
from repro.intake.bug_reports.claim.mentions import Mention, numbers, padded
from repro.intake.bug_reports.claim.roles import HINTED, PAIRED, RELATED, SAID, Lean
from repro.intake.bug_reports.setup import releases
from repro.intake.bug_reports.text.blocks import Line

INSTALLED = 1.5
"""What the reporter runs usually has the bug."""
UNRELEASED = 1.5
"""A release can be installed, and a nightly cannot."""
IN_ORDER = 1.5
"""Of two versions, the earlier is usually the good one."""
OUT_OF_ORDER = 1.5
SUPERSEDED = 1.5
"""An earlier version than the installed one is seldom named only to say that it is bad."""
_INTRODUCED = r"(?i)(?:^\W*|\b(?:v|(?:version|release|in|on|with|under|from|to|and|but|while|vs) ))"
"""What stands before a number such as 2.1 where it is a version."""


@dataclass(frozen=True)
class Candidate:
    """One release, and each mention of it."""

    mentions: list[Mention]
    installed: bool = False

    @cached_property
    def version(self) -> str:
        """The fullest spelling: a title's 2.6 is the text's 2.6.0."""
        spellings = (mention.version for mention in self.mentions)
        return max(spellings, key=lambda version: (len(numbers(version)), not releases.unreleased(version)))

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

    def line(self, sign: int) -> Line:
        """Where it is spelt in full and most plainly called bad (1) or good (-1)."""
        return max(self.mentions, key=lambda one: (one.version == self.version, sign * one.points)).line


@dataclass(frozen=True)
class Choice:
    version: str
    line: Line
    assumed: bool = False
    called: bool = True
    """The report says something of it, or lists it as installed."""


_key = attrgetter("key")


def choose(
    mentions: Sequence[Mention], package: str, *, assume: bool, good: str | None = None, bad: str | None = None
) -> tuple[Choice | None, Choice]:
    """With `assume`, an earlier version is taken for the good one unless the report says that it has the problem too.

    `good` and `bad` are what the flags give.
    """
    found = _candidates(mentions)
    if bad:
        given = Candidate([Mention(bad, Line(0, ""))])
        others = [one for one in found if one.key != given.key]
        return _Goods(others, mentions, assume).best_for(given)[1], Choice(bad, Line(0, ""))
    found = [one for one in found if not good or one.key != padded(good)]
    # Where every version reads as good, one was misread, and the latest is the likeliest.
    if len(found) > 1 and all(one.points < 0 or one.is_guessed for one in found):
        latest = max(found, key=lambda one: one.key)
        is_shared = any(mention.lean.shared for mention in latest.mentions)
        if latest.points < 0 and (latest.installed or not is_shared):
            neutral = replace(latest, mentions=[replace(mention, lean=Lean()) for mention in latest.mentions])
            found[found.index(latest)] = neutral
    if not found or all(one.points < 0 for one in found):
        raise BadInput(f"The report does not say which version of {package} has the problem.", "Name it with --bad.")
    if len(found) > 2 and not any(one.points or one.installed for one in found):
        named = ", ".join(f"{one.version} (line {one.line(1).number})" for one in found[:6])
        raise BadInput(f"The report names {package} {named}, and does not say which is bad.", "Give --bad and --good.")
    goods = list(map(_Goods([] if good else found, mentions, assume).best_for, found))
    newest = max(one.key for one in found)
    in_use = [one for one in found if one.installed and one.points >= 0 and not releases.unreleased(one.version)]
    scores = [
        _badness(one, newest) + (points or -SUPERSEDED * _is_superseded(one, in_use))
        for one, (points, _) in zip(found, goods, strict=True)
    ]
    best = scores.index(max(scores))
    worst, chosen = found[best], goods[best][1]
    if chosen and not chosen.version.startswith("<") and padded(chosen.version) > worst.key:
        _check_direction(found, chosen.version, worst)
    return chosen, Choice(worst.version, worst.line(1), called=bool(worst.points > 0 or worst.installed))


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
    return one.points >= 0, is_named, not releases.unreleased(one.version), one.key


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
    return points - UNRELEASED * bool(releases.unreleased(candidate.version))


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
        self.later = [one for one in called if one.points <= -SAID and not releases.unreleased(one.version)]
        self.boundaries = [one for one in mentions if one.lean.boundary]

    def best_for(self, bad: Candidate) -> tuple[float, Choice | None]:
        """The nearest of the plainest kind, and the points for it."""
        options = []
        for points, kind in self.earlier:
            if index := bisect_left(kind, bad.key, key=_key):
                one = kind[index - 1]
                options.append((points, Choice(one.version, one.line(-1), assumed=one.points >= 0)))
        if bad.points > 0 and (index := bisect_right(self.later, bad.key, key=_key)) < len(self.later):
            options.append((SAID - OUT_OF_ORDER, Choice(self.later[index].version, self.later[index].line(-1))))
        if boundary := next((one for one in self.boundaries if padded(one.version) <= bad.key), None):
            options.append((IN_ORDER + 0.75, Choice(f"<{boundary.version}", boundary.line)))
        return max(options, key=lambda option: option[0], default=(0, None))


def _is_only_named(candidate: Candidate) -> bool:
    """Nothing is said against it, and it is more than the version that the reporter lists as theirs."""
    is_theirs = candidate.installed and all(mention.listed for mention in candidate.mentions)
    is_version = any(
        one.package
        or one.points
        or re.search(_INTRODUCED + re.escape(one.version), one.line.text)
        or one.version.count(".") > 1
        for one in candidate.mentions
    )
    return (
        is_version
        and not is_theirs
        and all(one.points <= 0 or one.lean.after or one.lean.guessed for one in candidate.mentions)
    )


def _check_direction(found: Sequence[Candidate], good: str, bad: Candidate) -> None:
    """People seldom report a bug that the version they have installed has fixed. More often it was misread."""
    if any(one.installed and one.version == good for one in found) and not any(one.listed for one in bad.mentions):
        raise BadInput(
            f"The report does not make clear which of {bad.version} and {good} is bad.", "Give --good and --bad."
        )


def as_typed(version: str, flag: str) -> str:
    if not re.fullmatch(r"v?\d{1,4}(?:\.\w{1,20}){0,5}(?:\+[\w.]{1,50})?", version):
        raise BadInput(f"{flag}: '{version}' is not a version.", f"Give one such as {flag} 2.5.1.")
    return version.removeprefix("v")
