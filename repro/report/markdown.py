"""Users' text in GitHub's Markdown, where it must stay text."""

import re
from collections.abc import Iterable, Sequence

from repro.report import words

MOST_ROWS = 60
ELSEWHERE = "`results.json` has them all."
_MARKUP = re.compile(r"[\\*\[\]<>|~&#!]|(?<![^\W_])_|_(?![^\W_])")
_WORD = re.compile(rf"{words.CODE}|[^\s|`\\]+")
# GitHub finds mentions, references, addresses, emoji and formulas after it has undone escapes. Only code is spared.
_LIVE = re.compile(r"[@$]|#\d|://|www\.|gh-\d|:[\w+-]+:", re.IGNORECASE)


def text(raw: str, limit: int = 400) -> str:
    """One line, fit for a table's cell too. It must not stand first on its line."""
    line, pieces, done = words.clip(words.one_line(raw), limit), [], 0
    for word in _WORD.finditer(line):
        if word[0].startswith("`") or _LIVE.search(word[0]):
            pieces += [_escaped(line[done : word.start()]), f"`{word[0].strip('`')}`"]
            done = word.end()
    return "".join([*pieces, _escaped(line[done:])])


def leading(raw: str, limit: int = 400) -> str:
    """The same, for text that stands first on its line, where a dash or a number would start a list."""
    return re.sub(r"^(\d*)([-+=.)])(?=\s|$|[-=])", r"\1\\\2", text(raw, limit))


def _escaped(plain: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", plain).replace("`", "&#96;")


def code(raw: str, limit: int = 200) -> str:
    """One line, shown as it is."""
    return "`" + words.clip(words.one_line(raw), limit).replace("`", "'") + "`"


def block(code: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}{language}\n{code}\n{fence}"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is plain text."""
    lines = [[text(head) for head in heads], ["---"] * len(heads), *([text(cell, 200) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def folded(title: str, body: str) -> str:
    """`title` is the product's own text."""
    return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
