"""On which versions a program works."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Unpack, get_args

from repro.api.arguments import PathLike, ShowProgress, as_typed, check_keywords, command_line, progress_for
from repro.api.questions import Spec, joined, question_of, run_question, unwanted_of
from repro.api.records import RunResult
from repro.errors import BadInput, UnexpectedVerdict
from repro.model.grid import State
from repro.model.terms import Terms
from repro.planning.grids import Asked, plan_grid
from repro.report import grids

Across = str | Sequence[str] | Mapping[str, object]
"""Texts such as "torch=2.4..latest", or a dict from each name to its values."""


def grid(
    script: PathLike | None = None,
    *,
    across: Across | None = None,
    bounds: bool = False,
    command: Sequence[str] | None = None,
    with_: Spec | None = None,
    check: bool = False,
    fail_on: str | Sequence[str] | None = None,
    progress: ShowProgress = False,
    **terms: Unpack[Terms],
) -> RunResult:
    """Run the program in every combination of `across`, and try its declared bounds. `Terms` has the other keywords."""
    check_keywords(terms, Terms)
    asked, shown = Asked(_axes(across), bounds, joined(with_ or ()) or None), progress_for(progress)
    unwanted = unwanted_of(fail_on, get_args(State), "state of a cell")
    again = command_line("grid", script, across=asked.across, bounds=bounds, with_=asked.rest, **terms)
    result = run_question(partial(plan_grid, question_of(script, command, again, terms), asked, shown), terms, shown)
    if isinstance(result, RunResult):
        _check(result, unwanted | ({"fails", "flaky"} if check else set()), needs_answer=check)
    return result


def _axes(across: Across | None) -> list[str]:
    if not isinstance(across, Mapping):
        return [across] if isinstance(across, str) else list(across or ())
    axes = []
    for name, given in across.items():
        values = list(given) if isinstance(given, list | tuple | range) else [given]
        if "." not in name and (number := next((one for one in values if isinstance(one, float)), None)):
            raise BadInput(f"across: as a number, {number} is {number}0 too.", f"Give the versions of {name} as texts.")
        axes.append(f"{name}={','.join(map(as_typed, values))}")
    return axes


def _check(result: RunResult, unwanted: set[str], *, needs_answer: bool) -> None:
    said = [f"{grids.name(cell.across)}: {cell.state}." for cell in result.cells if cell.state in unwanted]
    wrong = (one for one in result.bounds if (one.is_false and "fails" in unwanted) or (needs_answer and one.is_open))
    said += map(grids.bound_sentence, wrong)
    if needs_answer and result.cells and all(cell.state == "unavailable" for cell in result.cells):
        said.append("No cell could be run.")
    if said:
        raise UnexpectedVerdict("\n".join(said), result)
