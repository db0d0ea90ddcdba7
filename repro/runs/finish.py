"""Make a run's results and report from what its folder holds."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from repro.analysis.results import analyse
from repro.errors import BadInput
from repro.files import write_whole
from repro.model.results import Results
from repro.model.run import Run
from repro.report.junit import render_junit
from repro.report.page import render_page
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines
from repro.runs.commits import with_diffs
from repro.runs.folder import RunFolder
from repro.runs.seal import made_here


def finish(folder: RunFolder) -> Results:
    if not made_here(folder.path):
        folder.check_links()
    run = folder.read()
    results = analyse(run)
    run = with_diffs(folder, run, results)

    def link(path: str) -> str | None:
        return quote(path) if (folder.path / path).is_file() else None

    write_results(folder.path, run, results)
    write_whole(folder.path / "index.html", render_page(run, results, log_tail=folder.log_tail, link=link))
    return results


def result_lines(path: Path, results: Results) -> list[str]:
    """For the terminal. Results outlive their folder, and then say what they can without its trials."""
    folder, run = RunFolder(path), None
    with suppress(OSError, BadInput):
        run = replace(with_diffs(folder, folder.read(), results), folder=str(path))
    return terminal_lines(results, run)


def write_results(path: Path, run: Run, results: Results) -> None:
    write_whole(path / "results.json", json.dumps(results.document(), indent=1, allow_nan=False) + "\n")
    write_whole(path / "summary.md", render_summary(run, results))
    write_whole(path / "junit.xml", render_junit(results))
