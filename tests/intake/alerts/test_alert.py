import csv
import io
import random
import re

import pytest

from repro.analysis.triage import triage
from repro.errors import BadInput
from repro.intake.alerts import tags
from repro.intake.alerts.alert import LARGEST_ALERT, load_alert
from tests.support.intake import ALERT, read_alert


def rows(text, **options):
    return [(sorted(row.tags), pytest.approx(row.change)) for row in read_alert(text, "alert", **options).rows]


def bulleted(bullet):
    return lambda text: re.sub(r"(?m)^- ", bullet, text)


RETYPED = {
    **{f"bullet {bullet!r}": bulleted(bullet) for bullet in ("• ", "* ", "+ ", "◦", "– ", "", "12. ", "3) ", "- [ ] ")},
    "quoted": bulleted("> - "),
    "word's bullets": bulleted("\uf0b7\t"),
    "decimal comma": lambda text: re.sub(r"\.(\d+%)", r",\1", text),
    "decimal comma in tags too": lambda text: text.replace(".", ","),
    "unicode minus": lambda text: text.replace(": -", ": \u2212"),
    "space before the unit": lambda text: text.replace("%", "\u00a0%"),
    "no plus": lambda text: text.replace("+", ""),
    "no colon": lambda text: text.replace(":", ""),
    "bold": lambda text: re.sub(r"(\S+%)", r"**\1**", text),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "one line": lambda text: "Affected Tests: " + text.replace("\n", " "),
    "among prose": lambda text: f"A signal, on 5/18:\n\n{text}\nNew tests:\n\n<20%: 291 | >=20%: 70\n\n- SGD, it seems",
}


@pytest.mark.parametrize("retype", RETYPED.values(), ids=RETYPED)
def test_how_an_alert_is_typed_changes_nothing(retype):
    assert rows(retype(ALERT)) == rows(ALERT)
    assert read_alert(retype(ALERT), "alert").unread == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_how_an_alert_is_saved_changes_nothing(encoding, tmp_path):
    path = tmp_path / "mon alerte é.txt"
    path.write_bytes(ALERT.replace("- ", "• ").replace("\n", "\r\n").encode(encoding))
    assert load_alert(str(path)) == read_alert(ALERT, "alert")


def test_names_become_tags():
    assert rows("- m, SGD, cuda, (pt2) foreach, momentum=0.9: +14.5%\n- m, Adam, cuda, default: -11%") == [
        (["SGD", "cuda", "foreach", "m", "momentum=0.9", "pt2"], 14.5),
        (["Adam", "cuda", "default", "m", "not pt2"], -11),
    ]
    assert rows("test_eval[vgg16-cpu-jit] +9.1%\ntest_train[dlrm-cuda-eager]: -8%") == [
        (["cpu", "jit", "test_eval", "vgg16"], 9.1),
        (["cuda", "dlrm", "eager", "test_train"], -8),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "- m, SGD, cuda: +nan%",
        "- m, SGD, cuda: +12.5",
        "- m, SGD, cuda:",
        "- m, SGD, cu",
        "m, SGD, cuda: +1.2.3%",
        "- m, SGD, cuda: +1,234%",
        "- m, SGD, cuda: +1e999%",
        "- : +12%",
        "- " + "tag, " * 70 + "x: +12%",
        "- " + "m" * 3000 + ": +12%",
    ],
    ids=lambda line: line[:30],
)
@pytest.mark.parametrize("place", [0, 100, 361])
def test_a_row_that_cannot_be_read_is_reported(line, place):
    lines = ALERT.splitlines()
    lines.insert(place, line)
    alert = read_alert("\n".join(lines), "alert")
    assert (len(alert.rows), [skipped.line for skipped in alert.unread]) == (361, [place + 1])


def test_a_row_quoted_in_a_comment_is_counted_once():
    alert = read_alert(f"{ALERT}\nThis one is the worst:\n\n{ALERT.splitlines()[4][2:]}\n", "alert")
    assert (len(alert.rows), [skipped.reason for skipped in alert.repeated]) == (361, ["it repeats line 5"])


def test_a_percentage_in_prose_is_no_row():
    alert = read_alert(f"{ALERT}\nOn average, the slowdown is: 15%\n", "alert")
    assert (len(alert.rows), len(alert.unread)) == (361, 1)


def test_the_two_builds_are_read():
    alert = read_alert(f"Base PyTorch commit: 174d01bc\n\nAffected PyTorch commit: 329bb2a3\n{ALERT}", "alert")
    assert (alert.base, alert.affected, alert.unread) == ("174d01bc", "329bb2a3", [])


def table(header, cells, separator=",", title=""):
    text = io.StringIO(title)
    text.seek(len(title))
    split = [line[2:].rstrip("%").split(": ") for line in ALERT.splitlines()]
    records = [cells(name, change) for name, change in split]
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows([header, *records] if header else records)
    return text.getvalue()


TABLES = {
    "one column of tags": table(["tags", "change"], lambda name, change: [name, change]),
    "tags with semicolons": table(["tags", "change"], lambda name, change: [name.replace(", ", ";"), change]),
    "change first": table(["Delta %", "name"], lambda name, change: [change, name]),
    "no header, ragged": table(None, lambda name, change: [*name.split(", "), change + "%"]),
    "semicolons and decimal commas": table(["a", "change"], lambda name, c: [name, c.replace(".", ",")], ";"),
    "tabs under a title": table(["a", "b"], lambda name, change: [name, change + "%"], "\t", "Nightly, 19 May\n\n"),
    "markdown": "| test | change |\n|---|--:|\n" + re.sub(r"(?m)^- (.*): (.*)$", r"| \1 | \2 |", ALERT),
    "named columns": table(
        ["model", "optimizer", "device", "options", "change"], lambda name, change: [*name.split(", ", 3), change]
    ),
    "before and after": table(["test", "before", "after"], lambda name, change: [name, 2, 2 + float(change) / 50]),
}


@pytest.mark.parametrize("text", TABLES.values(), ids=TABLES)
@pytest.mark.slow
def test_a_table_gives_the_same_rows_and_finding(text):
    assert rows(text) == rows(ALERT)
    assert [finding.tags for finding in triage(read_alert(text, "alert")).findings] == [["SGD", "momentum=0.9", "pt2"]]


def test_values_that_do_not_speak_for_themselves_carry_their_column():
    assert rows("model,batch,amp,src,dst,change\nvgg,32,true,cpu,cuda,12\nvit,64,no,cuda,cpu,-3") == [
        (["amp", "batch=32", "dst=cuda", "src=cpu", "vgg"], 12),
        (["batch=64", "dst=cpu", "not amp", "src=cuda", "vit"], -3),
    ]


def test_a_broken_record_is_reported_and_takes_no_other_with_it():
    alert = read_alert('model,opt,change\na,x,\nb,x,12.5\n"c,x,3\nd,x,n/a\ne,x,12,5\nf,x,-4\n', "alert")
    assert [row.change for row in alert.rows] == [12.5, -4]
    assert [skipped.line for skipped in alert.unread] == [2, 4, 5, 6]


def test_a_spreadsheets_habits_change_nothing():
    alert = read_alert("op,before,change\nSGD,1,(12.5)\nSGD,2,3.5%-\nsgd,3,1 204.5\nTotal,6,1188.5\n", "alert")
    assert [(row.tags, row.change) for row in alert.rows] == [(["SGD"], -12.5), (["SGD"], -3.5), (["SGD"], 1204.5)]
    assert [skipped.line for skipped in alert.unread] == [5]


def test_an_unclear_column_is_asked_for():
    text = "model,speedup,gain\na,1.2,20\nb,0.9,-10\n"
    with pytest.raises(BadInput, match="--column"):
        rows(text)
    with pytest.raises(BadInput, match="Did you mean 'gain'"):
        rows(text, column="gian")
    assert [change for _, change in rows(text, column="gain", better="higher")] == [-20, 10]


@pytest.mark.parametrize("text", ["", "Nothing to see here.", "model,change\n"])
def test_a_file_without_rows_is_refused(text):
    with pytest.raises(BadInput, match="no row"):
        rows(text)


@pytest.mark.parametrize("row", ["a, b: +1%\n", "a,b,1\n"])
def test_too_many_rows_are_refused(row, monkeypatch):
    monkeypatch.setattr(tags, "MOST_ROWS", 10)
    with pytest.raises(BadInput, match="limit of 10 rows"):
        rows(row * 11)


def test_too_large_a_file_is_refused(tmp_path):
    with (tmp_path / "alert").open("wb") as stream:
        stream.truncate(LARGEST_ALERT + 1)
    with pytest.raises(BadInput, match="limit of 16 MiB"):
        load_alert(str(tmp_path / "alert"))


@pytest.mark.parametrize("seed", range(30))
def test_a_damaged_row_is_read_or_reported(seed):
    rng = random.Random(seed)
    lines = ALERT.splitlines()[:60]
    for at in rng.sample(range(60), 8):
        cut = rng.randrange(4, len(lines[at]))
        lines[at] = (
            lines[at][:cut] + rng.choice(["", "%", ":", ",", '"', "(", "é"]) + lines[at][cut + rng.randrange(9) :]
        )
    alert = read_alert("\n".join(lines), "alert")
    assert sorted(one.line for one in [*alert.rows, *alert.unread]) == list(range(1, 61))
