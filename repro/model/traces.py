"""What the recorder sends back from a trial. A program can write anything there, so it is checked like any input."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, JsonValue, StringConstraints

from repro.model.run import Trial

BACKWARD = "|backward"
MAIN = "main"
Key = Annotated[str, StringConstraints(pattern=r"^[^\n|]+:\d{1,9}:[\d/]+(\|.*)?$")]
"""file:line:number|name, with BACKWARD after it for the call's backward pass."""


def line_of(key: str) -> tuple[str, int]:
    file, line, _ = key.partition("|")[0].rsplit(":", 2)
    return file, int(line)


class Sketch(NamedTuple):
    kind: str
    size: float
    projections: list[float]
    first: list[Any] = []

    def distance(self, other: "Sketch") -> float:
        """An estimate of the Euclidean distance between the two values, relative to the larger."""
        if self.kind != other.kind:
            return math.inf
        gap = max((abs(a - b) for a, b in zip(self.projections, other.projections, strict=False)), default=0)
        return gap / max(self.size, other.size, 1e-300) if math.isfinite(gap) else 0.0


class Site(BaseModel):
    id: int
    name: str
    count: int


class Event(BaseModel):
    key: Key
    name: str | None = None
    number: int = 0
    arguments: list[str] = []
    within: Key | None = None
    """For a backward pass, the call that started it."""
    message: str = ""


class Values(BaseModel):
    key: Key
    number: int
    position: int
    arguments: list[str]
    inputs: list[Sketch]
    outputs: list[Sketch]
    given: list[int] = []
    """The numbers of the objects among its arguments whose contents cannot be read."""
    touched: list[int] = []
    """The same for the objects that it returned, and for the one whose method it is."""


class Buckets(BaseModel):
    width: int
    sums: dict[int, tuple[int, float, float]]
    """For each range of calls: the position of its first, a sum of projections, and a sum of sizes."""


class Cost(BaseModel):
    """Seconds or bytes. guest/python-path/_repro/explain/costs.py says what each measures."""

    total: float = 0
    largest: float = 0
    number: int = 0
    arguments: list[str] = []
    timed: float = 0
    first: float = 0
    firsts: int = 0
    again: float | None = None
    """The time of each call made a second time, where that was asked for."""
    compiled: list[int] = []
    alive: float = 0
    top: float = 0
    has_inner: bool = False


class Part(BaseModel):
    """A call or an argument, as far as a script needs it."""

    kind: Literal["call", "array", "literal", "name", "list", "tuple", "dict", "slice", "unknown"]
    text: str = ""
    id: int | None = None
    owner: "Part | None" = None
    items: "list[Part]" = []
    named: "dict[str, Part]" = {}
    training: bool | None = None
    library: Literal["torch", "numpy"] = "torch"
    dtype: str = ""
    shape: list[int] = []
    strides: list[int] | None = None
    device: str = "cpu"
    grad: bool = False
    low: float = 0
    high: float = 0
    odd: str | None = None
    """NaN or an infinity, if it holds one."""
    odd_share: float = 0
    values: list[bool | int | float] | None = None

    def parts(self) -> "list[Part]":
        """Itself and all within it."""
        inner = [*([self.owner] if self.owner else []), *self.items, *self.named.values()]
        return [self, *(part for one in inner for part in one.parts())]


class Settings(BaseModel):
    contexts: list[str] = []
    lines: list[str] = []


class Recipe(BaseModel):
    call: Part
    settings: Settings


class Step(BaseModel):
    """One node of a graph that torch.compile captured."""

    name: str
    uses: list[str] = []
    call: str | None = None
    """As Python source, like `value` and `setup`. None for an input."""
    operator: str | None = None
    setup: str | None = None
    value: str | None = None
    is_tensor: bool = True
    is_output: bool = False


class Trace(BaseModel):
    """One process. Each way of recording fills its own fields."""

    sites: dict[Key, Site] = {}
    order: list[int] = []
    calls: int = 0
    faults: list[str] = []
    raised: list[Event] = []
    warned: list[Event] = []
    current: Event | None = None
    last_active: float = 0
    """Seconds from the start until a call last began or ended."""
    costs: dict[Key, Cost] = {}
    total: float = 0
    timed: float = 0
    clocks: list[Key] = []
    held: float = 0
    values: list[Values] = []
    buckets: dict[Key, Buckets] = {}
    kept: dict[str, dict[str, JsonValue]] = {}
    partial: list[str] = []
    replaced: dict[str, int] = {}
    shown: dict[str, tuple[str, str]] = {}
    recipe: Recipe | None = None
    graphs: list[list[Step]] = []
    applications: dict[str, list[str]] = {}
    """For each subsystem of the compiler, in the order of their turns: what it was applied to."""


@dataclass(frozen=True)
class Recorded:
    trial: Trial
    traces: dict[str, Trace]
    """By process."""
    log: str = ""

    @property
    def main(self) -> Trace:
        return self.traces.get(MAIN) or Trace()
