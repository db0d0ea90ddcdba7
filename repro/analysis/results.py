"""From a run's stored data to its results."""

import re
from collections import defaultdict

from repro.analysis.investigations import investigation_of
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import lock_difference
from repro.model.matrix import ENVIRONMENT
from repro.model.plan import environment_of
from repro.model.results import Change, ClaimResult, Results
from repro.model.run import Run, Trial


def analyse(run: Run) -> Results:
    trials: dict[tuple[str, str | None], list[Trial]] = defaultdict(list)
    for trial in run.trials:
        trials[trial.scenario, trial.part].append(trial)
    results = Results(run=run.plan.run, created=run.plan.created)
    for scenario in run.plan.scenarios:
        judge = Judge(scenario, Evidence(trials[scenario.name, scenario.part]), run.obstacles)
        results = investigation_of(scenario).investigate(judge, run.locks, results)
    claims = [_pointing_to_bisect(claim, run) for claim in results.claims]
    return results.model_copy(update={"claims": claims, "change": _change_in(run)})


def _pointing_to_bisect(claim: ClaimResult, run: Run) -> ClaimResult:
    """Where `compare` blames two environments that differ in several packages, the command that finds which."""
    before, after = (run.locks.get(environment_of(cell)) for cell in (claim.baseline_cell, claim.candidate_cell))
    has_files = any(scenario.program.checkouts or scenario.fix for scenario in run.plan.scenarios)
    is_of_environment = claim.causes == [[ENVIRONMENT]] and not (claim.mixed or claim.advice or has_files)
    if not (is_of_environment and before and after and run.plan.command.startswith("repro compare ")):
        return claim
    if (count := len(lock_difference(before, after))) < 2:
        return claim
    flags, dashes, program = run.plan.command.replace("compare", "bisect", 1).partition(" -- ")
    flags = re.sub(r"(?<= )--baseline(?= )", "--good", re.sub(r"(?<= )--candidate(?= )", "--bad", flags))
    command = flags.replace("--metric any", f"--metric {claim.metric}") + dashes + program
    return claim.model_copy(update={"advice": f"Find which of the {count} packages it is with `{command}`"})


def _change_in(run: Run) -> Change | None:
    """What was compared, for a run whose sides are commits, working trees or patches."""
    for scenario in run.plan.scenarios:
        if scenario.program.checkouts and scenario.claims:
            cells = {"baseline": scenario.claims[0].baseline, "candidate": scenario.claims[0].candidate}
            cells |= {"fix": scenario.fix} if scenario.fix and scenario.fix != cells["candidate"] else {}
            names = {role: environment_of(cell) for role, cell in cells.items()}
            before, after = run.locks.get(names["baseline"]), run.locks.get(names["candidate"])
            checkouts = scenario.program.checkouts
            return Change(
                environments=names,
                sides={role: checkouts[name] for role, name in names.items() if name in checkouts},
                moved=lock_difference(before, after) if before and after else [],
            )
    return None
