"""Read the shell lines of a report for their pins, variables and inline Python. None of them is ever run."""

import ast
import getopt
import re
import shlex
from dataclasses import dataclass, field, replace
from itertools import takewhile

from repro.intake.bug_reports.text.blocks import WIDEST, ReportLine
from repro.intake.bug_reports.text.syntax import parse
from repro.intake.bug_reports.vocabulary import package_name
from repro.intake.pin_files import OF_THE_BUILD, Pin, conda_pin, pip_pin

_PROMPT = re.compile(r"\s*(?:\([\w.-]+\) ?)?(?:\[?[\w.-]+@[\w.-]+[^$#]{0,80}[$#]|[$!❯➜]|% |PS [^>]{1,80}>) ?")
_COMMAND = re.compile(
    r"(?:sudo |env |(?:/usr/bin/)?time (?:-\w )?|taskset -c \S+ )?(?:[A-Z_][A-Z\d_]*=\S* +)*"
    r"(?:%?(?:pip3?|uv|conda|mamba|micromamba|apt|apt-get|poetry) [a-z-]"
    r"|i?python[\d.]*(?:$| +[\w./'\"<-])|(?:pytest|torchrun|wget|curl|source|cat|cd|mkdir|gdb) +[\w./'\"<>~-]"
    r"|git (?:clone|checkout)|docker run|export [A-Z_])"
)
_VARIABLE = re.compile(r"([A-Z_][A-Z\d_]*)=([\w.,:=+-]*)")
_TAKES_VALUE = {"-i", "--index-url", "--extra-index-url", "-f", "--find-links", "-r", "-e", "-c", "--channel", "-n"}
_DASH_C = re.compile(r"\bpython[\d.]* (?:-[^c]\S* (?:\w+ )?){0,9}-c +(?=['\"])")
_PRINTS_VERSIONS = re.compile(r"collect_env|['\"]import [\w, ]+; ?print\((?=[^()]*version)[^()]*\)['\"]")
_HEREDOC = re.compile(r"<<-? ?['\"]?(\w+)['\"]?")


@dataclass
class Shell:
    """What some shell lines say."""

    pins: list[tuple[int, Pin]] = field(default_factory=list)
    """Each with its line."""
    variables: dict[str, str] = field(default_factory=dict)
    arguments: list[str] = field(default_factory=list)
    """Those that the last command gives to a script."""
    ignored: list[tuple[int, str]] = field(default_factory=list)
    """Indexes, addresses and files that an install line names."""


def command_in(text: str) -> str | None:
    """The command, if this is a shell line."""
    text = text[:WIDEST]
    if prompt := _PROMPT.match(text):
        return None if text.lstrip().startswith("!=") else text[prompt.end() :].strip()
    return text.strip() if _COMMAND.match(text.strip()) and not re.match(r"\s*\w+ (?:=|in|if|and|or) ", text) else None


def read_command(number: int, command: str, into: Shell) -> None:
    for part in re.split(r"&&|;", command):
        try:
            words = shlex.split(part, comments=True)
        except ValueError:
            continue
        if "install" in words or words[:2] in (["uv", "add"], ["conda", "create"]):
            if tool := re.search(r"\b(?:pip3?|uv|(conda|mamba|micromamba))\b", part):
                entries = words[words.index("install") + 1 if "install" in words else 2 :]
                _read_install(number, [word for word in entries if not (tool[1] and _is_of_the_build(word))], into)
        elif words[:1] == ["export"] or any(re.fullmatch(r"python[\d.]*", word) for word in words):
            settings = (_VARIABLE.fullmatch(word) for word in words)
            into.variables |= {setting[1]: setting[2] for setting in settings if setting}
            scripts = [index for index, word in enumerate(words) if word.endswith(".py")]
            rest = words[scripts[0] + 1 :] if scripts else []
            into.arguments = list(takewhile(lambda word: not re.match(r"\d?[|<>&]", word), rest)) or into.arguments


def _is_of_the_build(word: str) -> bool:
    """Such as conda's `pytorch-cuda`, which comes with torch."""
    return word[:1] != "-" and bool(OF_THE_BUILD.fullmatch(word.partition("=")[0]))


def _read_install(number: int, words: list[str], into: Shell) -> None:
    for before, word in zip(["", *words], words, strict=False):
        if word.startswith("-") and "://" not in word:
            continue
        pin = None if before in _TAKES_VALUE else pip_pin(word) or (conda_pin(word) if "=" in word else None)
        if pin:
            into.pins.append((number, replace(pin, name=package_name(pin.name), conda=False)))
        elif before != "-n":
            into.ignored.append((number, word))


def inline_python(lines: list[ReportLine]) -> list[ReportLine] | None:
    """The program of `python -c`, of `python -m timeit`, or of a here-document given to Python or saved as .py."""
    commands = [command_in(line.text) or "" for line in lines]
    # The same command is often shown once for each version.
    timings = {tuple(_timeit(command)): line.number for line, command in zip(lines, commands, strict=True)}
    if timed := [ReportLine(number, code) for program, number in timings.items() for code in program]:
        return timed
    for index, command in enumerate(commands):
        if (heredoc := _HEREDOC.search(command)) and re.search(r"\bpython|\.py\b", command):
            rest = lines[index + 1 :]
            return rest[: next((i for i, line in enumerate(rest) if line.text.strip() == heredoc[1]), len(rest))]
        if (flag := _DASH_C.search(command)) and not _PRINTS_VERSIONS.search(command):
            text = "\n".join(line.text for line in lines[index:])
            words = shlex.shlex(text[text.index(command) + flag.end() :], posix=True)
            words.whitespace_split, words.commenters = True, ""
            try:
                code = _without_exec(words.get_token() or "")
            except ValueError:
                return None
            return [ReportLine(*numbered) for numbered in enumerate(code.split("\n"), lines[index].number)]
    return None


def _without_exec(code: str) -> str:
    """`exec("...")` is how a loop is put on one line."""
    match parse(code):
        case ast.Module(body=[ast.Expr(value=ast.Call(func=ast.Name(id="exec"), args=[ast.Constant(str(inner))]))]):
            return inner
    return code


def _timeit(command: str) -> list[str]:
    """The set-up of `python -m timeit`, and its statement as a `%timeit` line."""
    if not (found := re.search(r"\bpython[\d.]* -m ?timeit (.*)", command)):
        return []
    try:
        options, statements = getopt.gnu_getopt(
            shlex.split(found[1], comments=True), "n:r:s:u:pv", ["number=", "repeat=", "setup=", "unit="]
        )
    except (ValueError, getopt.GetoptError):
        return []
    setup = [value for name, value in options if name in ("-s", "--setup")]
    return [*setup, "%timeit " + "; ".join(statements)] if statements else []
