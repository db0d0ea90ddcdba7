"""All that can be known about a plan on this machine before anything is built. `plan` and `doctor` print it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from repro.analysis.investigations import investigation_of
from repro.analysis.requirements import cautions
from repro.cancellation import map_in_threads
from repro.environments.locking.availability import Availability, check_availability
from repro.environments.locking.locks import current_lock
from repro.errors import Unavailable
from repro.execution.placement import Placement, obstacle_for, place
from repro.model.backends import BackendKind
from repro.model.environment import EnvironmentSpec
from repro.model.machine import Machine
from repro.model.plan import Plan, PlannedScenario
from repro.model.run import Obstacle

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
