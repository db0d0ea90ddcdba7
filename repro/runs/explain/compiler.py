"""A fault of torch.compile: its stage, a minimal script from the graph, and then the subsystem and the operator."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from repro.analysis.accuracy import fails_own_check, observed, reference_of, ruling_from
from repro.analysis.failures import innermost, is_the_bug, same_failure
from repro.analysis.modes import EAGER, compiles
from repro.analysis.places.calls import Found
from repro.analysis.places.graphs import Excerpt, first_true, shrunk, whole
from repro.analysis.places.screen import Screen
from repro.backends.worker import REUSE
from repro.execution.recording import LAUNCHER, Sides
from repro.model.explanation import MOST_LINES, STAGES, CompilerFault, MinimalScript, Place
from repro.model.matrix import COMPILE, SUBSYSTEM, Cell
from repro.model.plan import PlannedScenario
from repro.model.reasons import reason
from repro.model.run import Failure, Trial
from repro.model.traces import Recorded, Trace
from repro.progress import Progress
from repro.runs.explain.base import Located
from repro.runs.explain.minimal import Minimizer, printed_by

MOST_LOGGED = 6000
STAGE_FOUND = "The fault is in the stage"
PLAINLY_WRONG = 0.01
"""A minimal script for a wrong result must not fail for rounding alone."""
_BY_OPERATOR = ("decomposition", "lowerings")
_NOT_INDUCTORS = ("decomposition", "pre_grad_graph")
"""The first has a backend of its own, and without the second nothing is compiled at all."""
_PRECISION_CASTS = "emulate_precision_casts"
Shows = Callable[[Trial], bool]


def may_be_the_compilers(cell: Cell, symptoms: Sequence[str], program: str | None) -> bool:
    is_compiled = cell[COMPILE] != "off" if COMPILE in cell else compiles(program or "")
    return is_compiled and not {"failure", "output"}.isdisjoint(symptoms)


def for_many_compiles(scenario: PlannedScenario, program: str | None, earlier: Sequence[Trial]) -> PlannedScenario:
    """Trials share their kernels, and are forked after the import of Dynamo.

    They are not where the program may set a variable that the import reads, or where a crash may need a fresh heap.
    """
    changes: dict[str, Any] = {"cache": "shared", "env": scenario.env | {REUSE: "1"}}
    is_plain = program and "environ" not in program and len(scenario.program.files) == 1
    if is_plain and not any(trial.failure and trial.failure.kind != "exception" for trial in earlier):
        changes["program"] = scenario.program.model_copy(update={"cold": None, "preload": ["torch", "torch._dynamo"]})
    return scenario.model_copy(update=changes)


class CompilerSearch:
    """Every trial is of the candidate, with another backend or with a part of the compiler turned off."""

    def __init__(self, sides: Sides, program: str | None, progress: Progress) -> None:
        self._sides, self._program, self._progress = sides, program, progress
        self._run = cache(self._run_once)
        self._settings: Cell = observed({})
        self._shows: Shows = lambda trial: False
        self._symptom, self._backend = "failure", "inductor"
        self._tolerance: float | None = None

    def _run_once(
        self, source: str | None = None, backend: str | None = None, subsystem: str | None = None
    ) -> Recorded:
        modes: Cell = {key: value for key, value in ((COMPILE, backend), (SUBSYSTEM, subsystem)) if value}
        return self._sides.run("candidate", "plain", source, settings=({} if source else self._settings) | modes)

    def explain(self, symptoms: Sequence[str]) -> dict[str, Any] | None:
        """The fields of an Explanation. None unless the symptom comes with the compiler and goes without it."""
        with self._progress.task("Running it compiled, and in eager mode"):
            if not self._sees_symptom(symptoms):
                return None
        top = self._run()
        with self._progress.task("Going through the backends"):
            backends = self._ablation()
        guilty = next((backend for backend, shows in backends.items() if shows), None)
        fault: dict[str, Any] = {"stage": guilty and STAGES[guilty], "backends": backends}
        if guilty:
            self._progress.note(f"{STAGE_FOUND} {STAGES[guilty]}.")
        script = excerpt = None
        if guilty and not (top.trial.failure and top.trial.failure.kind == "timeout"):
            self._backend = guilty
            with self._progress.task("Writing the minimal script"):
                excerpt = self._excerpt() if guilty != "eager" else None
                script = self._from_graph(excerpt) if excerpt else self._reduced()
            with self._progress.task("Turning parts of the compiler off"):
                fault |= self._subsystem(excerpt)
        if excerpt and len(excerpt.calls) == 1:
            fault.setdefault("operator", excerpt.calls[0].operator)
        log = _traceback(top.trial.failure) if top.trial.failure else printed_by(top)
        return {
            "symptom": self._symptom,
            "compiler": CompilerFault(**fault, log=log, ran_on=top.trial.ran_on),
            "script" if script else "no_script": script or reason("no_short_graph", lines=MOST_LINES),
        }

    def _sees_symptom(self, symptoms: Sequence[str]) -> bool:
        eager = self._run(None, "off").trial
        if eager.failure:
            return False
        top = self._run().trial
        if (failure := top.failure) and not fails_own_check(top):
            self._shows = lambda trial: trial.failure is not None and same_failure(trial.failure, failure)
            return "failure" in symptoms and is_the_bug(top, self._sides.claim.fails_with)
        reference = self._sides.run("candidate", "plain", settings=reference_of({})).trial
        ruling, screen = ruling_from([eager, top, reference]), Screen(self._sides.claim, self._sides.program)
        self._symptom = "output"
        if ruling.accuracy == "wrong":
            self._tolerance = PLAINLY_WRONG
            self._shows = lambda trial: ruling_from([eager, trial, reference]).accuracy == "wrong"
        elif failure:
            self._shows = fails_own_check
        elif ruling.differs():
            self._shows = lambda trial: ruling_from([eager, trial, reference]).differs()
        elif not screen.differ(eager, reference):
            self._shows = lambda trial: not trial.failure and screen.differ(eager, trial)
        return self._shows(top)

    def _ablation(self) -> dict[str, bool | None]:
        """Each backend does what the one before it does, and more. None where it fails in another way."""
        is_inductor = self._sides.claim.candidate.get(COMPILE) == "inductor" or (
            COMPILE not in self._sides.claim.candidate and "backend" not in (self._program or "backend")
        )
        found: dict[str, bool | None] = {"inductor": True} if is_inductor else {}
        for backend in STAGES:
            if backend not in found:
                trial = self._run(None, backend).trial
                found[backend] = self._shows(trial) or (None if trial.failure else False)
            if found[backend]:
                break
        return {backend: found[backend] for backend in STAGES if backend in found}

    def _script_shows(self, trial: Trial) -> bool:
        return fails_own_check(trial) if self._symptom == "output" else self._shows(trial)

    def _excerpt(self) -> Excerpt | None:
        def shows(excerpt: Excerpt) -> bool:
            source = excerpt.source()
            return source is not None and self._script_shows(self._run(source, self._backend, "none:0").trial)

        graphs = _compilers_trace(self._run(None, "repro_graphs")).graphs
        wholes = (one for graph in graphs for one in whole(graph, self._backend, self._tolerance, self._program or ""))
        if (first := next(filter(shows, wholes), None)) is None:
            return None
        smallest = shrunk(first, shows)
        return None if self._run(smallest.source(), "off").trial.failure else smallest

    def _from_graph(self, excerpt: Excerpt) -> MinimalScript:
        source = str(excerpt.source())
        failure = self._run(source, self._backend, "none:0").trial.failure
        said = str(innermost(failure))[:2000] if failure else ""
        return MinimalScript(source=source, route="graph", baseline="It passes.", candidate=said)

    def _reduced(self) -> MinimalScript | None:
        found = Found(Place(file="", line=0), "")
        return Minimizer(self._sides, self, self._symptom, found).reduced(self._program) if self._program else None

    def _subsystem(self, excerpt: Excerpt | None) -> dict[str, Any]:
        """The first one without which all is well, and the first of its applications with which it is not."""
        source = excerpt and excerpt.source()
        shows = self._script_shows if source else self._shows

        def is_well(subsystem: str, most: int) -> bool:
            trial = self._run(source, self._backend, f"{subsystem}:{most}").trial
            return not trial.failure and not shows(trial)

        if self._backend not in ("inductor", "aot_eager_decomp_partition"):
            return {}
        applied = dict(_compilers_trace(self._run(source, self._backend, "none:0")).applications)
        if self._backend == "inductor":
            applied = {name: applied[name] for name in applied if name not in _NOT_INDUCTORS}
            if applied and self._symptom == "output" and "float16" in (source or "") and is_well(_PRECISION_CASTS, 0):
                return {"subsystem": _PRECISION_CASTS}
        if (name := next((name for name in applied if is_well(name, 0)), None)) is None:
            return {}
        count = first_true(0, len(applied[name]), lambda most: not is_well(name, most))
        described = applied[name][count - 1]
        found = {"operator": _operator(described)} if name in _BY_OPERATOR else {"graph_pass": described}
        return {"subsystem": name} | {key: value for key, value in found.items() if value}

    # For the reducer, which takes lines out of the program itself.

    def locate(self) -> Located:
        return Located()

    def shows(self, source: str, found: Found) -> bool:
        if self._symptom == "output" and "manual_seed" in (self._program or "") and "manual_seed" not in source:
            return False  # These trials have a seed anyway, but a person's two runs would not.
        compiled = self._sides.run(
            "candidate", "plain", source, settings=observed({COMPILE: self._backend}), limited=True
        )
        if self._symptom == "failure" and not self._shows(compiled.trial):
            return False
        eager = self._sides.run("candidate", "plain", source, settings=observed(EAGER), limited=True)
        return self.shows_plainly(eager, compiled)

    def shows_plainly(self, baseline: Recorded, candidate: Recorded) -> bool:
        before, after = baseline.trial, candidate.trial
        if before.failure or after.failure:
            return not before.failure and self._script_shows(after)
        return self._symptom == "output" and Screen(self._sides.claim, self._sides.program).differ(before, after)


def _traceback(failure: Failure) -> str:
    """With paths from each package's name on, and without repro's own frames."""
    frames = (
        f'  File "{one.file}", line {one.line}, in {one.function}' for one in failure.frames if one.file != LAUNCHER
    )
    return "\n".join(["Traceback (most recent call last):", *frames, str(failure)])[-MOST_LOGGED:]


def _operator(described: str) -> str | None:
    """The bisector describes an operator by its `repr`, and a node by its name."""
    named = re.fullmatch(r"<OpOverload\(op='(.+)', overload='(.+)'\)>", described)
    return ".".join(named.groups()) if named else re.sub(r"_\d+$", "", described) or None


def _compilers_trace(recorded: Recorded) -> Trace:
    return recorded.traces.get("compiler") or Trace()
