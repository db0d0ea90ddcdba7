"""Take one pasted block apart: its Python, its output, and its shell lines. Magics become plain Python."""

import ast
import re
import textwrap
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise

from repro.intake.bug_reports.text.blocks import PROMPT, WIDEST, Block, ReportLine
from repro.intake.bug_reports.text.shell import Shell, command_in, inline_python, read_command
from repro.intake.bug_reports.text.syntax import (
    CONTINUES,
    LONGEST_BLOCK,
    STATEMENT,
    defined,
    imports,
    is_python,
    margin,
    parse,
    without_text,
)

MOST_REPAIRS = 60
PYTHON = {"python", "python3", "py", "py3", "pycon", "ipython", "ipython3", "python-repl"}
_NEVER_PYTHON = {"output", "diff", "cpp", "c++", "c", "cuda", "json", "yaml", "yml", "toml", "cmake", "llvm", "mlir"}
_MORE = re.compile(r"\s*\.\.\.+:?(?: |$)")
_TRACEBACK = re.compile(
    r"\s*(?:Traceback \(most recent|\w+ +Traceback \(most recent|-{40,}$|File \"[^\"]+\", line \d|Fatal Python error)"
)
_LEADS_TO_OUTPUT = re.compile(
    r"\b(?:gives?|returns?|prints?|produce[sd]|yields?|outputs?|I get|results? in)\W*$|^\W*outputs?\b", re.I
)


@dataclass
class Snippet:
    block: Block
    code: list[ReportLine] = field(default_factory=list)
    """Empty if the block holds no Python. One of these may have grown to several lines."""
    output: list[ReportLine] = field(default_factory=list)
    shell: Shell = field(default_factory=Shell)
    edits: list[str] = field(default_factory=list)
    interactive: bool = False
    """It was typed at a prompt or in a notebook, where the value of an expression is shown."""
    typed: set[int] = field(default_factory=set)
    """The lines that follow a prompt."""
    broken: int | None = None
    """The line at which its Python does not compile."""

    @property
    def text(self) -> str:
        return "\n".join(line.text for line in self.code)

    @cached_property
    def tree(self) -> ast.Module | None:
        return None if self.broken else parse(self.text)

    @cached_property
    def modules(self) -> list[str]:
        """Those that it imports. Where it does not compile as a whole, each line is tried."""
        trees = [self.tree] if self.tree else (parse(line.text.strip()) for line in self.code if "import" in line.text)
        return list(dict.fromkeys(module for tree in trees if tree for module, _ in imports(tree)))

    @property
    def span(self) -> tuple[int, int]:
        return self.block.lines[0].number, self.block.lines[-1].number


def read_snippet(block: Block) -> Snippet:
    snippet = _taken_apart(block)
    snippet.output = [ReportLine(number, text[:WIDEST]) for number, text in snippet.output]
    return snippet


def _taken_apart(block: Block) -> Snippet:
    snippet = Snippet(block, interactive=block.language == "ipython")
    lines = block.lines
    if test := _added_test(lines):
        snippet = _taken_apart(replace(block, lines=test, language="python"))
        snippet.edits.insert(0, f"took the test that the diff at line {lines[0].number} adds")
        return snippet
    if block.language in _NEVER_PYTHON or sum(len(line.text) for line in lines) > LONGEST_BLOCK:
        snippet.output = list(lines)
        return snippet
    if (inline := inline_python(lines)) is not None:
        _without_shell(lines, snippet)
        snippet.edits = [f"took the Python out of the shell command at line {inline[0].number if inline else 0}"]
        inside = {line.number for line in inline}
        snippet.output, cells = [line for line in lines if line.number not in inside], [inline]
    else:
        cells = _cells(lines, snippet)
    for cell in cells:
        snippet.code += _with_magics(_without_shell(_dedented(_before_traceback(cell, snippet)), snippet), snippet)
    _repair(snippet)
    if not _is_program(snippet):
        shell_only = [edit for edit in snippet.edits if "shell line" in edit and snippet.shell.pins]
        return Snippet(block, output=list(lines), shell=snippet.shell, edits=shell_only)
    snippet.output.sort()
    if said := [line.number for line in snippet.output if line.text.strip()]:
        where = f"line {said[0]}" if len(said) == 1 else f"{len(said)} lines, from line {said[0]}"
        snippet.edits.append(f"left out pasted output ({where})")
    return snippet


def _added_test(lines: list[ReportLine]) -> list[ReportLine]:
    """The runs of lines that a diff adds, where they hold a test or an import. Any other diff is a fix."""
    runs = (list(run) for is_added, run in groupby(lines, lambda line: line.text[:1] == "+") if is_added)
    parts = [_dedented([ReportLine(number, text[1:]) for number, text in run]) for run in runs]
    tests = [part for part in parts if any(line.text.startswith("def test") for line in part)]
    imported = [part for part in parts if part not in tests and part[0].text.startswith(("import ", "from "))]
    return [line for part in (*imported, *tests) for line in part] if tests else []


def _is_program(snippet: Snippet) -> bool:
    if snippet.broken:
        return snippet.block.language in PYTHON or bool(
            re.search(r"(?m)^(?:import \w+|from \S+ import )", snippet.text)
        )
    if not snippet.block.language and not snippet.interactive and _LEADS_TO_OUTPUT.search(snippet.block.lead):
        # A printed formula or object is often valid Python.
        tree = parse(snippet.text)
        if (
            tree
            and all(isinstance(node, ast.Expr) for node in tree.body)
            and not re.search(r"print\(|_timeit\(|\b(?:torch|np|pd)\.[a-z]", snippet.text)
        ):
            return False
    is_assignment = snippet.block.language in PYTHON and re.search(r"(?m)^[\w.\[\], ]++[-+*/]?= ?\S", snippet.text)
    mostly_output = len(snippet.output) > 3 * len(snippet.code) and not re.search(r"\bimport ", snippet.text)
    if snippet.interactive or re.match(r"(?:_timeit|print|(?:torch|np)\.[a-z][\w.]*)\(", snippet.text.strip()):
        return bool(snippet.text.strip())
    return bool(is_assignment or is_python(snippet.text)) and not (
        mostly_output and snippet.block.language not in PYTHON
    )


def _cells(lines: list[ReportLine], snippet: Snippet) -> list[list[ReportLine]]:
    """What was typed at each prompt. Some people put `>>>` before output instead, and then there is one cell."""
    typed = [line.text[prompt.end() :] for line in lines if (prompt := PROMPT.match(line.text))]
    if not typed:
        return [lines]
    first = next(index for index, line in enumerate(lines) if PROMPT.match(line.text))
    code_above = any(STATEMENT.match(line.text) for line in lines[:first])
    if code_above and not any(STATEMENT.match(text) and not OUTPUT.match(text) for text in typed):
        snippet.output += [
            ReportLine(line.number, PROMPT.sub("", line.text)) for line in lines if PROMPT.match(line.text)
        ]
        return [[line for line in lines if not PROMPT.match(line.text)]]
    snippet.interactive = True
    snippet.edits.append("removed the prompts")
    cells = [lines[:first] if code_above else []]
    statement, typing = _Typing(), False
    for number, text in lines[0 if not code_above else first :]:
        if prompt := PROMPT.match(text):
            rest = text[prompt.end() :]
            snippet.typed.add(number)
            rest = "" if re.fullmatch(r"(?:exit|quit)(?:\(\))?\s*", rest) else rest
            continues = margin(rest) > 1 or re.match(r"[)\]}]|(?:else|elif|except|finally)\b", rest)
            cells += [] if continues else [[]]
            statement = statement if continues else _Typing()
            typing = True
            cells[-1].append(statement.take(ReportLine(number, rest)))
        elif typing and ((more := _MORE.match(text)) or statement.goes_on_with(text)):
            cells[-1].append(statement.take(ReportLine(number, text[more.end() :] if more else text)))
        else:
            typing = False
            snippet.output.append(ReportLine(number, re.sub(r"^\s*Out ?\[\d+\]: ?", "", text)))
            if not cells[-1] and (command := command_in(text)):
                read_command(number, command, snippet.shell)
    return cells


@dataclass
class _Typing:
    """What is still open in the statement that is being typed at a prompt."""

    brackets: int = 0
    has_body: bool = False

    def take(self, line: ReportLine) -> ReportLine:
        code = without_text(line.text)
        self.brackets += sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
        self.has_body |= code.rstrip().endswith(":")
        return line

    def goes_on_with(self, text: str) -> bool:
        return self.brackets > 0 or (self.has_body and margin(text) > 1 and not OUTPUT.match(text.strip()))


def _before_traceback(lines: list[ReportLine], snippet: Snippet) -> list[ReportLine]:
    end = next((index for index, line in enumerate(lines) if _TRACEBACK.match(line.text)), len(lines))
    if sum(line.text.count('"""') + line.text.count("'''") for line in lines[:end]) % 2:
        return lines
    snippet.output += lines[end:]
    return lines[:end]


def _dedented(lines: list[ReportLine]) -> list[ReportLine]:
    texts = textwrap.dedent("\n".join(line.text.rstrip() for line in lines)).split("\n")
    return [ReportLine(line.number, text) for line, text in zip(lines, texts, strict=False)]


def _without_shell(lines: list[ReportLine], snippet: Snippet) -> list[ReportLine]:
    kept: list[ReportLine] = []
    ran = False
    for number, text in lines:
        if ran and not re.match(r"import |from \S+ import ", text) and command_in(text) is None:
            snippet.output.append(ReportLine(number, text))
        elif (margin(text) == 0 or text.lstrip().startswith("!")) and (command := command_in(text)) is not None:
            read_command(number, command, snippet.shell)
            snippet.edits.append(f"left out the shell line `{command[:60]}` (line {number})")
            ran = bool(re.search(r"\bpython[\d.]* \S+\.py\b", command)) and not text.startswith("!")
            kept += [ReportLine(number, " " * margin(text) + "pass")] if margin(text) else []
        else:
            ran = False
            kept.append(ReportLine(number, text))
    return kept


def _with_magics(lines: list[ReportLine], snippet: Snippet) -> list[ReportLine]:
    # Several cells may be pasted in one block, each followed by its timing.
    starts = [index for index, line in enumerate(lines) if re.match(r"\s*%%|.*\bper loop|CPU times", line.text)]
    made: list[ReportLine] = []
    for start, end in pairwise([0, *starts, len(lines)]):
        cell = []
        for number, text in lines[start:end]:
            magic = line_magic(text)
            snippet.edits += [magic[1]] if magic else []
            cell.append(ReportLine(number, magic[0] if magic else text))
        if cell and (whole := cell_magic(cell[0].text, [line.text for line in cell[1:]])):
            snippet.edits.append(whole[1])
            cell = [ReportLine(cell[0].number, "\n".join(whole[0]))]
        made += cell
    return made


def _repair(snippet: Snippet) -> None:
    """Move pasted output out of the code, until the code compiles."""
    for _ in range(MOST_REPAIRS):
        index, compiles = first_stray(snippet.code, snippet.typed)
        if index is None:
            snippet.broken = None
            return
        number, text = snippet.code[index]
        snippet.broken = number
        if re.search("[“”‘’]", text):
            snippet.code[index] = ReportLine(number, re.sub("[‘’]", "'", re.sub("[“”]", '"', text)))
            snippet.edits.append("straightened typographic quotation marks")
        elif text.startswith("`") or text.endswith("`"):
            snippet.code[index] = ReportLine(number, text.strip("`"))
            snippet.edits.append("removed a stray backtick")
        elif margin(text) and not any(line.text.strip() for line in snippet.code[:index]):
            snippet.code[index] = ReportLine(number, text.lstrip())
        elif not compiles and (called := with_print_call(snippet.code[index:])):
            snippet.code[index:] = called
            snippet.edits.append("turned Python 2's print statements into calls")
        elif not compiles and looks_like_code(text):
            return
        else:
            end = end_of_output(snippet.code, index)
            snippet.output += snippet.code[index:end]
            del snippet.code[index:end]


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


def end_of_output(code: list[ReportLine], start: int) -> int:
    inside = (margin(line.text) > 0 or line.text.startswith((")", "]")) for line in code[start + 1 :])
    is_inside, run = next(groupby(inside), (False, iter(())))
    return start + 1 + (len(list(run)) if is_inside and not margin(code[start].text) else 0)


def _computes(value: ast.expr) -> bool:
    """`np.float32(3)` may be a printed value, and `np.float32(3) + 1` is not."""
    inner = value.func.value if isinstance(value, ast.Call) and isinstance(value.func, ast.Attribute) else value
    return isinstance(inner, ast.BinOp | ast.Compare | ast.Attribute | ast.Subscript) or (
        inner is not value and isinstance(inner, ast.Call)
    )


def first_stray(code: list[ReportLine], typed: set[int]) -> tuple[int | None, bool]:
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


LONGEST_STATEMENT = 60
_PRINT = re.compile(
    r"(?P<before>\s*(?:(?:for|if|else)\b.*: )?)print +(?P<values>[^\s(>=].*?)(?:(?<!\s)\s++#[^'\"]{0,200})?"
)


def with_print_call(code: list[ReportLine]) -> list[ReportLine] | None:
    """None unless the first line is a print statement. It may go on over the next lines."""
    if not (printed := _PRINT.fullmatch(code[0].text)):
        return None
    lines = [ReportLine(code[0].number, f"{printed['before']}print({printed['values']}"), *code[1:]]

    def closed_at(end: int) -> list[ReportLine]:
        return [*lines[:end], ReportLine(lines[end].number, f"{lines[end].text})")]

    ends = range(min(len(lines), LONGEST_STATEMENT))
    end = next((end for end in ends if parse("\n".join(line.text for line in closed_at(end)).lstrip())), 0)
    return [*closed_at(end), *lines[end + 1 :]]


TIMEIT = '''\
def _timeit(statement, names, setup="pass", number=0, repeat=5):
    """As IPython's %timeit."""
    import statistics, timeit
    timer = timeit.Timer(statement, setup, globals=names)
    number = number or max(1, timer.autorange()[0] // 2)
    times = [1e6 * total / number for total in timer.repeat(repeat, number)]
    print("%.4f us +- %.4f us per loop (mean +- std. dev. of %d runs, %d loops each)"
          % (statistics.mean(times), statistics.pstdev(times), repeat, number))
'''
_OPTIONS = r"(?P<options>(?:\s+-[nr] ?\d+|\s+-p ?\d+|\s+-[tcqo]\b)*)"
_LINE = re.compile(rf"(?P<indent>\s*)(?:\w+ ?= ?)?%(?P<name>[a-z]\w+){_OPTIONS}(?:\s+(?P<rest>.*))?")
_CELL = re.compile(rf"\s*%%(?P<name>\w+){_OPTIONS}(?:\s+(?P<rest>.*))?")
_RUN_PLAINLY = ("memit", "prun", "lprun", "mprun")
_STOPWATCH = "_started = time.perf_counter()", 'print("Wall time: %.6f s" % (time.perf_counter() - _started))'


def line_magic(text: str) -> tuple[str, str] | None:
    """The Python for a line such as `%timeit f()`, and the edit in words. None for any other line."""
    if not (magic := _LINE.fullmatch(text)):
        return None
    indent, name, rest = magic["indent"], magic["name"], (magic["rest"] or "").strip()
    if name == "timeit" and rest:
        return indent + _timed(rest, magic["options"]), "replaced `%timeit` with the timeit module"
    if name == "time" and rest:
        lines = (_STOPWATCH[0], rest, _STOPWATCH[1])
        return "\n".join(indent + line for line in lines), "replaced `%time` with time.perf_counter"
    if name in _RUN_PLAINLY and rest:
        return indent + rest, f"ran the statement of `%{name}` without it"
    if name == "env" and (setting := re.fullmatch(r"(\w+)[= ](.*)", rest)):
        return f"{indent}os.environ[{setting[1]!r}] = {setting[2]!r}", "replaced `%env` with os.environ"
    return (f"{indent}pass" if indent else ""), f"left out `%{name}`"


def cell_magic(first: str, body: list[str]) -> tuple[list[str], str] | None:
    """The same for a cell that starts with `%%`."""
    if not (magic := _CELL.fullmatch(first)):
        return None
    name = magic["name"]
    if name == "timeit":
        return [_timed("\n".join(body), magic["options"], magic["rest"])], "replaced `%%timeit` with the timeit module"
    if name == "time":
        return [_STOPWATCH[0], *body, _STOPWATCH[1]], "replaced `%%time` with time.perf_counter"
    if name in ("capture", "writefile", "file", *_RUN_PLAINLY):
        return body, f"ran the cell without `%%{name}`"
    return [], f"left out a `%%{name}` cell"


def _timed(statement: str, options: str, setup: str | None = None) -> str:
    stated = {"n": "number", "r": "repeat"}
    arguments = [repr(statement), "{**globals(), **locals()}", *([repr(setup)] if setup else [])]
    arguments += [
        f"{stated[flag]}={int(count)}" for flag, count in dict(re.findall(r"-([nr]) ?(\d+)", options)).items()
    ]
    return f"_timeit({', '.join(arguments)})"
