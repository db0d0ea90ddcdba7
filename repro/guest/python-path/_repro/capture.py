"""What a trial printed and wrote, in bounded space, with the facts that tell its results from its surroundings."""

import ast
import binascii
import os
import re
import sys
from typing import Any, Dict, Iterable, Iterator, List, Optional, Tuple

from _repro.metrics import as_value

MOST_READ, MOST_KEPT = 16 << 20, 256 << 10
LINES_OF_A_KIND = 50
MOST_SOURCE = 2 << 20
LEFT_OUT = "[similar lines left out]\n"
_LINE = re.compile(r"[^\r\n]+(?:\r?\n|\r|\Z)")
_VALUE = re.compile(r"-?\b\w*\d[\w.]*(?:(?<=e)[-+]\d+)?")
_SAYS = re.compile(r"p?print\w*|s?echo|write\w*|log|debug|info|warn(ing)?|error|critical|success|set_description")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%(?:\(\w+\))?[-+#0-9.]*[a-zA-Z]|[\r\n]")
_LITERALS = ("Constant", "Num", "Str", "NameConstant")
_FORMAT = re.compile(r"\.\d+[efg%]|\bround\(.*?, *(?:\w+=)?\d+\)|precision=\d+")


def condensed(text: str) -> Optional[Tuple[str, List[Dict[str, Any]]]]:
    """The first and the last lines of each kind, and a tally of each kind that has more. None if that is still long.

    Lines are of one kind if they differ only in their values. What is kept does not depend on how long those are.
    """
    lines = _LINE.findall(text)
    kinds: Dict[str, List[int]] = {}
    for number, line in enumerate(lines):
        kinds.setdefault(re.sub(r"[^\w\r\n]+", "", _VALUE.sub("0", line)), []).append(number)
    kept = sorted({n for kind in kinds.values() for n in kind[:LINES_OF_A_KIND] + kind[-LINES_OF_A_KIND:]})
    if sum(len(lines[n]) for n in kept) > MOST_KEPT:
        return None
    # How often a progress bar is drawn again is no result.
    many = [kind for kind in kinds.values() if len(kind) > 2 * LINES_OF_A_KIND and not lines[kind[0]].endswith("\r")]
    tallies = [_tally([_VALUE.findall(lines[n]) for n in kind]) for kind in many]
    return "".join(lines[n] for n in kept).rstrip("\n") + "\n" + LEFT_OUT, tallies


def _tally(rows: List[List[str]]) -> Dict[str, Any]:
    return {"lines": len(rows), "columns": [_column(column) for column in list(zip(*rows))[:64]]}


def _column(values: Tuple[str, ...]) -> Optional[Dict[str, Any]]:
    if len(set(values)) == 1:
        return None
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return {"crc": binascii.crc32(" ".join(values).encode())}
    return {
        "crc": binascii.crc32(repr(numbers).encode()),
        "sum": as_value(sum(numbers)),
        "absolute_sum": as_value(sum(map(abs, numbers))),
        "whole": all(number.is_integer() for number in numbers),
    }


def _text_of(node: Any) -> Optional[str]:
    kind = type(node).__name__
    value = node.s if kind == "Str" else node.value if kind == "Constant" else None
    return value if isinstance(value, str) else None


def _fixed_texts(node: Any) -> Iterator[str]:
    """What this argument says whatever the program has computed. A choice between two texts is a result."""
    if isinstance(node, ast.JoinedStr):
        parts: List[Any] = node.values
    elif isinstance(node, ast.BinOp):
        parts = [node.left, node.right] if isinstance(node.op, ast.Add) else [node.left]
    elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "format":
        parts = [getattr(node.func, "value", None)]
    else:
        parts = []
        yield from filter(None, map(str.strip, _PLACEHOLDER.split(_text_of(node) or "")))
    for part in parts:
        yield from _fixed_texts(part)


class _Source:
    """What one file of the program spells out."""

    def __init__(self, text: str) -> None:
        self.phrases: List[str] = []
        self.log_calls: List[Tuple[int, str]] = []
        self.versions: List[str] = []
        self.formats = _FORMAT.findall(text)
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Call):
                self._call(node)
            elif isinstance(node, ast.Dict):
                computed = [key for key, value in zip(node.keys, node.values) if type(value).__name__ not in _LITERALS]
                self.phrases += filter(None, map(_text_of, computed))
            elif isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "").strip("_").lower() == "version":
                self.versions += filter(None, [_text_of(node.value)])

    def _call(self, call: ast.Call) -> None:
        name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
        said = [word.value for word in call.keywords if word.arg in ("desc", "format", "fmt")]
        said += call.args if _SAYS.fullmatch(name) else []
        phrases = [phrase for argument in said for phrase in _fixed_texts(argument)]
        self.phrases += phrases
        if _SAYS.fullmatch(name) and isinstance(call.func, ast.Attribute) and not name.startswith("write"):
            self.log_calls.append((call.lineno, max(phrases, key=len, default="")))


class Surroundings:
    """One worker's. It reads each file of the program once."""

    def __init__(self, root: str, work: str, commit: Optional[str]) -> None:
        self._root, self._work, self._commit = root, work, commit
        self._sources: Dict[str, _Source] = {}
        self._room = MOST_SOURCE

    def of_trial(self, reply: Dict[str, Any], command: List[str]) -> Dict[str, Any]:
        """Of the texts, only those that the trial printed or saved, so that this discloses nothing more."""
        saved = [text for path, file in reply["saved"].items() for text in (path, file.get("text", ""))]
        said = "\n".join([reply["printed"]["text"], reply["printed"]["errors"], *saved])
        imported = {item for probe in reply["probes"].values() for item in probe.get("origins", {}).items()}
        scripts = [("", word) for word in " ".join(command).split() if word.endswith(".py")]
        files = dict.fromkeys(self._own_files(scripts + sorted(imported), reply["workdir"]))
        sources = list(filter(None, map(self._source, files)))
        phrases = {phrase for source in sources for phrase in source.phrases}
        folders = [self._root, self._work, sys.prefix, sys.base_prefix, sys.executable, *sys.path]
        folders += [os.environ.get(name, "") for name in ("HOME", "TMPDIR")]
        folders += [path.partition("/" + name)[0] for name, path in imported if not path.startswith(self._work)]
        places = {folder for folder in folders if folder.count("/") > 1} | {os.uname()[1]}
        if self._commit and self._commit[:7] in said:  # Whole, cut short, or within a version from `git describe`.
            places |= {word for word in re.findall(r"\w[\w.+-]*\w", said) if self._commit[:7] in word}
        return {
            "places": sorted(place for place in places if len(place) > 5 and place in said),
            "pids": [os.getpid(), int(reply["pid"])],
            "addresses": [id(None), id(object())],
            "versions": sorted({version for source in sources for version in source.versions if version in said}),
            "phrases": sorted(phrase for phrase in phrases if phrase in said)[:1000],
            "phrase_keys": sorted({binascii.crc32(ascii(phrase).encode()) & 0xFFFFF for phrase in phrases}),
            "log_calls": sorted({call for source in sources for call in source.log_calls if call[1] in said})[:1000],
            "formats": binascii.crc32(ascii(sorted(one for source in sources for one in source.formats)).encode()),
        }

    def _own_files(self, imported: Iterable[Tuple[str, str]], workdir: str) -> Iterator[str]:
        for name, path in imported:
            path = os.path.normpath(os.path.join(workdir, path or os.path.join(name, "__init__.py")))
            if not path.startswith(self._work + "/"):
                continue
            if os.path.basename(path) != "__init__.py":
                yield path
                continue
            for folder, _, names in sorted(os.walk(os.path.dirname(path))):
                yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))

    def _source(self, path: str) -> Optional[_Source]:
        try:
            if path not in self._sources and os.path.isfile(path) and os.path.getsize(path) <= self._room:
                self._room -= os.path.getsize(path)
                with open(path, encoding="utf-8-sig") as stream:
                    self._sources[path] = _Source(stream.read())
        except (OSError, ValueError, SyntaxError, RecursionError):
            return None
        return self._sources.get(path)
