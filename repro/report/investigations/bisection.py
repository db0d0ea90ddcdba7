"""The answer of a bisection."""

import re
import shlex
from collections.abc import Iterator
from functools import cached_property

from repro.analysis.investigations.bisection.result import beside_steps
from repro.model.matrix import ENVIRONMENT, FAILED
from repro.model.plan import Version
from repro.model.results import BisectionResult, Results, Transition, VersionResult
from repro.report import figures, markdown, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.charts import VersionChart, version_chart
from repro.report.grouping import Some
from repro.report.investigations.base import View
from repro.report.markdown import ELSEWHERE, MOST_ROWS
from repro.report.opening import NextStep, Opening
from repro.report.telling import Teller, fails

MOST_TRANSITIONS = 20
DIFF_LINES = 24
_VERBS = {"broke": "broke it", "fixed": "fixed it", "worse": "made it worse again", "better": "made it better"}


class BisectionView(View):
    template = "page/bisection.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return results.bisection is not None

    @property
    def bisection(self) -> BisectionResult:
        assert self.results.bisection
        return self.results.bisection

    @cached_property
    def teller(self) -> Teller:
        return Teller(self.run)

    @cached_property
    def _planned(self) -> dict[str, Version]:
        plans = [one.bisection or one.verification for one in (self.run.plan.scenarios if self.run else ())]
        return {version.label: version for plan in plans if plan for version in plan.versions}

    @property
    def metric(self) -> str:
        return figures.with_unit(self.bisection.ends, self.bisection.metric)

    def chart(self) -> VersionChart:
        return version_chart(self.bisection)

    def title(self, top: Overview) -> str:
        return f"Bisection of {self.bisection.package}"

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return "The bad end against the good end"

    def value(self, version: VersionResult) -> str:
        if figures.is_rate(self.metric) and (events := figures.events(version.value, version.rounds)) is not None:
            return f"{events} of {version.rounds} runs"
        return figures.quantity(version.value, self.metric)

    def spread(self, version: VersionResult) -> str:
        """Nothing for what never varied."""
        low, high = version.interval
        is_steady = version.value in (0, 1) if figures.is_rate(self.metric) else low == high
        return "" if is_steady else figures.value_interval(version.interval, self.metric)

    def opening(self) -> Opening:
        bisection, ends = self.bisection, self.bisection.ends
        skips = [f"{words.short(one.version)} was skipped: {one.reason}" for one in bisection.skipped]
        notes = [*words.caveats(ends), *skips[:3], *([f"{len(skips) - 3:,} more were skipped."] if skips[3:] else [])]
        if not bisection.transitions:
            verdict = "inconclusive" if ends.verdict == "reproduced" and not bisection.gradual else ends.verdict
            steps = list(self.teller.steps(ends)) if ends.verdict != "reproduced" else []
            return Opening(verdict, bisection.conclusion, notes, steps, stand_in=ends.stand_in)
        first = next((step for step in bisection.transitions if step.change == "broke"), bisection.transitions[0])
        others = Some.of([step for step in bisection.transitions if step is not first], MOST_TRANSITIONS)
        details = [
            *filter(None, [self._effect(first)]),
            *map(self._step, others.shown),
            *([f"And {others.left_out:,} more transitions. {ELSEWHERE}"] if others.left_out else []),
            *filter(None, [beside_steps(bisection)]),
            *(
                f"At {words.short(step.to)}: {said}" if others.shown else said
                for step in (first, *others.shown)
                if (said := _isolation(step))
            ),
            *notes,
        ]
        steps = [*self._way_out(first), *self.teller.explain(ends)]
        return Opening("reproduced", self._step(first), details, steps, self._diff(first), stand_in=ends.stand_in)

    def _step(self, step: Transition) -> str:
        change, package = words.change(step, self.bisection), self.bisection.package
        if step.between:
            return f"A change {_VERBS[change]} {words.bounds(step)}"
        planned = self._planned.get(step.to)
        about = ", ".join(filter(None, (planned.author, planned.date))) if planned else ""
        name = f'Commit {words.short(step.to)}, "{step.title}"' if step.title else f"{package} {words.short(step.to)}"
        name += f" ({about})" if about else ""
        return f"{name}{',' if step.title else ''} {_VERBS[change]}."

    def _effect(self, step: Transition) -> str | None:
        """What the step does, in the words of a comparison."""
        ends, versions = self.bisection.ends, {one.version: one for one in self.bisection.versions}
        if not (before := versions.get(step.before)) or not (after := versions.get(step.to)):
            return None
        old, new = words.short(step.before), words.short(step.to)
        values = f"{self.value(after)} with {new}, against {self.value(before)} with {old}"
        if self.bisection.metric != FAILED:
            seen = " ".join(words.evidence(ends) and step.notes)
            if not seen and (of_ends := words.evidence(ends)):
                seen = " ".join(["The two ends differ so:", *of_ends])
            if None in (before.value, after.value):
                return seen or None
            subject = "It shows in" if figures.is_rate(self.metric) else f"{self.bisection.metric} is"
            return f"{seen} {subject} {values}.".strip()
        planned, program = self._planned.get(step.to), self.teller.program(ends)
        failure = planned and self.teller.failure(ends, ends.candidate_cell | {ENVIRONMENT: planned.environment})
        said = fails(failure, program) if failure else f"{program} fails"
        said = re.sub(r"^the program", "The program", said)
        return " ".join([words.sentence(said), *([] if failure else ends.notes), f"It fails in {values}."])

    def _way_out(self, step: Transition) -> Iterator[NextStep]:
        bisection, asked = self.bisection, self.teller.asked
        if asked.name == "bisect" and (planned := self._planned.get(step.to)) and planned.passed_over:
            ends = {"good": step.before, "bad": step.to, "with_": ",".join([*asked.spec("--with"), "torch_from=pypi"])}
            yield NextStep("To search the releases that conda-forge lacks", str(asked.having(**ends)))
        if step.title:
            commits = [f"{step.before[:12]}..{step.to[:12]}"] if step.between else [step.to[:12]]
            yield NextStep("To see the whole change, in its repository", shlex.join(["git", "show", *commits]))
        elif bisection.package != "python" and step.change == "broke":
            good = bisection.newest.version if bisection.newest.state == "good" else step.before
            command = shlex.join(["pip", "install", f"{bisection.package}=={good}"])
            yield NextStep("To use a release that was tested and is good", command)

    def _diff(self, step: Transition) -> str | None:
        lines = self.run.diffs.get(step.to, "").splitlines() if self.run else []
        more = [f"… {figures.count(len(lines) - DIFF_LINES, 'more line')}"] if lines[DIFF_LINES:] else []
        return "\n".join([*(words.clip(words.without_colour(line), 160) for line in lines[:DIFF_LINES]), *more]) or None

    def summary(self) -> Iterator[str]:
        yield from self.opening().blocks()
        bisection, chart = self.bisection, self.chart()
        some = Some.of(chart.tried.shown, MOST_ROWS)
        rows = [(words.short(v.version), v.state, self.value(v), v.reason or self.spread(v)) for v in some.shown]
        table = markdown.table((bisection.package, "State", bisection.metric, "Interval, or reason"), rows)
        yield markdown.folded("The versions that were tried", table)
        if left_out := some.left_out + chart.tried.left_out:
            yield f"Left out: {figures.count(left_out, 'more version')}. {ELSEWHERE}"

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        return self.opening().lines()


def _isolation(step: Transition) -> str | None:
    """Nothing where only the package itself changed."""
    found = step.isolation
    return found.explanation if found and (len(step.differences) > 1 or not found.package_alone) else None
