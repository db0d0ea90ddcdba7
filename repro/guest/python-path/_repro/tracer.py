"""Runs inside each Python process of a traced trial, and notes which code ran, and which factors and files it read.

Each fact is written when it first happens, so a process that is killed loses nothing. No library is patched: the
interpreter's trace function and its audit hook see everything. Like the probe, it imports next to nothing.
"""

import atexit
import os
import sys

from _repro import notes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, List, Set

FACTS = "trace"
READ, WROTE, LOOKED = "read", "wrote", "looked"
MOST_FACTS_OF_A_KIND = 20000
MOST_FUNCTIONS = 20
MOST_LINE_EVENTS = 1000000
"""For each function. One that runs longer counts as wholly run, since tracing a line takes longer than most lines."""
_STANDARD = os.path.dirname(os.__file__)
_LOOKS = {"exists", "lexists", "isfile", "isdir", "is_file", "is_dir"}
_COMPILERS = {
    ("symbolic_convert.py", "__init__"): "f_code",  # torch.compile
    ("inspect.py", "getsourcelines"): "object",  # TorchScript and Triton
    ("bytecode.py", "from_function"): "pyfunc",  # numba
}
"""These run a function without running its lines. Each has it in the argument of this name."""
_WATCHED_MODULES = {"genericpath", "posixpath", "pathlib", "glob", "threading", "os", "json"}
_SPREADS = ("DICT_MERGE", "CALL_FUNCTION_EX", "BUILD_MAP_UNPACK_WITH_CALL")
_VARIABLE_KEYWORDS = 8
_told: "Dict[str, Set[Any]]" = {}


def tell(kind: str, *fact: "Any") -> None:
    told = _told.setdefault(kind, set())
    if fact not in told and len(told) < MOST_FACTS_OF_A_KIND:
        told.add(fact)
        notes.write(FACTS, (kind, *fact), "a")


def uses_of(flags: int) -> "List[str]":
    """What an `open` with these flags does with the file."""
    reads, writes = not flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL), flags & (os.O_WRONLY | os.O_RDWR)
    return [READ] * reads + [WROTE] * bool(writes)


def literal(path: str) -> str:
    """A glob pattern that matches this path alone."""
    return "".join("[{}]".format(letter) if letter in "*?[" else letter for letter in path)


class Factors(dict):  # type: ignore[type-arg]
    """What `json.loads` gives for REPRO_PARAMS. It follows `**` into the function that is called."""

    spread: "Any" = None
    """The frame and the instruction of the last `**`, and what it passed."""

    def keys(self) -> "Any":
        import dis

        caller = sys._getframe(1)
        if dis.opname[caller.f_code.co_code[caller.f_lasti]] in _SPREADS and not _is_helper(caller.f_code):
            Factors.spread = caller, caller.f_lasti, dict(dict.items(self))
            tell("spread", _place_of_spread(), tuple(dict.keys(self)))
        else:
            self._read(caller, dict.keys(self))
        return dict.keys(self)

    def _read(self, caller: "Any", keys: "Any") -> None:
        is_spreading = Factors.spread and Factors.spread[:2] == (caller, caller.f_lasti)
        if not is_spreading and not _is_helper(caller.f_code):
            for key in keys:
                tell("factor", str(key))

    def __reduce_ex__(self, protocol: "Any") -> "Any":
        return dict, (list(self.items()),)


def _is_helper(code: "Any") -> bool:
    """`repro_helper.params` only adds defaults. It is made to give `Factors` in its turn."""
    return os.path.basename(str(code.co_filename)) == "repro_helper.py"


def _reading(name: str, by_key: bool) -> "Any":
    def read(self: Factors, *arguments: "Any") -> "Any":
        self._read(sys._getframe(1), arguments[:1] if by_key else dict.keys(self))
        return getattr(dict, name)(self, *arguments)

    return read


for _name in ("__getitem__", "__contains__", "get", "pop", "setdefault"):
    setattr(Factors, _name, _reading(_name, True))
for _name in ("__iter__", "__eq__", "__ne__", "items", "values", "popitem"):
    setattr(Factors, _name, _reading(_name, False))


def _place_of_spread() -> str:
    frame, instruction, _ = Factors.spread
    return "{} {} {}".format(os.getpid(), id(frame.f_code), instruction)


def _follow_spread(frame: "Any", is_own: bool) -> None:
    """`frame` has just been called by the one that spread the factors."""
    import dis

    if dis.opname[frame.f_back.f_code.co_code[frame.f_back.f_lasti]] != "CALL_FUNCTION_EX":
        return
    code, given, variables = frame.f_code, Factors.spread[2], frame.f_locals
    count = code.co_argcount + code.co_kwonlyargcount
    named = [name for name in code.co_varnames[:count] if name in given and variables[name] is given[name]]
    steps = list(dis.get_instructions(code)) if named else []
    for name in named:
        uses = [at for at, step in enumerate(steps) if step.opname.startswith("LOAD_FAST") and name in _named(step)]
        kept = [step.argval for at in uses for step in steps[at + 1 : at + 3] if step.opname == "STORE_ATTR"]
        loaded = {step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_GLOBAL")}
        if not is_own or len(kept) != len(uses) or name in code.co_cellvars or loaded & {*kept, "locals", "vars"}:
            tell("factor", name)
        for attribute in kept:
            tell("kept", name, attribute, _file_of(code), code.co_firstlineno)
    if code.co_flags & _VARIABLE_KEYWORDS:
        rest = code.co_varnames[count + bool(code.co_flags & 4)]
        passed = [name for name in given if name in dict.keys(variables[rest])]
        if passed:
            named += passed
            variables[rest] = Factors(dict.items(variables[rest]))
    tell("landed", _place_of_spread(), tuple(named))


def _named(step: "Any") -> "Any":
    return step.argval if isinstance(step.argval, tuple) else (step.argval,)


class Tracer:
    def __init__(self, request: "Dict[str, Any]") -> None:
        self._request, self._work = request, request["work"] + "/"
        self._actions: Dict[int, Any] = {}
        """For each code object that was called, what to do at a call of it."""
        self._quiet: Set[Any] = set()
        """The files of the modules in which no call matters. To look at a frame's code would run each audit hook."""
        self._codes: List[Any] = []
        """They are kept, so that no other gets the same id."""
        self._functions = dict.fromkeys(request["packages"], 0)
        self._names: Set[str] = set()
        self._files_named: Set[str] = set(map(os.path.basename, getattr(sys, "argv", ())))
        self._params = os.environ.get("REPRO_PARAMS")
        self._trace = self._called
        self._catches: Any = None

    def start(self) -> None:
        atexit.register(self._finish)
        sys.meta_path.append(self)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(self._audited)
        sys.settrace(self._trace)

    # Code

    def _called(self, frame: "Any", event: str, argument: "Any") -> "Any":
        try:
            if Factors.spread and frame.f_back is Factors.spread[0] and frame.f_code.co_filename != __file__:
                _follow_spread(frame, _file_of(frame.f_code).startswith((self._work, "<string>")))
            if frame.f_globals.get("__file__") in self._quiet:
                return None
            action = self._actions.get(id(frame.f_code), self._first_call)
            return action and action(frame)
        except Exception:  # It would be raised in the program, and end the tracing.
            return None

    def _first_call(self, frame: "Any") -> "Any":
        code = frame.f_code
        self._codes.append(code)
        self._actions[id(code)] = None
        action = self._actions[id(code)] = self._action_for(code, frame.f_globals)
        return action and action(frame)

    def _action_for(self, code: "Any", namespace: "Dict[str, Any]") -> "Any":
        path, name = _file_of(code), code.co_name
        file, is_own = os.path.basename(path), path.startswith(self._work)
        if _is_helper(code):
            namespace["dict"] = Factors if self._request["factors"] else dict
        elif is_own:
            texts = [text for text in code.co_consts if isinstance(text, str) and len(text) < 200]
            self._names.update(code.co_names)
            self._files_named.update(map(os.path.basename, texts))
            if self._request["factors"]:
                tell("names", path, code.co_firstlineno, (*code.co_names, *texts))
        if is_own and namespace.get("__name__") == "__main__":
            tell("main", path)
            return self._line_tracer(code, path)
        if path in self._request["changed"]:
            return self._line_tracer(code, path)
        if is_own:
            return self._only_exceptions
        if (file, name) in _COMPILERS:
            return lambda frame: self._compiled(frame.f_locals.get(_COMPILERS[file, name]))
        for package, folders in self._request["packages"].items():
            if path.startswith(tuple(folders)) and self._functions[package] < MOST_FUNCTIONS:
                return lambda frame: self._ran_in_package(frame, package)
        module = str(namespace.get("__name__")).partition(".")[0]
        if _is_standard(code) and module in _WATCHED_MODULES:
            return self._of_standard_library(module, name)
        is_its_own = namespace.get("__file__") == path or (path.startswith("<frozen") and "__file__" in namespace)
        if is_its_own and not _is_helper(code) and all(file != other for other, _ in _COMPILERS):
            self._quiet.add(namespace["__file__"])
        return None

    def _line_tracer(self, code: "Any", path: str) -> "Any":
        seen, events = set(), 0

        def ran(frame: "Any", event: str, argument: "Any") -> "Any":
            nonlocal events
            events += 1
            self._raised(frame, event, argument)
            if event == "line" and frame.f_lineno not in seen:
                seen.add(frame.f_lineno)
                tell("line", path, frame.f_lineno)
            if events < MOST_LINE_EVENTS:
                return ran
            tell("whole", path, 0 if code.co_name == "<module>" else code.co_firstlineno)
            self._actions[id(code)] = self._only_exceptions
            return self._only_exceptions(frame)

        tell("traced", path)
        return lambda frame: ran

    def _only_exceptions(self, frame: "Any") -> "Any":
        if hasattr(frame, "f_trace_lines"):
            frame.f_trace_lines = False
        return self._raised

    def _raised(self, frame: "Any", event: str, argument: "Any") -> "Any":
        if event == "exception" and not issubclass(argument[0], (StopIteration, StopAsyncIteration)):
            notes.attempt(lambda: self._note_if_caught(frame, *argument[1:]))
        return self._raised

    def _note_if_caught(self, frame: "Any", error: BaseException, link: "Any") -> None:
        path = _file_of(frame.f_code)
        if path.startswith(self._work):
            from _repro.handlers import Catches

            self._catches = self._catches or Catches(self._request["changed"])
            self._catches.raised(path, frame, error, link)

    def _compiled(self, function: "Any") -> None:
        code = getattr(function, "__code__", function)
        if type(code) is type(tell.__code__) and _file_of(code).startswith(self._request["root"]):
            tell("whole", _file_of(code), code.co_firstlineno)

    def _ran_in_package(self, frame: "Any", package: str) -> None:
        """What runs while a library is being imported is no use of it."""
        code, name, above = frame.f_code, frame.f_globals.get("__name__"), frame
        while above:
            if above.f_code.co_name == "<module>" and above.f_globals.get("__name__") != "__main__":
                if not _file_of(above.f_code).startswith(self._work):
                    return
                break
            above = above.f_back
        self._actions[id(code)] = None
        self._functions[package] += 1
        tell("function", package, "{}.{}".format(name, getattr(code, "co_qualname", code.co_name)))

    def _finish(self) -> None:
        if sys.gettrace() is not self._trace:
            tell("blind")  # A debugger or a coverage tool took the trace function.
        sys.settrace(None)
        modules = [vars(module) for module in list(sys.modules.values()) if hasattr(module, "__dict__")]
        for package, folders in self._request["packages"].items():
            loaded = [module for module in modules if str(module.get("__file__")).startswith(tuple(folders))]
            if loaded and not self._functions[package]:
                tell("used" if any(map(self._is_used_without_calls, loaded)) else "idle", package)

    def _is_used_without_calls(self, module: "Dict[str, Any]") -> bool:
        """Compiled code cannot be seen to run, and a constant is used by being read."""
        tables = [module, *(vars(value) for value in list(module.values()) if isinstance(value, type))]
        values = [table[name] for table in tables for name in self._names & set(table) if name[:2] != "__"]
        is_data = [not (callable(value) or isinstance(value, type(sys))) for value in values]
        return not module["__file__"].endswith(".py") or any(is_data)

    # What the program asks of the standard library

    def _of_standard_library(self, module: str, name: str) -> "Any":
        if module in ("genericpath", "posixpath", "pathlib") and name in _LOOKS:
            return lambda frame: self._opened(frame, frame.f_locals[frame.f_code.co_varnames[0]], LOOKED)
        actions = {
            ("glob", "iglob"): lambda frame: self._sought(frame, frame.f_locals["pathname"]),
            ("pathlib", "glob"): lambda frame: self._globbed(frame, ""),
            ("pathlib", "rglob"): lambda frame: self._globbed(frame, "**/"),
            ("threading", "start"): lambda frame: frame.f_globals["settrace"](self._trace),
            ("os", "__getitem__"): self._read_variable,
            ("json", "loads"): self._decoding,
        }
        return actions.get((module, name))

    def _read_variable(self, frame: "Any") -> None:
        if frame.f_locals["key"] == "REPRO_PARAMS" and frame.f_back.f_code.co_name not in ("__iter__", "copy"):
            tell("asked", os.getpid())

    def _decoding(self, frame: "Any") -> None:
        given = frame.f_locals
        if self._request["factors"] and given["s"] == self._params and not given["object_hook"] and not given["cls"]:
            tell("decoded", os.getpid())
            given["object_hook"] = lambda found: Factors(found) if "environment" in found else found
            if given["object_pairs_hook"]:
                tell("factor", None)

    # Files

    def _audited(self, event: str, arguments: "Any") -> None:
        if event == "sys.settrace" and sys._getframe(1).f_globals.get("__name__") not in ("threading", __name__):
            tell("blind")
        elif event in _FILE_EVENTS:
            try:  # noqa: SIM105
                self._file_event(sys._getframe(1), event, arguments)
            except Exception:
                pass

    def _file_event(self, frame: "Any", event: str, arguments: "Any") -> None:
        if frame.f_code is notes.write.__code__:
            return
        if event == "open":
            for how in uses_of(arguments[2]):
                self._opened(frame, arguments[0], how)
        elif event in ("os.mkdir", "os.rename"):
            self._opened(frame, arguments[event == "os.rename"], WROTE)
        elif event in ("subprocess.Popen", "os.system"):
            words = arguments[1] if event == "subprocess.Popen" else arguments
            if any("REPRO_PARAMS" in os.fsdecode(word) for word in words):
                tell("factor", None)
        elif "glob" not in frame.f_code.co_filename:
            self._sought(frame, os.path.join(literal(_absolute(arguments[0] or ".")), "*"))

    def _opened(self, frame: "Any", typed: "Any", how: str) -> None:
        path = _absolute(typed)
        if how == WROTE:
            tell(how, path)
        elif not os.access(path, os.F_OK):
            self._sought(frame, literal(path))
        elif not path.startswith((self._work, sys.prefix + "/")) and os.path.isfile(path):
            asker, status = _asker(frame), os.stat(path)
            if asker and (how == READ or asker.startswith(self._work)):
                tell(how, path, self._request["since"] <= status.st_ctime < self._request["began"])

    def _globbed(self, frame: "Any", start: str) -> None:
        given = frame.f_locals
        self._sought(frame, os.path.join(literal(_absolute(given["self"])), start + str(given["pattern"])))

    def _sought(self, frame: "Any", pattern: "Any") -> None:
        """Libraries look for many files that nobody needs, so theirs count only if the program names them."""
        asker, pattern = _asker(frame), _absolute(pattern)
        is_named = asker and (asker.startswith(self._work) or os.path.basename(pattern) in self._files_named - {"*"})
        tell("sought" if is_named else "needless", pattern)

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> None:
        """As the last finder, it hears of each module that is not there."""
        frame = sys._getframe(1)
        while frame.f_back and ("importlib" in frame.f_code.co_filename or frame.f_code.co_filename == __file__):
            frame = frame.f_back
        for folder in list(path or sys.path[:1])[:1] if _file_of(frame.f_code).startswith(self._work) else ():
            for ending in (".py", "/__init__.py"):
                tell("sought", literal(_absolute(os.path.join(folder, name.rpartition(".")[2] + ending))))


_FILE_EVENTS = {"open", "os.mkdir", "os.rename", "os.listdir", "os.scandir", "subprocess.Popen", "os.system"}


def _absolute(path: "Any") -> str:
    return os.path.abspath(os.fsdecode(path))


def _file_of(code: "Any") -> str:
    return str(code.co_filename) if code.co_filename.startswith("<") else _absolute(code.co_filename)


def _is_standard(code: "Any") -> bool:
    return bool(code.co_filename.startswith((_STANDARD, "<frozen")) and "-packages/" not in code.co_filename)


def _asker(frame: "Any") -> "Any":
    """The file of the nearest caller that is not the standard library. None for an import's search, or repro's."""
    while frame and _is_standard(frame.f_code):
        if "importlib._bootstrap" in frame.f_code.co_filename:
            return None
        frame = frame.f_back
    is_repros = frame and os.path.dirname(frame.f_code.co_filename) == os.path.dirname(__file__)
    return None if is_repros or not frame else _file_of(frame.f_code)


def start(path: str) -> None:
    """`path` holds the worker's request, as a Python literal."""
    with open(path, "rb") as stream:
        Tracer(eval(stream.read())).start()
