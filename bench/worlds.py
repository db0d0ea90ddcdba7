"""Made-up programs for the simulations: kinds of noise, faults, and histories of a library."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from repro.model.base import digest
from repro.model.matrix import Cell
from repro.model.observed import Printed
from repro.model.run import Failure

World = Callable[[Cell, int], float | str | Failure | Printed]
"""What a trial of this cell in this round gives."""
Noise = Callable[[int], float]
"""The factor on the next trial, which is in this round. It does not know the side."""
IN_A_LANE = "in a lane"
"""A key of the cell, where its trial has a neighbour."""
CRASH = Failure(kind="signal", type="SIGABRT")


def noisy(rng: random.Random, level: float) -> float:
    """5% noise, and in one trial of ten a spike of two to three times."""
    return level * rng.lognormvariate(0, 0.05) * (rng.uniform(2, 3) if rng.random() < 0.1 else 1)


def _two_modes(rng: random.Random) -> Noise:
    """One process in three is 1.5 times slower."""
    return lambda number: rng.lognormvariate(0, 0.01) * (1.5 if rng.random() < 1 / 3 else 1)


def _heavy_tail(rng: random.Random) -> Noise:
    """Pareto's, with no finite variance."""
    return lambda number: 0.9 + 0.1 * rng.paretovariate(1.2)


def _drift(rng: random.Random) -> Noise:
    """The machine gets 2% slower with each trial, and wanders by 5%."""
    levels = itertools.accumulate(rng.gauss(0.02, 0.05) for _ in itertools.count())
    return lambda number: math.exp(next(levels)) * rng.lognormvariate(0, 0.02)


def _shared_cache(rng: random.Random) -> Noise:
    """Whichever trial is first in its round takes 1.5 times as long."""
    filled = set()

    def factor(number: int) -> float:
        first = number not in filled
        filled.add(number)
        return (1.5 if first else 1) * rng.lognormvariate(0, 0.01)

    return factor


NOISES: dict[str, Callable[[random.Random], Noise]] = {
    "spikes": lambda rng: lambda number: noisy(rng, 1),
    "two modes": _two_modes,
    "heavy tail": _heavy_tail,
    "drift": _drift,
    "shared cache": _shared_cache,
    "30% noise": lambda rng: lambda number: rng.lognormvariate(0, 0.3),
}


def bad_seeds(rng: random.Random) -> World:
    """On the candidate, one seed in five is ten times worse."""
    return lambda cell, number: rng.gauss(1, 0.01) * (10 if cell["side"] and rng.random() < 0.2 else 1)


def neighbours(rng: random.Random, alone: float, in_a_lane: float, noise: float) -> World:
    """The candidate's ratio is another beside a neighbour, with which it shares the processor's cache."""

    def world(cell: Cell, number: int) -> float:
        ratio = in_a_lane if IN_A_LANE in cell else alone
        return (ratio if cell["side"] else 1) * rng.lognormvariate(0, noise)

    return world


def crashes(rng: random.Random, rate: float) -> World:
    return lambda cell, number: CRASH if cell["side"] and rng.random() < rate else 1.0


@dataclass(frozen=True)
class History:
    world: World
    steps: set[int]
    """The versions that brought a regression."""
    terms: dict[str, Any]


def _version(cell: Cell) -> int:
    return int(str(cell["environment"]))


def _timings(rng: random.Random, sizes: Sequence[float], drift: float = 1) -> History:
    """Steps of these sizes at random places. From the first version to the last it also drifts by `drift` times."""
    steps = dict(zip(rng.sample(range(1, 64), len(sizes)), sizes, strict=True))
    levels = [drift ** (n / 63) * math.prod(size for at, size in steps.items() if at <= n) for n in range(64)]
    return History(lambda cell, number: noisy(rng, levels[_version(cell)]), set(steps), {"metric": "seconds"})


def _failure(rng: random.Random, rate: float) -> History:
    step = rng.randrange(1, 64)

    def world(cell: Cell, number: int) -> float | Failure:
        return CRASH if _version(cell) >= step and rng.random() < rate else 1.0

    return History(world, {step}, {"metric": "failed", "margin": 0.25})


def _failure_on_the_margin(rng: random.Random) -> History:
    """The worst case for a sure failure's test: of two neighbours that are a margin apart, one fails in every round."""
    step, draws = rng.randrange(2, 62), defaultdict[int, float](rng.random)

    def world(cell: Cell, number: int) -> float | Failure:
        fails = {step - 1: draws[number] < 0.375, step: draws[number] >= 0.375}
        return CRASH if fails.get(_version(cell), _version(cell) > step) else 1.0

    return History(world, {step - 1, step + 1}, {"metric": "failed", "margin": 0.25})


def _output(rng: random.Random) -> History:
    """One line changes with the version, beside one that changes with every trial."""
    step = rng.randrange(1, 64)

    def world(cell: Cell, number: int) -> Printed:
        text = f"took {rng.random():.3f} s\ntotal {42 if _version(cell) < step else 41}\n"
        return Printed(text=text, sha256=digest(text))

    return History(world, {step}, {"metric": "output"})


def _rounding(rng: random.Random) -> History:
    step = rng.randrange(1, 64)
    levels = [0.5 if n >= step else rng.choice([0, 6e-8, 1.2e-7, 2.4e-7, 4.8e-7]) for n in range(64)]
    return History(lambda cell, number: levels[_version(cell)], {step}, {"metric": "error"})


HISTORIES: dict[str, Callable[[random.Random], History]] = {
    "sure failure": lambda rng: _failure(rng, 1),
    "failure in nine trials of ten": lambda rng: _failure(rng, 0.9),
    "failure that rises by the margin": _failure_on_the_margin,
    "steady output": _output,
    "failure in half the trials": lambda rng: _failure(rng, 0.5),
    "one step": lambda rng: _timings(rng, [1.5]),
    "two steps": lambda rng: _timings(rng, [1.3, 1.5]),
    "a step in a drift": lambda rng: _timings(rng, [1.5], drift=1.3),
    "drift alone": lambda rng: _timings(rng, [], drift=1.5),
    "rounding": _rounding,
}
