"""Failures that a program lived through. One counts where the other side does not have it in its ordinary work."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from repro.analysis.failures import NO_NETWORK, class_name, innermost, is_fault, lacks_dependency, same_failure
from repro.analysis.observations import Evidence
from repro.model.matrix import Cell
from repro.model.reach import untraced
from repro.model.run import Swallowed, Trial

_HOW = {"logged": "logs a traceback", "thread": "loses a thread", "child": "loses a child process"}
_HOW |= dict.fromkeys(("caught", "expected"), "catches an exception")


def with_traces(evidence: Evidence, cell: Cell) -> list[Trial]:
    """Only a traced trial sees an exception that the program catches in silence."""
    traces = (trial for trials in evidence.traces.values() for trial in trials)
    return [*evidence.every_trial(cell), *(trial for trial in traces if untraced(trial.cell) == cell)]


def traces_as_trials(evidence: Evidence) -> Evidence:
    traces = (trial for trials in evidence.traces.values() for trial in trials)
    return Evidence(trial.model_copy(update={"cell": untraced(trial.cell)}) for trial in traces)


def ordinary(evidence: Evidence, cell: Cell) -> set[Swallowed]:
    return {one for trial in with_traces(evidence, cell) for one in trial.swallowed}


@lru_cache(maxsize=4096)
def _is_like(one: Swallowed, other: Swallowed) -> bool:
    """At one place in the program, the message varies with the data, and a library's release may change the class."""
    here, there = (next((frame for frame in reversed(side.frames) if frame.own), None) for side in (one, other))
    if not (here and there and (here.file, here.function) == (there.file, there.function)):
        return same_failure(one, other)
    in_library = here == there and not (one.frames[-1].own or other.frames[-1].own)
    return in_library or class_name(innermost(one)) == class_name(innermost(other))


def new_in(trials: Iterable[Trial], known: set[Swallowed]) -> list[Swallowed]:
    found = (one for trial in trials for one in trial.swallowed if one.how != "expected")
    return [one for one in dict.fromkeys(found) if not any(_is_like(one, other) for other in known)]


def is_programs_own(failure: Swallowed, trial: Trial) -> bool:
    """Not the want of a network, a module or a program, which a person's machine might have."""
    lacks_program = failure.type == "FileNotFoundError" and any(f.file == "subprocess.py" for f in failure.frames)
    lacks = lacks_program or lacks_dependency(failure) or failure.message.endswith("exit status 127")
    return not (lacks or is_fault(failure, trial) or re.search(NO_NETWORK, failure.message))


def only_caught(evidence: Evidence, fix: Cell, broken: Cell, good: Cell | None) -> Swallowed | None:
    """The failure that ends `broken`, where `fix` still has it and merely lives through it."""
    deaths = {trial.failure for trial in evidence.every_trial(broken) if trial.failure}
    usual = set() if good is None else ordinary(evidence, good)
    caught = (one for trial in with_traces(evidence, fix) for one in trial.swallowed)
    same = (one for one in caught if any(same_failure(one, death) for death in deaths))
    return next((one for one in same if not any(_is_like(one, other) for other in usual)), None)


def about(failure: Swallowed) -> dict[str, Any]:
    """For a reason's sentence."""
    place = next((f" at {frame.file}:{frame.line}" for frame in reversed(failure.frames) if frame.own), "")
    return {"how": _HOW[failure.how] + place, "failure": str(innermost(failure)).partition("\n")[0][:300]}
