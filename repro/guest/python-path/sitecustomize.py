"""Starts the probe in every Python process of a cold trial, then runs the environment's own sitecustomize."""

import os
import sys
import time

from _repro import notes, probe


def _run_the_hidden_one() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    finder = sys.modules["_frozen_importlib_external"].PathFinder
    spec = finder.find_spec(__name__, [path for path in sys.path if os.path.abspath(path) != here])
    if spec and spec.loader:
        spec.loader.exec_module(sys.modules["_frozen_importlib"].module_from_spec(spec))


_run_the_hidden_one()
if notes.FOLDER in os.environ:
    notes.start()
    probe.Probe(startup_seconds=time.process_time()).start()
