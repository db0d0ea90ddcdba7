"""The checks of whether the trials ran what the claim is about. `checks.py` has their order."""

import posixpath

from repro.analysis.comparisons.base import Case, Finding
from repro.analysis.observations import Evidence
from repro.model.matrix import ENVIRONMENT, Cell, is_factor
from repro.model.observed import Seen
from repro.model.placeholders import placeholders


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


def _differing(case: Case) -> list[str]:
    baseline, candidate = case.cells
    return sorted(name for name in baseline.keys() | candidate.keys() if baseline.get(name) != candidate.get(name))


def _factors(case: Case) -> list[str]:
    return [name for name in _differing(case) if is_factor(name)]


def _if_no_factor_was_seen(case: Case) -> tuple[list[Seen], list[Seen]] | None:
    """What the trials of each side saw, unless the program was given a factor or a variable that differs."""
    before, after = (_seen(case.evidence, cell) for cell in case.cells)
    if not before or not after or case.baseline == case.candidate:
        return None
    filled_in = placeholders(case.program.command or []).intersection([*_factors(case), ENVIRONMENT])
    was_read = _factors(case) and any(seen.read_params for seen in before + after)
    was_set = any(name != ENVIRONMENT and not is_factor(name) for name in _differing(case))
    return None if filled_in or was_read or was_set else (before, after)


def _nothing_was_seen(case: Case) -> bool:
    before, after = _if_no_factor_was_seen(case) or ([], [])
    is_one_environment = bool(before) and before[0].environment == after[0].environment
    return is_one_environment and not any(seen.read_params for seen in before + after)


def same_environment(case: Case) -> Finding:
    return not _factors(case) and _nothing_was_seen(case)


def never_imported(case: Case) -> Finding:
    before, after = _if_no_factor_was_seen(case) or ([], [])
    if not before or before[0].environment == after[0].environment:
        return None
    pythons = {trial.ran_on.python for cell in case.cells for trial in case.evidence.trials(cell).values()}
    one, other = ({(name, found.version) for name, found in side[0].packages.items()} for side in (before, after))
    changed = {name for name, _ in one ^ other}
    unused = all(
        seen.packages[name].imported is False for seen in before + after for name in changed & set(seen.packages)
    )
    # torch's release may choose the Python.
    return (
        bool(changed)
        and unused
        and (len(pythons) == 1 or "torch" in changed)
        and {"packages": ", ".join(sorted(changed))}
    )


def _source_reads_none(case: Case) -> bool:
    """Not for a mixed cell: a factor that is never read is rightly cleared."""
    reads, differing = case.program.reads, _differing(case)
    is_claimed = any((claim.baseline, claim.candidate) == case.cells for claim in case.scenario.claims)
    only_factors = bool(differing) and differing == _factors(case)
    return reads is not None and only_factors and set(reads).isdisjoint(differing) and is_claimed


def factors_unread(case: Case) -> Finding:
    unread = _nothing_was_seen(case) or (_source_reads_none(case) and not case.program.reads)
    return unread and {"factors": ", ".join(_factors(case))}


def other_factors_read(case: Case) -> Finding:
    return _source_reads_none(case) and {
        "factors": ", ".join(_factors(case)),
        "reads": ", ".join(case.program.reads or ()),
    }


def had_gpu(case: Case) -> bool:
    return any(trial.ran_on.gpus for trial in case.evidence.trials(case.candidate).values())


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
