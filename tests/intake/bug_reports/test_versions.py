"""The many ways in which people say which version is good and which is bad."""

import pytest

from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand

CODE = "```python\nimport torch\nprint(torch.ones(1))\n```"
TRACE = "```\nTraceback (most recent call last):\nKeyError: 'a'\n```"
INSTALLED = "\n### Versions\n\nPyTorch version: 2.1.0+cpu\n"


def read(words, code=CODE):
    return understand(Source(f"# A crash in ones\n{code}\n{words}"), Overrules())


@pytest.mark.parametrize(
    "words",
    [
        "works in 2.0.1 fails in 2.1.0",
        "2.0.1 works 2.1.0 crashes",
        "It works on 2.0.1, 2.1.0 crashes.",
        "Code that ran fine on torch 2.0.1 now raises on 2.1.0.",
        "The failing test passes in 2.0.1.",
        "This is a regression from 2.0.1.",
        "2.0.1 doesn't have this problem.",
        "No such error with PyTorch 2.0.1.",
        "I can't reproduce it on 2.0.1.",
        "It was never an issue up to 2.0.1.",
        "Going back to 2.0.1 made it go away.",
        "Installing torch==2.0.1 instead avoids the crash.",
        "The error goes away with version 2.0.1 of torch.",
        "It crashes on 2.1.0, unlike 2.0.1.",
        "Last good: 2.0.1\nFirst bad: 2.1.0",
        "Good versions:\n- 2.0.0\n- 2.0.1\n\nBad versions:\n- 2.1.0\n- 2.1.1",
        "- 1.13.1: ok\n- 2.0.1: ok\n- 2.1.0: segfault\n- 2.2.0: segfault",
        "torch 2.0.1 ✅\ntorch 2.1.0 ❌",
        "It runs as expected under 1.13.1 and 2.0.1. Under 2.1.0 and 2.1.1 I get the error above.",
        "With 2.0.1 it still works.",
        "The same script works with 2.0.1.",
        "It does not raise in v2.0.1 (with CUDA 11.7, numpy 1.24.0).",
        "Torch 2.0.1 and earlier accept this input.",
        "I get different behaviour in 2.0.1 and 2.1.0.",
        "2.0.1 handles it without complaint.",
        "After a downgrade to torch 2.0.1 the problem disappears.",
        "Workaround: use torch 2.0.1.",
        "I bisected it to somewhere between 2.0.1 and 2.1.0.",
        "I tried 2.0.1 and it works.",
        "I also tested 2.0.1, where everything is fine.",
        "The error is absent in 2.0.1.",
        f"On 2.0.1:\n```\ntensor([1.])\n```\nOn 2.1.0:\n{TRACE}",
        "```\n$ python a.py\n2.0.1+cpu\ntensor([1.])\n$ python a.py\n2.1.0+cpu\nSegmentation fault\n```",
        "With 2.0.1:\n```\nTypeError: bad size\n```\nWith 2.1.0:\n```\nSegmentation fault\n```",
    ],
)
def test_a_good_version_is_found(words):
    report = read(words + INSTALLED)
    assert (report.good, report.bad, report.good_assumed) == ("2.0.1", "2.1.0", False)


@pytest.mark.parametrize(
    "words",
    [
        "It also crashes with 2.0.1.",
        "Same on 2.0.1.",
        "I upgraded everything, but torch 2.0.1 does it too.",
        "I first saw it in 2.0.1, and upgrading to 2.1.0 did not help.",
        "Upgrading from 2.0.1 to 2.1.0 didn't fix it.",
        "I tried 1.13.1, 2.0.1 and 2.1.0.",
        "Tested on 2.0.1 as well.",
        "Both 2.0.1 and 2.1.0 are affected.",
        "Downgrading to 2.0.1 does not help.",
        "Neither 2.0.1 nor 2.1.0 works.",
        "It has been there since at least 2.0.1.",
        "It has worked like this since at least 2.0.1.",
        "I have not tried 2.0.1, but it may work.",
        "It doesn't work in 2.0.1 either.",
        "This is no regression: 2.0.1 behaves the same.",
        f"On 2.0.1:\n{TRACE}\nBut on 2.1.0:\n{TRACE}",
        "It is linked with OpenBLAS 0.3.27, and came after I updated torchmetrics 1.2.0.",
        "It needs a call to `pdf(x, 1.2, 1.8)` first.",
        "It no longer works when the rate is below 0.5.",
    ],
)
def test_an_older_version_is_not_good_for_being_older(words):
    assert read(words + INSTALLED).good is None


@pytest.mark.parametrize(
    "words",
    [
        "My colleague has 2.0.1.",
        "2.0.1 has no such trouble.",
        "The same loop stays small under 2.0.1.",
        "It is green on 2.0.1 and red on 2.1.0.",
        "The new image has 2.1.0 (the old one has 2.0.1).",
        "The lines below run through on 2.0.1.",
        "It ran before with 2.0.1.",
        "good = 2.0.1, bad = 2.1.0",
        "I ran it on both 2.0.1 and 2.1.0, and the values are different.",
        "I tested 2.0.1 and 2.1.0; only the latter dies.",
        "2.0.1 took 2 GB, 2.1.0 takes 9 GB, and is slower too.",
        "The values are finite in PT 2.0.1.",
        "The loss is 0.69 on 2.0.1 but 1.25 on 2.1.0.",
        "The regression is there from 2.1.0 onwards, and 2.0.1 is what we had.",
        "The gradient is correct in 2.0.1.\nThe current release 2.1.0 gives a different wrong value.",
        "A friend who is still on 2.0.1 can run it.",
        "In 2.0.1 the NaN stays. In 2.1.0 it works as if there were none.",
        "Our lock file changed:\n```diff\n-torch==2.0.1\n+torch==2.1.0\n```",
        f"All of our jobs stop with 2.1.0 these days; none of them did with 2.0.1.\n{TRACE}",
        "With 2.0.1 it imports (with a warning).",
        "It broke our build; 2.0.1 did not print this:\n```\nUserWarning: odd\n```",
        "| 1.13.1 | 1.3 |\n| 2.0.1 | 1.2 |\n| 2.1.0 | 4.8 |\n| 2.2.0 | 4.7 |",
    ],
)
def test_an_older_version_is_good_unless_it_is_said_to_share_the_problem(words):
    report = read(words + INSTALLED)
    assert (report.good, report.bad) == ("2.0.1", "2.1.0")


def test_only_what_the_report_calls_good_is_more_than_assumed():
    assert read("My colleague has 2.0.1." + INSTALLED).good_assumed


@pytest.mark.parametrize("words", ["I can reproduce it with 1.13.1 as well.", "1.13.1 raised a KeyError here."])
def test_an_older_version_that_fails_is_not_the_one_reported(words):
    assert read(words + INSTALLED).bad == "2.1.0"


def test_a_version_in_a_comment_is_that_of_the_module_on_its_line():
    code = (
        "```python\nimport torch, numpy as np\nprint(torch.__version__)  # 2.1.0\nprint(np.__version__)  # 2.0.0\n```"
    )
    report = understand(Source(f"# numpy 2.0.0 crashes\n{code}\n```python\nnp.ones(1)\n```"), Overrules())
    assert (report.package, report.good, report.bad) == ("numpy", None, "2.0.0")


def test_versions_that_are_listed_together_are_all_bad():
    assert read("It used to work.\n### Versions\n\n2.0.1, 2.1.0").good is None


def test_since_may_name_the_last_good_version():
    text = "# Slower since 1.3.1\n{}\n1.3.1:\n```\n5 ms per loop\n```\n1.4.0:\n```\n19 ms per loop\n```"
    report = understand(Source(text.format(CODE)), Overrules())
    assert (report.good, report.bad, report.symptom) == ("1.3.1", "1.4.0", "time")


@pytest.mark.parametrize(("before", "after"), [("Before 2.0:", "After 2.0:"), ("1.13.1:", "2.0.0:")])
def test_each_output_belongs_to_its_version(before, after):
    text = f"# Tuples\n{CODE}\n{after}\n```\n(1,)\n```\n{before}\n```\n1\n```"
    report = understand(Source(text), Overrules())
    assert (report.symptom, report.shown, report.wanted) == ("output", ["(1,)"], ["1"])


def test_the_failure_of_the_good_version_is_not_the_bug():
    report = read("With 2.0.1:\n```\nTypeError: bad size\n```\nWith 2.1.0:\n```\nKeyError: 'a'\n```")
    assert report.fails_with.type == "KeyError"


def test_output_is_not_that_of_a_version_in_an_earlier_sentence():
    report = read("It fails with 2.1.0. Going back to 2.0.1 helps. This is what comes:\n```\nKeyError: 'a'\n```")
    assert (report.good, report.fails_with.type) == ("2.0.1", "KeyError")


def test_versions_with_no_name_are_those_of_the_package_that_is_listed_with_one():
    code = "```python\nimport numpy, pandas, scipy\nprint(1)\n```"
    report = read("Fine in 1.10.1, broken in 1.11.0.\n\npandas: 1.5.3\nnumpy: 1.25.0\nscipy: 1.11.0", code)
    assert (report.package, report.good) == ("scipy", "1.10.1")


def test_a_number_that_no_imported_package_has_had_is_not_its_version():
    assert read("It fails in 103.2.", "```python\nimport pandas\nprint(1)\n```").bad is None


@pytest.mark.parametrize(("python", "torch"), [("3.8", "2.4.1"), ("3.11", "2.5.1")])
def test_of_two_pins_of_torch_the_one_for_the_reporters_python_counts(python, torch):
    pins = """["torch==2.5.1; python_version >= '3.9'", "torch==2.4.1; python_version < '3.9'"]"""
    file = f'```toml\n[project]\nrequires-python = "=={python}.*"\ndependencies = {pins}\n```'
    assert read(file).bad == torch


def test_the_version_of_a_pasted_json_file_is_not_the_packages():
    report = read(f'```json\n{{\n "version":"2.1.0+cpu"\n}}\n{{\n "version":"2.0.1",\n}}\n```{INSTALLED}')
    assert (report.good, report.bad) == (None, "2.1.0")
