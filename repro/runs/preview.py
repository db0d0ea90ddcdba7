"""What a plan would do on this machine. Nothing is locked, built or run."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from repro.analysis.investigations import investigation_of
from repro.analysis.requirements import cautions
from repro.backends.choose import Backends
from repro.backends.machine import describe_machine
from repro.cancellation import map_in_threads
from repro.environments.locking.availability import Availability, check_availability
from repro.environments.locking.locks import current_lock
from repro.errors import Unavailable
from repro.execution.placement import Placement, obstacle_for, place
from repro.model.backends import AUTO, BackendKind
from repro.model.environment import EnvironmentSpec
from repro.model.machine import Machine
from repro.model.plan import Plan, PlannedScenario, cell_id
from repro.model.run import Obstacle
from repro.progress import SILENT

LOOKUPS_AT_ONCE = 8


@dataclass
class Outlook:
    """Of one scenario."""

    obstacles: list[Obstacle]
    notes: dict[str, list[str]] = field(default_factory=dict)
    """For each environment of a claim that can run, what is worth knowing of it."""


def foresee(
    plan: Plan,
    locks: Path,
    machine: Machine,
    gives_gpus: Callable[[EnvironmentSpec], bool],
    kind_for: Callable[[EnvironmentSpec], BackendKind],
    *,
    offline: bool = False,
) -> list[Outlook]:
    """One for each scenario. Registries are asked only about environments that nothing else rules out."""

    def look_up(name: str) -> Availability:
        spec = plan.environments[name]
        if (images := spec.named_images()) and not (kind := kind_for(spec)).sandbox:
            reason = f"It needs the image {images[0]}, and the {kind.name} backend runs none."
            return Availability(spec, Unavailable(reason, "Run it where Docker answers, with --backend docker."))
        return check_availability(spec, current_lock(name, spec, locks), offline=offline)

    def outlook_of(scenario: PlannedScenario, placement: Placement) -> Outlook:
        if known.environments != plan.environments:
            placement = place(known, scenario, machine, gives_gpus, kind_for)
        outlook = Outlook(list(placement.obstacles))
        stopped = {obstacle.claim for obstacle in placement.obstacles}
        scopes = investigation_of(scenario).claims()
        for scope in [scope for scope in scopes if scope.claim.id not in stopped] if stopped else scopes:
            errors = [(name, error) for name in scope.environments if (error := found[name].missing)]
            for name, error in errors[:1]:
                named = Unavailable(f"{name}: {error.reason}", error.remedy)
                outlook.obstacles.append(obstacle_for(scenario, scope.claim, named))
            for name in [] if errors else scope.environments:
                cards, capped = placement.pool[: min(placement.given[name], 1)], bool(scenario.limits.gpu_memory)
                said = [note for gpu in cards for note in cautions(known.environments[name], gpu, capped=capped)]
                outlook.notes[name] = found[name].unchecked + said
        return outlook

    placements = [place(plan, scenario, machine, gives_gpus, kind_for) for scenario in plan.scenarios]
    names = sorted({name for placement in placements for name in placement.given})
    found = dict(zip(names, map_in_threads(look_up, names, LOOKUPS_AT_ONCE), strict=True))
    known = plan.model_copy(update={"environments": plan.environments | {name: found[name].spec for name in names}})
    return list(map(outlook_of, plan.scenarios, placements))


def preview(plan: Plan, locks: Path, backend: str = AUTO, *, offline: bool = False) -> dict[str, Any]:
    scenarios, notes = [], dict[str, list[str]]()
    for scenario, outlook in zip(plan.scenarios, _outlooks(plan, locks, backend, offline), strict=True):
        blocked = {obstacle.claim: obstacle for obstacle in outlook.obstacles}
        for name, said in outlook.notes.items():
            notes[name] = list(dict.fromkeys([*notes.get(name, []), *said]))
        claims = [
            claim.model_dump(mode="json", include={"across", "metric", "better", "baseline", "candidate", "expect"})
            | {"claim": claim.name, "margin": str(claim.margin), "stand_in": claim.stand_in is not None}
            | {key: getattr(blocked.get(claim.id) if blocked else None, key, None) for key in ("reason", "remedy")}
            for claim in scenario.claims
        ]
        cells = {cell_id(cell) for claim in scenario.claims for cell in (claim.baseline, claim.candidate)}
        summary = {"scenario": scenario.name, "cells": len(cells), "rounds": scenario.rounds}
        scenarios.append(summary | {"cold": scenario.program.cold, "claims": claims})
    environments = [
        {"name": name, "state": _state(name, spec, locks), "needed": name in notes, "pins": spec.pins()}
        | {"notes": notes.get(name, [])}
        for name, spec in plan.environments.items()
    ]
    return {"format": 1, "environments": environments, "scenarios": scenarios}


def _outlooks(plan: Plan, locks: Path, backend: str, offline: bool) -> list[Outlook]:
    """An engine that cannot give a container a card is only noted, since another backend can run the same plan."""
    machine = describe_machine()
    with closing(Backends(backend, SILENT, offline=offline)) as backends:
        outlooks = foresee(plan, locks, machine, lambda spec: True, backends.kind_for, offline=offline)
        for outlook in outlooks if machine.gpus else []:
            for name, notes in outlook.notes.items():
                spec = plan.environments[name]
                if spec.cuda and not (opened := backends.open_for(spec)).gives_gpus():
                    notes.append(f"{opened.kind.no_gpu_reason} {opened.kind.no_gpu_remedy}")
    return outlooks


def _state(name: str, spec: EnvironmentSpec, locks: Path) -> str:
    if not spec.pinned:
        return "unpinned"
    if spec.floats:
        return "locked anew at each run"
    return "locked" if current_lock(name, spec, locks) else "locked on first use"


def describe(document: dict[str, Any]) -> Iterator[str]:
    yield "Environments"
    for entry in document["environments"]:
        yield f"  {entry['name']}: {entry['state']}{'' if entry['needed'] else '; not needed on this machine'}"
        yield from (f"    note: {note}" for note in entry["notes"])
    for scenario in document["scenarios"]:
        start = f"cold, because {scenario['cold']}" if scenario["cold"] else "forked"
        yield f"\n{scenario['scenario']}: {scenario['cells']} cells, at most {scenario['rounds']} rounds each; {start}"
        for claim in scenario["claims"]:
            before, after = claim["baseline"], claim["candidate"]
            changes = ", ".join(
                f"{factor} {_shown(before.get(factor))} -> {_shown(after.get(factor))}"
                for factor in before | after
                if _shown(before.get(factor)) != _shown(after.get(factor))
            )
            across = "".join(f" [{factor}={_shown(value)}]" for factor, value in claim["across"].items())
            yield f"  {claim['claim']}{across}{' (stand-in)' if claim['stand_in'] else ''}"
            yield f"    {claim['metric']} worse by over {claim['margin']} with {changes}"
            if claim["reason"]:
                yield f"    will not run: {claim['reason']}"
                yield f"      {claim['remedy']}"


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
