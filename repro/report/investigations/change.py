"""The answer for a branch, a test suite or a fix: regressions first, and short when there is none."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from repro.model.matrix import FAILED, Verdict
from repro.model.results import ClaimResult, Results
from repro.model.suite import TEST, FixResult, FixState
from repro.report import figures, markdown, words
from repro.report.answers import Overview, ScenarioAnswer
from repro.report.asked import named
from repro.report.grouping import grouped
from repro.report.investigations.claims import ClaimsView
from repro.report.markdown import ELSEWHERE, text
from repro.report.opening import SIGNS, Opening

MOST_LISTED = 15
_ERROR = re.compile(r"(?i)(error|exception)\b.*?:")
_FAILURES = ("test_fails", "test_fixed", "fails_outside_tests")
_FIX_LABELS: dict[FixState, tuple[str, Verdict]] = {
    "fixed": ("Fixed", "not_reproduced"),
    "improved": ("Improved", "not_reproduced"),
    "partly_fixed": ("Partly fixed", "reproduced"),
    "not_fixed": ("Not fixed", "reproduced"),
    "unknown": ("No answer", "inconclusive"),
}


@dataclass(frozen=True)
class Entry:
    """Results that have one cause."""

    claims: list[ClaimResult]
    names: str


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

    def opening(self) -> Opening:
        worse, undecided = (claims for _, claims in self.groups()[:2])
        claims, fix, teller = self.results.claims, self.results.fix, self.teller
        if fix:
            return self._of_fix(fix, [claim for claim in worse if not claim.fix])
        if len(claims) == 1 and not self.results.suite:
            return teller.opening(_without_log(claims[0]))
        if worse:
            first = self.entries(worse)[0]
            sentence = f"{figures.count(len(worse), 'result')} got worse. " if len(worse) > len(first.claims) else ""
            details = self._remarks(first) if not self.listed() else []
            return Opening("reproduced", sentence + self._told(first), details, list(teller.steps(first.claims[0])))
        if undecided:
            passed = len(undecided) < len(claims) or (self.results.suite and self.results.suite.passed)
            count = figures.count(len(undecided), "result")
            partly = f"Nothing is shown to be worse, but {count} could not be decided."
            steps = list(teller.steps(undecided[0]))
            return Opening(undecided[0].verdict, partly if passed else "Nothing was decided.", steps=steps)
        before, after = self._names()
        sentence = f"Nothing is worse with {after} than with {before}."
        if red := self.results.suite and self.results.suite.still_red:
            sentence = f"No test that passes with {before} fails with {after}. "
            sentence += f"But pytest fails on both sides, so it could not compare {red}."
        return Opening("not_reproduced", sentence)

    def _of_fix(self, fix: FixResult, broken: list[ClaimResult]) -> Opening:
        word, verdict = _FIX_LABELS[fix.state]
        sentence = fix.sentence.removeprefix(f"{word}: ")
        sentence = sentence[:1].upper() + sentence[1:]
        if broken:
            sentence, verdict = f"{sentence} It brings {figures.count(len(broken), 'regression')}.", "reproduced"
        faults = [claim for claim in self.results.claims if claim.fix and claim.verdict != "not_run"]
        faults += [claim for claim in self.groups()[2][1] if not claim.fix]
        details = [self._told(entry) for entry in self.entries(faults)[:1]]
        details += [f"The fix is {named(typed)}."] if (typed := self.teller.asked.spec("--fix")) else []
        left = [*broken, *(claim for claim in faults if claim.fix and claim.fix.state != "fixed")]
        return Opening(verdict, sentence, details, list(self.teller.steps(left[0])) if left else [], word=word)

    def _names(self) -> tuple[str, str]:
        before, after, _ = self.teller.asked.apart()
        return named(before) or "the baseline", named(after) or "the candidate"

    def _told(self, entry: Entry) -> str:
        """What happens in the first of its results, with the failure of a test in its place."""
        claim, more = entry.claims[0], len(entry.claims) - 1
        failures = (one.data["failure"] for one in claim.remarks if one.code in _FAILURES)
        said = self.teller.happens(claim, next(map(str, failures), None))
        return said + (f" It is the same for {figures.count(more, 'more test')}." if more else "")

    @staticmethod
    def _remarks(entry: Entry) -> list[str]:
        claim = entry.claims[0]
        notes = zip(claim.notes, claim.remarks, strict=False)
        names = [f"The tests are {entry.names}."] if entry.claims[1:] else []
        return [*names, *(words.sentence(note) for note, remark in notes if remark.code not in _FAILURES)]

    def entries(self, claims: list[ClaimResult]) -> list[Entry]:
        """Tests that fail alike but for their numbers are one entry. The largest comes first."""

        def cause(claim: ClaimResult) -> Hashable:
            if claim.metric != FAILED or TEST not in claim.across:
                return id(claim)
            return claim.verdict, *(re.sub(r"\d+(\.\d+)?", "0", line) for line in self.account(claim))

        found = [
            Entry(alike, words.listed(map(self.name, alike), limit=4)) for alike in grouped(claims, cause).values()
        ]
        return sorted(found, key=lambda entry: -len(entry.claims))

    def listed(self) -> list[tuple[str, list[Entry]]]:
        """Nothing where the opening has said it all."""
        if len(self.results.claims) == 1 and not (self.results.suite or self.results.fix):
            return []
        found = [(heading, self.entries(claims)) for heading, claims in self.groups() if claims]
        is_one_cause = [(heading, len(entries)) for heading, entries in found] == [("Worse", 1)]
        return [] if is_one_cause and not self.results.fix else found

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
            name = named(self.teller.asked.spec(f"--{role}") or self.teller.asked.spec("--fix")) or name
            told.append(f"{role.capitalize()}: {name}" + (f" ({', '.join(known)})." if known else "."))
        yield " ".join(told)
        if change.moved:
            moved = (f"{one.package} {one.before or 'absent'} → {one.after or 'absent'}" for one in change.moved)
            yield f"Dependencies that differ: {words.listed(moved, limit=12)}."

    def summary(self) -> Iterator[str]:
        yield from self.opening().blocks()
        for heading, entries in self.listed():
            lines = [
                f"- {markdown.code(entry.names, 400)}: {text(' '.join(self.account(entry.claims[0])), 700)}"
                for entry in entries[:MOST_LISTED]
            ]
            if entries[MOST_LISTED:]:
                lines.append(f"- And {len(entries) - MOST_LISTED:,} more. {ELSEWHERE}")
            yield "\n".join([f"### {heading}", "", *lines])
        yield from (text(fact, 1000) for fact in self.facts())

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        yield from ()

    def terminal_lines(self) -> list[str]:
        lines, listed = [*self.opening().lines(), ""], self.listed()
        told = [claim for _, claims in self.groups() for claim in claims]
        rest = [claim for claim in self.results.claims if claim not in told and len(self.results.claims) > 1]
        for entry in [*(entry for _, entries in listed for entry in entries), *self.entries(rest)]:
            first = entry.claims[0]
            lines.append(f"  {SIGNS[first.verdict]} {words.one_line(entry.names)}")
            lines += [f"    {words.one_line(line)}" for line in self.account(first)]
        return [*lines, *map(words.one_line, self.facts())]
