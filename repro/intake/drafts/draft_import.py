"""A bug report as environments and a scenario skeleton."""

import sys
import textwrap
from typing import Any

from repro.intake.bug_reports.text.syntax import parse
from repro.intake.bug_reports.vocabulary import LIBRARIES
from repro.intake.drafts.draft import Draft
from repro.intake.drafts.offers import OLDEST_PYTHON, imported_packages, offer, python_of
from repro.model.environment import HOST
from repro.model.intake import BugReport, CodeBlock, Offer, ReportedSetup
from repro.model.matrix import Reported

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

{blocks}

# Print the claim's metric, where lower is better:
# print(json.dumps({{"result": ...}}))
'''


def draft_import(report: BugReport, draft: Draft, url: str | None) -> list[Offer]:
    """Fill `draft` with a scenario for each set-up. Returns their environments."""
    offers = []
    for number, setup in enumerate(report.environments, 1):
        offered = offer(setup, report)
        environment = draft.add_environment(offered.name, offered.spec)
        offers.append(offered.model_copy(update={"name": environment}))
        name = draft.name if len(report.environments) == 1 else f"{draft.name}-{number}"
        draft.add_scenario(name, report=url, reported=_reported(setup, report), claims=_claims(environment))
    if not offers:
        label = "The report states no environment; this is your own Python."
        draft.add_scenario(
            draft.name, report=url, reported=_reported(ReportedSetup(), report), claims=_claims(HOST, label)
        )
    pythons = [python_of(one.spec.python) if one.spec.python else OLDEST_PYTHON for one in offers]
    oldest = min(min(pythons, default=sys.version_info[:2]), sys.version_info[:2])
    blocks = "\n\n".join(_block(block, oldest) for block in report.code_blocks)
    draft.comment = _COMMENT
    draft.script = _SCRIPT.format(path=draft.script_path, blocks=blocks or "# The report has no Python code.")
    return offers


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
    commits: dict[str | None, list[str]] = {}
    for commit in report.commits:
        commits.setdefault(commit.package, []).append(commit.commit)
    packages |= {
        name: found[0] for name, found in commits.items() if name not in (None, "torch") and len(found) == 1 and name
    }
    also = [f"commit {commit}" for name, found in commits.items() for commit in found if name not in packages]
    also = [*also[:10], *report.gpus_mentioned[:10]]
    note = f"The report also mentions {', '.join(also)}." if also else None
    stated = setup.model_dump(include=set(Reported.model_fields)) | {"packages": packages, "note": note}
    return {key: value for key, value in stated.items() if value}


def _block(block: CodeBlock, python: tuple[int, int]) -> str:
    """Code that would not compile here is commented out, or it would fail before the script could skip."""
    if parse(f"pass\n{block.code}", python):
        return f"# From the report, line {block.line}:\n{block.code}"
    commented = textwrap.indent(block.code, "# ", lambda line: True)
    return f"# From the report, line {block.line}. It does not compile as it stands:\n{commented}"
