"""The command that made a run, read back: the names that the user gave its sides, and the commands that follow it."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from repro.model.matrix import ENVIRONMENT
from repro.model.results import ClaimResult
from repro.model.run import Run
from repro.model.symptoms import ANY
from repro.model.versions import parse
from repro.report import figures, words
from repro.report.opening import NextStep

_PIN = re.compile(r"(?!(?:as_of|cuda|device|compile)=)([a-z][a-z0-9_-]*)==?(\d[\w.+!]*)")
_COMMIT = "git:"
_SIDES = ("--baseline", "--candidate", "--fix")
_OF_A_GRID = ("--bounds", "--check")


@dataclass(frozen=True)
class Asked:
    name: str = ""
    """Such as `compare`."""
    words: tuple[str, ...] = ()
    program: tuple[str, ...] = ()
    """What follows `--`."""
    ends: tuple[tuple[str, str], ...] = ()
    """The environment of each end of an upgrade, with what was typed for it."""

    @classmethod
    def of(cls, run: Run | None) -> Self:
        try:
            typed = shlex.split(run.plan.command if run else "")
        except ValueError:
            return cls()
        end = typed.index("--") if "--" in typed else len(typed)
        upgrades = filter(None, (scenario.upgrade for scenario in (run.plan.scenarios if run else ())))
        ends = tuple(pair for one in upgrades for pair in zip(one.locked, (one.good, one.bad), strict=True))
        return cls("".join(typed[1:2]), tuple(typed[2:end]), tuple(typed[end + 1 :]), ends)

    def __str__(self) -> str:
        return shlex.join(["repro", self.name, *self.words, *(("--", *self.program) if self.program else ())])

    def spec(self, flag: str) -> list[str]:
        """The items of all its values."""
        values = (value for name, value in zip(self.words, self.words[1:], strict=False) if name == flag)
        return [item.strip() for value in values for item in value.split(",")]

    def without(self, *flags: str) -> Self:
        """Each of them takes a value."""
        pairs = zip(("", *self.words), self.words, strict=False)
        return replace(self, words=tuple(word for before, word in pairs if before not in flags and word not in flags))

    def having(self, **values: object) -> Self:
        flags = {f"--{name.rstrip('_')}": str(value) for name, value in values.items() if value}
        return replace(self, words=(*self.without(*flags).words, *(word for pair in flags.items() for word in pair)))

    def apart(self) -> tuple[list[str], list[str], list[str]]:
        """What only the baseline names, what only the other side names, and what both do."""
        before, after = self.spec("--baseline"), self.spec("--candidate") or self.spec("--fix")
        shared = [item for item in before if item in after]
        return [i for i in before if i not in shared] or before, [i for i in after if i not in shared] or after, shared

    def sides(self, claim: ClaimResult) -> tuple[str, str]:
        """The baseline and the candidate, each by what sets it apart."""
        before, after, _ = self.apart()
        if not (self.name == "compare" and before and after):
            good, bad = (dict(self.ends).get(name, name) for name in (_by_cell(claim, 0), _by_cell(claim, 1)))
            return good or "the baseline", bad or "the candidate"
        if before == after:
            return f"{named(before)} as the baseline", f"{named(after)} as the candidate"
        releases = _releases(before, after)
        is_short = releases and claim.reading != "better"  # A sentence on what got better begins with the baseline.
        return releases[1] if releases and is_short else named(before), named(after)

    def bisection(self, metric: str) -> NextStep | None:
        """The search between the sides of a comparison, where they are two releases or two commits."""
        before, after, shared = self.apart()
        if self.name != "compare" or len(before) != 1 or len(after) != 1 or any("patch=" in item for item in shared):
            return None
        search = replace(self.without(*_SIDES, "--fail-on"), name="bisect")
        if self.spec("--metric") == [ANY]:
            search = search.having(metric=metric)
        if (releases := _releases(before, after)) and all(map(_PIN.fullmatch, shared)):
            package, good, bad = releases
            search = search.having(package=package, good=good, bad=bad, with_=",".join(shared))
            return NextStep("To find the release that brought it", str(search)) if _is_older(good, bad) else None
        if not (before[0].startswith(_COMMIT) and after[0].startswith(_COMMIT)):
            return None
        if not search.program:  # Only a command is run in each commit's own files.
            search = replace(search, words=search.words[1:], program=("python", search.words[0]))
        good, bad = (side[0].removeprefix(_COMMIT) for side in (before, after))
        return NextStep("To find the commit", str(search.having(good=good, bad=bad, with_=",".join(shared))))

    def between_cells(self, good: Mapping[str, str], bad: Mapping[str, str]) -> NextStep | None:
        """The search between two cells of a grid that differ in one axis, where that is a package's version."""
        ((package, before),) = good.items() - bad.items()
        is_release = _PIN.fullmatch(f"{package}={before}") and package != "python" and _is_older(before, bad[package])
        if self.name != "grid" or not is_release:
            return None
        shared = [*(f"{axis}={value}" for axis, value in bad.items() if axis != package), *self.spec("--with")]
        search = self.without("--across", "--fail-on", "--rounds", "--out")
        search = replace(search, name="bisect", words=tuple(one for one in search.words if one not in _OF_A_GRID))
        search = search.having(package=package, good=before, bad=bad[package], with_=",".join(shared))
        return NextStep("To find the release that brought it", str(search))


def named(items: list[str]) -> str:
    """A side, as it was typed. A pin reads "torch 2.6.0"."""
    pins = (" ".join(pin.groups()) if (pin := _PIN.fullmatch(item)) else item for item in items)
    return words.listed(("the working tree" if item in (".", "./") else item for item in pins), limit=4)


def _by_cell(claim: ClaimResult, side: int) -> str:
    changes = words.changes(claim)
    keys = [key for key in changes if any(key in cause for cause in claim.causes)] if len(changes) > 3 else []
    names = [changes[key][side] if key == ENVIRONMENT else f"{key}={changes[key][side]}" for key in keys or changes]
    others = [figures.count(len(changes) - len(keys), "other setting")] if 0 < len(keys) < len(changes) else []
    return words.listed([*names, *others], limit=4)


def _releases(before: list[str], after: list[str]) -> tuple[str, str, str] | None:
    """The package and its two versions, if that is all in which the sides differ."""
    good, bad = (_PIN.fullmatch(",".join(side)) for side in (before, after))
    return (good[1], good[2], bad[2]) if good and bad and good[1] == bad[1] else None


def _is_older(good: str, bad: str) -> bool:
    before, after = parse(good), parse(bad)
    return bool(before and after and before < after)
