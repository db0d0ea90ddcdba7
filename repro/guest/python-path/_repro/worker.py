"""One round's worker in one environment: import once, then fork a trial for each request.

It reads JSON lines on standard input (the set-up, then one for each trial) and answers each with a marked line.
When its input closes, as it does if repro is killed, it ends the trial, removes its folder and leaves.
"""

import contextlib
import fcntl
import json
import os
import signal
import sys
import time
from functools import partial
from typing import Any, Callable, Dict, List, Optional, Set

from _repro import child, logs, notes, packages, probe, processes, suite
from _repro.bytecode import Bytecode
from _repro.capture import Surroundings
from _repro.output import Output
from _repro.patch import DoesNotApply
from _repro.preload import Preload
from _repro.project import Project
from _repro.scratch import Scratch, encoded, remove
from _repro.side import Side
from _repro.watch import MemoryWatch, Watch

MARK = "repro-reply "
HERE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
SAVED_SECONDS = 100
_ERRORS = ("exception", "gpu_error")
_SET_PIPE_SIZE = 1031
_leave = os._exit


class Worker:
    def __init__(self, startup_seconds: float) -> None:
        self._startup_seconds = startup_seconds
        # Nothing that an import or a trial prints or reads may touch the conversation.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._setup = json.loads(self._requests.readline().decode())
        setup = self._setup
        self._scratch = Scratch(setup["scratch"], setup["scripts"], setup["shared_cache"], setup["also_empty"])
        self._scratch.stand_ins = setup["stand_ins"]
        self._surroundings = Surroundings(
            self._scratch.root, self._scratch.work, (setup["checkout"] or {}).get("commit")
        )
        self._project = Project(setup["project"], self._scratch.work) if setup["project"] else None
        self._child: Optional[int] = None
        self._woken, self._wake = os.pipe()
        self._workdir = os.path.normpath(os.path.join(self._scratch.work, setup["workdir"]))
        self._preload = Preload(self._scratch.root)
        # A worker that must watch the limit for itself has no cgroup of its own.
        self._contained = os.getpid() == 1 and not setup["memory"]
        self._import_notes: List[Dict[str, Any]] = []
        self._known: Dict[str, Any] = {}

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            self._reply(self._start())
            for request in map(json.loads, self._requests):
                self._reply(request if "ping" in request else self._trial(request))
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            if self._child:
                processes.kill_trial(self._child)
                processes.end_leftovers(self._child)
            remove(self._scratch.root)

    def _reply(self, reply: Dict[str, Any]) -> None:
        self._replies.write(("\n" + MARK + json.dumps(reply) + "\n").encode())
        self._replies.flush()

    def _start(self) -> Dict[str, Any]:
        side, scratch = None, self._scratch
        if self._setup["checkout"]:
            side = scratch.side = Side(self._setup["scripts"], self._setup["checkout"], scratch.root, scratch.work)
        try:
            self._scratch.reset()
        except DoesNotApply as refusal:
            return {"refusal": str(refusal)}
        os.environ.update(self._scratch.variables(), **self._setup["env"])
        os.environ.setdefault("HOME", self._scratch.home)
        if self._setup["own_home"]:
            os.environ["HOME"] = self._scratch.home
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [HERE, os.environ.get("PYTHONPATH")]))
        programs = [os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]
        os.environ["PATH"] = os.pathsep.join(programs + [scratch.programs] * bool(scratch.stand_ins))
        sys.path.insert(1, HERE)
        notes.start()
        provided = packages.provided_modules(self._setup["packages"], self._setup["has_sources"])
        installed = {module for modules in provided.values() for module in modules}
        if self._project:
            self._project.lay_out()
        own = self._hide_what_is_installed(set() if side and side.has_own_code else installed)
        if side:
            side.put_on_path(provided)
        with processes.leaving_on_hang_up(self._requests.fileno()):
            unsafe = self._preload.run(self._setup["preload"])
        self._cores = processes.Cores()  # An import may have chosen some.
        for name in sorted(own.keys() & sys.modules.keys() - set(sys.builtin_module_names)):
            if not self._setup["cold"] and not name.startswith(("repro_", "_repro", "__")):
                unsafe = unsafe or "the worker has already imported another module named as {} is".format(own[name])
        self._known = {"versions": probe.versions(), "resident": probe.memory()[0], "provided": provided}
        self._known.update(work=self._scratch.work, workdir=self._workdir, guest=HERE, hidden=self._scratch.hidden)
        self._import_notes = self._scratch.notes()
        self._scratch.reset()
        processes.adopt_orphans()
        os.set_blocking(self._wake, False)
        signal.set_wakeup_fd(self._wake)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        return {"unsafe": unsafe}

    def _hide_what_is_installed(self, installed: Set[str]) -> Dict[str, str]:
        """A checkout beside the script would hide the version under test. Returns the modules that stay."""
        own = packages.modules_in(self._workdir)
        for name in own.keys() & installed:
            if own[name] != self._setup["script"]:
                self._scratch.hidden.append(os.path.normpath(os.path.join(self._setup["workdir"], own.pop(name))))
        return own

    def _trial(self, request: Dict[str, Any]) -> Dict[str, Any]:
        setup, scratch = self._setup, self._scratch
        if request["no_spare_core"]:  # What this process does between two trials must not hold up another's.
            self._cores.keep_to(int(request["env"]["REPRO_SEED"]))
        else:
            self._cores.release()
        forked = not (setup["cold"] or request["cold"] or request["command"])
        output = Output(setup["patterns"], setup["capture"], bool(setup["wanted"]))
        for chunk, is_stdout in self._preload.output if forked else ():
            output.feed(chunk, is_stdout)
        # Popped, so that a forked trial does not hold it.
        bytecode = Bytecode(scratch.work, request.pop("bytecode")) if "bytecode" in request else None
        if self._project:
            self._project.lay_out(request["own"], scratch.hidden)
        files = scratch.files(scratch.work) if setup["capture"] or setup["wanted"] else {}
        earlier = logs.before_trial(files) if setup["wanted"] else {}
        kills = processes.memory_kills(self._contained)
        if setup["pytest"]:
            suite.choose(scratch.root, request["tests"], scratch.work, setup["checkout"] or {})
        trace = self._start_trace(request, bytecode.given if bytecode else {}) if request["trace"] else None
        if self._project:
            self._project.watch()
        ended = self._run(request, forked, output, trace and trace.opens)
        used = self._project and self._project.used()
        reach = trace and trace.read(self._workdir, request["env"].get("HOME") or os.environ["HOME"])
        if ended["signal"] in ("SIGTERM", "SIGKILL") and not ended["stopped_for"]:
            # A scheduler that ends the whole job reaches this process next. That is no failure of the trial.
            time.sleep(0.5)
        reply = dict(output.close(), **ended, **self._known)
        reply.update(full_disk=scratch.full_disk(), memory_kills=processes.memory_kills(self._contained) - kills)
        reply.update(probes=scratch.probes(), notes=(self._import_notes if forked else []) + scratch.notes())
        reply.update(forked=forked, preload_seconds=self._startup_seconds + self._preload.seconds)
        reply.update(log=encoded(output.log.joined()), stacks=scratch.stacks()[: 1 << 18].decode("ascii", "replace"))
        output.metrics.rehearse(setup["message_patterns"], _messages(reply, output))
        reply.update(project=used, reach=reach)
        if any(map(partial(logs.lacks, reply), setup["wanted"])):
            reply.update(self._find_metrics(reply, output, files, earlier))
        reply["slow_pattern"] = output.metrics.slow_pattern
        reply["suite"] = suite.read(scratch.root, request["tests"]) if setup["pytest"] else None
        reply["bytecode"] = bytecode and bytecode.new()
        reply["artifacts"], warnings = scratch.collect_artifacts()
        reply["warnings"] += warnings
        reply["saved"] = {}
        if setup["capture"]:
            printed = reply["printed"]
            written = scratch.written(files, printed["text"] + printed["errors"])
            reply["saved"], printed["other_files"] = self._describe(written) if written else ({}, None)
            printed["surroundings"] = self._surroundings.of_trial(reply, request["command"] or [setup["script"]])
        scratch.reset()
        return reply

    def _start_trace(self, request: Dict[str, Any], bytecode: Dict[str, str]) -> Any:
        from _repro.reach import Reach

        reach = Reach(request["trace"], self._scratch, self._known["provided"], request["command"] or [], bytecode)
        request["env"][probe.TRACE] = reach.path
        return reach

    def _run(self, request: Dict[str, Any], forked: bool, output: Output, opens: Any) -> Dict[str, Any]:
        pipes = [os.pipe(), os.pipe()]
        with contextlib.suppress(OSError):  # Writes from several processes mix only in a pipe that is full.
            fcntl.fcntl(pipes[0][1], _SET_PIPE_SIZE, 1 << 20)
        sys.stdout.flush()
        written = processes.written_by_children() - output.log.length
        resident, began = probe.memory()[0], time.monotonic()
        pid = self._child = os.fork()
        if pid == 0:
            self._be_the_trial(request, forked, pipes, opens)
        if opens:
            opens.start()
        for _, writing in pipes:
            os.close(writing)
        streams = {pipes[0][0]: True, pipes[1][0]: False}
        memory = MemoryWatch(forked, self._setup["watch_memory"])
        watch = Watch(self._requests.fileno(), self._woken, self._scratch, output, memory)
        ended = watch.until_it_ends(pid, dict(streams), began + request["timeout"], self._setup["memory"])
        processes.end_leftovers(pid)
        self._child = None
        watch.read_the_rest(streams)
        written += output.log.length + self._scratch.bytes_of_probes() + len(processes.FIRST_TO_BE_KILLED)
        ended.update(
            may_have_written=not processes.written_by_children() <= written, separate_cores=self._cores.separate
        )
        return dict(ended, began=began, resident_at_fork=resident, pid=str(pid), contained=self._contained)

    def _leave_the_worker(self) -> None:
        """In a child that has just been forked."""
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        processes.separate()
        os.close(self._woken)
        os.close(self._wake)
        self._requests.close()
        self._replies.close()

    def _be_the_trial(self, request: Dict[str, Any], forked: bool, pipes: List[Any], opens: Any) -> None:
        status = 1
        try:
            self._leave_the_worker()
            os.dup2(pipes[0][1], 1)
            os.dup2(pipes[1][1], 2)
            for descriptor in (*pipes[0], *pipes[1]):
                os.close(descriptor)
            if "PYTHONPATH" in request["env"]:  # A side's own must not displace the folders that this worker set.
                request["env"]["PYTHONPATH"] = os.environ["PYTHONPATH"] + os.pathsep + request["env"]["PYTHONPATH"]
            os.environ.update(request["env"])
            self._cores.keep_to(int(os.environ["REPRO_SEED"]))
            if not request["no_spare_core"]:  # Or the kernel would move it in beside another lane's trial.
                self._cores.release()
            if request.get("input"):
                os.environ["REPRO_INPUT"] = os.path.join(os.environ["TMPDIR"], "repro-input")
                with open(os.environ["REPRO_INPUT"], "w") as stream:
                    stream.write(request["input"])
            os.makedirs(self._workdir, exist_ok=True)
            os.chdir(self._workdir)
            command = request["command"] or ["python", os.path.abspath(self._setup["script"])]
            if opens:
                opens.enter()
            if forked:
                status = child.run_script(command[1])
                processes.flush_c_streams()
            else:
                status = child.become([sys.executable, *command[1:]] if command[0] == "python" else command)
        except BaseException:
            sys.__excepthook__(*sys.exc_info())
        finally:
            _leave(status)

    def _find_metrics(self, reply: Dict[str, Any], output: Output, before: Dict[str, Any], earlier: Any) -> Any:
        now = self._scratch.files(self._scratch.root)
        written = {path: earlier.get(path) for path in sorted(now) if before.get(path) != now[path]}
        printed = [lines.joined() for lines in output.lines.values()]
        return self._in_child(partial(logs.find, self._setup["wanted"], reply, printed, written)) or {}

    def _describe(self, paths: List[str]) -> Any:
        def describe() -> Any:
            from _repro import saved

            return saved.describe_files(paths, self._workdir)

        return self._in_child(describe) or ({}, "")

    def _in_child(self, read: Callable[[], Any]) -> Any:
        """It may import torch, run its threads, or run out of memory. None if it did not end in time."""
        reading, writing = os.pipe()
        pid = self._child = os.fork()
        if pid == 0:
            try:
                self._leave_the_worker()
                signal.alarm(SAVED_SECONDS)
                with os.fdopen(writing, "w") as stream:
                    json.dump(read(), stream)
            finally:
                _leave(0)
        os.close(writing)
        with os.fdopen(reading) as stream:
            text = stream.read()
        processes.end_leftovers(pid)
        self._child = None
        try:
            return json.loads(text)
        except ValueError:
            return None


def _messages(reply: Dict[str, Any], output: Output) -> List[str]:
    """Those of the trial's errors and warnings."""
    errors = [probe[key]["message"] for probe in reply["probes"].values() for key in _ERRORS if key in probe]
    warned = [note["warned"] for note in reply["notes"] if "warned" in note] + reply["warned"]
    last_line = output.log.joined()[-2000:].decode("utf-8", "replace").strip().rpartition("\n")[2]
    errors += [note["swallowed"]["message"] for note in reply["notes"] if "swallowed" in note]
    return errors + [warning[2] for warning in warned] + ([last_line] if reply["status"] else [])


def main(startup_seconds: float) -> None:
    with contextlib.suppress(BrokenPipeError, SystemExit):
        Worker(startup_seconds).serve()
    os._exit(0)
