"""What repro itself costs: for a trial, and to start."""

import itertools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from bench.common import LOCK, REPRO, run_project, timed, write_project
from repro.backends.choose import is_available
from repro.bundled import bundled
from repro.environments.building import prefix
from repro.environments.building.images import image_stack
from repro.environments.store import cache
from repro.environments.store.engine import connect
from repro.model.backends import BACKENDS, LOCAL
from repro.model.run import Trial
from repro.progress import SILENT

SCRIPT = "import torch\nprint('{\"seconds\": %d}' % torch.ones(8).sum())"
_READS_ITS_SIDE = "import json, os\njson.loads(os.environ['REPRO_PARAMS'])['side']\n"


def trial_to_trial(trials: list[Trial], counts: Callable[[Trial], bool] = lambda trial: True) -> float:
    """The median time from the start of one trial to the start of the next in its round."""
    return statistics.median(
        (datetime.fromisoformat(after.started) - datetime.fromisoformat(before.started)).total_seconds()
        for before, after in itertools.pairwise(trials)
        if before.round == after.round and counts(before)
    )


def trials() -> dict[str, object]:
    """40 cells a round of a script that does nothing, against one `docker run` for each trial."""
    with tempfile.TemporaryDirectory() as name:
        write_project(Path(name), SCRIPT, {"across": {"cell": list(range(20))}})
        seconds, _, contained = run_project(Path(name), "docker")
        local = run_project(Path(name), "local")[2]
    stack = image_stack(connect(), LOCK, SILENT)
    plain = ["docker", "run", "--rm", "--network=none", "--entrypoint", stack.python[0], str(stack.image)]
    each = statistics.median(timed([*plain, *stack.python[1:], "-c", SCRIPT])[0] for _ in range(9))
    return {
        "seconds a trial, whole command, in containers": seconds / len(contained),
        "seconds a trial, docker run": each,
        "times faster": each / (seconds / len(contained)),
        "seconds a forked trial, container": trial_to_trial(contained),
        "seconds a forked trial, local": trial_to_trial(local),
    }


def first_verdict() -> dict[str, object]:
    """The whole command on each backend, from a cache that holds the packages and no environment. They take turns."""
    with cache.lease([]) as folder:
        for name, group in (("environment", LOCK.conda), ("system", LOCK.system)):
            prefix.install(group, [], folder / name, SILENT, offline=False)
    seconds: dict[str, list[float]] = {name: [] for name in BACKENDS if is_available(name)}
    for name in list(seconds) * 3:
        with cache.lease(packages := prefix.package_entries(LOCK.conda + LOCK.system)) as folder:
            write_project(folder / "project", _READS_ITS_SIDE + SCRIPT, {})
            (folder / "cache/packages").mkdir(parents=True)
            subprocess.run(["cp", "-al", *map(cache.path_of, set(packages)), folder / "cache/packages"], check=True)
            for entry in packages:  # No links, since `repro clean` writes to a marker.
                shutil.copy(cache.marker_of(entry), folder / "cache/packages")
            options: dict[str, Any] = {
                "cwd": folder / "project",
                "env": os.environ | {"REPRO_CACHE": str(folder / "cache")},
            }
            took, printed = timed([*REPRO, "run", "--offline", "--json", "--backend", name], **options)
            if (claim := json.loads(printed)["claims"][0])["verdict"] != "not_reproduced":
                raise SystemExit(f"{name} gave no verdict: {claim['reason']}")
            seconds[name].append(took)
            timed([*REPRO, "clean"], **options)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    ratios = {f"{name} against local": medians[name] / medians[LOCAL.name] for name in medians if name != LOCAL.name}
    return {"seconds": medians, **ratios}


def start_up() -> dict[str, object]:
    commands = {"--help": ["--help"], "plan": ["plan", "-f", str(bundled("matrix.yaml"))]}
    return {name: statistics.median(timed(REPRO + words)[0] for _ in range(9)) for name, words in commands.items()}
