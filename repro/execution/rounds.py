"""The round loop: ask the analysis which cells are still needed, run a round of them, and ask again."""

import random
import time
from collections import defaultdict
from contextlib import nullcontext
from statistics import fmean

from repro.analysis.comparisons import Comparator, comparator_of
from repro.analysis.investigations import Investigation, investigation_of
from repro.analysis.observations import Evidence
from repro.execution.runner import TrialRunner
from repro.model.matrix import Cell
from repro.model.plan import PlannedClaim, PlannedScenario, cell_id, environment_of
from repro.model.reach import TRACE
from repro.model.run import Run
from repro.progress import SILENT, Progress

Wanted = list[tuple[PlannedClaim, Cell]]
Open = list[tuple[Comparator, Cell]]

MOST_ROUNDS_A_WORKER = 10
START_WORTH_REPEATS = 4
"""Three pairs a round save a third of the rounds. That pays where the workers' start costs this many passes."""
SLOW_START_SECONDS = 0.5
ROUNDS_TO_SHOW_ORDER = 6
ROUNDS_ALONE = 2
"""A timing has this many rounds before any runs in a lane. Those show what it is without a neighbour."""
MOST_LANES = 4


def run_rounds(run: Run, scenario: PlannedScenario, runner: TrialRunner, progress: Progress = SILENT) -> None:
    """Until the analysis wants nothing more. The runner adds to `run`'s locks and obstacles as it finds them."""
    evidence = Evidence(trial for trial in run.trials if (trial.scenario, trial.part) == (scenario.name, scenario.part))
    investigation = investigation_of(scenario)
    rounds = _Rounds(investigation, run.plan.seed, evidence, runner, progress)
    served = 0
    with progress.task(
        f"Running {scenario.name} (at most {scenario.rounds} rounds a comparison)", unit="rounds"
    ) as advance:
        try:
            while wanted := investigation.wanted(evidence, run.obstacles, run.locks):
                wanted, later = _next_turn(wanted, scenario) if investigation.takes_turns else (wanted, [])
                needed = [(comparator_of(claim, scenario.method), cell) for claim, cell in wanted]
                shares = investigation.keeps_workers(evidence) or all(_shares_workers(one) for one, _ in needed)
                # Nothing is measured in a traced trial, so the last round's workers will do.
                only_traces = all(TRACE in cell for _, cell in needed)
                if served and not ((shares and served < MOST_ROUNDS_A_WORKER) or only_traces):
                    runner.end_round()
                    served = 0
                environments = list(dict.fromkeys(environment_of(cell) for _, cell in needed))
                if not runner.prepare(environments):
                    served += 1
                    tests = {claim.test for claim, _ in wanted}
                    runner.choose_tests(None if None in tests else sorted(filter(None, tests)))
                    with runner.turning_to(environments, later) if investigation.takes_turns else nullcontext():
                        rounds.run_next(needed, environments, shares_workers=shares)
                    if any(TRACE in cell for _, cell in needed):  # Reading a trace has loaded more into the workers.
                        served = MOST_ROUNDS_A_WORKER
                    advance(1)
        finally:
            runner.end_round()


def _next_turn(wanted: Wanted, scenario: PlannedScenario) -> tuple[Wanted, list[str]]:
    """The cells of the first few environments, and the environments whose turn is next.

    A round runs the same tests in all its cells, so cells that want only some tests do not go with those that want all.
    """
    size, chooses = 2 * scenario.parallel, any(claim.test for claim, _ in wanted)
    names = list(dict.fromkeys(environment_of(cell) for _, cell in wanted))
    alike = [(claim, cell) for claim, cell in wanted if bool(claim.test) == chooses]
    now = list(dict.fromkeys(environment_of(cell) for _, cell in alike))[:size]
    later = [name for name in names if name not in now][:size]
    return [(claim, cell) for claim, cell in alike if environment_of(cell) in now], later


def _shares_workers(comparator: Comparator) -> bool:
    """Only where both sides are forked from one worker, and the metric does not depend on it."""
    return not comparator.needs_new_workers and len(comparator.claim.environments) == 1


class _Rounds:
    def __init__(
        self, investigation: Investigation, seed: int, evidence: Evidence, runner: TrialRunner, progress: Progress
    ) -> None:
        self._investigation, self._seed = investigation, seed
        self._evidence, self._runner, self._progress = evidence, runner, progress
        # A resumed run never adds to an earlier round: that round's workers, and perhaps its machine, are gone.
        self._number = evidence.last_round
        self._start_seconds: list[float] = []
        self._seconds: dict[str, float] = {}
        """What each cell of the last round took, when it last ran outside a lane."""
        self._places: dict[int, dict[str, int]] = defaultdict(dict)
        """For each round, the order in which its cells first ran."""

    def run_next(self, needed: Open, environments: list[str], *, shares_workers: bool) -> None:
        self._number += 1
        began = time.monotonic()
        self._runner.start_round(environments)
        self._start_seconds.append(time.monotonic() - began)
        plain = self._plain_timings(needed)
        numbers = range(self._number, self._number + min(MOST_LANES, self._number - 1))
        lanes = [self._next_batch(plain, number) for number in numbers] if plain else [[]]
        self._runner.run_in_lanes(lanes, self._seed + self._number)
        seconds: dict[str, float] = {}
        # A search for the largest value asks for several batches in turn; any other claim for one.
        while cells := self._next_batch(needed, self._number):
            stated = {cell_id(cell) for one, cell in needed if not one.claim.largest}
            ahead = [cell for cell in cells if cell_id(cell) in stated]
            self._runner.run_ahead(ahead, self._seed + self._number, shares_workers=shares_workers)
            seconds |= self._run(cells)
        early = {key: self._seconds[key] for key in map(cell_id, lanes[0]) if key in self._seconds}
        self._seconds = seconds | early
        if again := self._worth_repeating([(one, cell) for one, cell in needed if TRACE not in cell], self._seconds):
            self._run([*reversed(again), *again])

    def _plain_timings(self, needed: Open) -> Open:
        """The claims whose rounds all say the same so far, and that share no cell with any other kind."""
        cells: dict[str, set[str]] = defaultdict(set)
        for one, cell in needed:
            cells[one.claim.id].add(cell_id(cell))
        comparators = {one.claim.id: one for one, _ in needed}
        plain = {name for name, one in comparators.items() if self._is_plain(one, cells[name])}
        left_out = cells.keys() - plain
        while left_out:
            taken = {key for name in left_out for key in cells[name]}
            plain -= (left_out := {name for name in plain if cells[name] & taken})
        return [(one, cell) for one, cell in needed if one.claim.id in plain]

    def _is_plain(self, comparator: Comparator, cells: set[str]) -> bool:
        evidence, sides = self._evidence, (comparator.claim.baseline, comparator.claim.candidate)
        if not comparator.gains_from_repeats or cells != set(map(cell_id, sides)):
            return False
        pairs = [len(before) for _, before, _ in evidence.shared_rounds(*sides)]
        if len(pairs) < ROUNDS_ALONE or pairs[-1] > 1:
            return False
        parts = comparator.parts(evidence, *sides, self._investigation.scenario.program)
        return all(part.is_far_from_margin(part.observe(evidence, *sides).pairs) for part in parts)

    def _next_batch(self, needed: Open, number: int) -> list[Cell]:
        """Claims are shuffled, and each one's cells among themselves: sides that run back to back meet the same load.

        Every second round has the order of the one before it, reversed, so each side goes first equally often.
        """
        by_claim: dict[str, list[Cell]] = defaultdict(list)
        for comparator, cell in needed:
            wanted = comparator.next_trial(self._evidence, cell, number) if TRACE not in cell else None
            if TRACE in cell and cell_id(cell) not in self._places[number]:
                wanted = cell
            if wanted and self._runner.can_run(environment_of(wanted)):
                by_claim[comparator.claim.id].append(wanted)
        block = f"{self._investigation.scenario.name} {self._seed} {(number + 1) // 2}"

        def place(name: str) -> float:
            return random.Random(f"{block} {name}").random()

        groups = [{cell_id(cell): cell for cell in by_claim[claim]} for claim in sorted(by_claim, key=place)]
        cells = list({key: group[key] for group in groups for key in sorted(group, key=place)}.values())
        return cells if number % 2 else cells[::-1]

    def _run(self, cells: list[Cell]) -> dict[str, float]:
        """Returns the seconds that each cell took."""
        seconds, places = {}, self._places[self._number]
        with self._progress.task("  trials", len(cells)) as advance:
            for cell in cells:
                began, key = time.monotonic(), cell_id(cell)
                if trial := self._runner.run_trial(cell, self._number, self._seed + self._number):
                    self._evidence.add(trial)
                    places.setdefault(key, len(places))
                    seconds[key] = time.monotonic() - began
                advance(1)
        return seconds

    def _worth_repeating(self, needed: Open, seconds: dict[str, float]) -> list[Cell]:
        """The cells to run twice more, in the order in which they ran. The middle one of three pairs then counts."""
        timed = [
            (one, cell, key) for one, cell in needed if one.gains_from_repeats and (key := cell_id(cell)) in seconds
        ]
        start, one_pass = fmean(self._start_seconds), sum(seconds[key] for key in {key for _, _, key in timed})
        cheap = self._investigation.repeats_to_save_time and start > max(
            START_WORTH_REPEATS * one_pass, SLOW_START_SECONDS
        )
        comparators = {one.claim.id: one for one, _, _ in timed}
        claims = {name for name, one in comparators.items() if cheap or self._order_matters(one)}
        cells = {key: cell for one, cell, key in timed if one.claim.id in claims}
        return [cells[key] for key in self._places[self._number] if key in cells]

    def _order_matters(self, comparator: Comparator) -> bool:
        """Whether the side that ran first was always the slower, or always the faster: it fills a cache, say."""
        sides, seen = (comparator.claim.baseline, comparator.claim.candidate), []
        baseline, candidate = map(cell_id, sides)
        for number, before, after in self._evidence.shared_rounds(*sides):
            if places := self._places.get(number):
                pair = comparator.value(before[0]), comparator.value(after[0])
                sign = 1 if places[candidate] < places[baseline] else -1
                seen += [sign * difference for difference in comparator.differences([pair])]
                if seen and min(seen) <= 0 <= max(seen):
                    return False
        return len(seen) >= ROUNDS_TO_SHOW_ORDER
