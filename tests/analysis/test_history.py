import random

from repro.analysis.history import entry_of, merge, series_of
from repro.analysis.results import analyse
from repro.model.history import History
from tests.support.sharing import add_rounds, entry, finished_run, outcome, start_run, write_lock


def history(*entries):
    return History(entries={f"{item.run}/{item.trials}": item for item in entries})


def turns(*outcomes):
    """Of runs on days 0, 1, 2 and so on, as (day before, day after)."""
    [series] = series_of(history(*(entry(day, item) for day, item in enumerate(outcomes))))
    return [(int(turn.before.entry.run[4:]), int(turn.after.entry.run[4:])) for turn in series.turns]


def of_folders(*folders):
    found = {folder.path.name: entry_of(folder.read(), analyse(folder.read())) for folder in folders}
    return merge(History(), found, found)


def test_runs_are_ordered_by_time_whatever_their_names_and_arrival():
    entries = [entry(day, outcome(), run=f"r{9 - day}") for day in range(9)]
    [series] = series_of(history(*random.Random(1).sample(entries, 9)))
    assert [point.entry for point in series.points] == entries


def test_two_cards_that_always_differ_are_two_lines_and_one_change():
    cards = [outcome("reproduced", "GTX 1650"), outcome("not_reproduced", "RTX 2080")] * 3
    [series] = series_of(history(*(entry(day, item) for day, item in enumerate(cards))))

    assert {machine: len(points) for machine, points in series.machines.items()} == {"GTX 1650": 3, "RTX 2080": 3}
    [turn] = series.turns
    assert [(change.before, change.after) for change in turn.machine] == [("GTX 1650", "RTX 2080")]


def test_a_change_is_set_against_the_last_run_on_the_same_machine():
    assert turns(outcome(machine="A"), outcome(machine="B"), outcome("not_reproduced", "A")) == [(0, 2)]


def test_a_gap_is_marked_once_and_hides_no_change():
    gap = outcome("not_run")
    assert turns(outcome(), gap, gap, outcome()) == [(0, 1)]
    assert turns(outcome(), gap, outcome("not_reproduced")) == [(0, 1), (0, 2)]
    assert turns(gap, outcome()) == [(0, 1)]


def test_the_parts_of_a_run_are_no_changes_of_one_another():
    parts = (
        outcome(machine="T4", part="t4"),
        outcome("not_reproduced", "A100", part="a100"),
        outcome("not_run", part="h100"),
    )
    [series] = series_of(history(entry(0, *parts), entry(1, *parts)))
    assert series.turns == []


def test_a_stand_in_another_combination_and_another_metric_are_series_of_their_own():
    kinds = [{}, {"stand_in": True}, {"across": {"batch": 1}}, {"metric": "peak_gpu_bytes"}, {"scale": "difference"}]
    assert len(series_of(history(*(entry(day, outcome(**kind)) for day, kind in enumerate(kinds))))) == len(kinds)


def test_two_copies_of_a_run_count_once_as_the_longer():
    [series] = series_of(history(entry(0, outcome(), trials=20), entry(0, outcome("inconclusive"), trials=4)))
    assert [point.outcome.verdict for point in series.points] == ["reproduced"]


def test_a_change_of_verdict_stands_beside_the_change_of_lock(tmp_path):
    later = start_run(tmp_path, "run-2", day=1)
    write_lock(later, "2.2.0")

    [series] = series_of(of_folders(finished_run(tmp_path, ratio=1.0), add_rounds(later)))

    [turn] = series.turns
    assert (turn.before.outcome.verdict, turn.after.outcome.verdict) == ("not_reproduced", "reproduced")
    assert [(d.package, d.before, d.after) for d in turn.packages["env"]] == [("torch", "2.1.0", "2.2.0")]
    assert (turn.machine, turn.script, turn.terms) == ([], False, False)


def test_a_changed_script_is_named(tmp_path):
    later = add_rounds(start_run(tmp_path, "run-2", day=1, script="print('mended')"))
    [turn] = series_of(of_folders(finished_run(tmp_path, ratio=1.0), later))[0].turns
    assert (turn.packages, turn.script) == ({}, True)


def test_a_run_that_is_gone_takes_its_packages_with_it(tmp_path):
    saved = of_folders(finished_run(tmp_path))
    assert saved.packages
    assert merge(saved, [], {}) == History()
