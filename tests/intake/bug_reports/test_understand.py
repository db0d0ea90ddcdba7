"""One reader serves `verify` and `import`, and a report that was read once can be worked out in several ways."""

from dataclasses import replace

import pytest

from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, likeliest, read_report, understand, work_out
from repro.intake.drafts.draft import Draft
from repro.intake.drafts.draft_import import draft_import
from tests.support.intake import imported

REPORT = """\
# Slow and wrong from numpy 1.24.0 to 1.25.0

```
>>> x = np.ones(2)
>>> x.sum()
3.0
```
A workaround:
```python
print(sum(x))
```
"""


def test_another_reading_gives_another_question():
    report, flags = read_report(Source(REPORT)), Overrules()
    first = likeliest(report, flags)
    other = replace(first, good=None, symptom=first.symptom._replace(symptom="output"), left_out={})
    one, two = (work_out(report, reading, flags) for reading in (first, other))
    assert one == understand(Source(REPORT), flags)
    assert (one.good, one.symptom, one.shown, "sum(x)" in one.script) == ("1.24.0", "time", [], False)
    assert (two.good, two.symptom, two.shown, "sum(x)" in two.script) == (None, "output", ["3.0"], True)


def test_the_draft_holds_the_script_and_the_versions_that_verify_understood():
    draft, understood = Draft("a"), understand(Source(REPORT), Overrules())
    change = draft_import(read_report(Source(REPORT)), draft, None)[0].change
    assert (change.package, change.good, change.bad) == (understood.package, understood.good, understood.bad)
    assert understood.script in draft.script
    assert "\n# print(sum(x))\n" in draft.script


def test_only_what_the_user_names_is_vouched_for():
    assert Overrules().vouched_for() == []
    assert Overrules(script=Source("```python\nimport six\n```")).vouched_for() == ["six"]


def test_an_install_line_gives_pins_to_import_too():
    assert imported("torch: 2.1.0\n```\npip install einops==0.7.0\n```").pip == ["einops==0.7.0"]
    assert imported("```\nconda install scipy=1.11 pytorch-cuda=11.8 -c nvidia\n```").pip == ["scipy==1.11.*"]


@pytest.mark.parametrize(
    "code", ["%%time\nx = 1\n" * 1100, "x" + ".a" * 600, "x = " + "1 + " * 600 + "1"], ids=["cells", "chain", "sum"]
)
@pytest.mark.slow
def test_no_depth_of_code_overflows_the_stack(code):
    assert understand(Source(f"{REPORT}\nThen:\n```python\n{code}\n```"), Overrules()).bad == "1.25.0"


def test_the_end_of_a_long_line_is_read():
    words = "Some words about the model. " * 200 + "It works with numpy 1.23.0 and crashes with 1.26.0."
    found = understand(Source(f"{words}\n```\nimport numpy\n```"), Overrules())
    assert (found.good, found.bad) == ("1.23.0", "1.26.0")


@pytest.mark.parametrize(("python", "pinned"), [("3.8", "==1.10.0"), ("3.11", "==1.16.0")])
def test_a_pin_for_another_python_is_not_taken(python, pinned):
    pins = 'six==1.16.0; python_version>="3.9"\nsix==1.10.0; python_version<"3.9"'
    text = f"numpy 2.0.0 crashes on Python {python}.\n```\nimport numpy, six\n```\n```\n{pins}\n```"
    assert understand(Source(text), Overrules()).packages == {"six": pinned}


def test_a_typed_symptom_overrules_a_class_that_is_only_named_and_not_one_that_is_shown():
    named = "# It fails in numpy 1.24.0\nThe right way is to raise KeyError.\n```python\nimport numpy\nnumpy.f()\n```\n"
    typed = Overrules(symptom="failure")
    assert understand(Source(named), Overrules()).fails_with.type == "KeyError"
    assert understand(Source(named), typed).fails_with is None
    assert understand(Source(named + "```\nIndexError: too far\n```"), typed).fails_with.type == "IndexError"


def test_a_release_that_is_only_mentioned_beside_a_branch_is_in_doubt():
    text = "# It fails\nI built numpy after 1.24.0. It fails on master.\n```python\nimport numpy\nnumpy.f()\n```\n"
    assert [doubt.code for doubt in understand(Source(text), Overrules()).doubts] == ["version_unclear"]
    assert not understand(Source(text), Overrules(bad="1.24.0")).doubts
