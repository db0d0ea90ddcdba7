import difflib
from pathlib import Path

import pytest

from repro.errors import BadInput
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import read_report
from repro.intake.drafts.draft import Draft, add_to_matrix
from repro.intake.drafts.draft_import import draft_import
from repro.matrix.load import parse_matrix
from tests.support.intake import FUSED_ADAM

PATH = Path("matrix.yaml")
CLAIMS = "{c: {metric: m, baseline: {a: 1}, candidate: {a: 2}}}"
BOTH = f"""\
# Ours
version: 1  # always
environments:
  mine: {{python: 3.10}}  # keep

# The cases
scenarios:
  old:
    script: old.py
    claims: {CLAIMS}
# The end
"""
MATRICES = {
    "both sections": BOTH,
    "crlf": BOTH.replace("\n", "\r\n"),
    "four spaces": BOTH.replace("  ", "    "),
    "no last line end": BOTH.removesuffix("\n# The end\n"),
    "document marks": f"---\n{BOTH}...\n",
    "version only": "version: 1",
    "scenarios first": f"scenarios:\n  old: {{script: old.py, claims: {CLAIMS}}}\nversion: 1\n",
    "ends in a block of text": BOTH.replace("# The end\n", "    title: |\n      # no comment\n"),
    "anchors": "version: 1\nenvironments:\n  a: &a {python: 3.9}\n  b: *a\n",
    "flow section": "version: 1\nenvironments: {mine: {python: 3.9},}  # keep\n",
    "json": '{"version": 1, "environments": {}}',
}


def draft(text):
    result = Draft("new", known=parse_matrix(text, PATH).matrix.environments)
    draft_import(read_report(Source(FUSED_ADAM)), result, None)
    return result


@pytest.mark.parametrize("text", MATRICES.values(), ids=MATRICES)
def test_adding_only_inserts(text):
    added = add_to_matrix(text, draft(text), PATH)
    edits = {edit[0] for edit in difflib.SequenceMatcher(None, text, added, autojunk=False).get_opcodes()}
    assert edits == {"equal", "insert"}
    matrix = parse_matrix(added, PATH).matrix
    assert (list(matrix.environments)[-1], list(matrix.scenarios)[-1]) == ("torch-1.12.1-cu11.3", "new")
    assert added.count("\r\n") in (0, added.count("\n"))


def test_comments_stay_with_what_they_describe():
    added = add_to_matrix(BOTH, draft(BOTH), PATH)
    assert "mine: {python: 3.10}  # keep\n  torch-" in added
    assert "\n\n# The cases\nscenarios:\n  old:" in added


def test_an_empty_section_is_filled_and_keeps_its_comment():
    text = "version: 1\nenvironments: {}  # none yet\nscenarios: {}"
    assert "environments:  # none yet\n  torch-" in add_to_matrix(text, draft(text), PATH)


def test_a_name_that_means_another_environment_is_not_reused():
    text = "version: 1\nenvironments:\n  torch-1.12.1-cu11.3: {torch: 1.12.1}\n"
    matrix = parse_matrix(add_to_matrix(text, draft(text), PATH), PATH).matrix
    assert matrix.scenarios["new"].claims["as-reported"].across == {"environment": ["torch-1.12.1-cu11.3-2"]}


def test_a_scenario_is_never_replaced():
    text = BOTH.replace("old:", "new:")
    with pytest.raises(BadInput, match="already has a scenario 'new'"):
        add_to_matrix(text, draft(text), PATH)
