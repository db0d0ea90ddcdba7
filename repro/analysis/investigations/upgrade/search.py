"""The search for the packages that are to blame: halve cheaply, confirm each step in full, and test the pins.

Only full comparisons decide. A package is named once two environments that differ in it, and in what must move with it,
were shown to differ. The other changes are cleared once the bad end with the pins was shown to be no worse.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from repro.analysis.comparisons import Comparator
from repro.analysis.failures import lacks_dependency, signature
from repro.analysis.investigations.bisection.comparer import Pending, settled
from repro.analysis.investigations.bisection.lineage import Lineage, members
from repro.analysis.investigations.upgrade.probes import Guess, Probes
from repro.analysis.judge import Judge
from repro.analysis.statistics.intervals import Sampling
from repro.analysis.verdicts import Decision, Watch
from repro.model.matrix import ENVIRONMENT, FAILED, Cell
from repro.model.plan import PlannedClaim, Version
from repro.model.units import Margin
from repro.model.upgrades import Mix, Move, Upgrade

ATTEMPTS = 3
MOST_CAUSES = 4
MOST_TOGETHER = 4
ENDS, FIRST_STEP, FIRST_PIN = 4, 4, 8
"""Each has one part in so many of the error rate. A later step or pin has half of the one before, so all sum to one."""
ANY_RISE = Margin(amount=0.01, relative=False)
"""The ends have shown that the failure is frequent. Of a step it is only asked whether it brings that very failure."""


@dataclass(frozen=True)
class Blamed:
    group: int
    move: Move
    before: Mix
    after: Mix
    decision: Decision
    comparator: Comparator
    first_bad: str | None = None
    """None if its releases were not told apart."""
    unjudged: Sequence[str] = ()


@dataclass
class Findings:
    causes: list[list[Blamed]] = field(default_factory=list)
    """Each is enough, and needs all its members. The pin is on the first."""
    pinned: Mix | None = None
    pin_test: Decision | None = None
    copies: Decision | None = None
    """Where the ends are used as they are: their locked copies against each other."""
    guesses: dict[Mix, Guess] = field(default_factory=dict)
    finished: bool = False


def _first_bad(count: int, is_bad: Callable[[int], bool | None]) -> range:
    """Among places 1 to `count`, of which the last is bad. It is a longer range where some could not be judged."""
    line = Lineage([Version(label=str(place), environment="place") for place in range(count + 1)])
    step = line.first_with(0, count, is_bad)
    return range(min([step.to, *step.between]), step.to + 1)


class CulpritSearch:
    """Any method raises `Pending` when it needs more rounds."""

    def __init__(self, judge: Judge, claim: PlannedClaim, upgrade: Upgrade) -> None:
        self._judge, self._claim, self._upgrade = judge.seeing(claim), claim, upgrade
        self._steps: dict[tuple[Mix, Mix], Sampling] = {}
        self._pin_tests: dict[Mix, Sampling] = {}
        self.found = Findings()
        self.ends, self._comparator = self._worse(claim.baseline, claim.candidate, self._sampling(ENDS))

    def run(self) -> Findings:
        with suppress(Pending):
            if settled(self.ends) and self._upgrade.groups:
                self._search()
            self.found.finished = True
        return self.found

    def cell(self, mix: Mix) -> Cell:
        return self._claim.baseline | {ENVIRONMENT: self._upgrade.name_of(mix)}

    def _sampling(self, parts: int) -> Sampling:
        return Sampling(parts, self._judge.scenario.rounds)

    def _worse(self, baseline: Cell, candidate: Cell, sampling: Sampling) -> tuple[Decision, Comparator]:
        """Also a comparator that counts only what was found. A package that an upgrade drops is such a failure too."""
        judge, claim = self._judge, self._claim.model_copy(update={"baseline": baseline, "candidate": candidate})
        first = judge.evidence.first(candidate)
        is_open = claim.metric == FAILED and not claim.fails_with and judge.evidence.finished(baseline)
        if is_open and first and first.failure and lacks_dependency(first.failure):
            claim = claim.model_copy(update={"fails_with": signature([first.failure])})
        comparator = judge.comparator(claim)
        decision = judge.compare_with(comparator, baseline, candidate, sampling)
        is_worse = decision.verdict == "reproduced"
        return decision, comparator.narrowed(judge.evidence, decision.comparison) if is_worse else comparator

    def _search(self) -> None:
        found, upgrade, good = self.found, self._upgrade, self.cell(Mix(0))
        rest, whole, comparator = upgrade.everything, self.ends, self._comparator
        if [good, self.cell(Mix(rest))] != [self._claim.baseline, self._claim.candidate]:
            # It only leads to a search, whose answer is confirmed by itself.
            comparator = comparator.with_claim(baseline=good, candidate=self.cell(Mix(rest)))
            whole = found.copies = self._judge.compare_with(comparator, good, self.cell(Mix(rest)), self._sampling(1))
        while settled(whole) and len(found.causes) < MOST_CAUSES:
            if not (cause := self._cause(rest, whole, comparator)):
                return
            self._add(cause)
            held = [one[0] for one in found.causes]
            if self._works(self._with_pins(held)) or (found.pin_test and found.pin_test.verdict == "inconclusive"):
                return
            rest = upgrade.without(rest, [cause[0].group])
            if self._works(Mix(rest)) is not False:
                return
            whole, comparator = self._worse(good, self.cell(Mix(rest)), self._pin_tests[Mix(rest)])

    def _add(self, cause: list[Blamed]) -> None:
        """A package that is enough by itself only added to an earlier cause."""
        alone = cause[0].group if len(cause) == 1 else None
        earlier = [[one for one in other if one.group != alone] for other in self.found.causes]
        self.found.causes = [*earlier, cause]

    def _with_pins(self, held: list[Blamed]) -> Mix:
        """The bad end, with each package at its last good release."""
        releases = {one.move.package: dict(one.before.releases).get(one.move.package) for one in held}
        back = [one.group for one in held if not releases[one.move.package]]
        pins = sorted((package, release) for package, release in releases.items() if release)
        return Mix(self._upgrade.without(self._upgrade.everything, back), tuple(pins))

    def _works(self, mix: Mix) -> bool | None:
        """Whether it is no worse than the good end, in any way that the claim counts."""
        judge, claim, good, cell = self._judge, self._claim, self.cell(Mix(0)), self.cell(mix)
        self.found.pinned, self.found.pin_test = mix, None
        if cell == good:
            return True
        sampling = self._pin_tests.setdefault(mix, self._sampling(FIRST_PIN * 2 ** len(self._pin_tests)))
        never_fails = claim.metric == FAILED and self.ends.comparison.baseline == 0 and 0 < claim.margin.amount < 1
        decision = None
        if never_fails:  # So many trials without a failure show a rate under the margin, with no baseline.
            rounds = math.ceil(math.log(sampling.share) / math.log1p(-claim.margin.amount))
            if rounds <= sampling.budget:
                decision = judge.alone(claim, cell, rounds, Watch(judge.comparator(claim).value))
        if decision is None or (decision.final and decision.verdict != "not_reproduced"):
            decision = self._worse(good, cell, sampling)[0]
        is_worse = settled(decision)
        self.found.pin_test = decision
        return None if is_worse is None else not is_worse

    def _cause(self, among: int, whole: Decision, comparator: Comparator) -> list[Blamed]:
        """One smallest set of groups that is enough. Empty if none was confirmed."""
        good, bad = (self._upgrade.name_of(Mix(mask)) for mask in (0, among))
        for care in range(ATTEMPTS):
            probes = Probes(self._judge, comparator, good, bad, whole, care)
            if cause := self._confirmed(self._narrow(among, probes), probes, is_last=care == ATTEMPTS - 1):
                return cause
        return []

    def _guess(self, probes: Probes, mix: Mix, *, careful: bool = False) -> Guess:
        guess = self.found.guesses[mix] = probes.guess(self._upgrade.name_of(mix), careful=careful)
        return guess

    def _narrow(self, among: int, probes: Probes) -> list[int]:
        """Find the group with which a growing set turns bad. If it is not enough, keep it and look for another.

        A set that fails in another way counts as good. If that hid the symptom, the group that ends the other failure
        is found first, and is dropped again at the end.
        """
        upgrade, line, chosen = self._upgrade, list(members(among)), list[int]()

        def is_bad(numbers: list[int], *, careful: bool = False) -> bool | None:
            guess = self._guess(probes, Mix(upgrade.with_needs(numbers)), careful=careful)
            return None if guess == "unavailable" else guess == "bad"

        for _ in range(MOST_TOGETHER):
            places = _first_bad(len(line), lambda count: is_bad(chosen + line[:count]))  # noqa: B023
            chosen += line[places.start - 1 : places.stop - 1]
            line = [number for number in line[: places.start - 1] if not upgrade.with_needs(chosen) >> number & 1]
            # One group is mostly enough, and a few more trials cost less than a search for a second.
            if not line or is_bad(chosen) or is_bad(chosen, careful=True):
                break
        for number in list(chosen):
            if (others := [other for other in chosen if other != number]) and is_bad(others):
                chosen = others
        return chosen

    def _confirmed(self, chosen: list[int], probes: Probes, *, is_last: bool) -> list[Blamed]:
        """A group without which the program fails in another way only moves with the others."""
        enough = Mix(self._upgrade.with_needs(chosen))
        rests = {number: Mix(self._upgrade.without(enough.groups, [number])) for number in chosen}
        guesses = {number: self._guess(probes, rest) for number, rest in rests.items()}
        if "bad" in guesses.values():
            return []
        needed = {number: rests[number] for number in chosen if guesses[number] == "good"} or {chosen[0]: Mix(0)}
        cause = []
        for number, rest in needed.items():
            if (blamed := self._blame(number, rest, enough, probes, is_last)) is None:
                return []
            cause.append(blamed)
        return cause

    def _blame(self, number: int, before: Mix, after: Mix, probes: Probes, is_last: bool) -> Blamed | None:
        group, comparator = self._upgrade.groups[number], probes.comparator
        move = group.moves[0]
        if group.rival and group.rival.good:
            apart = after.at(group.rival.package, group.rival.good)
            guess = self._guess(probes, apart)
            move, before = (group.rival, apart) if guess == "good" else (move, before)
            after = apart if guess == "bad" else after
        releases = [*move.between, move.bad]
        mixes = [before, *(after.at(move.package, release) for release in move.between), after]
        places = _first_bad(len(releases), lambda at: {"good": False, "bad": True}.get(self._guess(probes, mixes[at])))
        step = mixes[places.start - 1], mixes[places[-1]]
        if decision := self._confirm(*step, probes):
            unjudged = move.between[places.start - 1 : places[-1] - 1]
            return Blamed(number, move, *step, decision, comparator, releases[places[-1] - 1], unjudged)
        if is_last and (decision := self._confirm(before, after, probes)):
            return Blamed(number, move, before, after, decision, comparator)
        return None

    def _confirm(self, before: Mix, after: Mix, probes: Probes) -> Decision | None:
        """In full. For a rate, the same trials soon show if a guess was wrong, and then the rest are saved."""
        comparator = probes.comparator
        if comparator.claim.metric == FAILED:
            comparator = comparator.with_claim(margin=ANY_RISE)
            for mix, wrong in ((before, "bad"), (after, "good")):
                with suppress(Pending):
                    if probes.guess(self._upgrade.name_of(mix), careful=True) == wrong:
                        return None
        sampling = self._steps.setdefault((before, after), self._sampling(FIRST_STEP * 2 ** len(self._steps)))
        decision = self._judge.compare_with(comparator, self.cell(before), self.cell(after), sampling)
        return decision if settled(decision) else None
