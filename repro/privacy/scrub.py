"""Taking what is private out of text. Each thing taken out leaves a mark, such as (hidden:HF_TOKEN)."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal, get_args, get_origin
from urllib.parse import quote

import yaml
from pydantic import BaseModel

from repro.model.base import R
from repro.privacy.secrets import (
    NUMBER,
    SHAPES,
    USER_IN_ADDRESS,
    could_be_private,
    is_secret,
    secrets_among,
    written_secrets,
)

MARK = "(hidden:"
SHORTEST_SECRET = 8
"""A shorter one, such as the password `test`, is hidden only where a trial prints it as a word."""

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
_PERSONAL = ("USER", "LOGNAME", "USERNAME", "SUDO_USER", "HOSTNAME")
_ANY_HOME = re.compile(r"(?<![\w.~)-])/(?:home|Users)/\w[\w.@-]*")
# A variable as `env`, `export -p`, print(name, value), a dict and JSON show it.
_PAIRS = (
    re.compile(r"(?m)^(?:declare -x |export )?(?P<name>[A-Za-z_]\w*)(?P<by>=|: | = | )(?P<value>[^\r\n]+)"),
    re.compile(r"""(["'])(?P<name>[A-Za-z_]\w*)\1(?P<by>[:,] ?)(["'])(?P<value>(?:\\.|(?!\4)[^\\\r\n])*+)\4"""),
    re.compile(r"\b(?P<name>[A-Z_][A-Z0-9_]*+)(?P<by>=)(?P<value>[^\s\"',]+)"),
)


def mark(name: str) -> str:
    return f"{MARK}{re.sub(r'[^A-Za-z0-9_.-]', '_', name)})"


def _encodings(secret: bytes) -> list[str]:
    """In hexadecimal, and in base64 at each of the three offsets that it can have in a longer text."""
    whole_groups = (secret[skip : skip + (len(secret) - skip) // 3 * 3] for skip in range(3))
    return [secret.hex(), *(base64.b64encode(groups).decode() for groups in whole_groups)]


class Literals:
    """Known values, each with what replaces it."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[str, str]] = {}

    def add(self, value: str, replacement: str, before: str = "", after: str = "") -> None:
        escaped = value.encode(errors="surrogateescape")
        for spelling in (value, json.dumps(value)[1:-1], repr(value)[1:-1], quote(escaped, safe="")):
            self._known.setdefault(spelling, (before + re.escape(spelling) + after, replacement))

    def add_word(self, value: str, replacement: str) -> None:
        """Not within a longer word or number, nor within a mark."""
        self.add(value, replacement, r"(?<!\w)(?<!\d\.)(?<!hidden:)" if value[0].isalnum() else "", r"(?!\w|\.\d)")

    def add_secret(self, name: str, value: str) -> None:
        if len(value) < SHORTEST_SECRET or value.isdigit():
            self.add_word(value, mark(name))
            return
        self.add(value, mark(name))
        for spelling in _encodings(value.encode(errors="surrogateescape")):
            self.add(spelling, mark(name))
        # A long message is cut short when it is stored, perhaps in the middle of a token.
        if start := re.match(r"[\w+=-][\w+/=-]{15}(?=.)", value):
            self.add(start[0], mark(name), after=r"[\w+/=-]*")

    def add_path(self, path: str, replacement: str) -> None:
        # /data is a path of its own in `ls /data`, but not in torch/utils/data.
        if (path := path.rstrip("/")).startswith("/"):
            self.add(path, replacement, r"(?<![\w.~)-])" if path.count("/") == 1 else "", r"(?![\w-]|\.\w)")

    def replace(self, text: str) -> str:
        if "\x1b" in text:
            text = "".join(map(self._rejoined, text.splitlines(keepends=True)))
        return self._replace(text)

    def _rejoined(self, line: str) -> str:
        """A highlighter may colour a part of a value. Such a line loses its colours, so that the value is found."""
        plain = _COLOUR.sub("", line)
        is_split = plain != line and self._replace(plain) != _COLOUR.sub("", self._replace(line))
        return plain if is_split else line

    def _replace(self, text: str) -> str:
        present = sorted((value for value in self._known if value in text), key=len, reverse=True)
        if not present:
            return text
        pattern = "|".join(f"{self._known[value][0]}()" for value in present)
        return re.sub(pattern, lambda match: self._known[present[(match.lastindex or 1) - 1]][1], text)


class Scrubber:
    """`stated` is for what the author wrote, and `printed`, which hides more, for what came out of a trial."""

    def __init__(
        self,
        *,
        variables: Mapping[str, str],
        homes: Iterable[str] = (),
        secrets: Iterable[tuple[str, str]] = (),
        data: Iterable[tuple[str, str]] = (),
        readable: Iterable[str] = (),
        hide_quotations: Callable[[str], str] = str,
        public: str = "",
    ) -> None:
        """`secrets` and `data` (paths) are (name, value) pairs. `readable` are credentials in files that trials had.

        `public` is what the author wrote. A variable whose value stands there, such as a version, is not hidden.
        """
        self._variables, self._hide_quotations = variables, hide_quotations
        self._stated, self._printed, self._secrets = Literals(), Literals(), Literals()
        for name, value in [*secrets_among(variables, public), *secrets]:
            self._printed.add_secret(name, value)
            if len(value) >= SHORTEST_SECRET:
                self._stated.add(value, mark(name))
                self._secrets.add(value, mark(name))
        for path, replacement in [*((path, mark(name)) for name, path in data), *((home, "~") for home in homes)]:
            self._stated.add_path(path, replacement)
            self._printed.add_path(path, replacement)
        for value in readable:
            self._printed.add_secret("credential", value)
        for name, value in sorted(variables.items()):
            if could_be_private(name, value) and value not in public:
                self._printed.add_word(value, mark(name))

    def has_known_secret(self, text: str) -> bool:
        return self._secrets.replace(text) != text

    def script(self, text: str) -> str:
        """As `stated`, but other people's homes stay: in code they are examples."""
        return _hide_shapes(self._stated.replace(_without_users(text)))

    def stated(self, text: str) -> str:
        return _ANY_HOME.sub("~", self.script(text))

    def printed(self, text: str) -> str:
        text = self._printed.replace(_without_users(self._hide_pairs(self._hide_quotations(text))))
        return _ANY_HOME.sub("~", _hide_written(_hide_shapes(text)))

    def matrix(self, text: str) -> str:
        """matrix.yaml, which also holds the data paths and credentials of scenarios that were not run."""
        spans = _private_values(yaml.compose(text, yaml.BaseLoader), (), set())
        for start, end, name in sorted(set(spans), reverse=True):
            text = text[:start] + mark(name) + ("\n" if text[start:end].endswith("\n") else "") + text[end:]
        return self.stated(text)

    def named(self, name: str, text: str) -> str:
        """As `printed`, for the value of a key. A script that prints its variables as JSON makes metrics of them."""
        return mark(name) if self._is_private(name, text) else self.printed(text)

    def _is_private(self, name: str, value: str) -> bool:
        if is_secret(name, value):
            return name != "token"
        is_own = self._variables.get(name) == value
        return is_own and (name in _PERSONAL or could_be_private(name, value))

    def _hide_pairs(self, text: str) -> str:
        for pair in _PAIRS:
            # The trial may have had variables that this process lacks. PATH shows that they were all printed, and how.
            found = pair.finditer(text) if "PATH" in text and pair is not _PAIRS[-1] else ()
            dumps = {match["by"] for match in found if match["name"] == "PATH" and "/" in match["value"]}
            text = pair.sub(partial(self._hide_pair, dumps), text)
        return text

    def _hide_pair(self, dumps: set[str], match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        is_variable = (name.isupper() or name.endswith("_proxy")) and not name.startswith("REPRO_")
        if match["by"] in dumps and is_variable and (not NUMBER.fullmatch(value) or is_secret(name, value)):
            return _with(match, "value", mark(name))
        # A line goes on after its first value, unless quotation marks or the variable itself say that it is all one.
        is_whole = match.re is not _PAIRS[0] or self._variables.get(name) == value
        first = re.match(r"""(["']).*?\1|\S*""", value)
        own = value if is_whole or not first else first[0]
        if own.startswith(MARK) or not self._is_private(name, own):
            return match[0]
        return _with(match, "value", mark(name) + value[len(own) :])


def everywhere(value: Any, scrub: Callable[[str], str], keys: tuple[str, ...] = ()) -> Any:
    """A JSON value with every text in it scrubbed, keys too."""
    if isinstance(value, dict):
        return {scrub(key): everywhere(item, scrub, (*keys, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [everywhere(item, scrub) for item in value]
    if not isinstance(value, str):
        return value
    return mark(keys[-1]) if keys[-2:-1] == ("env",) and _is_credential(keys, value) else scrub(value)


def _is_credential(keys: tuple[str, ...], value: str) -> bool:
    """Outside `env`, a short value is a setting, as in `token: mean`."""
    long_enough = keys[-2:-1] == ("env",) or len(value) >= SHORTEST_SECRET
    return long_enough and is_secret(keys[-1], value)


def _with(match: re.Match[str], group: str, replacement: str) -> str:
    return match.string[match.start() : match.start(group)] + replacement + match.string[match.end(group) : match.end()]


def _without_users(text: str) -> str:
    """An address stays one that can be fetched, by those who have credentials of their own."""
    return USER_IN_ADDRESS.sub("", text) if "://" in text and "@" in text else text


def _hide_shapes(text: str) -> str:
    for shape in SHAPES:
        text = shape.sub(lambda match: _with(match, "secret", mark("credential")), text)
    return text


def _hide_written(text: str) -> str:
    parts, done = [], 0
    for start, end in sorted(match.span("secret") for match in written_secrets(text)):
        parts += [text[done:start], mark("credential")] if start >= done else []
        done = max(done, end)
    return "".join([*parts, text[done:]])


def _private_values(node: yaml.Node | None, keys: tuple[str, ...], seen: set[object]) -> list[tuple[int, int, str]]:
    """Where each data path and named credential stands in the text."""
    if (visit := (id(node), keys[-2:])) in seen:
        return []
    seen.add(visit)
    if isinstance(node, yaml.MappingNode):
        return [span for key, item in node.value for span in _private_values(item, (*keys, str(key.value)), seen)]
    if isinstance(node, yaml.SequenceNode):
        return [span for item in node.value for span in _private_values(item, keys, seen)]
    if isinstance(node, yaml.ScalarNode) and keys:
        is_data = len(keys) == 4 and keys[::2] == ("scenarios", "data")
        if is_data or _is_credential(keys, node.value):
            return [(node.start_mark.index, node.end_mark.index, keys[-1])]
    return []


ScrubField = Callable[[str, str], str]
"""Takes a text, and the key that it has in a mapping or else an empty one."""


def scrub_record(record: R, scrub: ScrubField) -> R:
    """Numbers stay as they are, and so do the names of fields and the fixed words that their types allow."""
    fixed = _fixed_words(type(record))
    return record.model_copy(update={name: _scrub(value, scrub, fixed[name], "") for name, value in record})


def texts_in(value: Any) -> Iterator[str]:
    """Of a JSON value, keys too."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(item)


def _scrub(value: Any, scrub: ScrubField, fixed: frozenset[object], key: str) -> Any:
    if isinstance(value, str):
        return value if value in fixed else scrub(value, key)
    if isinstance(value, dict):
        return {_scrub(name, scrub, fixed, ""): _scrub(item, scrub, fixed, str(name)) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_scrub(item, scrub, fixed, key) for item in value)
    return scrub_record(value, scrub) if isinstance(value, BaseModel) else value  # type: ignore[type-var]


@cache
def _fixed_words(kind: type[BaseModel]) -> dict[str, frozenset[object]]:
    return {name: frozenset(_literals(field.annotation)) for name, field in kind.model_fields.items()}


def _literals(annotation: Any) -> Iterator[object]:
    if get_origin(annotation) is Literal:
        yield from get_args(annotation)
    else:
        for argument in get_args(annotation):
            yield from _literals(argument)
