"""From axes as they are typed to the environments of a grid, with an index in a folder."""

import json
import sys
import tempfile
from pathlib import Path

import pytest

import repro
from repro.api.questions import question_of
from repro.environments.registries import indexes
from repro.errors import BadInput, UnexpectedVerdict
from repro.execution.environments import EnvironmentPool
from repro.matrix.load import load_matrix
from repro.planning.grids import Asked, plan_grid
from repro.planning.matrices import plan_matrix
from repro.progress import SILENT
from tests.support.environments import wheel
from tests.support.project import Project
from tests.support.trees import HERE

pytestmark = pytest.mark.slow
PROJECT = '[project]\nname = "mine"\nversion = "1"\ndependencies = ["lib[fast]>=1.1,<3", "other"]\n'


@pytest.fixture
def project(tmp_path, monkeypatch):
    (index := tmp_path / "pypi").mkdir()
    for version in ("1.0", "1.1.0", "1.1.1", "1.10.0", "2.0.0", "2.0.1", "3.0"):
        wheel(index, "lib", version)
    wheel(index, "lib", "3.1", yanked=True)
    wheel(index, "lib", "0.9", tag="cp27-cp27mu-manylinux1_x86_64")
    (folder := tmp_path / "mine").mkdir()
    (folder / "pyproject.toml").write_text(PROJECT)
    (folder / "test_it.py").write_text("def test_it(): ...\n")
    monkeypatch.setattr(indexes, "PYPI", str(index))
    monkeypatch.chdir(folder)
    return folder


def planned(folder, *across, earlier=None, **asked):
    question = question_of(None, ["pytest"], "repro grid", {})
    return plan_grid(question, Asked(across, **asked), SILENT, Path(tempfile.mkdtemp(dir=folder.parent)), earlier).plan


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("lib=2.0, 1.1", "1.1.1 2.0.1"),
        ("lib=1.1..latest", "1.1.1 1.10.0 2.0.1 3.0"),
        ("lib=1..2", "1.10.0 2.0.1"),
        ("lib=1.1.1..2.0.1", "1.1.1 1.10.0 2.0.0 2.0.1"),
        ("Lib==lowest,latest", "1.1.0 3.0"),
        ("lib=lowest..2.0", "1.1.0 1.1.1 1.10.0 2.0.1"),
        ("lib=1.7", "1.7"),
    ],
)
def test_an_axis_is_read(project, typed, values):
    assert planned(project, typed).scenarios[0].grid.axes == {"lib": values.split()}


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("lib", "NAME=VALUES"),
        ("lib=2.0..1.1", "older end"),
        ("lib=newest", "no version"),
        ("lib=1.0,other=2", "its own --across"),
        ("other=lowest", "no lower bound"),
        ("cuda=11.8..12.4", "no release of CUDA"),
    ],
)
def test_a_slip_is_refused(project, typed, said):
    with pytest.raises(BadInput, match=said):
        planned(project, typed)


def test_a_cell_has_the_project_with_its_own_version_in_place_of_the_declared_one(project):
    plan = planned(project, "lib=3.0", "env.MODE=a,b")
    [(name, spec)] = plan.environments.items()
    assert (sorted(spec.pip), [*spec.sources]) == (["lib[fast]==3.0", "other", "pytest"], ["mine"])
    assert [claim.candidate for claim in plan.scenarios[0].claims] == [
        {"environment": name, "env.MODE": mode} for mode in "ab"
    ]


def test_bounds_are_those_that_are_declared(project):
    [declared] = planned(project, bounds=True).scenarios[0].grid.bounds
    assert (declared.package, declared.specifier) == ("lib", ">=1.1,<3")
    assert [*declared.releases] == ["1.0", "1.1.0", "1.1.1", "1.10.0", "2.0.0", "2.0.1", "3.0"]


def test_a_new_release_does_not_change_a_run_that_is_resumed(project):
    before = planned(project, "lib=2..latest", bounds=True)
    wheel(project.parent / "pypi", "lib", "4.0")
    assert planned(project, "lib=2..latest", bounds=True, earlier=before).scenarios == before.scenarios
    assert planned(project, "lib=2..latest", bounds=True).scenarios != before.scenarios


def test_a_matrix_plans_its_grid_in_its_own_folder(project, monkeypatch):
    (project / "matrix.yaml").write_text(
        "version: 2\nscenarios:\n  support:\n    command: pytest\n    grid:\n      across: {lib: [1.10, 2..latest]}\n"
    )
    monkeypatch.chdir(project.parent / "pypi")
    found = plan_matrix(load_matrix(project / "matrix.yaml"), only={"lib": "1.10.0"})
    [scenario] = found.plan.scenarios
    assert (scenario.name, scenario.grid.axes) == ("support", {"lib": ["1.10.0", "2.0.1", "3.0"]})
    assert [claim.across for claim in scenario.claims] == [{"lib": "1.10.0"}]
    assert list(found.scripts["support"].rglob("test_it.py*"))


def test_a_factor_is_an_axis_and_cells_show_their_level(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.py").write_text("import sys\nprint('{\"loss\": %s}' % (6 / int(sys.argv[1])))\n")
    asked = {"across": {"size": [0, 2, 3]}, "command": ["python", "job.py", "{size}"], "with_": HERE, "out": "out"}
    result = repro.grid(**asked, metric="loss", rounds=2, backend="local")
    assert [(cell.state, cell.level) for cell in result.cells] == [("fails", None), ("passes", 3), ("passes", 2)]
    assert [cause.rule for cause in result.grids[0].causes] == ["param.size 0"]
    assert json.loads((result.folder / "results.json").read_text())["cells"] == result.document()["cells"]
    with pytest.raises(UnexpectedVerdict) as failure:
        repro.grid(**asked, metric="loss", rounds=2, backend="local", resume=True, check=True)
    assert failure.value.result.cells == result.cells


def test_a_grid_stands_beside_claims_in_a_matrix_and_can_be_published_and_replayed(tmp_path):
    project = Project(tmp_path, "say(value=P['side'] + 1)")
    (tmp_path / "job.py").write_text("import os\nassert os.environ['MODE'] != 'b'\nheld = b'x' * 50_000_000\n")
    for metric in ("time", "memory"):
        grid = {"across": {"env.MODE": ["a", "b"]}, "shared": "here", "metric": metric}
        project.matrix["scenarios"][metric] = {"script": "job.py", "rounds": 3, "grid": grid}
    project.save()
    printed = project.repro("run", "--out", "out", "--check", code=1).stdout
    assert "1 of 2 cells passes" in printed
    assert "worse" in printed
    found = repro.open_run(project.out)
    assert [cell.state for cell in found.cells] == ["passes", "fails"] * 2
    assert 0 < found.cells[0].level < 60 < 40e6 < found.cells[2].level
    project.repro("publish", "out", "--out", "public")
    project.repro("replay", "public", "--trust", "--out", "again")
    assert [cell.state for cell in repro.open_run(tmp_path / "again").cells] == ["passes", "fails"] * 2


def test_the_next_environments_are_built_while_these_cells_run(tmp_path, monkeypatch):
    project = Project(tmp_path, "assert P['environment'] != 'd'")
    project.matrix["environments"] = {name: {"interpreter": sys.executable} for name in "abde"}
    project.matrix["environments"]["c"] = {"interpreter": str(tmp_path / "gone")}
    project.save()
    monkeypatch.chdir(tmp_path)
    prepare, waited = EnvironmentPool._prepare, []

    def late(pool, name, needs):
        if name == "d":
            project.wait_for_trials(2)
            waited.append("a" in pool)  # Its turn is not over yet.
        prepare(pool, name, needs)

    monkeypatch.setattr(EnvironmentPool, "_prepare", late)
    cells = repro.grid("script.py", across="environment=a,b,c,d,e", backend="local", out="out").cells
    assert [cell.state for cell in cells] == ["passes", "passes", "unavailable", "fails", "passes"]
    assert ([cell.trials for cell in cells], waited) == ([1, 1, 0, 5, 1], [True])


@pytest.mark.registry
def test_a_lower_bound_that_is_too_low_is_found_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "mylib"\nversion = "1"\ndependencies = ["packaging>=23.0"]\n'
        '[tool.setuptools]\npy-modules = ["mylib"]\n'
    )
    (tmp_path / "mylib.py").write_text("def ok():\n    from packaging.utils import is_normalized_name\n")
    (tmp_path / "test_ok.py").write_text("import mylib\ndef test_ok(): mylib.ok()\n")
    [bound] = repro.grid(bounds=True, command=["pytest"], backend="local").bounds
    assert (bound.lower_holds, bound.upper_holds, bound.works_from) == (False, True, "23.2")
    assert (bound.below.across, bound.below.failures) == ({"packaging": "23.1"}, ["test_ok.py::test_ok"])
