"""The GitHub Action, and the workflow that shows its use."""

import os
import shutil
import subprocess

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
    Repo(tmp_path).write({".github/workflows/shipped.yml": WORKFLOW, ".github/workflows/local.yml": local})
    shutil.copytree(ROOT / ACTION, tmp_path / ACTION)
    subprocess.run(["actionlint"], cwd=tmp_path, check=True)


def test_the_action_passes_its_inputs_as_words_and_keeps_the_summary_of_a_failure(tmp_path):
    fake = tmp_path / "repro/bin/repro"
    fake.parent.mkdir(parents=True)
    fake.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\necho worse > "$7/summary.md"\nexit 1\n')
    fake.chmod(0o755)
    inputs = {"BASELINE": "git:HEAD^1", "CANDIDATE": ".", "FAIL_ON": "reproduced", "ARGUMENTS": "--margin 20%"}
    inputs |= {"COMMAND": "pytest -k 'a or b' $HOME", "RUNNER_TEMP": str(tmp_path)}
    inputs |= {name: str(tmp_path / name) for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    script = yaml.safe_load((ROOT / ACTION / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    done = subprocess.run(["bash", "-ec", script], env=os.environ | inputs, capture_output=True, text=True)
    args = build_parser().parse_args(done.stdout.splitlines())
    assert (args.command, args.fail_on, args.margin) == (["pytest", "-k", "a or b", "$HOME"], ["reproduced"], "20%")
    assert (done.returncode, (tmp_path / "GITHUB_STEP_SUMMARY").read_text()) == (1, "worse\n")
