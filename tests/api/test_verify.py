"""`verify` from a report to its verdict, on a small package whose releases are in a folder."""

import json
import random
import sys

import pytest

import repro as package
from repro.environments.registries import channels, indexes
from repro.errors import BadInput
from repro.runs.folder import RunFolder
from tests.support.environments import fake_channel, wheel

pytestmark = pytest.mark.slow

RELEASES = ("1.0.0", "1.1.0", "1.2.0", "1.2.1", "1.3.0", "1.4.0")
DEMO = """
import os, signal, time, warnings
BAD = {version!r} in ("1.2.0", "1.2.1", "1.3.0")
def fail():
    if BAD:
        warnings.warn("old way", FutureWarning)
        raise ValueError("size 3 is odd")
def crash():
    if BAD:
        os.kill(os.getpid(), signal.SIGSEGV)
    raise TypeError("nonsense")
def board():
    raise ImportError("needs tensorboard")
def chatter():
    if not BAD:
        print(-1, 0)
def value():
    return [0.25, 0.5 if BAD else 0.75]
"""


@pytest.fixture(scope="module")
def registries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registries")
    for month, version in enumerate(RELEASES, 1):
        wheel(
            folder / "pypi", "demo", version, files={"demo.py": DEMO.format(version=version)}, day=f"2024-0{month}-01"
        )
    fake_channel(folder / "channel")
    return folder


@pytest.fixture
def verify(registries, tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE", str(registries / "cache"))
    monkeypatch.setattr(indexes, "PYPI", str(registries / "pypi"))
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", str(registries / "channel"))

    def run(words, code, shown="", **flags):
        text = f"{words}\n\nPython 3.11\n```python\nimport demo\n{code}\n```\n" + (
            f"```\n{shown}\n```" if shown else ""
        )
        (tmp_path / "report.md").write_text(text)
        flags = {"backend": "local", "trust": True, "out": tmp_path / "out"} | flags
        return package.verify(tmp_path / "report.md", **flags)

    return run


def test_a_regression_is_reproduced_with_what_else_differs(verify):
    result = verify("# <b>Fails</b> from demo 1.1 to 1.2", "sys.path\ndemo.fail()", "ValueError: size 11 is odd")
    document = json.loads((result.folder / "results.json").read_text())
    wanted = {"verdict": "reproduced", "symptom": "failure", "package": "demo", "good": "1.1.0", "bad": "1.2.0"}
    assert document.items() >= (wanted | {"edits": ["added `import sys`"], "also_seen": ["warning"]}).items()
    assert result.script.read_text().startswith("import sys\nimport demo")
    assert "**Reproduced:** With demo 1.2.0, against 1.1.0" in result.comment.read_text()
    page = result.report.read_text()
    assert "What was understood" in page
    assert "<b>Fails" not in page
    assert package.open_run(result.folder).verification == result.verification


def test_the_two_workers_of_a_sure_regression_serve_every_round_and_hash_alike(verify):
    result = verify("It fails from demo 1.1.0 to 1.2.0.", "print(hash('a'))\ndemo.fail()", "ValueError: size 3 is odd")
    trials = [json.loads(line) for line in (result.folder / "trials.jsonl").read_text().splitlines()]
    assert len({(trial["start"], trial["printed"]["text"]) for trial in trials}) == 1
    assert "in 6 of 6 trials, against 0 of 6" in str(result)


@pytest.mark.parametrize(("operand", "verdict"), [("Stand()", "reproduced"), ("None", "not_run")])
def test_a_quoted_error_may_name_a_class_of_the_real_program(verify, operand, verdict):
    words = 'With demo 1.2.0 it throws `TypeError: can only concatenate list (not "Vec") to list`.'
    assert verify(words, f"class Stand: pass\ndemo.value() + {operand}", rounds=3).verdict == verdict


def test_another_failure_is_not_the_one_reported(verify):
    result = verify("It fails with demo 1.2.0.", "demo.fail()", "ValueError: the table is empty")
    assert result.verdict == "not_run"
    assert result.answer.reason.startswith("With demo 1.2.0, the script failed")
    assert "size 3 is odd" in result.answer.reason
    assert "--script" in result.answer.remedy


@pytest.mark.parametrize(
    ("versions", "verdict"), [("with demo 1.2.0", "reproduced"), ("from demo 1.2.0 to 1.3.0", "inconclusive")]
)
def test_running_out_of_memory_is_seen_without_a_measurement(verify, versions, verdict):
    result = verify(f"# Out of memory {versions}", "raise MemoryError", "MemoryError: Unable to allocate 9 GiB")
    assert result.verdict == verdict
    assert "metric" not in str(result)


def test_a_release_without_the_failure_does_not_reproduce_it(verify):
    assert verify("It fails with demo 1.4.0.", "demo.fail()", rounds=3).verdict == "not_reproduced"


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("It sometimes fails with demo 1.4.0.", "too_rare"),
        ("It fails with demo 1.4.0.\nOS: Windows 11", "other_platform"),
        ("It fails with demo 1.1.0.dev20240101.", "other_version"),
    ],
)
def test_a_run_that_cannot_speak_for_the_report_does_not_contradict_it(verify, words, code):
    result = verify(words, "demo.fail()", rounds=3)
    assert (result.verdict, result.answer.because.code) == ("inconclusive", code)


def test_a_rare_failure_is_waited_for(verify):
    result = verify("It fails now and then with demo 1.2.0.", "if os.environ['REPRO_SEED'] == '4':\n    demo.fail()")
    assert (result.verdict, result.good, result.claims[0].rounds) == ("reproduced", None, 4)


def test_a_hang_is_reproduced_after_two_trials(verify):
    result = verify("It hangs with demo 1.2.0.", "time.sleep(1000)", timeout="3s")
    assert (result.verdict, result.claims[0].rounds) == ("reproduced", 2)


def test_a_crash_counts_where_the_good_version_raises(verify):
    result = verify("It segfaults after upgrading from demo 1.1.0 to 1.2.0.", "demo.crash()")
    assert result.verdict == "reproduced"
    assert "TypeError: nonsense" in str(result)


def test_a_failure_on_both_versions_is_no_regression(verify):
    result = verify("It fails from demo 1.2.0 to 1.3.0.", "demo.fail()", "ValueError: size 3 is odd", rounds=3)
    assert (result.verdict, result.answer.because.code) == ("inconclusive", "good_has_it_too")


def test_a_failure_that_the_script_catches_and_prints_counts(verify):
    code = "try:\n    demo.fail()\nexcept ValueError as error:\n    print(error)"
    assert (
        verify("It fails from demo 1.1.0 to 1.2.0.", code, "ValueError: size 3 is odd", rounds=5).verdict
        == "reproduced"
    )


def test_a_wrong_value_may_show_as_the_scripts_own_assertion(verify):
    result = verify("Wrong values from demo 1.1.0 to 1.2.0.", "assert demo.value()[1] == 0.75")
    assert (result.verdict, result.symptom) == ("reproduced", "failure")


def test_bisect_finds_a_good_version_and_the_fix(verify):
    result = verify("It segfaults with demo 1.2.1.", "demo.crash()", bisect=True)
    steps = [(step.change, step.before, step.to) for step in result.bisection.transitions]
    assert steps == [("broke", "1.1.0", "1.2.0"), ("fixed", "1.3.0", "1.4.0")]
    assert (result.verdict, result.good, result.bisection.newest.state) == ("reproduced", "1.1.0", "good")


def test_explain_ends_a_search_at_the_release_that_broke_it(verify):
    result = verify("It segfaults with demo 1.2.1.", "demo.crash()", bisect=True, explain=True)
    document = result.document()
    assert [(place["line"], place["call"]) for place in document["places"]] == [(2, "demo.crash")]
    assert "1.1.0" in result.explanation.baseline and "1.2.0" in result.explanation.candidate
    assert "Where it happens" in result.comment.read_text()


def test_explain_puts_the_minimal_script_in_the_comment(verify):
    result = verify("Wrong values from demo 1.1.0 to 1.2.1.", "print(demo.value())", explain=True, rounds=7)
    assert result.explanation.places[0].call == "demo.value"
    assert result.explanation.minimal.read_text().strip() in result.comment.read_text()


def test_bisect_narrows_a_stated_range(verify):
    result = verify("It fails from demo 1.1.0 to 1.2.1.", "demo.fail()", bisect=True, rounds=14)
    assert (result.verdict, result.bisection.transitions[0].to) == ("reproduced", "1.2.0")


@pytest.mark.parametrize(
    ("version", "shown", "verdict"),
    [
        ("1.2.0", "[0.25, 0.5]\nExpected: [0.25, 0.75]", "reproduced"),
        ("1.4.0", "[0.25, 0.5]\nExpected: [0.25, 0.75]", "not_reproduced"),
        ("1.2.0", "[0.25, 0.55]", "inconclusive"),
    ],
)
def test_an_output_alone_is_held_against_the_reports(verify, version, shown, verdict):
    assert verify(f"Wrong values with demo {version}.", "print(demo.value())", shown, rounds=3).verdict == verdict


@pytest.mark.parametrize(
    ("code", "need"),
    [
        ("open('weights.bin')", "weights.bin"),
        ("open('weights' + '.bin')", "weights.bin"),
        ("demo.Model.from_pretrained('org/name')", "--hf org/name"),
    ],
)
def test_a_script_that_lacks_something_is_not_run(verify, code, need):
    result = verify("It fails from demo 1.1.0 to 1.2.0.", code)
    assert result.verdict == "not_run"
    assert need in str(result)


def test_only_the_users_own_script_brings_the_files_beside_it(verify, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "size.txt").write_text("3")
    (tmp_path / "mine.py").write_text(code := "import demo\nopen('size.txt')\ndemo.fail()")
    assert verify("It fails with demo 1.2.0.", code).verdict == "not_run"
    assert verify("It fails with demo 1.2.0.", "", script="mine.py", out="second").verdict == "reproduced"


def test_a_report_does_not_run_outside_a_container_without_trust(verify, tmp_path):
    with pytest.raises(BadInput, match="--trust"):
        verify("It fails with demo 1.2.0.", f"open({str(tmp_path / 'ran')!r}, 'w')", trust=False)
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("version", "bad", "also_tried"),
    [("1.2.0.dev20240101", "1.2.0", ["1.1.0"]), ("1.4.0a0+git1234abc", "1.3.0", [])],
)
def test_a_nightly_is_tried_as_the_releases_on_both_sides(verify, version, bad, also_tried):
    answer = verify(f"It fails with demo {version}.", "demo.fail()", "ValueError: size 3 is odd").answer
    assert (answer.verdict, answer.bad, answer.also_tried, answer.stand_in) == ("reproduced", bad, also_tried, True)


def test_with_no_release_the_one_of_its_day_is_tried_and_the_newest_clears_nothing(verify, tmp_path):
    result = verify("It fails on main.", "demo.fail()", "ValueError: size 3 is odd")
    assert (result.verdict, result.bad, result.answer.because.code) == ("inconclusive", "1.4.0", "no_version")
    issue = {"body": (tmp_path / "report.md").read_text(), "createdAt": "2024-04-15T10:00:00Z"}
    (tmp_path / "issue.json").write_text(json.dumps(issue))
    dated = package.verify(tmp_path / "issue.json", backend="local", trust=True, out=tmp_path / "dated", newest=True)
    assert (dated.verdict, dated.bad, dated.answer.stand_in) == ("reproduced", "1.2.1", True)
    assert dated.document()["newest"] == {"version": "1.4.0", "state": "good"}


def test_with_no_release_and_no_date_a_quoted_failure_is_looked_for_in_earlier_years(verify, monkeypatch):
    monkeypatch.setattr("repro.planning.report_environments.YEARS_BACK", (0.33, 0.25, 0.1))
    answer = verify("It fails.", "demo.fail()", "ValueError: size 3 is odd").answer
    assert (answer.verdict, answer.bad, answer.also_tried) == ("reproduced", "1.2.0", ["1.4.0", "1.1.0"])
    assert (answer.stand_in, answer.sighting.trials) == (True, 1)


def test_the_newest_release_may_still_have_it(verify):
    assert (
        verify(
            "It fails with demo 1.2.0.", "demo.value(1)", "TypeError: value() takes 0 positional arguments", newest=True
        ).newest.state
        == "bad"
    )


def test_another_environment_may_be_given(verify):
    result = verify("It fails with demo 1.1.0.", "demo.fail()", with_="demo=1.3.0,python=3.11")
    assert (result.verdict, result.answer.stand_in) == ("reproduced", True)


@pytest.mark.parametrize(("code", "verdict"), [("numpy.ones(2)[5]", "reproduced"), ("numpy.ones(2)", "inconclusive")])
def test_the_host_is_tried_with_no_network(tmp_path, monkeypatch, code, verdict):
    monkeypatch.setattr(indexes, "PYPI", str(tmp_path / "no-index"))
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')  # nox's own is never the host's.
    (tmp_path / "python3").chmod(0o755)
    monkeypatch.setenv("REPRO_HOST_PATH", str(tmp_path))
    (tmp_path / "report.md").write_text(f"# IndexError on main\n```python\nimport numpy\n{code}\n```")
    flags = {"with_": "host", "trust": True, "backend": "local", "rounds": 3, "out": tmp_path / "out"}
    assert package.verify(tmp_path / "report.md", **flags).verdict == verdict


def test_bisect_follows_the_scripts_own_check(verify):
    result = verify("Wrong values with demo 1.3.0.", "assert demo.value()[1] == 0.75", bisect=True)
    assert [(step.change, step.to) for step in result.bisection.transitions] == [("broke", "1.2.0"), ("fixed", "1.4.0")]


def test_the_trials_choose_among_the_blocks(verify):
    blocks = "demo.value(1)\n```\nOr:\n```python\nimport demo\ndemo.fail()"
    result = verify("It fails with demo 1.2.0.", blocks, "ValueError: size 3 is odd")
    assert (result.verdict, result.answer.sighting.line) == ("reproduced", 2)
    assert result.script.read_text() == "import demo\ndemo.fail()\n"


@pytest.mark.parametrize(
    ("words", "code", "shown", "sign"),
    [
        ("# It fails", "try:\n    demo.fail()\nexcept Exception:\n    print('oh')", "", ("catches", "script")),
        ("# Wrong value", "same = demo.value()[1] == 0.75\nprint(f'same: {same}')", "", ("check_fails", "script")),
        ("# They differ", "x = demo.value()\nprint(min(x))\nprint(sum(x) - 0.75)", "", ("results_differ", "script")),
        ("# Odd: it says that size 5 is odd, now", "raise OSError('size 3 is odd, now')", "", ("fails", "shown")),
        ("# Inconsistent", "print(demo.value())", "[0.25, 0.5]\n```\n```\nKeyError: 'a'", ("prints", "shown")),
        ("# value does not raise", "demo.value()", "", ("silent", "script")),
        ("# It accepts odd sizes", "demo.value()  # should raise ValueError", "", ("silent", "script")),
        ("# Wrong results", "# this should error out\ndemo.value()", "", ("silent", "script")),
    ],
)
def test_the_answer_is_read_from_what_the_script_does(verify, words, code, shown, sign):
    result = verify(f"{words}\n\ndemo 1.2.0", code, shown)
    assert (result.verdict, result.answer.sighting.code, result.against) == ("reproduced", *sign)
    assert all(line in result.comment.read_text() for line in result.answer.sighting.quotes)


@pytest.mark.parametrize(
    ("words", "code", "shown", "verdict"),
    [
        (
            "# Inconsistent",
            "print(demo.value())\ndemo.fail()",
            "[0.25, 0.75]\nValueError: size 3 is odd",
            "inconclusive",
        ),
        ("# They differ", "x = demo.value()\nprint(x)\nprint(sorted(x)[::-1])", "", "inconclusive"),
        ("# They differ", "print('same', demo.value()[1] == 0.75)", "", "not_reproduced"),
        ("# It gives the same twice", "print('equal', demo.value()[1] == 0.5)", "", "inconclusive"),
        ("# Wrong", "print('n:', 2)\nif demo.BAD:\n    print('off by', 1)", "n: 2\noff by 1", "inconclusive"),
        ("# It crashes", "demo.fail()  # this should raise", "", "not_reproduced"),
        ("# Linter error", "demo.value()", "a.py:1: E1102 not callable", "inconclusive"),
        ("# It fails", "demo.value()\n```\nAnd:\n```python\ndemo.fail(table)", "", "inconclusive"),
    ],
)
def test_a_release_without_the_bug_is_neither_blamed_nor_cleared_by_a_misreading(verify, words, code, shown, verdict):
    assert verify(f"{words}\n\ndemo 1.4.0", code, shown, rounds=3).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("gone", "reproduced"), ("value", "inconclusive")])
def test_code_in_a_sentence_can_show_a_bug_and_clears_nothing(verify, tmp_path, name, verdict):
    said = f"With demo 1.2.0, `from demo import {name}` gives `ImportError: cannot import name 'gone'`."
    (tmp_path / "report.md").write_text(f"# Import fails\n\n{said}\n\nPython 3.11\n")
    flags = {"backend": "local", "trust": True, "rounds": 3, "out": tmp_path / "out"}
    assert package.verify(tmp_path / "report.md", **flags).verdict == verdict


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("demo.chatter()\nprint('sum', 3)", "inconclusive"),
        ("demo.chatter()\nprint(demo.value())", "reproduced"),
        ("print('sum', 3)\nif demo.BAD:\n    print('mismatch at', 1)", "reproduced"),
        ("for n in range(2 + demo.BAD):\n    print(n)", "reproduced"),
    ],
)
def test_a_line_that_only_one_release_of_a_library_prints_is_no_wrong_result(verify, code, verdict):
    assert verify("# Wrong results\n\nIt is right in demo 1.1.0, and wrong in 1.2.0.", code).verdict == verdict


@pytest.mark.parametrize(
    ("words", "code", "shown", "verdict"),
    [
        ("# It fails", "demo.board()", "", "not_run"),
        ("# It fails", "demo.board()", "ImportError: needs tensorboard", "reproduced"),
        ("# It fails", "from demo import gone", "", "reproduced"),
        ("# demo.value crashes", "demo.fail()\nprint(demo.value())", "", "not_run"),
        ("# demo.fail crashes", "x = [demo.value(),\n  demo.fail()]", "", "reproduced"),
        ("# It accepts odd sizes", "demo.fail()  # should raise ValueError", "", "not_run"),
        ("# It fails to check\n\nThis correctly raises.", "demo.fail()", "", "inconclusive"),
        ("# Cannot add", "demo.fail()\nprint(demo.value())", "[0.25, 0.5]", "not_run"),
        ("# Cannot add", "print(demo.value())\ndemo.fail()", "[0.25, 0.5]", "reproduced"),
        ("# exc.Unsupported: builtin eq of two enums", "demo.fail()", "", "not_run"),
        ("# It only raises an error for odd sizes", "demo.fail()", "ValueError: size 3 is odd", "inconclusive"),
        ("# Wrong values", "assert demo.value()[1] == 0.75  # passes", "", "not_run"),
        ("# Wrong values", "assert demo.value()[1] == 0.75  # passes with floats", "", "reproduced"),
        ("# It should raise a clearer error", "demo.fail()", "ValueError: size 3 is odd", "reproduced"),
    ],
)
def test_a_failure_is_not_the_bug_where_the_report_describes_another_ending(verify, words, code, shown, verdict):
    assert verify(f"{words}\n\ndemo 1.2.0", code, shown, rounds=3).verdict == verdict


def test_the_user_may_say_that_such_a_failure_is_the_bug(verify):
    assert verify("# It fails\n\ndemo 1.2.0", "demo.board()", symptom="failure").verdict == "reproduced"


def test_the_good_version_is_not_built_while_the_quoted_failure_does_not_come(verify):
    result = verify("It fails from demo 1.1.0 to 1.4.0.", "demo.fail()", "ValueError: size 3 is odd", margin=0.5)
    assert result.verdict == "not_reproduced"
    assert [path.stem for path in (result.folder / "locks").iterdir()] == ["demo-1.4.0"]


def test_a_run_is_resumed_without_new_trials(verify):
    first = verify("It fails with demo 1.2.0.", "demo.fail()")
    assert verify("It fails with demo 1.2.0.", "demo.fail()", resume=True).claims == first.claims


@pytest.mark.docker
@pytest.mark.registry
@pytest.mark.parametrize(
    ("module", "shown", "backend", "verdict", "is_added"),
    [
        ("sidekick", "ValueError: size 3 is odd", "docker", "reproduced", True),
        ("sidekick", "ValueError: size 3 is odd", "local", "not_run", False),
        ("sidekick", "ModuleNotFoundError: No module named 'sidekick'", "docker", "reproduced", False),
        ("sidekick", "", "docker", "not_run", False),
        ("utils", "ValueError: size 3 is odd", "docker", "not_run", False),
        ("unpublished", "ValueError: size 3 is odd", "docker", "not_run", False),
    ],
)
def test_a_package_that_a_library_does_not_declare(tmp_path, monkeypatch, module, shown, backend, verdict, is_added):
    files = {"demo.py": f"import {module}\nraise ValueError('size 3 is odd')"}
    version = f"1.0.{random.SystemRandom().randrange(10**6)}"  # The cache remembers each release's lock.
    wheel(tmp_path / "pypi", "demo", version, files=files, day="2024-06-01")
    for name in ("sidekick", "utils"):
        wheel(tmp_path / "pypi", name, "1.0", files={f"{name}.py": ""}, day="2024-01-01")
    monkeypatch.setattr(indexes, "PYPI", str(tmp_path / "pypi"))
    text = f"It fails with demo {version}.\n\nPython 3.11\n```python\nimport demo\nprint(demo)\n```\n```\n{shown}\n```"
    (tmp_path / "report.md").write_text(text)
    result = package.verify(tmp_path / "report.md", backend=backend, trust=True, rounds=3, out=tmp_path / "out")
    (lock,) = RunFolder(result.folder).read().locks.values()
    assert (result.verdict, module in lock.versions()) == (verdict, is_added), str(result)


EXPECTS = "try:\n    int('x')\nexcept ValueError:\n    pass\n"


def test_an_exception_that_the_script_expects_does_not_make_the_newest_release_bad(verify):
    result = verify("# It fails in demo 1.2.0", EXPECTS + "assert demo.value()[1] == 0.75", newest=True)
    assert (result.verdict, result.answer.newest.state) == ("reproduced", "good")


def test_an_exception_that_an_agents_script_catches_is_not_the_bug(verify, tmp_path):
    (tmp_path / "script.py").write_text("import demo\n" + EXPECTS)
    assert verify("# It fails in demo 1.2.0", "", agent_script=tmp_path / "script.py").verdict != "reproduced"


def test_what_the_newest_release_shows_is_not_cleared(verify):
    code = "import importlib.metadata\nif importlib.metadata.version('demo') > '1.2':\n    int('seven of nine')"
    shown = "ValueError: invalid literal for int() with base 10: 'seven of nine'"
    result = verify("It fails in demo 1.1.0.", code, shown, newest=True)
    assert (result.verdict, result.answer.because.code) == ("inconclusive", "shows_on_newest")
    assert "does with 1.4.0" in str(result)


@pytest.mark.parametrize(("version", "verdict"), [("1.2.0", "reproduced"), ("1.1.0", "inconclusive")])
def test_random_numbers_are_matched_by_their_form(verify, version, verdict):
    code = "from random import random\nprint([random()] * (1 + demo.BAD))\n```\nIt prints:\n```\n[0.125, 0.125]"
    result = verify(f"# Wrong result in demo {version}", code + "\n```\nExpected:\n```\n[0.125]")
    assert result.verdict == verdict


@pytest.mark.parametrize("label", ["", "'is bad:', "])
@pytest.mark.parametrize(("version", "verdict"), [("1.2.0", "reproduced"), ("1.1.0", "inconclusive")])
def test_short_values_are_matched_by_their_place(verify, label, version, verdict):
    code = f"print({label}demo.BAD)  # True\nprint({label}not demo.BAD)  # False"
    assert verify(f"# Wrong result in demo {version}", code).verdict == verdict


def test_a_check_that_fails_under_expected_behaviour_is_not_the_bug_and_clears_nothing(verify):
    code = "demo.value()\n```\n## Expected behavior\nThis fails, as it should:\n```python\nimport demo\nassert not demo"
    assert verify("# Wrong result in demo 1.2.0", code).verdict == "inconclusive"


def test_another_check_that_fails_on_the_newest_release_does_not_make_it_bad(verify):
    result = verify("# Wrong result in demo 1.2.0", "assert not demo.BAD\nassert not demo", newest=True)
    assert (result.verdict, result.answer.newest.state) == ("reproduced", "unknown")
