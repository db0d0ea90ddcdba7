"""What each kind of investigation adds to the page, the summary and the terminal."""

from collections.abc import Iterator
from typing import ClassVar, Protocol

from repro.model.results import Results
from repro.model.run import Run
from repro.report.answers import Overview, ScenarioAnswer


class View(Protocol):
    results: Results
    run: Run | None
    """Without it, the answer has only what the results hold."""
    template: ClassVar[str]
    """The first screen of the page. It is given this object as `view`."""

    def __init__(self, results: Results, run: Run | None = None) -> None:
        self.results, self.run = results, run

    @staticmethod
    def handles(results: Results) -> bool: ...

    def title(self, top: Overview) -> str: ...

    def evidence_heading(self, top: Overview, scenario_title: str) -> str:
        """The page's heading above one scenario's figures."""

    def summary(self) -> Iterator[str]:
        """Blocks of Markdown that open the summary."""

    def scenario_summary(self, top: Overview, answer: ScenarioAnswer) -> Iterator[str]:
        """Blocks of Markdown above one scenario's figures."""

    def terminal_lines(self) -> list[str]: ...
