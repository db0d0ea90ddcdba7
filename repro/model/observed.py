"""What a trial printed, saved and warned of, in a form that is compared without torch or pickle."""

from typing import Literal

from repro.model.base import Record

Value = float | str
"""A finite number; or text for anything else that a script printed ("NaN", "Infinity", "fast")."""


class Frame(Record):
    """One line of a traceback."""

    file: str
    """Relative to the scenario's files if `own`; otherwise from the package's name on, as in `torch/nn/module.py`."""
    line: int
    function: str
    own: bool
    """It is one of the scenario's files."""


class Column(Record):
    """The values that stand at one place in lines of one kind."""

    crc: int
    sum: Value | None = None
    """None unless all are numbers."""
    absolute_sum: Value = 0
    whole: bool = False


class Tally(Record):
    """Lines that differ only in their values, of which only the first and the last were kept."""

    lines: int
    columns: list[Column | None]
    """None where all have the same value."""


class Surroundings(Record):
    """What tells a trial's results from where it ran and how it words them."""

    places: list[str] = []
    """Its own folders, its host's name and its side's commit, if it printed them."""
    pids: list[int] = []
    addresses: list[int] = []
    """One in each region of its worker's memory."""
    versions: list[str] = []
    """Those that its own source states, if it printed them."""
    phrases: list[str] = []
    """The fixed texts of the calls by which its own source prints, and the keys of its records, if it printed them."""
    phrase_keys: list[int] = []
    """20 bits of the CRC of each such text, printed or not."""
    log_calls: list[tuple[int, str]] = []
    """The line of each call that logs, and its longest phrase."""
    formats: int = 0
    """The CRC of all the precisions in which its source formats numbers."""


class Printed(Record):
    """A trial's standard output, and its standard error."""

    text: str
    sha256: str
    """Of all of it."""
    cut: bool = False
    """Lines in the middle were left out, and no tally covers them. `[... bytes left out]` stands in their place."""
    tallies: list[Tally] = []
    errors: str = ""
    """Standard error, where `logging` and progress bars write."""
    errors_sha256: str | None = None
    """Only if it is cut."""
    error_tallies: list[Tally] = []
    other_files: str | None = None
    """A digest of the files that `Trial.saved` has no room for. It is empty if they could not be read."""
    surroundings: Surroundings | None = None
    """Release 0.2.0 recorded none."""


class SavedArray(Record):
    """An array, a tensor or a single number. A complex one counts as pairs of real numbers."""

    dtype: str
    """As numpy names it: `float32`, and also `bfloat16`."""
    shape: list[int]
    stride: int = 1
    values: list[Value] = []
    """Every `stride`-th element in row-major order, starting with the first."""
    block: int = 1
    """How many consecutive elements each sum covers. There are no sums where `values` has every element."""
    sums: list[Value] = []
    """Of each block's finite elements."""
    absolute_sums: list[Value] = []
    """Of their absolute values, which gives the scale for a relative tolerance."""
    moments: list[Value] = []
    """Of their running sums, which changes with their order."""
    not_finite: int = 0
    """How many of all its elements are NaN or infinite."""


class SavedFile(Record):
    size: int
    sha256: str
    text: str | None = None
    """The whole of a small text file. Of a long one, the first and the last lines of each kind."""
    tallies: list[Tally] = []
    arrays: dict[str, SavedArray] | None = None
    """By dotted name. A file that holds one array alone has the name ''."""
    others: dict[str, str] = {}
    """What the file holds beside its arrays and numbers, by dotted name: a string, or else a type's name."""
    unpacked: bool = False
    """What it holds was read from a compressed file, an archive, a database, a logger's file or a pickle."""


class Warned(Record):
    """A warning that a trial showed."""

    source: Literal["python", "torch", "logging"] = "python"
    """Python's `warnings`, a `[W ...]` line of torch's C++ code, or a logger."""
    category: str
    """A Python warning's class, or a logger's name. It is empty where there is none."""
    message: str
    file: str | None = None
    """As in `Frame`."""
    line: int | None = None


class Imports(Record):
    """What starting Python and importing libraries took, whether the trial or its worker did that."""

    seconds: float
    """`wall_seconds` includes these."""
    bytes: int
    """`peak_rss_bytes` leaves these out."""


class NamedPackage(Record):
    """A package that the trial's environment is named for."""

    version: str
    imported: bool | None = None
    """None if it is no Python package."""
    instead: str | None = None
    """The file from elsewhere that was imported in its place."""


class Numbers(Record):
    count: int
    values: list[float]
    """Its elements, with 0 for those that are not finite. If `count` is larger, sums of them with random signs."""
    not_finite: dict[str, tuple[int, int]] = {}
    """For nan, inf and -inf: how many there are, and the sum of their positions."""


class SeenTensor(Record):
    """A result of the program, in a trial with the mode `observe`."""

    kind: Literal["returned", "given", "compared", "shown", "drawn"]
    """By or to a compiled function; with another tensor; printed or saved; from a random generator."""
    file: str
    line: int
    number: int
    """It counts the tensors of this kind at this line."""
    dtype: str
    shape: list[int]
    value: Numbers
    reference: Numbers | None = None
    """The same result, computed in float64."""


class Seen(Record):
    """How much of its cell a trial's program could have noticed."""

    environment: str
    """Equal for two environments that hold the same."""
    read_params: bool = True
    left_saying: str | None = None
    """Only trials of format 2 have these two: whether it read its factors, and a last line that says it skips."""
    packages: dict[str, NamedPackage] = {}
    modes: list[str] = []
    """Those of its cell's modes that changed something that the program did."""
    graphs: int = 0
    """How many graphs torch.compile captured."""
    tensors: list[SeenTensor] = []
