"""Submissions and their jobs as lines of text, and as JSON."""

import html
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from repro.model.jobs import JobStatus, Submission
from repro.model.matrix import Verdict
from repro.report import figures, words
from repro.report.opening import SIGNS


class Shown:
    """A dataclass that a notebook shows as the command line prints it."""

    def document(self: Any) -> dict[str, object]:
        return asdict(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def show_duration(seconds: int) -> str:
    unit, size = next(pair for pair in (("h", 3600), ("m", 60), ("s", 1)) if seconds % pair[1] == 0)
    return f"{seconds // size}{unit}"


def columns(rows: Sequence[Sequence[object]]) -> str:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, map(str, row), widths)).rstrip() for row in rows)


def show_submission(submission: Submission) -> str:
    rows = [
        (job.name, job.hardware or "(default)", job.gpus, words.with_setting(", ".join(job.claims), job.across))
        for job in submission.jobs
    ]
    lines = [columns([("job", "hardware", "GPUs", "claims"), *rows])] if rows else []
    lines += [f"Not run: {obstacle.part}. {obstacle.reason} {obstacle.remedy}" for obstacle in submission.obstacles]
    options = submission.options
    lines.append(
        f"{figures.count(len(rows), 'job')}, at most {round(submission.gpu_hours, 2):g} GPU-hours: "
        f"each has up to {figures.count(options.attempts, 'attempt')} of "
        f"{show_duration(options.timeout)}. The deadline is {show_duration(options.deadline)}."
    )
    return "\n".join(lines)


def submission_document(submission: Submission) -> dict[str, object]:
    return {
        "jobs": [job.model_dump(mode="json") for job in submission.jobs],
        "not_run": [obstacle.model_dump(exclude_none=True) for obstacle in submission.obstacles],
        "gpu_hours": submission.gpu_hours,
        **submission.options.model_dump(include={"timeout", "attempts", "deadline"}),
    }


def show_verdicts(verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    for verdict, label in words.VERDICTS.items():
        if names := [name for name, found in verdicts.items() if found == verdict]:
            yield f"{SIGNS[verdict]} {len(names):,} {label.lower()}: {words.one_line(words.listed(names, limit=4))}"


def show_jobs(jobs: Sequence[JobStatus]) -> str:
    rows = [(job.job, job.state, job.attempts, job.trials, " ".join((job.reason or "").split())) for job in jobs]
    return columns([("job", "state", "attempts", "trials", ""), *rows])
