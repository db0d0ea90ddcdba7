import re

import pytest
from markdown_it import MarkdownIt

from repro.report import markdown
from repro.report.summary import render_summary
from tests.support.runs import bisected, crowded, four_cases, result, stated, troubled

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = [
    "a | b \\| c",
    "<img src=x> </details> <!-- &amp;",
    "@octocat x`@team` @a`b` `@c|d` #12 GH-3 me@x.test :tada: $x$",
    "[link](http://x.test) ![i](www.x.test) <http://x.test>",
    "**bold** _em_ snake_case __init__ ~~gone~~ ``` `@a \\",
]


def inline(source):
    return [child for token in GITHUB.parse(source) for child in token.children or []]


@pytest.mark.parametrize("raw", HOSTILE)
def test_text_comes_back_as_it_was_from_a_table(raw):
    pieces = inline(markdown.table([""], [[raw]]))
    assert {piece.type for piece in pieces} <= {"text", "code_inline"}
    assert "".join(piece.content for piece in pieces) == raw


def test_a_command_in_backticks_is_code():
    assert markdown.text("Use `repro submit <x>`.") == "Use `repro submit <x>`."


@pytest.mark.slow
def test_hostile_text_adds_no_markup_and_mentions_nobody():
    def structure(source):
        tokens = [*GITHUB.parse(source), *inline(source)]
        return [(t.type, t.content * ("html" in t.type)) for t in tokens if t.type not in ("text", "code_inline")]

    hostile = render_summary(*troubled("\n# ".join(HOSTILE)))
    assert structure(hostile) == structure(render_summary(*troubled("plain")))
    prose = " ".join(piece.content for piece in inline(hostile) if piece.type == "text")
    assert not re.search(r"@|#\d|://|www\.|:tada:", prose)


def test_the_summary_answers_and_labels_every_stand_in():
    summary = render_summary(*four_cases())
    assert "**The reporter’s set-up was not run" in summary
    assert "Why: Caused by zero_grad (real → noop). Cleared: optimizer." in summary
    assert "What to do: Call plain zero_grad() after each step." in summary
    assert "| GPU | NVIDIA GeForce RTX 3090 | ≠ none used |" in summary
    assert summary.count("It needs a GPU") == 1
    assert not re.search(r"(\*\*|\| )(Reproduced|Not reproduced)(?! \(stand-in\))", summary)


def test_a_bisection_lists_its_transitions_and_skips():
    summary = render_summary(*bisected())
    assert "- torch 1.17 fixed it." in summary
    assert "| 1.8 | skipped | – | It cannot be installed. |" in summary


def test_a_large_run_keeps_what_was_reproduced_and_says_what_is_left_out():
    summary = render_summary(*crowded(20, 30, 1))
    assert "**Reproduced:** c2" in summary
    assert "Left out: 8 more scenarios." in summary


def test_the_summary_fits_in_one_comment():
    long = {"title": "*" * 900, "advice": "*" * 900, "notes": ["*" * 900]}
    summary = render_summary(*stated(*(result(scenario=f"s{n // 9}", claim=f"c{n}", **long) for n in range(108))))
    assert len(summary) < 65_536
    assert "The rest is left out" in summary
    assert summary.endswith("repro run\n```\n")
