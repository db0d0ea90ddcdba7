"""A secret that was set for the run is gone from the shell that publishes."""

import gzip
import json

import pytest

from repro.analysis.results import analyse
from repro.cli.main import main
from repro.errors import BadInput
from repro.model.run import Failure, Obstacle, Trial
from repro.privacy.scrub import scrub_record
from repro.progress import SILENT
from repro.remote.staging import stage
from repro.runs.folder import RunFolder
from tests.support.sharing import SCRIPT, add_rounds, finished_run, start_run

KEY = "made-up-0123456789"


def contents(folder):
    return {str(path): path.read_bytes() for path in folder.path.rglob("*") if path.is_file()}


def holders(folder, secret=KEY):
    return [path for path, content in contents(folder).items() if secret.encode() in path.encode() + content]


def staged(folder):
    copy = RunFolder(folder.path.with_name("public"))
    return copy, stage(RunFolder(folder.path), copy.path, (), SILENT)


@pytest.mark.slow
def test_a_key_that_a_real_trial_prints_is_never_stored(tmp_path, monkeypatch):
    (tmp_path / "s.py").write_text(
        'import os\nprint("logging in with", os.environ["WANDB_API_KEY"])\nprint(\'{"loss": 1}\')'
    )
    claims = {"c": {"metric": "loss", "baseline": {"v": "a"}, "candidate": {"v": "b"}}}
    matrix = {"version": 1, "scenarios": {"s": {"script": "s.py", "rounds": 3, "claims": claims}}}
    (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    assert main(["run", "--out", "run"]) == 0
    monkeypatch.delenv("WANDB_API_KEY")

    folder = RunFolder(tmp_path / "run")
    copy, _ = staged(folder)
    assert holders(folder) == holders(copy) == []
    assert "logging in with (hidden:WANDB_API_KEY)\n" in copy.log_tail(copy.read().trials[0])


@pytest.mark.parametrize(("name", "secret"), [("WANDB_API_KEY", KEY), ("WHATEVER", "q8Zr2LmX4vTn7KpW1sYd5HbC")])
def test_it_is_hidden_wherever_a_trial_puts_it(tmp_path, monkeypatch, name, secret):
    monkeypatch.setenv(name, secret)
    packed = gzip.compress(secret.encode() * 9)
    folder = add_rounds(
        start_run(tmp_path),
        log=secret.encode(),
        artifacts={"a.txt": secret.encode(), f"{secret}.txt": b"", "config.gz": packed, "plot.png": b"\0\xff"},
        failure=Failure(kind="exception", type="OSError", message=secret),
        warnings=[secret],
        metrics={"cost": 2.0, "text": secret, secret: 1.0},
        curves={"text": [(1, secret)]},
    )
    folder.add_obstacle(Obstacle(environment="other", reason=secret, remedy=secret))
    monkeypatch.delenv(name)

    copy, manifest = staged(folder)
    assert holders(folder, secret) == holders(copy, secret) == []
    assert packed in contents(folder).values()
    assert [path.rpartition("/")[2] for path in manifest.withheld] == ["config.gz"]


def test_a_secret_that_the_shell_put_into_the_plan_is_not_published(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    folder = add_rounds(start_run(tmp_path, params={"login": KEY}))
    refused = start_run(tmp_path / "other", script=f"{SCRIPT}login = '{KEY}'\n")
    monkeypatch.delenv("WANDB_API_KEY")

    copy, _ = staged(folder)
    assert holders(copy) == []
    assert [analyse(one.read()).claims[0].verdict for one in (folder, copy)] == ["reproduced"] * 2
    with pytest.raises(BadInput, match="holds a credential"):
        staged(refused)


def test_a_variable_given_on_the_command_line_leaves_the_recorded_command(tmp_path):
    folder = start_run(tmp_path, env={"HF_TOKEN": KEY, "THREADS": "4"})
    command = f"repro compare s.py --env HF_TOKEN={KEY} --env THREADS=4"
    folder.write_plan(folder.read_plan().model_copy(update={"command": command}))
    assert folder.read_plan().command == "repro compare s.py --env HF_TOKEN=(hidden:HF_TOKEN) --env THREADS=4"
    assert folder.read_plan().scenarios[0].env["HF_TOKEN"] == KEY
    assert holders(staged(add_rounds(folder, log=KEY.encode()))[0]) == []


def test_nothing_else_is_damaged(tmp_path, monkeypatch):
    everyday = {"HISTSIZE": "100000", "MODE": "validation", "MODEL": "llama-2-7b-hf", "LR": "0.00012345", "SEED": "42"}
    for name, value in (everyday | {"DB_PASSWORD": "test", "PIN_SECRET": "12345678"}).items():
        monkeypatch.setenv(name, value)
    log = b"EOS_TOKEN=</s> lr=0.1 batch=32\n"
    log += b"SEED=42 validation of llama-2-7b-hf by length, test_loss 0.12345678 0.00012345\n"
    curve, metrics = b"step,loss\n100000,0.5\n", {"cost": 2.0, "test_loss": 12345678.0, "by": "length"}
    folder = start_run(tmp_path, env={"SORT_KEY": "length"})
    copy, _ = staged(add_rounds(folder, log=log, artifacts={"curve.csv": curve}, metrics=metrics))

    trial = copy.read().trials[-1]
    assert [(copy.path / path).read_bytes() for path in (trial.log, *trial.artifacts)] == [log, curve]
    assert (trial.metrics, copy.read_plan().scenarios[0].env) == (metrics, {"SORT_KEY": "length"})


def test_a_password_that_a_claim_matches_on_does_not_change_its_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "test")
    claim = {"fails_with": {"message": "test failed"}, "baseline": {"size": 1}, "candidate": {"size": 2}}
    folder = start_run(tmp_path, claims={"c": claim | {"metric": "failed"}})
    add_rounds(folder, 1, failure=Failure(kind="exception", type="OSError", message="test failed"))
    assert folder.read().trials[-1].failure.message == "test failed"


def test_publishing_still_hides_what_an_older_run_stored(tmp_path, monkeypatch):
    folder = finished_run(tmp_path, log=KEY.encode(), warnings=[KEY])
    assert holders(folder)
    monkeypatch.setenv("WANDB_API_KEY", KEY)
    assert holders(staged(folder)[0]) == []


def test_a_new_field_is_scrubbed_without_being_listed(tmp_path):
    class Later(Trial):
        frames: dict[str, list[Failure]]

    trial = finished_run(tmp_path).read().trials[0]
    later = Later(**dict(trial), frames={"key": [Failure(kind="signal", message="text")]})
    scrubbed = scrub_record(later, lambda text, key: text.upper())
    assert scrubbed.frames == {"KEY": [Failure(kind="signal", message="TEXT")]}
    assert (scrubbed.start, scrubbed.metrics) == ("fork", {"COST": 1.0})
