"""What release 8821798 stored and scheduled still opens and runs. That release made `fixtures/formats/cloud-1`."""

import json
import shutil
from pathlib import Path

import pytest

from repro.model.jobs import Closing, Conclusion, Dispatch, Owner, Submission, Supplied
from repro.progress import SILENT
from repro.remote.cloud import control, notify
from repro.remote.cloud.run_storage import RunStorage
from repro.remote.cloud.slurm.site import Slurm
from repro.remote.cloud.storage import SharedFolder
from repro.runs.folder import RunFolder
from tests.fixtures.formats import cloud
from tests.support.webhook import webhook

RUN, JOB = "20261221-023000-nightly", "one-1-2a646ce8"


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[2] / "fixtures/formats/cloud-1", tmp_path / "shared"))


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (Submission, "order.json"),
        (Owner, "owner.json"),
        (Supplied, "supplied.json"),
        (Dispatch, "dispatch.json"),
        (Closing, "closing.json"),
        (Conclusion, "conclusion.json"),
    ],
)
def test_each_record_of_a_run_is_read_and_written_under_its_released_key(stored, tmp_path, kind, name):
    record = RunStorage.of_run(SharedFolder(stored), RUN).read(kind)
    copy = SharedFolder(tmp_path / "copy")
    RunStorage.of_run(copy, RUN).write(record)
    assert list(copy.list()) == [f"work/{RUN}/{name}"]
    assert RunStorage.of_run(copy, RUN).read(kind) == record


def test_a_stored_run_gives_the_same_states_and_verdicts(stored, repro, tmp_path):
    status = repro("status", "latest", "--to", f"slurm:{stored}")
    assert (status["run"], status["state"]) == (RUN, "finished")
    assert [(job["state"], job["trials"]) for job in status["jobs"]] == [("done", 10), ("failed", 3), ("not_run", 0)]
    results = control.fetch(Slurm(stored), RUN, RunFolder(tmp_path / "fetched"))
    assert [claim.verdict for claim in results.claims] == ["reproduced", "not_run", "not_run"]
    concluded = json.loads((stored / "work" / RUN / "conclusion.json").read_text())
    assert notify.verdicts_of(results) == concluded["verdicts"]


def test_stored_watchers_hear_of_a_change_from_the_stored_verdicts(stored):
    with webhook() as hook:
        watchers = stored / "schedules/nightly/watchers.json"
        watchers.write_text(watchers.read_text().replace("https://hooks.example.org/T0", hook.url))
        now = Conclusion(verdicts={"one/dearer [size=1]": "not_reproduced"})
        notify.tell(SharedFolder(stored), "nightly", "20261222-023000-nightly", now, SILENT)
    assert hook.messages[0].endswith("one/dearer [size=1]: reproduced -> not_reproduced")


@pytest.mark.slow
def test_a_stored_schedule_fires_and_its_jobs_run_with_the_released_arguments(stored):
    cloud.fire(stored)
    run = cloud.RUN
    assert json.loads((stored / "reports" / run / "results.json").read_text())["claims"][0]["verdict"] == "reproduced"
    assert {key.replace(run, "RUN") for key in SharedFolder(stored).list() if run in key} >= {
        "work/-runs/RUN",
        "work/RUN/scripts.tar",
        f"work/RUN/jobs/{JOB}/attempts/001.json",
        f"work/RUN/jobs/{JOB}/trials/001-0000001-round1.json",
        "schedules/nightly/told/RUN.json",
    }


def test_a_run_submitted_in_format_3_opens(repro, tmp_path):
    stored = shutil.copytree(Path(__file__).parents[2] / "fixtures/formats/cloud-3", tmp_path / "shared")
    run = cloud.RUN
    assert repro("status", run, "--to", f"slurm:{stored}")["jobs"][0]["trials"] == 10
    assert control.fetch(Slurm(stored), run, RunFolder(tmp_path / "fetched")).claims[0].verdict == "reproduced"
