"""Run someone's run again from its plan, locks, scripts and seed."""

import shlex
from contextlib import closing, nullcontext
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from repro import __version__
from repro.analysis.investigations import investigation_of
from repro.analysis.results import analyse
from repro.backends.choose import open_backend, sandbox_backend
from repro.backends.machine import describe_machine
from repro.environments.building.tree_builds import checkout_of
from repro.environments.store import strangers
from repro.errors import BadInput, Unavailable
from repro.execution.placement import place
from repro.files import write_whole
from repro.model.manifest import ORIGINAL, Original
from repro.model.plan import METHOD, Plan, Planned
from repro.model.results import Results
from repro.model.run import Obstacle, Run
from repro.planning.planner import new_run_id
from repro.progress import SILENT, Progress
from repro.remote.fetch import open_source
from repro.remote.sandbox import TRUST, Admitted, Terms, admit
from repro.report.replay import SIDE_BY_SIDE, render_replay
from repro.runs.execute import Options
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from repro.runs.history import read_original
from repro.runs.lifecycle import Stages, run_plan
from repro.runs.start import REPORTS
from repro.scratch import scratch_folder


def replay(
    source: str, terms: Terms, out: Path | None = None, progress: Progress = SILENT, *, resume: bool = False
) -> tuple[RunFolder, Original, Results]:
    """The new run's folder, the run that it repeats, and its own results."""
    with scratch_folder() as scratch:
        theirs = open_source(source, scratch, progress)
        run = theirs.read()
        admitted = admit(run, terms)
        backend = terms.backend if terms.trust else _sandbox(terms.backend, run)
        scripts = {scenario.name: theirs.scripts(scenario.name) for scenario in run.plan.scenarios}
        # From the trials, which are the truth: results.json may be older, or say anything.
        original = Original(results=analyse(run), notes=admitted.notes)
        files = {ORIGINAL: original.model_dump_json(indent=1) + "\n"}
        planned = Planned(_anew(admitted.plan, out), scripts, locks=run.locks, files=files)
        options = Options(backend=backend, locks=scratch / "resolved", offline=terms.offline)
        stages = Stages(prepare=partial(_prepare, original, admitted, terms.trust, progress), report=_report)
        with nullcontext() if terms.trust else strangers.kept_apart(run):
            folder, results = run_plan(planned, options, progress, out=out, resume=resume, stages=stages)
    return folder, read_original(folder) or original, results


def _sandbox(asked: str, run: Run) -> str:
    """Without --trust, refuse a replay that could do nothing in a container."""
    if not any(spec.pinned for spec in run.plan.environments.values()):
        raise BadInput(
            "This run's environments are Pythons of this machine: its code would run in no container.", TRUST
        )
    return sandbox_backend(asked, TRUST)


def _anew(plan: Plan, out: Path | None) -> Plan:
    run = new_run_id()
    changes = {
        "run": run,
        "created": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "tool": __version__,
        # Never the source: a signed link is a credential.
        "command": "repro replay " + shlex.quote(str(out or REPORTS / run)),
    }
    # New trials are judged by today's method, whichever judged the original.
    scenarios = [
        one.model_copy(update={"method": METHOD, "program": one.program.model_copy(update={"traced": True})})
        for one in plan.scenarios
    ]
    return plan.model_copy(update={**changes, "scenarios": scenarios})


def _prepare(
    original: Original, admitted: Admitted, trust: bool, progress: Progress, folder: RunFolder, options: Options
) -> Options:
    _remember(folder, original)
    allowed = admitted.plan.model_copy(update={"scenarios": admitted.runnable()})
    obstacles = [*admitted.obstacles, *_unfit(admitted.plan, allowed)]
    if not trust and not all(investigation_of(scenario).builds_ahead for scenario in allowed.scenarios):
        # A search resolves whatever it turns out to need. Offline it cannot, so its environments are built first.
        folder.reset_obstacles(obstacles)
        obstacles += _build_ahead(Run(allowed, locks=admitted.locks), folder, options, progress)
        options = replace(options, offline=True)
    return replace(options, obstacles=obstacles)


def _remember(folder: RunFolder, theirs: Original) -> None:
    """A folder that is being resumed must be a replay of that run, or hold no trial yet."""
    mine = folder.read()
    original = read_original(folder) or (None if mine.trials or mine.plan.run == theirs.results.run else theirs)
    # The source may be the replay itself: reports/latest has led here since it began.
    if original is None or theirs.results.run not in (original.results.run, mine.plan.run):
        remedy = "Name the replay's folder with --out."
        raise BadInput(f"{folder.path} is not a replay of {theirs.results.run}.", remedy)
    original = original.model_copy(update={"notes": list(dict.fromkeys([*original.notes, *theirs.notes]))})
    write_whole(folder.path / ORIGINAL, original.model_dump_json(indent=1) + "\n")


def _report(folder: RunFolder) -> Results:
    results = finish(folder)
    if original := read_original(folder):
        write_whole(folder.path / SIDE_BY_SIDE, render_replay(original, results, report="index.html"))
    return results


def _unfit(whole: Plan, allowed: Plan) -> list[Obstacle]:
    """Where a claim that is held back lacks a GPU too, that is the reason to give: --trust would not help."""
    machine = describe_machine()
    free = {(scenario.name, scenario.part, claim.id) for scenario in allowed.scenarios for claim in scenario.claims}
    held = [scenario for scenario in whole.scenarios if scenario not in allowed.scenarios]
    found = (obstacle for s in held for obstacle in place(whole, s, machine, lambda spec: True).obstacles)
    return [obstacle for obstacle in found if (obstacle.scenario, obstacle.part, obstacle.claim) not in free]


def _build_ahead(run: Run, folder: RunFolder, options: Options, progress: Progress) -> list[Obstacle]:
    """Returns why some cannot be built."""
    failed, machine = [], describe_machine()
    with closing(open_backend(options.backend, progress, offline=options.offline)) as backend:
        if not any(place(run.plan, s, machine, lambda spec: backend.gives_gpus()).given for s in run.plan.scenarios):
            return []
        for name, lock in run.locks.items():
            try:
                with checkout_of(run.plan, name, lock.spec, folder.scripts), backend.build(lock.spec, lock):
                    progress.note(f"{name} is built.")
            except Unavailable as error:
                failed.append(Obstacle(environment=name, reason=f"{name}: {error.reason}", remedy=error.remedy))
    return failed
