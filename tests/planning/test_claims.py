"""Matrices that are valid YAML, or nearly, and do not say what their author meant."""

import pytest

from repro.errors import BadInput
from repro.matrix.load import parse_matrix
from repro.planning.matrices import plan_matrix

MATRIX = """\
version: 1
environments:
  old: {python: 3.9, torch: 1.13.1}
  new: {python: 3.9, torch: 2.0.0}
scenarios:
  case:
    script: script.py
    params: {rate: 0.5}
    claims:
      slow:
        metric: seconds
        baseline: {side: a}
        candidate: {side: b}
        across: {batch: [1, 64]}
"""
SIDES = "baseline: {side: a}\n        candidate: {side: b}"
SCRIPT = "import numpy, torch\nimport repro_helper\nprint(repro_helper.params()['side'], torch.cuda.is_available())\n"


def sides(baseline, candidate):
    return SIDES, f"baseline: {baseline}\n        candidate: {candidate}"


def plan(folder, old, new, script=SCRIPT):
    assert old in MATRIX
    (folder / "script.py").write_text(script)
    return plan_matrix(parse_matrix(MATRIX.replace(old, new, 1), folder / "matrix.yaml")).plan


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        (*sides("{torch: 2.4.1}", "{torch: 2.5.1}"), 12, "`NAME: {torch: 2.4.1}` under 'environments:'"),
        (*sides("{PyTorch_version: 2.4}", "{PyTorch_version: latest}"), 12, "`NAME: {torch: 2.4}`"),
        (*sides("{cuda: 11.8}", "{cuda: 12.1}"), 12, "`NAME: {cuda: 11.8}`"),
        (*sides("{numpy: 1.26}", "{numpy: 2.0}"), 12, "pip: [numpy==1.26]"),
        (*sides("{}", "{timm: 1.0.9}"), 13, "pip: [timm==1.0.9]"),
        (*sides("{pip: [six==1.1]}", "{pip: [six==1.2]}"), 12, "under 'environments:'"),
        (*sides("{env: old}", "{env: new}"), 12, "`{environment: old}`"),
        (*sides("{enviroment: old}", "{enviroment: new}"), 12, "`{environment: old}`"),
        (*sides("{param.side: a}", "{param.side: b}"), 12, "write 'side'"),
        (*sides("{side:a}", "{side:b}"), 12, "a space is missing after the colon. Write `side: a`"),
        (*sides("{side=a}", "{side=b}"), 12, "Write `side: a`"),
        (*sides("{side a}", "{side b}"), 12, "Write `side: a`"),
        (*sides("{old}", "{new}"), 12, "`environment: old`"),
        (*sides("old", "new"), 12, "write `{environment: old}`"),
        (*sides("side=a,rate=1", "{side: b}"), 12, "Write `{side: a, rate: 1}`"),
        (*sides("[side: a]", "{side: b}"), 12, "no square brackets"),
        ("{side: b}", "{side: b, margin: 5%}", 13, "'margin' is a key of the claim"),
        ("{rate: 0.5}", "{torch: 2.4.1}", 8, "under 'environments:'"),
        ("{rate: 0.5}", "{rate:\u00a00.5}", 8, "Write `rate: 0.5`"),
        ("metric: seconds", "METRIC: seconds", 11, "Did you mean 'metric'?"),
        ("{rate: 0.5}", "{rate: 0,5}", 8, "a comma ends a value"),
        ("{rate: 0.5}", "{environment: [old, new]}", 8, "across: {environment: [...]}"),
        ("{rate: 0.5}", "{environment: {torch: 2.0.0}}", 8, "State pins under 'environments'"),
        ("batch: [1, 64]", "torch: [2.4.1, 2.5.1]", 14, "under 'environments:'"),
        ("[1, 64]", "[1 64]", 14, "separated by commas"),
        ("[1, 64]", "1, 64", 14, "a list like [1, 2]"),
        ("[1, 64]", "64", 14, "must be a list"),
        ("metric: seconds", "metric:seconds", 11, "Write `metric: seconds`"),
        ("params: {rate: 0.5}", "rounds:5", 8, "Write `rounds: 5`"),
        ("across: {batch: [1, 64]}", "margin = 5%", 14, "Write `margin: 5%`"),
        ("version: 1", "version:1", 1, "Write `version: 1`"),
        ("metric: seconds", "metric: [seconds, loss]", 11, "not a list. Write a claim for each"),
        ("script: script.py", "command: [python, script.py]", 7, "as one line"),
        ("torch: 1.13.1", "torch: [1.13.1, 2.0.0]", 3, "State an environment for each"),
        ("torch: 1.13.1", "torch:1.13.1", 3, "Write `torch: 1.13.1`"),
        ("torch: 1.13.1", "torch==1.13.1", 3, "Write `torch: 1.13.1`"),
        ("torch: 1.13.1", "numpy: 1.24", 3, "`pip: [numpy==1.24]`"),
        ("torch: 1.13.1", "pip: six==1.16", 3, "such as [six==1.16]"),
        ("params: {rate: 0.5}", "margin: 5%", 8, "It belongs in a claim"),
        ("params: {rate: 0.5}", "environment: old", 8, "put it under 'params'"),
        ("across: {batch: [1, 64]}", "timeout: 5m", 14, "It belongs in a scenario"),
    ],
)
def test_a_slip_is_refused_with_what_was_meant(tmp_path, old, new, line, said):
    with pytest.raises(BadInput) as caught:
        plan(tmp_path, old, new)
    assert str(caught.value).startswith(f"{tmp_path}/matrix.yaml:{line}: ")
    assert said in str(caught.value)


def test_a_variable_is_no_factor_for_a_program_that_reads_none(tmp_path):
    threads = sides("{OMP_NUM_THREADS: 1}", "{OMP_NUM_THREADS: 4}")
    with pytest.raises(BadInput, match=r"write env\.OMP_NUM_THREADS"):
        plan(tmp_path, *threads, script="print(1)")
    assert plan(tmp_path, *threads, script="os.environ.update(repro_helper.params())")


@pytest.mark.parametrize(
    ("baseline", "candidate", "script"),
    [
        ("{env: CartPole}", "{env: Pong}", "json.loads(os.environ['REPRO_PARAMS'])['env']"),
        ("{torch: 2.4.1}", "{torch: 2.5.1}", "imitate(**repro_helper.params(torch='2.4.1'))"),
        ("{}", "{margin: 0.2}", "Namespace(**repro_helper.params()).margin"),
        ("{cuda: false}", "{cuda: true}", "run(**repro_helper.params())"),
        ("{rate: 0.1}", "{rate: 0.2}", "print('the two sides are alike on purpose')"),
        ("{shape: [1, 2], mask: }", "{shape: [3, 4], mask: causal, at: 'a:b', url: 'http://x'}", SCRIPT),
    ],
)
def test_what_only_looks_like_a_slip_is_planned(tmp_path, baseline, candidate, script):
    assert plan(tmp_path, *sides(baseline, candidate), script=script).scenarios[0].claims[0].changes


def test_a_placeholder_reads_a_factor(tmp_path):
    assert plan(
        tmp_path, "script: script.py\n    params: {rate: 0.5}", "command: t {torch}\n    params: {torch: 2.4.1}"
    )
