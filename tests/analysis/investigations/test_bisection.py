import math
import random

import pytest

from bench.simulate import bisection_of, line_of, simulate
from repro.analysis.failures import same_failure
from repro.model.environment import EnvironmentSpec
from repro.model.lock import Lock, PipPackage
from repro.model.plan import Version
from repro.model.run import Failure, Obstacle

FAILED = {"metric": "failed", "margin": 0.25}
BUG = Failure(kind="exception", type="RuntimeError", message="Expected 3 heads, got 6")
OTHER = Failure(kind="exception", type="RuntimeError", message="mask is not supported")


def bisected(levels, good=0, bad=None, every=False, absent=(), locks=None, **terms):
    levels = dict(enumerate(levels)) if isinstance(levels, list) else levels
    count = sum(isinstance(key, int) for key in levels)
    plan = bisection_of(line_of(count), str(good), str(count - 1 if bad is None else bad), every, **terms)
    obstacles = [Obstacle(environment=str(n), reason="No such build.", remedy="None.") for n in absent]
    by_name = {str(key): level for key, level in levels.items()}
    return simulate(plan, lambda cell, n: by_name[cell["environment"]], obstacles=obstacles, locks=locks)[0].bisection


def steps(found):
    return [(step.before, step.to, step.change) for step in found.transitions]


@pytest.mark.parametrize("seed", range(20))
def test_the_answer_holds_the_truth_whatever_is_skipped(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 30)
    truth, absent = rng.randrange(1, count), [n for n in range(1, count - 1) if rng.random() < 0.3 * (seed % 2)]
    found = bisected([1.0 + (n >= truth) for n in range(count)], absent=absent)
    (step,) = found.transitions
    assert int(step.before) < truth <= int(step.to)
    assert step.between == [str(n) for n in range(int(step.before) + 1, int(step.to))]
    assert set(map(int, step.between)) <= set(absent)
    assert absent or found.environments <= math.log2(count) + 3


def test_a_release_that_the_build_lacks_may_be_the_first():
    line = line_of(4)
    line[2] = line[2].model_copy(update={"passed_over": ["1.5"]})
    results, _ = simulate(bisection_of(line, "0", "3"), lambda cell, n: 1.0 + (cell["environment"] >= "2"))
    assert [(step.before, step.between, step.to) for step in results.bisection.transitions] == [("1", ["1.5"], "2")]


def test_it_tries_the_newest_and_finds_the_fix():
    found = bisected([1, 1, 2, 2, 2, 2, 1, 1, 1], bad=3)
    assert steps(found) == [("1", "2", "broke"), ("5", "6", "fixed")]
    assert (found.newest.version, found.newest.state) == ("8", "good")


@pytest.mark.slow
def test_a_bug_in_one_release_only():
    found = bisected([1, 1, BUG, 1, 1], bad=2, **FAILED)
    assert steps(found) == [("1", "2", "broke"), ("2", "3", "fixed")]


def test_ends_that_do_not_differ_are_said_to_be_so():
    found = bisected([1, 1, 1, 3], bad=2)
    assert (steps(found), found.newest.state, found.environments) == ([], "bad", 3)
    assert "The ends do not differ" in found.conclusion


@pytest.mark.slow
def test_a_second_step_and_a_partial_fix():
    levels = [1, 1, 10, 10, 10, 200, 10, 10]
    expected = [("1", "2", "broke"), ("4", "5", "broke"), ("5", "6", "fixed")]
    for every in (False, True):
        found = bisected(levels, bad=5, every=every)
        assert (steps(found), found.newest.state) == (expected, "bad")
        assert "the fix is partial" in found.conclusion


@pytest.mark.slow
def test_all_finds_what_a_search_would_miss():
    found = bisected([1, 2, 2, 1, 2, 2, 2], every=True, absent=[5])
    assert steps(found) == [("0", "1", "broke"), ("2", "3", "fixed"), ("3", "4", "broke")]
    assert [version.value for version in found.versions] == [1, 2, 2, 1, 2, None, 2]
    assert [(skip.version, skip.reason) for skip in found.skipped] == [("5", "No such build.")]


@pytest.mark.parametrize("every", [False, True])
def test_a_version_that_fails_in_another_way_is_skipped(every):
    found = bisected([1, 1, OTHER, 1, BUG], every=every, **FAILED)
    assert steps(found) == [("3", "4", "broke")]
    assert "mask is not supported" in found.skipped[0].reason
    found = bisected([1, OTHER, BUG], every=every, **FAILED)
    assert (steps(found), found.transitions[0].between) == ([("0", "2", "broke")], ["1"])


def test_one_bug_may_give_two_signals_or_other_numbers():
    segv, abort = (Failure(kind="signal", type=name) for name in ("SIGSEGV", "SIGABRT"))
    assert steps(bisected([1, abort, segv], **FAILED)) == [("0", "1", "broke")]
    assert same_failure(BUG.model_copy(update={"message": "Expected 12 heads, got 24"}), BUG)
    assert not same_failure(OTHER, BUG)
    assert not same_failure(OTHER, BUG.model_copy(update={"message": ""}))


def test_an_end_that_cannot_run_stops_the_search():
    found = bisected([1, 1, 2], absent=[0])
    assert (steps(found), found.environments, [skip.version for skip in found.skipped]) == ([], 0, ["0"])


@pytest.mark.slow
def test_it_goes_into_a_merge():
    parents = {"g": [], "m1": ["g"], "s1": ["old"], "s2": ["s1"], "s3": ["s2"], "m2": ["m1"], "merge": ["m2", "s3"]}
    parents |= {"t1": ["m1"], "after": ["merge"], "fix": ["after"], "head": ["fix", "t1"]}
    versions = [Version(label=name, environment=name, parents=found) for name, found in parents.items()]
    bad = {"s2", "s3", "merge", "after"}
    for every in (False, True):
        results, _ = simulate(bisection_of(versions, "g", "merge", every), lambda c, n: 1.0 + (c["environment"] in bad))
        assert steps(results.bisection) == [("s1", "s2", "broke"), ("after", "fix", "fixed")]


def lock(**versions):
    packages = [PipPackage(name=name, version=v, url="", sha256="0" * 64) for name, v in versions.items()]
    return Lock(spec=EnvironmentSpec(python="3.11"), pip=packages)


@pytest.mark.parametrize(
    ("held", "level", "alone", "said"),
    [
        (lock(torch="2", mkl="1", numpy="1"), 2, True, "torch alone is enough"),
        (lock(torch="2", mkl="1", numpy="1", sympy="1"), 2, True, "gains or loses (sympy)"),
        (lock(torch="2", mkl="1", numpy="1"), 1, False, "Look at mkl, numpy"),
        (lock(torch="2", mkl="2", numpy="1"), 2, None, "cannot change without mkl"),
    ],
)
def test_whether_the_package_alone_is_enough(held, level, alone, said):
    locks = {"0": lock(torch="1", mkl="1", numpy="1"), "1": lock(torch="2", mkl="2", numpy="2"), "1@0": held}
    (step,) = bisected({0: 1, 1: 2, "1@0": level}, locks=locks).transitions
    assert [difference.package for difference in step.differences] == ["mkl", "numpy", "torch"]
    assert step.isolation.package_alone is alone
    assert said in step.isolation.explanation


@pytest.mark.slow
def test_the_package_is_isolated_against_the_version_that_the_step_was_measured_against():
    locks = {str(n): lock(torch=str(n), numpy=str(n)) for n in range(3)} | {"2@1": lock(torch="2", numpy="1")}
    (step,) = bisected({0: 1, 1: 1.3, 2: 1.8, "2@1": 1.8}, locks=locks, margin="50%").transitions
    assert step.isolation.package_alone is True


def test_the_fix_is_found_though_the_newest_cannot_be_had():
    found = bisected([1, 2, 2, 1, 1, 1], bad=1, absent=[5])
    assert (steps(found), found.newest.state) == ([("0", "1", "broke"), ("2", "3", "fixed")], "skipped")


def test_a_message_may_begin_with_an_empty_line():
    bug = Failure(kind="exception", type="AssertionError", message="\nNot equal to tolerance")
    assert steps(bisected([1, bug, bug], **FAILED)) == [("0", "1", "broke")]
