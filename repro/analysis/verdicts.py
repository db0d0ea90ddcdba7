"""The verdict on one pair of cells, or on one cell alone, from their rounds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from repro.analysis import wording
from repro.analysis.comparisons import Comparator, Rounds
from repro.analysis.observations import NoValue, Observation, Pair, commonest, whole_pairs
from repro.analysis.statistics.effects import Effect, fewest_rounds, scale_of
from repro.analysis.statistics.intervals import ERROR_RATE, Sampling, centre, rate_above
from repro.analysis.statistics.sequential import rate_difference_above
from repro.model.matrix import Verdict
from repro.model.plan import PlannedClaim
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison, Reading
from repro.model.run import Trial

ROUNDS_TO_GIVE_UP = 3
"""A cell that gives no number in this many rounds from the first cannot run."""
NO_VALUE_MARGIN = 0.1
"""How much more often than the baseline a candidate must give NaN, or time out, to be worse for that alone."""
HANGS = 2
"""One trial that runs out of time may have met a busy machine."""
SIDES = ("baseline", "candidate")


@dataclass(frozen=True)
class Decision:
    comparison: Comparison
    final: bool
    """False while more rounds are wanted."""
    unable: tuple[str, ...] = ()
    """The sides that give no number."""

    @property
    def verdict(self) -> Verdict | None:
        return self.comparison.verdict if self.final else None


def without_figures(claim: PlannedClaim, verdict: Verdict, because: Reason, rounds: int = 0) -> Comparison:
    scale = scale_of(claim, claim.margin.amount, ratio=claim.margin.relative)
    return Comparison(verdict=verdict, rounds=rounds, **wording.stated(because), **scale)


def judge_rounds(comparator: Comparator, rounds: Rounds, sampling: Sampling) -> Decision:
    count = len(rounds.pairs)
    if unable := _unable(comparator, rounds.pairs):
        return unable
    if not count:
        return Decision(without_figures(comparator.claim, "not_run", reason("not_tried")), False)
    if worse := _worse_without_value(comparator, rounds.pairs[: sampling.budget], sampling):
        return Decision(worse, True)
    look = None
    for size in comparator.looks(sampling, count):
        look = _Look(comparator, rounds, size, sampling)
        if decision := look.decision():
            return decision
    if look is None or len(look.pairs) != count:
        look = _Look(comparator, rounds, count, sampling)
    return Decision(look.stated("inconclusive", reason("stopped", rounds=count, budget=sampling.budget)), False)


@dataclass(frozen=True)
class Watch:
    """What to look for in the trials of one cell."""

    shows: Callable[[Trial], Observation]
    """1 if the trial shows it, and 0 if not."""
    intermittent: bool = False
    """It is known to be rare, so trials without it clear nothing."""
    imports: Sequence[int] = ()
    """Lines of the script at which a trial is slow, not stuck. On a busy machine, torch's import may outlast one."""


def judge_alone(claim: PlannedClaim, trials: Sequence[Trial], watch: Watch, budget: int, timeout: float) -> Decision:
    """Whether it happens at all, in the first `budget` trials. It takes only one to show that it does."""
    trials = trials[:budget]
    seen = list(map(watch.shows, trials))
    count, gaps = seen.count(1.0), [one for one in seen if isinstance(one, NoValue)]
    data = {"count": count, "rounds": len(seen)}

    def decided(verdict: Verdict, because: Reason, final: bool = True) -> Decision:
        found = without_figures(claim, verdict, because, len(seen))
        if verdict in ("reproduced", "not_reproduced"):
            found = found.model_copy(update=wording.stated(None) | wording.noted([because]))
        return Decision(found, final)

    failures = (trial.failure for trial, one in zip(trials, seen, strict=True) if one == 1 and trial.failure)
    hung = [failure for failure in failures if failure.kind == "timeout"]
    if hung and count >= HANGS:
        lines = {next((frame.line for frame in reversed(failure.frames) if frame.own), None) for failure in hung}
        is_stuck = len(lines) == 1 and lines.isdisjoint(watch.imports)
        code = "seen_alone" if lines == {None} else "hangs_alone" if is_stuck else "slow_or_hung"
        return decided("reproduced" if is_stuck else "inconclusive", reason(code, seconds=timeout, **data))
    if count and not hung:
        return decided("reproduced", reason("seen_alone", **data))
    if gaps and len(gaps) == len(seen) >= min(ROUNDS_TO_GIVE_UP, budget):
        gap = commonest(gaps)
        if gap.problem == "stated":
            return decided("inconclusive", reason(str(gap.data["code"]), **data))
        return decided("not_run", gap.reason("never_a_value", side="candidate", rounds=len(seen)))
    if len(seen) >= budget:
        if count or gaps or watch.intermittent:
            bound = rate_above(count, len(seen), ERROR_RATE)
            return decided("inconclusive", reason("too_rare", percent=100 * bound, **data))
        return decided("not_reproduced", reason("never_seen", **data))
    stopped = reason("stopped", rounds=len(seen), budget=budget)
    return decided("inconclusive", stopped, False) if seen else decided("not_run", reason("not_tried"), False)


def _unable(comparator: Comparator, pairs: Sequence[Pair]) -> Decision | None:
    first = pairs[:ROUNDS_TO_GIVE_UP]
    if any(map(comparator.counts_as_worse, first)):
        return None
    unable: dict[str, NoValue] = {}
    for index, side in enumerate(SIDES):
        gaps = [gap for pair in first if isinstance(gap := pair[index], NoValue)]
        if gaps and (len(gaps) == ROUNDS_TO_GIVE_UP or (gaps[0] is first[0][index] and gaps[0].problem == "skipped")):
            unable[side] = commonest(gaps)
    if not unable:
        return None
    side, gap = next(iter(unable.items()))
    if len(unable) == 2 and len({gap.key for gap in unable.values()}) == 1:
        side = "both"
    because = gap.reason("never_a_value", side=side, rounds=len(first))
    if gap.problem == "skipped":
        because = gap.reason("side_skipped", side=side)
    verdict: Verdict = "inconclusive" if gap.problem == "non_finite" else "not_run"
    return Decision(without_figures(comparator.claim, verdict, because, len(first)), True, tuple(unable))


def _worse_without_value(comparator: Comparator, pairs: Sequence[Pair], sampling: Sampling) -> Comparison | None:
    """A candidate that alone gives NaN, or alone times out, has no figure to compare, and is worse all the same."""
    gaps = [pair[1] for pair in pairs if isinstance(pair[1], NoValue) and comparator.counts_as_worse(pair)]
    if not gaps:
        return None
    lost = sum(isinstance(b, NoValue) and not isinstance(c, NoValue) for b, c in pairs)
    every_round = len(gaps) == sampling.budget
    if not every_round and rate_difference_above(len(gaps), lost, len(pairs), sampling.share) <= NO_VALUE_MARGIN:
        return None
    claim, gap = comparator.claim, commonest(gaps)
    figures = scale_of(claim, claim.margin.amount, ratio=claim.margin.relative)
    remark = gap.reason("only_candidate", count=len(gaps), rounds=len(pairs))
    if gap.problem == "timeout":
        times: list[Any] = [one.remedy_data for one in gaps if one.problem == "timeout"]
        took, limit = median(time["baseline"] for time in times), min(time["limit"] for time in times)
        remark = reason("only_candidate_times_out", count=len(times), rounds=len(pairs), baseline=took, limit=limit)
    return Comparison(
        verdict="reproduced",
        baseline=centre([b for b, _ in pairs if not isinstance(b, NoValue)], 0.2),
        rounds=len(pairs),
        **wording.noted([remark]),
        **figures,
    )


class _Look:
    """One attempt at a decision, on the first `size` rounds."""

    def __init__(self, comparator: Comparator, rounds: Rounds, size: int, sampling: Sampling) -> None:
        self.comparator, self.rounds, self.sampling = comparator, rounds, sampling
        self.pairs = pairs = rounds.pairs[:size]
        whole = whole_pairs(pairs)
        self.gaps = {side: [g for p in pairs if isinstance(g := p[i], NoValue)] for i, side in enumerate(SIDES)}
        self.failures = sum(comparator.as_failure(candidate) is not None for _, candidate in pairs)
        self.effect = comparator.effect(whole, sampling, size) if whole else None
        # A round that only the baseline lost counts as fully against the claim.
        lost = sum(isinstance(b, NoValue) and not isinstance(c, NoValue) for b, c in pairs)
        self.cautious = comparator.effect(whole, sampling, size, lost) if whole and lost else self.effect

    def decision(self) -> Decision | None:
        effect, cautious, size, budget = self.effect, self.cautious, len(self.pairs), self.sampling.budget
        if effect and cautious and not effect.degenerate:
            if min(effect.estimate.low, cautious.estimate.low) > effect.limit:
                return Decision(self.stated("reproduced"), True)
            enough = size >= min(self.comparator.rounds_to_clear(self.sampling), budget)
            # More rounds may yet show that the candidate is worse for giving no value.
            may_be_worse = size < budget and any(map(self.comparator.counts_as_worse, self.pairs))
            within = effect.estimate.high <= effect.limit and (effect.untrimmed <= effect.limit or self.failures)
            if within and enough and not may_be_worse:
                return Decision(self._within_margin(), True)
        if effect and (because := self.comparator.hopeless(effect, size)):
            return Decision(self.stated("inconclusive", because), True, SIDES[:1])
        return Decision(self.stated("inconclusive", self._undecided()), True) if size >= budget else None

    def stated(self, verdict: Verdict, because: Reason | None = None) -> Comparison:
        claim, effect, size = self.comparator.claim, self.effect, len(self.pairs)
        figures = effect.shown(claim) if effect else scale_of(claim, claim.margin.amount, ratio=claim.margin.relative)
        told = because.data.get("side") if because else None
        remarks = [self._gaps_of(side, "sometimes_no_value") for side in SIDES if self.gaps[side] and side != told]
        return Comparison(
            verdict=verdict,
            rounds=size,
            baseline_rounds=ran if (ran := self.rounds.of_baseline) and ran < size else None,
            reading=_reading(effect) if effect and verdict == "not_reproduced" else None,
            failure_rate_bound=rate_above(self.failures, size, ERROR_RATE),
            **wording.stated(because),
            **wording.noted([*remarks, *(effect.remarks if effect else ()), *self.rounds.remarks]),
            **figures,
        )

    def _within_margin(self) -> Comparison:
        """A failure on the candidate's side rules out `not_reproduced`, even one seen in another claim's rounds."""
        seen = [*(candidate for _, candidate in self.rounds.pairs), *self.rounds.unpaired]
        failures = [failure for one in seen if (failure := self.comparator.as_failure(one))]
        if not failures:
            return self.stated("not_reproduced")
        named = [one for one in seen if isinstance(one, NoValue)] or failures
        because = commonest(named).reason("within_margin_but_failed", side=SIDES[1], count=len(named), rounds=len(seen))
        bound = rate_above(len(failures), len(seen), ERROR_RATE)
        return self.stated("inconclusive", because).model_copy(update={"failure_rate_bound": bound})

    def _gaps_of(self, side: str, code: str) -> Reason:
        return commonest(self.gaps[side]).reason(code, side=side, count=len(self.gaps[side]), rounds=len(self.pairs))

    def _undecided(self) -> Reason:
        effect, size = self.effect, len(self.pairs)
        if effect is None:
            return self._gaps_of(max(SIDES, key=lambda side: len(self.gaps[side])), "sometimes_no_value")
        if effect.estimate.low > effect.limit and self.gaps["baseline"]:
            return self._gaps_of("baseline", "too_many_lost_rounds")
        if effect.estimate.high <= effect.limit < effect.untrimmed:
            count = sum(difference > effect.limit for difference in self.comparator.differences(self.pairs))
            return reason("few_rounds_much_worse", count=count, rounds=size)
        if because := self.comparator.too_few_rounds(effect, size, self.sampling):
            return because
        half = (effect.estimate.high - effect.estimate.low) / 2
        if math.isinf(half):
            return reason("too_few_rounds", rounds=size, needed=2 * max(size, fewest_rounds(self.sampling)))
        distance = abs(effect.estimate.centre - effect.limit)
        needed = size * (1.5 * half / distance) ** 2 if distance else math.inf
        if not needed < 10_000:
            return reason("near_margin", rounds=size)
        return reason("needs_more_rounds", rounds=size, needed=max(2 * size, math.ceil(needed / 10) * 10))


def _reading(effect: Effect) -> Reading:
    low, high = effect.estimate.low, effect.estimate.high
    if high < 0 and low < -effect.limit:
        return "better"
    if low >= -effect.limit:
        return "worse, within the margin" if low > 0 else "the same"
    return "no worse than the margin"
