"""The manual's commands, matrices and links, held against the product."""

import re
import shlex

import pytest

from repro.cli.main import build_parser
from tests.support.project import ROOT, Project

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def blocks(page, *languages):
    return [text for language, text in FENCED.findall(page.read_text()) if language in languages]


def commands(program):
    """The arguments of each line that calls `program`. In a `console` block, what has no prompt is output."""
    for page in PAGES:
        typed = [line for text in blocks(page, "sh") for line in text.replace("\\\n", "").splitlines()]
        typed += [line for text in blocks(page, "console") for line in re.findall(r"\$ (.*)", text.replace("\\\n", ""))]
        for line in typed:
            if line.startswith(f"{program} "):
                yield pytest.param(shlex.split(line.partition(" > ")[0], comments=True)[1:], id=f"{page.name}: {line}")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCED.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_commands_are_found():
    assert len(list(commands("repro"))) > 20


@pytest.mark.parametrize("arguments", list(commands("repro")))
def test_a_documented_command_is_accepted(arguments):
    assert callable(build_parser().parse_args(arguments).handler)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_flags_and_nox_sessions_exist(page):
    sessions = set(
        re.findall(r"(?m)^def (\w+)\(session: nox.Session(?:, name: str)?\)", (ROOT / "noxfile.py").read_text())
    )
    assert set(re.findall(r"nox -s (\w+)", page.read_text())) <= sessions
    in_tables = re.findall(r"(?m)^\| `(--[\w-]+)", page.read_text())
    assert set(in_tables) <= set(flags(build_parser()))


def flags(parser):
    for action in parser._actions:
        yield from action.option_strings
        if isinstance(action.choices, dict):
            for command in action.choices.values():
                yield from flags(command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCED.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize(("page", "script"), [("tutorial.md", "gather.py"), ("matrix.md", "convolution.py")])
@pytest.mark.slow
def test_a_documented_matrix_is_planned(tmp_path, page, script):
    project = Project(tmp_path)
    (tmp_path / script).write_text("".join(blocks(ROOT / "docs" / page, "python")))
    (tmp_path / "matrix.yaml").write_text(blocks(ROOT / "docs" / page, "yaml")[0])
    assert script.removesuffix(".py") in project.repro("plan").stdout


@pytest.mark.slow
def test_the_documented_script_runs(tmp_path):
    sides = {"metric": "loss", "baseline": {"rate": 3}, "candidate": {"rate": 6}}
    script = blocks(ROOT / "docs/scripts.md", "python")[0]
    result = Project(tmp_path, script, prelude="", claim=sides, rounds=20).run()
    assert (result["verdict"], result["baseline"], result["candidate"]) == ("reproduced", 1, pytest.approx(2))
