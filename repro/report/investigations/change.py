"""The answer for a branch, a test suite or a fix: regressions first, and short when there is none."""

import re
from collections.abc import Iterator

from repro.model.matrix import FAILED
from repro.model.results import ClaimResult, Results
from repro.model.suite import TEST
from repro.report import figures, markdown, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.investigations.claims import ClaimsView
from repro.report.markdown import ELSEWHERE, text

MOST_LISTED = 15
_ERROR = re.compile(r"(?i)(error|exception)\b.*?:")


def _without_log(claim: ClaimResult) -> ClaimResult:
    """A build's log is too long for one entry of the list. Its first error is what the author needs."""
    said, _, log = (claim.reason or "").partition("\n")
    error = next(filter(_ERROR.search, log.splitlines()), None)
    return claim.model_copy(update={"reason": f"{said} … {error.strip()}"}) if error else claim


class ChangeView(ClaimsView):
    template = "page/change.html"

    @staticmethod
    def handles(results: Results) -> bool:
        return bool(results.change or results.suite or results.fix)

    def headline(self) -> str:
        worse, undecided = (claims for _, claims in self.groups()[:2])
        if self.results.fix:
            broken = [claim for claim in worse if not claim.fix]
            return self.results.fix.sentence + (
                f" It brings {figures.count(len(broken), 'regression')}." if broken else ""
            )
        if worse:
            return f"{figures.count(len(worse), 'regression')}."
        if (
            undecided
            and not (self.results.suite and self.results.suite.passed)
            and len(undecided) == len(self.results.claims)
        ):
            return "Nothing was decided."
        if undecided:
            return f"No regression is confirmed, with {figures.count(len(undecided), 'result')} undecided."
        return "No regression found."

    def groups(self) -> list[tuple[str, list[ClaimResult]]]:
        claims = self.results.claims
        return [
            ("Worse", [claim for claim in claims if claim.verdict == "reproduced"]),
            ("Undecided", [claim for claim in claims if claim.verdict in ("inconclusive", "not_run")]),
            ("Better", [claim for claim in claims if claim.verdict == "not_reproduced" and claim.reading == "better"]),
        ]

    def name(self, claim: ClaimResult) -> str:
        if TEST in claim.across:
            return str(claim.across[TEST])
        return "pytest" if self.results.suite and claim.metric == FAILED else claim.metric

    @staticmethod
    def account(claim: ClaimResult) -> list[str]:
        is_of_tests = TEST in claim.across or any(remark.code == "fails_outside_tests" for remark in claim.remarks)
        evidence = claim.notes if is_of_tests and claim.verdict != "inconclusive" else words.evidence(claim)
        told = [
            words.headline(_without_log(claim)),
            *(evidence or words.caveats(claim)),
            words.why(claim),
            claim.remedy,
            claim.fix and claim.fix.sentence,
        ]
        return [words.sentence(line) for line in told if line]

    def facts(self) -> list[str]:
        return [*self._suite(), *self._sides()]

    def _suite(self) -> Iterator[str]:
        if not (suite := self.results.suite) or not suite.tests:
            return
        counts = {"passed": suite.passed, "failed": len(suite.failing), "skipped": suite.skipped}
        alike = words.listed(f"{count:,} {outcome}" for outcome, count in counts.items() if count)
        timed = f", with {figures.count(suite.benchmarks, 'benchmark')}" if suite.benchmarks else ""
        yield f"{figures.count(suite.tests, 'test')}{timed}." + (
            f" On both sides, in one run of each: {alike}." if alike else ""
        )
        if suite.failing:
            yield f"Failing on both sides, and so not compared: {words.listed(suite.failing, limit=5)}."
        if suite.failure_outside_tests:
            yield words.sentence(f"On both sides, pytest fails outside any test: {suite.failure_outside_tests}")
        if suite.repeated:
            yield f"To find new flakiness, the candidate ran quick or random tests {suite.repeated} more times."
        if suite.adapted:
            yield f"Changed along with the names that they use: {words.listed(suite.adapted, limit=5)}."
        if suite.one_sided:
            yield f"On one side only, and so not compared: {words.listed(suite.one_sided, limit=5)}."

    def _sides(self) -> Iterator[str]:
        if not (change := self.results.change):
            return
        told = []
        for role, name in change.environments.items():
            side = change.sides.get(role)
            known = (
                [f"commit {side.commit[:10]}" if side.commit and side.label != "." else f"tree {side.tree[:10]}"]
                if side and side.tree
                else []
            )
            known += [f"patch {side.patch}"] if side and side.patch else []
            told.append(f"{role.capitalize()}: {name}" + (f" ({', '.join(known)})." if known else "."))
        yield " ".join(told)
        if change.moved:
            moved = (f"{one.package} {one.before or 'absent'} → {one.after or 'absent'}" for one in change.moved)
            yield f"Dependencies that differ: {words.listed(moved, limit=12)}."

    def summary(self) -> Iterator[str]:
        yield f"**{text(self.headline())}**"
        for heading, claims in self.groups():
            lines = [
                f"- {markdown.code(self.name(c))}: {text(' '.join(self.account(c)), 700)}" for c in claims[:MOST_LISTED]
            ]
            if claims[MOST_LISTED:]:
                lines.append(f"- And {len(claims) - MOST_LISTED:,} more. {ELSEWHERE}")
            if lines:
                yield "\n".join([f"### {heading}", "", *lines])
        yield from (text(fact, 1000) for fact in self.facts())

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        lines = ["", self.headline()]
        listed = [claim for _, claims in self.groups() for claim in claims]
        for claim in [*listed, *(claim for claim in self.results.claims if claim not in listed)]:
            lines += [
                f"  {words.one_line(self.name(claim))}",
                *(f"    {words.one_line(line)}" for line in self.account(claim)),
            ]
        return [*lines, *map(words.one_line, self.facts())]
