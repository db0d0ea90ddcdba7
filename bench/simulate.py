"""The real round loop and statistics on made-up trials, to count how often they are right."""

import random
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

from bench.worlds import HISTORIES, IN_A_LANE, NOISES, World, bad_seeds, crashes, neighbours
from repro.analysis.results import analyse
from repro.execution.rounds import run_rounds
from repro.model.lock import Lock
from repro.model.matrix import Cell
from repro.model.observed import Printed
from repro.model.plan import METHOD, Bisection, Plan, PlannedClaim, PlannedScenario, Program, Version, cell_id
from repro.model.results import Results
from repro.model.run import Failure, Obstacle, RanOn, Run, Trial
from repro.model.upgrades import Upgrade
from repro.planning.bisecting import BISECTION_ROUNDS
from repro.planning.planner import default_rounds

METRICS = ("value", "seconds", "loss", "error", "accuracy")
"""A trial gives its number under each of these names, since the name decides how a claim is tested."""
_RAN_ON = RanOn(backend="local", pinned=False, cpu="simulated")


def claim_on(baseline: Cell, candidate: Cell, **terms: Any) -> PlannedClaim:
    host: Cell = {"environment": "host"}
    stated = {"name": "claim", "metric": "value", "margin": "10%"} | terms
    return PlannedClaim.model_validate(stated | {"baseline": host | baseline, "candidate": host | candidate})


def bisection_of(versions: list[Version], good: str, bad: str, every: bool = False, **terms: Any) -> Bisection:
    claim = claim_on({"environment": good}, {"environment": bad}, **terms)
    return Bisection(package="torch", versions=versions, good=good, bad=bad, every=every, claim=claim)


def line_of(count: int) -> list[Version]:
    return [Version(label=str(number), environment=str(number)) for number in range(count)]


class SimulatedRunner:
    """A `TrialRunner` that makes its trials up."""

    def __init__(self, world: World) -> None:
        self._world = world
        self.trials: list[Trial] = []
        self._in_lanes: set[str] = set()

    def prepare(self, environments: Collection[str]) -> bool:
        return False

    def turning_to(self, now: Collection[str], later: Collection[str]) -> nullcontext[None]:
        return nullcontext()

    def start_round(self, environments: Collection[str]) -> None:
        pass

    def choose_tests(self, tests: list[str] | None) -> None:
        """Its program is never pytest."""

    def can_run(self, environment: str) -> bool:
        return True

    def run_ahead(self, cells: Sequence[Cell], seed: int, *, shares_workers: bool) -> None:
        pass

    def run_in_lanes(self, rounds: Sequence[Sequence[Cell]], seed: int) -> None:
        self._in_lanes = set(map(cell_id, rounds[0]))

    def run_trial(self, cell: Cell, number: int, seed: int) -> Trial:
        given = self._world(cell | {IN_A_LANE: True} if cell_id(cell) in self._in_lanes else cell, number)
        field = "failure" if isinstance(given, Failure) else "printed" if isinstance(given, Printed) else None
        fields: dict[str, Any] = {field: given} if field else {"metrics": dict.fromkeys(METRICS, given)}
        place = {"scenario": "simulated", "round": number, "seed": seed, "cell": cell, "started": "", "start": "fork"}
        self.trials.append(Trial.model_validate(fields | place | {"ran_on": _RAN_ON}))
        return self.trials[-1]

    def end_round(self) -> None:
        pass


def simulate(
    asked: list[PlannedClaim] | Bisection,
    world: World,
    *,
    rounds: int | None = None,
    obstacles: Iterable[Obstacle] = (),
    locks: dict[str, Lock] | None = None,
    family: int | None = None,
    seed: int = 0,
    method: Literal[1, 2] = METHOD,
    upgrade: Upgrade | None = None,
) -> tuple[Results, Run]:
    claims, bisection = (asked, None) if isinstance(asked, list) else ([], asked)
    family = family or max(1, len(claims))
    scenario = PlannedScenario(
        name="simulated",
        program=Program(),
        claims=claims,
        bisection=bisection,
        upgrade=upgrade,
        family=family,
        rounds=rounds or (BISECTION_ROUNDS if bisection else default_rounds(claims * (family // len(claims)))),
        method=method,
    )
    plan = Plan(run="simulated", created="", tool="", command="", seed=seed, environments={}, scenarios=[scenario])
    run, runner = Run(plan, locks=locks or {}, obstacles=list(obstacles)), SimulatedRunner(world)
    run_rounds(run, scenario, runner)
    run.trials = runner.trials
    return analyse(run), run


def verdicts(
    make_world: Callable[[random.Random], World], repeats: int, family: int = 1, **terms: Any
) -> dict[str, float]:
    """The share of each verdict on one of `family` claims, and the median of the rounds that it took."""
    claim, found = claim_on({"side": 0}, {"side": 1}, **{"metric": "seconds"} | terms), []
    for repeat in range(repeats):
        world = make_world(random.Random(f"verdicts {family} {repeat}"))
        found.append(simulate([claim], world, family=family, seed=1000 * repeat)[0].claims[0])
    counts = Counter[str](result.verdict for result in found)
    rates = {verdict: counts[verdict] / repeats for verdict in ("reproduced", "not_reproduced", "inconclusive")}
    return rates | {"median rounds": statistics.median(result.rounds for result in found)}


def verdict_rates(
    effect: float, repeats: int, family: int = 1, noise: str = "spikes", **terms: Any
) -> dict[str, float]:
    """For a candidate that takes `effect` times as long, with one of `NOISES`."""

    def make_world(rng: random.Random) -> World:
        factor = NOISES[noise](rng)
        return lambda cell, number: (effect if cell["side"] else 1) * factor(number)

    return verdicts(make_world, repeats, family, **terms)


def bisection_rates(repeats: int, history: str = "one step", **terms: Any) -> dict[str, float]:
    """Over 64 versions whose levels are one of `HISTORIES`. `missed` names no wrong step, but not all the true ones."""
    counts, trials, environments = Counter[str](), [], []
    for repeat in range(repeats):
        rng = random.Random(f"bisection {history} {repeat}")
        made = HISTORIES[history](rng)
        plan = bisection_of(line_of(64), "0", "63", **made.terms | terms)
        results, run = simulate(plan, made.world, seed=1000 * repeat)
        assert results.bisection
        steps = {int(step.to) for step in results.bisection.transitions}
        counts["right" if steps == made.steps else "missed" if steps < made.steps else "wrong"] += 1
        trials.append(len(run.trials))
        environments.append(results.bisection.environments)
    return {kind: counts[kind] / repeats for kind in ("right", "missed", "wrong")} | {
        "mean trials": statistics.fmean(trials),
        "median trials": statistics.median(trials),
        "median environments": statistics.median(environments),
    }


def measure(repeats: int = 500) -> dict[str, object]:
    rates: dict[str, object] = {}
    for noise in NOISES:
        rates |= {f"{noise}, {effect}x": verdict_rates(effect, repeats, noise=noise) for effect in (1, 1.1, 1.3)}
        rates[f"{noise}, 1x, one of 25 claims"] = verdict_rates(1, repeats, 25, noise)
    rates["spikes, 1x, a metric of unknown kind"] = verdict_rates(1, repeats, metric="value")
    for average in ("trimmed", "mean"):
        rates[f"one bad seed in five, {average}"] = verdicts(bad_seeds, repeats, metric="loss", average=average)
    for rate in (0.1, 0.3):
        rates[f"crashes in {rate:.0%}"] = verdicts(partial(crashes, rate=rate), repeats, metric="failed", margin=0.1)
    for alone, in_a_lane in ((1, 1.3), (1.3, 1), (1.1, 1.2), (1.1, 1)):
        for spread in (0.01, 0.05):
            world = partial(neighbours, alone=alone, in_a_lane=in_a_lane, noise=spread)
            rates[f"{alone}x, but {in_a_lane}x in a lane, {spread:.0%} noise"] = verdicts(world, repeats)
    return rates | {f"bisection, {history}": bisection_rates(repeats // 5, history) for history in HISTORIES}
