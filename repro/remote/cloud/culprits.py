"""When a scheduled verdict changes, the job that saw it searches between the last run's lock and this one's."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from repro.environments.locking.moves import groups_between
from repro.environments.projects.git import commits_between
from repro.errors import ReproError
from repro.model.environment import EnvironmentSpec
from repro.model.jobs import Conclusion, Previous, Submission
from repro.model.lock import Lock, lock_difference
from repro.model.matrix import ENVIRONMENT, FAILED, Cell, ScenarioTerms
from repro.model.plan import Bisection, Planned, PlannedClaim, PlannedScenario, environment_of
from repro.model.results import Culprit, Results
from repro.model.run import Run
from repro.model.units import Margin
from repro.model.upgrades import Upgrade
from repro.planning.bisecting import FAILURE_MARGIN, history_of
from repro.planning.planner import default_rounds
from repro.progress import Progress
from repro.remote.cloud.notify import label_of
from repro.remote.cloud.run_storage import RunStorage
from repro.report import words
from repro.runs.execute import Options
from repro.runs.lifecycle import run_plan
from repro.scratch import scratch_folder

_DECIDED = {"reproduced", "not_reproduced"}


def keep_previous(run_storage: RunStorage, submission: Submission) -> None:
    """A job can read no other run, so it is given what it needs of the schedule's last one."""
    told = f"schedules/{submission.schedule}/told/"
    for key in reversed(list(run_storage.storage.list(told)) if submission.schedule else []):
        last = RunStorage.of_run(run_storage.storage, key.removeprefix(told).removesuffix(".json"))
        if (conclusion := last.read(Conclusion)) and conclusion.verdicts and not last.cancelled:
            run_storage.write(Previous(verdicts=conclusion.verdicts, locks=last.locks()))
            break


@dataclass(frozen=True)
class CauseSearch:
    """Those of `repro bisect`, on the terms of a job's own claims."""

    run: Run
    previous: Previous
    scripts: dict[str, Path]
    options: Options
    progress: Progress

    def causes(self, results: Results) -> dict[str, str]:
        """A sentence for each claim whose verdict has turned, by its label."""
        return {
            label_of(result): self._cause(claim, result.verdict == "reproduced")
            for result in results.claims
            if {self.previous.verdicts.get(label_of(result)), result.verdict} == _DECIDED
            for claim in self.run.plan.scenarios[0].claims
            if (claim.name, claim.across) == (result.claim, result.across)
        }

    def _cause(self, claim: PlannedClaim, came_true: bool) -> str:
        """A claim comes true when its candidate gets worse, or its baseline better."""
        moved: list[str] = []
        searches: list[Callable[..., Iterator[str]]] = [self._commits, self._packages]
        for cell, got_worse in [(claim.candidate, came_true), (claim.baseline, not came_true)][: 2 - claim.is_alone]:
            old, new = (locks.get(environment_of(cell)) for locks in (self.previous.locks, self.run.locks))
            if not (old and new and (differences := lock_difference(old, new))):
                continue
            moved += [_step(one.package, one.before, one.after) for one in differences]
            for search in searches:
                try:
                    if found := list(search(claim, cell, old, new, got_worse)):
                        return f"The cause is {words.listed(found)}."
                except ReproError as error:
                    self.progress.note(f"A search for the cause failed: {error.reason}")
        if not moved:
            return "No locked package changed."
        return f"No cause was confirmed. These changed: {words.listed(dict.fromkeys(moved))}."

    def _commits(self, claim: PlannedClaim, cell: Cell, old: Lock, new: Lock, got_worse: bool) -> Iterator[str]:
        """A bisection starts from a good commit, so a fix is left to the search among packages."""
        before, after = old.versions(), new.versions()
        for name, source in new.spec.sources.items():
            if not (got_worse and source.branch and before.get(name, after[name]) != after[name]):
                continue
            history = history_of(name, *commits_between(source.git, before[name], after[name]))
            # The branch may have moved on since this run was locked.
            versions = history.versions[: [one.label for one in history.versions].index(history.bad) + 1]
            specs = {}
            for version in versions:
                pinned = source.model_copy(update={"commit": version.label, "branch": None})
                specs[version.environment] = new.spec.model_copy(update={"sources": new.spec.sources | {name: pinned}})
            asked = _between(claim, cell, versions[0].environment, versions[-1].environment)
            over = Bisection(package=name, versions=versions, good=history.good, bad=history.bad, claim=asked)
            found = self._results(asked, specs, {}, bisection=over).bisection
            for step in (one for one in found.transitions if one.change == "broke") if found else ():
                yield f"commit {step.to[:12]} of {name} ({step.title})" + ", or one just before it" * bool(step.between)

    def _packages(self, claim: PlannedClaim, cell: Cell, old: Lock, new: Lock, got_worse: bool) -> Iterator[str]:
        locks = {"good": old, "bad": new} if got_worse else {"good": new, "bad": old}
        upgrade = Upgrade(good="good", bad="bad", locked=("good", "bad"), groups=groups_between(*locks.values()))
        asked, specs = _between(claim, cell, "good", "bad"), {name: lock.spec for name, lock in locks.items()}
        found = self._results(asked, specs, locks, claims=[asked], upgrade=upgrade).upgrade
        yield from (_named(one, got_worse) for one in (found.culprits if found else ()))

    def _results(
        self, claim: PlannedClaim, specs: Mapping[str, EnvironmentSpec], locks: Mapping[str, Lock], **question: Any
    ) -> Results:
        part = self.run.plan.scenarios[0]
        terms = {name: getattr(part, name) for name in (*ScenarioTerms.model_fields, "name", "program")}
        scenario = PlannedScenario.model_validate(terms | question | {"family": 1, "rounds": default_rounds([claim])})
        plan = self.run.plan.model_copy(update={"scenarios": [scenario], "environments": specs})
        with scratch_folder() as scratch:
            return run_plan(Planned(plan, self.scripts, locks=locks), self.options, self.progress, out=scratch / "run")[
                1
            ]


def _between(claim: PlannedClaim, cell: Cell, good: str, bad: str) -> PlannedClaim:
    sides = {"baseline": cell | {ENVIRONMENT: good}, "candidate": cell | {ENVIRONMENT: bad}}
    margin = {"margin": Margin.model_validate(FAILURE_MARGIN)} if claim.metric == FAILED else {}
    return claim.model_copy(update={**sides, **margin, "causes": False, "rounds": None})


def _named(culprit: Culprit, got_worse: bool) -> str:
    good, bad = (culprit.last_good, culprit.first_bad) if culprit.first_bad else (culprit.good, culprit.bad)
    return _step(culprit.package, *((good, bad) if got_worse else (bad, good)))


def _step(package: str, before: str | None, after: str | None) -> str:
    return f"{package} {before or '(absent)'} -> {after or '(absent)'}"
