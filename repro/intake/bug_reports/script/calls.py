"""Do for a script what its reporter did by hand: run its tests, give it arguments, and look at its results.

Each function changes `lines`, and returns the edits.
"""

import ast
import re
import shlex

from repro.intake.bug_reports.text.blocks import Line
from repro.intake.bug_reports.text.code import after_future_imports

RUN_TEST = '''\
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
_ACTS = ast.Expr | ast.If | ast.For | ast.With | ast.Try | ast.While | ast.Assert
_RUNNER = re.compile(r"(?P<indent>\s*)(?:unittest\.main|pytest\.main|run_tests)\(.*\)\s*")
_PAUSE = re.compile(
    r"(?P<start>\s*(?:\w+ ?= ?)?)"
    r"(?:input\((?:['\"].*['\"])?\)|breakpoint\(\)|(?:import i?pdb; ?)?i?pdb\.set_trace\(\))\s*"
)
_SHOWS = re.compile(r"\b(?:p?print|displayhook|display|_timeit|assert\w*|save\w*|dump|write|info|warning)\b")


def call_tests(lines: list[Line], tree: ast.Module) -> list[str]:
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
            lines[index] = Line(number, runner["indent"] + ("; ".join(found.values()) or "pass"))
            break
    else:
        if any(isinstance(node, _ACTS) and not _prepares(node) for node in tree.body):
            return []
        lines += [Line(0, call) for call in found.values()]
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
    return f"_run_test({node.name})" if required <= {*given, "tmp_path", "tmpdir"} else None


def print_results(lines: list[Line], tree: ast.Module) -> list[str]:
    """In a script that shows nothing, the results are the variables that nothing reads, or else the last one."""
    if _SHOWS.search(ast.unparse(tree)):
        return []
    targets = (target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets)
    made = [one.id for target in targets for one in getattr(target, "elts", [target]) if isinstance(one, ast.Name)]
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    results = [name for name in dict.fromkeys(made) if name not in read and name != "_"] or made[-1:]
    lines += [Line(0, f"print({name})") for name in results]
    return [f"added `print({name})`, since the script prints nothing" for name in results]


def skip_pauses(lines: list[Line]) -> list[str]:
    """Nobody is at the keyboard in a trial."""
    edits = []
    for index, (number, text) in enumerate(lines):
        if pause := _PAUSE.fullmatch(text):
            lines[index] = Line(number, pause["start"] + "None")
            edits.append(f"left out the pause at line {number}")
    return edits


def give_arguments(lines: list[Line], arguments: list[str]) -> list[str]:
    if not arguments or not any(re.search(r"argparse|\bargv\b", line.text) for line in lines):
        return []
    lines.insert(
        after_future_imports(line.text for line in lines), Line(0, f"import sys; sys.argv[1:] = {arguments!r}")
    )
    return [f"gave it the arguments `{shlex.join(arguments)}`, as a shell line does"]
