"""A run that is cut off loses no finished trial, and leaves nothing running."""

import json
import resource
import signal
import textwrap

import pytest

from tests.support.project import STOPS, Project, alive, as_in_a_terminal, wait_until

# The fifth trial waits for as long as the file `hold` exists.
HELD = """
    if SEED == 3 and os.path.exists(P["hold"]):
        open(P["hold"], "w").write("%d %d %s" % (os.getpid(), os.getppid(), os.environ["TMPDIR"]))
        time.sleep(600)
    say(value=1 + P["side"])
"""


def held(tmp_path, preexec_fn=as_in_a_terminal):
    hold = tmp_path / "hold"
    hold.touch()
    project = Project(tmp_path, HELD, rounds=20, params={"environment": "here", "hold": str(hold)})
    process = project.start("run", "--out", project.out, preexec_fn=preexec_fn)
    wait_until(hold.read_text)
    return project, process, hold


@pytest.mark.parametrize(("sign", "code"), STOPS)
@pytest.mark.slow
def test_a_stopped_run_resumes(tmp_path, sign, code):
    project, process, hold = held(tmp_path)
    process.send_signal(sign)
    errors = process.communicate()[1]
    assert process.returncode == code
    *pids, scratch = hold.read_text().split()
    wait_until(lambda: not any(map(alive, pids)) and not (tmp_path / scratch).exists())
    before = project.trials()
    assert len(before) == 4
    assert not any(trial.failure for trial in before)
    if sign != signal.SIGKILL:
        assert "--resume" in errors
        assert json.loads((project.out / "results.json").read_text())["claims"][0]["verdict"] == "inconclusive"
    hold.unlink()
    with (project.out / "trials.jsonl").open("a") as lines:
        lines.write('{"scenario": "case", "rou')
    assert project.run("--resume")["verdict"] == "reproduced"
    assert project.trials()[:4] == before
    assert len(project.trials()) == 10


@pytest.mark.slow
def test_under_nohup_a_hang_up_is_ignored(tmp_path):
    _, process, _ = held(tmp_path, lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    process.send_signal(signal.SIGHUP)
    process.terminate()
    process.communicate()
    assert process.returncode == 143


@pytest.mark.slow
def test_killed_at_any_point_it_resumes(tmp_path):
    project = Project(tmp_path, "say(value=1 + SEED % 7 * P['side'] / 30)", rounds=30)
    for lines in (0, 1, 4, 7, 12):
        process = project.start("run", "--out", project.out, "--resume")
        project.wait_for_trials(lines)
        process.kill()
        process.communicate()
    assert project.run("--resume")["rounds"] == 30
    assert len({(trial.round, trial.cell["side"]) for trial in project.trials()}) == len(project.trials())


@pytest.mark.slow
def test_the_compile_cache_of_a_killed_run_is_removed_by_the_next(tmp_path):
    hold, temporary = tmp_path / "hold", tmp_path / "tmp"
    hold.touch()
    temporary.mkdir()
    script = "open(os.environ['TRITON_CACHE_DIR'] + '/kernel', 'w').close()" + textwrap.dedent(HELD)
    project = Project(tmp_path, script, cache="shared", params={"environment": "here", "hold": str(hold)})
    project.env["TMPDIR"] = str(temporary)
    process = project.start("run", "--out", project.out)
    wait_until(hold.read_text)
    worker = hold.read_text().split()[1]
    hold.unlink()
    project.repro("run", "--out", tmp_path / "beside")
    assert len(list(temporary.rglob("kernel"))) == 1, "a live run keeps its cache"
    process.kill()
    process.communicate()
    wait_until(lambda: not alive(worker))
    project.run("--resume")
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_half_a_round_is_never_paired_with_a_later_one(tmp_path):
    project = Project(tmp_path, "say(value=1)")
    project.run()
    lines = project.out / "trials.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:3]))
    assert project.run("--resume")["rounds"] == 3
    assert [trial.round for trial in project.trials()] == [1, 1, 2, 3, 3, 4, 4]


@pytest.mark.slow
def test_two_runs_cannot_share_a_folder(tmp_path):
    project, process, _ = held(tmp_path)
    assert "Another run is using" in project.repro("run", "--out", project.out, "--resume", code=2).stderr
    process.terminate()
    process.communicate()
    assert "already holds a run" in project.repro("run", "--out", project.out, code=2).stderr
    assert "is not empty" in project.repro("run", "--out", tmp_path, code=2).stderr
    assert len(project.trials()) == 4


@pytest.mark.slow
def test_a_changed_script_claim_or_environment_is_refused(tmp_path):
    project = Project(tmp_path, "say(value=1)")
    project.run()

    def refusal():
        return project.repro("run", "--out", project.out, "--resume", code=2).stderr

    for path, said in (
        (project.script, "script.py of 'case' has changed"),
        (project.out / "scripts/case/script.py", "planned with"),
    ):
        original = path.read_text()
        path.write_text(original + "\n# edited")
        assert said in refusal()
        path.write_text(original)
    project.matrix["environments"]["here"] = {"interpreter": "python3"}
    project.save()
    assert "'here' has changed" in refusal()
    project.case["claims"]["worse"]["margin"] = "50%"
    project.save()
    assert "'case' has changed" in refusal()
    assert len(project.trials()) == 6


@pytest.mark.registry
def test_a_changed_lock_is_refused(tmp_path):
    project = Project(tmp_path, "say(value=1)", environment={"python": "3.11"})
    project.run("--backend", "local")
    path = tmp_path / "images/here.lock.json"
    lock = json.loads(path.read_text())
    path.write_text(json.dumps(lock | {"conda": lock["conda"][1:]}))
    assert "lock of 'here' has changed" in project.repro("run", "--out", project.out, "--resume", code=2).stderr


@pytest.mark.slow
def test_when_nothing_more_can_be_written_the_run_stops_and_resumes(tmp_path):
    project = Project(tmp_path, "say(value=1, **{'m%d' % n: n for n in range(100)})", rounds=8)
    limit = (9000, 9000)
    stopped = project.repro(
        "run", "--out", project.out, code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "--resume" in stopped.stderr
    before = project.trials()
    assert 0 < len(before) < 16
    assert project.run("--resume")["verdict"] == "not_reproduced"
    assert project.trials()[: len(before)] == before


@pytest.mark.slow
def test_damage_inside_the_trials_is_named_not_skipped(tmp_path):
    project = Project(tmp_path, "say(value=1)")
    project.run()
    lines = project.out / "trials.jsonl"
    lines.write_text(lines.read_text().replace('"round":2', '"round":', 1))
    assert "trials.jsonl:3: damaged" in project.repro("report", project.out, code=2).stderr


@pytest.mark.slow
def test_an_environment_that_cannot_be_had_stops_only_its_claims(tmp_path):
    project = Project(tmp_path, "say(value=1)", claim={"across": {"environment": ["gone", "here"]}})
    project.matrix["environments"]["gone"] = {"interpreter": "/no/such/python"}
    project.save()
    gone, here = json.loads(project.repro("run", "--json").stdout)["claims"]
    assert (gone["verdict"], here["verdict"]) == ("not_run", "not_reproduced")
    assert "/no/such/python" in gone["reason"]
    assert gone["remedy"]
    assert (tmp_path / "reports/latest/summary.md").is_file()


@pytest.mark.slow
def test_an_interpreter_that_was_upgraded_meanwhile_is_refused(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/library.py").write_text("__version__ = '1.0'")
    project = Project(tmp_path, "import library\nsay(value=1)", env={"PYTHONPATH": str(tmp_path / "site")})
    project.run()
    lines = project.out / "trials.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:4]))
    (tmp_path / "site/library.py").write_text("__version__ = '2.0.1'")
    assert "library was 1.0, and is 2.0.1" in project.repro("run", "--out", project.out, "--resume", code=2).stderr
    assert len(project.trials()) == 4
