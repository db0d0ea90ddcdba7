"""A question about one program, asked with flags or by a report: what it measures, and its plan."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import yaml
from pydantic import JsonValue, ValidationError

from repro.errors import BadInput
from repro.matrix.document import Location
from repro.matrix.load import factor_value, problems_of
from repro.model.base import R
from repro.model.environment import HOST
from repro.model.lock import Lock
from repro.model.matrix import FAILED, MATRIX_VERSION, Cell, Claim, Measure, Setup
from repro.model.plan import Planned, Program
from repro.model.symptoms import ANY, TIME
from repro.model.terms import FLAGS, MATRIX, flag_of
from repro.planning.claims import check_claims, each_symptom
from repro.planning.commands import command_text, files_beside, pytest_position
from repro.planning.planner import Claimed, Inquiry, Side, make_plan
from repro.planning.program import Subject, read_subject
from repro.planning.projects import in_project, project_around, with_trees

ONE_VALUE = (
    "For a verdict on each of several values, use `across` in a matrix; for versions, `repro bisect --versions`."
)
IGNORED = {".gitignore": "*\n"}
"""For the folder of a run that holds a project's files. It often lies in the checkout."""
_BENCHMARKS = "benchmarks"
Attach = Callable[[Program, Path], tuple[Program, Path]]
Measures = Mapping[str, Measure]
"""By the names of their claims."""


@dataclass(frozen=True)
class Question:
    script: Path
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The terms that were given, by their keys in a scenario or a claim."""
    command: str = ""
    program: Sequence[str] = ()
    """A command to run in place of `script`, which then only lends its name."""
    matrix: Path = Path(MATRIX)
    """Where the names of environments are looked up."""
    offline: bool = False
    takes_imports: bool = False
    """A side of pins alone also gets the packages that the program imports."""

    @property
    def name(self) -> str:
        return as_name(self.script.stem)

    @property
    def metric(self) -> str:
        return str(self.stated.get("metric", FAILED))

    @property
    def is_pytest(self) -> bool:
        return pytest_position(self.program) is not None

    def source(self) -> str:
        if self.program:
            scripts = [Path(word) for word in self.program if word.endswith(".py") and os.path.isfile(word)]
            return "\n".join([*self.program, *(path.read_text(errors="replace") for path in scripts)])
        try:
            return self.script.read_text(errors="replace")
        except OSError as error:
            raise BadInput(f"{self.script}: cannot be read: {error.strerror}.") from error

    def with_defaults(self, **defaults: Any) -> Self:
        return replace(self, stated={**defaults, **self.stated})

    def measure(self, **changes: Any) -> Measure:
        """`changes` take the place of the given terms, and None leaves one out."""
        stated = {key: value for key, value in self.stated.items() if key not in Setup.model_fields}
        return _validated(Measure, stated | {"metric": self.metric} | changes)

    def measures(self, failure_margin: str | None = None) -> Measures:
        """`failure_margin` is for failures, where none is given for them."""
        if self.metric == ANY:
            return each_symptom(self.measure())
        if self.metric != FAILED:
            return {"worse": self.measure()}
        if self.is_pytest:  # The given margin is then the benchmarks'.
            tests = self.measure(margin=failure_margin)
            return {"tests": tests, _BENCHMARKS: self.measure(metric=TIME, fails_with=None)}
        return {"worse": self.measure(margin=self.stated.get("margin", failure_margin))}

    def subject(self, measures: Measures, baseline: Side, candidate: Side, **needs: Any) -> Subject:
        """Read the program, and refuse bad input. The sides need no environments yet, so no registry is asked."""
        stated = {key: value for key, value in self.stated.items() if key in Setup.model_fields}
        if self.program:
            factors = {*stated.get("params", ()), *stated.get("data", ()), *baseline.cell, *candidate.cell}
            stated["command"] = command_text(self.program, factors)
            needs |= {"pytest": self.is_pytest, "found": [] if self.is_pytest else files_beside(self.program)}
        else:
            stated["script"] = str(self.script.absolute())
        subject = read_subject(self.name, _validated(Setup, stated), Path.cwd(), _refusal, **needs)
        claims = {name: _claim(measure, baseline, candidate) for name, measure in measures.items()}
        check_claims(subject, claims, [baseline.name, candidate.name])
        return subject

    def plan(
        self,
        subject: Subject,
        measures: Measures,
        baseline: Side | None,
        candidate: Side,
        *,
        locks: Mapping[str, Lock] | None = None,
        files: Mapping[str, str] | None = None,
        **more: Any,
    ) -> Planned:
        """`locks` and `files` go into the run's folder. `more` are fields of the `Inquiry`."""
        claims = [
            Claimed(name, measure, baseline, candidate, only_benchmarks=name == _BENCHMARKS)
            for name, measure in measures.items()
        ]
        inquiry = Inquiry(subject, claims, family=[claim for claim in claims if not claim.only_benchmarks], **more)
        is_plain = not (inquiry.attach or self.program or inquiry.fix)
        planned = self.planned(inquiry, locks, files)
        if is_plain and baseline:
            stored = replace(subject, program=planned.plan.scenarios[0].program)
            return replace(planned, matrix_text=_matrix_text(stored, measures, baseline, candidate))
        return planned

    def among_project(self, inquiry: Inquiry) -> Inquiry:
        """With the files of the project that it is asked in, if there is one."""
        if inquiry.verification or not (top := project_around(Path.cwd().resolve())):
            return inquiry
        sides = filter(None, (*inquiry.claims[0].sides, inquiry.fix))
        adds_trees = bool(self.is_pytest or inquiry.history or inquiry.grid) or any(side.tree for side in sides)
        return replace(inquiry, attach=partial(_among_project, top, inquiry.attach, adds_trees))

    def planned(
        self, inquiry: Inquiry, locks: Mapping[str, Lock] | None = None, files: Mapping[str, str] | None = None
    ) -> Planned:
        inquiry = self.among_project(inquiry)
        files = {**(files or {}), **(IGNORED if inquiry.attach else {})}
        return make_plan([inquiry], self.command, locks=locks or {}, files=files)


def _among_project(
    top: Path, attach: Attach | None, adds_trees: bool, program: Program, root: Path
) -> tuple[Program, Path]:
    """Trees take the place of the project's tracked files. A patch applies to those."""
    if attach and adds_trees:
        program, root = attach(program, root)
        return with_trees(program, top), root
    program, root = in_project(program, root, top)
    return attach(program, root) if attach else (program, root)


def as_name(text: str) -> str:
    return re.sub(r"[^\w.+-]+", "-", text).strip("-.+")[:50] or "unnamed"


def typed_factors(typed: Mapping[str, JsonValue]) -> Cell:
    """Text is read as it would be in a matrix. Any other value, which can only come from Python, stays as it is."""
    return {name: _typed_factor(name, value) if isinstance(value, str) else value for name, value in typed.items()}


def _typed_factor(name: str, typed: str) -> JsonValue:
    if re.fullmatch(r"\[.*,.*\]", typed):
        raise BadInput(f"{name}={typed}: a factor takes one value here, not a list.", ONE_VALUE)
    if switch := {"yes": "true", "on": "true", "no": "false", "off": "false"}.get(typed.lower()):
        raise BadInput(f"{typed} could be a switch or a word. Write {switch}.")
    value: JsonValue = factor_value(typed)
    return value


def _validated(kind: type[R], stated: Mapping[str, Any]) -> R:
    try:
        return kind.model_validate({key: value for key, value in stated.items() if value not in (None, {}, [])})
    except ValidationError as error:
        raise _refusal(*next(iter(problems_of(error).items()))) from error


def _refusal(location: Location, problem: str) -> BadInput:
    """It names the flag that states this place in a scenario."""
    key = next(iter(location[2:] if location and location[0] == "claims" else location), None)
    keywords = {flag.key or name: name for name, flag in FLAGS.items()} | {s: s for s in ("baseline", "candidate")}
    return BadInput(f"{flag_of(keywords[str(key)])}: {problem}" if key in keywords else problem)


def _claim(measure: Measure, baseline: Side, candidate: Side) -> Claim:
    terms = {key: getattr(measure, key) for key in Measure.model_fields if key in measure.model_fields_set}
    return Claim(**terms, baseline=baseline.cell, candidate=candidate.cell)


def _matrix_text(subject: Subject, measures: Measures, baseline: Side, candidate: Side) -> str:
    """A matrix that asks the same, of the copy of the script that the run's folder holds."""
    program, claims = subject.program, {}
    for name, measure in measures.items():
        claims[name] = _claim(measure, baseline, candidate).model_dump(mode="json", exclude_defaults=True)
        claims[name] |= {"margin": str(measure.margin)} if "margin" in claims[name] else {}
        claims[name] |= {"better": measure.better} if "better" in measure.model_fields_set else {}
    scenario: dict[str, Any] = {
        "script": os.path.normpath(f"scripts/{subject.name}/{program.workdir}/{program.script}")
    }
    scenario |= subject.setup.model_dump(mode="json", exclude_defaults=True, exclude={"script", "files"})
    scenario |= {"data": {name: data.path for name, data in program.data.items()}} if program.data else {}
    files = {"files": [f"scripts/{subject.name}"]} if len(program.files) > 1 else {}
    sides = (side for side in (baseline, candidate) if side.name != HOST)
    matrix = {
        "version": MATRIX_VERSION,
        "environments": {side.name: side.spec.model_dump(mode="json", exclude_defaults=True) for side in sides},
        "scenarios": {subject.name: {**scenario, **files, "claims": claims}},
    }
    return yaml.safe_dump({key: value for key, value in matrix.items() if value}, sort_keys=False, allow_unicode=True)
