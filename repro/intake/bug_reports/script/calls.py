"""Call the tests and functions that a pasted script only defines."""

import ast
import re
from collections.abc import Iterator
from unittest import TestCase

from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.syntax import dotted

_RUN_TEST = '''\
def _run_test(test):
    """As pytest, with its parameters and a folder."""
    import inspect, itertools, pathlib, tempfile
    axes = []
    for names, cases in [mark.args[:2] for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"]:
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        rows = [case.values if hasattr(case, "marks") else case if len(names) > 1 else [case] for case in cases]
        axes.append([list(zip(names, row)) for row in rows])
    for chosen in itertools.product(*axes):
        folders = {"tmp_path", "tmpdir"} & set(inspect.signature(test).parameters)
        test(**dict(sum(chosen, [])), **{name: pathlib.Path(tempfile.mkdtemp(dir=".")) for name in folders})
'''
_TEST_CASE = '''\
def _test_case():
    """The `self` of a test method. As in PyTorch's own tests, tensors are equal if they are close."""
    import sys, unittest

    class Case(unittest.TestCase):
        def assertEqual(self, first, second, msg=None, **tolerances):
            torch = sys.modules.get("torch")
            parts = [part for one in (first, second) for part in (one if isinstance(one, (list, tuple)) else [one])]
            if torch is None or not any(map(torch.is_tensor, parts)):
                return super().assertEqual(first, second, msg)
            torch.testing.assert_close(first, second, **tolerances)

    return Case()
'''
HELPERS = {"_run_test": _RUN_TEST, "_test_case": _TEST_CASE}
"""The source of each function that an added call may need."""
_ACTS = ast.Expr | ast.If | ast.For | ast.With | ast.Try | ast.While | ast.Assert
_RUNNER = re.compile(r"(?P<indent>\s*)(?:unittest\.main|pytest\.main|run_tests)\(.*\)\s*")


def call_tests(lines: list[ReportLine], tree: ast.Module) -> list[str]:
    """A script that only defines tests, or a function with no arguments, means them to be called.

    A test runner would turn the exception that the report shows into an exit code.
    """
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    found = {
        name: call for node in tree.body if (name := getattr(node, "name", "")) not in used and (call := _call(node))
    }
    for index, (number, text) in enumerate(lines):
        if found and (runner := _RUNNER.fullmatch(text)):
            found = {name: call for name, call in found.items() if "test" in call.lower()}
            lines[index] = ReportLine(number, runner["indent"] + ("; ".join(found.values()) or "pass"))
            break
    else:
        if any(isinstance(node, _ACTS) and not _prepares(node) for node in tree.body):
            return []
        lines += [ReportLine(0, call) for call in found.values()]
    return [f"added a call to `{name}`" for name in found]


def _prepares(node: ast.stmt) -> bool:
    return bool(re.match(r"['\"]|print\(.*version|[\w.]*(?:seed|set_\w+|filterwarnings)\(", ast.unparse(node)))


def _call(node: ast.stmt) -> str | None:
    if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("TestCase") for base in node.bases):
        return f"unittest.defaultTestLoader.loadTestsFromTestCase({node.name}).debug()"
    if not isinstance(node, ast.FunctionDef):
        return None
    required = {arg.arg for arg in node.args.args[: len(node.args.args) - len(node.args.defaults)]}
    marks = [one for one in node.decorator_list if isinstance(one, ast.Call) and ".parametrize(" in ast.unparse(one)]
    given = {name for mark in marks for names in mark.args[:1] for name in re.findall(r"\w+", ast.unparse(names))}
    if not required:
        return f"{node.name}()"
    if required == {"self"} and node.name.startswith("test"):
        return f"{node.name}(_test_case())" if all(hasattr(TestCase, name) for name in _of_self(node)) else None
    return f"_run_test({node.name})" if required <= {*given, "tmp_path", "tmpdir"} else None


def _of_self(node: ast.AST) -> Iterator[str]:
    """The attributes that a method reads. A class inside it has another `self`."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Attribute) and dotted(child.value) == "self" and isinstance(child.ctx, ast.Load):
            yield child.attr
        elif not isinstance(child, ast.ClassDef):
            yield from _of_self(child)
