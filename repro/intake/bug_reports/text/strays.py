"""Tell the output that is pasted among code from the code."""

import ast
import re
import warnings
from itertools import groupby

from repro.intake.bug_reports.script.names import defined
from repro.intake.bug_reports.text.blocks import WIDEST, Line
from repro.intake.bug_reports.text.code import CONTINUES, STATEMENT, margin

OUTPUT = re.compile(
    r"[(\[]*(?:tensor|array|torch\.Size|torch\.return_types\.\w+|np\.(?:float|int)\d+)\(|[\w.]*(?:Error|Exception|Warning)\b(?::|$)"
    r"|[A-Za-z][\w .]*: [^=]*$|(?:Output|Result)s?:?$|.*\bsys\.version_info\(major="
)
_KEYWORD = re.compile(r"(?:if|elif|else|for|while|with|try|except|finally|def|class|lambda|print)\b")


def looks_like_code(text: str) -> bool:
    text = text.strip()[:WIDEST]
    if OUTPUT.match(text) and not _KEYWORD.match(text):
        return False
    is_measurement = re.fullmatch(r"[\w.]+ ?= ?[\d.]+ ?[a-zA-Zµμ]+.*", text)
    return (
        bool(STATEMENT.match(text) or CONTINUES.match(text) or re.match(r"print |return\b", text))
        and not is_measurement
    )


def end_of_output(code: list[Line], start: int) -> int:
    inside = (margin(line.text) > 0 or line.text.startswith((")", "]")) for line in code[start + 1 :])
    is_inside, run = next(groupby(inside), (False, iter(())))
    return start + 1 + (len(list(run)) if is_inside and not margin(code[start].text) else 0)


def _computes(value: ast.expr) -> bool:
    """`np.float32(3)` may be a printed value, and `np.float32(3) + 1` is not."""
    inner = value.func.value if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) else value
    return isinstance(inner, ast.BinOp | ast.Compare | ast.Attribute | ast.Subscript) or (
        inner is not value and isinstance(inner, ast.Call)
    )


def first_stray(code: list[Line], typed: set[int]) -> tuple[int | None, bool]:
    """The index of the first line that is not Python or is a printed value, and whether the code compiles."""
    owners = [index for index, line in enumerate(code) for _ in line.text.split("\n")]
    text = "\n".join(line.text for line in code)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
    except SyntaxError as error:
        return owners[min(max((error.lineno or 1) - 1, 0), len(owners) - 1)], False
    except (ValueError, RecursionError, MemoryError):
        return 0, False
    own = defined(tree)
    for statement in (statement for statement in tree.body if statement.col_offset == 0):
        index = owners[statement.lineno - 1]
        line = code[index].text[:WIDEST]
        called = re.match(r"[(\[]*(tensor|array)\(", line)
        is_own = called and own & {called[1], "*"}
        is_value = isinstance(statement, ast.Expr) and re.match(r"[-\[(]*(?:\d|True$|False$|nan\b)(?!.*[a-z]\()", line)
        is_printed = isinstance(statement, ast.Expr | ast.AnnAssign) and OUTPUT.match(line) and not is_own
        computes = isinstance(statement, ast.Expr) and _computes(statement.value) and "np." in line
        if computes or (code[index].number in typed and not called):
            continue
        if (is_value or is_printed) and not _KEYWORD.match(line):
            return index, True
    return None, True
