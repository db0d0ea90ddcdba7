import json
import signal
import subprocess
import sys
import threading
import time

import pytest
from pydantic import BaseModel, field_serializer

from repro.cancellation import interruptible, map_in_threads, on_cancel
from repro.cli.main import main


class Interrupting(BaseModel):
    value: int = 1

    @field_serializer("value")
    def _press(self, value):
        signal.raise_signal(signal.SIGINT)


def swallowed():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        return {"printed": "all the same"}


@pytest.fixture(autouse=True)
def as_in_a_terminal():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


@pytest.mark.parametrize("work", [Interrupting().model_dump_json, swallowed])
def test_an_interrupt_is_exit_130_and_one_document_wherever_it_lands(work, monkeypatch, capsys):
    monkeypatch.setattr("repro.matrix.schema.matrix_schema", work)
    assert main(["schema", "--json"]) == 130
    assert json.loads(capsys.readouterr().out)["error"] == "Stopped."


def test_the_next_call_is_not_interrupted():
    with pytest.raises(KeyboardInterrupt), interruptible():
        Interrupting().model_dump_json()
    with interruptible():
        time.sleep(0)


SWALLOWS = """
import signal, time
from repro.cancellation import Interrupted, interruptible, take_signals
take_signals()
try:
    with interruptible():
        try:
            signal.raise_signal(signal.SIGTERM)
        except BaseException:
            pass
        try:
            time.sleep(600)
        finally:
            time.sleep(0.3)
            print("cleaned up")
except Interrupted as stop:
    print(stop.number)
"""


@pytest.mark.slow
def test_a_swallowed_signal_comes_again_but_not_into_the_cleaning_up():
    done = subprocess.run([sys.executable, "-c", SWALLOWS], capture_output=True, text=True, timeout=60)
    assert done.stdout == "cleaned up\n15\n"


def test_a_signal_that_another_thread_receives_stops_the_work():
    stopped = threading.Event()

    def work(_):
        time.sleep(0.05)
        with on_cancel(stopped.set):
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            ended.append(stopped.wait(20))

    ended = []
    with pytest.raises(KeyboardInterrupt), interruptible():
        map_in_threads(work, [1], 1)
    assert ended == [True]
