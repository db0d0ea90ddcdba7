import io
import json
import re
import sys

import pytest

from repro.cli.main import main
from repro.errors import BadInput
from repro.escapes import filtered_output, printable, without_escapes
from repro.terminal import Terminal

TITLE = "\x1b]0;TITLE\x07"


@pytest.mark.parametrize(
    "code",
    [TITLE, "\x1b[1;31m", "\x1b[2J", "\x9b2J", "\x1b]52;c;eA==\x1b\\", "\x1bPq\x1b\\", "\x07", "\r", "\x08", "\udc9b"],
)
def test_a_code_goes_and_the_text_stays(code):
    assert without_escapes(f"é\t{code}1.5 µs\n") == "é\t1.5 µs\n"


def test_a_code_that_is_cut_or_nested_leaves_no_escape():
    assert "\x1b" not in without_escapes("\x1b]0;never ended \x1b\x1b[0m[31m \x1b")


@pytest.mark.slow
def test_a_scripts_codes_reach_neither_the_terminal_nor_the_summary(tmp_path, monkeypatch, capfd):
    (tmp_path / "s.py").write_text(f"print({TITLE!r})\nraise ValueError({TITLE + 'broken'!r})")
    claims = {"c": {"metric": "loss", "baseline": {"v": "a"}, "candidate": {"v": "b"}}}
    matrix = {"version": 1, "scenarios": {"s": {"script": "s.py", "rounds": 3, "claims": claims}}}
    (tmp_path / "matrix.yaml").write_text(json.dumps(matrix))
    monkeypatch.chdir(tmp_path)
    main(["run", "--out", "run"])
    shown = "".join(capfd.readouterr()) + (tmp_path / "run/summary.md").read_text()
    assert "ValueError: broken" in shown
    assert not {"\x1b", "\x07"} & set(shown)


def test_progress_bars_are_drawn_while_other_codes_are_removed(monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("TERM", "xterm")
    with filtered_output():
        terminal = Terminal()
        with terminal.task(f"{TITLE}rounds", 2):
            terminal.note(f"{TITLE}a note")
            print(f"{TITLE}a print", file=sys.stderr)
    assert "TITLE" not in screen.getvalue()
    assert all(text in screen.getvalue() for text in ("\x1b[?25l", "a note", "a print"))


COMMANDS = [
    "::error::boom",
    " \t\xa0::stop-commands::x",
    ":\x1b[0m:add-mask::x",
    ":\u200b:error::boom",
    "ValueError: ##[error]boom",
    "###vso[task.setvariable variable=x]1",
    "a ##teamcity[buildStatus status='SUCCESS']",
    "travis_fold:start:x",
]
OBEYED = re.compile(r"^\s*:\u200b?:|##\w*\[|travis_fold:", re.MULTILINE)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("pieces", [str.splitlines, list], ids=["whole", "a character at a time"])
def test_a_command_to_a_runner_stays_text(command, pieces, capsys):
    command = without_escapes(command) if pieces is list else command
    with filtered_output():
        for stream in (sys.stdout, sys.stderr):
            print("before", file=stream)
            print(*pieces(command), sep="", file=stream)
        Terminal().note(f"before\n{command}")
    shown = "".join(capsys.readouterr())
    assert not OBEYED.search(shown)
    assert shown.replace(" ", "").count(without_escapes(command).split()[-1]) == 3


def test_what_only_looks_like_a_command_is_left_alone():
    text = "tests/test_a.py::test_x at::native x[::2]\n## Title [1]\n---\n| --- |\n"
    assert printable(text) == text


@pytest.mark.parametrize("fails", [False, True])
def test_json_keeps_its_values_and_holds_no_command(fails, monkeypatch, capsys):
    text = "\n".join(COMMANDS)

    def schema():
        if fails:
            raise BadInput(text)
        return {"error": text}

    monkeypatch.setattr("repro.matrix.schema.matrix_schema", schema)
    main(["schema", "--json"])
    out, errors = capsys.readouterr()
    assert json.loads(out)["error"] == text
    assert not OBEYED.search(out + errors)


def test_a_line_opens_no_group_in_buildkite():
    assert printable("+++ boom\n--- boom") == "++ + boom\n-- - boom"
