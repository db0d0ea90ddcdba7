"""What a traced trial found: how much of the difference between two sides its program reached."""

from repro.model.base import Record
from repro.model.matrix import Cell

TRACE = "-trace"
"""A cell with this key is traced, against the cell that is its value. Such a trial is never timed or compared."""


def traced(cell: Cell, against: Cell) -> Cell:
    return cell | {TRACE: dict(against)}


def untraced(cell: Cell) -> Cell:
    return {name: value for name, value in cell.items() if name != TRACE}


class ChangedFile(Record):
    """A file in which this side differs from the other."""

    file: str
    ran: bool
    """A changed statement ran that does more than bind a new name. For a file that is not Python: it was read."""
    edited: bool
    """Code or settings that both sides have were changed. A new function, a comment or a README is no edit."""
    unreached: dict[int, str] = {}
    """The changed lines that never ran, by number."""


class Reach(Record):
    changes: list[ChangedFile] = []
    factors: list[str] = []
    """Of those in which the sides differ, the ones that it read."""
    functions: dict[str, list[str]] = {}
    """For each package that its environment is named for, the first functions that ran after the import."""
    uncalled: list[str] = []
    """Those of the packages that it imported and then did not use."""
    of_tree: list[str] = []
    """Those that are the side's own tree, of which `changes` tells."""
    python: int = 0
    """Equal for two sides that use one interpreter."""
    skipped_at: str | None = None
    """The file and line at which the script chose to leave all its work out."""
    read: list[str] = []
    """Files outside its own folders, like `written`. The user's home is `~`."""
    written: list[str] = []
    left_over: list[str] = []
    """Those of `read` that were written during this run, before this trial."""
    sought: list[str] = []
    """What it looked for in vain, as glob patterns from its working folder."""
    missing: list[str] = []
    """Those of `sought` that it would have found if it had been run by hand."""
    only_pythons_files: bool = False
    """The system did not show its calls, so the files that compiled code opened are in none of these lists."""
    starts_over: bool = False
    """The sides met in a file. Later trials are kept apart, and those up to this round do not count."""

    def shared_with(self, other: "Reach") -> list[str]:
        """The files that one side left behind, and that served the other."""
        pairs = ((self, other), (other, self))
        return sorted({path for a, b in pairs for path in a.left_over if path in (*b.left_over, *b.written)})
