"""The imports that a worker makes once, and what a trial that is forked from it must be told of them."""

import contextlib
import gc
import importlib
import os
import sys
import time
from typing import Iterator, List, Optional, Tuple

from _repro import notes, processes


class Preload:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.seconds = 0.0
        """What they would take alone: workers import side by side, so the wait for a core is left out."""
        self.output: List[Tuple[bytes, bool]] = []
        """What they printed, and whether to standard output."""

    def run(self, names: List[str]) -> Optional[str]:
        """Returns why this process is not fit to fork from, if it is not."""
        began = time.perf_counter() - processes.seconds_waited_for_a_core()
        with _nothing_collected(), self._kept(1), self._kept(2):
            failed = _import_all(names)
        self.seconds = max(0.0, time.perf_counter() - processes.seconds_waited_for_a_core() - began)
        if failed:
            return failed
        if getattr(sys.modules.get("torch.cuda"), "_initialized", False):
            return "an import started CUDA"
        return "an import started a process" if processes.has_children() else None

    @contextlib.contextmanager
    def _kept(self, descriptor: int) -> Iterator[None]:
        path, usual = os.path.join(self._folder, "imports-{}".format(descriptor)), os.dup(descriptor)
        with open(path, "w+b") as kept:
            os.unlink(path)
            os.dup2(kept.fileno(), descriptor)
            try:
                yield
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                processes.flush_c_streams()
                os.dup2(usual, descriptor)
                os.close(usual)
            kept.seek(0)
            self.output.append((kept.read(1 << 20), descriptor == 1))


def _import_all(names: List[str]) -> Optional[str]:
    if names:
        importlib.import_module("logging")  # As torch is about to.
        notes.watch_logging()
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and (name + ".").startswith("{}.".format(error.name)):
                continue  # This environment lacks it. A trial that needs it will say so.
            return "importing {} raised {}".format(name, type(error).__name__)
    return None


@contextlib.contextmanager
def _nothing_collected() -> Iterator[None]:
    """What imports make lives as long as the worker, so it need not search that for garbage."""
    if not hasattr(gc, "freeze"):
        yield
        return
    usual = gc.get_threshold()
    gc.set_threshold(0)
    yield
    gc.freeze()
    if not gc.get_threshold()[0]:  # Unless an import chose its own.
        gc.set_threshold(usual[0])
