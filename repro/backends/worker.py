"""This side of the conversation with a worker (guest/python-path/_repro/worker.py)."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from repro.backends.base import Channel
from repro.errors import BadInput, Unavailable
from repro.model.matrix import MODES, Cell, modes_of, variables_of
from repro.model.metrics import kind_of
from repro.model.placeholders import fill
from repro.model.plan import INPUT, LENT, LENT_SMALL, MODELS, SCRIPT, PlannedScenario, Program
from repro.model.reach import TRACE
from repro.model.sides import GIT_OBJECTS, GIT_TEMPLATE, Checkout
from repro.model.symptoms import SYMPTOMS
from repro.privacy.ownership import watched_files

MARK = b"repro-reply "
START_SECONDS = 600
GRACE_SECONDS = 180
SLOWER_WHEN_TRACED = 3
MAX_REPLY_BYTES = 512 * 2**20
REUSE = "REPRO_MODE_REUSE"
"""With this variable, the compiler's set-up is kept in the shared cache too."""
_BUILT_IN = ("wall_seconds", "peak_rss_bytes", "total_rss_bytes", "peak_gpu_bytes")


def _line_of(message: dict[str, Any]) -> bytes:
    return json.dumps(message).encode() + b"\n"


def _message_patterns(scenario: PlannedScenario) -> list[str]:
    claims = scenario.all_claims
    failures = [claim.fails_with.message for claim in claims if claim.fails_with]
    return sorted(set(filter(None, [*failures, *(claim.warns_with for claim in claims)])))


def logged_metrics(scenario: PlannedScenario) -> list[str]:
    """Those that only the program can give."""
    metrics = {claim.metric for claim in scenario.all_claims if not claim.largest}
    return sorted(metrics - {*SYMPTOMS.values(), *_BUILT_IN})


def _project(program: Program, checkout: Checkout | None, places: dict[str, str]) -> dict[str, Any] | None:
    if program.project is None:
        return None
    git = GIT_TEMPLATE in places and {
        "template": places[GIT_TEMPLATE],
        "objects": places[GIT_OBJECTS],
        "commit": checkout and checkout.commit,
        "link": f"{program.project.folder}/.git",
    }
    sources = {name.removeprefix(LENT): place for name, place in places.items() if name.startswith(LENT)}
    named = [place for name, place in places.items() if not name.startswith("-")]
    return {
        "spare": watched_files(program),
        "sources": sources,
        "small": places.get(LENT_SMALL),
        "named": named,
        "git": git,
    }


class WorkerLost(Exception):
    """It went away, or stopped answering."""


class Worker:
    def __init__(
        self,
        channel: Channel,
        scenario: PlannedScenario,
        *,
        cold: bool,
        needs_gpu: bool,
        packages: Mapping[str, str] | None = None,
        has_sources: bool = False,
        stand_ins: Sequence[str] = (),
        watch_memory: bool = False,
        checkout: Checkout | None = None,
    ) -> None:
        self.channel, self.cold = channel, cold
        self._scenario, self._needs_gpu = scenario, needs_gpu
        self._attention = {"packages": dict(packages or {}), "has_sources": has_sources, "watch_memory": watch_memory}
        self._checkout, self._stand_ins = checkout, list(stand_ins)
        self.no_spare_core = False
        """Every core has a timed trial, so the worker and its trial stay on their own."""
        self._unread = bytearray()
        self._started = False
        self._unsafe: str | None = None
        with suppress(OSError):  # `ready` reports a worker that has gone.
            self.channel.send(_line_of(self._setup()))

    def _setup(self) -> dict[str, Any]:
        scenario, program, places = self._scenario, self._scenario.program, self.channel.places
        variables = {"WANDB_MODE": "offline"} | ({"REPRO_NEEDS_GPU": "1"} if self._needs_gpu else {})
        if program.varies_seeds:
            variables["REPRO_VARY_SEEDS"] = "1"
        if hub := places.data.get(MODELS):  # Under their present names and their older ones.
            variables |= {"HF_HUB_CACHE": hub, "HUGGINGFACE_HUB_CACHE": hub}
            variables |= {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
        if any(kind_of(claim.metric).timing and claim.metric != "wall_seconds" for claim in scenario.all_claims):
            variables["REPRO_WAIT_AT_CLOCKS"] = "1"
        if scenario.cache == "shared" and not any(kind_of(claim.metric).timing for claim in scenario.all_claims):
            variables[REUSE] = "1"
        if scenario.limits.gpu_memory:
            variables["REPRO_GPU_MEMORY"] = str(scenario.limits.gpu_memory)
        return (
            vars(places)
            | self._attention
            | {
                "script": program.script,
                "workdir": program.workdir,
                "cold": self.cold,
                "preload": [] if self.cold else program.preload,
                "patterns": scenario.patterns,
                "wanted": logged_metrics(scenario),
                "project": _project(program, self._checkout, places.data),
                "message_patterns": _message_patterns(scenario),
                "capture": program.capture,
                "checkout": self._checkout and self._checkout.model_dump(),
                "pytest": program.pytest,
                "stand_ins": self._stand_ins,
                "env": variables,
            }
        )

    def ready(self) -> str | None:
        """Wait for its imports. Returns why trials cannot be forked from it, if they cannot."""
        if self._started:
            return self._unsafe
        self._started = True
        try:
            reply = self._ask(None, START_SECONDS)
            if refusal := reply.get("refusal"):
                raise BadInput(refusal, "Make the patch against the version that this side installs.")
            self._unsafe = reply["unsafe"]
        except WorkerLost as lost:
            if self.cold or not self._scenario.program.preload:
                remedy = "Check that its Python is 3.6 or later and starts, and that 'limits' leaves it room."
                raise Unavailable(f"The worker did not start. {lost}".strip(), remedy) from lost
            self._unsafe = "the worker died while importing"
        return self._unsafe

    def lost(self) -> bool:
        """Whether it has gone since `ready`, which would be no fault of its next trial."""
        try:
            if self._started:
                self._ask({"ping": True}, GRACE_SECONDS)
        except WorkerLost:
            return True
        return False

    def run(
        self,
        cell: Cell,
        seed: int,
        *,
        cold: bool = False,
        tests: list[str] | None = None,
        bytecode: list[str] | None = None,
        trace: dict[str, Any] | None = None,
        variables: Mapping[str, str] | None = None,
        own: Sequence[str] = (),
    ) -> dict[str, Any]:
        """Any worker can run a `cold` trial. Given `bytecode` from earlier replies, the reply has what is new."""
        places, command = self.channel.places, self._scenario.program.command
        params = {key: value for key, value in cell.items() if key not in MODES}
        params |= {name: path for name, path in places.data.items() if not name.startswith("-")}
        given, _ = params.pop(INPUT, None), params.pop(TRACE, None)
        if script := params.pop(SCRIPT, None):
            command = ["python", str(script)]
        timeout = min(self._scenario.timeout, 1e8) * (SLOWER_WHEN_TRACED if trace else 1)
        request = {
            "input": given,
            "trace": trace,
            "timeout": timeout,
            "env": dict(variables or {})
            | variables_of(cell)
            | {f"REPRO_MODE_{mode.upper()}": value for mode, value in modes_of(cell).items()}
            | {"REPRO_PARAMS": json.dumps(params), "REPRO_SEED": str(seed)},
            "cold": cold,
            "no_spare_core": self.no_spare_core,
            "tests": tests,
            "own": list(own),
            "command": command and fill(command, {"seed": seed, "artifacts": f"{places.scratch}/artifacts"} | params),
        } | ({} if bytecode is None else {"bytecode": bytecode})
        return self._ask(request, timeout + GRACE_SECONDS)

    def _ask(self, request: dict[str, Any] | None, timeout: float) -> dict[str, Any]:
        try:
            if request:
                self.channel.send(_line_of(request))
            while not (line := self._line(timeout)).startswith(MARK):
                pass
            reply: dict[str, Any] = json.loads(line.removeprefix(MARK))
        except (OSError, ValueError) as error:
            raise WorkerLost(self.channel.stderr_tail().strip()) from error
        return reply

    def _line(self, timeout: float) -> bytes:
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            chunk = self.channel.receive(timeout)
            if not chunk or searched > MAX_REPLY_BYTES:
                raise BrokenPipeError
            self._unread += chunk
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line
