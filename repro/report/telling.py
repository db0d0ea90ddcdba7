"""What happens in one result, as a person would say it, and what to run next."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from repro.analysis.failures import innermost, is_the_bug
from repro.analysis.observations import counted
from repro.model.matrix import FAILED, Cell
from repro.model.plan import PlannedScenario, cell_id
from repro.model.results import ClaimResult
from repro.model.run import Failure, Run, Trial
from repro.model.suite import TEST
from repro.model.symptoms import WARNINGS
from repro.report import figures, words
from repro.report.asked import Asked
from repro.report.grouping import grouped
from repro.report.opening import NextStep, Opening

_MORE_ROUNDS = {"needs_more_rounds", "too_few_rounds", "may_be_rare", "output_sometimes_differs"}
_WEAKENED = {"test_deleted", "test_loosened", "test_skipped", "test_xfailed"}


def fails(failure: Failure, program: str) -> str:
    """As in "job.py fails at line 4: InvalidVersion: 'x'". The line is the last of the program's own."""
    own = [frame for frame in failure.frames or innermost(failure).frames if frame.own]
    place = f" at line {own[-1].line}" + (f" of {own[-1].file}" if own[-1].file != program else "") if own else ""
    message = str(innermost(failure)).strip().partition("\n")[0]
    return f"{program} fails{place}: {words.clip(message, 240)}"


def _remark(claim: ClaimResult, code: str) -> dict[str, Any]:
    return next((remark.data for remark in claim.remarks if remark.code == code), {})


class Teller:
    """Without the run, it knows no exception and no command, and says the rest."""

    def __init__(self, run: Run | None) -> None:
        self.run, self.asked = run, Asked.of(run)

    @cached_property
    def _trials(self) -> dict[tuple[str, str | None, str], list[Trial]]:
        return grouped(counted(self.run.trials) if self.run else [], lambda t: (t.scenario, t.part, cell_id(t.cell)))

    def _scenario(self, claim: ClaimResult) -> PlannedScenario | None:
        return next((one for one in (self.run.plan.scenarios if self.run else ()) if one.name == claim.scenario), None)

    def program(self, claim: ClaimResult) -> str:
        scenario = self._scenario(claim)
        if TEST in claim.across or not scenario:
            return str(claim.across.get(TEST, "the program"))
        scripts = [word for word in scenario.program.command or () if word.endswith(".py")]
        return "pytest" if scenario.program.pytest else scenario.program.script or next(iter(scripts), "the program")

    def failure(self, claim: ClaimResult, cell: Cell) -> Failure | None:
        """The commonest of those that the claim counts."""
        scenario = self._scenario(claim)
        claimed = next((c.fails_with for c in (scenario.all_claims if scenario else ()) if c.name == claim.claim), None)
        trials = self._trials.get((claim.scenario, claim.part, cell_id(cell)), [])
        found = [trial.failure for trial in trials if trial.failure and is_the_bug(trial, claimed)]
        kinds = Counter((one.kind, one.type) for one in found)
        return max(found, key=lambda one: kinds[one.kind, one.type], default=None)

    def _place(self, claim: ClaimResult, cell: Cell) -> str:
        """Where a test fails. A trial that runs chosen tests has a cell of its own, so any of that side will do."""
        suites = (t.suite for t in (self.run.trials if self.run else ()) if t.suite and cell.items() <= t.cell.items())
        failures = (suite.failed.get(str(claim.across.get(TEST))) for suite in suites)
        return next((f" at {failure.place}" for failure in failures if failure and failure.place), "")

    def happens(self, claim: ClaimResult, failure: str | None = None) -> str:
        """`failure` is a test's own, which no trial ends with."""
        before, after = self.asked.sides(claim)
        if claim.verdict == "not_run" or not words.changes(claim):
            return words.sentence(claim.reason or " ".join(claim.notes) or words.measured(claim) or words.name(claim))
        if claim.verdict == "inconclusive":
            return f"It is not known whether {after} is worse than {before}. {claim.reason or ''}".strip()
        if claim.metric == FAILED and (counts := figures.counts(claim, claim.metric)):
            return self._failures(claim, counts, failure)
        if words.is_difference(claim, claim.metric):
            return self._output(claim, before, after)
        if claim.metric == WARNINGS and claim.unit == "rate":
            new = _remark(claim, "new_warning").get("warning")
            if claim.verdict == "reproduced":
                warning = words.sentence(str(new or "see the trials"))
                return f"With {after}, {self.program(claim)} warns: {warning} With {before} it does not."
            return f"With {after}, {self.program(claim)} gives no warning that it does not give with {before}."
        state = "worse" if claim.verdict == "reproduced" else claim.reading or "no worse"
        name = str(claim.across.get(TEST, claim.metric))
        shown = words.figures_of(claim, claim.metric) if words.measured(claim) else "see the trials"
        return f"With {after} in place of {before}, {name} is {state}: {shown}."

    def _failures(self, claim: ClaimResult, counts: tuple[int, int], stated: str | None) -> str:
        program, runs, (before, after) = self.program(claim), claim.rounds, self.asked.sides(claim)
        if counts == (0, 0):
            beside = f", and {ran} of {ran}" if (ran := claim.baseline_rounds) else " each"
            return f"With {after}, {program} passes, as it does with {before} ({runs} of {runs} runs{beside})."
        cell, (fewer, more) = claim.candidate_cell, counts
        if fewer > more:
            cell, fewer, more, before, after = claim.baseline_cell, more, fewer, after, before
        failure = None if program == "pytest" or TEST in claim.across else self.failure(claim, cell)
        how = fails(failure, program) if failure else f"{program} fails{self._place(claim, cell)}"
        how += f": {stated}" if stated and not failure else ""
        how = f"pytest fails outside any test: {stated}" if stated and TEST not in claim.across else how
        if not (failure or stated) and (survived := _remark(claim, "swallowed")):
            how = f"{program} {survived['how']}, and goes on: {survived['failure']}"
        said = f"With {after}, {words.sentence(how)}"
        if (fewer, more) == (0, runs):
            return f"{said} With {before} it passes ({runs} of {runs} runs each)."
        return f"{said} It fails in {more} of {runs} runs, against {fewer} of {runs} with {before}."

    def _output(self, claim: ClaimResult, before: str, after: str) -> str:
        program = self.program(claim)
        first = _remark(claim, "first_difference")
        if claim.verdict != "reproduced" or not first:
            state = "differs" if claim.verdict == "reproduced" else "agrees"
            detail = f" ({claim.reading})" if claim.reading not in (None, "the same") else ""
            return f"The output of {program} {state} between {before} and {after}{detail}."
        place = "" if first["place"] == "the output" else f" in {first['place']}"
        runs = f"{round((claim.candidate or 0) * claim.rounds)} of {claim.rounds} runs differ"
        return (
            f"With {after}, {program} gives '{first['candidate']}'{place}. "
            f"With {before} it gives '{first['baseline']}' ({runs})."
        )

    def opening(self, claim: ClaimResult) -> Opening:
        """For a run that has this one result."""
        told = ["first_difference", "new_warning"] if claim.verdict == "reproduced" else []
        if told and claim.metric == FAILED and not self.failure(claim, claim.candidate_cell):
            told.append("swallowed")
        said = [note for note, remark in zip(claim.notes, claim.remarks, strict=False) if remark.code in told]
        details = [
            words.measured(claim) if claim.verdict == "inconclusive" else None,
            *(note for note in (*words.evidence(claim), *words.caveats(claim)) if note not in said),
            words.why(claim) if len(words.changes(claim)) > 1 else None,
            *claim.cause_notes,
            words.failure_bound(claim) if claim.metric == FAILED and claim.verdict == "not_reproduced" else None,
            words.surprise(claim),
            claim.remedy,
            None if self.asked.name == "compare" else claim.advice,
        ]
        sentence = self.happens(claim)
        details = [line for line in dict.fromkeys(details) if line and line not in sentence]
        word = "Only rounding" if claim.verdict == "reproduced" and claim.accuracy == "rounding" else None
        steps = list(self.steps(claim))
        return Opening(claim.verdict, sentence, list(filter(None, details)), steps, word=word, stand_in=claim.stand_in)

    def steps(self, claim: ClaimResult) -> Iterator[NextStep]:
        asked, because = self.asked, claim.because
        is_question = asked.name in ("compare", "bisect")
        if claim.verdict == "reproduced":
            yield from filter(None, [asked.bisection(claim.metric) or self._advised(claim)])
            yield from self.explain(claim)
        elif is_question and because and because.code in _MORE_ROUNDS:
            needed = (because.data | because.remedy_data).get("needed") or 2 * claim.rounds
            yield NextStep("To decide it with more rounds", str(asked.having(rounds=needed)))
        elif because and because.code in ("stopped", "not_tried", "not_traced") and asked.name != "replay" and self.run:
            again = asked.having(out=self.run.folder)
            yield NextStep("To finish the run", str(replace(again, words=(*again.words, "--resume"))))
        elif (
            asked.name == "compare" and claim.verdict == "not_reproduced" and not (asked.spec("--metric") or claim.fix)
        ):
            purpose = "Only failures were compared. To compare time, memory, output and warnings too"
            yield NextStep(purpose, str(asked.having(metric="any")))

    def _advised(self, claim: ClaimResult) -> NextStep | None:
        """A comparison has no advice from its user, only the search for the package."""
        command = (claim.advice or "").partition("`")[2].removesuffix("`") if self.asked.name == "compare" else None
        return NextStep("To find the package that causes it", command) if command else None

    def _by_hand(self, test: str, codes: set[str]) -> NextStep:
        """Alone, or in the candidate's own version, a test may pass."""
        commits = [[item[4:] for item in side if item.startswith("git:")] for side in self.asked.apart()[:2]]
        if codes & _WEAKENED and commits[0]:
            return NextStep("To see what changed", shlex.join(["git", "diff", *commits[0], *commits[1]]))
        whole = self.asked.program or ("pytest",)
        return NextStep("To run it by hand", shlex.join(whole if "test_in_suite" in codes else ("pytest", test)))

    def explain(self, claim: ClaimResult) -> Iterator[NextStep]:
        if TEST in claim.across:
            yield self._by_hand(str(claim.across[TEST]), {remark.code for remark in claim.remarks})
        elif self.run and self.program(claim) != "pytest":
            where = "" if self.run.folder else ", in this run's folder"
            command = shlex.join(["repro", "explain", self.run.folder or "."])
            yield NextStep(f"To find the call that causes it{where}", command)
