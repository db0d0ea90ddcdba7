"""Which package, release or commit brought a regression, and which fixed it."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Unpack

from repro.api.arguments import PathLike, ShowProgress, as_typed, check_keywords, command_line, progress_for
from repro.api.questions import Spec, failing_on, joined, options_of, question_of, run_question, unwanted_verdicts
from repro.api.records import RunResult
from repro.model.terms import Terms
from repro.planning.bisecting import Range, plan_bisection
from repro.planning.upgrading import is_between_environments, plan_upgrade


def bisect(
    script: PathLike | None = None,
    *,
    good: Spec | PathLike,
    bad: Spec | PathLike,
    command: Sequence[str] | None = None,
    fail_on: str | Sequence[str] | None = None,
    package: str | None = None,
    git: PathLike | None = None,
    versions: Spec | None = None,
    all: bool = False,
    with_: Spec | None = None,
    explain: bool = False,
    progress: ShowProgress = False,
    **terms: Unpack[Terms],
) -> RunResult:
    """Find the package, the release or the commit that broke it, and the fix. `Terms` lists the other keywords."""
    check_keywords(terms, Terms)
    good, bad = (as_typed(end) if isinstance(end, os.PathLike) else joined(end) for end in (good, bad))
    listed, rest = (joined(spec or ()) or None for spec in (versions, with_))
    over = Range(good, bad, package, None if git is None else as_typed(git), listed, rest, every=all)
    flags = {"good": good, "bad": bad, "package": package, "git": git, "versions": listed, "all": all, "with_": rest}
    unwanted, shown = unwanted_verdicts(fail_on), progress_for(progress)
    again = command_line("bisect", script, **flags, explain=explain, fail_on=fail_on, **terms)
    question = question_of(script, command, again, terms)
    plan = partial(plan_bisection, question, over, shown)
    if is_between_environments(question, over):
        plan = partial(plan_upgrade, question, over, options_of(terms).backend, shown)
    result = run_question(plan, terms, shown, explain=explain)
    return failing_on(result, unwanted)
