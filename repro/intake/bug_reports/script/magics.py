"""IPython's magic commands, as plain Python."""

import re

TIMEIT = '''\
def _timeit(statement, names, setup="pass", number=0, repeat=5):
    """As IPython's %timeit."""
    import statistics, timeit
    timer = timeit.Timer(statement, setup, globals=names)
    number = number or max(1, timer.autorange()[0] // 2)
    times = [1e6 * total / number for total in timer.repeat(repeat, number)]
    print("%.4f us +- %.4f us per loop (mean +- std. dev. of %d runs, %d loops each)"
          % (statistics.mean(times), statistics.pstdev(times), repeat, number))
'''
_OPTIONS = r"(?P<options>(?:\s+-[nr] ?\d+|\s+-p ?\d+|\s+-[tcqo]\b)*)"
_LINE = re.compile(rf"(?P<indent>\s*)(?:\w+ ?= ?)?%(?P<name>[a-z]\w+){_OPTIONS}(?:\s+(?P<rest>.*))?")
_CELL = re.compile(rf"\s*%%(?P<name>\w+){_OPTIONS}(?:\s+(?P<rest>.*))?")
_RUN_PLAINLY = ("memit", "prun", "lprun", "mprun")
_STOPWATCH = "_started = time.perf_counter()", 'print("Wall time: %.6f s" % (time.perf_counter() - _started))'


def line_magic(text: str) -> tuple[str, str] | None:
    """The Python for a line such as `%timeit f()`, and the edit in words. None for any other line."""
    text = re.sub(r"^(\s*)timeit (?=[\w(\[-])", r"\1%timeit ", text)
    if not (magic := _LINE.fullmatch(text)):
        return None
    indent, name, rest = magic["indent"], magic["name"], (magic["rest"] or "").strip()
    if name == "timeit" and rest:
        return indent + _timed(rest, magic["options"]), "replaced `%timeit` with the timeit module"
    if name == "time" and rest:
        lines = (_STOPWATCH[0], rest, _STOPWATCH[1])
        return "\n".join(indent + line for line in lines), "replaced `%time` with time.perf_counter"
    if name in _RUN_PLAINLY and rest:
        return indent + rest, f"ran the statement of `%{name}` without it"
    if name == "env" and (setting := re.fullmatch(r"(\w+)[= ](.*)", rest)):
        return f"{indent}os.environ[{setting[1]!r}] = {setting[2]!r}", "replaced `%env` with os.environ"
    return (f"{indent}pass" if indent else ""), f"left out `%{name}`"


def cell_magic(first: str, body: list[str]) -> tuple[list[str], str] | None:
    """The same for a cell that starts with `%%`."""
    if not (magic := _CELL.fullmatch(first)):
        return None
    name = magic["name"]
    if name == "timeit":
        return [_timed("\n".join(body), magic["options"], magic["rest"])], "replaced `%%timeit` with the timeit module"
    if name == "time":
        return [_STOPWATCH[0], *body, _STOPWATCH[1]], "replaced `%%time` with time.perf_counter"
    if name in ("capture", "writefile", "file", *_RUN_PLAINLY):
        return body, f"ran the cell without `%%{name}`"
    return [], f"left out a `%%{name}` cell"


def _timed(statement: str, options: str, setup: str | None = None) -> str:
    stated = {"n": "number", "r": "repeat"}
    arguments = [repr(statement), "{**globals(), **locals()}", *([repr(setup)] if setup else [])]
    arguments += [
        f"{stated[flag]}={int(count)}" for flag, count in dict(re.findall(r"-([nr]) ?(\d+)", options)).items()
    ]
    return f"_timeit({', '.join(arguments)})"
