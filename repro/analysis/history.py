"""Claims over many runs: where a verdict changed, and what else changed with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from repro.model.base import digest
from repro.model.history import Entry, History, Outcome, Packages
from repro.model.lock import Difference
from repro.model.matrix import Cell
from repro.model.plan import PlannedScenario, cell_id, environment_of
from repro.model.results import ClaimResult, Results
from repro.model.run import RanOn, Run


@dataclass(frozen=True)
class Point:
    entry: Entry
    outcome: Outcome


@dataclass(frozen=True)
class Turn:
    """A change of verdict, beside all else that differs between the two runs."""

    before: Point
    after: Point
    machine: list[Difference]
    packages: dict[str, list[Difference]]
    """By environment."""
    script: bool
    terms: bool


@dataclass
class Series:
    """One claim over time, oldest first."""

    points: list[Point] = field(default_factory=list)
    machines: dict[str, list[Point]] = field(default_factory=dict)
    """The points that were measured. Each machine has a line of its own."""
    turns: list[Turn] = field(default_factory=list)

    @property
    def latest(self) -> Outcome:
        return self.points[-1].outcome


def entry_of(run: Run, results: Results, replay_of: str | None = None) -> tuple[Entry, Packages]:
    """What a history keeps of a run."""
    seen = {(trial.scenario, trial.part, environment_of(trial.cell)): trial.ran_on for trial in run.trials}
    programs = {scenario.name: _program(scenario) for scenario in run.plan.scenarios}
    names = {scenario.name: _name(scenario) for scenario in run.plan.scenarios}
    locked = {name: lock.versions() for name, lock in run.locks.items()}
    packages: Packages = {}

    def outcome(claim: ClaimResult) -> Outcome:
        used: dict[str, str] = {}
        setup: dict[str, str] = {}
        for name in dict.fromkeys(map(environment_of, (claim.baseline_cell, claim.candidate_cell))):
            ran_on = seen.get((claim.scenario, claim.part, name))
            if versions := (_imported(ran_on) if ran_on and not ran_on.pinned else {}) | locked.get(name, {}):
                used[name] = digest(versions)[:16]
                packages[used[name]] = versions
            setup |= _setup(ran_on) if ran_on else {}
        return Outcome(
            **claim.model_dump(include=Outcome.model_fields.keys() & ClaimResult.model_fields.keys() - {"scenario"}),
            scenario=names.get(claim.scenario, claim.scenario),
            setup=setup,
            packages=used,
            program=programs.get(claim.scenario, ""),
            terms=digest([claim.baseline_cell, claim.candidate_cell, claim.margin])[:16],
        )

    entry = Entry(
        run=run.plan.run,
        created=_time(run.plan.created),
        trials=len(run.trials),
        replay_of=replay_of,
        conclusion=results.bisection.conclusion if results.bisection else None,
        outcomes=[outcome(claim) for claim in results.claims],
    )
    return entry, packages


def merge(saved: History, present: Iterable[str], found: Mapping[str, tuple[Entry, Packages]]) -> History:
    """The saved entries that are still present, and those newly found."""
    known = saved.entries | {name: entry for name, (entry, _) in found.items()}
    entries = {name: known[name] for name in present if name in known}
    packages = saved.packages | {key: value for _, more in found.values() for key, value in more.items()}
    used = {key for entry in entries.values() for outcome in entry.outcomes for key in outcome.packages.values()}
    return History(entries=entries, packages={key: packages[key] for key in sorted(used & packages.keys())})


def in_order(entries: Iterable[Entry]) -> list[Entry]:
    """Oldest first. Two copies of one run count once, as the one with more trials."""
    runs = {entry.run: entry for entry in sorted(entries, key=lambda entry: entry.trials)}
    return sorted(runs.values(), key=lambda entry: (entry.created, entry.run))


def series_of(history: History) -> list[Series]:
    """A stand-in is a series of its own, and so is a claim whose metric or scale was changed."""
    found: dict[tuple[object, ...], Series] = {}
    for entry in in_order(history.entries.values()):
        for outcome in entry.outcomes:
            key = (*identity(outcome), outcome.stand_in, outcome.metric, outcome.scale, outcome.better)
            _extend(found.setdefault(key, Series()), Point(entry, outcome), history.packages)
    return sorted(found.values(), key=lambda series: (series.latest.scenario, series.latest.claim))


def identity(claim: Outcome | ClaimResult) -> tuple[str, str, str]:
    """What makes a claim the same one in another run."""
    return claim.scenario, claim.claim, _across(claim.across)


def _across(across: Cell) -> str:
    return cell_id(across) if across else ""


def _extend(series: Series, point: Point, packages: Packages) -> None:
    """A point is set against the last on its machine; a machine's first, against the last on any."""
    measured = point.outcome.verdict != "not_run"
    line = series.machines.setdefault(point.outcome.machine or "unknown machine", []) if measured else []
    # The parts of one run are side by side, not one after another.
    earlier = (other for other in reversed(line or series.points) if other.entry is not point.entry)
    before = next(earlier, None)
    if measured and before and before.outcome.verdict == "not_run":
        before = next((other for other in earlier if other.outcome.verdict != "not_run"), before)
    if not measured and before:
        same_run = (other for other in reversed(series.points) if other.entry is before.entry)
        before = next((other for other in same_run if other.outcome.part == point.outcome.part), before)
    if before and before.outcome.verdict != point.outcome.verdict:
        series.turns.append(_turn(before, point, packages))
    series.points.append(point)
    line.append(point)


def _turn(before: Point, after: Point, packages: Packages) -> Turn:
    old, new = before.outcome, after.outcome
    machines = [{"machine": side.machine or "unknown", **side.setup} for side in (old, new)]
    # A claim across two environments may have moved to others; then they are paired side for side.
    pairs = zip(old.packages.items(), new.packages.items(), strict=False)
    moved = {name: _differences(packages.get(a, {}), packages.get(b, {})) for (_, a), (name, b) in pairs if a != b}
    return Turn(
        before,
        after,
        machine=[] if "not_run" in (old.verdict, new.verdict) else _differences(*machines),
        packages=moved,
        script=old.program != new.program,
        terms=old.terms != new.terms,
    )


def _differences(old: dict[str, str], new: dict[str, str]) -> list[Difference]:
    return [
        Difference(package=name, before=old.get(name), after=new.get(name))
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _imported(ran_on: RanOn) -> dict[str, str]:
    versions = {"python": ran_on.python, "torch": ran_on.torch, "cuda": ran_on.cuda, **ran_on.packages}
    return {name: version for name, version in versions.items() if version}


def _setup(ran_on: RanOn) -> dict[str, str]:
    setup = {
        "processor": ran_on.gpus and ran_on.cpu,
        "cores": ran_on.cores,
        "driver": ran_on.driver,
        "backend": ran_on.backend,
    }
    return {name: str(value) for name, value in setup.items() if value}


def _name(scenario: PlannedScenario) -> str:
    """Every verified report's scenario has the same name, and two reports are never one claim."""
    if scenario.verification is None:
        return scenario.name
    report = scenario.verification.understood
    return f"{report.title[:80] or report.package} ({digest(report.url or report.title or report.script)[:6]})"


def _program(scenario: PlannedScenario) -> str:
    program = scenario.program
    data = {name: data.fingerprint for name, data in program.data.items()}
    data |= {model.name: model.commit for model in program.models}
    spare = set(program.project.spare if program.project else ())
    files = {name: sha256 for name, sha256 in program.files.items() if name not in spare}
    return digest([files, program.command, scenario.env, data])[:16]


def _time(created: str) -> datetime:
    time = datetime.fromisoformat(created)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
