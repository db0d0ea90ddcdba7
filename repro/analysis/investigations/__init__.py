"""The kinds of question that a scenario can ask.

To add one, write a module with an `Investigation`, list it here, and give it a view in `repro.report.investigations`.
"""

from repro.analysis.investigations.base import ClaimScope, Investigation
from repro.analysis.investigations.bisection.investigation import BisectionInvestigation
from repro.analysis.investigations.claims import ClaimsInvestigation
from repro.analysis.investigations.fix import FixInvestigation
from repro.analysis.investigations.grid.investigation import BoundsInvestigation, GridInvestigation
from repro.analysis.investigations.suite.bisection import SuiteBisectionInvestigation
from repro.analysis.investigations.suite.investigation import SuiteInvestigation
from repro.analysis.investigations.upgrade.investigation import UpgradeInvestigation
from repro.analysis.investigations.verification.investigation import VerificationInvestigation
from repro.model.plan import PlannedScenario

__all__ = ["INVESTIGATIONS", "ClaimScope", "Investigation", "investigation_of"]

INVESTIGATIONS: tuple[type[Investigation], ...] = (
    VerificationInvestigation,
    BoundsInvestigation,
    GridInvestigation,
    UpgradeInvestigation,
    SuiteBisectionInvestigation,
    BisectionInvestigation,
    SuiteInvestigation,
    FixInvestigation,
    ClaimsInvestigation,
)
"""The first that handles a scenario is used."""


def investigation_of(scenario: PlannedScenario) -> Investigation:
    return next(kind(scenario) for kind in INVESTIGATIONS if kind.handles(scenario))
