"""What `import` read, and what `import` and `triage` wrote, for the terminal."""

import re
import shlex
from collections.abc import Iterator

from repro.model.intake import BugReport, Offer, ReportedSetup, Written
from repro.report.words import clip, listed, one_line

UNSAID = "not stated"


def render_import(report: BugReport, offers: list[Offer]) -> str:
    lines = []
    for number, (setup, offer) in enumerate(zip(report.environments, offers, strict=True), 1):
        lines += [f"Set-up {number}" if len(offers) > 1 else "Set-up", *_setup(setup), *_offer(offer), ""]
    if not offers:
        lines += ["The report gives no version of Python or torch.", "Ask for: python -m torch.utils.collect_env", ""]
    if change := report.change:
        lines.append(f"It calls {change.package} {change.good} good and {change.bad} bad. `repro verify` tests that.")
    lines += [f"Not used: {one_line(entry)}." for entry in report.unused]
    pinned = {
        re.split(r"[^\w.-]", pin)[0] for one in offers for pin in (*one.spec.pip, *one.spec.packages, *one.spec.sources)
    }
    if others := sorted({name for setup in report.environments for name in setup.packages if name not in pinned}):
        lines.append(f"Listed, and left out since the code does not import them: {listed(others, limit=20)}")
    if report.gpus_mentioned:
        lines.append(f"Cards mentioned: {listed(report.gpus_mentioned)}")
    if report.commits:
        commits = (f"{commit.commit[:12]} ({commit.package or 'package ' + UNSAID})" for commit in report.commits)
        lines.append(f"Commits mentioned: {listed(commits)}")
    lines.append("Python code, not run:" if report.code_blocks else "No Python code.")
    lines += [f"  line {block.line}: {clip(one_line(block.code), 90)}" for block in report.code_blocks]
    return "\n".join(lines)


def _setup(setup: ReportedSetup) -> Iterator[str]:
    builds = {
        "cuda": f"CUDA {setup.cuda}" + (", it seems" if setup.cuda_inferred else ""),
        "cpu": "the CPU",
        "rocm": "ROCm",
        "xpu": "XPU",
    }
    cards = [f"{setup.gpus.count(card)} x {card}".removeprefix("1 x ") for card in dict.fromkeys(setup.gpus)]
    always = {
        "Python": setup.python,
        "torch": setup.torch,
        "built for": builds.get(setup.build or ""),
        "driver": setup.driver,
        "OS": setup.os,
        "GPUs": ", ".join(cards),
    }
    besides = {
        "CUDA toolkit": setup.cuda_runtime,
        "driver's CUDA": setup.cuda_driver,
        "other CUDA": setup.cuda_stated if setup.cuda_stated != setup.cuda else None,
        "image": setup.image,
    }
    for label, value in (always | {label: value for label, value in besides.items() if value}).items():
        yield f"  {label:<14}{one_line(value or UNSAID)}"


def _offer(offer: Offer) -> Iterator[str]:
    yield f"Environment {offer.name}{', a stand-in:' if offer.gaps else ''}"
    yield from (f"  - {gap}" for gap in offer.gaps)
    for name, source in offer.spec.sources.items():
        yield f"  It builds {name} from {source.git} at {source.commit}."


def render_written(written: Written) -> str:
    lines = [f"Page: {written.page}"] if written.page else []
    if written.matrix:
        command = shlex.join(["repro", "run", *written.scenarios, "-f", written.matrix])
        lines += [f"Matrix: {written.matrix}", f"Fill in {written.script}, then: {command}"]
    return "\n".join(lines)
