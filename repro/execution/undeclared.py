"""Packages that a report's libraries import without declaring them. The reporter's machine had them anyway."""

from repro.analysis.investigations.verification.setup_faults import lacks
from repro.intake.bug_reports.script.needs import is_own_module
from repro.intake.bug_reports.vocabulary import package_name
from repro.model.run import Failure
from repro.model.supplies import Supply
from repro.model.verification import Understood


def undeclared_packages(report: Understood, failure: Failure | None) -> list[Supply]:
    """None where the missing module may itself be the bug: the report is of a failure, and does not say which."""
    may_be_the_bug = report.symptom in ("failure", None) and not report.fails_with
    need = None if may_be_the_bug else lacks(failure, report.fails_with)
    if not (need and need.kind == "module" and need.name.isidentifier()) or is_own_module(need.name):
        return []
    name = package_name(need.name)
    return [Supply(f"the package {name}", wheel=name)]
