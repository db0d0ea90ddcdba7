"""What each release stored opens, with the same meaning and under the same names. See docs/formats.md."""

import json
import shutil
import zipfile

import pytest

from repro.analysis.results import analyse
from repro.environments.locking.locks import current_lock, read_lock
from repro.errors import BadInput
from repro.matrix.load import load_matrix, parse_matrix
from repro.model import migrations
from repro.model.base import NewerFormat, parse_stored
from repro.model.history import History
from repro.model.lock import Lock
from repro.model.manifest import Manifest, Original
from repro.model.plan import Plan, cell_id
from repro.model.results import Results
from repro.model.run import Obstacle, Trial
from repro.model.triage import Triage
from repro.planning.matrices import plan_matrix
from repro.progress import SILENT
from repro.remote import catalog
from repro.remote.fetch import open_source
from repro.runs.folder import RunFolder
from tests.support.project import ROOT

FORMATS = ROOT / "tests/fixtures/formats"
FIRST = FORMATS / "format-1"
FILES = {
    Plan: "runs/bisection/plan.json",
    Trial: "runs/claims/trials.jsonl",
    Obstacle: "runs/claims/obstacles.jsonl",
    Lock: "images/pinned.lock.json",
    Results: "runs/bisection/results.json",
    Original: "runs/replay/original.json",
    History: "runs/history.json",
    Triage: "triage.json",
    Manifest: "s3.zip",
}
CLAIMS = [
    ("cause", "reproduced", [["slow"]], ["tint"]),
    ("same", "not_reproduced", [], []),
    ("same", "not_reproduced", [], []),
    ("curve", "reproduced", [["slow"]], []),
    ("no-gpu", "not_run", [], []),
    ("raises", "reproduced", [["crash"]], []),
    ("smaller", "reproduced", [["room"]], []),
]
TRANSITIONS = [("1.13.0", "1.14.0", "broke"), ("1.15.0", "1.16.0", "fixed")]
each_release = pytest.mark.parametrize("stored", sorted(FORMATS.glob("format-*")), ids=lambda path: path.name)
each_kind = pytest.mark.parametrize("kind", FILES, ids=lambda kind: kind.format_name)


def objects(stored):
    with zipfile.ZipFile(stored / "s3.zip") as bucket:
        return {key: bucket.read(key) for key in bucket.namelist()}


def document(stored, kind):
    if kind is Manifest:
        return next(json.loads(content) for key, content in objects(stored).items() if key.startswith("manifests/"))
    text = (stored / FILES[kind]).read_text()
    found = json.loads(text.splitlines()[0] if FILES[kind].endswith(".jsonl") else text)
    # The command adds what it wrote to a triage.
    return {key: value for key, value in found.items() if key in Triage.model_fields} if kind is Triage else found


def read(kind, stated):
    return parse_stored(kind, json.dumps(stated), "file")


def verdicts(results):
    return [(claim.claim, claim.verdict, claim.causes, claim.cleared) for claim in results.claims]


def transitions(results):
    return [(step.before, step.to, step.change) for step in results.bisection.transitions]


@each_release
@each_kind
def test_a_stored_record_opens_and_is_written_again_in_the_current_format(stored, kind):
    record = read(kind, document(stored, kind))
    again = json.loads(record.model_dump_json(exclude_defaults=True, by_alias=True))
    assert again["format"] == migrations.current_version(kind.format_name)
    assert read(kind, again) == record


@each_release
def test_stored_trials_give_the_verdicts_that_they_gave(stored):
    for run, summary, expected in (("claims", verdicts, CLAIMS), ("bisection", transitions, TRANSITIONS)):
        folder = stored / "runs" / run
        then = parse_stored(Results, (folder / "results.json").read_bytes(), run)
        assert summary(analyse(RunFolder(folder).read())) == summary(then) == expected
    assert transitions(read(Original, document(stored, Original)).results) == TRANSITIONS


@each_release
def test_a_stored_matrix_finds_its_lock_and_plans_what_it_planned(stored):
    plan, run = plan_matrix(load_matrix(stored / "matrix.yaml")).plan, RunFolder(stored / "runs/claims").read()
    assert [scenario.claims for scenario in plan.scenarios] == [scenario.claims for scenario in run.plan.scenarios]
    assert current_lock("pinned", plan.environments["pinned"], stored / "images").key == run.locks["pinned"].key


@each_release
def test_a_folder_of_stored_runs_is_reported_and_indexed(stored, tmp_path, repro):
    runs = shutil.copytree(stored / "runs", tmp_path / "runs")
    assert len(repro("history", runs)["runs"]) == 3
    assert [claim["verdict"] for claim in repro("report", runs / "claims")["claims"]] == [c[1] for c in CLAIMS]


@pytest.mark.registry
@each_release
def test_a_stored_run_resumes(stored, tmp_path, repro, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "project"))
    lines = tmp_path / "project/runs/claims/trials.jsonl"
    kept = "".join(lines.read_text().splitlines(keepends=True)[:-2])
    lines.write_text(kept)
    resumed = repro("run", "--resume", "--backend", "local", "--out", "runs/claims")
    assert [claim["verdict"] for claim in resumed["claims"]] == [claim[1] for claim in CLAIMS]
    assert lines.read_text().startswith(kept + "{")


@each_release
def test_a_published_run_is_found_under_its_keys(stored, tmp_path):
    manifest, bucket = read(Manifest, document(stored, Manifest)), objects(stored)
    keys = {catalog.file_key(manifest, path) for path in manifest.files}
    assert keys | {catalog.manifest_key(manifest.run, 1), "history.json"} == set(bucket)
    assert catalog.page_key("r") == "runs/r/index.html"
    (tmp_path / "given.zip").write_bytes(bucket[catalog.file_key(manifest, "replay.zip")])
    assert transitions(analyse(open_source(str(tmp_path / "given.zip"), tmp_path, SILENT).read())) == TRANSITIONS


@pytest.mark.s3
@each_release
def test_a_published_run_gets_a_new_link(stored, repro, monkeypatch):
    import requests

    from tests.support import s3

    address = s3.fresh_prefix(monkeypatch)
    for key, content in objects(stored).items():
        s3.server().client.put_object(Bucket=s3.BUCKET, Key=f"{address.rpartition('/')[2]}/{key}", Body=content)
    renewed = repro("publish", "--renew", document(stored, Manifest)["run"], address)
    assert "1.14.0" in requests.get(renewed["url"], timeout=60).text
    assert len(repro("history", address)["runs"]) == 1


@pytest.mark.parametrize(
    ("path", "key", "spec_key"),
    [
        (
            "format-1/images/pinned.lock.json",
            "f27a3302a8fa2a3ddbfb527b8aac518ca6af8566de3ed9c0ccdf6c89cf7050c0",
            "562eb8fd61fb7e3944da10fff9a9a21c4b472394d8dd8190bd599a4c09af61ca",
        ),
        (
            "lock-with-sources-1.json",
            "defe3fdb2d1e251eae6f66311c8fe2df6a96040dc30c07f65ef1b9a0ab5f3c38",
            "913fb7a62aee411c13c77090bd1d3cf690653ac7bceae31e18ea8bbef4a80137",
        ),
    ],
    ids=["plain", "every field"],
)
def test_lock_keys_never_change(path, key, spec_key):
    lock = read_lock(FORMATS / path)
    assert (lock.key, lock.spec.key) == (key, spec_key)


def test_cell_ids_never_change():
    assert cell_id({}) == "44136fa355b3678a"
    assert cell_id({"environment": "host", "side": 1}) == "8dd32de2adc79cd1"
    assert cell_id({"environment": "host", "side": 1.0}) == "eb3d5edcc6cda730"
    assert cell_id({"side": True, "environment": "host"}) == "96b3275c44ff2ac4"
    assert cell_id({"név": "é", "shape": [1, None, {"b": 2, "a": 1e-07}]}) == "7de4f384f69f2cef"


@each_kind
def test_a_newer_file_says_so_whatever_else_is_in_it(kind):
    newer = migrations.current_version(kind.format_name) + 1
    for stated in ({}, document(FIRST, kind) | {"novelty": 1}):
        with pytest.raises(NewerFormat, match=f"file comes from a newer repro: format {newer} ") as caught:
            read(kind, stated | {"format": newer})
        assert "damaged" not in str(caught.value)


def test_a_newer_part_of_a_file_says_so(tmp_path):
    with pytest.raises(NewerFormat):
        read(Original, {"format": 1, "results": {"format": 99}})
    with pytest.raises(NewerFormat, match="is for a newer repro"):
        parse_matrix("version: 99\nnovelty: 1", tmp_path / "matrix.yaml")
    folder = RunFolder(shutil.copytree(FIRST / "runs/claims", tmp_path / "run"))
    (folder.path / "trials.jsonl").write_text('{"format": 99, "ran_on": {"backend": "novel"}}\n')
    with pytest.raises(NewerFormat, match=r"trials.jsonl:1 comes from a newer repro"):
        folder.read()


@pytest.mark.parametrize("change", [{"novelty": 1}, {"format": 0}, {"format": "1"}, {"format": True}, {"format": None}])
@pytest.mark.parametrize("kind", [Plan, Trial, Lock, Manifest])
def test_reading_stays_strict(kind, change):
    with pytest.raises(BadInput, match="file: damaged"):
        read(kind, document(FIRST, kind) | change)


def test_each_step_is_applied_once_and_only_to_older_files(monkeypatch):
    now = migrations.current_version("trial")
    steps = {now + 1: [lambda trial: trial | {"seed": trial["seed"] * 10}]}
    monkeypatch.setitem(migrations.STEPS, "trial", migrations.STEPS["trial"] | steps)
    old = document(FIRST, Trial)
    trial = read(Trial, old)
    assert trial.seed == old["seed"] * 10 != 0
    assert parse_stored(Trial, trial.model_dump_json(exclude_defaults=True), "file") == trial
    assert Trial(**{key: value for key, value in trial if key != "format"}) == trial
    with pytest.raises(BadInput, match="damaged"):
        read(Trial, {})
