"""Workers in Apptainer containers, which need no root and no daemon."""

import os
import platform
import subprocess
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import cached_property

from repro.backends.apptainer_runner import ApptainerRunner, find_apptainer
from repro.backends.base import Launch
from repro.backends.containers import (
    WORKER_ARGUMENTS,
    ReadableData,
    container_user,
    memory_limit,
    places_for,
    readable_guest,
    worker_container,
)
from repro.backends.machine import describe_machine
from repro.backends.process import WorkerProcess
from repro.environments.building import roots
from repro.environments.building.containers import Container
from repro.environments.building.interpreters import system_layout
from repro.environments.building.mounted import mounted_stack
from repro.environments.building.stack import Stack
from repro.environments.store.children import log_end, run_tied
from repro.errors import MachineFailure
from repro.model.backends import APPTAINER
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock
from repro.model.machine import Machine
from repro.model.matrix import Limits
from repro.model.versions import numbers
from repro.progress import Progress

_COUNTS_BY_NAMESPACE = (5, 14)
"""From this kernel on, a limit on a user's processes counts only those in the container's user namespace."""
_WHOLE_MACHINE = ["0", "0", "4294967295"]
"""The map of user ids outside any user namespace."""
_WITHIN_LIMIT = 'ulimit -u "$0" 2>/dev/null || ulimit -p "$0"; exec "$@"'
"""bash calls the limit on processes -u, and dash -p."""


class ApptainerBackend:
    name, kind = APPTAINER.name, APPTAINER
    remote = False

    def __init__(self, progress: Progress, *, offline: bool = False) -> None:
        if (program := find_apptainer()) is None:
            remedy = "Load its module, or install it, which needs no root: `conda install -c conda-forge apptainer`."
            raise MachineFailure("There is no apptainer on the PATH.", remedy)
        self._program, self._progress, self._offline = program, progress, offline
        self._runner = ApptainerRunner(program, progress, offline=offline)
        self._data = ReadableData(container_user(), progress)
        kernel = numbers(platform.release().partition("-")[0])
        self._limits_processes = self._has_own_users() and kernel >= _COUNTS_BY_NAMESPACE

    def _has_own_users(self) -> bool:
        """Whether a container gets a user namespace. This is also the check that one starts at all."""
        mounts, links = system_layout()
        with roots.bare_root(links, self._progress) as root:
            container = Container(self._runner.image_of_root(root), ["cat"], mounts)
            with self._runner.invocation(container, ["/proc/self/uid_map"]) as start:
                done = run_tied(start.command, env=start.variables)
        if done.returncode:
            raise MachineFailure(
                f"Apptainer cannot start a container here:\n{log_end(done.stderr.decode(errors='replace'))}",
                "It needs user namespaces, or an installation by the administrator. Or use --backend local.",
            )
        return os.getuid() != 0 and done.stdout.decode().split() != _WHOLE_MACHINE

    @staticmethod
    def available() -> bool:
        return find_apptainer() is not None

    def version(self) -> str:
        return subprocess.check_output([self._program, "version"], text=True).strip()

    def build(
        self, spec: EnvironmentSpec, lock: Lock | None, *, complete: bool = False
    ) -> AbstractContextManager[Stack]:
        return mounted_stack(self._runner, spec, lock, self._progress, offline=self._offline)

    def machine(self) -> Machine:
        return self._machine

    @cached_property
    def _machine(self) -> Machine:
        return describe_machine()

    def gives_gpus(self) -> bool:
        return True

    def unenforced(self, limits: Limits) -> list[str]:
        return [] if self._limits_processes else ["processes"]

    def launch(self, launch: Launch) -> WorkerProcess:
        container = worker_container(self._data.given(launch), readable_guest())
        if self._limits_processes:
            limited = ["/bin/sh", "-c", _WITHIN_LIMIT, str(launch.limits.processes), *container.python]
            container = replace(container, python=limited)
        # A control group of its own would take the trial out of its Slurm job's, so the worker watches the memory.
        places = replace(places_for(launch), memory=memory_limit(launch, self._machine.memory))
        held = ExitStack()
        start = held.enter_context(self._runner.invocation(container, WORKER_ARGUMENTS, gpus=bool(launch.gpus)))
        return WorkerProcess(start.command, start.variables, "/", places, held.close)

    def close(self) -> None:
        self._data.close()
        self._runner.close()
