"""What the follower of a training run sends back. guest/python-path/_repro/explain/steps.py says what it records."""

from typing import Literal

from pydantic import BaseModel

from repro.model.traces import Sketch

Kind = Literal["weights", "batch", "input", "output", "loss", "gradient", "clipped", "update"]


class Valued(BaseModel):
    own: tuple[str, int] | None = None
    """The innermost file and line among the scenario's files."""
    library: tuple[str, int] | None = None
    module: str | None = None
    values: list[Sketch]
    sources: list[int] = []
    """The calls that gave its tensors, by their places in the event's `calls`."""


class TorchCall(Valued):
    name: str
    arguments: list[str] = []
    given: list[Sketch] = []
    """Its tensors that no recorded call gave."""


class StepEvent(Valued):
    step: int
    """How many updates came before it."""
    kind: Kind
    name: str
    number: int
    index: int
    """Its place among the events that are always recorded."""
    fine: bool = False
    """It is recorded only in the range that is looked into."""
    random: list[int] = []
    """Stands for the state of the generators of torch, Python and numpy."""
    sees_calls: bool = True
    """Before torch 1.13, calls can be neither recorded nor given the same random numbers."""
    calls: list[TorchCall] = []
    call: str | None = None
    settings: dict[str, str] = {}

    @property
    def key(self) -> tuple[int, str, str, int]:
        return self.step, self.kind, self.name, self.number


Followed = dict[str, list[StepEvent]]
"""By process: `main`, or `rank-N`."""
