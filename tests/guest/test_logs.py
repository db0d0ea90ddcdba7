"""Metrics where training programs put them."""

import importlib
import json
import sqlite3
import subprocess
import sys

import pytest

from repro.backends.base import PYTHON_PATH


@pytest.fixture
def find(monkeypatch):
    monkeypatch.syspath_prepend(str(PYTHON_PATH))
    logs = importlib.import_module("_repro.logs")

    def found(wanted, printed="", files=(), earlier=None, **metrics):
        stated = {"metrics": metrics, "curves": {}, "replaced": {}, "warnings": []}
        written = {str(path): (earlier or {}).get(str(path)) for path in files}
        return logs.find([wanted], stated, [printed.encode()], written)

    found.logs = logs
    return found


@pytest.mark.parametrize(
    ("wanted", "line"),
    [
        ("val_loss", "step {s}: train loss 9.5, val loss {v}"),
        ("loss", "iter {s}: loss {v}, time 12.50ms, mfu -100.00%"),
        ("val_loss", "Epoch {s}/20 | Train Loss: 9.5 | Val Loss: {v} | Val Acc: 91.2%"),
        ("Val Loss", "2026-01-02 10:11:12,345 - INFO - epoch={s} val_loss={v} lr=1e-3"),
        ("val_loss", "| end of epoch   {s} | time:  5.10s | valid loss  {v} | valid ppl   244.70"),
        ("val_loss", "Epoch {s}/5\n10/10 [====] - 1s 2ms/step - loss: 9.5 - val_loss: {v}"),
        ("val_loss", "Epoch {s}: 50%|# | 5/10 [00:01<00:01, 4.9it/s, val_loss=7]\nEpoch {s}: 100%|#| [val_loss={v}]"),
        ("eval_loss", "{{'eval_loss': {v}, 'eval_runtime': 0.1, 'epoch': {s}.0}}"),
        ("val_loss", "{{'eval_loss': '{v}', 'epoch': '{s}'}}"),
        ("test_loss", "Train Epoch: {s} [0/600 (0%)]\tLoss: 9.5\nTest set: Average loss: {v}, Accuracy: 98/100 (98%)"),
        ("train_loss", "Train Epoch: {s} [0/600 (0%)]\tLoss: 9.5\nTrain Epoch: {s} [64/600 (9%)]\tLoss: {v}"),
        ("loss", "Epoch [{s}/5], Step [1/2], Loss: 9.5\nEpoch [{s}/5], Step [2/2], Loss: {v}"),
        ("loss", "Epoch: [{s}][10/100]\tTime 0.1 (0.2)\tLoss {v} (7.0)\tAcc@1 0.5"),
        ("val/loss", "\x1b[32m[global_step {s}]\x1b[0m validation loss = tensor({v})"),
        ("val_loss", "[10:11:12] INFO trainer val loss {v} at step {s}"),
        ("step_time", "iter {s}: loss 2.5 min 3, step time {v}e3 ms"),
        ("val_acc", "Epoch {s}. Validation: loss 9.5, accuracy {v}."),
    ],
)
def test_a_curve_is_read_from_lines(find, wanted, line):
    curve = [(1, 0.75), (2, 0.5), (3, 0.25)]
    found = find(wanted, "\n".join(line.format(s=step, v=value) for step, value in curve))
    assert (found["metrics"][wanted], found["curves"][wanted]) == (0.25, curve)


def test_a_loss_that_became_nan_is_not_passed_over(find):
    assert find("loss", "step 1 loss 2.5\nstep 2 loss nan")["metrics"] == {"loss": "NaN"}


@pytest.mark.parametrize("wanted", ["loss", "test_loss", "accuracy"])
def test_a_name_that_fits_none_or_several_is_not_guessed(find, wanted):
    found = find(wanted, "epoch 1: dev loss 2.5, val loss 2.6")
    assert (found["metrics"], found["found"]) == ({}, ["dev_loss", "val_loss"])


def test_the_rows_of_a_table_are_no_curve(find):
    found = find("latency", "size 1 latency 2 ms\nsize 2 latency 3 s")
    assert (found["curves"], found["replaced"]) == ({}, {"latency": [0.002, 3]})


def test_a_json_line_comes_first_under_another_spelling(find):
    assert find("val_loss", "val loss 3", **{"Val Loss": 2.0})["metrics"]["val_loss"] == 2


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metrics.csv", "\ufeffepoch,step,train_loss,val_loss\r\n0,1,9,\r\n0,1,,0.5\r\n1,2,,0.25\r\n1,2,8,\r\n"),
        ("log.jsonl", '{"step": 1, "val": {"loss": 0.5}}\n{"step": 2, "val": {"loss": 0.25}}\n{"step": 3, "v'),
        ("state.json", json.dumps({"log_history": [{"step": s, "eval_loss": 0.5 / s} for s in (1, 2)]}, indent=1)),
        ("train.log", "step 1 val_loss 0.5\nstep 2 val_loss 0.25\n"),
        ("metrics/val/loss", "1700000000 0.5 1\n1700000001 0.25 2\n"),
    ],
)
def test_a_curve_is_read_from_a_file(find, tmp_path, name, content):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content, newline="")
    (tmp_path / "meta.yaml").touch()
    assert find("val_loss", files=[tmp_path / name])["curves"] == {"val_loss": [(1, 0.5), (2, 0.25)]}


def test_the_rows_of_an_earlier_run_are_skipped(find, tmp_path):
    (path := tmp_path / "log.csv").write_text("step,loss\n1,9\n2,9\n3,9\n")
    earlier = find.logs.before_trial([str(path)])
    path.write_text(path.read_text() + "1,0.5\n2,0.25\n")
    assert find("loss", files=[path], earlier=earlier)["curves"] == {"loss": [(1, 0.5), (2, 0.25)]}


def test_mlflows_database_gives_its_newest_run(find, tmp_path):
    database = sqlite3.connect(tmp_path / "mlflow.db")
    database.executescript("""
        CREATE TABLE runs (run_uuid, start_time); INSERT INTO runs VALUES ('old', 1), ('new', 2);
        CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
        INSERT INTO metrics VALUES ('loss', 9, 1, 'old', 1, 0),
            ('loss', 2, 2, 'new', 1, 0), ('loss', 0, 3, 'new', 2, 1);
    """)
    database.close()
    assert find("loss", files=[tmp_path / "mlflow.db"])["curves"] == {"loss": [(1, 2), (2, "NaN")]}


@pytest.mark.slow
@pytest.mark.parametrize(("wanted", "values"), [("val_loss", [0.5, 0.25]), ("train_accuracy", [0.5, 0.75])])
def test_tensorboards_events(find, tmp_path, wanted, values):
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(tmp_path)) as writer:
        for step, loss in ((10, 0.5), (20, 0.25)):
            writer.add_scalar("Loss/val", loss, step)
            writer.add_scalars("accuracy", {"train": 1 - loss, "val": 9}, step)
            writer.add_text("note", "no number", step)
    files = sorted(tmp_path.rglob("*tfevents*"))
    for path in files:  # A trial that is killed leaves half a record.
        path.write_bytes(path.read_bytes() + b"\x40\0\0")
    assert find(wanted, files=files)["curves"] == {wanted: list(zip((10, 20), values, strict=True))}


WANDB_RUN = """
import wandb

with wandb.init(mode="offline", settings=wandb.Settings(init_timeout=600, x_service_wait=600)) as run:
    for step, loss in ((10, 0.5), (20, 0.25)):
        run.log({"iter": step, "val": {"loss": loss}, "spans two blocks": "x" * 40_000})
"""


@pytest.mark.slow
def test_an_offline_run_of_wandb(find, tmp_path):
    variables = {"HOME": str(tmp_path), "WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    subprocess.run([sys.executable, "-c", WANDB_RUN], cwd=tmp_path, env=variables, check=True)
    files = [path for path in tmp_path.glob("wandb/offline-*/**/*") if path.is_file()]
    assert find("val_loss", files=files)["curves"] == {"val_loss": [(10, 0.5), (20, 0.25)]}


@pytest.mark.parametrize(("line", "unread"), [("{'loss': 0.5, 'epoch': 1.0}", False), ('{"loss": 0.5, "epo', True)])
def test_only_a_line_that_nothing_reads_is_said_to_be_unread(find, line, unread):
    reader = importlib.import_module("_repro.metrics").Metrics([])
    reader.read(line.encode(), True)
    assert bool(reader.close()["warnings"]) is unread
