"""Make a run's results and report from what its folder holds."""

import difflib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from repro.analysis.results import analyse
from repro.environments.projects.git import cached_diff
from repro.errors import BadInput
from repro.files import write_whole
from repro.model.plan import PlannedScenario
from repro.model.results import Results
from repro.model.run import Run
from repro.model.sides import INDEX, Index
from repro.report.junit import render_junit
from repro.report.page import render_page
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines
from repro.runs.folder import RunFolder
from repro.runs.seal import made_here

MOST_COMMITS = 3


def finish(folder: RunFolder) -> Results:
    if not made_here(folder.path):
        folder.check_links()
    run = folder.read()
    results = analyse(run)
    run = _with_diffs(folder, run, results)

    def link(path: str) -> str | None:
        return quote(path) if (folder.path / path).is_file() else None

    write_results(folder.path, run, results)
    write_whole(folder.path / "index.html", render_page(run, results, log_tail=folder.log_tail, link=link))
    return results


def result_lines(path: Path, results: Results) -> list[str]:
    """For the terminal. Results outlive their folder, and then say what they can without its trials."""
    folder, run = RunFolder(path), None
    with suppress(OSError, BadInput):
        run = replace(_with_diffs(folder, folder.read(), results), folder=str(path))
    return terminal_lines(results, run)


def write_results(path: Path, run: Run, results: Results) -> None:
    write_whole(path / "results.json", json.dumps(results.document(), indent=1, allow_nan=False) + "\n")
    write_whole(path / "summary.md", render_summary(run, results))
    write_whole(path / "junit.xml", render_junit(results))


def _with_diffs(folder: RunFolder, run: Run, results: Results) -> Run:
    """With the diff of each commit that a bisection names, from the files that this machine already has."""
    steps = [step for step in results.bisection.transitions if step.title] if results.bisection else []
    diffs = {}
    for step in [step for step in steps if not step.between][:MOST_COMMITS]:
        with suppress(OSError, ValueError, KeyError):  # A published run may lack the files.
            diffs[step.to] = folder.without_secrets(_diff(folder, run, run.plan.scenarios[0], step.before, step.to))
    return replace(run, diffs=diffs)


def _diff(folder: RunFolder, run: Run, scenario: PlannedScenario, *commits: str) -> str:
    assert scenario.bisection
    environments = {version.label: version.environment for version in scenario.bisection.versions}
    names = [environments[commit] for commit in commits]
    trees = [side.tree for name in names if (side := scenario.program.checkouts.get(name)) and side.tree]
    if len(trees) == len(commits):
        return "\n".join(_between_trees(folder.scripts(scenario.name), *trees))
    source = run.plan.environments[names[-1]].sources[scenario.bisection.package]
    return cached_diff(source.git, *commits) if made_here(folder.path) else ""


def _between_trees(scripts: Path, *trees: str) -> Iterator[str]:
    index = Index.model_validate_json((scripts / INDEX).read_bytes())
    sides = [index.files_of(tree) for tree in trees]
    for path in sorted(sides[0].keys() | sides[1].keys()):
        if sides[0].get(path) != sides[1].get(path):
            old, new = ((scripts / s[path][1]).read_text(errors="replace") if path in s else "" for s in sides)
            if "\0" in old + new:
                yield f"Binary file {path} differs"
            else:
                yield from difflib.unified_diff(old.splitlines(), new.splitlines(), path, path, n=2, lineterm="")
