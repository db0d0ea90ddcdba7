import pytest

from bench.upgrades import FAILED, NEWEST, before_releases, culprit_rates, search, upgrade_of
from repro.model.environment import EnvironmentSpec
from repro.model.run import Failure, Obstacle
from repro.model.upgrades import Mix, Move
from repro.report.summary import render_summary
from repro.report.terminal import terminal_lines

BUG = Failure(kind="exception", type="RuntimeError", message="Expected 3 heads, got 6")
OTHER = Failure(kind="exception", type="ImportError", message="built for another release")
pytestmark = pytest.mark.slow


def found_by(program, count=16, needs=None, obstacles=(), **terms):
    results, _ = search(upgrade_of(count, needs), lambda has, number: program(has), obstacles, **terms or FAILED)
    return results.upgrade


def named(found):
    return sorted((one.package, one.first_bad, *one.together_with) for one in found.culprits)


@pytest.mark.parametrize(("guilty", "release"), [(0, 1), (37, 4), (63, NEWEST)])
def test_one_among_64_takes_few_environments_and_trials(guilty, release):
    results, run = search(upgrade_of(64), lambda has, number: BUG if has[guilty] >= release else 1.0, **FAILED)
    found, document = results.upgrade, results.document()
    assert document["culprits"][0].items() >= {"package": f"p{guilty}", "good": "0", "first_bad": str(release)}.items()
    assert (document["pins"], len(found.cleared)) == ([f"p{guilty}<{release}"], 63)
    assert before_releases(found) <= 7
    assert len(run.trials) <= 64
    assert sum(trial.cell["environment"] == "old" for trial in run.trials) <= 17
    assert f"p{guilty} {release} breaks it: RuntimeError" in terminal_lines(results)[1]
    assert f"p{guilty}\\<{release} works" in render_summary(run, results)


@pytest.mark.parametrize(
    ("end", "stated", "command"),
    [
        ("new.txt", {"pip": ["p1==9"], "packages": ["python >=3.9"]}, "pip install 'p1<4'"),
        ("uv.lock,torch=2.5.1", {"pip": ["p1==9"]}, "uv add 'p1<4'"),
        ("export.txt", {"packages": ["p1=9"]}, "conda install 'p1<4'"),
        ("environment.yml", {"packages": ["p0=9"], "pip": ["p1==9"]}, "pip install 'p1<4'"),
    ],
)
def test_the_pin_is_given_to_the_tool_that_installs_the_package(end, stated, command):
    upgrade = upgrade_of(2).model_copy(update={"bad": end})
    results, run = search(upgrade, lambda has, number: BUG if has[1] >= 4 else 1.0, **FAILED)
    run.plan.environments["new"] = EnvironmentSpec(**stated)
    assert f"\n{command}\n" in render_summary(run, results)


def test_the_answer_is_short_and_the_search_shows_where_the_culprit_was():
    upgrade = upgrade_of(34)
    upgrade.groups[15].moves.append(Move(package="libp15", good="0", bad="9"))
    wordy = BUG.model_copy(update={"message": "Load failed.\n(1) Advice."})
    results, run = search(upgrade, lambda has, number: wordy if has[15] else 1.0, **FAILED)
    opening, _, searched = render_summary(run, results).partition("The search")
    assert "RuntimeError: Load failed. The other" in opening
    assert "libp15" not in opening
    assert "with the new p15, p0" in searched


def test_a_harmless_upgrade_says_what_was_seen():
    upgrade = upgrade_of(2).model_copy(update={"good": "old.txt"})
    results, run = search(upgrade, lambda has, number: 1.0, **FAILED)
    assert "the program passes, as it does with old.txt" in render_summary(run, results)


def test_two_that_are_needed_together():
    found = found_by(lambda has: BUG if has[3] >= 2 and has[11] >= 7 else 1.0)
    assert named(found) == [("p11", "7", "p3"), ("p3", "2", "p11")]
    assert (found.pins, len(found.cleared)) == (["p11<7"], 14)


@pytest.mark.parametrize(("first", "second"), [(3, 11), (11, 3)])
@pytest.mark.parametrize("other", [BUG, OTHER])
def test_two_that_are_each_enough(first, second, other):
    found = found_by(lambda has: BUG if has[first] >= 5 else other if has[second] >= 5 else 1.0)
    assert named(found) == [("p11", "5"), ("p3", "5")]
    assert sorted(found.pins) == ["p11<5", "p3<5"]


def test_a_mix_that_fails_in_another_way_blames_nobody():
    found = found_by(lambda has: OTHER if has[2] and not has[12] else BUG if has[5] >= 3 else 1.0)
    assert (named(found), found.pins) == ([("p5", "3")], ["p5<3"])


def test_what_needs_the_culprit_goes_back_with_it_and_is_not_cleared():
    def program(has):
        assert has[4] or not has[9]
        assert has[1] or not has[4]
        return BUG if has[4] else 1.0

    found = found_by(program, needs={4: [1], 9: [4]})
    assert (named(found), [one.package for one in found.held_back]) == ([("p4", "1")], ["p9"])
    assert "p1" in found.cleared
    assert "p9" not in found.cleared


def test_a_release_that_cannot_be_had_leaves_a_range_and_an_exact_pin():
    name = upgrade_of(16).name_of(Mix(1 << 5).at("p5", "3"))
    gone = [Obstacle(environment=name, reason="No wheel.", remedy="None.")]
    found = found_by(lambda has: BUG if has[5] >= 3 else 1.0, obstacles=gone)
    assert (named(found), found.culprits[0].unjudged, found.pins) == ([("p5", "4")], ["3"], ["p5==2"])


def test_a_dependency_that_the_upgrade_drops():
    missing = Failure(kind="exception", type="ModuleNotFoundError", message="No module named 'pkg_resources'")
    assert named(found_by(lambda has: missing if has[6] >= 8 else 1.0)) == [("p6", "8")]


@pytest.mark.parametrize("bad", [2.0, "NaN"])
def test_a_number(bad):
    found = found_by(lambda has: bad if has[7] >= 6 else 1.0, metric="seconds")
    assert (named(found), found.pins) == ([("p7", "6")], ["p7<6"])


def test_two_slowdowns_that_add_up():
    found = found_by(lambda has: 1 + 0.5 * (has[2] >= 4) + 0.4 * (has[9] >= 4), metric="seconds")
    assert sorted(found.pins) == ["p2<4", "p9<4"]


def test_nothing_is_blamed_for_a_harmless_upgrade_or_for_many_small_steps():
    harmless = found_by(lambda has: 1.0)
    assert (harmless.culprits, harmless.mixed, harmless.finished) == ([], [], True)
    gradual = found_by(lambda has: 1 + sum(has) / 150, count=6, metric="seconds")
    assert (gradual.culprits, gradual.pins, gradual.cleared, gradual.finished) == ([], [], [], True)


def test_a_flaky_program_gets_no_wrong_culprit():
    rates = culprit_rates("failure in half the trials", 3)
    assert (rates["wrong"], rates["right"]) == (0, 1)
    assert rates["most environments before releases"] <= 10
