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


class Printed(Record):
    """A trial's standard output, and its standard error."""

    text: str
    sha256: str
    """Of all of it."""
    cut: bool = False
    """Whole lines in the middle were left out. One line, `[... bytes left out]`, stands in their place."""
    errors: str = ""
    """Standard error, where `logging` and progress bars write. A long one keeps its start and its end."""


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
    not_finite: int = 0
    """How many of all its elements are NaN or infinite."""


class SavedFile(Record):
    size: int
    sha256: str
    text: str | None = None
    """The whole of a small text file."""
    arrays: dict[str, SavedArray] | None = None
    """By dotted name. A file that holds one array alone has the name ''."""
    others: dict[str, str] = {}
    """What the file holds beside its arrays and numbers, by dotted name: a string, or else a type's name."""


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


class Seen(Record):
    """How much of its cell a trial's program could have noticed."""

    environment: str
    """Equal for two environments that hold the same."""
    read_params: bool
    left_saying: str | None = None
    """Its last line, if it ended well after a few lines, and that one says that it skips its work."""
    packages: dict[str, NamedPackage] = {}
