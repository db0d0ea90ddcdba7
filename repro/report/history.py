"""The index page of many runs: machines against verdicts, each claim over time, and every run."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from repro.analysis.history import Point, Series, in_order, series_of
from repro.model.history import History, Outcome
from repro.model.results import Comparison
from repro.report import figures, words
from repro.report.charts import Axis
from repro.report.html import render

LEFT, TOP, WIDTH, HEIGHT = 58, 12, 292, 104
MOST_MACHINES = 12
MOST_WHISKERS = 120
"""More intervals than this would cover one another."""
_MARKS = {
    "reproduced": "m0 -4l4 7h-8z",
    "not_reproduced": "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0 -6 0",
    "inconclusive": "m0 -4l4 4l-4 4l-4 -4z",
}


@dataclass(frozen=True)
class Timeline:
    """Lines and marks are SVG paths, which keeps thousands of runs to a few elements."""

    machine: str
    runs: int
    line: str
    whiskers: str
    marks: dict[str, str]
    """By verdict."""
    turns: str
    threshold: float
    ticks: list[tuple[float, str]]
    start: str
    end: str


def timelines(series: Series) -> list[Timeline]:
    """For the machines with the most runs. One run alone is no line: the table has it."""
    lines = {machine: points for machine, points in series.machines.items() if len(points) > 1}
    shown = sorted(sorted(lines, key=lambda machine: -len(lines[machine]))[:MOST_MACHINES])
    frame = _Frame(series, [point for machine in shown for point in lines[machine]]) if shown else None
    return [frame.draw(machine, lines[machine]) for machine in shown] if frame else []


class _Frame:
    def __init__(self, series: Series, points: list[Point]) -> None:
        self.claim = series.latest
        self.turned = {id(turn.after) for turn in series.turns}
        times = [point.entry.created for point in points]
        self.start, self.end = min(times), max(times)
        values = [self.claim.threshold, *(point.outcome.effect for point in points)]
        self.axis = Axis.around([*values, 1 if self.claim.scale == "ratio" else 0], log_beyond=20)

    def x(self, time: datetime) -> float:
        share = (time - self.start) / (self.end - self.start) if self.end > self.start else 0.5
        return round(LEFT + 8 + (WIDTH - 16) * share, 1)

    def y(self, value: float) -> float:
        return round(TOP + HEIGHT * self.axis.down(value) / 100, 1)

    def draw(self, machine: str, points: list[Point]) -> Timeline:
        line, marks = [], dict.fromkeys(_MARKS, "")
        for index, point in enumerate(points):
            if point.outcome.effect is not None:
                place = f"{self.x(point.entry.created)} {self.y(point.outcome.effect)}"
                joined = index > 0 and points[index - 1].outcome.effect is not None
                line.append(("L" if joined else "M") + place)
                marks[point.outcome.verdict] += f"M{place}{_MARKS[point.outcome.verdict]}"
        form = "%Y-%m-%d" if (self.end - self.start).days > 1 else "%Y-%m-%d %H:%M"
        return Timeline(
            machine=machine,
            runs=len(points),
            line="".join(line),
            whiskers="".join(map(self._whisker, points)) if len(points) <= MOST_WHISKERS else "",
            marks={verdict: path for verdict, path in marks.items() if path},
            turns="".join(f"M{self.x(p.entry.created)} {TOP - 6}v{HEIGHT + 6}" for p in points if id(p) in self.turned),
            threshold=self.y(self.claim.threshold),
            ticks=[
                (self.y(tick), figures.on_scale(tick, self.claim.scale, self.claim.metric))
                for tick in self.axis.ticks(4)
            ],
            start=self.start.strftime(form),
            end=self.end.strftime(form),
        )

    def _whisker(self, point: Point) -> str:
        if point.outcome.effect is None:
            return ""
        low, high = point.outcome.interval
        bottom, top = TOP + HEIGHT if low is None else self.y(low), TOP if high is None else self.y(high)
        return f"M{self.x(point.entry.created)} {bottom}V{top}"


MOST_TURNS = 10
"""Changes of verdict that are spelt out, at the top and under each claim. Charts mark them all."""
MOST_POINTS = 100_000
"""On one page. The claims that were run longest ago go without charts."""


@dataclass(frozen=True)
class HistoryTable:
    """One claim: a row for each machine, and a column for each `across` combination."""

    columns: list[Series]

    @property
    def claim(self) -> Outcome:
        return self.columns[-1].latest

    @property
    def rows(self) -> dict[str, list[list[Point]]]:
        """By machine, the points of each column."""
        machines = sorted({machine for series in self.columns for machine in series.machines})
        return {machine: [series.machines.get(machine, []) for series in self.columns] for machine in machines}

    @property
    def not_run(self) -> list[Point | None]:
        """For each column, its newest point if that was not run."""
        return [series.points[-1] if series.latest.verdict == "not_run" else None for series in self.columns]


def render_history(
    history: History, page_of: Callable[[str], str], notice: str | None = None, damaged: Sequence[str] = ()
) -> str:
    """`page_of` gives the address of a run's report, from its id."""
    entries, every = in_order(history.entries.values()), series_of(history)
    tables: dict[tuple[str, str], HistoryTable] = {}
    for series in every:
        tables.setdefault((series.latest.scenario, series.latest.claim), HistoryTable([])).columns.append(series)
    turns = sorted((turn for series in every for turn in series.turns), key=lambda turn: turn.after.entry.created)
    charts, room = {}, MOST_POINTS
    for series in sorted(every, key=lambda series: series.points[-1].entry.created, reverse=True):
        room -= len(series.points)
        charts[id(series)] = timelines(series) if room >= 0 else None
    return render(
        "history.html",
        entries=entries[::-1],
        known={entry.run for entry in entries},
        tables=sorted(tables.values(), key=lambda table: not table.rows),
        turns=turns[::-1],
        charts=lambda series: charts[id(series)],
        most_turns=MOST_TURNS,
        page_of=page_of,
        notice=notice,
        damaged=damaged,
        comparison=_comparison,
        effect=_effect,
        is_sure=_is_sure,
        tally=_tally,
        machines=lambda entry: sorted({outcome.machine for outcome in entry.outcomes if outcome.machine}),
    )


def history_lines(history: History) -> list[str]:
    """For a terminal: each claim's newest verdict on each machine."""
    lines = []
    for series in series_of(history):
        claim = series.latest
        name = f"{claim.scenario} / {claim.claim}" + (f" [{words.cell(claim.across)}]" if claim.across else "")
        changed = f": {figures.count(len(series.turns), 'change')} of verdict" if series.turns else ""
        lines.append(words.one_line(name + (" (stand-in)" if claim.stand_in else "") + changed))
        for machine, points in sorted(series.machines.items()):
            last = points[-1].outcome
            figure = f"{_effect(last)}, {figures.count(len(points), 'run')}"
            lines.append(f"  {words.one_line(machine)}: {words.VERDICTS[last.verdict]} ({figure})")
        if claim.verdict == "not_run":
            lines.append(f"  Not run in the newest run: {words.one_line(claim.reason or '')}")
    return [*lines, f"{figures.count(len(in_order(history.entries.values())), 'run')}."]


def history_document(history: History) -> dict[str, object]:
    def point(point: Point) -> dict[str, object]:
        return {
            "run": point.entry.run,
            **point.outcome.model_dump(include={"verdict", "machine", "effect", "interval"}),
        }

    claims = [
        series.latest.model_dump(include={"scenario", "claim", "across", "stand_in", "metric", "scale"})
        | {"points": [point(each) for each in series.points]}
        | {"changes": [{"from": point(turn.before), "to": point(turn.after)} for turn in series.turns]}
        for series in series_of(history)
    ]
    entries = in_order(history.entries.values())
    runs = [entry.model_dump(mode="json", include={"run", "created", "replay_of"}) for entry in entries]
    return {"format": 1, "runs": runs, "claims": claims}


def _comparison(outcome: Outcome) -> Comparison:
    """In the form that the figures of a run's own page are written from."""
    margin = abs(outcome.threshold - (outcome.scale == "ratio"))
    return Comparison(
        margin=margin, **outcome.model_dump(include={"verdict", "scale", "threshold", "effect", "interval"})
    )


def _is_sure(outcome: Outcome) -> bool:
    return figures.is_rate(outcome.metric) and outcome.effect == 1


def _effect(outcome: Outcome) -> str:
    return "every time" if _is_sure(outcome) else figures.effect(_comparison(outcome), outcome.metric)


def _tally(outcomes: Iterable[Outcome]) -> str:
    counts = Counter((outcome.verdict, outcome.stand_in) for outcome in outcomes)
    return ", ".join(
        f"{counts[verdict, stand_in]:,} {label.lower()}{' (stand-in)' * stand_in}"
        for stand_in in (False, True)
        for verdict, label in words.VERDICTS.items()
        if counts[verdict, stand_in]
    )
