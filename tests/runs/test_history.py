import json
import shutil

import pytest

from repro.cli.main import main
from repro.errors import BadInput
from repro.model.history import History
from repro.report.history import history_lines, render_history
from repro.runs.folder import RunFolder, point_latest
from repro.runs.history import refresh_index, write_index
from tests.support.browser import PHONE, chromium, visit
from tests.support.sharing import add_rounds, entry, finished_run, links_in, outcome, start_run


def runs(indexed):
    return sorted(item.run for item in indexed.history.entries.values())


def test_the_index_links_each_finished_run_once(tmp_path):
    point_latest(finished_run(tmp_path))
    finished_run(tmp_path, "run-2", day=1).path.rename(tmp_path / "my run #2")
    start_run(tmp_path, "under-way")

    assert runs(write_index(tmp_path)) == ["run-1", "run-2"]
    assert set(links_in((tmp_path / "index.html").read_text())) == {"run-1/index.html", "my%20run%20%232/index.html"}


def test_only_what_is_new_or_changed_is_read(tmp_path, monkeypatch):
    _, resumed, gone = (finished_run(tmp_path, f"run-{day}", day=day, rounds=2) for day in range(3))
    write_index(tmp_path)
    add_rounds(resumed)
    shutil.rmtree(gone.path)
    read, really_read = [], RunFolder.read
    monkeypatch.setattr(RunFolder, "read", lambda folder: read.append(folder.path.name) or really_read(folder))

    entries = write_index(tmp_path).history.entries.values()

    assert read == ["run-1"]
    assert {item.run: item.trials for item in entries} == {"run-0": 4, "run-1": 20}


@pytest.mark.parametrize("name", ["results.json", "plan.json", "trials.jsonl", "locks/env.json"])
def test_a_damaged_run_is_named_and_keeps_no_other_off_the_page(tmp_path, name):
    finished_run(tmp_path)
    (finished_run(tmp_path, "run-2").path / name).write_bytes(b"\xff{\n")
    (tmp_path / "history.json").write_text('{"format":')

    indexed = write_index(tmp_path)

    assert runs(indexed) == ["run-1"]
    assert [problem.partition(":")[0] for problem in indexed.damaged] == ["run-2"]
    assert "1 run could not be read" in (tmp_path / "index.html").read_text()


@pytest.mark.parametrize("name", ["index.html", "history.json"])
def test_someones_own_file_is_not_overwritten_and_fails_no_run(tmp_path, name):
    finished_run(tmp_path)
    (tmp_path / name).write_text('{"loss": [1, 2]}')

    refresh_index(tmp_path)

    assert (tmp_path / name).read_text() == '{"loss": [1, 2]}'
    with pytest.raises(BadInput, match="would be overwritten"):
        write_index(tmp_path)


def test_the_command_gives_card_against_verdict(tmp_path, capsys):
    finished_run(tmp_path, gpu="GTX 1650")
    finished_run(tmp_path, "run-2", day=1, gpu="RTX 2080", ratio=0.5)

    assert main(["history", str(tmp_path)]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert main(["history", str(tmp_path), "--json"]) == 0
    [claim] = json.loads(capsys.readouterr().out)["claims"]

    assert [line.partition(" (")[0] for line in lines[1:3]] == ["  GTX 1650: Reproduced", "  RTX 2080: Not reproduced"]
    assert [(change["from"]["run"], change["to"]["run"]) for change in claim["changes"]] == [("run-1", "run-2")]
    assert main(["history", str(tmp_path / "run-1")]) == 2


@pytest.mark.browser
def test_two_thousand_runs_on_three_cards_in_a_browser(tmp_path):
    cards = ["GTX 1650", "RTX 2080", "<script>alert(1)</script>"]
    entries = {
        str(day): entry(day, outcome("reproduced" if day % 3 == 0 and day >= 900 else "not_reproduced", cards[day % 3]))
        for day in range(2000)
    }
    (tmp_path / "index.html").write_text(render_history(History(entries=entries), lambda run: f"{run}/index.html"))

    with chromium() as browser, visit(browser, tmp_path / "index.html", viewport=PHONE, dark=True) as seen:
        rows = seen.page.locator(".machines tbody tr")
        table = dict(zip(rows.locator("th").all_inner_texts(), rows.locator(".verdict").all_inner_texts(), strict=True))
        assert table == dict(zip(cards, ("Reproduced", "Not reproduced", "Not reproduced"), strict=True))
        lines = seen.page.locator("path.line").evaluate_all("paths => paths.map(path => path.getAttribute('d'))")
        assert sorted(line.count("L") + 1 for line in lines) == [666, 667, 667]
        assert seen.page.locator("figure:has(path.turns) figcaption").all_inner_texts() == ["GTX 1650 · 667 runs"]
        names = seen.page.locator(".runs tbody td:first-child").all_text_contents()
        assert names == [f"run-{day:04d}" for day in reversed(range(2000))]
        assert (seen.overflow, seen.errors) == (0, [])


def test_a_sure_failure_is_no_percentage():
    history = History(entries={"0": entry(0, outcome(metric="failed", scale="difference", threshold=0.1, effect=1))})
    assert history_lines(history)[1] == "  NVIDIA T4: Reproduced (every time, 1 run)"
    assert "<b>every time</b>" in render_history(history, lambda run: run)
