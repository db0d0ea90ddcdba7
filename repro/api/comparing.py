"""Whether one side is worse than another, with no matrix."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from repro.api.arguments import PathLike, ShowProgress, check_keywords, command_line, progress_for
from repro.api.questions import Spec, failing_on, joined, question_of, run_question, unwanted_verdicts
from repro.api.records import RunResult
from repro.errors import BadInput
from repro.model.plan import Plan, Planned
from repro.model.terms import Terms
from repro.planning.comparing import plan_comparison


def compare(
    script: PathLike | None = None,
    *,
    baseline: Spec,
    candidate: Spec | None = None,
    fix: Spec | None = None,
    command: Sequence[str] | None = None,
    fail_on: str | Sequence[str] | None = None,
    progress: ShowProgress = False,
    **terms: Unpack[Terms],
) -> RunResult:
    """Find out whether the candidate is worse than the baseline. `Terms` lists the other keywords."""
    check_keywords(terms, Terms)
    if (other := fix if candidate is None else candidate) is None:
        raise BadInput("Give --candidate, --fix or both.")
    unwanted, shown = unwanted_verdicts(fail_on, has_fix=fix is not None), progress_for(progress)
    again = command_line("compare", script, baseline=baseline, candidate=candidate, fix=fix, fail_on=fail_on, **terms)
    question = question_of(script, command, again, terms)

    def plan(scratch: Path, _: Plan | None) -> Planned:
        third = None if fix is None else joined(fix)
        return plan_comparison(question, joined(baseline), joined(other), shown, third, scratch)

    return failing_on(run_question(plan, terms, shown), unwanted)
