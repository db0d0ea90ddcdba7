"""The answer of a bisection."""

from collections.abc import Iterator

from repro.model.results import BisectionResult, Results
from repro.report import figures, markdown, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.charts import VersionChart, version_chart
from repro.report.grouping import Some
from repro.report.investigations.base import View
from repro.report.markdown import ELSEWHERE, MOST_ROWS, text

MOST_TRANSITIONS = 20


class BisectionView(View):
    template = "page/bisection.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return results.bisection is not None

    @property
    def bisection(self) -> BisectionResult:
        assert self.results.bisection
        return self.results.bisection

    def chart(self) -> VersionChart:
        return version_chart(self.bisection)

    def title(self, top: Overview) -> str:
        return f"Bisection of {self.bisection.package}"

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        return "The bad end against the good end"

    def summary(self) -> Iterator[str]:
        bisection = self.bisection
        label = "Answer (stand-in)" if bisection.ends.stand_in else "Answer"
        yield f"**{label}:** {text(bisection.conclusion, 2000)}"
        if bisection.transitions:
            yield "\n".join(self._transitions())
        metric, chart = figures.with_unit(bisection.ends, bisection.metric), self.chart()
        some = Some.of(chart.tried.shown, MOST_ROWS)
        rows = [
            (
                version.version,
                version.state,
                figures.quantity(version.value, metric),
                version.reason or figures.value_interval(version.interval, metric),
            )
            for version in some.shown
        ]
        yield markdown.table((bisection.package, "State", bisection.metric, "Interval, or reason"), rows)
        if left_out := some.left_out + chart.tried.left_out:
            yield f"Left out: {figures.count(left_out, 'more version')}. {ELSEWHERE}"

    def _transitions(self) -> Iterator[str]:
        some = Some.of(self.bisection.transitions, MOST_TRANSITIONS)
        for step in some.shown:
            yield f"- **{words.change(step, self.bisection).capitalize()}** {text(words.bounds(step))}"
            if step.isolation:
                yield f"  - Isolation: {text(step.isolation.explanation)}"
        if some.left_out:
            yield f"- And {some.left_out:,} more transitions. {ELSEWHERE}"

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        bisection = self.bisection
        details = words.caveats(bisection.ends)
        for step in bisection.transitions:
            told = filter(None, (step.title, step.isolation.explanation if step.isolation else None))
            details.append(f"{words.change(step, bisection)}: {step.before} -> {step.to}. {' '.join(told)}")
        details += [f"skipped {skipped.version}: {skipped.reason}" for skipped in bisection.skipped]
        return ["", words.one_line(bisection.conclusion), *(f"  {words.one_line(line)}" for line in details)]
