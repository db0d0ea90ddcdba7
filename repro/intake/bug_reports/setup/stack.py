"""What goes with the package in a report: the Python, the build of torch, the system, and the other packages."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from repro.intake.bug_reports.claim.mentions import Mention
from repro.intake.bug_reports.script import needs
from repro.intake.bug_reports.script.assembly import Script
from repro.intake.bug_reports.setup.setups import system_of
from repro.intake.bug_reports.text.cues import sentiment
from repro.intake.bug_reports.text.report_text import ReportText
from repro.intake.bug_reports.vocabulary import SYSTEM
from repro.intake.pin_files import Pin, Pins, pins_for, python_for
from repro.model.cuda_builds import whose_build
from repro.model.intake import ReportedSetup
from repro.model.matrix import Reported
from repro.model.verification import Origin
from repro.model.versions import TORCH_FAMILY, allows, build_of, same_release, series, unreleased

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
class ReportedStack:
    fields: dict[str, Any] = field(default_factory=dict)
    """Those of `Understood`."""
    origins: dict[str, Origin] = field(default_factory=dict)


def choose_stack(
    report: ReportText,
    setups: list[ReportedSetup],
    script: Script,
    mentions: Sequence[Mention],
    pins: Pins,
    package: str,
    bad: str | None,
) -> ReportedStack:
    """Of the set-up that has the bad version, what the script needs."""
    nearest = (
        [one for one in setups if one.torch and bad and same_release(one.torch, bad)] or setups or [ReportedSetup()]
    )
    setup, stack = nearest[0], ReportedStack()
    _python(report, setup, next((pin for pin in reversed(pins.pins) if pin.name == "python"), None), stack)
    pinned, notes = pins_for(pins, stack.fields.get("python")), []
    _platform(report, stack)
    torch = bad if package == "torch" else setup.torch
    if has_torch := package == "torch" or needs.uses_torch(script):
        spelt = [
            m.version for m in mentions if m.package in ("torch", None) and torch and same_release(m.version, torch)
        ]
        _build(report, setup, max([torch or "", *spelt], key=len), pinned, stack)
    listed = {m.package: m.version for m in reversed(mentions) if m.package and m.points >= 0 and m.version.count(".")}
    listed |= setup.packages | ({"torch": setup.torch} if setup.torch else {})
    wanted = [*needs.packages_of(script), *(["torch", "numpy"] if has_torch else [])]
    packages = {}
    for name in dict.fromkeys(name for name in wanted if name != package):
        packages[name] = "" if name not in listed or unreleased(listed[name]) else pin_at(name, listed[name]).versions
        if name in listed and not packages[name]:
            notes.append(f"{name} {listed[name]} is no release, so a release of that time takes its place.")
    for name, pin in pinned.items():
        # PyTorch's install line names its whole family, which not every build has.
        if name in TORCH_FAMILY and not pin.versions and set(wanted) <= {"torch", "numpy"}:
            continue
        if name != package and (has_torch or not name.startswith(("torch", "nvidia-", "triton"))):
            packages[name] = pin.extras + pin.versions or packages.get(name, "")
    machine = setup.model_dump(include={"cuda", "driver", "os", "cpu", "gpus"})
    stack.fields |= {
        "packages": packages,
        "from_conda": [name for name, pin in pinned.items() if pin.conda and name in packages],
        "left_out": sorted((listed.keys() | pinned.keys()) - packages.keys() - {package}),
        "notes": [*(f"Not used: {entry}." for entry in pins.skipped), *notes],
        "prefers_gpu": needs.asks_for_gpu(script) and _has_gpu(report, setup),
        "reported": Reported(**machine, python=stack.fields.get("python"), torch=torch) if setups else None,
    }
    return stack


def _has_gpu(report: ReportText, setup: ReportedSetup) -> bool:
    return bool(setup.gpus or report.find(r"device='cuda|\bon (?:the |a )?(?:GPU|CUDA)"))


def pin_at(name: str, version: str) -> Pin:
    """Two numbers name a series."""
    release = version.partition("+")[0]
    return Pin(name, f"=={release}" if release.count(".") > 1 else f"=={release}.*")


def gather_pins(text: ReportText, needed: Collection[str] | None = None) -> Pins:
    """From install lines and pasted files. An index, an address or a channel in them is named, and never used.

    With `needed`, only those packages are taken from a long file.
    """
    shells = [snippet.shell for snippet in text.snippets]
    pins = [pin for shell in shells for _, pin in shell.pins if pin.name != "pip"]
    skipped = [
        f"`{word[:120]}` (line {number}), which is an index, an address or a file"
        for shell in shells
        for number, word in shell.ignored
    ]
    for first, file in text.pin_files:
        is_long = needed is not None and len(file.pins) > LONGEST_FILE
        pins += [pin for pin in file.pins if not is_long or pin.name in (needed or ())]
        skipped += [f"those of the {len(file.pins)} packages at line {first} that the script does not import"] * is_long
        skipped += file.skipped
    return Pins(list({(pin.name, pin.marker): pin for pin in pins}.values()), skipped)


def _python(report: ReportText, setup: ReportedSetup, pin: Pin | None, stack: ReportedStack) -> None:
    stated = series(setup.python) if setup.python else None
    found = report.find(rf"python\D{{0,30}}({re.escape(stated)})") if stated else None
    found = found or next(filter(None, map(report.find, _PYTHONS)), None)
    shown = found[0][1].replace(", minor=", ".") if found else ""
    if pin and pin.exact and pin.exact.count("."):
        stack.fields["python"] = series(pin.exact)
    elif found and shown.startswith("3.") and (pin is None or allows(pin.versions, shown + ".99")):
        stack.fields["python"], stack.origins["python"] = shown, report.origin(found[1])
    elif pin:
        stack.fields["python"] = python_for(pin)


def _platform(report: ReportText, stack: ReportedStack) -> None:
    if found := report.find(_ELSEWHERE):
        word = next(filter(None, found[0].groups()))
        system = system_of(word) if word.lower() not in ("aarch64", "arm64") else system_of(found[0].string)
        stack.fields["platform"] = f"Linux on {word}" if system == "Linux" else system
        stack.origins["platform"] = report.origin(found[1])
    elif not report.find(r"^\W*(?:OS|Platform|System)\b.*(?:linux|ubuntu)") and (said := _other_system(report)):
        stack.fields["platform"], stack.origins["platform"] = said[0], report.origin(said[1])


def _other_system(report: ReportText) -> tuple[str, int] | None:
    """A system that a sentence gives the problem on, unless one gives it on Linux too."""
    systems = [
        (system_of(named[0]), line.number)
        for line in report.sentences
        for clause in re.split(r"[,;.] |\bbut\b|\bwhile\b", line.text)
        for named in _ON_SYSTEM.finditer(clause)
        if sentiment(clause) != "good" and not re.search(r"\bnot\b", clause[: named.start()])
    ]
    return systems[0] if systems and all(system != "Linux" for system, _ in systems) else None


def _build(report: ReportText, setup: ReportedSetup, torch: str, pins: dict[str, Pin], stack: ReportedStack) -> None:
    """Nothing is set where the report does not show the build."""
    kind, cuda = build_of(torch.partition("+")[2])
    shown = (
        report.find(re.escape(torch))
        if kind
        else report.find(r"CUDA used to build|^\W*pytorch +\d\S+ +\S*(?:cuda|cpu)")
    )
    if not kind and not setup.cuda_inferred:
        kind, cuda = setup.build, setup.cuda and series(setup.cuda)
    if not (build := whose_build(torch, kind, cuda, setup.installer)) and "torch" in pins:
        build = "conda" if pins["torch"].conda else "cpu" if report.find("install.*/whl/cpu") else "pypi"
        shown = report.find(r"torch(?:\[\w+\])? ?[=<>~]|install.* torch")
    if build:
        stack.fields |= {"build": build, "cuda": cuda}
        stack.origins["build"] = report.origin(shown[1] if shown else None)
