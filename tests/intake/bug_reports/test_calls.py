"""What a reporter does by hand beside the script, and what they say of its output in a sentence."""

import re
import subprocess
import sys

import pytest

from repro.errors import BadInput
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand


def read(text):
    return understand(Source(f"{text}\n\nnumpy: 2.0.0\nimport numpy"), Overrules())


def run(report):
    exec(report.script.replace("import numpy\n", ""), {"__name__": "__main__"})


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["reported.py"])


def script(code, words="It crashes."):
    return understand(Source(f"{words}\n```python\n{code}\n```"), Overrules(package="numpy", bad="2.0.0"))


def test_a_pytest_test_gets_its_parameters_and_a_folder(capsys):
    code = "@pytest.mark.parametrize('a, b', [(1, 2), pytest.param(3, 4)])\n@pytest.mark.parametrize('c', 'xy')\n"
    run(script(code + "def test_it(a, b, c, tmp_path):\n    print(a + b, c, tmp_path.is_dir())"))
    assert sorted(capsys.readouterr().out.splitlines()) == ["3 x True", "3 y True", "7 x True", "7 y True"]


@pytest.mark.parametrize("ending", ["", "if __name__ == '__main__':\n    unittest.main()"])
def test_a_test_case_ends_with_its_own_exception(ending):
    with pytest.raises(KeyError):
        run(script(f"import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        {{}}[1]\n{ending}"))


def test_the_arguments_of_a_shell_line_reach_the_script(capsys):
    words = "It crashes.\n```\n$ python bug.py --size 9 > log\n```"
    run(script("import sys\nprint(sys.argv[1:])", words))
    assert capsys.readouterr().out == "['--size', '9']\n"


def test_a_pause_is_left_out(capsys):
    run(script("import math\nx = input('Go on?')\nif math.pi:\n    breakpoint()\nprint(1)"))
    assert capsys.readouterr().out == "1\n"


def test_a_bare_layer_is_imported():
    assert "from torch.nn import AvgPool2d" in script("print(AvgPool2d(2))").script


def test_a_silent_script_prints_what_nothing_reads(capsys):
    report = script("import math\nx = 4\nroot = math.sqrt(x)", "The result is wrong.")
    run(report)
    assert (capsys.readouterr().out, report.output_guessed) == ("2.0\n", True)
    assert not script("import math\nprint(math.pi)", "The result is wrong.").output_guessed


@pytest.mark.parametrize(
    "words",
    [
        "Expected: `[1, 2]`\nActual: `[0, 2]`",
        "It returns `[0, 2]` instead of `[1, 2]`.",
        "The output is:\n[0, 2]\n\nThe correct output would be:\n[1, 2]",
    ],
)
def test_output_with_no_fence(words):
    report = script("import math\nprint(math.pi)", f"# Wrong result\n{words}")
    assert (report.shown, report.wanted) == (["[0, 2]"], ["[1, 2]"])


def test_the_words_after_a_quoted_error_are_not_its_message():
    words = "It stops with `TypeError: the size must be whole` whenever I call it."
    assert re.search(script("import math\nprint(1)", words).fails_with.message, "the size must be whole")


@pytest.mark.parametrize(
    ("comment", "shown", "wanted"),
    [("True 2", ["True 2"], []), ("gives [0, 2],expecting [1, 2]", ["[0, 2]"], ["[1, 2]"])],
)
def test_output_in_a_comment(comment, shown, wanted):
    report = script(f"import math\nprint(math.pi)  # {comment}", "The result is wrong, since it is too large.")
    assert (report.good, report.shown, report.wanted) == (None, shown, wanted)


def test_lines_between_backticks_are_one_script():
    assert (
        "if math.pi:\n  print(1)" in read("It crashes.\n`import math`\n`if math.pi:`\n  `print(1)`\n\nThanks.").script
    )


@pytest.mark.parametrize(
    ("line", "is_code"),
    [
        ("for example:", False),
        ("if I run it twice, I get:", False),
        ("while this one doesn't:", False),
        ("with numpy 2.0:", False),
        ("for a, b in [(1, 2)]:", True),
        ("if 'a: b' is not None:", True),
        ("if 'abc'[1:] in (\n        'bc',):", True),
    ],
)
def test_a_sentence_may_start_with_a_keyword(line, is_code):
    report = read(f"It crashes.\n\nimport math\n{line}\n    print(math.pi)\n\nThanks.")
    assert (line in report.script) == is_code


def test_a_scalar_that_is_computed_with_is_code():
    assert "np.float32(3) + 3" in script(">>> (np.float32(3) + 3).dtype\ndtype('float32')", "Wrong dtype.").script


def test_an_indented_command_is_a_script():
    assert "from math import tau" in read('It crashes.\n\n    $ python -c "from math import tau; print(tau)"').script


@pytest.mark.parametrize(
    ("rest", "needs"),
    [
        ("if device == 'cuda':\n    torch.cuda.synchronize()", []),
        ("x.to(0)", ["gpu"]),
        ("print(x)\n```\nwith `x` on a GPU it is the same:\n```python\nprint(x.cuda())", []),
        ("print(x)\n```\nOnly this crashes:\n```python\nprint(x.cuda())", ["gpu"]),
    ],
)
def test_a_gpu_is_needed_only_where_the_bug_needs_it(rest, needs):
    report = script(f"import torch\ndevice = 'cpu'\nx = torch.ones(1)\n{rest}")
    assert [need.kind for need in report.needs] == needs


METHOD = """\
    def test_it(self):
        class Inner:
            def get(self): return self.own
        self.assertEqual(1, {})"""
DIFF = """\
--- a/test_x.py
+++ b/test_x.py
@@ -1,2 +1,3 @@
 import os
+import math
@@ -9,2 +9,7 @@
         pass
{}
     def test_next(self):"""


@pytest.mark.parametrize("pasted", [METHOD, DIFF.format("\n".join(f"+{line}" for line in METHOD.split("\n")))])
def test_a_test_method_runs_without_its_class_also_from_a_diff(pasted):
    run(script(pasted.format("math.floor(1.5)")))
    with pytest.raises(AssertionError, match="1 != 2"):
        run(script(pasted.format("math.ceil(1.5)")))


def test_a_method_that_needs_more_of_its_class_is_not_called():
    assert "_test_case" not in script(METHOD.format("self.fixture")).script


def test_a_diff_that_adds_no_test_is_no_script():
    with pytest.raises(BadInput, match="no Python code"):
        understand(Source(f"It fails.\n```diff\n{DIFF.format('+        print(1)')}\n```"), Overrules(package="numpy"))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("use", ["import {0} as m\nprint(m.twice(2))", "from {0} import twice\nprint(twice(2))"])
@pytest.mark.parametrize("name", ["second_file", "utils"])
def test_a_block_that_another_imports_is_saved_as_its_module(tmp_path, order, use, name):
    blocks = ["import json\nFACTOR = 2\ndef twice(x):\n    return __name__, FACTOR * x", use.format(name)][::order]
    report = script("\n```\nAnd:\n```python\n".join(blocks))
    (tmp_path / "reported.py").write_text(report.script)
    printed = subprocess.run([sys.executable, "reported.py"], capture_output=True, text=True, check=True).stdout
    assert (printed, report.needs, report.packages, report.doubts[1:]) == (f"('{name}', 4)\n", [], {}, [])


def test_a_library_is_not_taken_for_a_block_that_defines_the_same_name():
    report = script("def sum(x):\n    return 0\n```\nAnd:\n```python\nimport numpy\nprint(numpy.sum([1]))")
    assert "write_text" not in report.script
