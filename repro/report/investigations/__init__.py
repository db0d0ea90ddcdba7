"""How each kind of investigation shows its results."""

from repro.model.results import Results
from repro.model.run import Run
from repro.report.investigations.base import View
from repro.report.investigations.bisection import BisectionView
from repro.report.investigations.change import ChangeView
from repro.report.investigations.claims import ClaimsView
from repro.report.investigations.grid import GridView
from repro.report.investigations.upgrade import UpgradeView
from repro.report.investigations.verification import VerificationView

__all__ = ["VIEWS", "View", "view_of"]

VIEWS: tuple[type[View], ...] = (VerificationView, GridView, UpgradeView, BisectionView, ChangeView, ClaimsView)
"""The first that handles the results is used."""


def view_of(results: Results, run: Run | None = None) -> View:
    return next(kind(results, run) for kind in VIEWS if kind.handles(results))
