"""What was read of a bug report, as environments and a scenario skeleton."""

import sys
import textwrap
from typing import Any

from repro.errors import BadInput
from repro.intake.bug_reports.claim import versions
from repro.intake.bug_reports.script.assembly import programs
from repro.intake.bug_reports.setup.facts import commits
from repro.intake.bug_reports.setup.stack import gather_pins
from repro.intake.bug_reports.text.syntax import parse
from repro.intake.bug_reports.understand import Report
from repro.intake.bug_reports.vocabulary import LIBRARIES
from repro.intake.drafts.draft import Draft
from repro.intake.drafts.offers import OLDEST_PYTHON, imported_packages, offer
from repro.model.environment import HOST
from repro.model.intake import BugReport, CodeBlock, Offer, ReportedSetup, VersionChange
from repro.model.matrix import Reported
from repro.model.versions import build_of, numbers, same_release

_COMMENT = """\
A skeleton: its claim is not run until the script is filled in.
Replace `variant` with one factor for each thing that the reporter changed, and `result` with what got worse."""

_SCRIPT = '''\
"""Started from a bug report. The code under "From the report" is the reporter's: read it before you run it."""

import json
import os

import repro_helper

# Delete this call once the script runs both variants and prints its metric.
repro_helper.skip("{path} is a skeleton: fill it in, then delete its call to skip()")

params = json.loads(os.environ["REPRO_PARAMS"])  # params["variant"] is "expected" or "reported"
seed = int(os.environ["REPRO_SEED"])

{code}

# Print the claim's metric, where lower is better:
# print(json.dumps({{"result": ...}}))
'''


def summary(read: Report) -> BugReport:
    pins, change, setups = gather_pins(read.text), _change(read), read.machines.setups
    if change and change.package == "torch" and not read.machines.lists_torch:
        setups = _with_both_sides(setups, change)
    wanted = [pin for pin in pins.pins if pin.name != "python"]
    return BugReport(
        environments=setups or ([ReportedSetup()] if read.text.pin_files and pins.pins else []),
        commits=commits(read.text.words),
        gpus_mentioned=read.machines.other_cards,
        code_blocks=[
            CodeBlock(line=snippet.span[0], code=snippet.text.strip("\n"), imports=snippet.modules)
            for snippet in programs(read.text.snippets)
        ],
        change=change,
        pip=[str(pin) for pin in wanted if not pin.conda],
        conda=[pin.for_conda for pin in wanted if pin.conda],
        unused=pins.skipped,
    )


def _change(read: Report) -> VersionChange | None:
    try:
        good, bad = versions.choose(read.versions, assume=False)
    except BadInput:
        return None
    if good and bad and not bad.unclear and good.version[0] != "<" and numbers(good.version) < numbers(bad.version):
        return VersionChange(package=read.package, good=good.version, bad=bad.version)
    return None


def _with_both_sides(found: list[ReportedSetup], change: VersionChange) -> list[ReportedSetup]:
    """An upgrade from one torch to another is two set-ups, which share the rest of what the report says."""
    like = (
        found[0].model_copy(update={"build": None, "cuda": None, "cuda_inferred": False}) if found else ReportedSetup()
    )
    kept = [setup for setup in found if setup.torch]
    for version in (change.good, change.bad):
        if not any(same_release(setup.torch or "0", version) for setup in kept):
            build, cuda = build_of(version.partition("+")[2])
            kept.append(like.model_copy(update={"torch": version, "build": build, "cuda": cuda}))
    return kept


def draft_import(read: Report, draft: Draft, url: str | None) -> tuple[BugReport, list[Offer]]:
    """Fill `draft` with a scenario for each set-up. Returns what was read, and the environments."""
    report, asked, offers = summary(read), gather_pins(read.text), []
    for number, setup in enumerate(report.environments, 1):
        offered = offer(setup, report, asked)
        environment = draft.add_environment(offered.name, offered.spec)
        offers.append(offered.model_copy(update={"name": environment}))
        name = draft.name if len(report.environments) == 1 else f"{draft.name}-{number}"
        draft.add_scenario(name, report=url, reported=_reported(setup, report), claims=_claims(environment))
    if not offers:
        label = "The report states no environment; this is your own Python."
        draft.add_scenario(
            draft.name, report=url, reported=_reported(ReportedSetup(), report), claims=_claims(HOST, label)
        )
    minors = [(numbers(one.spec.python or "") or OLDEST_PYTHON)[1] for one in offers]
    oldest = 3, min([*minors, sys.version_info.minor])
    draft.comment = _COMMENT
    draft.script = _SCRIPT.format(path=draft.script_path, code=_code(read, report.code_blocks, oldest))
    return report, offers


def _claims(environment: str, stand_in: str | None = None) -> dict[str, Any]:
    # No metric that every trial has, such as wall_seconds: with one, an unfinished script would get a verdict.
    claim = {
        "metric": "result",
        "baseline": {"variant": "expected"},
        "candidate": {"variant": "reported"},
        "across": {"environment": [environment]},
    }
    return {"as-reported": claim | ({"stand_in": stand_in} if stand_in else {})}


def _reported(setup: ReportedSetup, report: BugReport) -> dict[str, Any]:
    telling = LIBRARIES | imported_packages(report)
    packages = {name: version for name, version in setup.packages.items() if name in telling}
    by_package: dict[str | None, list[str]] = {}
    for commit in report.commits:
        by_package.setdefault(commit.package, []).append(commit.commit)
    packages |= {
        name: found[0] for name, found in by_package.items() if name not in (None, "torch") and len(found) == 1 and name
    }
    also = [f"commit {commit}" for name, found in by_package.items() for commit in found if name not in packages]
    also = [*also[:10], *report.gpus_mentioned[:10]]
    note = f"The report also mentions {', '.join(also)}." if also else None
    stated = setup.model_dump(include=set(Reported.model_fields)) | {"packages": packages, "note": note}
    return {key: value for key, value in stated.items() if value}


def _code(read: Report, blocks: list[CodeBlock], python: tuple[int, int]) -> str:
    """The script that `verify` would run, and below it the blocks that it leaves out."""
    if not blocks:
        return "# The report has no Python code."
    script = read.script.text.rstrip()
    if not parse(f"pass\n{script}", python):
        # It would fail before the skeleton could skip.
        script = _commented(f"It does not compile as it stands:\n{script}")
    others = [
        _commented(f"Left out of it, since {read.left_out[block.line]}. Line {block.line}:\n{block.code}")
        for block in blocks
        if block.line in read.left_out
    ]
    return "\n\n".join([f"# From the report, line {read.script.parts[0][0]}:\n{script}", *others])


def _commented(text: str) -> str:
    return textwrap.indent(text, "# ", lambda line: True)
