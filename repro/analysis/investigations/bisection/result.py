"""Which version broke it, and which fixed it: worked out afresh from the trials, asking for what is missing."""

from collections.abc import Mapping
from contextlib import suppress

from repro.analysis.investigations.bisection.comparer import Pending, VersionComparer
from repro.analysis.investigations.bisection.conclusion import conclusion
from repro.analysis.investigations.bisection.first_method import MarginSearch
from repro.analysis.investigations.bisection.isolation import held_name
from repro.analysis.investigations.bisection.steps import StepSearch
from repro.analysis.judge import Judge
from repro.model.lock import Lock
from repro.model.plan import Bisection
from repro.model.results import BisectionResult, Newest, Skipped


def bisect(judge: Judge, plan: Bisection, locks: Mapping[str, Lock]) -> BisectionResult:
    comparer = VersionComparer(judge, plan)
    search = (MarginSearch if judge.scenario.method == 1 else StepSearch)(comparer, plan, locks)
    finished = False
    with suppress(Pending):
        search.run()
        finished = True
    versions = [search.version(number) for number in range(len(plan.versions))]
    held = {
        held_name(search.environment(found.step.to), search.environment(search.lineage.index[found.step.before]))
        for found in search.found
        if found.step.before in search.lineage.index
    }
    result = BisectionResult(
        package=plan.package,
        metric=plan.claim.metric,
        ends=judge.result(plan.claim, comparer.ends.comparison),
        conclusion="",
        transitions=search.transitions(),
        gradual=search.gradual,
        newest=Newest(version=versions[-1].version, state=versions[-1].state),
        skipped=[Skipped(version=v.version, reason=v.reason or "") for v in versions if v.state == "skipped"],
        versions=versions,
        environments=sum(map(comparer.tried, {version.environment for version in plan.versions} | held)),
    )
    return result.model_copy(update={"conclusion": conclusion(plan, result, comparer.ends, finished=finished)})
