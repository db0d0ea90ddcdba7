"""Find each smallest set of changes that is enough, asking about as few sets as it can.

This is the standard search for minimal sets by their transversals: find one smallest set, then ask whether the
changes are still enough once a member of every known set is left out. It assumes that adding a change to a set
that is enough leaves it enough; every set that it reports was itself measured.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Literal

Changes = frozenset[str]
Answer = Literal["enough", "not_enough", "unknown", "pending"]


@dataclass
class Found:
    causes: list[Changes] = field(default_factory=list)
    unreduced: list[Changes] = field(default_factory=list)
    """Enough, but some smaller set could not be judged."""
    complete: bool = False
    """Without these sets, what is left was shown not to be enough."""
    pending: bool = False


class _Pending(Exception):
    pass


def find_causes(changes: Changes, ask: Callable[[Changes], Answer]) -> Found:
    """`changes` as a whole is known to be enough."""

    def answers(sets: Iterable[Changes]) -> list[Answer]:
        """Sets that are asked about together share their rounds."""
        given: list[Answer] = ["not_enough" if not s else "enough" if s == changes else ask(s) for s in sets]
        if "pending" in given:
            raise _Pending
        return given

    found = Found()
    try:
        singles = [frozenset([change]) for change in sorted(changes)]
        found.causes = [single for single in singles if ask(single) == "enough"]
        # A cause shows in fewer rounds than another change takes to clear, so the rest need not wait for those.
        answers([*singles, changes.difference(*found.causes)])
        while True:
            rests = [changes - left_out for left_out in _transversals(found.causes + found.unreduced)]
            given = answers(rests)
            if "enough" not in given:
                found.complete = "unknown" not in given
                return found
            smallest, certain = _shrink(rests[given.index("enough")], answers)
            (found.causes if certain else found.unreduced).append(smallest)
    except _Pending:
        found.pending = True
        return found


def _shrink(enough: Changes, answers: Callable[[Iterable[Changes]], list[Answer]]) -> tuple[Changes, bool]:
    """A smallest subset that is still enough, and whether it is certainly smallest."""
    while True:
        members = sorted(enough)
        without = dict(zip(members, answers(enough - {member} for member in members), strict=True))
        spare = [member for member in members if without[member] == "enough"]
        if not spare:
            return enough, "unknown" not in without.values()
        needed = enough - set(spare)
        if answers([needed]) == ["enough"]:
            # Each of these was needed in the larger set, so it is needed here.
            if all(without[member] == "not_enough" for member in needed):
                return needed, True
            enough = needed
        else:
            enough -= {spare[0]}


def _transversals(sets: list[Changes]) -> list[Changes]:
    """Each smallest set that holds a member of every given set."""
    hitting: set[Changes] = {frozenset()}
    for members in sets:
        grown = {h if h & members else h | {member} for h in hitting for member in members}
        hitting = {h for h in grown if not any(other < h for other in grown)}
    return sorted(hitting, key=sorted)
