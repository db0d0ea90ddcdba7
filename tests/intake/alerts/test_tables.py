"""One set of measurements, written as people and tools write it. Every form must give the same rows."""

import json
import re
from itertools import product

import openpyxl
import pytest

import repro
from repro.analysis.triage import triage
from repro.errors import BadInput
from repro.intake.alerts.alert import load_alert
from repro.report.triage import render_triage_summary
from tests.support.intake import FIXTURES, read_alert

MODELS = ["resnet50", "vgg16", "bert_base", "gpt2", "unet", "yolo", "dlrm", "t5"]
CASES = list(product(MODELS, ["SGD", "Adam"], ["eager", "pt2"]))
BEFORE = [610.37 + 57.13 * number for number in range(len(CASES))]
CHANGES = [
    15 + number / 3 if case[1:] == ("SGD", "pt2") else (7 + number / 9) * (-1) ** (number % 3)
    for number, case in enumerate(CASES)
]
ROWS = [(case, b, b * (1 + change / 100)) for case, b, change in zip(CASES, BEFORE, CHANGES, strict=True)]


def pct(b, a):
    return 100 * (a / b - 1)


def table(header, cells, separator=","):
    """`header` and `cells(before, after)` are separated by `|`."""
    lines = [f"model|optimizer|mode|{header}", *("|".join([*case, cells(b, a)]) for case, b, a in ROWS)]
    split = [line.split("|") for line in lines]
    if separator == "|":
        split.insert(1, ["---"] * len(split[0]))
        return "".join(f"| {' | '.join(row)} |\n" for row in split)
    if separator == " ":
        return "".join("  ".join(cell.rjust(12) for cell in row) + "\n" for row in split)
    return "".join(separator.join(f'"{c}"' if separator in c else c for c in row) + "\n" for row in split)


def listed(change):
    return "".join(f"{', '.join(case)}: {change(b, a)}\n" for case, b, a in ROWS)


def long(header, before, after):
    lines = [f"{','.join(case)},{cell}" for case, b, a in ROWS for cell in (after(a), before(b))]
    return "\n".join([f"model,optimizer,mode,{header}", *lines])


def both(b, a):
    return f"{b:.2f}|{a:.2f}"


def rates(b, a):
    return f"{1e6 / b:.2f}|{1e6 / a:.2f}"


def word(b, a, worse="slower", better="faster"):
    return worse if a > b else better


def by_mode(write):
    """A table for each mode, under a heading."""
    return "".join(
        f"### {mode}\n\n{write(mode, [(f'| {m} | {o} ', b, a) for (m, o, own), b, a in ROWS if own == mode])}\n\n"
        for mode in ("eager", "pt2")
    )


def swapped_in_the_second(mode, rows):
    if mode == "eager":
        return "|model|opt|before (ms)|after (ms)|\n|-|-|--|--|\n" + "\n".join(f"{n}|{both(b, a)}|" for n, b, a in rows)
    lines = [f"{name}|{a / 1e3:.5f}|{b / 1e3:.5f}|" for name, b, a in rows]
    return "|model|opt|after (s)|before (s)|\n|-|-|--|--|\n" + "\n".join(lines)


def compare(header, lines):
    return f"[------- step -------]\n      |  {header}\n1 threads: ------\n{''.join(lines)}\nTimes are in us (us).\n"


def asv(row):
    return "".join(
        row(f"{b:.1f}±3ms", f"{a / 1e3:.4f}±0s", f"{a / b:.2f}", f"b.time_step{case}") for case, b, a in ROWS
    )


REFERENCE = table("before|after", both)
FORMS = {
    "a header of two lines": table("x|y", lambda b, a: f"{b:.2f}|{a / 1e3:.5f}").replace(
        "x,y", '"old\n(ms)","new\n(s)"'
    ),
    "a header with groups": ",,,Throughput,\n" + table("before|after", rates),
    "a rate without a slash": table("before_examples_s|after_examples_s", rates),
    "time saved": table("time saved", lambda b, a: f"{-pct(b, a):.1f}%"),
    "a drop in throughput": table("throughput drop %", lambda b, a: f"{pct(b, a):.1f}"),
    "a direction column": table("change|direction", lambda b, a: f"{abs(pct(b, a)):.1f}%|{word(b, a, 'up', 'down')}"),
    "marks beside labels": table("before|after", both).replace("SGD,pt2", "SGD,pt2 🔴"),
    "a p-value": table("before|after|p", lambda b, a: f"{both(b, a)}|{word(b, a, '0.001', '0.5')}"),
    "a list of more and less": listed(lambda b, a: f"{abs(pct(b, a)):.1f}% {word(b, a, 'more', 'less')} memory"),
    "a list with times": listed(lambda b, a: f"{a:.0f} ms ({pct(b, a):+.1f}%)"),
    "a list without colons": listed(lambda b, a: f"{abs(pct(b, a)):.1f}% {word(b, a)}").replace(":", ""),
    "a difference": table("before_ms|after_ms|delta_ms", lambda b, a: f"{both(b, a)}|{a - b:.2f}"),
    "a difference, reversed": table("before_ms|after_ms|diff_ms", lambda b, a: f"{both(b, a)}|{b - a:.2f}"),
    "a difference and a before": table("before (s)|delta (ms)", lambda b, a: f"{b / 1e3:.4f}|{a - b:.2f}"),
    "a per cent, reversed": table("old|new|change", lambda b, a: f"{both(b, a)}|{-pct(b, a):+.1f}%"),
    "a fraction": table("old|new|change", lambda b, a: f"{both(b, a)}|{a / b - 1:.3f}"),
    "a ratio": table("new|old|new/old", lambda b, a: f"{both(a, b)}|{a / b:.2f}"),
    "a speedup": table("main|PR|speedup", lambda b, a: f"{both(b, a)}|{b / a:.2f}x", "|"),
    "a speedup alone": table("speedup", lambda b, a: f"{b / a:.4f}"),
    "a slowdown alone": table("slowdown", lambda b, a: f"{a / b:.4f}x"),
    "an improvement alone": table("improvement (%)", lambda b, a: f"{-pct(b, a):.2f}"),
    "thousands": table("before|after", lambda b, a: f"{b:,.0f}|{a:,.0f}"),
    "thousands and decimals": table("before|after", lambda b, a: f"{b:,.2f}|{a:,.2f}"),
    "german thousands": table("before|after", lambda b, a: f"{b:,.0f}|{a:,.0f}".replace(",", "."), ";"),
    "three decimals": table("before|after", lambda b, a: f"{b / 1e3:.3f}|{a / 1e3:.3f}".replace(".", ","), ";"),
    "a verdict": table("before|after|status", lambda b, a: f"{both(b, a)}|{word(b, a, 'regression', 'improvement')}"),
    "a verdict of any name": table("before|after|x", lambda b, a: f"{both(b, a)}|{word(b, a, '🔴', '')}"),
    "a verdict as a switch": table("before|after|regressed?", lambda b, a: f"{both(b, a)}|{word(b, a, 'yes', 'no')}"),
    "a verdict for the sign": table("change|result", lambda b, a: f"{abs(pct(b, a)):.2f}%|{word(b, a)}"),
    "a verdict for the direction": table(
        "before|after|status", lambda b, a: f"1000|{1000 - 10 * pct(b, a):.1f}|{word(b, a)}"
    ),
    "two units": table("before (ms)|after (s)", lambda b, a: f"{b:.2f}|{a / 1e3:.5f}"),
    "units in cells": table("before|after", lambda b, a: f"{b:.0f} ms|{a:.0f}±3ms"),
    "a unit for each cell": table("before|after", lambda b, a: f"{b * 1e3:,.0f} µs|{a / 1e3:.4f} s ± 2 ms", "|"),
    "units in a second row": table("before|after", lambda b, a: f"{b:.2f}|{a / 1e3:.5f}").replace(
        "\n", "\n,,,ms,s\n", 1
    ),
    "memory": table("base peak (MiB)|new peak (GiB)", lambda b, a: f"{b:.2f}|{a / 1024:.5f}"),
    "throughput": table("before (samples/s)|after (samples/s)", rates),
    "throughput in thousands": table("old tokens/s|new tokens/s", lambda b, a: f"{1e3 / b:.5f}k|{1e3 / a:.5f}k"),
    "thousands on one side": table("old wps|new wps", lambda b, a: f"{1e6 / b:.2f}|{1e3 / a:.5f}k"),
    "throughput by name": table("old_throughput|new_throughput", rates),
    "throughput in cells": table("before|after", lambda b, a: f"{1e6 / b:.1f} it/s|{1e3 / a:.4f}k it/s", "|"),
    "throughput in the title": "Training, in tokens/sec\n\n" + table("before|after", rates, "|"),
    "throughput and its change": table("old img/s|new img/s|Δ%", lambda b, a: f"{rates(b, a)}|{pct(a, b):+.1f}"),
    "a unit column": table(
        "unit|before|after", lambda b, a: f"ms|{both(b, a)}" if b < 1500 else f"tok/s|{rates(b, a)}"
    ),
    "spreads": table("old_mean|old_std|new_mean|new_std", lambda b, a: f"{b:.2f}|{a % 7:.2f}|{a:.2f}|{b % 5:.2f}"),
    "statistics": table("min_old|min_new|median_old|median_new", lambda b, a: f"{both(a, b)}|{both(b, a)}"),
    "versions": table("torch 2.10.0|torch 2.9.1", lambda b, a: both(a, b), "|"),
    "bare versions": table("2.5|2.6", both),
    "marks": table("change", lambda b, a: f"{pct(b, a):+.1f}%{' 🔴' if pct(b, a) > 14 else ''}", "|"),
    "marks for the direction": table("change", lambda b, a: f"{word(b, a, '🔴', '🟢')} {-pct(b, a):+.1f}%", "|"),
    "arrows": table("change", lambda b, a: f"{word(b, a, '▲', '▼')} {abs(pct(b, a)):.1f}%", "|"),
    "words": table("change", lambda b, a: f"**{abs(pct(b, a)):.1f}% {word(b, a)}**", "|"),
    "pyperf": table("ref|patch", lambda b, a: f"{b:.0f} ms|{a:.0f} ms: {max(a / b, b / a):.2f}x {word(b, a)}", "|"),
    "lined up": table("before (ms)|after (ms)", both, " "),
    "lined up, with a change": table("before|after|change", lambda b, a: f"{both(b, a)}|{pct(b, a):+.1f}%", " "),
    "single spaces": table("before|after", lambda b, a: f"{b:.1f} ms|{a:.1f} ms").replace(",", " "),
    "a box": table("before|after", both, "|").replace("|", "│").replace("-", "─"),
    "a row for each side": long("side,time_ms", lambda b: f"before,{b:.2f}", lambda a: f"after,{a:.2f}"),
    "a row for each version": long("torch,it/s", lambda b: f"2.9,{1e6 / b:.2f}", lambda a: f"2.10,{1e6 / a:.2f}"),
    "a table for each mode": by_mode(swapped_in_the_second),
    "merged labels": re.sub(r"(?m)^\w+(?=,Adam|,SGD,pt2)", "", REFERENCE),
    "a list in words": listed(lambda b, a: f"{abs(pct(b, a)):.1f}% {word(b, a)}"),
    "a list in words, first": listed(lambda b, a: f"{word(b, a)} by {abs(pct(b, a)):.1f}%"),
    "a list of factors": listed(lambda b, a: f"{max(a / b, b / a):.3f}x {word(b, a)}"),
    "a list with marks": listed(lambda b, a: f"{-pct(b, a):+.1f}%{word(b, a, '🔴', '')}"),
    "a list under a title": "Throughput, 2.5 against 2.6\n" + listed(lambda b, a: f"{-pct(b, a):+.1f}%"),
    "a list with arrows": listed(lambda b, a: f"{b:.1f} ms -> {a / 1e3:.4f} s ({pct(b, a):+.1f}%)"),
    "asv": "| Change | Before [fcf8c079] <v1> | After [d7d5a7a8] | Ratio | Benchmark (Parameter) |\n|--|--|--|--|--|\n"
    + asv(lambda *cells: f"| + | {' | '.join(cells)} |\n"),
    "asv before 0.6": "   before   after   ratio\n  [fcf8c079]  [d7d5a7a8]\n"
    + asv(lambda *cells: f"+  {'   '.join(cells)}\n"),
    "Compare": compare(
        "old  |  new", (f"   {' '.join(case)}  |  {b:.1f}  |  {a:.1f} (! 12%)\n" for case, b, a in ROWS)
    ),
    "Compare with environments": compare(
        "time",
        (
            f"  ({env})  {' '.join(case)}  |  {t:.1f}\n"
            for case, *ts in ROWS
            for env, t in zip(("main", "pr"), ts, strict=True)
        ),
    ),
    "JSON records": json.dumps([{"name": ", ".join(case), "before": b, "after": a} for case, b, a in ROWS]),
}


def assert_same(alert):
    assert alert.unread == []
    found = {
        tuple(next(tag for tag in case if tag in row.tags) for case in (MODELS, ("SGD", "Adam"), ("eager", "pt2"))): row
        for row in alert.rows
    }
    assert len(alert.rows) == len(CASES)
    assert [found[case].change for case in CASES] == pytest.approx(CHANGES, abs=0.2)
    everywhere = set.intersection(*(set(row.tags) for row in alert.rows))
    assert {tag for row in alert.rows for tag in row.tags} - everywhere - {"ms", "tok/s"} == {
        tag for case in CASES for tag in case
    }


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_rows(text):
    assert_same(read_alert(text, "table"))


UNCLEAR = {
    "throughput in the prose": (
        "Throughput fell.\n\n" + table("before|after", both, "|"),
        "--better",
        {"better": "lower"},
    ),
    "a gain or a loss": (
        table("x|y|change", lambda b, a: f"{both(b, a)}|{-pct(b, a):.1f}%"),
        "--before",
        {"before": "x", "after": "y"},
    ),
    "unnamed sides": (table("A|B", both), "--before", {"before": "A", "after": "B"}),
    "no header": (REFERENCE.split("\n", 1)[1], "--before", {"before": "column 4", "after": "column 5"}),
    "unnamed rows": (
        long("build,ms", lambda b: f"x,{b:.2f}", lambda a: f"y,{a:.2f}"),
        "--before",
        {"before": "x", "after": "y"},
    ),
    "a ratio": (table("ratio", lambda b, a: f"{b / a:.4f}"), "--better", {"better": "higher"}),
    "a share of the baseline": (
        table("% of baseline", lambda b, a: f"{100 * a / b:.2f}"),
        "--better",
        {"better": "lower"},
    ),
    "a list of ratios": (listed(lambda b, a: f"{a / b:.4f}x"), "--better", {"better": "lower"}),
    "changes near 1": (table("change", lambda b, a: f"{a / b:.4f}"), "--unit", {"unit": "ratio", "better": "lower"}),
    "a difference or a per cent": (
        table("before|delta", lambda b, a: f"{b:.2f}|{a - b:.2f}"),
        "--unit",
        {"unit": "difference"},
    ),
    "two measurements": (
        table("old time|new time|old memory|new memory", lambda b, a: f"{both(b, a)}|{both(a, b)}"),
        "--before",
        {"before": "old time", "after": "new time"},
    ),
    "columns that disagree": (
        table("before|after|change", lambda b, a: f"{b:.2f}|{2 * b:.2f}|{pct(b, a):.2f}%"),
        "--column 'change'",
        {"column": "change"},
    ),
    "verdicts against the unit": (
        table("before_ms|after_ms|status", lambda b, a: f"{both(b, a)}|{word(a, b)}"),
        "--better",
        {"better": "lower"},
    ),
    "a change beside throughput": (
        table("img/s|change", lambda b, a: f"{1e6 / a:.1f}|{-pct(b, a):.2f}%"),
        "--better",
        {"better": "higher"},
    ),
}


@pytest.mark.parametrize(("text", "flag", "choices"), UNCLEAR.values(), ids=UNCLEAR)
def test_two_readings_stop_with_the_flag_that_settles_it(text, flag, choices):
    with pytest.raises(BadInput, match=flag):
        read_alert(text, "table")
    assert_same(read_alert(text, "table", **choices))


def test_sides_a_thousand_apart_are_taken_for_two_units():
    with pytest.raises(BadInput, match="units may differ"):
        read_alert(table("before|after", lambda b, a: both(b, a / 1e3)), "table")


def test_a_label_that_only_repeats_the_change_is_pointed_out():
    text = table("before|after|big", lambda b, a: f"{both(b, a)}|{pct(b, a) > 14}")
    assert "column 6" in read_alert(text, "table").notes[0]


def test_the_python_function_returns_what_it_writes(tmp_path):
    (tmp_path / "a.csv").write_text(REFERENCE + REFERENCE.split("\n", 1)[1].replace(",SGD", "_v2,SGD"))
    result = repro.triage(tmp_path / "a.csv", out=tmp_path / "out")
    assert (result.rows, result.readings[0].evidence) == (64, "assumed")
    assert result.written.page == str(tmp_path / "out/index.html")
    assert str(result) == (tmp_path / "out/summary.md").read_text().rstrip()
    with pytest.raises(BadInput, match="Did you mean 'higher'"):
        repro.triage(tmp_path / "a.csv", better="high")


def test_fractions_get_a_note_and_a_flag():
    text = table("change", lambda b, a: f"{a / b - 1:.4f}")
    assert "--unit fraction" in read_alert(text, "table").notes[0]
    assert_same(read_alert(text, "table", unit="fraction"))


def test_a_row_whose_columns_disagree_is_not_read():
    text = FORMS["a per cent, reversed"].replace("610.37", "61.037")
    alert = read_alert(text, "table")
    assert [(line.line, "does not agree" in line.reason) for line in alert.unread] == [(2, True)]


def test_settings_stay_tags_whatever_their_names():
    text = table("max_new_tokens|mlp_ratio|head_dim|before|after", lambda b, a: f"{int(b) % 2 + 8}|4.0|64|{both(b, a)}")
    assert {"max_new_tokens=8", "mlp_ratio=4.0", "head_dim=64"} < set(read_alert(text, "table").rows[0].tags)


def test_with_unread_rows_the_rest_is_never_noise():
    text = table("change", lambda b, a: "OOM" if pct(b, a) > 14 else f"{pct(b, a):.1f}%")
    result = triage(read_alert(text, "table"))
    assert (len(result.unread), result.rest.looks) == (8, "incomplete")
    assert "noise" not in render_triage_summary(result)
    whole = re.sub(r".*OOM\n", "", text) + "Geomean,,,1.5%\n"
    assert triage(read_alert(whole, "table")).rest.looks == "noise"


def test_the_summary_says_what_was_understood():
    summary = render_triage_summary(triage(read_alert(FORMS["a difference, reversed"], "table")))
    for words in ("Before: `before_ms` in ms", "`diff_ms` as before - after", "Lower is better, by the unit"):
        assert words in summary
    assert "pass --better higher" in render_triage_summary(triage(read_alert(REFERENCE, "table")))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Nightly results"])
    for mode in ("eager", "pt2"):
        sheet = book.create_sheet(mode)
        sheet.append([None, "model", "optimizer", "change"])
        for (model, optimizer, own), b, a in ROWS:
            if own == mode:
                sheet.append([None, model, optimizer, a / b - 1])
                sheet.cell(sheet.max_row, 4).number_format = "0.0%"
    book.save(tmp_path / "a.xlsx")
    assert_same(load_alert(str(tmp_path / "a.xlsx")))
    (tmp_path / "a.xlsx").write_text(REFERENCE)
    with pytest.raises(BadInput, match=r"not an \.xlsx workbook"):
        load_alert(str(tmp_path / "a.xlsx"))


def pytest_benchmark_json(times):
    tests = [
        {"name": f"test_step[{'-'.join(case)}]", "stats": {"median": time / 1e3, "min": 1}} for case, time in times
    ]
    return json.dumps({"benchmarks": tests})


def asv_json(times):
    parameters = [list(map(repr, values)) for values in (MODELS, ["SGD", "Adam"], ["eager", "pt2"])]
    results = {"bench.time_step": [[time / 1e3 for _, time in times], parameters]}
    return json.dumps({"result_columns": ["result", "params", "version"], "results": results})


def plain_csv(times):
    return "model,optimizer,mode,samples/s\n" + "".join(f"{','.join(case)},{1e6 / time:.2f}\n" for case, time in times)


def compare_text(times):
    times = dict(times)
    rows = [f"  {m} {o}  |  {times[m, o, 'eager']:.1f}  |  {times[m, o, 'pt2']:.1f}\n" for m, o, _ in CASES[::2]]
    return compare("eager  |  pt2", rows)


@pytest.mark.parametrize("write", [pytest_benchmark_json, asv_json, plain_csv, compare_text])
def test_two_files_are_a_side_each(write, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    old.write_text(write([(case, b) for case, b, _ in ROWS]))
    new.write_text(write([(case, a) for case, _, a in ROWS]))
    assert_same(load_alert(str(old), str(new)))
    with pytest.raises(BadInput, match=r"two files|--before"):
        load_alert(str(old))


def test_a_benchmark_that_one_side_lacks_is_reported(tmp_path):
    (tmp_path / "old").write_text(plain_csv([(case, b) for case, b, _ in ROWS]))
    (tmp_path / "new").write_text(plain_csv([(case, a) for case, _, a in ROWS[1:]]))
    alert = load_alert(str(tmp_path / "old"), str(tmp_path / "new"))
    assert [line.reason for line in alert.unread] == ["it has no row for 'after'"]


def test_what_pytest_benchmark_prints_is_paired_by_run():
    alert = load_alert(str(FIXTURES / "pytest_benchmark_compare.txt"))
    changes = {row.name: row.change for row in alert.rows}
    assert (len(changes), alert.unread) == (4, [])
    assert changes["test_sum[40000-pt2]"] == pytest.approx(pct(923.657, 1715.95))
