import json
import random
import resource
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml

from repro.errors import BadInput
from repro.matrix.load import load_matrix, parse_matrix
from repro.matrix.schema import matrix_schema
from repro.planning.matrices import plan_matrix
from tests.support.project import ROOT

GOOD = """\
version: 1
environments:
  old: {python: 3.10, torch: 1.12.1, cuda: 11.3}
  src:
    python: 3.9
    sources:
      lib: {git: https://example.invalid/lib, commit: 1234e56}
scenarios:
  café:
    script: my scripts/é.py
    params: {rate: 3e-4, steps: 1_000, name: "7", flag: true}
    claims:
      slow:
        metric: seconds
        margin: 10%
        baseline: {mode: a}
        candidate: {mode: b}
        across: {environment: [old, src]}
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "my scripts").mkdir()
    (tmp_path / "my scripts/é.py").write_text("print(1)")
    return tmp_path / "matrix.yaml"


def refusal(text, path):
    with pytest.raises(BadInput) as caught:
        plan_matrix(parse_matrix(text, path))
    return str(caught.value).replace(str(path), "matrix.yaml")


def test_versions_are_text_and_factors_are_typed(path):
    matrix = parse_matrix(GOOD, path).matrix
    assert (matrix.environments["old"].python, matrix.environments["old"].cuda) == ("3.10", "11.3")
    assert matrix.environments["src"].sources["lib"].commit == "1234e56"
    assert matrix.scenarios["café"].params == {"rate": 0.0003, "steps": 1000, "name": "7", "flag": True}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_reads_files_as_people_save_them(path, encoding, newline):
    path.write_bytes(GOOD.replace("\n", newline).encode(encoding))
    assert load_matrix(path).matrix == parse_matrix(GOOD, path).matrix
    assert list(plan_matrix(load_matrix(path)).plan.scenarios[0].program.files) == ["é.py"]


@pytest.mark.parametrize(
    ("typed", "amount", "relative"),
    [("10 %", 0.1, True), ("2,5%", 0.025, True), ("10\u00a0%", 0.1, True), ("1e-3", 0.001, False), ("0,5", 0.5, False)],
)
def test_margins(path, typed, amount, relative):
    margin = parse_matrix(GOOD.replace("10%", typed), path).matrix.scenarios["café"].claims["slow"].margin
    assert (margin.amount, margin.relative) == (pytest.approx(amount), relative)


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("metric:", "metrc:", 14, "unknown key 'metrc'. Did you mean 'metric'?"),
        ("scenarios:", "senarios:", 8, "Did you mean 'scenarios'?"),
        ("commit:", "comit:", 7, "Did you mean 'commit'?"),
        ("torch: 1", "troch: 1", 3, "Did you mean 'torch'?"),
        ("margin: 10%", "metric: loss", 15, "duplicate key 'metric', first on line 14"),
        ("        margin", "\tmargin", 15, "a tab"),
        ("version: 1", "```yaml\nversion: 1", 1, "Markdown fence"),
        ("version: 1", "version:\u00a01\n\n# A note.", 1, "non-breaking space after a key"),
        ("margin: 10%", "margin:\u00a010%", 15, "non-breaking space after a key"),
        ("10%", "ten", 15, "'ten' is not like 10%"),
        ("10%", "-5%", 15, "is not like"),
        ("10%", "1,000", 15, "ambiguous"),
        ("margin: 10%", "better: hihger", 15, "Did you mean 'higher'?"),
        ("margin: 10%", "expect: reprodused", 15, "Did you mean 'reproduced'?"),
        ("margin: 10%", "expect: [{when: {}, verdikt: reproduced}]", 15, "Did you mean 'verdict'?"),
        ("margin: 10%", "at: lats", 15, "Did you mean 'last'?"),
        ("margin: 10%", "margin:", 15, "has no value"),
        ("[old, src]", "[olde]", 18, "no environment is named 'olde'. Did you mean 'old'?"),
        ("[old, src]", "[]", 18, "must not be empty"),
        ("[old, src]", "old", 18, "must be a list"),
        ("[old, src]", "[old, old]", 18, "listed twice"),
        ("{mode: b}", "{mode: a}", 17, "same cell"),
        ("{mode: b}", "{mdoe: b}", 17, "Did you mean 'mode'?"),
        ("{mode: b}", "{mode: off}", 17, "could be a switch or a word"),
        ("{mode: b}", "{mode: \u201cb\u201d}", 17, "curly quotes"),
        ("{mode: b}", "{mode: b, environment: old}", 18, "both in 'across' and on a side"),
        ("é.py", "e.py", 10, "no file at"),
        ("script: my scripts/é.py", "command: python x.py {stepz}", 10, "Did you mean 'steps'?"),
        ("script: my scripts/é.py", "command: python x.py | tee log", 10, "no shell reads '|'"),
        ("version: 1", "version: 0.1.0", 1, "the file's format. Write 3."),
        ("cuda: 11.3", "cuda: cu113", 3, "not a version like 11.3"),
        ("cuda: 11.3", "interpreter: /bin/python", 3, "used as it is"),
        ("café:", "../up:", 9, "not a valid name"),
        ("mode: a", "mode: !!python/name:os.system ''", 16, "not supported"),
        ("mode: a", "mode: a\x07", 16, "control character"),
        ("{mode: a}", "&x {mode: *x}", 16, "no finished anchor"),
    ],
)
def test_a_mistake_is_refused_by_line_and_name(path, old, new, line, said):
    message = refusal(GOOD.replace(old, new), path)
    assert message.startswith(f"matrix.yaml:{line}: ")
    assert said in message
    assert "\n" not in message


def wide(factors):
    return GOOD.replace("environment: [old, src]", ", ".join(f"f{n}: [1, 2, 3, 4]" for n in range(factors)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20)), "500,000 values"),
        ("a: " + "[" * 100, "32 levels"),
        ("a: " + "[" * 200_000, "nest"),
        ("#" * 5 * 2**20, "limit of 4 MiB"),
        (wide(40), "100,000 cells"),
    ],
    ids=["aliases", "nesting", "deep", "size", "cells"],
)
def test_past_a_limit_the_refusal_needs_little_memory_or_time(path, text, said):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    path.write_text(text)
    done = subprocess.run([sys.executable, "-m", "repro", "plan", "-f", path], capture_output=True, preexec_fn=cap)
    assert done.returncode == 2
    assert said in done.stderr.decode()


@pytest.mark.slow
def test_a_damaged_file_is_planned_or_refused_and_never_crashes(path):
    rng, outcomes = random.Random(0), set()
    for _ in range(1500):
        text = list(GOOD)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text))
            text[at : at + rng.choice([0, 1, 8])] = rng.choice([*":-[]{}&*!|>'\"#,?%~\n\t 0", "<<: ", "null", ""])
        try:
            outcomes.add(bool(plan_matrix(parse_matrix("".join(text), path))))
        except BadInput as error:
            assert str(error).startswith(str(path))
            outcomes.add(False)
    assert outcomes == {True, False}


def test_paths_in_environments_are_relative_to_the_file():
    text = "version: 1\nenvironments:\n  a: {interpreter: venv/bin/python}\n  b: {interpreter: python3.9}\n"
    found = parse_matrix(text, Path("/project/matrix.yaml")).matrix.environments
    assert (found["a"].interpreter, found["b"].interpreter) == ("/project/venv/bin/python", "python3.9")


@pytest.mark.slow
def test_the_schema_is_current_and_agrees_with_the_loader():
    schema = json.loads((ROOT / "docs/matrix.schema.json").read_text())
    assert schema == matrix_schema(), "Run: repro schema > docs/matrix.schema.json"
    for text in (GOOD, (ROOT / "matrix.yaml").read_text()):
        jsonschema.validate(yaml.safe_load(text), schema)
    for old, new in (("metric:", "metrc:"), ("margin: 10%", "better: up"), ("[old, src]", "old")):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(GOOD.replace(old, new)), schema)
