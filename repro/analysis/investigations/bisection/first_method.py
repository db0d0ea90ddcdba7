"""The search of method 1, for runs of release 0.1.0: the first version past the margin, each compared in full."""

from repro.analysis.investigations.bisection.comparer import negated, settled
from repro.analysis.investigations.bisection.search import Found, VersionSearch
from repro.analysis.verdicts import Decision


class MarginSearch(VersionSearch):
    def find_breaks(self) -> None:
        step = self.lineage.first_with(self.good, self.bad, self.is_bad)
        self.found.append(Found(step, "broke", self.good))
        while self.graded and step.to != self.bad and settled(self.worse(self.bad, near := step.to)):
            later = self.lineage.descendants(near)
            step = self.lineage.first_with(near, self.bad, lambda n: self._differs(n, self.worse(n, near)), later)
            self.found.append(Found(step, "broke", near))

    def find_fix(self, newest: int) -> None:
        later, bad = self.lineage.descendants(self.found[0].step.to), self.bad
        if not self.is_bad(newest):
            step = self.lineage.first_with(bad, newest, lambda n: negated(self.is_bad(n)), later)
            self.found.append(Found(step, "fixed", self.good))
        elif self.graded and newest != bad and settled(self.worse(bad, newest)):
            step = self.lineage.first_with(bad, newest, lambda n: self._differs(n, self.worse(bad, n)), later)
            self.found.append(Found(step, "fixed", bad))

    def is_step(self, better: int, worse: int) -> bool:
        return True

    def _differs(self, number: int, decision: Decision) -> bool | None:
        """For a step from a level that is already bad. The version's state against the good end is wanted too."""
        self.against_good(number)
        if (shown := settled(decision)) is None:
            self.unjudged[number] = decision
        self.is_bad(number)
        return shown
