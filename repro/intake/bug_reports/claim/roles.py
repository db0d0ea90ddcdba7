"""How far the words of one sentence call each of its versions good or bad.

A lean is in points: above zero for bad, below for good. `versions` adds up the leans of a whole report.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile

from repro.intake.bug_reports.text.cues import BAD, CURES, VERBS, Role, negated, sentiment

Span = tuple[int, int]

HINTED, SAID, RELATED, PAIRED = 1, 2, 3, 4
"""The points for a cue in another clause, for one in the version's own, for a word such as "than", and for "X to Y"."""

_CONTRAST = re.compile(r"\b(?:but|while|whereas|however|although|though|unlike|yet|except)\b|;", re.I)
_CLAUSE = re.compile(r",|\(|\)|\band\b|\bso\b| - |\b(?:which|where|because|then)\b|\|", re.I)
_LIST = re.compile(
    r" ?(?:,? ?(?:and|n?or|&|as well as|through|and also)|[,/-]) ?(?:(?:in|on|with) )?(?:[\w-]+[ =]*)?", re.I
)
_STILL = r"still(?! (?:on|at|using|uses|running|have|has) (?:\S+ )?v?\d)"
_ALIKE = re.compile(
    rf"(?:\b|(?=n.t))(?:also|{_STILL}|too"
    r"|(?<!not the )same(?=\W*$|[,.;:)]| (?:on|in|with|for|as|is|under|happens|thing"
    r"|issue|problem|bug|\w*error|crash|failure|warning|result|output|behaviou?r|way|slow\w*|leak|seg\w+))"
    r"|both|as well|either|neither|tr(?:y|ied)|tested|confirmed|likewise|already"
    r"|(?:not|n.t) (?:help|fix|solve|change))\b",
    re.I,
)
_NEAR = r"(?: ?[\w'=-]++){0,3}[ =]{0,3}$"
_BACK = r"downgrad\w+|revert\w*|roll\w* ?back|(?:go\w*|went|switch\w*|fall\w*) back|back to|pinn?(?:ed|ing)?\b"
_FORWARD = r"upgrad\w+|updat\w+|bump\w*|switch\w*|mov(?:ed|ing)|migrat\w+"
_ONSET = r"\b(?:since|starting|beginning|as of|introduced|started|began|new in|first bad)\b|>="
_BEFORE = re.compile(
    r"(?:\b(?:before|prior to|(?:older|earlier|lower) than|below|pre)\b|<(?![=-]))"
    r"(?: (?:\w+ )?(?:up\w+|mov\w+|switch\w+) to)?(?: the)?(?: (?!in |on |with |under |using )[\w-]+)?"
    r"(?: versions?| releases?)?[ =-]{0,3}$",
    re.I,
)
"""Not as in "it worked before with 2.0"."""
_THAN = r"\b(?:than|compar\w+ (?:to|with)|relative to|(?<!well )as in|over(?! \d\w* )|against"
_THAN += r"|(?:regress\w+|differ\w*|chang\w+) from)"
_BETTER = re.compile(r"\b(?:faster|better|less(?! {0})|more(?= {0}))\b".format("(?:accura|precis|stable|effici)"), re.I)
_CHANGE = re.compile(r" ?(?:to|from|-+>|=>|→|vs\.?|versus) ?(?:[A-Za-z-]++[ =]{0,2}){0,3}$", re.I)
_NO_HELP = re.compile(
    rf"\b{_STILL}\b(?! works)|(?:not|n't) (?:help|fix|solve|change)|same (?:error|result|issue|problem)"
)
_RANGE = re.compile(r"\b(?:all|every|any|versions|releases|tested|tried)\b(?: \S+){0,3} ?$", re.I)
_ELLIPSIS = re.compile(
    r"(?:\b(?:not|none|never)|n't)(?: \w+)? (?:(?:in|on|with|under|for) )?(?:[\w-]++[ =]*+){0,2}@"
    r"|@ (?:it )?\w+(?: not|n't)(?: do (?:so|this|that))?\W*$"
)
"""As in "but not with @", or "while @ does not": the opposite of what the sentence has just said."""
_DIFFER = re.compile(r"\b(?:between|differ\w*|inconsisten\w+|not the same|mismatch\w*|disagree\w*|compar\w+)\b", re.I)
_APART = re.compile(
    r"(?<!no )(?<!not )(?<!n't )\bdiffer(?:s|ent|ently)?\b(?! (?:machine|computer|system))"
    r"|\bonly the (?:latter|newer|later|second)",
    re.I,
)
"""After two versions, as in "I ran it on both @ and @, and the values differ"."""


@dataclass(frozen=True)
class Lean:
    points: float = 0
    boundary: bool = False
    """What came before the version is said to be good."""
    after: bool = False
    """The problem is said to come after the version, which leaves open whether it has the problem itself."""
    guessed: bool = False
    """The points are from words that may be about something else."""
    shared: bool = False
    """The same is said of another version."""


def leans(sentence: str, spans: Sequence[Span], order: Sequence[tuple[int, ...]]) -> list[Lean]:
    """For the versions of one package: where each stands in the sentence, and its numbers."""
    groups = _lists(sentence, spans)
    found = [_lean(sentence, groups, index) for index, group in enumerate(groups) for _ in group]
    for index, (one, other) in enumerate(pairwise(spans)):
        if order[index] != order[index + 1] and _sets_apart(sentence, one, other, found[index : index + 2], len(spans)):
            sign = 1 if order[index] > order[index + 1] else -1
            found[index : index + 2] = [Lean(sign * PAIRED), Lean(-sign * PAIRED)]
    return found


def _lists(sentence: str, spans: Sequence[Span]) -> list[list[Span]]:
    """The versions of "1.9, 1.10 and 1.11" share what is said of them."""
    groups: list[list[Span]] = []
    for span in spans:
        between = sentence[groups[-1][-1][1] : span[0]] if groups else ""
        is_next = groups and _LIST.fullmatch(between) and not sentiment(between)
        # In "it works on 2.0, 2.1 crashes", the second starts a clause of its own.
        own_words = _CLAUSE.split(sentence[span[1] :])[0]
        is_range = groups and between == " to " and _RANGE.search(sentence[: groups[-1][-1][0]])
        if is_range or (is_next and {sentiment(own_words), sentiment(sentence[: groups[-1][0][0]])} != {"good", "bad"}):
            groups[-1].append(span)
        else:
            groups.append([span])
    return groups


def _sets_apart(sentence: str, one: Span, other: Span, pair: Sequence[Lean], count: int) -> bool:
    """As in "from 2.4 to 2.5", or "with 2.4 it gives NaN, but with 2.5 zeros". The earlier is then the good one."""
    before, between = sentence[: one[0]], sentence[one[1] : other[0]]
    if count == 2 and _APART.search(sentence[other[1] :]):
        return True
    if _RANGE.search(before):
        return count == 2 and bool(_DIFFER.search(before))
    if _CHANGE.fullmatch(between):
        return not _NO_HELP.search(sentence[other[1] :])
    if _ALIKE.search(sentence):
        return False
    is_two = count == 2 or "between" in before[-30:]
    if is_two and _DIFFER.search(sentence) and re.fullmatch(r" (?:and|with|or) (?:\S++ ?){0,2}", between):
        return True
    return bool(_CONTRAST.search(between)) and all(lean.points >= 0 for lean in pair)


def _lean(sentence: str, groups: Sequence[Sequence[Span]], index: int) -> Lean:
    place, past = groups[index][0][0], groups[index][-1][1]
    start, end = _around(_CONTRAST, sentence, (place, past), (0, len(sentence)))
    first, last = _around(_CLAUSE, sentence, (place, past), (start, end))
    before, part = sentence[first:place], sentence[start:end]
    ahead, behind = _free(_CLAUSE.split(sentence[last:end])), _free(_CLAUSE.split(sentence[start:first])[::-1])
    is_alike = bool(_ALIKE.search(",".join([*behind, sentence[first:last], *ahead])) or _NO_HELP.search(sentence))
    is_shared = is_alike or len(groups[index]) > 1
    own = _own_sentiment(sentence, groups, index, (first, last))
    if related := _relation(before, sentence[past:], own, part):
        return related
    if re.match(r" (?:behaves|does|is) the same", sentence[past:]):
        return Lean(HINTED, shared=True)
    if own:
        is_plain = is_shared or BAD.search(sentence[first:last]) or negated(sentence[first:last])
        return Lean(_signed(own, SAID), after=_is_after(before), guessed=not is_plain, shared=is_shared)
    if _ELLIPSIS.search(f"{before}@{sentence[past:last]}"):
        return Lean(SAID if sentiment(sentence[:first]) == "good" else -SAID)
    if nearby := next(filter(None, map(sentiment, [*behind, *ahead])), None):
        return Lean(_signed(nearby, HINTED), guessed=not is_shared, shared=is_shared)
    return Lean(HINTED if is_alike or _is_after(before) else 0, after=_is_after(before), shared=is_shared)


def _free(clauses: Sequence[str]) -> list[str]:
    """Up to the first that has a version of its own, and so speaks of that one."""
    return list(
        takewhile(lambda clause: not re.search(r"\d\.\d+\.\d|\b(?:in|on|with|to) (?:\S+ )?v?\d+\.\d", clause), clauses)
    )


def _is_after(before: str) -> bool:
    return bool(
        re.search(r"(?:\b(?:after|(?:newer|later|higher) than|above) (?:[\w-]+ ){0,2}|(?<!-)> ?)$", before, re.I)
    )


def _relation(before: str, after: str, own: Role | None, part: str) -> Lean | None:
    """A word that sets the version against others overrules the cues around it."""

    def follows(words: str) -> bool:
        return bool(re.search(rf"(?:{words}){_NEAR}", before, re.I))

    if _BEFORE.search(before):
        return Lean(-HINTED) if own == "bad" and not follows(_BACK) and BAD.search(part) else Lean(SAID, boundary=True)
    if follows(r"\b(?:newer|later|higher) than"):
        return Lean(HINTED, after=True)
    if follows(_THAN):
        return Lean(RELATED if _BETTER.search(before) else -RELATED)
    if follows(_BACK) and "from" not in before.split():
        return Lean(RELATED if _NO_HELP.search(part) else -RELATED)
    if follows(rf"(?:{_FORWARD}) (?:[\w-]+ ){{0,3}}(?:from|off)\b|\b(?:left|leaving)\b"):
        return Lean(SAID if _NO_HELP.search(part) else -RELATED)
    if follows("since at least"):  # It tells how old a behaviour is, also in "it has worked like this since".
        return Lean(SAID)
    if (
        follows(f"{_ONSET}|{_FORWARD}") or re.match(r"\+| onwards?| (?:and|or) (?:later|newer|above|up)", after)
    ) and own != "good":
        # "Slower since 1.3" may as well mean that 1.3 was the last fast one.
        return Lean(SAID if follows(r"\bsince") else RELATED)
    if not own and (
        follows(r"\b(?:up to|through)|<=") or re.match(r" (?:and|or) (?:earlier|older|below|before)", after)
    ):
        return Lean(-SAID)
    return None


def _own_sentiment(sentence: str, groups: Sequence[Sequence[Span]], index: int, clause: Span) -> Role | None:
    """A clause with several versions, as in "works in 1.9 fails in 1.10", is shared out among them."""
    first, last = clause
    inside = [group for group in groups if first <= group[0][0] < last]
    place, past = groups[index][0][0], groups[index][-1][1]
    if len(inside) > 1:
        at = inside.index(groups[index])
        if sentiment(sentence[first : inside[0][0][0]]):
            first, last = inside[at - 1][-1][1] if at else first, last if at == len(inside) - 1 else past
        else:
            first, last = place if at else first, inside[at + 1][0][0] if at < len(inside) - 1 else last
    words = sentence[first:last]
    cues = [(cue, role) for role, kind in VERBS for cue in kind.finditer(words)]
    if len({role for _, role in cues}) == 2 and not CURES.search(words) and not negated(words):
        # "The failing test passes in 2.0": the nearer cue is the one about the version.
        return min(cues, key=lambda cue: max(place - first - cue[0].end(), cue[0].start() - past + first))[1]
    return sentiment(words)


def _signed(role: Role, points: int) -> int:
    return points if role == "bad" else -points


def _around(boundary: re.Pattern[str], text: str, inner: Span, outer: Span) -> Span:
    start = max([outer[0], *(mark.end() for mark in boundary.finditer(text, outer[0], inner[0]))])
    mark = boundary.search(text, inner[1], outer[1])
    return start, mark.start() if mark else outer[1]
