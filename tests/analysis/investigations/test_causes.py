import itertools
import random

import pytest

from bench.simulate import claim_on, simulate
from bench.worlds import noisy
from repro.analysis.investigations.claims import find_causes
from repro.model.plan import cell_id
from repro.model.run import Failure


def explained(factors, level, seed=0):
    """`level` gives the metric's true level from the set of factors that are changed."""
    rng = random.Random(seed)

    def world(cell, number):
        found = level({factor for factor in factors if cell[factor]})
        return found if isinstance(found, Failure) else noisy(rng, found)

    results, run = simulate([claim_on(dict.fromkeys(factors, 0), dict.fromkeys(factors, 1))], world)
    return results.claims[0], len({cell_id(trial.cell) for trial in run.trials})


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_one_culprit_among_eight(seed):
    found, cells = explained("abcdefgh", lambda on: 2 if "e" in on else 1, seed)
    assert (found.causes, found.cleared) == ([["e"]], list("abcdfgh"))
    assert cells <= 24


@pytest.mark.slow
def test_two_together():
    found, _ = explained("abcde", lambda on: 2 if {"b", "d"} <= on else 1)
    assert (found.causes, found.cleared) == ([["b", "d"]], list("ace"))


@pytest.mark.slow
def test_either_of_two():
    found, _ = explained("abcd", lambda on: 1.5 ** len(on & {"a", "c"}))
    assert (found.causes, found.cleared) == ([["a"], ["c"]], ["b", "d"])


@pytest.mark.slow
def test_one_alone_or_two_together():
    found, _ = explained("abcd", lambda on: 2 if "a" in on or {"b", "c"} <= on else 1)
    assert (found.causes, found.cleared) == ([["a"], ["b", "c"]], ["d"])


def test_a_single_change_is_its_own_cause_at_no_cost():
    found, cells = explained("a", lambda on: 1 + len(on))
    assert (found.causes, found.cleared, cells) == ([["a"]], [], 2)


def test_nothing_is_explained_unless_it_is_reproduced():
    found, cells = explained("abc", lambda on: 1)
    assert (found.verdict, found.causes, found.cleared, cells) == ("not_reproduced", [], [], 2)


def test_a_change_that_only_makes_the_culprit_worse_is_not_cleared():
    found, _ = explained("ab", lambda on: {"a": 2, "ab": 20}.get("".join(sorted(on)), 1))
    assert (found.causes, found.cleared) == ([["a"]], [])
    assert "worse still" in found.cause_notes[0]


def test_a_mixed_cell_that_cannot_run_is_said_so_and_clears_nothing():
    broken = Failure(kind="exception", type="TypeError", message="unexpected keyword")
    found, _ = explained("ab", lambda on: broken if on == {"a"} else 2 if "b" in on else 1)
    assert (found.causes, found.cleared) == ([["b"]], [])
    assert "changes only a cannot run" in found.cause_notes[0]
    found, _ = explained("ab", lambda on: broken if on == {"a"} else 2 if "a" in on else 1)
    assert (found.causes, found.cleared) == ([], [])
    assert "a and b is enough, but a smaller set could not be judged" in found.cause_notes[0]


@pytest.mark.slow
def test_a_change_at_the_margin_is_neither_cause_nor_cleared():
    found, _ = explained("ab", lambda on: (2 if "a" in on else 1) * (1.1 if "b" in on else 1))
    assert (found.causes, found.cleared) == ([["a"]], [])


@pytest.mark.parametrize("seed", range(200))
def test_every_smallest_set_is_found(seed):
    rng = random.Random(seed)
    factors = frozenset("abcdefg"[: rng.randint(2, 7)])
    sets = {frozenset(rng.sample(sorted(factors), rng.randint(1, len(factors)))) for _ in range(rng.randint(1, 4))}
    found = find_causes(factors, lambda on: "enough" if any(s <= on for s in sets) else "not_enough")
    assert sorted(map(sorted, found.causes)) == sorted(sorted(s) for s in sets if not any(o < s for o in sets))
    assert found.complete


@pytest.mark.parametrize("seed", range(100))
def test_whatever_the_answers_only_measured_sets_are_named(seed):
    rng, factors = random.Random(seed), frozenset("abcde")
    subsets = (frozenset(c) for size in range(1, 5) for c in itertools.combinations(sorted(factors), size))
    answers = {subset: rng.choice(["enough", "not_enough", "not_enough", "unknown"]) for subset in subsets}
    found = find_causes(factors, answers.__getitem__)
    assert found.causes or found.unreduced
    assert all(answers.get(cause, "enough") == "enough" for cause in found.causes + found.unreduced)


@pytest.mark.parametrize("seed", range(10))
def test_a_change_that_adds_a_little_to_the_culprit_is_not_cleared_by_noise(seed):
    found, _ = explained("ab", lambda on: {"a": 1.5, "ab": 1.95}.get("".join(sorted(on)), 1), seed)
    assert (found.causes, found.cleared) == ([["a"]], [])


def test_the_bystander_of_a_crash_is_cleared():
    claim = claim_on({"a": 0, "b": 0}, {"a": 1, "b": 1}, metric="failed", margin=0.1)
    found = simulate([claim], lambda cell, n: Failure(kind="signal", type="SIGSEGV") if cell["a"] else 1.0)[0].claims[0]
    assert (found.causes, found.cleared) == ([["a"]], ["b"])
