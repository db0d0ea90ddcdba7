import math
import random

import pytest

from repro.errors import BadInput
from repro.matrix.load import load_matrix
from repro.model.placeholders import fill
from repro.planning.matrices import plan_matrix
from repro.planning.source import choose_start
from tests.support.project import ROOT, Project


def planned(project, *names, **options):
    project.save()
    return plan_matrix(load_matrix(project.folder / "matrix.yaml"), names, **options).plan


@pytest.mark.parametrize("seed", range(25))
def test_each_combination_is_one_claim_whose_sides_differ_only_as_stated(tmp_path, seed):
    rng = random.Random(seed)
    across = {f"axis{n}": rng.sample([0, 1, 1.5, "a", None, [1]], rng.randint(1, 4)) for n in range(rng.randint(0, 3))}
    (scenario,) = planned(Project(tmp_path, claim={"across": across}, params={"side": 9, "shared": 7})).scenarios
    assert len({claim.id for claim in scenario.claims}) == scenario.family == math.prod(map(len, across.values()))
    for claim in scenario.claims:
        assert claim.baseline == {"environment": "host", "side": 0, "shared": 7, **claim.across}
        assert claim.changes == {"side"}


def test_choosing_some_claims_leaves_the_error_rate_shared_by_all():
    plan = plan_matrix(load_matrix(ROOT / "matrix.yaml"), ["amp-slowdown/autocast-slower"], only={"batch": "8"}).plan
    (scenario,) = plan.scenarios
    assert (len(scenario.claims), scenario.family) == (2, 13)
    with pytest.raises(BadInput, match="Did you mean 'amp-slowdown'"):
        plan_matrix(load_matrix(ROOT / "matrix.yaml"), ["amp-slowdwn"])


def test_a_swapped_environment_is_a_stand_in_and_still_needs_its_gpu(tmp_path):
    project = Project(tmp_path, environment={"torch": "2.5.1", "cuda": "12.6"})
    (claim,) = planned(project, swap={"here": "host"}).scenarios[0].claims
    assert (claim.environments, claim.requires.gpus) == (["host"], 1)
    assert claim.stand_in == "Run in host in place of here."


def test_an_environment_that_stands_in_labels_its_claims(tmp_path):
    project = Project(tmp_path, environment={"torch": "2.5.1", "stand_in": "Not the nightly."})
    assert planned(project).scenarios[0].claims[0].stand_in == "Not the nightly."


def test_what_is_expected_may_differ_by_combination(tmp_path):
    expect = [{"when": {"batch": 1}, "verdict": "reproduced"}, {"verdict": "not_reproduced"}]
    claims = planned(Project(tmp_path, claim={"across": {"batch": [1, 8]}, "expect": expect})).scenarios[0].claims
    assert [claim.expect for claim in claims] == ["reproduced", "not_reproduced"]


def test_a_scenario_takes_what_it_imports_and_lists_but_never_its_data(tmp_path):
    project = Project(tmp_path, "import model", files=["conf"], data={"corpus": "conf/corpus.txt"})
    for name in ("model.py", "layers/__init__.py", "unused.py", "conf/a.json", "conf/corpus.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("from layers import x" if name == "model.py" else "")
    files = planned(project).scenarios[0].program.files
    assert set(files) == {"script.py", "model.py", "layers/__init__.py", "conf/a.json"}


@pytest.mark.parametrize(
    ("source", "preload"),
    [
        ("import json, torch\nx = 1", ("torch",)),
        ('"""Doc."""\nimport os, json\np = json.loads(os.environ["A"])\nimport torch.nn\nx = 1', ("torch", "torch.nn")),
        ("import torch, os\nos.environ['MASTER_PORT'] = '1'", ("torch",)),
        ("print(1)", ()),
        ("import os\nos.environ['OMP_NUM_THREADS'] = '1'\nimport torch\nx = 1", None),
        ("import os\nos.environ.setdefault('A', '1')\nimport torch\nx = 1", None),
        ("import time\nt = time.time()\nimport torch\nx = 1", None),
        ("import sklearn, torch\nx = 1", None),
        ("import sys\nsys.path.insert(0, 'x')\nimport torch\nx = 1", None),
        ("import resource, torch\nresource.getrusage(0).ru_maxrss", None),
        ("import torch", None),
        ("print 'two'", None),
    ],
)
def test_a_script_starts_cold_wherever_a_fork_might_differ(source, preload):
    start = choose_start(source.encode(), [])
    assert (None if start.cold else start.preload) == preload


def test_placeholders_fill_whole_arguments_and_leave_other_braces():
    arguments = ["--name={name}", "{flag}", "{{name}}", "${name}", "{'a': 1}"]
    assert fill(arguments, {"name": "a b; c", "flag": True}) == [
        "--name=a b; c",
        "true",
        "{name}",
        "${name}",
        "{'a': 1}",
    ]
