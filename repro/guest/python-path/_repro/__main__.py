"""Starts a worker. A backend runs this file as a script."""

# ruff: noqa: E402
import time

STARTUP_SECONDS = time.process_time()
"""What Python took to start, as a cold trial's would."""

import os
import sys

sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

from _repro.worker import main

main(STARTUP_SECONDS)
