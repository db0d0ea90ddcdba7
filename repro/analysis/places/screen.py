"""Which symptoms a few plain trials show. This chooses what to look for, and is no verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from repro.analysis.comparisons import comparator_of
from repro.analysis.failures import is_the_bug, same_failure
from repro.analysis.observations import Evidence
from repro.analysis.printed.content import Number
from repro.analysis.printed.differences import Difference, Tolerance, find_differences
from repro.model.metrics import MEMORY as MEMORY_KIND
from repro.model.metrics import kind_of
from repro.model.observed import Warned
from repro.model.plan import PlannedClaim, Program
from repro.model.run import Failure, Trial
from repro.model.symptoms import MEMORY, SYMPTOMS, TIME, WARNINGS

ORDER = ("failure", "training", "output", "time", "memory", "warning")
"""Where several show, the first is explained."""


def symptom_of(metric: str) -> str:
    """A number that the program prints is output, unless its name says that it is a time or a size."""
    named = {value: symptom for symptom, value in SYMPTOMS.items()}
    kind = kind_of(metric)
    return named.get(metric) or ("time" if kind.timing else "memory" if kind is MEMORY_KIND else "output")


def symptoms_of(metric: str) -> list[str]:
    """A loss is followed through torch's training steps. In a program without torch it is output."""
    return ["training", "output"] if kind_of(metric).learned else [symptom_of(metric)]


@dataclass(frozen=True)
class Rise:
    measured: str
    baseline: list[float]
    candidate: list[float]
    smallest: float = 0

    @property
    def ratio(self) -> float:
        return median(self.candidate) / max(median(self.baseline), 1e-12)

    @property
    def is_suspected(self) -> bool:
        gain = median(self.candidate) - median(self.baseline)
        return self.ratio > 1.1 and gain >= self.smallest

    @property
    def is_clear(self) -> bool:
        """The sides lie far apart, or Mann and Whitney's test passes 1% in its normal approximation."""
        pairs, trials = len(self.baseline) * len(self.candidate), len(self.baseline) + len(self.candidate)
        higher = sum(after > before for before in self.baseline for after in self.candidate)
        is_ranked = higher - pairs / 2 > 2.33 * math.sqrt(pairs * (trials + 1) / 12)
        apart = 1.1 if "memory" in self.measured else 2  # Memory hardly varies.
        return self.is_suspected and (is_ranked or min(self.candidate) > apart * max(self.baseline))


class Screen:
    def __init__(self, claim: PlannedClaim, program: Program) -> None:
        self.claim, self._program = claim, program
        self.baseline: list[Trial] = []
        self.candidate: list[Trial] = []

    def add(self, baseline: Trial, candidate: Trial) -> None:
        number = {"round": len(self.baseline)}
        self.baseline.append(baseline.model_copy(update=number))
        self.candidate.append(candidate.model_copy(update=number))

    def shows(self, symptom: str) -> bool:
        if symptom == "training":
            metric = self.claim.metric
            return any(
                b.ran_on.torch
                and (b.metrics.get(metric), b.curves.get(metric)) != (c.metrics.get(metric), c.curves.get(metric))
                for b, c in self._finished()
            )
        if symptom in ("time", "memory"):
            return bool((rise := self.rise(symptom)) and rise.is_clear)
        return bool({"failure": self.failure, "output": self.differing, "warning": self.warnings}[symptom]())

    def failure(self) -> Failure | None:
        known = [trial.failure for trial in self.baseline if trial.failure]
        failures = [t.failure for t in self.candidate if t.failure and is_the_bug(t, self.claim.fails_with)]
        is_alone = self.claim.baseline == self.claim.candidate  # A report that names no good version.
        return next((one for one in failures if is_alone or not any(same_failure(one, old) for old in known)), None)

    def _finished(self) -> list[tuple[Trial, Trial]]:
        return [(b, c) for b, c in zip(self.baseline, self.candidate, strict=True) if not b.failure and not c.failure]

    def _results(
        self, rounds: Sequence[tuple[Trial, Trial]], known: Sequence[tuple[Trial, Trial]] = ()
    ) -> list[Difference]:
        some, ends = ([([before], [after]) for before, after in pairs] for pairs in (rounds, known))
        tolerance = Tolerance(self.claim.rtol, self.claim.atol)
        found = find_differences(some, tolerance, seeded=False, known=ends).meaning("result")
        return [one for one in found if len(one.rounds) == len(rounds) and (one.is_steady or one.is_shown)]

    def differing(self) -> bool:
        """Whether a result is steady on each side, and differs between them."""
        return len(self._finished()) > 1 and bool(self._results(self._finished()))

    def differ(self, baseline: Trial, candidate: Trial) -> bool:
        return bool(self._results([(baseline, candidate)]))

    def distance(self, baseline: Trial, candidate: Trial) -> float:
        """How far apart two trials are in the results that differ: up to 1 for each."""
        if candidate.failure or baseline.failure:
            return 0.0 if candidate.failure == baseline.failure else math.inf
        total = 0.0
        for one in self._results([(baseline, candidate)], self._finished()):
            readings = (one.item.readings[trial] for trial in (one.baseline, one.candidate))
            a, b = (reading.value if isinstance(reading, Number) else math.nan for reading in readings)
            total += min(1.0, abs(a - b) / max(abs(a), abs(b))) if math.isfinite(a - b) and a != b else 1.0
        return total

    def warnings(self) -> list[Warned]:
        comparator = comparator_of(self.claim.model_copy(update={"metric": WARNINGS}))
        evidence = Evidence([*self.baseline, *self.candidate])
        found = comparator.details(evidence, self.claim.baseline, self.claim.candidate).get("warnings")
        return [Warned.model_validate(one) for one in found] if isinstance(found, list) else []

    def prints_timing(self) -> bool:
        rise = self.rise("time")
        return rise is not None and not rise.measured.startswith(("wall clock", "wall_seconds"))

    def rise(self, symptom: str) -> Rise | None:
        """The measure of time or of memory that rose most."""
        pairs = self._finished()
        claim = self.claim.model_copy(update={"metric": TIME if symptom == "time" else MEMORY})
        evidence = Evidence(trial for pair in pairs for trial in pair)
        parts = comparator_of(claim).parts(evidence, claim.baseline, claim.candidate, self._program) if pairs else []
        rises = [
            _rise(part.measured or claim.metric, [[part.value(t) for t in p] for p in pairs], part.smallest)
            for part in parts
        ]
        if self.claim.metric not in SYMPTOMS.values() and symptom_of(self.claim.metric) == symptom:
            step = -1 if kind_of(self.claim.metric).better == "higher" else 1
            own = [[trial.metrics.get(self.claim.metric) for trial in pair[::step]] for pair in pairs]
            rises.append(_rise(self.claim.metric, own))
        return max(filter(None, rises), key=lambda rise: (rise.is_clear, rise.is_suspected, rise.ratio), default=None)


def _rise(measured: str, pairs: Sequence[Sequence[object]], smallest: float = 0) -> Rise | None:
    whole = [(b, c) for b, c in pairs if isinstance(b, int | float) and isinstance(c, int | float)]
    return Rise(measured, [b for b, _ in whole], [c for _, c in whole], smallest) if whole else None
