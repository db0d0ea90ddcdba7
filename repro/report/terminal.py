"""The results as lines for a terminal."""

from repro.model.results import Results
from repro.model.run import Run
from repro.report.investigations import view_of


def terminal_lines(results: Results, run: Run | None = None) -> list[str]:
    return view_of(results, run).terminal_lines()
