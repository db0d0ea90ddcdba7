"""Make one script from the blocks of a report, and list each edit."""

import ast
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from repro.intake.bug_reports.script.calls import HELPERS, call_tests
from repro.intake.bug_reports.script.modules import own_modules, written
from repro.intake.bug_reports.text import snippets, syntax
from repro.intake.bug_reports.text.blocks import ReportLine
from repro.intake.bug_reports.text.cues import sentiment
from repro.intake.bug_reports.text.snippets import Snippet
from repro.intake.bug_reports.text.syntax import after_future_imports, dotted, parse
from repro.model.verification import Need, Symptom

MOST_SCRIPTS = 4
A_FIX, A_REPEAT = "it is shown as a fix or a quotation", "it repeats an earlier one"
AS_EXPECTED = "it shows what is expected"
_NOT_THE_BUG = re.compile(
    r"work[ -]?around|\b(?:fix(?:es|ed)?|patch|solution|suggest\w*|propos\w+|culprit)\b|alternatives?\b"
    r"|\b(?:circumvent|mitigat|resolv|solved|(?:be|to) avoid|get around|(?:goes|went) away)"
    r"|source code|these lines|this line|implementation|github\.com/\S+/blob/",
    re.I,
)
_THE_BUG = re.compile(r"reproduc|\brepro\b|minimal|\bmwe\b|example|snippet|script", re.I)
_THE_SAME = re.compile(r"(?<!not the )\b(?:same|also|too|as well)\b(?! code| script)", re.I)
_ABOUT_VERSIONS = re.compile(r"import [\w., ]+|print\((?=.*version).*\)|[\w.]*(?:__version__|show_\w+\(\))|#.*|")
_NO_VALUE = re.compile(
    r"print|display|_timeit|.*\.(?:manual_seed|seed|backward|zero_grad|displayhook|save|show|\w*[^_]_)"
)


@dataclass
class Script:
    lines: list[ReportLine] = field(default_factory=list)
    """Each with its number in the report; 0 for one that was added."""
    parts: list[tuple[int, int]] = field(default_factory=list)
    edits: list[str] = field(default_factory=list)
    needs: list[Need] = field(default_factory=list)
    output_guessed: bool = False
    modules: Mapping[str, Snippet] = field(default_factory=dict)
    """Those that the report brings."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines).strip("\n") + "\n"

    @property
    def tree(self) -> ast.Module:
        return parse("\n".join(line.text for line in self.lines)) or ast.Module([], [])

    def origin_of(self, lineno: int) -> int | None:
        """The number in the report of a line of the tree."""
        return self.lines[min(lineno, len(self.lines)) - 1].number or None

    def line_of(self, pattern: str) -> int | None:
        return (
            next((line.number for line in self.lines if re.search(pattern, line.text.partition("#")[0])), None) or None
        )


def make_script(
    snippets: list[Snippet],
    left_out: Mapping[int, str],
    symptom: Symptom | None = "failure",
    *,
    hangs: bool = False,
    logs: str | None = None,
) -> Script:
    """`left_out` has the first line of each block of code that is no part of it, with the reason."""
    chosen = [snippet for snippet in programs(snippets) if snippet.span[0] not in left_out]
    imported = {module for snippet in chosen for module in snippet.modules}
    modules = {name: block for name, block in own_modules(programs(snippets)).items() if name in imported}
    saved = {block.span[0]: f"saved the block at line {block.span[0]} as {name}.py" for name, block in modules.items()}
    chosen = [snippet for snippet in chosen if snippet.span[0] not in saved]
    apart = {line: f"left out the block at line {line}: {why}" for line, why in left_out.items()} | saved
    script = Script(parts=[block.span for block in modules.values()], edits=list(apart.values()), modules=modules)
    for snippet in chosen:
        lines = [ReportLine(number, part) for number, text in snippet.code for part in text.split("\n")]
        silent = symptom in ("output", None) and "print(" not in snippet.text
        script.edits += snippet.edits
        script.lines += [*(_echoed(lines, script.edits) if snippet.interactive or silent else lines), ReportLine(0, "")]
        script.parts.append(snippet.span)
        script.needs += [Need(kind="syntax", name="", line=snippet.broken)] if snippet.broken else []
    script.needs += _across_versions(chosen)
    if len(chosen) > 1:
        script.edits.append(f"joined {len(chosen)} blocks")
    script.edits += [edit for snippet in snippets if not snippet.code for edit in snippet.edits]
    if symptom in ("output", None):
        _seed(script)
    script.edits += _skip_pauses(script.lines)
    script.edits += call_tests(script.lines, script.tree)
    if symptom in ("output", None) and (edits := _print_results(script.lines, script.tree)):
        script.edits, script.output_guessed = [*script.edits, *edits], True
    arguments = next((one.shell.arguments for one in reversed(snippets) if one.shell.arguments), [])
    script.edits += _give_arguments(script.lines, arguments)
    if not hangs:
        script.edits += _end_endless_loops(script.lines, script.tree)
    variables = {name: value for snippet in snippets for name, value in snippet.shell.variables.items()}
    script.edits += [f"set {name}={value}, as the reporter did" for name, value in variables.items()]
    if logs and "TORCH_LOGS" not in variables:
        variables["TORCH_LOGS"] = logs
        script.edits.append(f"set TORCH_LOGS={logs}, since only that log shows what the report describes")
    _complete(script, variables, [written(*one) for one in modules.items()])
    script.edits = list(dict.fromkeys(script.edits))
    return script


def _across_versions(chosen: list[Snippet]) -> list[Need]:
    """Joined, "save this with 1.13" and "load it with 2.0" would test something else than the report does."""
    for one, other in pairwise(chosen):
        first, second = (set(re.findall(r"(?<!\d)\d+\.\d+", snippet.block.lead)) for snippet in (one, other))
        hands_over = (
            re.search(r"(?:save\w{0,40}|dump)\(", one.text) and "load" in other.text and "load(" not in one.text
        )
        if hands_over and first and second and first.isdisjoint(second):
            return [Need(kind="two_versions", name="", line=other.span[0])]
    return []


def programs(snippets: list[Snippet]) -> list[Snippet]:
    return [snippet for snippet in snippets if snippet.code and not _only_prints_versions(snippet)]


def _only_prints_versions(snippet: Snippet) -> bool:
    statements = [part.strip() for line in snippet.code for part in line.text.partition("#")[0].split(";")]
    return all(map(_ABOUT_VERSIONS.fullmatch, statements)) and bool(re.search("version|show_", snippet.text))


@dataclass
class _Kept:
    """The blocks that are chosen so far, as far as they bear on the next."""

    anywhere: set[str]
    """The names that any block defines, chosen or not."""
    names: set[str] = field(default_factory=set)
    trees: set[str] = field(default_factory=set)
    acts: bool = False
    on_gpu: bool = False
    is_cleared: bool = False

    def add(self, snippet: Snippet, tree: ast.Module) -> None:
        self.names |= syntax.defined(syntax.with_timed_code(tree))
        self.trees.add(ast.dump(tree))
        self.acts |= _does_something(snippet)
        self.on_gpu |= "cuda" in snippet.text
        self.is_cleared |= sentiment(snippet.block.lead) == "good"

    def objection(self, snippet: Snippet, later: Collection[str]) -> str | None:
        lead, tree = snippet.block.lead[-200:], snippet.tree
        if tree is None or (self.trees and "from __future__" in snippet.text):
            return "it does not compile"
        above = f"{lead} {snippet.block.section}"
        if _NOT_THE_BUG.search(above) and not _THE_BUG.search(above):
            return A_FIX
        if self.acts and snippet.block.section.lstrip("#* ").lower().startswith("expected"):
            return AS_EXPECTED
        is_first_on_gpu = "cuda" in snippet.text and not self.on_gpu
        if self.acts and is_first_on_gpu and not self.is_cleared and _THE_SAME.search(lead[-100:]):
            return "it shows the same on a GPU"
        if snippet.block.language != "ipython" and ast.dump(tree) in self.trees:
            return A_REPEAT
        lacking = [name for name in syntax.unknown(tree) if name not in self.names and name not in later]
        if lacking and "*" not in self.names and "*" not in later:
            name = min(lacking, key=self.anywhere.__contains__)
            why = "no block that is kept above it defines" if name in self.anywhere else "the report does not define"
            return f"it uses `{name}`, which {why}"
        return None


def leave_out(snippets: list[Snippet]) -> dict[int, str]:
    """The blocks that would stop the script or that repeat another: the first line of each, and the reason."""
    found = programs(snippets)
    reasons: dict[int, str] = {}
    defined = [syntax.defined(one.tree) if one.tree else set() for one in found]
    later = {name: index for index, own in enumerate(defined) for name in own}
    kept = _Kept(set(later))
    for index, snippet in enumerate(found):
        for name in [name for name in defined[index] if later[name] == index]:
            del later[name]
        # A function may use what a later block defines.
        if why := kept.objection(snippet, () if _does_something(snippet) else later):
            reasons[index] = why
        elif snippet.tree:
            kept.add(snippet, snippet.tree)
    if not kept.acts:
        # The block that matters is among those left out. It is kept, so that the answer says what it lacks.
        left = [index for index in reasons if found[index].broken or _does_something(found[index])] or list(reasons)
        if left:
            del reasons[max(left, key=lambda index: ("import " in found[index].text, len(found[index].text)))]
    return {found[index].span[0]: why for index, why in reasons.items()}


def other_choices(snippets: list[Snippet], left_out: Mapping[int, str]) -> Iterator[dict[int, str]]:
    """Each block that does something, by itself and then after the definitions that it may rely on."""
    found = programs(snippets)
    passive = {one.span[0] for one in found if one.tree and not _does_something(one)}
    # A block that is shown as a fix may well print the right result, which the report shows too.
    controls = (A_FIX, A_REPEAT, AS_EXPECTED)
    acting = [one for one in found if _does_something(one) and left_out.get(one.span[0]) not in controls]
    for snippet in sorted(acting, key=lambda one: "import " not in one.text)[:MOST_SCRIPTS]:
        own = snippet.span[0]
        for kept in ({own}, {own, *(line for line in passive if line < own)}):
            yield {
                one.span[0]: f"the block at line {own} is tried without it" for one in found if one.span[0] not in kept
            }


def untried(snippets: list[Snippet], scripts: Collection[Script], left_out: Mapping[int, str]) -> list[int]:
    """The first line of each block that may be the one that matters, and that is in none of these scripts."""
    taken = {first for script in scripts for first, _ in script.parts}
    blocks = (one.span[0] for one in programs(snippets) if one.broken or _does_something(one))
    return [line for line in blocks if line not in taken and left_out.get(line) not in (A_FIX, A_REPEAT)]


def _does_something(snippet: Snippet) -> bool:
    tree = snippet.tree
    passive = ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef
    return tree is not None and any(not isinstance(statement, passive) for statement in tree.body)


def _echoed(lines: list[ReportLine], edits: list[str]) -> list[ReportLine]:
    tree = parse("\n".join(line.text for line in lines))
    rows = [bytearray(line.text.encode()) for line in lines]
    for statement in reversed(tree.body if tree else []):
        if not isinstance(statement, ast.Expr) or isinstance(statement.value, ast.Constant):
            continue
        if isinstance(statement.value, ast.Call) and _NO_VALUE.fullmatch(dotted(statement.value.func)):
            continue
        opening, closing = (b"((", b"))") if isinstance(statement.value, ast.Tuple) else (b"(", b")")
        start, end = statement.col_offset, statement.end_col_offset
        rows[(statement.end_lineno or statement.lineno) - 1][end:end] = closing
        rows[statement.lineno - 1][start:start] = b"sys.displayhook" + opening
        edits.append("printed the value of each bare expression, as a prompt does")
    return [ReportLine(line.number, row.decode()) for line, row in zip(lines, rows, strict=True)]


def _seed(script: Script) -> None:
    """Outputs cannot be compared while the inputs are random."""
    text = script.text
    uses = {"torch.manual_seed(0)": r"torch\.(?:rand|normal)|\bnn\.[A-Z]", "np.random.seed(0)": r"\bnp\.random\.[a-z]"}
    if re.search(r"seed|default_rng|RandomState", text):
        return
    imports = [node.end_lineno or 0 for node in takewhile(_is_preamble, script.tree.body)]
    for call, use in uses.items():
        module = call.partition(".")[0]
        later = any(module in syntax.defined(node) for node in script.tree.body[len(imports) :])
        if re.search(use, text) and not later:
            script.lines.insert(max(imports, default=0), ReportLine(0, call))
            script.edits.append(f"added `{call}`, so that both sides get the same inputs")


def _is_preamble(node: ast.stmt) -> bool:
    return isinstance(node, ast.Import | ast.ImportFrom) or bool(re.match(r"print\(.*version|['\"]", ast.unparse(node)))


def _complete(script: Script, variables: dict[str, str], files: list[str]) -> None:
    """Add what the reporter's session had and the pasted lines lack."""
    top = [f"os.environ[{name!r}] = {value!r}" for name, value in variables.items()]
    tree = script.tree
    missing = {name: line for name, line in syntax.undefined(tree).items() if name != "os" or not top}
    called = syntax.called(tree)
    unknown = [name for name in syntax.unknown(tree) if name not in HELPERS]
    starred = "*" in syntax.defined(tree)
    imports = [found for name in missing if (found := syntax.import_for(name, is_called=name in called))]
    imports = [line for line in imports if not (starred and line.startswith("from "))]
    imports += syntax.subpackage_imports(tree)
    script.edits += [f"added `{line}`" for line in imports]
    script.needs += [Need(kind="name", name=name, line=script.origin_of(missing[name])) for name in unknown]
    added = [*(["import os"] if top else []), *top, *files, *imports]
    added += (
        ["", *snippets.TIMEIT.split("\n")] if "_timeit(" in script.text and "def _timeit(" not in script.text else []
    )
    added += [line for name, source in HELPERS.items() if name in missing for line in ("", *source.split("\n"))]
    after = after_future_imports(line.text for line in script.lines)
    script.lines[after:after] = [ReportLine(0, text) for text in added]


_PAUSE = re.compile(
    r"(?P<start>\s*(?:\w+ ?= ?)?)"
    r"(?:input\((?:['\"].*['\"])?\)|breakpoint\(\)|(?:import i?pdb; ?)?i?pdb\.set_trace\(\))\s*"
)
_SHOWS = re.compile(r"\b(?:p?print|displayhook|display|_timeit|assert\w*|save\w*|dump|write|info|warning)\b")


# Each of these does for a script what its reporter did by hand. It changes `lines`, and returns the edits.


def _print_results(lines: list[ReportLine], tree: ast.Module) -> list[str]:
    """In a script that shows nothing, the results are the variables that nothing reads, or else the last one."""
    if _SHOWS.search(ast.unparse(tree)):
        return []
    targets = (target for node in tree.body if isinstance(node, ast.Assign) for target in node.targets)
    made = [one.id for target in targets for one in getattr(target, "elts", [target]) if isinstance(one, ast.Name)]
    read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    results = [name for name in dict.fromkeys(made) if name not in read and name != "_"] or made[-1:]
    lines += [ReportLine(0, f"print({name})") for name in results]
    return [f"added `print({name})`, since the script prints nothing" for name in results]


def _skip_pauses(lines: list[ReportLine]) -> list[str]:
    """Nobody is at the keyboard in a trial."""
    edits = []
    for index, (number, text) in enumerate(lines):
        if pause := _PAUSE.fullmatch(text):
            lines[index] = ReportLine(number, pause["start"] + "None")
            edits.append(f"left out the pause at line {number}")
    return edits


def _give_arguments(lines: list[ReportLine], arguments: list[str]) -> list[str]:
    if not arguments or not any(re.search(r"argparse|\bargv\b", line.text) for line in lines):
        return []
    lines.insert(
        after_future_imports(line.text for line in lines), ReportLine(0, f"import sys; sys.argv[1:] = {arguments!r}")
    )
    return [f"gave it the arguments `{shlex.join(arguments)}`, as a shell line does"]


LOOP_SECONDS = 5
_START = f"from time import monotonic as _now; _stop = _now() + {LOOP_SECONDS}"
_END_CHILDREN = "import multiprocessing; [child.terminate() for child in multiprocessing.active_children()]"
_WAY_OUT = re.compile(r"\b(?:break|exit|raise|assert|return|yield)\b")


def _end_endless_loops(lines: list[ReportLine], tree: ast.Module) -> list[str]:
    """A reporter stops such a loop by hand, as they do to show a leak."""
    loops = list(_endless(tree.body, syntax.called(tree)))
    for loop in reversed(loops):
        number, text = lines[loop.lineno - 1]
        bounded = re.sub(r"while[^:]*:", "while _now() < _stop:", text, count=1)
        lines[loop.lineno - 1 : loop.lineno] = [
            ReportLine(0, text[: loop.col_offset] + _START),
            ReportLine(number, bounded),
        ]
    edits = [f"ended `while True` after {LOOP_SECONDS} s"] if loops else []
    if loops and any(re.search(r"\b(?:mp|multiprocessing)\.Process\(", line.text) for line in lines):
        lines.append(ReportLine(0, _END_CHILDREN))
        edits.append("ended the child processes after the loop")
    return edits


def _endless(body: list[ast.stmt], called: set[str]) -> Iterator[ast.While]:
    """A function that the script only hands to a thread or a process serves the main loop, and must outlast it."""
    for node in body:
        if isinstance(node, ast.While):
            if ast.unparse(node.test) in ("True", "1") and not _WAY_OUT.search(ast.unparse(node)):
                yield node
        elif isinstance(node, ast.If | ast.With) or (isinstance(node, ast.FunctionDef) and node.name in called):
            yield from _endless(node.body, called)
