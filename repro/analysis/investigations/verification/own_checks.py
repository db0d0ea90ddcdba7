"""The comparisons that a script makes by itself, and what it printed for them."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

NUMBER = re.compile(r"(?<![\w.])-?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)(?!\w)")
ROUNDING = 1e-2
"""Two results that are nearer than this may differ only in their rounding, which proves nothing."""
_TESTS = ("allclose", "equal", "isclose", "array_equal", "array_equiv", "eq")
_KEEP_TRUTH = ("all", "item", "bool")


@dataclass(frozen=True)
class Print:
    """One call of `print`. A value that is a variable stands for what was assigned to it."""

    line: int
    label: str
    values: list[ast.expr]
    variables: set[str]

    @property
    def compares(self) -> bool:
        return bool(self.values) and _is_test(self.values[-1])


def _is_test(node: ast.expr) -> bool:
    if isinstance(node, ast.Compare):
        return isinstance(node.ops[0], ast.Eq)
    if not isinstance(node, ast.Call):
        return False
    name = getattr(node.func, "attr", getattr(node.func, "id", ""))
    inner = node.args[0] if node.args else getattr(node.func, "value", None)
    return name in _TESTS or (name in _KEEP_TRUTH and inner is not None and _is_test(inner))


def _assigned(tree: ast.Module) -> Iterator[tuple[int, str, ast.expr]]:
    for node in (node for node in ast.walk(tree) if isinstance(node, ast.Assign)):
        targets, values = (getattr(side, "elts", [side]) for side in (node.targets[0], node.value))
        pairs = zip(targets, values, strict=True) if len(targets) == len(values) else ()
        yield from ((node.lineno, target.id, value) for target, value in pairs if isinstance(target, ast.Name))


@lru_cache(maxsize=8)
def _tree(script: str) -> ast.Module:
    try:
        return ast.parse(script)
    except (SyntaxError, ValueError):
        return ast.Module([], [])


@lru_cache(maxsize=8)
def _prints(script: str) -> list[Print]:
    tree = _tree(script)
    assigned, found = sorted(_assigned(tree), key=lambda one: one[0]), []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        if ast.unparse(call.func) in ("print", "sys.displayhook"):
            parts = [part for arg in call.args for part in (arg.values if isinstance(arg, ast.JoinedStr) else [arg])]
            label = str(parts[0].value).strip() if parts and isinstance(parts[0], ast.Constant) else ""
            values = [one.value if isinstance(one, ast.FormattedValue) else one for one in parts]
            values = [one for one in values if not isinstance(one, ast.Constant)]
            known = {name: value for line, name, value in assigned if line <= call.lineno}
            names = [getattr(one, "id", "") for one in values]
            values = [known.get(name, one) for name, one in zip(names, values, strict=True)]
            found.append(Print(call.lineno, label, values, set(filter(None, names))))
    return sorted(found, key=lambda one: one.line)


def _printed_by(prints: Sequence[Print], lines: Sequence[str]) -> Iterator[tuple[Print, str]]:
    """By its label, or by its place where each call printed one line."""
    for index, call in enumerate(prints):
        if len(prints) == len(lines) and lines[index].strip().startswith(call.label):
            yield call, lines[index].strip()
        elif call.label and sum(other.label.startswith(call.label) for other in prints) == 1:
            yield from ((call, line.strip()) for line in lines if line.strip().startswith(call.label))


def reached_every_print(script: str, lines: Sequence[str]) -> bool:
    prints = [call for call in _prints(script) if call.label or call.values]
    return len(lines) >= len(prints) and all(
        any(call.label.partition("\n")[0] in line for line in lines) for call in prints
    )


def comparisons(script: str, lines: Sequence[str]) -> list[tuple[int, str, bool]]:
    """Each test of equality that was printed: its line in the script, what it printed, and whether it held."""
    printed = (one for one in _printed_by(_prints(script), lines) if one[0].compares)
    answers = ((call, text, text.rstrip(")]. ")) for call, text in printed)
    return [(call.line, text, end.endswith("True")) for call, text, end in answers if end.endswith(("True", "False"))]


def two_results(script: str, lines: Sequence[str]) -> tuple[int, list[str]] | None:
    """Where a script prints just two results, got in two ways from one input, and they plainly differ."""
    results = [
        (call, text)
        for call, text in _printed_by(_prints(script), lines)
        if call.values and not call.compares and "version" not in ast.unparse(call.values[0])
    ]
    if len(results) != 2:
        return None
    (one, first), (other, second) = results
    if not _inputs(one) & _inputs(other) or one.variables & _inputs(other):
        return None
    values = [text.removeprefix(call.label) for call, text in results]
    ours, theirs = ([float(number) for number in NUMBER.findall(text)] for text in values)
    is_apart = any(
        not (math.isclose(a, b, rel_tol=ROUNDING, abs_tol=1e-4) or (math.isnan(a) and math.isnan(b)))
        for a, b in zip(ours, theirs, strict=False)
    )
    return (other.line, [first, second]) if is_apart and len(ours) == len(theirs) else None


def _inputs(call: Print) -> set[str]:
    """What its value is computed from: the arguments of its calls, and the objects whose methods they are."""
    calls = [node for node in ast.walk(call.values[-1]) if isinstance(node, ast.Call)]
    given = [arg for node in calls for arg in node.args if not isinstance(getattr(arg, "value", None), int | float)]
    owners = [node.func.value for node in calls if isinstance(node.func, ast.Attribute) and not node.args]
    return {ast.unparse(node) for node in (*given, *owners)}


def is_said_to_pass(script: str, line: int | None) -> bool:
    """Whether the reporter's comment says so of this line, and nothing more."""
    text = "".join(script.split("\n")[line - 1 : line]) if line else ""
    return (
        re.search(r"(?i)#\s*(?:this |it )?(?:passes|works|succeeds|ok|fine|no error)(?: fine)?\W*$", text) is not None
    )


def first_call_of(script: str, title: str) -> int:
    """The first line of the first statement that calls a function which the title names, or 0."""
    names = {one.rpartition(".")[2] for one in re.findall(r"\w+(?:\.\w+)+|(?<=`)\w+", title)}
    for statement in _tree(script).body:
        decorators = [one for node in ast.walk(statement) for one in getattr(node, "decorator_list", ())]
        called = [*decorators, *(node.func for node in ast.walk(statement) if isinstance(node, ast.Call))]
        if any(ast.unparse(one).rpartition(".")[2] in names for one in called):
            return min(node.lineno for node in (statement, *decorators))
    return 0


def catches(script: str) -> bool:
    return re.search(r"(?m)^\s*except\b(?! \(?(?:Import|Module))", script) is not None
