"""matrix.yaml, as its author states it."""

import re
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, StringConstraints, model_validator

from repro.model.base import Name, Record
from repro.model.environment import EnvironmentSpec, MajorMinor
from repro.model.units import TYPED_QUANTITY, Bytes, Margin, Seconds

ENVIRONMENT = "environment"
VARIABLE = "env."
"""In a cell, it begins the key of an environment variable, whose name is in capitals."""
MODE = "mode."
"""In a cell, it begins the key of a mode: something that torch is made to do for the unedited program."""
COMPILE, DEVICE = f"{MODE}compile", f"{MODE}device"
MODE_WORDS = tuple(key.removeprefix(MODE) for key in (COMPILE, DEVICE))
"""As a SPEC or an axis names them."""
OBSERVE, SUBSYSTEM = f"{MODE}observe", f"{MODE}subsystem"
"""These two are set by searches, and never by a user."""
MODES = (COMPILE, DEVICE, OBSERVE, SUBSYSTEM)
FAILED = "failed"
MATRIX_VERSION = 3
"""The version of the matrix files that repro writes. It reads the earlier ones too."""

Cell = dict[str, JsonValue]
Better = Literal["lower", "higher"]
Verdict = Literal["reproduced", "not_reproduced", "inconclusive", "not_run"]
FailureKind = Literal["exception", "signal", "out_of_memory", "timeout"]
Text = Annotated[str, StringConstraints(min_length=1)]

_SETTING = re.compile(rf"{ENVIRONMENT}|{re.escape(VARIABLE)}[A-Z_][A-Z0-9_]*|{'|'.join(map(re.escape, MODES))}")


@lru_cache(1024)
def is_factor(key: str) -> bool:
    """Whether this key of a cell is the program's to read. repro itself applies any other."""
    return _SETTING.fullmatch(key) is None


def variables_of(cell: Cell) -> dict[str, str]:
    keys = (key for key in cell if key.startswith(VARIABLE) and not is_factor(key))
    return {key.removeprefix(VARIABLE): str(cell[key]) for key in keys}


def modes_of(cell: Cell) -> dict[str, str]:
    return {key.removeprefix(MODE): str(cell[key]) for key in MODES if key in cell}


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


def _names_a_model(text: str) -> str:
    if not re.fullmatch(f"{MODEL_NAME}(@{MODEL_REVISION})?", text):
        raise ValueError(f"'{text}' is not a Hugging Face model. Write it like openai-community/gpt2, or gpt2@REVISION")
    return text


Pattern = Annotated[str, AfterValidator(_compiles)]
MODEL_NAME = r"\w[\w.-]*(/\w[\w.-]*)?"
MODEL_REVISION = r"\w[\w.-]*(/\w[\w.-]*)*"


class Requires(Record):
    gpus: int | None = Field(default=None, ge=0)
    """How many GPUs a trial needs. By default one in a CUDA environment, and none elsewhere."""
    capability: MajorMinor | None = None
    """The least compute capability, such as 8.0."""
    tensor_cores: bool | None = None
    """Whether the card must have tensor cores, or must lack them."""
    gpu_memory: Bytes | None = None
    """The least memory on each card."""
    memory: Bytes | None = None
    """The least memory of the machine."""


class Limits(Record):
    memory: Bytes | None = None
    """A trial that passes this is out of memory. In a container, by default 80% of the machine's."""
    gpu_memory: Bytes | None = None
    """Caps torch's allocator, to imitate a smaller card."""
    processes: int = Field(default=4096, ge=16)
    """Processes and threads in a container."""


class Reported(Record):
    """The reporter's set-up. What the report does not say stays out."""

    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    driver: str | None = None
    os: str | None = None
    cpu: str | None = None
    gpus: list[str] = []
    packages: dict[str, str] = {}
    note: str | None = None


class FailsWith(Record):
    """The failure that a claim on `failed` is about. Any other failure is not the bug."""

    kind: FailureKind | None = None
    type: str | None = None
    """An exception's class, or a signal's name."""
    message: Pattern | None = None
    """A regular expression that the exception's message must contain."""


class Largest(Record):
    """Search for the largest value of a factor that does not run out of memory. The result is the claim's metric."""

    factor: Text
    low: int = Field(1, ge=1)
    high: int
    step: int = Field(1, ge=1)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.high < self.low + self.step:
            raise ValueError("'high' must be at least one step above 'low'")
        return self


class Expectation(Record):
    when: Cell = {}
    """The `across` values that this holds for. The first match counts."""
    verdict: Verdict


class ClaimTerms(Record):
    """The part of a claim that is the same in every `across` combination."""

    title: str | None = None
    """The claim in a sentence, for the report."""
    better: Better = "lower"
    at: Literal["last", "min", "max", "mean"] | float = "last"
    """Which point of a curve counts: a summary, or the value at this step."""
    average: Literal["trimmed", "mean"] = "trimmed"
    """`mean` counts every round in full, for a claim about rare bad seeds."""
    fails_with: FailsWith | None = None
    warns_with: Pattern | None = None
    """For `warnings`: a regular expression that the warning, as "Category: message", must contain."""
    rtol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """For `output`: the relative tolerance. By default 1e-4."""
    atol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    """For `output`: the absolute tolerance. By default, rounding error."""
    rounds: int | None = Field(default=None, ge=3, le=10_000)
    """The most rounds for this claim, in place of the scenario's."""
    largest: Largest | None = None
    causes: bool = True
    """Search for the cause if the claim is reproduced and its sides differ in several factors."""
    stand_in: str | None = None
    """How this differs from what was reported. The verdict is then labelled a stand-in."""
    advice: str | None = None
    """What to do if the claim is reproduced."""
    requires: Requires = Requires()


class Measure(ClaimTerms):
    """A claim without its sides."""

    metric: Text | None = None
    margin: Annotated[Margin, TYPED_QUANTITY] = Margin(amount=0.1, relative=True)
    """A percentage of the baseline, or a bare number for an absolute amount."""


class Claim(Measure):
    baseline: Cell
    candidate: Cell
    params: Cell = {}
    """Factors that both sides of this claim share."""
    across: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = {}
    """One verdict for each combination of these values."""
    expect: Verdict | list[Expectation] | None = None
    """The verdict that `--check` wants."""


class ScenarioTerms(Record):
    """The part of a scenario that planning passes on unchanged."""

    title: str | None = None
    report: str | None = None
    """The address of the bug report."""
    reported: Reported | None = None
    patterns: list[Pattern] = []
    """Regular expressions whose named groups give metrics, for a program that only logs."""
    env: dict[str, str] = {}
    """Variables for every trial."""
    timeout: Seconds = 600
    """For one trial."""
    limits: Limits = Limits()
    cache: Literal["fresh", "shared"] = "fresh"
    """Whether each trial starts with empty compile caches, or shares them with the scenario's earlier trials."""
    parallel: Annotated[int, Field(ge=1, le=64)] = 1
    """The most trials that may run at once. Only for a program whose copies do not meet, and no claim on time."""


class Setup(ScenarioTerms):
    """A scenario without its claims."""

    script: Text | None = None
    """A Python script, relative to this file."""
    command: Text | None = None
    """In place of `script`: a program, with {factor}, {seed}, {artifacts} and {data name} placeholders."""
    files: list[Text] = []
    """Other files, folders or glob patterns that the program needs, relative to this file."""
    data: dict[Name, Text] = {}
    """Large inputs by name: read-only in a container, fingerprinted, never copied or published."""
    models: list[Annotated[str, AfterValidator(_names_a_model)]] = []
    """Hugging Face models, as NAME or NAME@REVISION: fetched once, and given to trials that have no network."""
    params: Cell = {}
    """Factors that every cell shares."""
    requires: Requires = Requires()
    rounds: int | None = Field(None, ge=3, le=10_000)
    """The most rounds that one comparison may take. By default 50, and 80 with a cause search or over five claims."""
    start: Literal["auto", "fork", "cold"] = "auto"
    preload: list[Text] = []
    """More modules for the worker to import before it forks."""


def _as_list(stated: object) -> object:
    return [stated] if isinstance(stated, str) else stated


Values = Annotated[list[Text], BeforeValidator(_as_list, json_schema_input_type=str | list[str])]


class Grid(Record):
    across: dict[Text, Values] = {}
    """For a package, python, cuda or param.NAME: versions or values, ranges such as 2.4..latest, or lowest."""
    bounds: bool = False
    """Whether to test the bounds that the project declares."""
    shared: Text | None = None
    """What all cells share: pins such as python=3.11, a requirements file, or an environment's name."""
    metric: Text = FAILED
    """A metric whose level each cell shows."""


class Scenario(Setup):
    claims: Annotated[dict[Name, Claim], Field(min_length=1)] = {}
    grid: Grid | None = None
    """In place of `claims`: run the program in every combination of some versions."""

    @model_validator(mode="after")
    def _asks_one_thing(self) -> Self:
        if bool(self.claims) == (self.grid is not None):
            raise ValueError("give either 'claims' or 'grid'")
        return self


class Matrix(Record):
    version: Literal[1, 2, 3]
    seed: int = Field(0, ge=0, lt=2**31)
    """Round n has this seed plus n."""
    environments: dict[Name, EnvironmentSpec] = {}
    scenarios: dict[Name, Scenario] = {}
