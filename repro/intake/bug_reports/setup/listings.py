"""Read the rows of `pip freeze`, `pip list`, `conda list` and environment.yml."""

import re

from repro.intake.bug_reports.vocabulary import PACKAGE, VERSION, Fact, Rank, is_plausible, package_name

CONDA_TORCH = "conda torch"
"""The key of torch's own conda row: its version, build and channel."""

_NAME = r"[A-Za-z][\w.-]{0,60}"
_BUILD = r"(?=[\w.]{0,60}(?:_\d|\d_|py\d))[\w.]{1,60}|\d{1,3}|<develop>"
_PIN = re.compile(rf"({_NAME})(?:\[[\w,-]{{1,40}}\])?(==?)({VERSION})(?:=([\w.]{{1,60}}))?")
_CONDA_ROW = re.compile(rf"({_NAME}) ({VERSION}) ({_BUILD})(?: (\S{{1,200}}))?")
_PIP_ROW = re.compile(rf"({_NAME}) ({VERSION})(?: [/~]\S*)?")
_TOOL = re.compile(r"\[(pip3?|conda)\] (.*)")
_KEYS = {
    "torch": "torch",
    "python": "python",
    "cudatoolkit": "cuda_runtime",
    "cuda-toolkit": "cuda_runtime",
    "pytorch-cuda": "cuda_stated",
    "cuda": "cuda_stated",
}


def read_listing(line: str) -> list[Fact]:
    tool = _TOOL.fullmatch(line)
    # collect_env's own first line says which torch is imported. Its lists may show others beside it.
    rank = Rank.PROSE if tool else Rank.LISTED
    row = re.sub(rf"^({_NAME}) \(({VERSION})\)$", r"\1 \2", tool[2] if tool else line)
    if conda := _CONDA_ROW.fullmatch(row):
        return _facts(conda[1], conda[2], rank, conda[3], conda[4])
    if tool and (listed := _PIP_ROW.fullmatch(row)):
        return _facts(listed[1], listed[2], rank)
    words = re.split(r"[ ,;]+", re.sub(r" ?== ?", "==", row.partition(" #")[0]))
    pins = [pin for word in words if (pin := _PIN.fullmatch(word))]
    if not pins or (not tool and len(pins) < min(len(words), 4)):
        return []
    # `lr=0.001` is a setting, unless it has a conda build or a name that only a package has.
    pins = [pin for pin in pins if pin[2] == "==" or pin[4] or package_name(pin[1]) in _KEYS]
    return [fact for pin in pins for fact in _facts(pin[1], pin[3], rank, pin[4])]


def read_flattened_rows(line: str, packages: set[str]) -> list[Fact]:
    """`conda list` or `pip list` that has lost its line ends."""
    rows = re.findall(rf"(?<!\S)({_NAME}) ({VERSION})(?: ({_BUILD}))?(?!\S)", line)
    if (len(rows) < 5 and sum(bool(row[2]) for row in rows) < 2) or sum(
        len(" ".join(row).split()) for row in rows
    ) < 0.6 * len(line.split()):
        return []
    wanted = [row for row in rows if row[2] or (name := package_name(row[0])) in packages or name in _KEYS]
    return [fact for name, version, build in wanted for fact in _facts(name, version, Rank.LISTED, build)]


def _facts(typed: str, version: str, rank: Rank, build: str | None = None, channel: str | None = None) -> list[Fact]:
    name = package_name(typed)
    if name == "cpuonly":
        return [Fact("build", "cpu", name, Rank.PROSE)]
    key = _KEYS.get(name, PACKAGE + name)
    if not is_plausible(key, version):
        return []
    facts = [Fact(key, version, f"listed {name}", rank)]
    if key == "torch" and build and channel != "pypi":
        facts.append(Fact(CONDA_TORCH, f"{version} {build} {channel or ''}", CONDA_TORCH, rank))
    return facts
