"""Which way is worse: from a flag, units, names, or the table's own verdicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from repro.errors import BadInput
from repro.intake.alerts.tables import words
from repro.model.matrix import Better
from repro.model.triage import Evidence

SAY_WHICH = "Say which way is better with --better lower or --better higher."
_AGREED = 0.8


@dataclass(frozen=True)
class Move:
    """How a row's figure moved, before it is known whether up is worse."""

    rise: float
    """In per cent."""
    unit: words.Unit | None = None
    marked: words.Sense = 0
    """What a verdict or a mark in its row says."""
    settled: bool = False
    """Its own words say which way it went, so that `rise` is already the slowdown."""
    signed: bool = True
    metric: str = ""

    @property
    def better(self) -> Better | None:
        named = words.better_named(self.metric) if self.metric else set()
        return (self.unit and self.unit.better) or (named.pop() if len(named) == 1 else None)

    def slowdown(self, better: Better) -> float:
        """Half the throughput is twice the time, so that a table gives the same figures in either."""
        if self.settled or better == "lower":
            return self.rise
        is_speed = (self.unit and self.unit.dimension in ("rate", "ratio")) or words.names_a_speed(self.metric)
        return 100 * (100 / (100 + self.rise) - 1) if is_speed and self.rise > -100 else -self.rise


class Hint(NamedTuple):
    better: Better
    evidence: Evidence


class Direction(NamedTuple):
    changes: list[float | None]
    """In per cent, where plus is worse. None for a row whose direction is unknown."""
    better: Better | None
    """None if it differs from row to row."""
    evidence: Evidence


def hint_in(names: Sequence[str], remarks: Sequence[str]) -> Hint | None:
    """The names of the columns count for more than the text around the table."""
    found = [
        ({better for text in [*names, *remarks] if (better := words.better_stated(text))}, "remark"),
        ({better for name in names for better in words.better_named(name)}, "name"),
        ({better for text in remarks for better in _better_by_title(text)}, "remark"),
    ]
    for betters, evidence in found:
        if len(betters) > 1:
            raise BadInput("its names and the text around it leave open whether lower or higher is better.", SAY_WHICH)
        if betters:
            return Hint(betters.pop(), "name" if evidence == "name" else "remark")
    return None


def _better_by_title(text: str) -> set[Better]:
    unit = words.unit_in(text)
    found = words.better_named(text)
    if unit and unit.dimension == "rate":
        found.add("higher")
    # A sentence that mentions throughput may be about something else than the table.
    is_sentence = len(text) > 80 or text.endswith(".")
    return {"lower", "higher"} if is_sentence and "higher" in found else found


def orient(moves: list[Move], flag: Better | None, hint: Hint | None) -> Direction:
    if all(move.settled for move in moves):
        return Direction([move.rise for move in moves], None, "words")
    moves = _with_signs(moves)
    own = {move.better for move in moves if not move.settled}
    if {"lower", "higher"} <= own or (len(own) > 1 and "higher" in own):
        betters = [move.better or flag or ("lower" if move.settled else None) for move in moves]
        changes = [better and move.slowdown(better) for move, better in zip(moves, betters, strict=True)]
        return Direction(changes, None, "unit")
    if flag:
        return Direction([move.slowdown(flag) for move in moves], flag, "flag")
    if by_unit := next(filter(None, own), None):
        if hint and hint.better != by_unit and hint.evidence == "name":
            raise BadInput(f"its unit says that {by_unit} is better, but its names say {hint.better}.", SAY_WHICH)
        hint = Hint(by_unit, "unit")
    hint = _with_verdicts(moves, hint) or Hint("lower", "assumed")
    return Direction([move.slowdown(hint.better) for move in moves], *hint)


def _with_signs(moves: list[Move]) -> list[Move]:
    """Where sizes have no sign, as in `9.8%, improvement`, the verdicts give it."""
    if any(move.signed and not move.settled for move in moves) or not any(move.marked < 0 for move in moves):
        return moves
    return [replace(move, rise=move.marked * move.rise, settled=True) if move.marked else move for move in moves]


def _with_verdicts(moves: list[Move], hint: Hint | None) -> Hint | None:
    votes = [move.marked * move.rise > 0 for move in moves if move.marked and move.rise and not move.settled]
    if not votes:
        return hint
    share = sum(votes) / len(votes)
    voted: Better | None = "lower" if share >= _AGREED else "higher" if share <= 1 - _AGREED else None
    if voted is None:
        raise BadInput("its verdicts and marks do not follow its numbers in either direction.", SAY_WHICH)
    if hint and hint.better != voted:
        raise BadInput(
            f"{hint.better} is better by its {hint.evidence}s, but {voted} by its verdicts or its speedups.", SAY_WHICH
        )
    return hint or Hint(voted, "verdicts")
