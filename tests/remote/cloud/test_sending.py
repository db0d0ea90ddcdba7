"""`--to`, and what a schedule says of a change. Jobs run in the test itself."""

import sys

import pytest

import repro as package
from repro.environments.registries import indexes
from repro.environments.registries.indexes import PYPI
from repro.errors import BadInput
from repro.model.jobs import Dispatch
from repro.progress import SILENT
from repro.remote.cloud import control
from repro.remote.cloud.coordinator import coordinate
from repro.remote.cloud.job import run_job
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.site import SchedulerState
from repro.remote.cloud.slurm import site as slurm
from repro.runs.folder import RunFolder
from tests.support.demo import BROKEN, MENDED, publish_demo
from tests.support.environments import commit, wheel
from tests.support.webhook import webhook

pytestmark = pytest.mark.slow


class AtOnce(slurm.Slurm):
    """It stores a run as Slurm does, and runs the jobs where Slurm would queue them."""

    def dispatch(self, submission, progress):
        names = [job.name for job in submission.jobs]
        for name in names:
            run_job(self.storage, submission.plan.run, name, SILENT)
        RunStorage.of_run(self.storage, submission.plan.run).write(Dispatch(ids=dict(zip(names, names, strict=True))))

    def _start_gatherer(self, submission, started):
        coordinate(self, submission.plan.run, SILENT)
        return "gatherer"

    def look(self, submission, ids):
        return dict.fromkeys(ids, SchedulerState("ended"))

    def stop(self, *arguments):
        pass

    release = stop


@pytest.fixture
def to(project, tmp_path, monkeypatch):
    publish_demo(tmp_path / "demo", monkeypatch)
    monkeypatch.setattr(slurm, "with_cluster", lambda submission: submission)
    monkeypatch.setattr(slurm, "check_submission", lambda *arguments: [])
    monkeypatch.setattr(slurm, "Slurm", AtOnce)
    monkeypatch.setattr("repro.remote.cloud.job.SIGNAL_GRACE", 0)
    return f"slurm:{tmp_path / 'shared'}"


def test_a_search_is_one_job_and_its_locks_come_back(to, project):
    (project.folder / "use.py").write_text("import demo\nassert demo.VERSION < '1.3'\n")
    asked = {"package": "demo", "good": "1.0.0", "bad": "1.4.0", "with_": "python=3.11"}
    result = package.bisect("use.py", **asked, to=to)
    assert [(step.to, step.change) for step in result.bisection.transitions] == [("1.3.0", "broke")]
    assert {"demo-1.2.0", "demo-1.3.0"} <= RunFolder(result.folder).read().locks.keys()
    assert result.url == control.run_status(control.open_site(to), result.run).url == result.document()["url"]


def test_a_scheduled_backlog_tells_of_a_fix(to, project, tmp_path):
    (project.folder / "a.md").write_text(BROKEN)
    (project.folder / "b.md").write_text("Nothing to run.")
    with webhook() as hook:
        asked = {"to": to, "trust": True, "rounds": 3, "schedule": "nightly", "notify": hook.url}
        first = package.verify(["a.md", "b.md"], **asked)
        wheel(tmp_path / "demo/pypi", "demo", "1.5.0", files={"demo.py": "def broken(): pass"}, day="2024-09-01")
        second = package.verify(["a.md", "b.md"], **asked)
    assert [[row.status for row in one.reports] for one in (first, second)] == [
        ["still_happens", "not_run"],
        ["fixed", "not_run"],
    ]
    (message,) = hook.messages
    assert "a.md/newest: reproduced -> not_reproduced. Since demo 1.5.0." in message
    run = (second.folder / second.reports[0].report).parent
    assert (run / "report.md").read_text() == BROKEN
    assert "s3cr3t" not in (run / "plan.json").read_text()


@pytest.mark.parametrize("site", ["aws:lab", "slurm:nowhere"])
@pytest.mark.parametrize("reports", ["a.md", ["a.md"]])
def test_a_strangers_script_is_sent_only_to_a_sandbox(project, site, reports):
    (project.folder / "a.md").write_text(MENDED)
    with pytest.raises(BadInput, match="no sandbox"):
        package.verify(reports, to=site)
    assert not (project.folder / "nowhere").exists()


def test_a_file_that_was_not_named_stays_here(to, project, tmp_path):
    (project.folder / "use.py").write_text("import mine\n")
    (project.folder / "mine.py").write_text("KEY = 1\n")
    asked = {"baseline": "env.A=1", "candidate": "env.A=2", "metric": "output", "rounds": 3, "to": to}
    with pytest.raises(BadInput, match=r"neither committed nor named: mine\.py"):
        package.compare("use.py", **asked)
    assert not (tmp_path / "shared").exists()
    assert package.compare("use.py", **asked, include="mine.py").claims[0].rounds


@pytest.mark.parametrize(
    "flags", [{"job": {"gpus": 1}}, {"to": "slurm:x", "resume": True}, {"to": "slurm:x", "job": {"gpu": 1}}]
)
def test_a_slip_in_the_flags_sends_nothing(project, flags):
    with pytest.raises(BadInput):
        package.compare("cost.py", baseline="env.A=1", candidate="env.A=2", **flags)
    assert not (project.folder / "x").exists()


def test_a_project_goes_to_batch_only_with_the_data_that_it_would_be_lent(project):
    commit(project.folder, {".gitignore": "data.csv"})
    (project.folder / "data.csv").write_text("1")
    with pytest.raises(BadInput, match=r"could read data\.csv"):
        package.compare("cost.py", baseline="python=3.10", candidate="python=3.11", to="aws:lab")


def two_nights(project, to, old, new, script, change):
    (project.folder / "cost.py").write_text(script)
    sides = {"baseline": {"environment": "old"}, "candidate": {"environment": "new"}}
    project.write({"old": old, "new": new}, one=project.scenario({"dearer": {"metric": "cost", **sides}}))
    with webhook() as hook:
        for night in (lambda: None, change):
            night()
            package.submit(to=to, schedule="nightly", notify=hook.url)
    (message,) = hook.messages
    return message


def test_the_night_that_a_verdict_changes_finds_the_package(to, project, tmp_path):
    def publish(name, *versions):
        for version in versions:
            wheel(tmp_path / "demo/pypi", name, version, files={f"{name}.py": f"VERSION = {version!r}"})

    publish("other", "1.0")
    script = "import demo, json\nprint(json.dumps({'cost': 2 if demo.VERSION >= '1.6' else 1}))"
    floating = {"python": "latest", "pip": ["demo", "other"]}
    message = two_nights(
        project,
        to,
        {"python": "3.11", "pip": ["demo==1.0.0"]},
        floating,
        script,
        lambda: (publish("demo", "1.5.0", "1.6.0", "1.7.0"), publish("other", "2.0")),
    )
    assert "not_reproduced -> reproduced. The cause is demo 1.5.0 -> 1.6.0." in message


NEEDS_NOTHING_TO_BUILD = {
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
    "backend.py": """
import zipfile
def build_wheel(folder, *more, **named):
    with zipfile.ZipFile(f"{folder}/library-1-py3-none-any.whl", "w") as wheel:
        wheel.write("library.py")
        wheel.writestr("library-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: library\\nVersion: 1")
        wheel.writestr("library-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any")
        wheel.writestr("library-1.dist-info/RECORD", "")
    return "library-1-py3-none-any.whl"
""",
}


@pytest.mark.registry
def test_the_night_that_a_verdict_changes_finds_the_commit(project, tmp_path, to, monkeypatch):
    repository, hashes = tmp_path / "library", []

    def add(*costs):
        for cost in costs:
            hashes.append(
                commit(repository, NEEDS_NOTHING_TO_BUILD | {"library.py": f"COST = {cost}  # {len(hashes)}"})
            )

    add(1)
    monkeypatch.setattr(indexes, "PYPI", PYPI)  # For the build tools.
    script = "import json, library\nprint(json.dumps({'cost': library.COST}))"
    old, new = (
        {"interpreter": sys.executable, "sources": {"library": {"git": str(repository), **where}}}
        for where in ({"commit": hashes[0]}, {"branch": "main"})
    )
    message = two_nights(project, to, old, new, script, lambda: add(2, 2))
    assert f"The cause is commit {hashes[1][:12]} of library" in message
