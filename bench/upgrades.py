"""Which package: how often the search names the wrong one, and what it costs."""

import random
import secrets
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest import mock

import repro
from bench.simulate import claim_on, simulate
from bench.worlds import CRASH, NOISES
from repro.environments.building import prefix
from repro.environments.registries.indexes import LocalIndex
from repro.model.matrix import Cell
from repro.model.results import Results, UpgradeResult
from repro.model.run import Failure, Obstacle, Run
from repro.model.upgrades import Group, Mix, Move, Upgrade
from repro.planning.bisecting import BISECTION_ROUNDS

CHANGES, NEWEST = 64, 9
FAILED = {"metric": "failed", "margin": 0.25}
Program = Callable[[Sequence[int], int], float | str | Failure]
"""What a trial gives, from each package's release (0 to NEWEST) and the round."""


def upgrade_of(count: int, needs: Mapping[int, list[int]] | None = None) -> Upgrade:
    between = [str(release) for release in range(1, NEWEST)]
    moves = [Move(package=f"p{number}", good="0", bad=str(NEWEST), between=between) for number in range(count)]
    groups = [Group(moves=[move], needs=(needs or {}).get(number, [])) for number, move in enumerate(moves)]
    return Upgrade(good="old", bad="new", locked=("old", "new"), groups=groups)


def search(upgrade: Upgrade, program: Program, obstacles: Iterable[Obstacle] = (), **terms: Any) -> tuple[Results, Run]:
    def world(cell: Cell, number: int) -> float | str | Failure:
        name = str(cell["environment"])
        mix = upgrade.mix_of(name) or Mix(upgrade.everything * (name == "new"))
        own = dict(mix.releases)
        return program(
            [int(own.get(f"p{n}", NEWEST * (mix.groups >> n & 1))) for n in range(len(upgrade.groups))], number
        )

    claim = claim_on({"environment": "old"}, {"environment": "new"}, **terms)
    return simulate([claim], world, rounds=BISECTION_ROUNDS, obstacles=obstacles, upgrade=upgrade)


def before_releases(found: UpgradeResult) -> int:
    """How many mixed environments ran before the first that has a release in between."""
    return next((count for count, mixed in enumerate(found.mixed) if mixed.releases), len(found.mixed))


Outcome = Callable[[bool, int], float | Failure]
"""From whether the environment has the regression, and the round."""


def _fails(rng: random.Random, rate: float, otherwise: float = 0) -> Outcome:
    return lambda is_bad, number: CRASH if rng.random() < (rate if is_bad else otherwise) else 1.0


def _slower(rng: random.Random, noise: str) -> Outcome:
    factor = NOISES[noise](rng)
    return lambda is_bad, number: (1.5 if is_bad else 1) * factor(number)


def _learns_worse(rng: random.Random) -> Outcome:
    """The seed matters more than the regression."""
    salt = rng.random()
    return lambda is_bad, number: (
        random.Random(salt + number).lognormvariate(0, 0.3) * rng.gauss(1.3 if is_bad else 1, 0.02)
    )


KINDS: dict[str, tuple[Callable[[random.Random], Outcome], dict[str, Any]]] = {
    "sure failure": (lambda rng: _fails(rng, 1), FAILED),
    "failure in 80% of trials": (lambda rng: _fails(rng, 0.8), FAILED),
    "failure in half the trials": (lambda rng: _fails(rng, 0.5), FAILED),
    "failure in 70%, and in 10% without it": (lambda rng: _fails(rng, 0.7, 0.1), FAILED),
    "slower, with spikes": (lambda rng: _slower(rng, "spikes"), {"metric": "seconds"}),
    "slower, on a drifting machine": (lambda rng: _slower(rng, "drift"), {"metric": "seconds"}),
    "loss": (_learns_worse, {"metric": "loss"}),
    "harmless, and fails in 30% anyway": (lambda rng: _fails(rng, 0.3, 0.3), FAILED),
}


def culprit_rates(kind: str, repeats: int) -> dict[str, float]:
    """For one culprit among 64 changes, which broke at one of nine releases. A wrong release is a wrong answer."""
    (outcome_of, terms), upgrade = KINDS[kind], upgrade_of(CHANGES)
    answers, mixed, trials = Counter[str](), [], []
    for repeat in range(repeats):
        rng = random.Random(f"{kind} {repeat}")
        guilty, release, outcome = rng.randrange(CHANGES), rng.randint(1, NEWEST), outcome_of(rng)
        results, run = search(upgrade, lambda has, number: outcome(has[guilty] >= release, number), **terms)  # noqa: B023
        assert results.upgrade
        named = [(one.package, one.first_bad or str(release)) for one in results.upgrade.culprits]
        is_right = named == [(f"p{guilty}", str(release))] and not kind.startswith("harmless")
        answers["right" if is_right else "wrong" if named else "none"] += 1
        mixed.append(before_releases(results.upgrade))
        trials.append(len(run.trials))
    rates = {answer: answers[answer] / repeats for answer in ("right", "wrong", "none")}
    return rates | {"most environments before releases": max(mixed), "median trials": statistics.median(trials)}


def simulations(repeats: int = 200) -> dict[str, object]:
    return {kind: culprit_rates(kind, repeats) for kind in KINDS}


def real_search(backend: str = "local") -> dict[str, object]:
    """64 empty packages that no cache has seen, in a real Python."""
    names = [f"bench{secrets.token_hex(3)}p{number:02}" for number in range(CHANGES)]
    installed: list[int] = []
    install = prefix.install

    def counting(
        conda: Sequence[Any], pip: Sequence[Any], *rest: Any, there: Collection[str] = (), **more: Any
    ) -> None:
        installed.append(sum(package.sha256 not in there for package in (*conda, *pip)))
        install(conda, pip, *rest, there=there, **more)

    with tempfile.TemporaryDirectory() as folder, chdir(folder), mock.patch.object(prefix, "install", counting):
        index = LocalIndex(Path(folder, "index"))
        for name, release in ((name, release) for name in names for release in "1234"):
            index.stub(name, release)
        for file, release in (("old.txt", "1"), ("new.txt", "4")):
            Path(file).write_text("".join(f"{name}=={release}\n" for name in names))
        Path("job.py").write_text(f"from importlib.metadata import version\nassert version('{names[41]}') < '3'\n")
        began, rest = time.perf_counter(), f"python=3.11,index={index.folder}"
        result = repro.bisect("job.py", good="old.txt", bad="new.txt", with_=rest, backend=backend)
        trials = len((result.folder / "trials.jsonl").read_text().splitlines())
    assert result.upgrade
    return {
        "right": result.upgrade.pins == [f"{names[41]}<3"],
        "mixed environments before releases": before_releases(result.upgrade),
        "packages installed in each environment": installed,
        "trials": trials,
        "seconds": time.perf_counter() - began,
    }


def measure() -> dict[str, object]:
    return {"real": real_search(), "simulated": simulations()}
