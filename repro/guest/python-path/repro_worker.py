"""One round's worker in one environment: import once, then fork a trial for each request.

It reads JSON lines on standard input (the set-up, then one for each trial) and answers each with a marked line.
When its input closes, as it does if repro is killed, it ends the trial, removes its folder and leaves.
"""

import base64
import contextlib
import gc
import importlib
import json
import os
import select
import signal
import sys
import time
import traceback
from typing import Any, Dict, Iterator, List, Optional

import repro_child
import repro_probe
import repro_processes
from repro_output import Output
from repro_scratch import Scratch, remove

MARK = "repro-reply "
HERE = os.path.dirname(os.path.abspath(__file__))
_MEMORY_POLL_SECONDS = 0.05


class Worker:
    def __init__(self) -> None:
        # Nothing that an import or a trial prints or reads may touch the conversation.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._setup = json.loads(self._requests.readline().decode())
        setup = self._setup
        self._scratch = Scratch(setup["scratch"], setup["scripts"], setup["shared_cache"], setup["also_empty"])
        self._child: Optional[int] = None
        self._woken, self._wake = os.pipe()
        self._versions: Dict[str, Any] = {}

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            self._reply(self._start())
            for line in self._requests:
                request = json.loads(line.decode())
                self._reply(request if "ping" in request else self._trial(request))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if self._child:
                repro_processes.kill_trial(self._child)
                repro_processes.end_leftovers(self._child)
            remove(self._scratch.root)

    def _reply(self, reply: Dict[str, Any]) -> None:
        self._replies.write(("\n" + MARK + json.dumps(reply) + "\n").encode())
        self._replies.flush()

    def _start(self) -> Dict[str, Any]:
        self._scratch.reset()
        os.environ.update(self._scratch.variables(), **self._setup["env"])
        os.environ.setdefault("HOME", self._scratch.home)
        if self._setup["own_home"]:
            os.environ["HOME"] = self._scratch.home
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [HERE, os.environ.get("PYTHONPATH")]))
        os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)])
        sys.path.insert(1, HERE)
        with repro_processes.leaving_on_hang_up(self._requests.fileno()), _nothing_collected():
            unsafe = self._preload()
        self._versions = repro_probe.versions()
        repro_processes.adopt_orphans()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        return {"unsafe": unsafe}

    def _preload(self) -> Optional[str]:
        """Returns why this process is not fit to fork from, if it is not."""
        for name in self._setup["preload"]:
            try:
                importlib.import_module(name)
            except Exception as error:
                if isinstance(error, ModuleNotFoundError) and (name + ".").startswith("{}.".format(error.name)):
                    continue  # This environment lacks it. A trial that needs it will say so.
                return "importing {} raised {}".format(name, type(error).__name__)
        if getattr(sys.modules.get("torch.cuda"), "_initialized", False):
            return "an import started CUDA"
        return "an import started a process" if repro_processes.has_children() else None

    def _trial(self, request: Dict[str, Any]) -> Dict[str, Any]:
        output = Output(self._setup["patterns"])
        kills = repro_processes.memory_kills()
        pipes = [os.pipe(), os.pipe()]
        sys.stdout.flush()
        began = time.perf_counter()
        pid = self._child = os.fork()
        if pid == 0:
            self._be_the_trial(request, pipes)
        for _, writing in pipes:
            os.close(writing)
        streams = {pipes[0][0]: True, pipes[1][0]: False}
        ended = self._watch(pid, dict(streams), output, began + self._setup["timeout"])
        ended["seconds"] = time.perf_counter() - began
        repro_processes.end_leftovers(pid)
        self._child = None
        for stream, is_stdout in streams.items():
            os.set_blocking(stream, False)
            with contextlib.suppress(BlockingIOError):
                for chunk in iter(lambda: os.read(stream, 1 << 20), b""):  # noqa: B023
                    output.feed(chunk, is_stdout)
            os.close(stream)
        if ended["signal"] in ("SIGTERM", "SIGKILL") and not ended["stopped_for"]:
            # A scheduler that ends the whole job reaches this process next. That is no failure of the trial.
            time.sleep(0.5)
        reply = dict(output.close(), **ended)
        reply["full_disk"] = self._scratch.full_disk()
        reply["artifacts"], warnings = self._scratch.collect_artifacts()
        reply["warnings"] += warnings
        reply.update(pid=str(pid), contained=os.getpid() == 1, probes=self._scratch.probes(), versions=self._versions)
        reply.update(log=base64.b64encode(output.log()).decode(), memory_kills=repro_processes.memory_kills() - kills)
        self._scratch.reset()
        return reply

    def _be_the_trial(self, request: Dict[str, Any], pipes: List[Any]) -> None:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            repro_processes.separate()
            os.dup2(pipes[0][1], 1)
            os.dup2(pipes[1][1], 2)
            for descriptor in (*pipes[0], *pipes[1], self._woken, self._wake):
                os.close(descriptor)
            self._requests.close()
            self._replies.close()
            os.environ.update(request["env"])
            os.makedirs(os.path.join(self._scratch.work, self._setup["workdir"]), exist_ok=True)
            os.chdir(os.path.join(self._scratch.work, self._setup["workdir"]))
            command = request["command"]
            if command:
                status = repro_child.become([sys.executable, *command[1:]] if command[0] == "python" else command)
            elif self._setup["cold"]:
                status = repro_child.become([sys.executable, os.path.abspath(self._setup["script"])])
            else:
                status = repro_child.run_script(os.path.abspath(self._setup["script"]))
                repro_processes.flush_c_streams()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)

    def _watch(self, pid: int, streams: Dict[int, bool], output: Output, deadline: float) -> Dict[str, Any]:
        """Read until the trial's own process ends. Its children may hold the pipes open for longer."""
        stopped_for, limit, polled = None, self._setup["memory"], 0.0
        while True:
            ended, status, usage = os.wait4(pid, os.WNOHANG)
            if ended:
                break
            now = time.perf_counter()
            if now > deadline:
                stopped_for = stopped_for or "timeout"
            elif limit and now - polled > _MEMORY_POLL_SECONDS:
                polled = now
                if max([0] + [repro_probe.memory(str(p))[0] for p in repro_processes.descendants()]) > limit:
                    stopped_for = "memory"
            if stopped_for:
                repro_processes.kill_trial(pid)
            wait = _MEMORY_POLL_SECONDS if limit or stopped_for else min(deadline - now, 3600)
            for ready in select.select([self._requests.fileno(), self._woken, *streams], [], [], wait)[0]:
                if ready == self._requests.fileno():
                    sys.exit(0)
                chunk = os.read(ready, 1 << 20)
                if not chunk:
                    del streams[ready]
                elif ready in streams:
                    output.feed(chunk, streams[ready])
        peak = repro_probe.peak_of(usage)
        return {
            "status": os.WEXITSTATUS(status) if os.WIFEXITED(status) else None,
            "signal": _signal_name(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None,
            "stopped_for": stopped_for or ("memory" if limit and peak > limit else None),
            "peak": peak,
        }


@contextlib.contextmanager
def _nothing_collected() -> Iterator[None]:
    """What imports make lives as long as the worker, so neither it nor a trial need search that for garbage."""
    if not hasattr(gc, "freeze"):
        yield
        return
    usual = gc.get_threshold()
    gc.set_threshold(0)
    yield
    gc.freeze()
    if not gc.get_threshold()[0]:  # Unless an import chose its own.
        gc.set_threshold(usual[0])


def _signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return str(number)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError, SystemExit):
        Worker().serve()
    os._exit(0)
