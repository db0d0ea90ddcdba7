"""What the trials really ran on, beside what the reporter had."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from repro.model.lock import Difference, Lock, lock_difference
from repro.model.matrix import Reported
from repro.model.plan import PlannedScenario
from repro.model.run import RanOn, Trial
from repro.report import figures, words
from repro.report.grouping import ScenarioResults, Some, distinct, environment_name, grouped

_ORDER = ("Python", "torch", "CUDA", "GPU", "Driver", "Capability", "cuDNN", "TF32", "GPU code", "CPU", "Cores", "OS")
_LAST = ("Packages", "Isolation", "Image")
OWN_FACTS = (*_ORDER, *_LAST)
"""All the facts that are not the version of some other package."""
MAIN_FACTS = ("Python", "torch", "CUDA", "GPU", "Driver", "CPU")
_NAMES = ("GPU", "CPU", "OS")
_FILLER = re.compile(r"\b(nvidia|geforce|tesla|lts|x86_64|cpu|processor)\b|\((r|tm)\)|[^\w.]")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


@dataclass(frozen=True)
class MachineSetup:
    """One environment on one kind of machine."""

    environment: str
    part: str | None
    trials: int
    facts: dict[str, str]
    compared: bool
    differs: list[str]
    """The facts that the reporter stated and that are otherwise here."""


def stated(reported: Reported | None) -> dict[str, str]:
    if reported is None:
        return {}
    facts = {
        "Python": reported.python,
        "torch": reported.torch,
        "CUDA": reported.cuda,
        "GPU": _cards(reported.gpus),
        "Driver": reported.driver,
        "CPU": reported.cpu,
        "OS": reported.os,
    }
    return reported.packages | {name: text for name, text in facts.items() if text}


def setups_of(scenario: ScenarioResults, locks: Mapping[str, Lock]) -> list[MachineSetup]:
    def kind(trial: Trial) -> tuple[object, ...]:
        on = trial.ran_on
        return environment_name(trial.cell), on.backend, on.mounted, on.python, on.torch, on.cpu, on.driver, *on.gpus

    wanted, setups = stated(scenario.reported), []
    imported = {name for trial in scenario.trials for name in trial.ran_on.packages}
    for trials in grouped(scenario.trials, kind).values():
        environment = environment_name(trials[0].cell)
        lock = locks.get(environment)
        facts = {name: text.split()[0] for name, text in (lock.versions() if lock else {}).items() if name in imported}
        facts |= _facts([trial.ran_on for trial in trials], lock, wanted)
        differs = [name for name in rows(wanted) if not agrees(name, wanted[name], facts[name])]
        parts = {trial.part for trial in trials}
        part = parts.pop() if len(parts) == 1 else None
        setups.append(MachineSetup(environment, part, len(trials), facts, bool(wanted), differs))
    order = {name: index for index, name in enumerate(scenario.environments)}
    return sorted(setups, key=lambda setup: order.get(setup.environment, len(order)))


def rows(*tables: Mapping[str, str]) -> list[str]:
    """The names of these facts, in the order of the page."""
    names = {name for table in tables for name in table}
    return [name for name in (*_ORDER, *sorted(names - set(OWN_FACTS)), *_LAST) if name in names]


def telling_facts(names: Sequence[str], stated: Mapping[str, str], used: Sequence["MachineSetup"]) -> list[str]:
    """Those that the reporter stated, or in which the set-ups differ."""
    return [name for name in names if name in stated or len({setup.facts.get(name) for setup in used}) > 1]


def _facts(seen: Sequence[RanOn], lock: Lock | None, wanted: Mapping[str, str]) -> dict[str, str]:
    on = seen[0]
    facts = {
        "Python": on.python,
        "torch": on.torch,
        "CUDA": on.cuda or ("none (a CPU build)" if on.torch else None),
        "GPU": _cards(on.gpus) or "none used",
        "Driver": on.driver or (None if on.gpus or "Driver" not in wanted else "none used"),
        "Capability": on.capability,
        "cuDNN": " / ".join(distinct(one.cudnn for one in seen)),
        "TF32": _switches(one.tf32 for one in seen),
        "GPU code": "PTX, compiled by the driver" if any(one.ptx for one in seen) else None,
        "CPU": on.cpu,
        "Cores": str(on.cores or ""),
        "OS": on.os,
        "Packages": "pinned" if all(one.pinned for one in seen) else "unpinned",
        "Isolation": _isolation(on),
        "Image": on.image,
    }
    known = {name: version for one in seen for name, version in one.packages.items()}
    known |= {name: text for name, text in facts.items() if text}
    for source in lock.sources if lock else ():
        imported = known.get(source.name)
        if not (source.archive or source.source.tree):  # Unlike trees may share a build, and so its key.
            known[source.name] = f"{imported} ({source.commit})" if imported else source.commit
    return known | {name: _unseen(name, known, lock) for name in wanted if name not in known}


def _isolation(on: RanOn) -> str:
    if not on.sandboxed:
        return "local process, no sandbox"
    if not on.mounted:
        return f"container ({on.backend})"
    mounted = "the locked environment" if on.pinned else "the machine's own Python and packages"
    return f"container ({on.backend}), with {mounted} mounted in"


def _unseen(name: str, known: Mapping[str, str], lock: Lock | None) -> str:
    """What can be said of something that the reporter names, and that no trial recorded under that name."""

    def find(versions: Mapping[str, str]) -> str | None:
        plain = name.lower().replace("_", "-")
        return next((text for key, text in versions.items() if key.lower().replace("_", "-") == plain), None)

    if imported := find(known):
        return imported
    if name in _ORDER or lock is None or lock.images:
        return "not recorded"
    locked = find(lock.versions())
    return f"{locked.split()[0]} (as locked)" if locked else "not installed"


def _cards(names: Sequence[str]) -> str:
    return ", ".join(name if number == 1 else f"{number} × {name}" for name, number in Counter(names).items())


def _switches(settings: Iterable[Mapping[str, bool]]) -> str:
    states = grouped((item for one in settings for item in one.items()), lambda item: item[0])
    return ", ".join(
        f"{name} {' or '.join(distinct('on' if on else 'off' for _, on in items))}" for name, items in states.items()
    )


def agrees(name: str, reported: str, actual: str) -> bool:
    """Whether a fact is as reported. In doubt it is not: `1.12` covers `1.12.1.post2`, but no nightly of it."""
    reported, actual = reported.lower().strip(), actual.lower()
    if name in _NAMES:
        return _FILLER.sub(" ", reported).split() == _FILLER.sub(" ", actual).split()
    if name == "CUDA":
        reported = ".".join(reported.split(".")[:2])  # torch records no more of it.
    if commits := [word for word in reported.split() if _COMMIT.fullmatch(word)]:  # A report may compare two.
        return any(a.startswith(b) or b.startswith(a) for a in commits for b in _COMMIT.findall(actual))
    actual = actual.partition(" (")[0]
    release = re.sub(r"\+(cu\d+|cpu)$", "", reported)
    if release != reported and "+" in actual:
        return reported == actual
    return re.fullmatch(rf"{re.escape(release)}(\.\d+)*(\.post\d+)?(\+[\w.]+)?", actual) is not None


def cautions(trials: Sequence[Trial], scenarios: Sequence[PlannedScenario] = ()) -> list[str]:
    """What a reader must know of how a run's trials ran."""
    unpinned = distinct(environment_name(trial.cell) for trial in trials if not trial.ran_on.pinned)
    local = sum(not trial.ran_on.sandboxed for trial in trials)
    found = []
    if unpinned:
        found.append(f"Unpinned: {words.listed(unpinned)} ran as found, so another machine may have other packages.")
    if own := distinct(environment_name(t.cell) for t in trials if t.ran_on.mounted and not t.ran_on.pinned):
        found.append(f"In {words.listed(own)}, Python and torch are the machine's own, mounted into the container.")
    if limits := distinct(limit for trial in trials for limit in trial.ran_on.unenforced):
        found.append(f"Not enforced: the backend could not limit {words.listed(limits)}.")
    if parallel := distinct(scenario.name for scenario in scenarios if scenario.parallel > 1):
        found.append(f"Parallel: in {words.listed(parallel)}, trials may have run at once, so they must share no file.")
    if local:
        share = "trials" if local == len(trials) else f"{local:,} of {figures.count(len(trials), 'trial')}"
        found.append(f"No sandbox: {share} ran as local processes.")
    return found


@dataclass(frozen=True)
class LockPair:
    before: str
    after: str
    differences: Some[Difference]


def lock_pairs(scenario: ScenarioResults, locks: Mapping[str, Lock], limit: int) -> Some[LockPair]:
    """The environments that a claim compares; then those that it is repeated across, each against the one before."""
    ran = [claim for claim in scenario.claims if claim.verdict != "not_run"]
    pairs = [(environment_name(c.baseline_cell), environment_name(c.candidate_cell)) for c in scenario.claims]
    for members in grouped(ran, lambda claim: claim.claim).values():
        names = distinct(environment_name(claim.candidate_cell) for claim in members)
        pairs += pairwise(names)
    locked = Some.of([(a, b) for a, b in dict.fromkeys(pairs) if a != b and a in locks and b in locks], limit)
    shown = [LockPair(a, b, some_differences(lock_difference(locks[a], locks[b]))) for a, b in locked.shown]
    return Some(shown, locked.left_out)


def some_differences(differences: Sequence[Difference], limit: int = 150) -> Some[Difference]:
    """torch and Python first, then other changed versions, then what was only added or removed."""

    def rank(difference: Difference) -> int:
        if difference.package in ("torch", "pytorch", "python"):
            return 0
        return 1 if difference.before and difference.after else 2

    return Some.of(sorted(differences, key=rank), limit)
