"""What the commands that ask one question share: from keywords to a question, and from its plan to a result."""

import os
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from repro.api.arguments import as_mapping, as_typed, optional_path, typed_pairs
from repro.api.records import RunResult
from repro.errors import BadInput, UnexpectedVerdict, nearest
from repro.model.backends import AUTO
from repro.model.matrix import VARIABLE, Verdict
from repro.model.plan import Plan, Planned
from repro.model.terms import FLAGS, MATRIX, PathLike, ReportTerms, RunTerms, SiteTerms
from repro.planning.commands import command_name, in_environment
from repro.planning.question import Question, typed_factors
from repro.progress import Progress
from repro.report import words
from repro.runs.execute import Options
from repro.runs.lifecycle import run_plan
from repro.runs.start import resumed_plan
from repro.scratch import scratch_folder

Spec = str | Sequence[str] | Mapping[str, object]
"""Pins such as "torch=2.5.1,numpy=1.26", or an environment's name. All the items of a list or a dict apply."""
Planner = Callable[[Path, Plan | None], Planned]
"""It is given a scratch folder, and the plan of the run that is being resumed."""
NOT_FIXED = "not_fixed"


def joined(spec: Spec) -> str:
    if isinstance(spec, Mapping):
        pairs = typed_pairs(spec).items()
        spec = [f'{name}="{value}"' if name.startswith(VARIABLE) else f"{name}={value}" for name, value in pairs]
    return spec if isinstance(spec, str) else ",".join(spec)


def question_of(
    script: PathLike | None, command: Sequence[str] | None, again: str, terms: Mapping[str, Any]
) -> Question:
    """`again` is the command line that asks the same, up to its `--`."""
    if (script is None) == (not command):
        raise BadInput("Give either a script, or a command after `--`.")
    typed = shlex.split(command) if isinstance(command, str) else [as_typed(word) for word in command or ()]
    stated = {
        FLAGS[name].key or name: _as_stated(name, value)
        for name, value in terms.items()
        if value is not None and name not in (*RunTerms.__optional_keys__, *SiteTerms.__optional_keys__, "file")
    }
    return Question(
        Path(script or f"{command_name(typed)}.command").expanduser(),
        stated,
        command=f"{again} -- {shlex.join(typed)}" if typed else again,
        program=in_environment(typed) if typed else (),
        matrix=Path(terms.get("file", MATRIX)),
        offline=terms.get("offline", False),
    )


def _as_stated(name: str, value: Any) -> Any:
    """A keyword's value, as a matrix would give it."""
    if name == "param":
        return typed_factors(as_mapping(value))
    if name == "fails_with":
        return {"type": value} if value else None
    if FLAGS[name].form == "list":
        return list(map(as_typed, [value] if isinstance(value, str | os.PathLike) else value))
    return typed_pairs(value) if FLAGS[name].form == "pairs" else value


def options_of(terms: RunTerms) -> Options:
    return Options(backend=terms.get("backend", AUTO), offline=terms.get("offline", False))


def run_question(plan: Planner, terms: ReportTerms, progress: Progress, *, explain: bool = False) -> RunResult:
    out, resume, options = optional_path(terms.get("out")), terms.get("resume", False), options_of(terms)
    if any(map(terms.get, SiteTerms.__optional_keys__)):
        from repro.api.sending import check_site_terms, send

        check_site_terms(terms, explain=explain)
        with scratch_folder() as scratch:
            folder, results, url = send(plan(scratch, None), terms, progress)
        return RunResult.of(folder, results, url=url)
    with scratch_folder() as scratch, scratch_folder() as caches:
        planned, options = plan(scratch, resumed_plan(out) if resume else None), replace(options, caches=caches)
        result = RunResult.of(*run_plan(planned, options, progress, out=out, resume=resume))
        if not explain:
            return result
        from repro.api.explaining import with_explanation

        return with_explanation(result, options, progress)


def unwanted_of(typed: str | Sequence[str] | None, known: Sequence[str], kind: str) -> set[str]:
    """Those of `--fail-on`, which end a command with exit code 1."""
    items = [typed] if isinstance(typed, str) else typed or []
    names = {name.replace("-", "_") for item in items for name in re.split(r"\s*,\s*", item.strip())}
    for name in sorted(names.difference(known)):
        raise BadInput(f"--fail-on: '{name}' is no {kind}.", nearest(name, known))
    return names


def unwanted_verdicts(typed: str | Sequence[str] | None, *, has_fix: bool = False) -> set[str]:
    names = unwanted_of(typed, [*get_args(Verdict), NOT_FIXED], "verdict")
    if NOT_FIXED in names and not has_fix:
        raise BadInput(f"--fail-on {NOT_FIXED} goes with --fix.")
    return names


def failing_on(result: RunResult, unwanted: set[str]) -> RunResult:
    said = [f"{words.name(claim)} is {claim.verdict}." for claim in result.all_claims if claim.verdict in unwanted]
    if not said and result.suite and result.suite.verdict in unwanted:
        said.append(f"The suite is {result.suite.verdict}.")
    if not said and "not_run" in unwanted and result.suite and result.suite.still_red:
        # Whatever stops them here may not stop them by hand, where they could find a regression.
        said.append(f"pytest fails on both sides here, so it could not compare {result.suite.still_red}.")
    if NOT_FIXED in unwanted and result.fix and result.fix.state not in ("fixed", "improved"):
        said.append(result.fix.sentence)
    if said:
        raise UnexpectedVerdict("\n".join(map(words.one_line, said)), result)
    return result
