"""The GPUs that trials get, and what a trial's use of them calls for."""

from dataclasses import dataclass

from repro.backends.machine import other_processes
from repro.execution.outcome import Outcome
from repro.execution.usage import WALL_SECONDS
from repro.model.machine import Gpu
from repro.model.metrics import DURATION, kind_of
from repro.model.plan import PlannedScenario
from repro.model.run import Trial

CLOCKS_WAIT = "The script stopped its clock while the GPU still had work, so its clocks are made to wait for the GPU."
_LEAST_WAIT_SECONDS = 0.02


@dataclass(frozen=True)
class Cards:
    """The GPUs that one environment's trials get."""

    gpus: list[Gpu]
    needed: bool


def clock_missed_work(scenario: PlannedScenario, outcome: Outcome) -> bool:
    """Whether a claim rests on the script's own clock, and the script left work on the GPU that it never waited for."""
    metrics, waited = outcome.fields["metrics"], outcome.fields["gpu_wait_seconds"]
    if waited < _LEAST_WAIT_SECONDS or outcome.fields["failure"]:
        return False
    for metric in {claim.metric for claim in scenario.all_claims} - {WALL_SECONDS}:
        value = metrics.get(metric)
        in_seconds = kind_of(metric) is DURATION and metric.endswith("seconds") and isinstance(value, float)
        if (
            kind_of(metric).timing
            and (value is not None or metric == "time")
            and (not in_seconds or waited > value / 10)
        ):
            return True
    return False


class GpuRemarks:
    def __init__(self) -> None:
        self._was_shared = False

    def on(self, trial: Trial, cards: Cards) -> list[str]:
        if not trial.ran_on.gpus:
            unused = cards.needed and trial.ran_on.torch and not trial.failure and trial.skipped is None
            return ["The claim asks for a GPU, but this trial did not use one."] if unused else []
        before, self._was_shared = self._was_shared, other_processes(cards.gpus) > 0
        shared = ["Another process was on the GPU, so timings and free memory may be off."]
        return (shared if before or self._was_shared else []) + ([CLOCKS_WAIT] if trial.clocks_wait else [])
