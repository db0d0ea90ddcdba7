"""explain.json: where a symptom arises, and the smallest script that shows it.

`repro.report.explanation` has the sentence for each reason.
"""

from typing import Literal

from repro.model.base import Record, Versioned
from repro.model.reasons import Reason
from repro.model.run import RanOn

MOST_LINES = 25
"""Of a minimal script."""
Stage = Literal["dynamo", "aot_autograd", "decompositions", "inductor"]
STAGES: dict[str, Stage] = {
    "eager": "dynamo",
    "aot_eager": "aot_autograd",
    "aot_eager_decomp_partition": "decompositions",
    "inductor": "inductor",
}
"""The backends of torch.compile, in order, each with the stage that it adds."""


class Place(Record):
    file: str
    """Relative to the scenario's files."""
    line: int
    call: str | None = None
    """None where the line itself fails or warns, in no call into a library."""
    share: float | None = None
    """Of the added time or memory."""
    backward: bool = False
    """It happens in the backward pass of this call."""
    worker: bool = False
    """It happens in a child process, such as a DataLoader's worker."""
    parts: Literal["batches", "random_state", "computation"] | None = None
    """What parts here, in a training run."""
    step: int | None = None
    """How many updates came before."""
    module: str | None = None
    """Its path in the model, and its class."""
    rank: int | None = None
    arguments: list[str] = []
    baseline: str | None = None
    """What the call gave or cost on that side."""
    candidate: str | None = None
    evidence: list[Reason] = []


class SourceLine(Record):
    file: str
    line: int
    call: str | None = None


class Parting(Record):
    """The first call that the two sides do not share. A side that has ended by then has None."""

    after_calls: int
    baseline: SourceLine | None
    candidate: SourceLine | None


class MinimalScript(Record):
    source: str
    route: Literal["call", "reducer", "graph"]
    baseline: str
    """What it printed on that side."""
    candidate: str


class CompilerFault(Record):
    """The symptom comes with torch.compile, and goes without it."""

    stage: Stage | None
    backends: dict[str, bool | None]
    """Whether each one that was tried shows the symptom. None if it fails in another way."""
    subsystem: str | None = None
    graph_pass: str | None = None
    operator: str | None = None
    log: str = ""
    ran_on: RanOn


class Explanation(Versioned):
    format_name = "explanation"

    run: str
    baseline: str | None = None
    candidate: str | None = None
    symptom: str | None = None
    """None if the sides showed no difference."""
    also_seen: list[str] = []
    places: list[Place] = []
    """The likeliest first. Each was measured or tested."""
    no_place: Reason | None = None
    leads: list[Place] = []
    """Calls that differ, but were not shown to cause the symptom."""
    parting: Parting | None = None
    compiler: CompilerFault | None = None
    script: MinimalScript | None = None
    no_script: Reason | None = None
    remarks: list[Reason] = []
    trials: int = 0
