"""What goes with the package in a report: the Python, the build of torch, the system, and the other packages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from repro.intake.bug_reports.bug_report import read_report
from repro.intake.bug_reports.claim.mentions import Mention, same_release
from repro.intake.bug_reports.script import needs
from repro.intake.bug_reports.script.assembly import Script
from repro.intake.bug_reports.setup import releases
from repro.intake.bug_reports.setup.setups import system_of
from repro.intake.bug_reports.text.cues import sentiment
from repro.intake.bug_reports.text.report_text import ReportText
from repro.intake.bug_reports.vocabulary import SYSTEM
from repro.intake.pin_files import Pin, Pins, allows, python_for
from repro.model.cuda_builds import PYPI_CUDA
from repro.model.intake import ReportedSetup
from repro.model.matrix import Reported
from repro.model.verification import Build, Origin

LONGEST_FILE = 40
"""A longer list of pins is all that the reporter has installed."""
_PYTHONS = (
    r"(?<![\w/.-])python(?: version)?['\"`*]*(?: ?\([^()]*\))? ?[:=]{0,2}[ '\"`*]*v?(3\.\d{1,2})(?!\d)",
    r"[/\\]python(3\.\d{1,2})[/\\]",
    r"^\W*(3\.\d{1,2})\.\d+ (?:\(|\| packaged)",
    r"version_info\(major=(3, minor=\d{1,2})",
)
_ELSEWHERE = (
    r"^\W*(?:OS|Platform|Python platform|System|Operating system|machine)\b.*(windows|mac ?os|darwin|aarch64|arm64)"
)
_ELSEWHERE += r"|system='(windows|darwin)'|machine='(aarch64|arm64)'"
_ON_SYSTEM = re.compile(rf"\b(?:on|under|and|or) (?:an? |my )?(?!windows (?:of|with)\b){SYSTEM}", re.I)


@dataclass
class Stack:
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of `Understood`."""
    origins: dict[str, Origin] = field(default_factory=dict)
    pinned: set[str] = field(default_factory=set)


def read_stack(reading: ReportText, script: Script, mentions: Sequence[Mention], package: str, bad: str) -> Stack:
    setups = read_report(reading.text, "the report").environments
    setup = next(
        (one for one in setups if one.torch and same_release(one.torch, bad)), next(iter(setups), ReportedSetup())
    )
    pins, notes = _pins(reading, needs.packages_of(script))
    stack = Stack(pinned=set(pins))
    python = pins.pop("python", None)
    _python(reading, setup, python, stack)
    _platform(reading, stack)
    has_torch = package == "torch" or needs.uses_torch(script)
    if has_torch:
        torch = bad if package == "torch" else setup.torch or ""
        spelt = (
            m.version for m in mentions if m.package in ("torch", None) and torch and same_release(m.version, torch)
        )
        _build(reading, setup, max([torch, *spelt], key=len), pins, stack)
    is_about_cpu = (
        reading.title and re.search(r"\bCPU\b", reading.title.text) and not re.search("GPU|CUDA", reading.title.text)
    )
    stack.fields["prefers_gpu"] = (
        needs.asks_for_gpu(script)
        and not is_about_cpu
        and bool(setup.gpus or reading.find(r"device='cuda|\bon (?:the |a )?(?:GPU|CUDA)"))
    )
    listed = {m.package: m.version for m in reversed(mentions) if m.package and m.points >= 0 and m.version.count(".")}
    listed |= setup.packages | ({"torch": setup.torch} if setup.torch else {})
    wanted = needs.packages_of(script)
    wanted += ["torch", "numpy"] if has_torch else []
    packages = {name: _pinned(name, listed.get(name), notes) for name in wanted if name != package}
    for name, pin in pins.items():
        if name != package and (has_torch or not name.startswith(("torch", "nvidia-", "triton"))):
            packages[name] = pin.extras + pin.versions or packages.get(name, "")
    left_out = sorted((listed.keys() | pins.keys()) - packages.keys() - {package})
    stack.fields |= {"packages": packages, "left_out": left_out, "notes": notes}
    stack.fields["from_conda"] = [name for name, pin in pins.items() if pin.conda and name in packages]
    machine = setup.model_dump(include={"cuda", "driver", "os", "cpu", "gpus"})
    machine |= {"python": stack.fields.get("python"), "torch": bad if package == "torch" else setup.torch}
    stack.fields["reported"] = Reported(**machine) if setups else None
    return stack


def _pinned(name: str, version: str | None, notes: list[str]) -> str:
    if not version:
        return ""
    if releases.unreleased(version):
        notes.append(f"{name} {version} is no release, so a release of that time takes its place.")
        return ""
    release = version.partition("+")[0]
    return f"=={release}" if release.count(".") > 1 else f"=={release}.*"


def _pins(reading: ReportText, imported: list[str]) -> tuple[dict[str, Pin], list[str]]:
    """From install lines and pasted files. An index, an address or a channel in them is named, and never used."""
    pins = {
        name: Pin(name, versions) for one in reading.snippets for _, name, versions in one.shell.pins if name != "pip"
    }
    needed = {*imported, "python", "torch", "numpy"}
    ignored = [(number, word) for one in reading.snippets for number, word in one.shell.ignored]
    notes = [
        f"Not used: `{word[:120]}` (line {number}), which is an index, an address or a file."
        for number, word in ignored
    ]
    for first, file in reading.pin_files:
        if first.number and len(file.pins) > LONGEST_FILE:
            notes.append(
                f"Of the {len(file.pins)} packages at line {first.number}, only those that the script imports are used."
            )
            file = Pins([pin for pin in file.pins if pin.name in needed])
        pins |= {pin.name: pin for pin in file.pins}
        notes += [f"Not used: {skipped}." for skipped in file.skipped]
    return pins, notes


def _python(reading: ReportText, setup: ReportedSetup, pin: Pin | None, stack: Stack) -> None:
    stated = releases.series(setup.python) if setup.python else None
    found = reading.find(rf"python\D{{0,30}}({re.escape(stated)})") if stated else None
    found = found or next(filter(None, map(reading.find, _PYTHONS)), None)
    series = found[0][1].replace(", minor=", ".") if found else ""
    if pin and pin.exact and pin.exact.count("."):
        stack.fields["python"] = releases.series(pin.exact)
    elif found and series.startswith("3.") and (pin is None or allows(pin.versions, series + ".99")):
        stack.fields["python"], stack.origins["python"] = series, reading.origin(found[1])
    elif pin:
        stack.fields["python"] = python_for(pin)


def _platform(reading: ReportText, stack: Stack) -> None:
    if (found := reading.find(_ELSEWHERE)) and not re.search("wsl", found[0].string, re.I):
        word = next(filter(None, found[0].groups()))
        system = system_of(word) if word.lower() not in ("aarch64", "arm64") else system_of(found[0].string)
        stack.fields["platform"] = f"Linux on {word}" if system == "Linux" else system
        stack.origins["platform"] = reading.origin(found[1])
    elif not reading.find(r"^\W*(?:OS|Platform|System)\b.*(?:linux|ubuntu)") and (said := _other_system(reading)):
        stack.fields["platform"], stack.origins["platform"] = said[0], reading.origin(said[1])


def _other_system(reading: ReportText) -> tuple[str, int] | None:
    """A system that a sentence gives the problem on, unless one gives it on Linux too."""
    systems = [
        (system_of(named[0]), line.number)
        for line in reading.sentences
        for clause in re.split(r"[,;.] |\bbut\b|\bwhile\b", line.text)
        for named in _ON_SYSTEM.finditer(clause)
        if sentiment(clause) != "good" and not re.search(r"\bnot\b", clause[: named.start()])
    ]
    return systems[0] if systems and all(system != "Linux" for system, _ in systems) else None


def _build(reading: ReportText, setup: ReportedSetup, torch: str, pins: dict[str, Pin], stack: Stack) -> None:
    """Nothing is set where the report does not show the build."""
    kind, cuda = releases.build_of(torch.partition("+")[2])
    shown = (
        reading.find(re.escape(torch))
        if kind
        else reading.find(r"CUDA used to build|^\W*pytorch +\d\S+ +\S*(?:cuda|cpu)")
    )
    if not kind and not setup.cuda_inferred:
        kind, cuda = setup.build, setup.cuda and releases.series(setup.cuda)
    on_pypi = cuda == PYPI_CUDA.get(releases.series(torch))
    build: Build | None = None
    if setup.installer and "+" not in torch:
        build = "conda" if setup.installer == "conda-forge" else "other"
    elif kind in ("rocm", "xpu"):
        build = "other"
    elif kind == "cuda":
        build = "pypi" if on_pypi else "cuda"
    elif kind == "cpu":
        build = "cpu"
    elif "torch" in pins:
        build = "conda" if pins["torch"].conda else "cpu" if reading.find("install.*/whl/cpu") else "pypi"
        shown = reading.find(r"torch(?:\[\w+\])? ?[=<>~]|install.* torch")
    if build:
        stack.fields |= {"build": build, "cuda": cuda}
        stack.origins["build"] = reading.origin(shown[1] if shown else None)
