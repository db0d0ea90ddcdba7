"""The claims that would test an alert's findings, with each tag as a factor."""

import re
from collections import Counter
from typing import Any, NamedTuple

from pydantic import JsonValue

from repro.intake.alerts.tags import ABSENT
from repro.intake.drafts.draft import Draft
from repro.matrix.load import factor_value
from repro.model.environment import EnvironmentSpec
from repro.model.matrix import ENVIRONMENT
from repro.model.triage import Alert, Finding, Triage

MOST_CROSSED = 4
"""Each crossed factor doubles the number of verdicts."""

_COMMENT = """\
A skeleton: its claims are not run until the script is filled in.
The `-regressed` claims also need the alert's two builds: point the two `interpreter` paths at them."""

_SCRIPT = '''\
"""Started from an alert. Build the benchmark that these factors describe, and time it.

{factors}
"""

import json
import os

import repro_helper

# Delete this call once the script runs every combination of the factors and prints its metric.
repro_helper.skip("{path} is a skeleton: fill it in, then delete its call to skip()")

params = json.loads(os.environ["REPRO_PARAMS"])
seed = int(os.environ["REPRO_SEED"])

# Print the time that the alert's benchmark measures:
# print(json.dumps({{"step_seconds": ...}}))
'''


class Factor(NamedTuple):
    name: str
    off: JsonValue
    on: JsonValue


def draft_triage(alert: Alert, result: Triage, draft: Draft) -> None:
    builds = [
        draft.add_environment(f"{draft.name}-{side}", EnvironmentSpec(interpreter=f"/path/to/{side}/bin/python"))
        for side in ("base", "affected")
    ]
    claims: dict[str, Any] = {}
    listed: dict[str, None] = {}
    for number, finding in enumerate(result.findings, 1):
        factors = _factors(finding, alert)
        claims |= _claims(f"finding-{number}", finding, factors, builds)
        listed |= dict.fromkeys(f"{factor.name}: {factor.off!a} or {factor.on!a}" for factor in factors)
    compared = f"The alert compares {result.base} with {result.affected}." if result.base and result.affected else None
    on_gpu = "cuda" in result.common or all("cuda" in f.tags + f.inseparable for f in result.findings)
    draft.add_scenario(
        draft.name, reported=compared and {"note": compared}, requires=on_gpu and {"gpus": 1}, claims=claims
    )
    draft.comment = _COMMENT
    described = "\n".join(listed).replace("\\", "\\\\").replace('"', '\\"')
    draft.script = _SCRIPT.format(path=draft.script_path, factors=described)


def _claims(name: str, finding: Finding, factors: list[Factor], builds: list[str]) -> dict[str, Any]:
    tags = ", ".join(finding.tags)
    crossed, fixed = factors[:MOST_CROSSED], factors[MOST_CROSSED:]
    return {
        name: {
            "title": f"A step is slower with {tags} than without",
            "metric": "step_seconds",
            "baseline": {factor.name: factor.off for factor in factors},
            "candidate": {factor.name: factor.on for factor in factors},
            "stand_in": "This compares settings in your own Python, not the alert's two builds.",
        },
        f"{name}-regressed": {
            "title": f"A step got slower between the two builds, with {tags} each on or off",
            "metric": "step_seconds",
            "baseline": {ENVIRONMENT: builds[0]},
            "candidate": {ENVIRONMENT: builds[1]},
            **({"params": {factor.name: factor.on for factor in fixed}} if fixed else {}),
            "across": {factor.name: [factor.on, factor.off] for factor in crossed},
        },
    }


def _factors(finding: Finding, alert: Alert) -> list[Factor]:
    """The tags that the list cannot separate are factors too, since a run can."""
    factors: dict[str, Factor] = {}
    members = set(finding.members)
    others = Counter(tag for index, row in enumerate(alert.rows) if index not in members for tag in row.tags)
    for tag in dict.fromkeys([*finding.core, *finding.inseparable, *finding.tags]):
        factor = _factor(tag, alert.columns, others)
        name = re.sub(r"\W+", "_", factor.name).strip("_")[:60] or "tag"
        while name in (ENVIRONMENT, "seed", "artifacts", *factors):
            name += "_tag"
        factors[name] = factor._replace(name=name)
    return list(factors.values())


def _factor(tag: str, columns: dict[str, str], others: Counter[str]) -> Factor:
    """A tag with a value is set against the commonest other value. Any other tag is a switch."""
    if tag.startswith(ABSENT):
        return Factor(tag.removeprefix(ABSENT), True, False)
    name, on = _setting(tag, columns)
    if on is True:
        return Factor(name, False, True)
    settings = (_setting(other, columns) for other, _ in others.most_common())
    return Factor(name, next((value for key, value in settings if key == name and value != on), None), on)


def _setting(tag: str, columns: dict[str, str]) -> tuple[str, JsonValue]:
    column = columns.get(tag, "#")
    name, equals, typed = tag.partition("=")
    if not equals:
        if column.startswith("#") or column == tag:
            return tag, True
        name, typed = column, tag
    try:
        value: JsonValue = factor_value(typed)
    except ValueError:
        value = typed
    return name, typed if value is None else value
