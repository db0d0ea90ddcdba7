"""Reasons not to say `not_reproduced`, whatever the figures are: the trials did not measure what the claim is about."""

import posixpath
from collections.abc import Callable
from statistics import median

from pydantic import JsonValue

from repro.analysis.comparisons.reviews import with_remarks, withdrawn
from repro.analysis.observations import Evidence
from repro.model.matrix import ENVIRONMENT, Cell
from repro.model.observed import Seen
from repro.model.placeholders import placeholders
from repro.model.plan import PlannedClaim, PlannedScenario
from repro.model.reasons import Reason, reason
from repro.model.results import Comparison

_IMPORT_NOISE = 4 * 2**20

Doubt = Callable[[PlannedScenario, Evidence, Cell, Cell], Reason | None]
"""Its cells are the baseline and the candidate. In a search they are other cells than the claim's own."""


def _nothing_ran(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    return reason("nothing_ran") if "only_defines" in scenario.program.traits else None


def _seen(evidence: Evidence, cell: Cell) -> list[Seen]:
    """Nothing unless every trial could say."""
    seen = [trial.seen for trial in evidence.trials(cell).values()]
    return [] if None in seen else [one for one in seen if one]


def _wrong_version(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    for side, cell in (("baseline", baseline), ("candidate", candidate)):
        for seen in _seen(evidence, cell):
            for name, package in seen.packages.items():
                if package.instead:
                    return reason(
                        "wrong_version", side=side, package=name, version=package.version, file=package.instead
                    )
    return None


def _nothing_differs(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    before, after = _seen(evidence, baseline), _seen(evidence, candidate)
    if not before or not after or baseline == candidate:
        return None
    factors = [name for name in _differing(baseline, candidate) if name != ENVIRONMENT]
    filled_in = placeholders(scenario.program.command or []).intersection([*factors, ENVIRONMENT])
    if filled_in or (factors and any(seen.read_params for seen in before + after)):
        return None
    if before[0].environment == after[0].environment:
        if factors:
            return reason("factors_unread", factors=", ".join(factors))
        return None if any(seen.read_params for seen in before + after) else reason("same_environment")
    pythons = {trial.ran_on.python for cell in (baseline, candidate) for trial in evidence.trials(cell).values()}
    changed = _changed_packages(before[0], after[0])
    unused = all(
        seen.packages[name].imported is False for seen in before + after for name in changed & set(seen.packages)
    )
    if changed and unused and (len(pythons) == 1 or "torch" in changed):  # torch's release may choose the Python.
        return reason("never_imported", packages=", ".join(sorted(changed)))
    return None


def _other_factors_read(
    scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell
) -> Reason | None:
    """Not for a mixed cell: a factor that is never read is rightly cleared."""
    reads, differing = scenario.program.reads, _differing(baseline, candidate)
    if reads is None or not differing or not {ENVIRONMENT, *reads}.isdisjoint(differing):
        return None
    if not any((claim.baseline, claim.candidate) == (baseline, candidate) for claim in scenario.claims):
        return None
    if not reads:
        return reason("factors_unread", factors=", ".join(differing))
    return reason("other_factors_read", factors=", ".join(differing), reads=", ".join(reads))


def _left_early(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    if "leaves_without_gpu" not in scenario.program.traits:
        return None
    had_gpu = any(trial.ran_on.gpus for trial in evidence.trials(candidate).values())
    return None if had_gpu else reason("left_without_gpu")


def _said_it_skips(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    said = [seen.left_saying for seen in _seen(evidence, candidate)]
    return reason("said_it_skips", line=said[0]) if said and all(said) else None


def _lacked_files(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    program = scenario.program
    lacking = [
        name for name in program.left_out if posixpath.normpath(f"{program.workdir}/{name}") not in program.files
    ]
    has_trees = any(checkout.files for checkout in program.checkouts.values())
    return reason("files_left_out", files=", ".join(lacking)) if lacking and not has_trees else None


def _differing(baseline: Cell, candidate: Cell) -> list[str]:
    return sorted(name for name in baseline.keys() | candidate.keys() if baseline.get(name) != candidate.get(name))


def _changed_packages(before: Seen, after: Seen) -> set[str]:
    one, other = ({(name, package.version) for name, package in seen.packages.items()} for seen in (before, after))
    return {name for name, _ in one ^ other}


DOUBTS: tuple[Doubt, ...] = (
    _nothing_ran,
    _wrong_version,
    _nothing_differs,
    _other_factors_read,
    _left_early,
    _said_it_skips,
    _lacked_files,
)


def in_view_of_imports(
    found: Comparison, claim: PlannedClaim, evidence: Evidence, cells: tuple[Cell, Cell]
) -> Comparison:
    """A verdict on memory leaves out the imports. It says so where they differ, and is withheld where they decide."""
    sides = [
        [trial for trial in evidence.trials(cell).values() if trial.imports and not trial.failure] for cell in cells
    ]
    if claim.metric not in ("peak_rss_bytes", "memory") or not all(sides):
        return found
    imports = [median(trial.imports.bytes for trial in side if trial.imports) for side in sides]
    peaks = [
        median(p if isinstance(p := t.metrics.get("peak_rss_bytes"), float) else 0 for t in side) for side in sides
    ]
    margin = claim.margin.amount * peaks[0] if claim.margin.relative else claim.margin.amount
    in_imports, in_program = imports[1] - imports[0], peaks[1] - peaks[0]
    if abs(in_imports) <= max(margin, _IMPORT_NOISE):
        return found
    sizes: dict[str, JsonValue] = {"baseline": imports[0] / 2**20, "candidate": imports[1] / 2**20}
    only_moved = found.verdict == "reproduced" and abs(in_program + in_imports) < in_program / 10
    only_imports = found.verdict == "not_reproduced" and in_imports > 0 and max(peaks) < _IMPORT_NOISE
    # The symptom is also judged by growth and on the GPU, where imports play no part.
    if claim.metric == "peak_rss_bytes" and (only_moved or only_imports):
        return withdrawn(found, reason("imports_decide", **sizes))
    return with_remarks(found, reason("imports_left_out", **sizes))


def doubt_about(scenario: PlannedScenario, evidence: Evidence, baseline: Cell, candidate: Cell) -> Reason | None:
    return next(filter(None, (doubt(scenario, evidence, baseline, candidate) for doubt in DOUBTS)), None)
