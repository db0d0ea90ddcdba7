"""The GPUs that trials get, and what a trial's use of them calls for."""

from dataclasses import dataclass

from repro.backends.machine import other_processes
from repro.model.machine import Gpu
from repro.model.matrix import DEVICE
from repro.model.run import Trial

CLOCKS_WAIT = "The script read its clock while the GPU still had work, so its clocks were made to wait for the GPU."


@dataclass(frozen=True)
class Cards:
    """The GPUs that one environment's trials get."""

    gpus: list[Gpu]
    needed: bool


class GpuRemarks:
    def __init__(self) -> None:
        self._was_shared = False

    def on(self, trial: Trial, cards: Cards) -> list[str]:
        if not trial.ran_on.gpus:
            unused = cards.needed and trial.ran_on.torch and not trial.failure and trial.skipped is None
            unused = unused and trial.cell.get(DEVICE) != "cpu"
            return ["The claim asks for a GPU, but this trial did not use one."] if unused else []
        before, self._was_shared = self._was_shared, other_processes(cards.gpus) > 0
        shared = ["Another process was on the GPU, so timings and free memory may be off."]
        return (shared if before or self._was_shared else []) + ([CLOCKS_WAIT] if trial.gpu_wait_seconds else [])
