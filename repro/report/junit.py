"""JUnit XML: one test for each claim and `across` combination, failing exactly where `--check` does."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from repro.model.grid import GridResult
from repro.model.results import ClaimResult, Results
from repro.report import grids, words

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def render_junit(results: Results) -> str:
    claims = results.all_claims
    scenarios: dict[str, list[ClaimResult]] = {}
    for claim in claims:
        scenarios.setdefault(claim.scenario, []).append(claim)
    root = Element("testsuites")
    for name, members in scenarios.items():
        suite = SubElement(root, "testsuite")
        grid = next((one for one in results.grids if one.scenario == name), None)
        suite.extend([_case(claim) for claim in members] if grid is None else _cases(grid))
        suite.attrib.update(_counts(suite), name=name, timestamp=results.created)
    root.attrib.update(_counts(root), name=f"repro {results.run}")
    del root.attrib["skipped"]  # The schema that Jenkins checks has it on a suite only.
    ElementTree.indent(root)
    text = _NOT_IN_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _outcome(claim: ClaimResult) -> str | None:
    """A wrong verdict is a failure, and no verdict an error. What is expected not to run is skipped, not passed."""
    if claim.verdict == "not_run":
        return "error" if claim.unexpected else "skipped"
    return "failure" if claim.unexpected else None


def _counts(element: Element) -> dict[str, str]:
    counts = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    return {key: str(len(element.findall(f".//{tag}"))) for key, tag in counts.items()}


def _cases(grid: GridResult) -> Iterator[Element]:
    """One for each cell, and one for each dependency's bounds."""
    ran = any(cell.state != "unavailable" for cell in grid.cells)
    for cell in grid.cells:
        yield (case := Element("testcase", classname=grid.scenario, name=grids.name(cell.across)))
        if cell.state == "unavailable":
            SubElement(case, "skipped" if ran else "error", message=grids.why(cell))
        elif cell.errors:
            account = "\n".join(f"{error.test or grid.scenario}: {error}" for error in cell.errors)
            SubElement(case, "failure", message=grids.why(cell), type=cell.state).text = account
    for bound in grid.bounds:
        yield (case := Element("testcase", classname=grid.scenario, name=bound.package + bound.declared))
        if bound.is_false or bound.is_open:
            outcome = SubElement(case, "failure" if bound.is_false else "error", message=grids.bound_sentence(bound))
            outcome.text = "\n".join(grids.bound_details(bound))


def _case(claim: ClaimResult) -> Element:
    case = Element("testcase", classname=claim.scenario, name=words.name(claim))
    headline = words.headline(claim)
    lines = (claim.title, headline, claim.stand_in_reason, words.why(claim), claim.advice, claim.remedy, *claim.notes)
    account = "\n".join(filter(None, lines))
    outcome = _outcome(claim)
    if outcome == "skipped":
        SubElement(case, outcome, message=headline)
    elif outcome:
        wanted = words.surprise(claim) or "Expected: a verdict."
        SubElement(case, outcome, message=f"{wanted} {headline}", type=claim.verdict).text = account
    SubElement(case, "system-out").text = account
    return case
