"""What single trials have to tell: failures with their logs, warnings, and files."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from repro.model.run import Trial
from repro.report import figures, words
from repro.report.grouping import ScenarioResults, Some, distinct, grouped

LogTail = Callable[[Trial], str | None]
LOG_LINES = 40
LOG_CHARACTERS = 4000
_STORED_AS: dict[tuple[str, str | None], str | None] = {
    ("time", "seconds"): None,
    ("memory", "bytes"): "peak_rss_bytes",
    ("output", "rate"): None,
    ("warnings", "rate"): None,
}
"""A symptom is worked out from the trials, and is no metric of theirs."""
MOST_METRICS = 4


@dataclass(frozen=True)
class Failed:
    """The trials of one cell that failed in the same way. The first stands for them."""

    first: Trial
    cell: str
    trials: int
    out_of: int
    log: str | None


@dataclass(frozen=True)
class TrialRow:
    trial: Trial
    cell: str
    values: list[str]


@dataclass(frozen=True)
class Trials:
    failures: Some[Failed]
    warnings: Some[tuple[str, int]]
    metrics: list[str]
    lines: Some[TrialRow]


def trials_of(scenario: ScenarioResults, log_tail: LogTail, *, most_failures: int, most_lines: int) -> Trials:
    varied = _varied(scenario.trials)

    def cell(trial: Trial) -> str:
        text = words.cell({name: value for name, value in trial.cell.items() if name in varied or not varied})
        return f"{text} ({trial.part})" if trial.part else text

    def failed(members: list[Trial]) -> Failed:
        first = members[0]
        return Failed(first, cell(first), len(members), len(scenario.trials_of(first.part, first.cell)), tail(first))

    def tail(trial: Trial) -> str | None:
        return log_end(log_tail(trial))

    ways = grouped(
        (trial for trial in scenario.trials if trial.failure),
        lambda trial: (cell(trial), trial.failure and (trial.failure.kind, trial.failure.type)),
    )
    failures = Some.of(list(ways.values()), most_failures)
    claimed = (_STORED_AS.get((claim.metric, claim.unit), claim.metric) for claim in scenario.claims)
    metrics = distinct([*filter(None, claimed), "wall_seconds"])[:MOST_METRICS]
    listed = Some.of(scenario.trials, most_lines, lambda trial: not (trial.artifacts or trial.failure))
    return Trials(
        Some([failed(members) for members in failures.shown], failures.left_out),
        Some.of(warnings(scenario.trials), 10),
        metrics,
        Some([TrialRow(t, cell(t), [_value(t, metric) for metric in metrics]) for t in listed.shown], listed.left_out),
    )


def warnings(trials: Sequence[Trial]) -> list[tuple[str, int]]:
    """Each warning with the number of trials that gave it; the commonest first."""
    return Counter(warning for trial in trials for warning in dict.fromkeys(trial.warnings)).most_common()


def log_end(log: str | None) -> str | None:
    """The last lines, as a terminal would have left them."""
    if log is None:
        return None
    lines = [line.rstrip("\r").rpartition("\r")[2] for line in words.without_colour(log).rstrip().split("\n")]
    whole, end = "\n".join(lines), "\n".join(lines[-LOG_LINES:])[-LOG_CHARACTERS:]
    return end if end == whole else f"…\n{end}"


def _varied(trials: Sequence[Trial]) -> set[str]:
    """The factors that are not the same in every trial."""
    first = trials[0].cell if trials else {}
    return {
        name
        for trial in trials
        for name in trial.cell.keys() | first.keys()
        if name not in first or name not in trial.cell or trial.cell[name] != first[name]
    }


def _value(trial: Trial, metric: str) -> str:
    value = trial.metrics.get(metric)
    return words.clip(value, 40) if isinstance(value, str) else figures.quantity(value, metric)
