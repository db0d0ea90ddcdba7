"""The symptom `warning`: one that only the candidate gives."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from pydantic import JsonValue

from repro.analysis.comparisons.base import Comparator, Compared, Rounds
from repro.analysis.comparisons.number import NumberComparator
from repro.analysis.comparisons.rate import SymptomRateComparator
from repro.analysis.observations import Evidence, NoValue, Observation, unfinished
from repro.analysis.printed.messages import warnings_of
from repro.analysis.wording import with_remarks
from repro.model.matrix import Cell
from repro.model.observed import Warned
from repro.model.plan import PlannedClaim
from repro.model.reasons import reason
from repro.model.results import Comparison
from repro.model.run import Trial
from repro.model.symptoms import WARNINGS

MOST_SHOWN = 10
_INCIDENTAL = re.compile(r"\(Triggered internally at .*|https?://\S+|(?<![\w.])~?(?:/[\w.@+=-]+){2,}|\b\d[\w.]*")


@lru_cache(maxsize=4096)
def _words(message: str) -> tuple[str, ...]:
    message = _INCIDENTAL.sub("", message)
    return tuple(re.findall(r"[^\W\d][\w.]*\w", message)[:60])


@lru_cache(maxsize=4096)
def says_the_same(message: str, other: str) -> bool:
    """Releases reword their warnings. Two that name different functions are two warnings, however alike."""
    shorter, longer = sorted(map(_words, (message, other)), key=len)
    names = [{word for word in words if re.search(r"[._]", word)} for words in (shorter, longer)]
    if shorter == longer or len(shorter) < 12 or (names[0] - names[1] and names[1] - names[0]):
        return shorter == longer
    shared = sum(block.size for block in SequenceMatcher(None, shorter, longer, autojunk=False).get_matching_blocks())
    return shared >= 0.85 * len(shorter)


def same_warning(one: Warned, other: Warned) -> bool:
    return one.category == other.category and says_the_same(one.message, other.message)


def _distinct(warnings: Iterable[Warned]) -> list[Warned]:
    return list({(one.category, _words(one.message)): one for one in warnings}.values())


def _text(warning: Warned) -> str:
    return f"{warning.category}: {warning.message}" if warning.category else warning.message


class WarningComparator(SymptomRateComparator):
    _only: Warned | None = None
    _first: Warned | None = None

    @staticmethod
    def handles(claim: PlannedClaim) -> bool:
        return claim.metric == WARNINGS

    def _claimed(self, trial: Trial) -> list[Warned]:
        pattern, only = self.claim.warns_with, self._only
        found = [one for one in warnings_of(trial) if pattern is None or re.search(pattern, _text(one))]
        return [one for one in found if only is None or same_warning(one, only)]

    def _new(self, trials: Iterable[Trial], known: list[Warned]) -> list[Warned]:
        found = _distinct(one for trial in trials for one in self._claimed(trial))
        return [one for one in found if not any(same_warning(one, other) for other in known)]

    def _known(self, evidence: Evidence, baseline: Cell) -> list[Warned]:
        return _distinct(one for trial in evidence.every_trial(baseline) for one in warnings_of(trial))

    def value(self, trial: Trial) -> Observation:
        return 1.0 if self._claimed(trial) else unfinished(trial) or 0.0

    def observe(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> Rounds:
        known = self._known(evidence, baseline)
        self._first = next(iter(self._new(evidence.every_trial(candidate), known)), None)

        def shown(trials: list[Trial]) -> Observation:
            # A program may warn and then fail. One that failed without it may not have come that far.
            return 1.0 if self._new(trials, known) else next(filter(None, map(unfinished, trials)), 0.0)

        return Rounds([(shown(b), shown(c)) for _, b, c in evidence.shared_rounds(baseline, candidate)])

    def as_failure(self, seen: Observation) -> NoValue | None:
        return NoValue("new_warning") if seen == 1 else super().as_failure(seen)

    def described(self, case: Compared[Any]) -> Comparison:
        found = case.found
        if self._first is None:
            return found.model_copy(update={"reading": "no new warning"})
        return with_remarks(found, reason("new_warning", warning=" ".join(_text(self._first).split())[:300]))

    def details(self, evidence: Evidence, baseline: Cell, candidate: Cell) -> dict[str, JsonValue]:
        new = self._new(evidence.every_trial(candidate), self._known(evidence, baseline))
        return {"warnings": [one.model_dump(mode="json") for one in new[:MOST_SHOWN]]} if new else {}

    def narrowed(self, evidence: Evidence, found: Comparison) -> Comparator:
        if found.unit is None:
            return NumberComparator(self.claim).narrowed(evidence, found)
        new = self._new(evidence.every_trial(self.claim.candidate), self._known(evidence, self.claim.baseline))
        narrowed = self.with_claim()
        narrowed._only = new[0] if new else None
        return narrowed
