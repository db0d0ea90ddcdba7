"""Plan a grid: an environment for each cell, and for each release that a search for bounds may come to."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

from repro.environments.locking.torch_choice import of_one_build
from repro.errors import BadInput
from repro.intake.pin_files import Pin, Pins, script_header
from repro.model.base import digest
from repro.model.environment import EnvironmentSpec
from repro.model.grid import BOUND, CELL, Absent, Declared, Labels, PlannedGrid
from repro.model.matrix import FAILED, MODE_WORDS, Measure
from repro.model.plan import Plan, Planned
from repro.model.symptoms import ANY, OUTPUT, WARNINGS
from repro.model.versions import TORCH_FAMILY, applies, parse, pythons_for
from repro.planning.axes import NO_CUDA, Releases, is_package, read_axes, setting_values
from repro.planning.checkouts import WORKING_TREE, Checkouts
from repro.planning.pins import checked, has_pins, read_spec, with_pin
from repro.planning.planner import Claimed, Inquiry, Side
from repro.planning.program import Subject
from repro.planning.projects import project_around
from repro.planning.question import Question, as_name
from repro.planning.stated_pins import with_stated_pins
from repro.progress import Progress

MOST_CELLS = 1000
LEVEL_TRIALS = 5
_ANY = EnvironmentSpec(packages=["python"])
_TEST = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|conftest)\.py")
_OF_TORCH = ("torch", "index", "torch_from", "stand_in")


@dataclass(frozen=True)
class Asked:
    across: Sequence[str]
    """Each is NAME=VALUES."""
    bounds: bool = False
    rest: str | None = None
    """A SPEC that all cells share."""


def plan_grid(question: Question, asked: Asked, progress: Progress, scratch: Path, earlier: Plan | None) -> Planned:
    return question.planned(grid_inquiry(question, asked, progress, scratch, earlier))


def grid_inquiry(
    question: Question, asked: Asked, progress: Progress, scratch: Path, earlier: Plan | None, prefix: str = ""
) -> Inquiry:
    """`earlier` is the plan that is being resumed. `prefix` begins the names of the grid's environments."""
    if not (asked.across or asked.bounds):
        raise BadInput("Give --across, --bounds or both.", "For instance --across torch=2.4..latest.")
    if question.metric in (ANY, OUTPUT, WARNINGS):
        raise BadInput(f"--metric: a cell has no level of '{question.metric}'.", "Compare two with `repro compare`.")
    if asked.bounds and question.metric != FAILED:
        raise BadInput("--bounds asks whether the program passes, so it takes no --metric.")
    for key in sorted(question.stated.keys() & {"margin", "better", "rtol", "atol", "fails_with", "warns_with"}):
        raise BadInput(f"A grid compares no two sides, so it takes no '{key}'.")
    least = question.stated.get("rounds", 1 if question.metric == FAILED else LEVEL_TRIALS)
    if not 1 <= least <= 10_000:
        raise BadInput("--rounds: give a number from 1 to 10,000.")
    question = replace(question, stated={key: value for key, value in question.stated.items() if key != "rounds"})
    question.source()
    name = question.name
    before = next((one.grid for one in earlier.scenarios if one.name == name), None) if earlier else None
    return _Grid(question, asked, progress, scratch, prefix, before).inquiry(least)


class _Grid:
    def __init__(
        self,
        question: Question,
        asked: Asked,
        progress: Progress,
        scratch: Path,
        prefix: str,
        before: PlannedGrid | None,
    ) -> None:
        self._question, self._asked, self._progress, self._prefix = question, asked, progress, prefix
        self._before = before
        self._specs: dict[str, EnvironmentSpec] = {}
        self._said: set[str] = set()
        self._checkouts: Checkouts | None = None
        tests: list[str] = []
        self._project = (question.script.is_file() and script_header(question.source())) or Pins()
        if question.is_pytest or (project_around(Path.cwd().resolve()) and not self._project.pins):
            checkouts = Checkouts(question, scratch, progress)
            tree = checkouts.tree(WORKING_TREE)
            self._project = checkouts.project_of(tree)
            named = (os.path.relpath(checkouts.repository.top / path) for path in tree.files if _TEST.fullmatch(path))
            tests = [path for path in named if question.is_pytest and not path.startswith("..")]
            if question.is_pytest or self._project.is_package or self._project.pins:
                checkouts.take_tests_from(tree)
                self._checkouts = checkouts
        self._for_specs = question
        if not (self._project.is_package or self._project.pins):  # Then its imports say what it needs.
            self._for_specs = replace(question, takes_imports=True, program=[*question.program, *tests])

    def inquiry(self, least_trials: int) -> Inquiry:
        measure, typed = self._question.measure(), self._typed_axes()
        subject = self._subject(measure, typed)
        axes = {axis: self._values(axis, values) for axis, values in typed.items()}
        if (count := math.prod(map(len, axes.values()))) > MOST_CELLS:
            raise BadInput(f"This grid has {count:,} cells; the limit is {MOST_CELLS:,}.")
        claims, absent = self._cells(measure, axes)
        bounds = [self._bound(pin) for pin in self._bounded()] if self._asked.bounds else []
        for one in bounds:
            side = self._in_environment([*one.releases.values()][-1])
            claims.append(Claimed(BOUND, measure, None, side, {"package": one.package}))
        unordered = [axis for axis, values in axes.items() if not (is_package(axis) or _ascend(values))]
        grid = PlannedGrid(
            typed=typed, axes=axes, unordered=unordered, absent=absent, bounds=bounds, least_trials=least_trials
        )
        others = [Side(name, spec) for name, spec in self._specs.items()]
        attach = self._checkouts.attach if self._checkouts else None
        return Inquiry(subject, claims, others=others, grid=grid, attach=attach)

    def _typed_axes(self) -> dict[str, list[str]]:
        """A name that the command has in braces is a factor."""
        command = " ".join(self._question.program)
        texts = [f"param.{t}" if f"{{{t.partition('=')[0]}}}" in command else t for t in self._asked.across]
        return read_axes(texts)

    def _subject(self, measure: Measure, axes: Mapping[str, list[str]]) -> Subject:
        factors = {axis.removeprefix("param."): axes[axis][0] for axis in axes if axis.startswith("param.")}
        side = replace(self._shared, factors=self._shared.factors | factors)
        cold = "each cell has few trials" if measure.metric == FAILED else None
        subject = self._question.subject({CELL: measure}, replace(side, name="a"), replace(side, name="b"), cold=cold)
        for factor in factors:
            if subject.is_whole and not (self._question.is_pytest or subject.may_read(factor)):
                remedy = f"Read it from REPRO_PARAMS, or put {{{factor}}} in the command."
                raise BadInput(f"--across: the program never reads '{factor}', so its cells would be alike.", remedy)
        return subject

    @cached_property
    def _shared(self) -> Side:
        return read_spec(self._asked.rest, self._question) if self._asked.rest else Side()

    @cached_property
    def _python(self) -> str | None:
        """The one that decides between requirements with markers."""
        pin = next((pin for pin in self._project.pins if pin.name == "python"), None)
        return self._shared.spec.python or next(iter(pythons_for(pin.versions if pin else None)), None)

    def _declared(self, package: str) -> Pin | None:
        pins = [pin for pin in self._project.requirements() if pin.name == package]
        pins = [pin for pin in pins if not pin.marker or applies(Requirement(str(pin)), self._python)]
        parts = dict.fromkeys(part for pin in pins for part in pin.versions.split(",") if part)
        lower_first = sorted(parts, key=lambda part: part.startswith(("<", "!")))
        return replace(pins[0], versions=",".join(lower_first)) if pins else None

    def _releases(self, package: str) -> Releases:
        spec = self._shared.spec if self._shared.spec.pinned else _ANY
        return Releases(package, spec, self._declared, self._question.offline)

    def _values(self, axis: str, typed: list[str]) -> list[str]:
        if not is_package(axis):
            return setting_values(axis, typed)
        if self._before and self._before.typed.get(axis) == typed:
            return self._before.axes[axis]  # A release that came out since the run began does not change it.
        return self._releases(axis).values(typed)

    def _cells(self, measure: Measure, axes: Mapping[str, list[str]]) -> tuple[list[Claimed], list[Absent]]:
        claims, absent = [], []
        cells = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())] if axes else []
        with self._progress.task("Planning the cells", len(cells)) as advance:
            for labels in cells:
                side = self._read(labels)
                try:
                    claims.append(Claimed(CELL, measure, None, self._placed(side, labels), dict(labels)))
                except BadInput as error:
                    absent.append(Absent(across=labels, reason=error.reason, remedy=error.remedy))
                advance(1)
        if absent and not claims:
            raise BadInput(absent[0].reason, absent[0].remedy)
        if measure.metric != FAILED:  # Otherwise the levels would differ by the build of torch too.
            self._specs = of_one_build(self._specs, offline=self._question.offline)
            claims = [replace(c, candidate=replace(c.candidate, spec=self._specs[c.candidate.name])) for c in claims]
        return claims, absent

    def _read(self, labels: Labels) -> Side:
        words = [f"{axis}={value}" for axis, value in labels.items() if not (axis == "cuda" and value in NO_CUDA)]
        typed = ",".join([*filter(None, [self._asked.rest]), *words])
        side = read_spec(typed, self._for_specs) if typed else Side()
        for note in side.notes:
            if note not in self._said:
                self._said.add(note)
                self._progress.note(note)
        return replace(side, spec=_ANY) if self._checkouts and not has_pins(typed) else side

    def _placed(self, side: Side, labels: Labels) -> Side:
        """Cells that differ only in their settings share an environment."""
        if side.named and not self._checkouts:
            self._specs[side.name] = side.spec
            return side
        pins = [f"{axis}-{value}" for axis, value in labels.items() if _is_of_environment(axis)]
        name = self._add("-".join(pins) or "project", {} if side.spec == _ANY else _stated(side.spec))
        return replace(side, name=name, spec=self._specs[name])

    def _add(self, label: str, stated: dict[str, Any]) -> str:
        whole = self._prefix + label
        name = as_name(whole) if as_name(whole) == whole else f"{as_name(whole)[:40]}-{digest(whole)[:6]}"
        if name not in self._specs:
            stated = stated | ({"pip": list(map(self._with_extras, stated["pip"]))} if "pip" in stated else {})
            spec = self._checkouts.add(name, None, stated) if self._checkouts else checked(stated, label)
            self._specs |= of_one_build({name: spec}, offline=self._question.offline)
        return name

    def _with_extras(self, requirement: str) -> str:
        """A cell's pin takes the place of the project's, and keeps the extras that the project asks for."""
        package, equals, version = requirement.partition("==")
        pin = self._declared(package)
        return f"{package}{pin.extras}=={version}" if pin and equals else requirement

    def _in_environment(self, name: str) -> Side:
        return replace(self._shared, name=name, spec=self._specs[name])

    def _shared_pins(self) -> dict[str, Any]:
        return _stated(self._shared.spec) if self._shared.spec.pinned else {}

    def _bounded(self) -> list[Pin]:
        names = sorted(dict.fromkeys(pin.name for pin in self._project.requirements()), key="python".__eq__)
        pins = [pin for name in names if (pin := self._declared(name)) and re.search(r"[<>~*]", pin.versions)]
        if not pins:
            where = "Run it in a project that declares one, such as numpy>=1.26."
            raise BadInput("--bounds: no dependency is declared with a lower or an upper bound here.", where)
        if self._shared.spec.python:
            pins = [pin for pin in pins if pin.name != "python"] or pins
        if has_pins(self._asked.rest or "") and (self._shared.spec.interpreter or self._shared.spec.image):
            raise BadInput(f"--bounds installs other releases, and {self._asked.rest} is used as it is.")
        return pins

    def _bound(self, pin: Pin) -> Declared:
        before = next((one for one in self._before.bounds if one.package == pin.name), None) if self._before else None
        with self._progress.task(f"Listing the releases of {pin.name}"):
            labels = list(before.releases) if before else self._releases(pin.name).all
            if pin.name == "python":  # pip installs a project on no other.
                labels = [label for label in labels if label in pythons_for(pin.versions)]
            releases = dict(self._of_releases(pin, labels))
        if not releases:
            raise BadInput(f"--bounds: no {pin.name} that meets {pin.versions} can be installed here.")
        # Python's releases are series here, and >=3.8.1 allows the series 3.8.
        specifier = re.sub(r"(?<=>=)(3\.\d+)\.\d+", r"\1", pin.versions) if pin.name == "python" else pin.versions
        return Declared(package=pin.name, specifier=specifier, releases=releases)

    def _of_releases(self, pin: Pin, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
        rest = self._shared_pins()
        rest |= {"python": self._python} if pin.marker else {}
        rest |= self._torch if pin.name not in (*TORCH_FAMILY, "python") and "torch" not in rest else {}
        for label in labels:
            stated = with_pin(rest, pin.name if pin.name in ("torch", "python") else "pip", pin.name, label)
            try:
                if not self._checkouts:
                    stated = with_stated_pins(stated, self._project, "the script's header", self._question.offline)[0]
                yield label, self._add(f"bound-{pin.name}-{label}", stated)
            except BadInput:
                if pin.name != "python":  # Otherwise no torch was built for it.
                    raise

    @cached_property
    def _torch(self) -> dict[str, Any]:
        """The project's own choice, so that a search of another package holds it still."""
        if not self._checkouts:
            return {}
        stated = _stated(self._specs[self._add("bound", self._shared_pins())])
        return {key: stated[key] for key in _OF_TORCH if key in stated and "torch" in stated}


def _stated(spec: EnvironmentSpec) -> dict[str, Any]:
    return spec.model_dump(mode="json", exclude_defaults=True)


def _is_of_environment(axis: str) -> bool:
    return is_package(axis) or not (axis in MODE_WORDS or "." in axis or axis.isupper())


def _ascend(values: Sequence[str]) -> bool:
    parsed = [version for value in values if (version := parse(value))]
    return len(parsed) == len(values) and parsed == sorted(parsed)
