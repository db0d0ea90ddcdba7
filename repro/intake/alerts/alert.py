"""Read an alert: a list of `name: +12.3%` rows among prose, a table, or the results of a benchmark tool."""

import re
from dataclasses import replace

from repro.errors import BadInput
from repro.files import read_text
from repro.intake.alerts import tags
from repro.intake.alerts.alert_list import SIDE, list_lines, read_list
from repro.intake.alerts.alert_table import read_table, read_tables
from repro.intake.alerts.tables import table
from repro.intake.alerts.tables.columns import Choices, join_files
from repro.intake.alerts.tables.table import Table, split_text
from repro.intake.alerts.tables.tools import read_tool_output
from repro.intake.text import plain
from repro.model.matrix import Better
from repro.model.triage import Alert, ChangeUnit

LARGEST_ALERT = 16 * 2**20
MOST_LINES = 4 * tags.MOST_ROWS


def load_alert(
    file: str,
    later: str | None = None,
    *,
    column: str | None = None,
    better: Better | None = None,
    before: str | None = None,
    after: str | None = None,
    unit: ChangeUnit | None = None,
) -> Alert:
    """With `later`, each of the two files holds the measurements of one side."""
    choices = Choices(column, before, after, better, unit)
    if later is not None:
        return _read_two(file, later, choices)
    if file.lower().endswith(table.SUFFIXES):
        return _with_rows(read_tables(_tables(file), file, choices), file)
    return parse_alert(read_text(file, LARGEST_ALERT), file, choices)


def parse_alert(text: str, origin: str, choices: Choices) -> Alert:
    _refuse_at_a_glance(text, origin)
    if tables := read_tool_output(text, origin):
        return _with_rows(read_tables(tables, origin, choices), origin)
    words = plain(text)
    # Where tabs or runs of spaces separate the cells, a row that has no colon is a table's.
    lines = list(list_lines(words, colonless=not re.search(r"\t[-+\u2212]\d|\w  +\w.*  [-+\u2212]\d", text)))
    listed = sum(line.row is not None for line in lines)
    tags.refuse_too_many(listed, origin)
    is_list = 2 * listed > len(lines) and not (choices.column or choices.before)
    alert = None if is_list else read_table(text, origin, listed, choices)
    try:
        alert = alert or read_list(lines, choices.better)
    except BadInput as error:
        raise BadInput(f"{origin}: {error.reason}", error.remedy) from error
    # A commit follows its version in an alert, and is the more exact of the two.
    sides = {side.lower() in ("base", "control"): value for side, value in SIDE.findall(words)}
    return _with_rows(alert, origin).model_copy(update={"base": sides.get(True), "affected": sides.get(False)})


def _read_two(earlier: str, later: str, choices: Choices) -> Alert:
    origin = f"{earlier} and {later}"
    if choices.before:
        raise BadInput("--before and --after cannot go with two files: the first file is the earlier one.")
    table = join_files(_tables(earlier), _tables(later), origin)
    return _with_rows(read_tables([table], origin, replace(choices, before="before", after="after")), origin)


def _tables(file: str) -> list[Table]:
    if file.lower().endswith(table.SUFFIXES):
        tables = table.read_workbook(file)
    else:
        text = read_text(file, LARGEST_ALERT)
        tables = read_tool_output(text, file) or split_text(text)
    if not tables:
        raise BadInput(f"{file}: no row could be read.", "It needs a header, and below it rows of tags and numbers.")
    return tables


def _with_rows(alert: Alert, origin: str) -> Alert:
    if not alert.rows:
        first = "".join(f" Line {skipped.line}: {skipped.reason}." for skipped in alert.unread[:1])
        raise BadInput(
            f"{origin}: no row could be read.{first}",
            "A row is like 'resnet50, SGD, cuda: +12.5%', or a line of a table with tags, 'before' and 'after'.",
        )
    return alert


def _refuse_at_a_glance(text: str, origin: str) -> None:
    """Counts that cost next to nothing, so that far too long a list is not read first."""
    if max(text.count("\n"), text.count("%")) > MOST_LINES:
        tags.refuse_too_many(MOST_LINES, origin)
    # Less a margin for headings that end in a digit.
    tags.refuse_too_many(len(re.findall(r"[\d%]\n", text)) - 1000, origin)
