"""The checks of whether the trials ran what the claim is about. `checks.py` has their order."""

import math
import posixpath
from collections.abc import Iterable

from repro.analysis.comparisons.base import Case, Finding
from repro.analysis.observations import Evidence
from repro.analysis.swallowed import about, new_in, ordinary, with_traces
from repro.model.matrix import ENVIRONMENT, Cell, is_factor
from repro.model.metrics import kind_of
from repro.model.observed import Seen
from repro.model.placeholders import placeholders
from repro.model.plan import cell_id
from repro.model.reach import ChangedFile, Reach, traced
from repro.model.reasons import Reason, reason
from repro.model.run import Failure, Trial

MOST_NAMED = 5


def nothing_ran(case: Case) -> Finding:
    return "only_defines" in case.program.traits


def _seen(evidence: Evidence, cell: Cell) -> list[Seen]:
    """Nothing unless every trial could say."""
    seen = [trial.seen for trial in evidence.trials(cell).values()]
    return [] if None in seen else [one for one in seen if one]


def wrong_version(case: Case) -> Finding:
    for side, cell in zip(("baseline", "candidate"), case.cells, strict=True):
        for seen in _seen(case.evidence, cell):
            for name, package in seen.packages.items():
                if package.instead:
                    return {"side": side, "package": name, "version": package.version, "file": package.instead}
    return None


def traced_cells(case: Case) -> list[Cell]:
    """What must be traced before these two are called the same. Only a claim's own cells: in a search, a change that
    never runs is rightly cleared."""
    claims = (claim for claim in case.scenario.all_claims if (claim.baseline, claim.candidate) == case.cells)
    if not case.program.traced or (claim := next(claims, None)) is None:
        return []
    smallest: Cell = {claim.largest.factor: claim.largest.low} if claim.largest else {}
    baseline, candidate = (cell | smallest for cell in case.cells)
    return [traced(baseline, candidate), traced(candidate, baseline)][baseline == candidate :]


def swallows_failure(case: Case) -> Finding:
    """Whatever was measured, the candidate may not have done the same work. In a search, that is another question."""
    if case.baseline == case.candidate or not traced_cells(case):
        return None
    new = new_in(with_traces(case.evidence, case.candidate), ordinary(case.evidence, case.baseline))
    return about(new[0]) if new else None


def _traces(case: Case) -> list[Trial]:
    """The candidate's comes last. There are none until each side has one."""
    found = [case.evidence.traces.get(cell_id(cell)) for cell in traced_cells(case)]
    return [trials[0] for trials in found if trials] if all(found) else []


def _reaches(case: Case) -> list[Reach]:
    return [trial.reach for trial in _traces(case) if trial.reach]


def _listed(names: Iterable[str]) -> str:
    names = sorted(set(names))
    return ", ".join(names[:MOST_NAMED]) + (f" and {len(names) - MOST_NAMED} more" if names[MOST_NAMED:] else "")


def file_missing(case: Case) -> Finding:
    return next(({"files": _listed(reach.missing)} for reach in _reaches(case)[-1:] if reach.missing), None)


def leftovers_shared(case: Case) -> Finding:
    reaches = _reaches(case)
    shared = reaches[0].shared_with(reaches[1]) if len(reaches) == 2 else []
    return bool(shared) and {"files": _listed(shared)}


def work_skipped(case: Case) -> Finding:
    return next(({"place": reach.skipped_at} for reach in reversed(_reaches(case)) if reach.skipped_at), None)


class _Reached(Exception):
    """Some difference between the sides ran, or may have."""


def nothing_differing_ran(case: Case) -> Finding:
    """Each kind of difference says why it had no effect, or has nothing to say, or raises `_Reached`."""
    baseline, candidate = case.cells
    differing = sorted(name for name in baseline.keys() | candidate.keys() if baseline.get(name) != candidate.get(name))
    is_given = any(name != ENVIRONMENT and not is_factor(name) for name in differing)
    is_filled_in = not placeholders(case.program.command or []).isdisjoint(differing)
    if is_given or is_filled_in or (traced_cells(case) and not _reaches(case)):
        return None
    try:
        reasons = [
            _factors_unread(case, list(filter(is_factor, differing))),
            _changes_unreached(case),
            _environment_unused(case) if ENVIRONMENT in differing and not _learns_otherwise(case) else None,
        ]
    except _Reached:
        return None
    return next(filter(None, reasons), None)


def _learns_otherwise(case: Case) -> bool:
    """With one seed, the sides give other values. So their difference had an effect, even if no call shows it."""
    pairs = [(before[0], after[0]) for _, before, after in case.evidence.shared_rounds(*case.cells)]
    values = [
        (before.metrics[name], after.metrics.get(name))
        for before, after in pairs
        for name in before.metrics
        if before.seeds and kind_of(name).learned
    ]
    return any(
        isinstance(b, float) and isinstance(c, float) and not math.isclose(b, c, rel_tol=0.01) for b, c in values
    )


def _failed_trace(case: Case) -> Failure | None:
    """One that the tracing itself may have brought about, so that it did not get as far as other trials."""
    usual = {t.failure and t.failure.kind for cell in case.cells for t in case.evidence.every_trial(cell)}
    return next((t.failure for t in _traces(case) if t.failure and t.failure.kind not in usual), None)


def _factors_unread(case: Case, factors: list[str]) -> Reason | None:
    if not factors:
        return None
    unread, reads = reason("factors_unread", factors=", ".join(factors)), case.program.reads
    if reaches := _reaches(case):
        if _failed_trace(case) or any(set(reach.factors) & set(factors) for reach in reaches):
            raise _Reached
        return unread
    before, after = (_seen(case.evidence, cell) for cell in case.cells)
    if before and after and not any(seen.read_params for seen in before + after):
        return unread
    is_claimed = any((claim.baseline, claim.candidate) == case.cells for claim in case.scenario.claims)
    if reads is None or not is_claimed or set(reads) & set(factors):
        raise _Reached
    return reason("other_factors_read", **unread.data, reads=", ".join(reads)) if reads else unread


def _places(changes: Iterable[ChangedFile]) -> str:
    """Where each run of unreached lines begins."""
    starts = [(one.file, [n for n in one.unreached if n - 1 not in one.unreached]) for one in changes]
    return _listed(place for file, lines in starts for place in [f"{file}:{line}" for line in lines] or [file])


def _changes_unreached(case: Case) -> Reason | None:
    sides = [reach.changes for reach in reversed(_reaches(case))]
    if any(one.ran for changes in sides for one in changes):
        raise _Reached
    edited = next(filter(None, ([one for one in changes if one.edited] for changes in sides)), None)
    if edited and (failure := _failed_trace(case)):
        return reason("trace_failed", failure=str(failure).partition("\n")[0])
    return reason("change_never_ran", places=_places(edited)) if edited else None


def differ_in_no_code(case: Case) -> bool:
    """The traces show that the sides' files differ only in comments, or in documents that nothing read."""
    reaches = _reaches(case)
    differs = any(one.ran or one.edited or one.unreached for reach in reaches for one in reach.changes)
    return bool(reaches) and not differs and _packages_are_known(case)


def _packages_are_known(case: Case) -> bool:
    """They are locked, or are those of one interpreter."""
    is_locked = all(trial.ran_on.pinned for cell in case.cells for trial in case.evidence.trials(cell).values())
    return is_locked or len({reach.python for reach in _reaches(case)}) < 2


def unreached_lines(case: Case) -> list[Reason]:
    """Remarks on a verdict that stands."""
    changes = [one for reach in _reaches(case)[-1:] for one in reach.changes if one.unreached]
    unseen = [reason("files_unseen")] if any(reach.only_pythons_files for reach in _reaches(case)) else []
    return ([reason("lines_unreached", places=_places(changes))] if changes else []) + unseen


def _environment_unused(case: Case) -> Reason | None:
    before, after = (_seen(case.evidence, cell) for cell in case.cells)
    reaches = _reaches(case)
    has_changes = any(reach.changes for reach in reaches)
    if not before or not after:
        _unless(has_changes)
        return None
    if before[0].environment == after[0].environment:
        was_read = [ENVIRONMENT in reach.factors for reach in reaches] or [seen.read_params for seen in before + after]
        _unless(not any(was_read))
        return reason("same_environment")
    one, other = ({(name, found.version) for name, found in side[0].packages.items()} for side in (before, after))
    changed = {name for name, _ in one ^ other}.difference(*(reach.of_tree for reach in reaches))
    ran_on = [trial.ran_on for cell in case.cells for trial in case.evidence.trials(cell).values()]
    # torch's release may choose the Python.
    is_one_python = len({one.python for one in ran_on}) == 1 or "torch" in changed
    _unless(is_one_python and _packages_are_known(case) and bool(changed or has_changes))
    imported = set()
    for side, uncalled in zip((before, after), [reach.uncalled for reach in reaches] or [[], []], strict=True):
        used = {
            name for seen in side for name in changed & set(seen.packages) if seen.packages[name].imported is not False
        }
        _unless(used <= set(uncalled) and not (used and _failed_trace(case)))
        imported |= used
    return reason("never_called" if imported else "never_imported", packages=_listed(changed)) if changed else None


def _unless(had_no_effect: bool) -> None:
    if not had_no_effect:
        raise _Reached


def had_gpu(case: Case) -> bool:
    return any(trial.ran_on.gpus for trial in case.evidence.trials(case.candidate).values())


# Runs of format 1 and 2 have no traces. They stored what was read from the source and the output instead.


def left_without_gpu(case: Case) -> Finding:
    return "leaves_without_gpu" in case.program.traits and not had_gpu(case)


def said_it_skips(case: Case) -> Finding:
    said = [seen.left_saying for seen in _seen(case.evidence, case.candidate)]
    return bool(said) and all(said) and {"line": said[0]}


def files_left_out(case: Case) -> Finding:
    program = case.program
    lacking = [
        name for name in program.left_out if posixpath.normpath(f"{program.workdir}/{name}") not in program.files
    ]
    has_trees = any(checkout.files for checkout in program.checkouts.values())
    return bool(lacking) and not has_trees and {"files": ", ".join(lacking)}
