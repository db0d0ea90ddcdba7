"""The plans of a backlog's reports as one plan, whose jobs share their environments."""

from collections.abc import Mapping
from typing import Any

from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.matrix import ENVIRONMENT
from repro.model.plan import Planned, PlannedScenario
from repro.planning.planner import new_run_id


def as_one_plan(plans: Mapping[str, Planned], command: str) -> Planned:
    """Each scenario takes its report's name. Two reports may mean different environments by one name."""
    environments: dict[str, EnvironmentSpec] = {}
    scenarios, scripts, locks = [], {}, dict[str, Lock]()
    for report, planned in plans.items():
        (scenario,), names = planned.plan.scenarios, {}
        for name, spec in planned.plan.environments.items():
            names[name] = name if environments.get(name, spec) == spec else f"{name}-{report[-8:]}"
            environments[names[name]] = spec
        scenarios.append(PlannedScenario.model_validate(_renamed(scenario.model_dump(), names) | {"name": report}))
        scripts[report] = planned.scripts[scenario.name]
        locks |= {names[name]: lock for name, lock in planned.locks.items()}
    whole = {"run": f"{new_run_id()}-backlog", "command": command, "environments": environments, "scenarios": scenarios}
    return Planned(next(iter(plans.values())).plan.model_copy(update=whole), scripts, locks=locks)


def _renamed(part: Any, names: Mapping[str, str]) -> Any:
    if isinstance(part, dict):
        return {
            key: names.get(value, value) if key == ENVIRONMENT and isinstance(value, str) else _renamed(value, names)
            for key, value in part.items()
        }
    return [_renamed(item, names) for item in part] if isinstance(part, list) else part
