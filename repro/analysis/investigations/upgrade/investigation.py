"""Which package: the search's findings as a result."""

from collections.abc import Iterable, Mapping

from repro.analysis.failures import innermost, is_the_bug
from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.bisection.lineage import members
from repro.analysis.investigations.upgrade.search import Blamed, CulpritSearch, Findings
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import Difference, Lock
from repro.model.plan import PlannedScenario
from repro.model.results import Culprit, MixedEnvironment, Results, UpgradeResult
from repro.model.run import Obstacle
from repro.model.upgrades import PYTHON, Mix, Upgrade
from repro.model.versions import parse, series


class UpgradeInvestigation(Investigation):
    builds_ahead = False
    repeats_to_save_time = False

    @staticmethod
    def handles(scenario: PlannedScenario) -> bool:
        return scenario.upgrade is not None

    @property
    def _upgrade(self) -> Upgrade:
        assert self.scenario.upgrade
        return self.scenario.upgrade

    def claims(self) -> list[ClaimScope]:
        claim = self.scenario.claims[0]
        return [ClaimScope(claim, list(dict.fromkeys([*claim.environments, *self._upgrade.locked])))]

    def unobstructed(self, obstacles: Iterable[Obstacle]) -> PlannedScenario | None:
        claim, blocks = self.scenario.claims[0], Judge(self.scenario, Evidence(), obstacles).obstacle
        return None if blocks(claim, claim.baseline) or blocks(claim, claim.candidate) else self.scenario

    def investigate(self, judge: Judge, locks: Mapping[str, Lock], results: Results) -> Results:
        claim = self.scenario.claims[0]
        search = CulpritSearch(judge, claim, self._upgrade)
        found = _Account(judge.seeing(claim), self._upgrade, search, search.run(), locks).result()
        ends = judge.result(claim, search.ends.comparison)
        return results.model_copy(update={"claims": [*results.claims, ends], "upgrade": found})


class _Account:
    def __init__(
        self, judge: Judge, upgrade: Upgrade, search: CulpritSearch, found: Findings, locks: Mapping[str, Lock]
    ) -> None:
        self._judge, self._upgrade, self._cell, self._found, self._locks = judge, upgrade, search.cell, found, locks

    def result(self) -> UpgradeResult:
        upgrade, found = self._upgrade, self._found
        culprits = [self._culprit(one, cause) for cause in found.causes for one in cause]
        test = found.pin_test.comparison if found.pin_test else None
        pinned, is_good_end = found.pinned, found.pinned == Mix(0)
        works = found.finished and pinned and (is_good_end or (test and test.verdict == "not_reproduced"))
        back = self._differences(Mix(upgrade.everything), pinned) if pinned and works else []
        named = {culprit.package for culprit in culprits}
        uncleared = named | {difference.package for difference in back}
        return UpgradeResult(
            good=upgrade.good,
            bad=upgrade.bad,
            changes=[Difference(package=move.package, before=move.good, after=move.bad) for move in upgrade.moves],
            culprits=culprits,
            pins=[pin for cause in found.causes if works and pinned and (pin := _pin(cause[0], pinned))],
            pins_work=bool(works),
            pin_test=test,
            held_back=[one for one in back if one.package not in named],
            cleared=[move.package for move in upgrade.moves if works and move.package not in uncleared],
            copies=found.copies.comparison if found.copies else None,
            mixed=self._mixed(),
            finished=found.finished,
        )

    def _versions(self, mix: Mix) -> dict[str, str | None]:
        """Of the packages in which the ends differ. A release of its own may have moved others, as its lock says."""
        groups = enumerate(self._upgrade.groups)
        moves = [(move, mix.groups >> number & 1) for number, group in groups for move in group.moves]
        versions = {move.package: move.bad if is_moved else move.good for move, is_moved in moves}
        if mix.releases and (lock := self._locks.get(self._upgrade.name_of(mix))):
            locked = lock.releases()
            versions |= {move.package: locked.get(move.package) for move, _ in moves if not move.rebuilt}
            return versions
        return versions | dict(mix.releases)

    def _differences(self, one: Mix, other: Mix) -> list[Difference]:
        before, after = self._versions(one), self._versions(other)
        return [
            Difference(package=name, before=before[name], after=after[name])
            for name in before
            if before[name] != after[name]
        ]

    def _culprit(self, blamed: Blamed, cause: list[Blamed]) -> Culprit:
        move, cells = blamed.move, {"baseline": self._cell(blamed.before), "candidate": self._cell(blamed.after)}
        claim = blamed.comparator.claim.model_copy(update=cells)
        trials = self._judge.evidence.every_trial(claim.candidate) if claim.fails_with else []
        failure = next((trial.failure for trial in trials if is_the_bug(trial, claim.fails_with)), None)
        own = [frame for frame in failure.frames if frame.own] if failure else []
        return Culprit(
            package=move.package,
            good=move.good,
            bad=move.bad,
            first_bad=blamed.first_bad,
            last_good=dict(blamed.before.releases).get(move.package, move.good),
            unjudged=list(blamed.unjudged),
            together_with=[other.move.package for other in cause if other is not blamed],
            moves_with=[one for one in self._differences(blamed.before, blamed.after) if one.package != move.package],
            failure=str(innermost(failure)) if failure else None,
            place=f"{own[-1].file}:{own[-1].line}" if own else None,
            step=self._judge.result(claim, blamed.decision.comparison),
        )

    def _mixed(self) -> list[MixedEnvironment]:
        found, upgrade = self._found, self._upgrade
        states = dict(found.guesses)
        if found.pinned and found.pin_test:
            verdict = found.pin_test.verdict
            states[found.pinned] = "good" if verdict == "not_reproduced" else "bad"
            if verdict not in ("reproduced", "not_reproduced"):
                del states[found.pinned]
        return [
            MixedEnvironment(
                environment=name,
                moved=[move.package for number in members(mix.groups) for move in upgrade.groups[number].moves],
                releases=dict(mix.releases),
                state=state,
                trials=len(self._judge.evidence.every_trial(self._cell(mix))),
            )
            for mix, state in states.items()
            if (name := upgrade.name_of(mix)) not in upgrade.locked
        ]


def _pin(blamed: Blamed, tested: Mix) -> str | None:
    """It allows no release between the one that was tested and the bad one. None for a package to remove."""
    move, first_bad = blamed.move, blamed.first_bad
    release = dict(tested.releases).get(move.package, move.good)
    if release is None:
        return None
    if move.rebuilt:
        return f"{move.package}={release.replace(' ', '=')}"
    is_last_good = release == dict(blamed.before.releases).get(move.package, move.good) and not blamed.unjudged
    good, bad = parse(release), parse(first_bad or "")
    if not (is_last_good and good and bad):
        return f"{move.package}=={release}"
    limit = series(str(bad)) if move.package == PYTHON and series(release) != series(str(bad)) else bad.public
    return f"{move.package}<{limit}" if good < bad else f"{move.package}>={release}"
