"""Shapes of report that are easy to misread."""

import pytest

from repro.intake.bug_reports.claim.exhibits import largest_difference
from repro.intake.bug_reports.script import assembly
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand

CODE = "```python\nimport numpy\nprint(numpy.ones(1))\n```"


def read(text, **flags):
    return understand(Source(text), Overrules(**flags))


def printed(report, capsys):
    exec(report.script, {"__name__": "__main__"})
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "good", "bad"),
    [
        ("The sum is not the same for numpy 1.24.0 and 1.26.1.", "1.24.0", "1.26.1"),
        ("The result with numpy 1.24.0 is more precise than with 1.26.1.", "1.24.0", "1.26.1"),
        ("The result with numpy 1.26.1 is less accurate than with 1.24.0.", "1.24.0", "1.26.1"),
        ("I compared, on tool 3.0.0, between numpy 1.26.4 (our old one) and numpy 2.1.1.", "1.26.4", "2.1.1"),
        ("# Slow after 1.24\nIt is fine in 1.23.5.\n\nnumpy: 1.26.2", "1.23.5", "1.26.2"),
        ("# Slow after 1.24\nIt is fine in 1.23.5.", "1.23.5", "1.24"),
        ("It is slow with numpy>=1.25.", "<1.25", "1.25"),
        ("Wrong value in numpy 1.25.0. It was a list with the previous release.\n```\n[1.]\n```", "<1.25", "1.25.0"),
        (
            "Slow in numpy 1.25.1.\n\nTo reproduce:\n```\npip install numpy==1.25.0\n```\nWith 1.25.0:",
            "1.25.0",
            "1.25.1",
        ),
    ],
)
def test_versions(words, good, bad):
    report = read(f"{words}\n{CODE}")
    assert (report.good, report.bad) == (good, bad)


@pytest.mark.parametrize(
    ("words", "good", "bad", "doubts"),
    [
        ("# Odd result on master\nIn numpy 1.26 it gives 3.", "1.26", None, []),
        (
            "# Results\nIt is wrong in numpy 1.24.0. It is fine in 2.0.1.\n\nnumpy: 2.0.1",
            "1.24.0",
            "2.0.1",
            ["version_unclear"],
        ),
        ("# Results\nSome numpy: 1.9.0, 2.0.0 or 2.1.0.", None, "2.1.0", ["version_unclear", "symptom_unclear"]),
        ("# mean no longer warns\nFrom numpy 1.24.0 to 1.25.0 the RuntimeWarning went.", "1.24.0", "1.25.0", []),
        ("# Wrong sum\nPyTorch Version (e.g., 1.0): master", None, None, []),
        (
            "# Wrong sum\nAfter upgrading my numpy version from 1.24.0 to master, it is off.",
            "1.24.0",
            None,
            [],
        ),
    ],
)
def test_a_doubtful_report_is_tried_and_keeps_its_doubts(words, good, bad, doubts):
    report = read(f"{words}\n{CODE}")
    assert (report.good, report.bad, [doubt.code for doubt in report.doubts]) == (good, bad, doubts)
    assert read(f"{words}\n{CODE}", good="2.1.0", bad="1.24.0").bad == "1.24.0"


def test_the_row_of_scipys_template_names_three_versions():
    row = "'1.9.1', '1.23.2', sys.version_info(major=3, minor=10, micro=4, releaselevel='final', serial=0)"
    report = read(f"It segfaults.\n```\nimport scipy, numpy\nscipy.linalg.inv(numpy.eye(2))\n```\n```\n{row}\n```")
    assert (report.package, report.good, report.bad, report.python) == ("scipy", None, "1.9.1", "3.10")
    assert report.packages == {"numpy": "==1.23.2"}
    assert "import scipy.linalg" in report.script
    assert "version_info" not in report.script


def test_the_package_may_be_named_without_a_version():
    code = "```\nimport numpy, scipy\nprint(1)\n```"
    assert read(f"It leaks, unlike older releases of numpy.\n{code}\nnumpy: 1.26.0\nscipy: 1.11.0").package == "numpy"


def test_the_same_code_with_two_outputs_is_about_output():
    block = "numpy {}\n```\n>>> import numpy\n>>> numpy.ones(1).sum()\n{}\n```\n"
    report = read(
        "# sum\nIt broke our tests, which fail.\n" + block.format("1.26.0", "1.0") + block.format("2.0.0", "1")
    )
    assert report.symptom == "output"


def test_a_graph_break_is_looked_for_in_the_log():
    report = read("# Graph break in zip\n```\nimport torch\ntorch.compile(zip)([])\n```")
    assert (report.logs, report.script.split("\n")[1]) == ("graph_breaks", "os.environ['TORCH_LOGS'] = 'graph_breaks'")


def test_no_block_and_no_version_is_dropped_from_a_long_report():
    filler = "".join(f"numpy 1.20.{n} works.\n```\nstep {n}\n```\n" for n in range(510))
    report = read(f"{filler}It crashes with numpy 1.26.0.\n{CODE}")
    assert (report.bad, bool(report.script_lines)) == ("1.26.0", True)


@pytest.mark.parametrize(
    ("words", "platform"),
    [
        ("It is fine on Linux, but crashes on macOS.", "macOS"),
        ("It crashes on Windows 11.", "Windows"),
        ("It crashes on Windows and Ubuntu.", None),
        ("It crashes, but not on Windows.", None),
    ],
)
def test_the_system_is_read_from_sentences(words, platform):
    assert read(f"{words} I have numpy 2.0.0.\n{CODE}").platform == platform


@pytest.mark.parametrize("words", ["A random segfault.", "It fails in 1 out of 20 runs."])
def test_a_failure_that_comes_and_goes(words):
    assert read(f"{words} I have numpy 2.0.0.\n{CODE}").intermittent


@pytest.mark.parametrize(
    ("pasted", "output"),
    [
        ("```\nimport math\nprint math.floor(1.5), 2  # two\nprint max(1,\n  3)\n```", "1 2\n3\n"),
        ("```\n>>> print(1)\n1\n>>> exit()\n>>> print(2)\n```", "1\n2\n"),
        ("```\ntime python3 -c \"exec('import math\\nfor i in (1, 2): print(i)')\"\n```", "1\n2\n"),
        ("```\nfrom math import *\nprint(1)\n```\nThis gives\n```\nsin(2)**2 + 1\n```", "1\n"),
    ],
)
def test_pasted_code_runs(pasted, output, capsys):
    assert printed(read(f"Wrong values with numpy 2.0.0.\n{pasted}"), capsys) == output


def test_the_timeit_command_becomes_a_script():
    command = (
        '$ python -m timeit -n 5 -s "import numpy as np; a = np.ones(9)" "a.sum()"\n5 loops, best of 5: 2 usec per loop'
    )
    script = read(f"Slower from numpy 1.24.0 to 1.25.0.\n```\n{command}\n{command}\n```").script
    assert script.count("a = np.ones(9)") == script.count("_timeit('a.sum()'") == 1


def test_an_endless_loop_in_a_function_ends_but_a_generator_is_kept(monkeypatch, capsys):
    monkeypatch.setattr(assembly, "_START", assembly._START.replace(str(assembly.LOOP_SECONDS), "0.01"))
    code = "def ones():\n    while True:\n        yield 1\n"
    code += "def main():\n    while True:\n        next(ones())\n    print('end')"
    report = read(f"A memory leak in numpy 2.0.0.\n```python\n{code}\n```")
    assert report.script.count("while True") == 1
    assert printed(report, capsys) == "end\n"


def test_only_lines_of_one_form_are_compared_for_their_decimals():
    assert largest_difference(["sum 1.000001", "sum 1.0", "mean 7.5"]) == pytest.approx(1e-6, rel=0.01)
    assert largest_difference(["sum 1.0", "mean 7.5"]) is None
