"""How many trials run at once: as many as the scenario states, or as the first ones show there is room for."""

from collections.abc import Collection, Sequence
from typing import Any

from repro.analysis.requirements import cap_holds_card
from repro.backends.machine import free_memory
from repro.execution.outcome import PEAK_GPU, TOTAL_RSS, Outcome, seconds_of_cores
from repro.model.machine import Gpu, Machine
from repro.model.metrics import kind_of
from repro.model.plan import PlannedScenario

MEMORY_PER_WORKER = 2 * 2**30
"""About four times what an idle torch takes, so that waiting workers leave most of the memory to trials."""
CONTEXT_BYTES = 2**30
"""What CUDA takes for each process, beside what `limits.gpu_memory` counts."""
MOST_UNASKED = 8
_SPARE_CORE = 0.25
"""A trial with one busy thread may use this much of a second core, and still counts as using one."""
_WORTH_AN_IMPORT = 0.5
"""Trials of fewer seconds are over before a further worker has imported."""


def fills_memory(scenario: PlannedScenario) -> bool:
    claims = scenario.claims
    return any(one.largest or (one.fails_with and one.fails_with.kind == "out_of_memory") for one in claims)


def trials_at_once(
    scenario: PlannedScenario, machine: Machine, gpus: Sequence[Gpu], torches: Sequence[str | None], most: int = 0
) -> int:
    """No more than there are cores, nor than the scenario's limits fit into the machine and the cards."""
    limits, bounds = scenario.limits, [most or scenario.parallel, machine.cores]
    if limits.memory and machine.memory:
        bounds.append(machine.memory // limits.memory)
    if limits.gpu_memory and gpus:
        if any(map(cap_holds_card, torches)):
            return 1
        bounds += [gpu.memory // (limits.gpu_memory + CONTEXT_BYTES) for gpu in gpus if gpu.memory]
    return max(1, min(bounds))


class Appetite:
    """The most that any trial of a scenario has taken so far."""

    def __init__(self, scenario: PlannedScenario) -> None:
        timings = [claim for claim in scenario.all_claims if kind_of(claim.metric).timing]
        self._is_timed = any(not claim.only_benchmarks for claim in timings)
        self._must_be_alone = fills_memory(scenario)
        self._times_benchmarks, self._imports = bool(timings), bool(scenario.program.preload)
        self._seen: set[str] = set()
        self._cores, self._memory, self._gpu_memory, self._seconds = 1.0, 1.0, 0.0, 0.0

    def add(self, environment: str, reply: dict[str, Any], outcome: Outcome) -> None:
        lived, metrics, suite = reply["ended"] - reply["began"], outcome.fields["metrics"], outcome.fields["suite"]
        total, on_gpu = (
            one if isinstance(one := metrics.get(key), int | float) else 0 for key in (TOTAL_RSS, PEAK_GPU)
        )
        self._cores = max(self._cores, seconds_of_cores(reply) / lived - _SPARE_CORE)
        self._memory, self._gpu_memory = max(self._memory, total), max(self._gpu_memory, on_gpu)
        self._seconds = max(self._seconds, lived)
        self._is_timed |= bool(self._times_benchmarks and suite and (suite.seconds or suite.untimed))
        self._must_be_alone |= bool(reply["stopped_for"])
        self._seen.add(environment)

    def room(self, environments: Collection[str], machine: Machine, gpus: Sequence[Gpu], *, measured: bool) -> int:
        """For trials that cannot meet in a file or a port. They take at most half of the memory that is free."""
        if self._must_be_alone or (measured and self._is_timed) or not self._seen.issuperset(environments):
            return 1
        bounds = [MOST_UNASKED, machine.cores / self._cores, free_memory() / 2 / self._memory]
        bounds += [gpu.memory / 2 / (self._gpu_memory + CONTEXT_BYTES) for gpu in gpus if gpu.memory]
        return max(1, int(min(bounds)))

    @property
    def is_worth_an_import(self) -> bool:
        return self._seconds >= _WORTH_AN_IMPORT or not self._imports
