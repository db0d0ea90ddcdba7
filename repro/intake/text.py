"""Take off what pasting adds: quotation marks, markup, colour codes and look-alike characters."""

import html
import re
import unicodedata

_LOOK_ALIKES = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d", "-")
    | dict.fromkeys("\u00a0\u2002\u2003\u2007\u2009\u202f\u3000\x0b\x0c\x85\u2028\u2029", " ")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
    | dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | {"\uff1a": ": ", "\uff0c": ", "}
)
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}[A-Za-z]|[\x00-\x08\x0e-\x1f\x7f-\x9f]")
_TAG = re.compile(r"</?(?:details|summary|pre|code|b|i|p|br|ul|ol|li|em|strong|span|div|h\d)\b[^<>\n]{0,200}>", re.I)
_QUOTE = re.compile(r"^(?: {0,8}>(?!>> |>>$) ?)+", re.M)
_EMPHASIS = re.compile(r"\*\*|```+(?:python3?|py|text|bash|sh|shell|console)\b|`+|\\(?=[_*\[\]+.-])")
_BULLET = re.compile(r"(?:(?:[^\w\s(\[{'\"|]{1,6}|\(?\d{1,6}[.)](?= )|[a-z][.)](?= )|o(?= )|\[[ xX]\]) ?){1,4}")


def unquote(text: str) -> str:
    """Without the `>` of a quoted reply. Python's `>>>` prompt stays."""
    return _QUOTE.sub("", text)


def plain(text: str) -> str:
    """The words alone, with single spaces between them. Every line keeps its number."""
    # In pieces, since the time to put a run of accents in order grows with the square of its length.
    text = "".join(unicodedata.normalize("NFC", piece) for piece in re.findall(r"[^\n]{1,2000}|\n", text))
    text = _TAG.sub(" ", without_comments(_COLOUR.sub("", text.translate(_LOOK_ALIKES))))
    text = re.sub(r"&#?\w{2,8};", lambda entity: html.unescape(entity[0]).replace("\n", " "), text)
    text = _EMPHASIS.sub(lambda mark: " " if mark[0].startswith("```") else "", unquote(text.translate(_LOOK_ALIKES)))
    return "\n".join(" ".join(line.split()) for line in text.split("\n"))


def without_comments(text: str) -> str:
    """Issue templates keep their instructions, with example versions, in HTML comments."""
    first, *others = text.split("<!--")
    kept = [first]
    for part in others:
        comment, closed, after = part.partition("-->")
        kept.append("\n" * comment.count("\n") + after if closed else part)
    return "".join(kept)


def split_bullet(line: str) -> tuple[str, str]:
    """A line's bullet or number, of whatever kind, and the rest."""
    bullet = _BULLET.match(line)
    return (bullet[0].strip(), line[bullet.end() :]) if bullet else ("", line)
