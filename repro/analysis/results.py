"""From a run's stored data to its results."""

from collections import defaultdict

from repro.analysis.investigations import investigation_of
from repro.analysis.judge import Judge
from repro.analysis.observations import Evidence
from repro.model.lock import lock_difference
from repro.model.plan import environment_of
from repro.model.results import Change, Results
from repro.model.run import Run, Trial


def analyse(run: Run) -> Results:
    trials: dict[tuple[str, str | None], list[Trial]] = defaultdict(list)
    for trial in run.trials:
        trials[trial.scenario, trial.part].append(trial)
    results = Results(run=run.plan.run, created=run.plan.created)
    for scenario in run.plan.scenarios:
        judge = Judge(scenario, Evidence(trials[scenario.name, scenario.part]), run.obstacles)
        results = investigation_of(scenario).investigate(judge, run.locks, results)
    return results.model_copy(update={"change": _change_in(run)})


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
