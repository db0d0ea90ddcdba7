import copy
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from repro.errors import BadInput
from repro.matrix.load import parse_matrix
from repro.model.base import parse_stored
from repro.model.plan import Plan
from repro.planning.matrices import plan_matrix
from tests.support.properties import seeded

PATH = Path("/nowhere/matrix.yaml")
CLAIM = {"metric": "cost", "margin": "5%", "baseline": {"side": 0}, "candidate": {"side": 1}, "across": {"n": [1, 2]}}
CLAIM |= {"expect": [{"when": {"n": 1}, "verdict": "reproduced"}], "requires": {"memory": "1GiB"}, "at": "last"}
SCENARIO = {"command": "train {side}", "params": {"environment": "old"}, "timeout": "1m", "claims": {"slow": CLAIM}}
OLD = {"python": "3.9", "pip": ["six"], "sources": {"lib": {"git": "../lib", "commit": "v1"}}}
MATRIX = {"version": 2, "seed": 1, "environments": {"old": OLD}, "scenarios": {"case": SCENARIO}}

names = st.text("abcé_", min_size=1, max_size=4)
texts = st.text("ab1é .:,-#{}[]'\"%&*!~速", max_size=8) | st.sampled_from(["yes", "null", "1.10", "1e3", "007"])
scalars = st.none() | st.booleans() | st.integers(-(10**12), 10**12) | texts
scalars |= st.floats(-1e30, 1e30).filter(lambda number: number == 0 or abs(number) > 1e-30)
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=5)


def places(value, here=()):
    yield here
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*here, key))


def with_value(place, value):
    whole = inner = copy.deepcopy(MATRIX)
    for key in place[:-1]:
        inner = inner[key]
    inner[place[-1]] = value
    return whole


@pytest.mark.slow
@seeded()
@given(values)
def test_a_factor_reaches_the_stored_plan_with_its_value_and_its_type(value):
    text = json.dumps(with_value(("scenarios", "case", "params", "given"), value), ensure_ascii=False)
    plan = plan_matrix(parse_matrix(text, PATH)).plan
    for claim in parse_stored(Plan, plan.model_dump_json(), "plan").scenarios[0].claims:
        assert repr(claim.baseline["given"]) == repr(claim.candidate["given"]) == repr(value)


@seeded()
@given(st.lists(st.integers(0, 120), min_size=1, max_size=3))
def test_a_version_stays_as_it_was_typed(parts):
    typed = ".".join(map(str, parts))
    assert (
        parse_matrix(f"version: 1\nenvironments:\n  a: {{torch: {typed}}}", PATH).matrix.environments["a"].torch
        == typed
    )


@pytest.mark.slow
@seeded(300)
@given(st.sampled_from(list(places(MATRIX))[1:]), values, st.booleans())
def test_any_value_anywhere_is_planned_or_refused_with_a_line(place, value, flow):
    try:
        plan = plan_matrix(parse_matrix(yaml.safe_dump(with_value(place, value), default_flow_style=flow), PATH)).plan
    except BadInput as error:
        assert error.reason.split(":")[1].isdigit() or "there is no scenario" in error.reason
    else:
        assert all(claim.changes for claim in plan.scenarios[0].claims)
