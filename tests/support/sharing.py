"""Runs to publish and replay, and history entries, with figures that are chosen rather than measured."""

import json
import zipfile
from datetime import UTC, datetime, timedelta
from html.parser import HTMLParser

import requests

from repro.analysis.results import analyse
from repro.matrix.load import load_matrix
from repro.model.history import Entry, Outcome
from repro.model.lock import Lock, PipPackage
from repro.model.reach import Reach, traced
from repro.model.run import RanOn, Trial
from repro.planning.matrices import plan_matrix
from repro.runs.folder import RunFolder

SCRIPT = """\
import json, os
params, seed = json.loads(os.environ["REPRO_PARAMS"]), int(os.environ["REPRO_SEED"])
print(json.dumps({"cost": params["size"] * (1 + seed / 1000)}))
"""
CLAIMS = {"dearer": {"metric": "cost", "better": "lower", "baseline": {"size": 1}, "candidate": {"size": 2}}}
START = datetime(2026, 1, 1, tzinfo=UTC)


def start_run(root, run="run-1", *, day=0, script=SCRIPT, environment=None, beside=None, **scenario):
    """A planned run with no trials. Its one environment, `env`, is pinned and locked unless another is given."""
    project = root / f"project-{run}"
    project.mkdir(parents=True)
    for name, text in {"cost.py": script, **(beside or {})}.items():
        (project / name).write_text(text)
    params = {"environment": "env"} | scenario.pop("params", {})
    program = {} if "command" in scenario else {"script": "cost.py"}
    claims = {
        name: claim | {"params": {key: value for key, value in params.items() if key not in claim.get("across", {})}}
        for name, claim in scenario.pop("claims", CLAIMS).items()
    }
    matrix = {
        "version": 1,
        "seed": 7,
        "environments": {"env": environment or {"python": "3.11"}},
        "scenarios": {"cost": program | {"claims": claims, "rounds": 8} | scenario},
    }
    (project / "matrix.yaml").write_text(json.dumps(matrix, indent=1))
    planned = plan_matrix(load_matrix(project / "matrix.yaml"), run=run, command="repro run")
    plan = planned.plan.model_copy(update={"created": f"{START + timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}"})
    folder = RunFolder(root / run)
    folder.create(plan, planned.scripts)
    (folder.path / "matrix.yaml").write_text(planned.matrix_text)
    if environment is None:
        write_lock(folder)
    return folder


def write_lock(folder, version="2.1.0", url="https://files.example.org/torch.whl", **more):
    wheel = PipPackage(name="torch", version=version, url=url, sha256="a" * 64)
    folder.write_lock("env", Lock(spec=folder.read_plan().environments["env"], pip=[wheel], **more))


def add_rounds(folder, rounds=8, *, ratio=2.0, gpu="NVIDIA T4", log=b"all is well\n", artifacts=None, **trial):
    """`artifacts` and `trial` go with the last candidate. With no rise, the sides are traced too, as in a real run."""
    run = folder.read()
    claim, done = run.plan.scenarios[0].claims[0], max((t.round for t in run.trials), default=0)
    ran_on = RanOn(backend="docker", pinned=True, python="3.11.9", cpu="Xeon", gpus=[gpu], driver="550.54")
    for number in range(done + 1, done + rounds + 1):
        for cell, cost in ((claim.baseline, 1.0), (claim.candidate, ratio * (1 + number % 3 / 500))):
            last = number == done + rounds and cell is claim.candidate
            fields = {"metrics": {"cost": cost}, "ran_on": ran_on} | (trial if last else {})
            record = Trial(
                scenario="cost", round=number, seed=7 + number, cell=cell, started="2026-01-01", start="fork", **fields
            )
            folder.add_trial(record, log, artifacts if last else None)
    if ratio <= 1:
        for cell in (traced(claim.baseline, claim.candidate), traced(claim.candidate, claim.baseline)):
            found = {"cell": cell, "reach": Reach(factors=["size"]), "ran_on": ran_on}
            folder.add_trial(Trial(scenario="cost", round=1, seed=8, started="2026-01-01", start="fork", **found), log)
    (folder.path / "results.json").write_text(json.dumps(analyse(folder.read()).document()))
    return folder


def finished_run(root, run="run-1", *, day=0, **rounds):
    return add_rounds(start_run(root, run, day=day), **rounds)


def outcome(verdict="reproduced", machine="NVIDIA T4", **more):
    effect = {"reproduced": 1.5, "not_reproduced": 1.0, "inconclusive": 1.1, "not_run": None}[verdict]
    effect = more.pop("effect", effect)
    fields = {"scenario": "amp", "claim": "slower", "metric": "step_seconds", "scale": "ratio", "threshold": 1.1}
    figures = {"effect": effect, "interval": (effect - 0.04, effect + 0.04), "machine": machine} if effect else {}
    return Outcome(verdict=verdict, **fields | figures | more)


def entry(day, *outcomes, **more):
    return Entry(**{"run": f"run-{day:04d}", "created": START + timedelta(days=day), "outcomes": outcomes} | more)


def links_in(page):
    """Every address that a page points to, but its own anchors."""
    found = []

    class Parser(HTMLParser):
        def handle_starttag(self, tag, attrs):
            if tag == "a" and not (address := dict(attrs).get("href", "#")).startswith("#"):
                found.append(address)

    Parser().feed(page)
    return found


def fetch(address):
    """As someone with no account."""
    response = requests.get(address, timeout=60)
    assert response.status_code == 200, (address, response.text)
    return response


def repack(archive, target, changes):
    """A copy of a zip file with some members replaced, added or (with None) removed."""
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name, content in ({name: old.read(name) for name in old.namelist()} | changes).items():
            if content is not None:
                new.writestr(name, content)
    return target
