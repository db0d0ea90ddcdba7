"""What `verify` understood of a report, each thing with the place that it came from."""

from collections.abc import Iterator
from typing import NamedTuple

from repro.analysis import wording
from repro.model.matrix import FailsWith
from repro.model.verification import AGENT_SCRIPT, Understood
from repro.report.words import clip, listed, one_line

_BUILDS = {
    "pypi": "PyPI's wheel",
    "conda": "conda-forge's",
    "cpu": "PyTorch's CPU wheel",
    "cuda": "PyTorch's wheel for CUDA {cuda}",
    "other": "one that is on neither PyPI nor conda-forge",
}
_FAILURES = {"signal": "a crash", "timeout": "a hang", "out_of_memory": "out of memory"}


class UnderstoodFact(NamedTuple):
    label: str
    value: str
    place: str = ""
    quote: str = ""


def rows(report: Understood) -> Iterator[UnderstoodFact]:
    good = report.good and (f"the last before {report.good[1:]}" if report.good.startswith("<") else report.good)
    values = {
        "package": ("Package", report.package),
        "good": ("Good", f"{good} (assumed)" if report.good_assumed else good or "none to compare with"),
        "bad": ("Bad", report.bad or "no release is named"),
        "symptom": ("Symptom", report.symptom or "not stated, so any counts"),
        "fails_with": ("Failure", report.fails_with and _failure(report.fails_with, report.intermittent)),
        "warns_with": ("Warning", report.warns_with and report.warns_with.removeprefix("(?s)").partition(".*")[0]),
        "python": ("Python", report.python),
        "build": ("Build", report.build and _BUILDS[report.build].format(cuda=report.cuda)),
        "platform": ("System", report.platform),
    }
    for name, (label, value) in values.items():
        origin = report.origins.get(name)
        place = "" if origin is None else origin.flag or (f"line {origin.line}" if origin.line else "")
        if value:
            yield UnderstoodFact(label, value, place, origin.text if origin else "")
    parts = _lines(report.script_lines)
    length = report.script.count("\n")
    flag = AGENT_SCRIPT if report.script_by == "agent" else "--script"
    yield UnderstoodFact("Script", f"{length} line{'' if length == 1 else 's'}", f"lines {parts}" if parts else flag)


def _lines(spans: list[tuple[int, int]]) -> str:
    return listed((f"{first}-{last}" if last > first else str(first) for first, last in spans), limit=6)


def remarks(report: Understood) -> Iterator[tuple[str, str]]:
    if report.packages:
        yield "With", listed((name + versions for name, versions in report.packages.items()), limit=30)
    if report.left_out:
        yield "Left out", f"{listed(report.left_out, limit=30)}, which the script does not need"
    yield from (("Edit", edit) for edit in report.edits)
    for other in report.other_scripts:
        yield "Or else", f"lines {_lines(other.script_lines)} alone, if the script above shows nothing"
    yield from (("Needs", wording.sentence(need.because)) for need in report.needs[:10])
    yield from (("Note", note) for note in report.notes)


def _failure(shown: FailsWith, intermittent: bool) -> str:
    named = _FAILURES.get(shown.kind or "") or shown.type or "an exception"
    return f"{named}, now and then" if intermittent else named


def understood_lines(report: Understood) -> list[str]:
    lines = ["Understood:"]
    for row in rows(report):
        source = f"{row.place}: {clip(one_line(row.quote), 76)}" if row.quote else row.place
        lines.append(f"  {row.label:<9}{one_line(row.value):<22} {source}".rstrip())
    return lines + [f"  {label:<9}{clip(one_line(said), 600)}" for label, said in remarks(report)]
