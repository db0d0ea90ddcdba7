"""What `verify` understands of a report. Nothing here is run but the scripts that it makes."""

import json
import re

import pytest

from repro.errors import BadInput
from repro.intake.bug_reports.sources import Source, load_source
from repro.intake.bug_reports.understand import Overrules, understand
from tests.support.project import ROOT

PASTED = ROOT / "scenarios/pasted"
CODE = "```python\nimport torch\nprint(torch.ones(1))\n```"


def read(text, **flags):
    return understand(Source(text), Overrules(**flags))


def script_of(code, words="It fails with torch 2.1.0.", language="python"):
    return read(f"{words}\n```{language}\n{code}\n```" if language is not None else f"{words}\n\n{code}\n")


def printed(report, capsys):
    exec(report.script, {"__name__": "__main__"})
    return capsys.readouterr().out


@pytest.mark.parametrize(("name", "expected"), json.loads((PASTED / "expected.json").read_text()).items())
def test_the_examples_are_understood_and_each_thing_has_its_line(name, expected):
    source = load_source(str(PASTED / f"{name}.md"))
    report = understand(source, Overrules())
    assert all(getattr(report, key) == expected[key] for key in expected.keys() & {"package", "good", "bad"})
    assert report.symptom
    assert report.means(expected["symptom"])
    for key in (key for key in ("good", "bad") if getattr(report, key)):
        assert getattr(report, key) in source.text.split("\n")[report.origins[key].line - 1]


@pytest.mark.parametrize(
    ("words", "good", "bad"),
    [
        ("After upgrading from PyTorch 2.4.1 to 2.5.1 it crashes.", "2.4.1", "2.5.1"),
        ("We moved to torch 2.5.1 from 2.4.1, and it crashes.", "2.4.1", "2.5.1"),
        ("It crashes. Downgrading from torch 2.5.1 to 2.4.1 helps.", "2.4.1", "2.5.1"),
        ("It crashes (torch 2.4.1 -> 2.5.1).", "2.4.1", "2.5.1"),
        ("It works in 1.12 and 1.13, but crashes in 2.0.", "1.13", "2.0"),
        ("The crash happens with v2.3.0 but not with v2.2.2.", "2.2.2", "2.3.0"),
        ("This works with torch==2.0.1 but not with torch==2.1.0, which raises.", "2.0.1", "2.1.0"),
        ("With torch 2.2.0, it crashes. The error does not occur on 2.1.2.", "2.1.2", "2.2.0"),
        ("With PyTorch 2.4 the output is NaN, but with PyTorch 2.5 it is NaN in one row.", "2.4", "2.5"),
        ("The v2 API fails, unlike v1.\ntorch 0.4.1", None, "0.4.1"),
        ("torch 2.2.0 fails while 2.1 is fine", "2.1", "2.2.0"),
        ("It crashes with torch 2.6.0. Pinning torch<2.6 avoids it.", "<2.6", "2.6.0"),
        ("It crashes on torch 2.0.1 and 2.1.0.", None, "2.0.1"),
        ("All versions from torch 1.9.0 to 2.1.0 crash.", None, "1.9.0"),
        ("It crashes with torch 2.1.0 on Python 3.9 and 3.10, CUDA 11.8, Ubuntu 22.04, after 1.5 s.", None, "2.1.0"),
        ("It crashes.\n\n| torch | result |\n|---|---|\n| 2.0.1 | ok |\n| 2.1.0 | fails |", "2.0.1", "2.1.0"),
        ("It crashes.\nWorking version: 2.0.1\nPyTorch version: 2.1.0+cu121", "2.0.1", "2.1.0"),
        ("It crashes with torch 2.1.0.\n<!-- For example: works in torch 1.4.0 -->", None, "2.1.0"),
        ("It crashes with torch 2.1.0, and is fixed in 2.2.0.", "2.2.0", "2.1.0"),
    ],
)
def test_versions_are_read_from_sentences(words, good, bad):
    report = read(f"{words}\n{CODE}")
    assert (report.package, report.good, report.bad) == ("torch", good, bad)


def test_the_package_is_the_one_whose_version_changed():
    code = "```python\nimport torch, numpy\nprint(1)\n```"
    report = read(f"It fails with numpy 2.0.0 and worked with 1.26.4.\n{code}\nPyTorch version: 2.3.1")
    assert (report.package, report.packages) == ("numpy", {"torch": "==2.3.1"})


@pytest.mark.parametrize(
    ("words", "symptom"),
    [
        ("# sum is 3x slower\nNo error is raised.", "time"),
        ("# Memory leak in sum", "memory"),
        ("# sum returns wrong values\nThere is no warning and no exception.", "output"),
        ("# sum gives a needless warning", "warning"),
        ("# channels_last memory format\nIt raises an error.", "failure"),
        ("# sum\n```\nMemoryError: Unable to allocate 9 GiB\n```", "memory"),
        ("# sum", None),
    ],
)
def test_the_symptom_is_read(words, symptom):
    assert read(f"{words}\nFrom torch 2.0.0 to 2.1.0.\n{CODE}").symptom == symptom


@pytest.mark.parametrize(
    ("title", "logs"),
    [
        ("Graph break on zip", "graph_breaks"),
        ("Each call recompiles", "recompiles"),
        ("Wrong result after a graph break", None),
        ("It fails without recompiling", None),
    ],
)
def test_a_complaint_about_the_compilers_work_turns_its_log_on(title, logs):
    report = read(f"# {title}\n{CODE}")
    assert (report.logs, "TORCH_LOGS" in report.script) == (logs, bool(logs))


def test_where_one_whole_graph_is_asked_for_a_break_is_a_failure():
    report = read("# Graph break on zip\n```python\nimport torch\ntorch.compile(zip, fullgraph=True)([1])\n```")
    assert (report.symptom, report.logs) == ("failure", None)


def test_a_time_stamp_in_a_pasted_log_dates_the_report():
    assert str(read(f"# It fails\n{CODE}\n```\n[2023-07-14 09:30:01,5] loading\n```").written) == "2023-07-14"


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("It fails with torch 2.1.0.", "--script"),
        ("It fails in 1.2.3.\n```python\nprint(1)\n```", "--package"),
        (
            "We went from scipy 1.10.0 to 1.11.0 and from pandas 2.0.0 to 2.1.0.\n"
            "```python\nimport scipy, pandas\nprint(1)\n```",
            "--package",
        ),
    ],
)
def test_what_is_unclear_names_the_flag_that_settles_it(text, flag):
    with pytest.raises(BadInput, match=flag):
        read(text)


def test_a_flag_overrules_the_text_and_is_named_as_the_origin():
    report = read(f"It is slower from torch 2.0.0 to 2.1.0.\n{CODE}", bad="v2.2.0", symptom="memory")
    assert (report.good, report.bad, report.symptom, report.origins["bad"].flag) == (
        "2.0.0",
        "2.2.0",
        "memory",
        "--bad",
    )


def test_the_failure_is_the_last_of_a_chain_without_its_numbers_and_paths():
    trace = "KeyError: 3\n\nDuring handling of the above exception, another exception occurred:\n\n"
    trace += 'Traceback (most recent call last):\n  File "a.py", line 1\n    raise ValueError(x)\n'
    trace += "pkg.errors.ShapeError: size 12 of /home/me/a.pt is not 'even'. Try again."
    shown = read(f"torch 2.1.0\n{CODE}\n```\n{trace}\n```").fails_with
    assert shown.type == "ShapeError"
    assert re.search(shown.message, "size 7 of /tmp/b.pt is not 'even'")
    assert not re.search(shown.message, "size 7 of /tmp/b.pt is not 'odd'")


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("# It segfaults\nI would like\n> RuntimeError: empty input", "signal"),
        ("It never returns.\n```\nTraceback (most recent call last):\nKeyboardInterrupt\n```", "timeout"),
        ("It does not hang, it raises a TypeError.", "exception"),
    ],
)
def test_a_crash_or_a_hang_is_read_from_the_words(words, kind):
    assert read(f"{words}\ntorch 2.1.0\n{CODE}").fails_with.kind == kind


@pytest.mark.parametrize(
    ("pasted", "language", "output"),
    [
        (">>> def f(x):\n...     return x + 1\n...\n>>> f(1)\n2\n>>> f(2), f(3)\n(3, 4)", "python", "2\n(3, 4)\n"),
        ("In [1]: for i in (1, 2):\n   ...:     print(i)\n1\n2\n\nIn [2]: 'é' * 2\nOut[2]: 'éé'", "", "1\n2\n'éé'\n"),
        (">>> x = [1,\n         2]\n>>> x\n[1, 2]", None, "[1, 2]\n"),
        ("x = math.floor(2.5)\nprint(x)\n>>> tensor(2)", "python", "2\n"),
        ("import os\nprint(3)\ntensor([[1., 2.],\n        [3., 4.]])\nprint(4)\nRuntimeError: no", "", "3\n4\n"),
        ('import os\nprint(5)\nTraceback (most recent call last):\n  File "a.py"\n    f(x)\nE: x', "", "5\n"),
        ("$ python -c 'import os; print(6)'\n6", "console", "6\n"),
        ("cat > a.py <<EOF\nimport os\nprint(7)\nEOF\npython a.py", "bash", "7\n"),
        ("!pip install six\n%matplotlib inline\nprint(“8”)`", "python", "8\n"),
        ("    import os\n\n    print(9)\n\nThat (as you see) is all.", None, "9\n"),
        ("def test_it():\n    print(10)", "python", "10\n"),
        ("Calling `print(math.floor(11.5))` is enough.", None, "11\n"),
    ],
)
def test_a_script_runs_as_it_was_pasted(pasted, language, output, capsys):
    assert printed(script_of(pasted, language=language), capsys) == output


def test_a_whole_script_is_not_edited():
    code = 'import torch\n\ntext = """\nTraceback (most recent call last):\n"""\nprint(text)'
    report = script_of(code)
    assert (report.script, report.edits) == (code + "\n", [])


def test_blocks_are_joined_but_for_a_workaround_a_repeat_and_a_fragment(capsys):
    blocks = [("Set-up:", "x = int(1)"), ("Then:", "print(x)"), ("Again:", "print(x)"), ("My workaround:", "print(2)")]
    blocks += [("Deep inside:", "print(self.weight)")]
    report = read(
        "It fails with torch 2.1.0.\n" + "".join(f"{lead}\n```python\n{code}\n```\n" for lead, code in blocks)
    )
    assert printed(report, capsys) == "1\n"
    assert sum(edit.startswith("left out the block") for edit in report.edits) == 3


@pytest.mark.parametrize("magic", ["%timeit -n 2 -r 2 sum(x)", "%%timeit -n2 -r2\ny = sum(x)\ny += 1", "%time sum(x)"])
def test_a_timing_magic_prints_a_time(magic, capsys):
    assert re.match(r"[\d.]+ us \+- .* per loop|Wall time: [\d.]+ s", printed(script_of(f"x = [1]\n{magic}"), capsys))


def test_each_missing_import_is_added_and_listed():
    report = script_of("F.relu(nn.Linear(1, 1)(torch.tensor(np.ones(1))))")
    imports = ["import torch.nn.functional as F", "import torch.nn as nn", "import torch", "import numpy as np"]
    assert report.edits == [f"added `{line}`" for line in imports]


def test_random_inputs_get_a_seed_only_where_outputs_are_compared():
    code = "import torch\nprint(torch.randn(2))"
    assert "manual_seed(0)\nprint" in script_of(code, "Wrong values from torch 2.0.0 to 2.1.0.").script
    assert "seed" not in script_of(code).script


def test_an_endless_loop_is_ended_unless_the_bug_is_a_hang():
    code = "import torch\nwhile True:\n    torch.ones(1)"
    assert "while True" not in script_of(code, "torch 2.1.0 leaks memory.").script
    assert "while True" in script_of(code, "torch 2.1.0 hangs.").script


@pytest.mark.parametrize(
    ("code", "needs"),
    [
        ("torch.ones(1).cuda()", [("gpu", "cuda")]),
        ("torch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')  # .cuda()", []),
        ("torch.ones(1).to('mps')", [("device", "mps")]),
        ("path = 'model.pt'\ntorch.load(path)", [("file", "model.pt")]),
        ("np.save('a', 1)\nnp.load('a.npy')\nopen('b', 'w')\nopen('b')", []),
        ("AutoModel.from_pretrained('org/name')", [("model", "org/name")]),
        ("torchvision.datasets.MNIST('.', download=True)", [("download", ".")]),
        ("from utils import f\nf()", [("module", "utils")]),
        ("import torch\nmodel(torch.ones(1))", [("name", "model")]),
        ("import torch\nif x:\ny = (1", [("syntax", "")]),
    ],
)
def test_what_a_script_needs_is_named(code, needs):
    assert [(need.kind, need.name) for need in script_of(code).needs] == needs


@pytest.mark.parametrize(
    ("stated", "build"),
    [
        ("PyTorch version: 2.5.1+cu124", "pypi"),
        ("PyTorch version: 2.5.1+cu118", "cuda"),
        ("PyTorch version: 2.5.1+cpu", "cpu"),
        ("PyTorch version: 2.5.1\n[conda] pytorch 2.5.1 cpu_mkl_py311h1_0 conda-forge", "conda"),
        ("```\npip install torch==2.5.1\n```", "pypi"),
        ("PyTorch version: 2.5.1", None),
    ],
)
def test_the_build_is_the_one_that_the_report_shows(stated, build):
    assert read(f"It fails.\n{CODE}\n{stated}").build == build


def test_blocks_that_hand_a_file_from_one_version_to_another_are_not_run_as_one():
    text = "It fails.\nWith torch 1.13:\n```python\ntorch.save(1, 'a')\n```\nWith 2.0:\n```python\ntorch.load('a')\n```"
    assert [need.kind for need in read(text).needs] == ["two_versions"]


def test_a_label_before_an_exception_is_not_the_exception():
    assert read(f"torch 2.1.0\n{CODE}\nError: KeyError: 'a'").fails_with.type == "KeyError"


def test_an_install_line_gives_pins_and_never_an_index_or_a_source():
    line = (
        "pip install einops==0.8.0 -i https://example.invalid/simple git+https://example.invalid/x.git -e . ; touch x"
    )
    report = script_of(f"!{line}\nimport torch\nprint(1)")
    assert report.packages == {"einops": "==0.8.0", "numpy": ""}
    assert len(report.notes) == 3
    assert "example.invalid" not in report.script


def test_outputs_are_sorted_into_wrong_and_right():
    text = f"# Wrong values with torch 2.1.0\n{CODE}\nI get:\n```\ntensor([2.])\n```\nExpected:\n```\ntensor([1.])\n```"
    assert (read(text).shown, read(text).wanted) == (["tensor([2.])"], ["tensor([1.])"])
    report = script_of("print(torch.ones(1))  # tensor([2.]), should be tensor([1.])", "Wrong values with torch 2.1.0")
    assert (report.shown, report.wanted) == (["tensor([2.])"], ["tensor([1.])"])


@pytest.mark.parametrize(
    "row",
    ["[conda] torch-extra 2.3.0 pypi_0 pypi", "[conda] mkl-service 2.3.0 dev_0 <develop>", "torchmetrics   2.3.0"],
)
def test_the_version_of_another_listed_package_is_not_torchs(row):
    report = read(f"# It fails since the upgrade\n{CODE}\n[pip3] torch==2.4.0\n{row}\n")
    assert report.bad == "2.4.0"
    assert report.good != "2.3.0"


@pytest.mark.parametrize(
    ("words", "ending", "symptom", "logs"),
    [
        ("It returns early.", "", None, None),
        ("It falls back to eager.", "", None, "graph_breaks"),
        ("Each call recompiles.", "", None, "recompiles"),
        ("Each call recompiles.", "assert f(1)", None, None),
        ("Each call recompiles.", "print(f(1))  # prints False", "output", None),
        (
            "The result is wrong after a graph break.\nIt is incorrect.\nA NaN.",
            "",
            "output",
            None,
        ),
    ],
)
def test_where_the_title_names_no_symptom_of_the_compiler_the_trials_do(words, ending, symptom, logs):
    report = read(f"# Support for abs\n{words}\n```python\nimport torch\nf = torch.compile(abs)\nf(1)\n{ending}\n```")
    assert (report.symptom, report.logs) == (symptom, logs)


@pytest.mark.parametrize(("module", "kept"), [("json", set()), ("timm", {"timm", "torchvision", "torchaudio"})])
def test_the_rest_of_pytorchs_install_line_is_left_out_unless_a_library_may_need_it(module, kept):
    report = read(
        f"It fails.\n```sh\npip3 install torch torchvision torchaudio\n```\n```python\nimport torch, {module}\n```"
    )
    assert report.packages.keys() - {"numpy", "torch"} == kept
