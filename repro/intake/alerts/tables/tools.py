"""The output of benchmark tools as tables: asv, pytest-benchmark and torch.utils.benchmark."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.tables.cells import is_number
from repro.intake.alerts.tables.table import Table, TableRow
from repro.intake.text import plain, split_bullet

_ASV_HEADER = re.compile(
    r"(?im)^(?:\| ?change ?\| ?)?before\b.{0,200}\bafter\b.{0,200}\bratio(?:$| ?\| ?benchmark \(parameter\) ?\|?$)"
)
_ASV_VALUE = r"(\d[^\s|]*|n/a|failed)"
_ASV_ROW = re.compile(rf"([-+x!*]?) ?{_ASV_VALUE} {_ASV_VALUE} (~?[\d.]+|n/a) (\S.*)")
_PYTEST_HEADER = re.compile(r"Name \(time in (\w+)\) (.*)")
_PYTEST_ROW = re.compile(r"(\S+?(?:\[.*\])?)(?: \(([^()]*)\))? (\d.*)")
_COMPARE_TITLE = re.compile(r"\[-+ ?(.*?) ?-+\]")
_ARROW = re.compile(r"(.{1,500}?):? ([^\s:,]+(?: [^\s\d]+)?) ?(?:->|→|=>) ?(\S+(?: [^\s\d(]+)?)(?: \((.*)\))?\W*")


def read_tool_output(text: str, origin: str) -> list[Table]:
    """Empty unless a known tool wrote `text`."""
    unfenced = re.sub(r"(?m)^```\w*$", "", text)
    if re.match(r'\s*(?:\[\s*)?\{\s*"', unfenced):
        return [_from_json(unfenced, origin)]
    words = plain(text)
    rows = [(number, row) for number, row in enumerate(words.split("\n"), 1) if 0 < len(row) <= tags.LONGEST_ROW]
    if _ASV_HEADER.search(words) and (tables := _asv_text(rows)):
        return tables
    if "Name (time in " in words:
        return _pytest_text(rows)
    if any(_COMPARE_TITLE.fullmatch(row) for _, row in rows):
        return _compare_text(rows)
    return _arrows(rows)


def _asv_name(name: str) -> str:
    """`suite.Class.time_op` as a call, whose parts are its tags."""
    call, _, environment = name.removesuffix("]").rpartition(" [") if name.endswith("]") else (name, "", "")
    return ", ".join(filter(None, [*tags.fields_of(call if "(" in call else f"{call}()"), environment]))


def _asv_text(rows: list[tuple[int, str]]) -> list[Table]:
    lines = []
    for number, row in rows:
        if match := _ASV_ROW.fullmatch(" ".join(row.replace("|", " ").split())):
            mark, before, after, ratio, name = match.groups()
            fault = "asv marks it as not comparable" if mark == "x" else None
            lines.append(TableRow(number, [_asv_name(name), before, after, ratio], fault=fault))
        elif re.search(r"\b(?:time|peakmem|mem|track)_|\d±", row):
            lines.append(TableRow(number, [row], fault="it is not a whole row of asv's table"))
    is_asv = any(not line.fault for line in lines)
    return [Table(["benchmark", "before", "after", "ratio"], lines, remarks=["lower is better"])] if is_asv else []


def _pytest_text(rows: list[tuple[int, str]]) -> list[Table]:
    """Each group has a header and a unit of its own. The figures in brackets compare with the group's fastest."""
    lines, names, unit = [], list[str](), ""
    statistics = ["Median", "Mean", "Min", "Max"]
    for number, row in rows:
        if header := _PYTEST_HEADER.fullmatch(row):
            unit, names = header[1], re.sub(r"\(.*?\)", "", header[2]).split()
            statistics = [name for name in statistics if name in names]
        elif row.startswith("Legend:"):
            names = []
        elif names and (match := _PYTEST_ROW.fullmatch(row)):
            values = dict(zip(names, re.sub(r"\(.*?\)", "", match[3]).split(), strict=False))
            lines.append((number, match[1], match[2] or "", values, unit))
    found = [
        TableRow(number, [name, run, *(f"{values.get(statistic, '')} {unit}" for statistic in statistics)])
        for number, name, run, values, unit in lines
    ]
    return [Table(["test", "run", *statistics], found)] if found else []


def _compare_text(rows: list[tuple[int, str]]) -> list[Table]:
    """The sides are its columns, or the environments in brackets that begin its rows."""
    tables: list[Table] = []
    label, threads = None, ""
    for number, row in rows:
        cells = [cell.strip() for cell in row.split("|")]
        if title := _COMPARE_TITLE.fullmatch(row):
            label = title[1]
        elif label is not None:
            tables.append(Table(["label", "threads", "env", "name", *cells[1:]], [], label, cases=tuple(cells[1:])))
            label = None
        elif count := re.match(r"(\d+) threads: -", row):
            threads = count[1]
        elif tables and (unit := re.fullmatch(r"Times are in \w+ \((\w?s)\)\.", row)):
            tables[-1] = _with_unit(tables[-1], unit[1])
        elif tables and len(cells) > 1:
            env = re.fullmatch(r"\(([^(),]+)\) (.+)", cells[0])
            name = re.sub(r"(?<=\d), (?=\d)", "x", env[2] if env else cells[0])
            tables[-1].lines.append(
                TableRow(number, [tables[-1].title, threads, env[1] if env else "", name, *cells[1:]])
            )
    return [replace(table, title="") for table in tables if table.lines]


def _with_unit(table: Table, unit: str) -> Table:
    """A warning such as `(! 23%)` may follow a time."""
    lines = [
        replace(line, cells=[*line.cells[:4], *(cell and f"{cell.split()[0]} {unit}" for cell in line.cells[4:])])
        for line in table.lines
    ]
    return replace(table, lines=lines)


def _arrows(rows: list[tuple[int, str]]) -> list[Table]:
    """A list of rows such as `resnet50, SGD: 12 ms -> 15 ms (+25%)`."""
    lines, remarks = [], []
    for number, row in rows:
        if not re.search("->|→|=>", row):
            remarks.append(row)
        elif (match := _ARROW.fullmatch(split_bullet(row)[1])) and is_number(match[2]):
            lines.append(TableRow(number, [part or "" for part in match.groups()]))
        else:
            lines.append(TableRow(number, [row], fault="it is not like 'name: 12 ms -> 15 ms'"))
    is_list = 2 * sum(not line.fault for line in lines) > len(rows)
    return [Table(["name", "before", "after", "change"], lines, remarks=remarks)] if is_list else []


def _from_json(text: str, origin: str) -> Table:
    try:
        document = json.loads(text)
        if isinstance(document, list):
            header = list(dict.fromkeys(key for record in document for key in record))
            rows = [[_cell(record.get(key)) for key in header] for record in document]
        elif "result_columns" in document:
            header, rows = ["benchmark", "value (lower is better)"], list(_asv_results(document))
        else:
            statistics = ["median", "mean", "min", "max"]
            header = ["test", *(f"{name} (s)" for name in statistics)]
            rows = [
                [_test_name(one), *(_cell(one["stats"].get(name)) for name in statistics)]
                for one in document["benchmarks"]
            ]
    except json.JSONDecodeError as error:
        raise BadInput(f"{origin}:{error.lineno}: not valid JSON: {error.msg}.") from error
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        remedy = "JSON must be a result file of pytest-benchmark or asv, or a list with one object for each row."
        raise BadInput(f"{origin}: holds no benchmark results that repro knows.", remedy) from error
    return Table(header, [TableRow(number, row) for number, row in enumerate(rows, 1)])


def _test_name(benchmark: dict[str, Any]) -> str:
    """With its module and class, since two of those may have a test of one name."""
    return plain(str(benchmark.get("fullname") or benchmark["name"]))


def _asv_results(document: dict[str, Any]) -> Iterator[list[str]]:
    for name, stored in document["results"].items():
        result = dict(zip(document["result_columns"], stored, strict=False))
        cases = itertools.islice(itertools.product(*result.get("params") or []), tags.MOST_ROWS + 1)
        for case, value in zip(cases, result.get("result") or itertools.repeat(None), strict=False):
            # asv stores NaN for a case that it skipped, and null for one that failed.
            if value == value:
                yield [plain(_asv_name(f"{name}({', '.join(case)})")), "failed" if value is None else _cell(value)]


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:.12e}" if isinstance(value, float) else plain(str(value))
