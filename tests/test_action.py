"""The GitHub Action, and the workflow that shows its use."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from repro.cli.main import build_parser
from tests.support.project import ROOT
from tests.support.trees import Repo

ACTION = ".github/actions/compare"
WORKFLOW = (ROOT / "docs/pull-request.yml").read_text()


@pytest.mark.actionlint
def test_actionlint_passes_the_workflow_also_against_the_actions_own_inputs(tmp_path):
    local = WORKFLOW.replace(f"OWNER/repro/{ACTION}@COMMIT", f"./{ACTION}")
    assert local != WORKFLOW
    workflows = {"shipped": WORKFLOW, "local": local, "grid": (ROOT / "docs/nightly-grid.yml").read_text()}
    Repo(tmp_path).write({f".github/workflows/{name}.yml": text for name, text in workflows.items()})
    shutil.copytree(ROOT / ACTION, tmp_path / ACTION)
    subprocess.run(["actionlint"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(("publishes", "summary"), [(True, "worse\n"), (False, "repro ended with exit code 1")])
def test_the_action_passes_its_inputs_as_words_and_shows_only_the_public_summary(tmp_path, publishes, summary):
    fake = tmp_path / "repro/bin/repro"
    fake.parent.mkdir(parents=True)
    publish = 'mkdir "$4"; echo worse > "$4/summary.md"; exit' if publishes else "exit 2"
    compare = 'printf "%s\\n" "$@"; echo private > "$7/summary.md"; exit 1'
    fake.write_text(f'#!/bin/sh\nif [ "$1" = publish ]; then {publish}; fi\n{compare}\n')
    fake.chmod(0o755)
    inputs = {"BASELINE": "git:HEAD^1", "CANDIDATE": ".", "FAIL_ON": "reproduced", "ARGUMENTS": "--margin 20%"}
    inputs |= {"COMMAND": "pytest -k 'a or b' $HOME", "RUNNER_TEMP": str(tmp_path)}
    inputs |= {name: str(tmp_path / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    steps = yaml.safe_load((ROOT / ACTION / "action.yml").read_text())["runs"]["steps"]
    [script] = [step["run"] for step in steps if step.get("id") == "compare"]
    done = subprocess.run(["bash", "-ec", script], env=os.environ | inputs, capture_output=True, text=True)
    args = build_parser().parse_args(done.stdout.splitlines())
    assert (args.command, args.fail_on, args.margin) == (["pytest", "-k", "a or b", "$HOME"], ["reproduced"], "20%")
    uploaded = Path((tmp_path / "GITHUB_OUTPUT").read_text().strip().removeprefix("folder="))
    assert done.returncode == 1 and (uploaded / "summary.md").read_text().startswith(summary)
    assert (tmp_path / "GITHUB_STEP_SUMMARY").read_text().startswith(summary)
