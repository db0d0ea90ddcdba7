"""Run a program that ends when this process does, even by `kill -9`."""

import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from repro.cancellation import on_cancel


def run_tied(
    command: Sequence[str | Path], *, timeout: float | None = None, keeps_terminal: bool = False, **options: Any
) -> subprocess.CompletedProcess[bytes]:
    """Its children end with it. One that `keeps_terminal`, to ask for a passphrase, must end its own."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with (
        subprocess.Popen(command, start_new_session=not keeps_terminal, text=False, **options) as process,
        _unless_finished(f"kill -s TERM {process.pid}" if keeps_terminal else f"kill -s KILL -- -{process.pid}"),
        on_cancel(process.terminate if keeps_terminal else lambda: os.killpg(process.pid, signal.SIGKILL)),
    ):
        output, errors = process.communicate(timeout=timeout)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


@contextmanager
def _unless_finished(command: str) -> Iterator[None]:
    """A shell waits for word that the block is done. If its input closes first, it runs `command`."""
    if os.name != "posix":
        yield
        return
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read done || {command}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watch:
        yield
        watch.communicate(b"\n")


def log_end(log: str, lines: int = 40) -> str:
    return "\n".join(line[:400] for line in log.strip().splitlines()[-lines:])
