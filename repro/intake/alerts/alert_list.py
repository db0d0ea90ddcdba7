"""Read a list of `name: +12.3%` rows among prose."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables.cells import REMARK, Numbers
from repro.intake.alerts.tables.changes import SAY_WHICH, Move, hint_in, orient, stated_move
from repro.intake.alerts.tables.words import better_stated, sense_of
from repro.intake.text import split_bullet
from repro.model.matrix import Better
from repro.model.triage import Alert, Reading, Row, SkippedLine

_ROW = re.compile(r"(?P<name>.+): ?(?P<change>[^:%]{1,60}(?:%|\d ?[x×]))(?P<remark>[^\w:%][^:%]{0,80})?")
_ROW_WITHOUT_COLON = re.compile(
    rf"(?P<name>[^\s,;|]+|[^\s,]+,.*?[^,;| ]) (?:- )?(?P<change>(?:[-+]|(?=\S+ {REMARK}))[\d.,]{{1,40}} ?%)"
    rf"(?P<remark>\W{{0,8}}{REMARK}?)"
)
_TAG_LIKE = re.compile(r"[^\s,\[]{1,200}(?:, ?[^\s,]{1,200}, ?\S|\[\S{1,200}-)")
_NEXT_ON_LINE = re.compile(r"(?<=%) (?=[-*+•◦▪‣·] \S)|(?<=:) (?=[*•◦▪‣·] \S|- [^\W\d])")
SIDE = re.compile(r"\b(base|control|affected|treatment) \w{0,20} ?(?:version|commit) ?: ?(\w[\w.+]{0,60})", re.I)


@dataclass(frozen=True)
class ListLine:
    number: int
    bullet: str
    text: str
    row: re.Match[str] | None

    def skipped(self, reason: str) -> SkippedLine:
        return SkippedLine(line=self.number, text=self.text[:200], reason=reason)


def list_lines(words: str, colonless: bool) -> Iterator[ListLine]:
    for number, line in enumerate(words.split("\n"), 1):
        for part in filter(None, _NEXT_ON_LINE.split(line)):
            bullet, text = split_bullet(part)
            yield ListLine(number, bullet, text, _match_row(text, colonless))


def _match_row(text: str, colonless: bool) -> re.Match[str] | None:
    if len(text) > tags.LONGEST_ROW or text.startswith("|") or not re.search(r"%|\d ?[x×]", text):
        return None
    row = _ROW.fullmatch(text)
    if row is None and colonless:
        row = _ROW_WITHOUT_COLON.fullmatch(text)
    return row


def read_list(lines: list[ListLine], better: Better | None) -> Alert:
    fields = {index: tags.fields_of(line.row["name"].strip()) for index, line in enumerate(lines) if line.row}
    numbers = Numbers((_change(line.row) for line in lines if line.row), may_be_large=False)
    bulleted = 2 * sum(bool(lines[index].bullet) for index in fields) > len(fields)
    kept: list[tuple[ListLine, str, list[str], Move]] = []
    unread, repeated = [], []
    earlier: dict[tuple[str, float], int] = {}
    block: dict[tuple[str, float], int] = {}
    for index, line in enumerate(lines):
        beside_rows = index - 1 in fields or index + 1 in fields
        if line.row is None:
            if _looks_like_row(line, beside_rows):
                unread.append(line.skipped("it does not end in a change such as ': +12.5%'"))
            else:
                earlier.update(block)
                block = {}
            continue
        name = line.row["name"].strip()
        try:
            move = stated_move(numbers.read(_change(line.row)), "percent")
            tags.check_tags(fields[index])
            if re.search(r"(?:, ?[^\s,]+){2}$", line.row["remark"] or ""):
                raise ValueError("its tags must stand before its change")
        except ValueError as error:
            unread.append(line.skipped(str(error)))
            continue
        if (name, move.rise) in earlier:
            repeated.append(line.skipped(f"it repeats line {earlier[name, move.rise]}"))
        elif bulleted and not line.bullet and not (beside_rows and _TAG_LIKE.match(name)):
            unread.append(line.skipped("it stands outside the list"))
        else:
            block.setdefault((name, move.rise), line.number)
            kept.append((line, name, fields[index], move))
    return _alert(lines, kept, better).model_copy(update={"unread": unread, "repeated": repeated})


def _change(row: re.Match[str]) -> str:
    """Of `12 ms (+5%)`, the per cent. Of what follows the number, only a mark or the very next word counts."""
    remark = re.match(rf"[^\w,.;]*{REMARK}?", row["remark"] or "", re.I)
    return re.sub(r"^\d[^()]*\((?=[-+])", "", row["change"].strip()) + re.sub("[()]", "", remark[0] if remark else "")


def _under_headings(lines: list[ListLine], kept: list[tuple[ListLine, str, list[str], Move]]) -> list[Move]:
    """Sizes without a sign may stand under headings such as "Slower" and "Faster"."""
    heading, senses = "", {}
    for line in lines:
        heading = heading if line.row else line.text
        senses[line.number] = sense_of(heading) if len(heading) < 40 else 0
    if any(move.signed for *_, move in kept):
        return [move for *_, move in kept]
    return [replace(move, marked=move.marked or senses[line.number]) for line, *_, move in kept]


def _alert(lines: list[ListLine], kept: list[tuple[ListLine, str, list[str], Move]], better: Better | None) -> Alert:
    # Prose speaks of many things, so only a title, or a remark such as "higher is better", counts.
    prose = [line for line in lines if not line.row]
    remarks = [line.text for line in prose if better_stated(line.text) or (line is lines[0] and len(line.text) < 80)]
    moves = _under_headings(lines, kept)
    direction = orient(moves, better, None if better else hint_in([], remarks))
    if direction.evidence == "assumed" and any(move.unit for move in moves):
        raise BadInput("cannot tell whether a ratio above 1 is slower or faster.", SAY_WHICH)
    tagged = tags.one_spelling(tags.tag_fields([row_fields for _, _, row_fields, _ in kept]))
    rows = [
        Row(line=line.number, name=name, tags=list(row_tags), change=change or 0.0)
        for (line, name, *_), row_tags, change in zip(kept, tagged, direction.changes, strict=True)
    ]
    columns = {tag: column for row_tags in tagged for tag, column in row_tags.items()}
    return Alert(rows=rows, columns=columns, readings=[Reading(better=direction.better, evidence=direction.evidence)])


def _looks_like_row(line: ListLine, beside_rows: bool) -> bool:
    text = line.text
    if not text or line.bullet.startswith("#") or SIDE.match(text):
        return False
    name = text.rpartition(":")[0] or text
    tag_like = bool(_TAG_LIKE.match(name))
    if beside_rows and (tag_like or (line.bullet and not text.endswith(":"))):
        return True
    return bool(re.search(r"\d ?%$", text) and (line.bullet or tag_like)) or (tag_like and ":" in text)
