"""The script contract, through the real command and real workers."""

import json
import shutil
import subprocess
import sys

import pytest

from repro.backends.base import PYTHON_PATH
from tests.support.project import Project, alive

MIB = 2**20


@pytest.mark.slow
def test_factors_seeds_rounds_and_the_runs_folder(tmp_path):
    project = Project(
        tmp_path / "a földer", "print(json.dumps({'value': 1 + P['side'], 'seed': SEED, 'n': P['n']}))", rounds=20
    )
    project.case["params"]["n"] = 7
    project.save()
    claim = project.run("--seed", 100)
    wanted = {"verdict": "reproduced", "baseline": 1, "candidate": 2, "rounds": 5, "interval": [2, 2], "scale": "ratio"}
    assert claim | wanted == claim
    assert (claim["causes"], claim["stand_in"], claim["reason"]) == ([["side"]], False, None)
    trials = project.trials()
    assert sorted(t.metrics["seed"] for t in trials) == [101, 101, 102, 102, 103, 103, 104, 104, 105, 105]
    assert len({trial.cell["side"] for trial in trials[::2]}) == 2, "the order is shuffled"
    assert all(t.metrics["n"] == 7 and t.metrics["failed"] == 0 and t.metrics["wall_seconds"] > 0 for t in trials)
    assert (trials[0].ran_on.python, trials[0].ran_on.pinned) == (sys.version.split()[0], False)
    assert json.loads((project.out / "results.json").read_text())["claims"] == [claim]
    page = (project.out / "index.html").read_text()
    (project.out / "index.html").unlink()
    project.repro("report", project.out)
    assert (project.out / "index.html").read_text() == page


@pytest.mark.slow
@pytest.mark.parametrize(("at", "value"), [("last", 4), ("min", 1), ("max", 7), ("mean", 4), (2, 1)])
def test_curves(tmp_path, at, value):
    project = Project(tmp_path, "for step, v in enumerate([7, 1, 4], 1): say(step=step, value=v)", claim={"at": at})
    assert project.run()["baseline"] == value
    assert project.trials()[0].curves == {"value": [(1, 7), (2, 1), (3, 4)]}


@pytest.mark.slow
def test_a_command_with_placeholders_patterns_data_and_artifacts(tmp_path):
    script = """
        name, corpus, seed, artifacts = sys.argv[1:]
        assert name == P["name"] and int(seed) == SEED and open(corpus).read() == "words"
        print("\\x1b[1mStep 100/500; acc:\\x1b[0m", 20 - 10 * P["side"], file=sys.stderr)
        open(os.path.join(artifacts, "plot.txt"), "w").write("drawn")
        os.symlink(corpus, os.path.join(artifacts, "link"))
    """
    project = Project(
        tmp_path,
        script,
        command="python script.py {name} {corpus} {seed} {artifacts}",
        params={"environment": "here", "name": "a b; $(false)"},
        data={"corpus": "corpus.txt"},
        patterns=[r"Step (?P<step>\d+)/\d+; acc: (?P<value>\S+)"],
        claim={"better": "higher"},
    )
    assert "cannot be read" in project.run()["reason"]
    (tmp_path / "corpus.txt").write_text("words")
    assert project.run("--resume")["verdict"] == "reproduced"
    trial = project.trials(side=1)[0]
    assert (trial.start, trial.curves) == ("cold", {"value": [(100, 10)]})
    assert [(project.out / path).read_text() for path in trial.artifacts] == ["drawn"]
    assert "left out: link" in trial.warnings[0]


@pytest.mark.slow
def test_a_run_is_not_resumed_on_other_data(tmp_path):
    project = Project(tmp_path, "say(value=len(open(P['corpus']).read()))", data={"corpus": "corpus.txt"})
    (tmp_path / "corpus.txt").write_text("words")
    assert project.run()["baseline"] == 5
    lines = project.out / "trials.jsonl"
    lines.write_text("".join(lines.read_text().splitlines(keepends=True)[:2]))
    (tmp_path / "corpus.txt").write_text("other")
    assert "is not what this run was made with" in project.run("--resume")["reason"]


FAILURES = {
    "raise KeyError('lost')": ("exception", "KeyError", "'lost'"),
    "raise ValueError('half \\ud800')": ("exception", "ValueError", "half ?"),
    "print('ERROR: bad\\nbye'); sys.exit(4)": ("exception", "SystemExit", "exit status 4. ERROR: bad"),
    "import ctypes; ctypes.string_at(0)": ("signal", "SIGSEGV", ""),
    "os.abort()": ("signal", "SIGABRT", ""),
    "bytearray(2**60)": ("out_of_memory", "MemoryError", ""),
    "x = b'x' * 2**29; time.sleep(60)": ("out_of_memory", None, "it passed the scenario's memory limit"),
    "input()": ("exception", "EOFError", "EOF when reading a line"),
}


@pytest.mark.parametrize("start", ["fork", "cold"])
@pytest.mark.slow
def test_failures_are_classed(tmp_path, start):
    claim = {"across": {"code": list(FAILURES)}}
    project = Project(
        tmp_path, "P['side'] and exec(P['code']); say(value=1)", claim=claim, start=start, limits={"memory": "300MiB"}
    )
    assert project.run()["verdict"] == "not_run"
    for code, expected in FAILURES.items():
        trial = project.trials(code=code, side=1)[0]
        assert (trial.failure.kind, trial.failure.type, trial.failure.message) == expected
        assert trial.metrics["failed"] == 1
    assert "KeyError: 'lost'" in project.log(project.trials(side=1, code="raise KeyError('lost')")[0])


@pytest.mark.slow
def test_a_hang_is_a_timeout_and_keeps_its_log(tmp_path):
    script = "import signal\nsignal.signal(15, signal.SIG_IGN)\nprint('began')\n"
    script += "SEED == 1 and P['side'] and time.sleep(600)\nsay(value=1)"
    project = Project(tmp_path, script, timeout="3s")
    assert project.run()["verdict"] == "inconclusive"
    trial = project.trials(side=1)[0]
    assert (trial.failure.kind, project.log(trial)) == ("timeout", "began\n")


@pytest.mark.slow
def test_children_do_not_outlive_their_trial(tmp_path):
    script = "import subprocess\nsay(value=1, child=subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    project = Project(tmp_path, script)
    assert project.run()["verdict"] == "not_reproduced"
    assert not any(alive(int(trial.metrics["child"])) for trial in project.trials())


@pytest.mark.slow
def test_a_trial_whose_worker_is_lost_runs_again(tmp_path):
    script = """
        if P["side"] and not os.path.exists(P["mark"]):
            open(P["mark"], "w"), os.kill(os.getppid(), 9), time.sleep(60)
    """
    params = {"environment": "here", "mark": str(tmp_path / "mark")}
    project = Project(tmp_path, script, claim={"metric": "failed", "margin": 0.7}, params=params)
    assert project.run()["verdict"] == "not_reproduced"
    assert [trial.failure for trial in project.trials()] == [None] * 6
    assert (tmp_path / "mark").exists()


@pytest.mark.slow
def test_a_script_that_always_loses_its_worker_is_not_run(tmp_path):
    project = Project(tmp_path, "P['side'] and (os.kill(os.getppid(), 9), time.sleep(60))", claim={"metric": "failed"})
    found = project.run()
    assert (found["verdict"], project.trials(side=1)) == ("not_run", [])
    assert "worker was lost" in found["reason"]


@pytest.mark.slow
def test_a_gigabyte_of_output_and_bytes_that_are_not_text(tmp_path):
    script = """
        say(early=1)
        for _ in range(1024 * ((SEED, P["side"]) == (1, 1))):
            sys.stdout.buffer.write(b"x" * 2**20)
        sys.stdout.buffer.write(b"\\n\\xff\\xfe{\\n{broken\\n[1]\\n")
        say(value=1)
    """
    project = Project(tmp_path, script)
    assert project.run()["verdict"] == "not_reproduced"
    trial = project.trials(side=1)[0]
    assert trial.metrics["early"] == 1
    assert (project.out / trial.log).stat().st_size < 1.1 * MIB
    assert "bytes left out" in project.log(trial)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("printed", "verdict", "said"),
    [
        ("value=float('nan')", "reproduced", "gave NaN for value"),
        ("value=10**400", "reproduced", "gave Infinity for value"),
        ("value='0.5'", "not_run", "which is no number"),
        ("value=None", "not_run", "gave null"),
        ("valeu=1", "not_run", "gave no metric named value"),
    ],
)
def test_what_is_no_number_is_never_read_as_one(tmp_path, printed, verdict, said):
    claim = Project(tmp_path, f"say({printed}) if P['side'] else say(value=1)").run()
    assert (claim["verdict"], claim["candidate"]) == (verdict, None)
    assert said in (claim["reason"] or claim["notes"][0])


@pytest.mark.parametrize("start", ["fork", "cold"])
@pytest.mark.slow
def test_peak_memory_is_net_of_libraries_but_not_of_the_scenarios_own_modules(tmp_path, start):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/heavy.py").write_text(f"__version__ = '3.1'\nweight = b'x' * {200 * MIB}")
    (tmp_path / "own.py").write_text(f"import heavy\nweight = b'x' * {50 * MIB}")
    script = f"import own\nx = b'x' * (P['side'] * {100 * MIB})\ndel x"
    project = Project(
        tmp_path, script, claim={"metric": "peak_rss_bytes"}, start=start, env={"PYTHONPATH": str(tmp_path / "site")}
    )
    claim = project.run()
    assert (claim["baseline"], claim["candidate"]) == pytest.approx((50 * MIB, 150 * MIB), abs=12 * MIB)
    assert project.trials()[0].ran_on.packages["heavy"] == "3.1"


@pytest.mark.slow
def test_nothing_leaks_from_one_trial_to_the_next(tmp_path):
    script = """
        import builtins, tempfile
        places = [".", tempfile.gettempdir(), os.environ["REPRO_ARTIFACTS"], os.environ["TORCHINDUCTOR_CACHE_DIR"]]
        marks = [os.path.join(place, "mark") for place in places]
        seen = [hasattr(builtins, "mark"), "MARK" in os.environ, *map(os.path.exists, marks)]
        say(value=sum(seen), worker=os.getppid())
        builtins.mark = os.environ["MARK"] = "1"
        for mark in marks:
            open(mark, "w").close()
        open(__file__, "w").write("raise SystemExit(1)")
    """
    project = Project(tmp_path / "fresh", script)
    project.run()
    assert [trial.metrics["value"] for trial in project.trials()] == [0] * 6
    assert len({(t.round, t.metrics["worker"]) for t in project.trials()}) == 3
    assert len({trial.metrics["worker"] for trial in project.trials()}) == 3
    shared = Project(tmp_path / "shared", script, cache="shared")
    shared.run()
    assert [trial.metrics["value"] for trial in shared.trials()] == [0, 1, 1, 1, 1, 1]


LIKE_PYTHON = """
    import atexit, multiprocessing, pickle, threading
    class Mine: pass
    def square(x): return x * x
    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            say(value=pool.apply(square, (3,)))
        say(pickled=type(pickle.loads(pickle.dumps(Mine()))) is Mine, arguments=len(sys.argv))
        say(path=sys.path[0] == os.path.dirname(os.path.abspath(__file__)))
        threading.Thread(target=lambda: (time.sleep(0.1), say(thread=1))).start()
        atexit.register(say, at_exit=1)
        unclosed = open(os.path.join(os.environ["REPRO_ARTIFACTS"], "unclosed"), "w")
        unclosed.write("flushed")
"""


@pytest.mark.slow
@pytest.mark.parametrize("start", ["fork", "cold"])
def test_a_trial_acts_as_python_would(tmp_path, start):
    project = Project(tmp_path, LIKE_PYTHON, start=start)
    project.run()
    trial = project.trials()[0]
    assert (
        trial.metrics | {"value": 9, "pickled": 1, "arguments": 1, "path": 1, "thread": 1, "at_exit": 1}
        == trial.metrics
    )
    assert ((project.out / trial.artifacts[0]).read_text(), trial.start) == ("flushed", start)


HELPED = """
    import repro_helper
    if repro_helper.params(other=0)["side"] == 2:
        repro_helper.skip("no such card")
    calls = iter([0.3, 0, 0, 0])
    repro_helper.timed(lambda: time.sleep(next(calls)), warmup=1, repeat=3)
    with repro_helper.peak_memory("value"):
        x = b"x" * (40 << 20)
"""


@pytest.mark.slow
def test_the_helper(tmp_path):
    project = Project(tmp_path, HELPED, claim={"candidate": {"side": 2}})
    claim = project.run()
    assert (claim["verdict"], claim["rounds"]) == ("not_run", 1)
    assert "no such card" in claim["reason"]
    metrics = project.trials(side=0)[0].metrics
    assert metrics["seconds_call_1"] >= 0.3 > metrics["seconds"]
    assert metrics["value"] == pytest.approx(40 * MIB, rel=0.1)


@pytest.mark.registry
@pytest.mark.parametrize("start", ["fork", "cold"])
def test_the_worker_and_helper_run_on_python_3_6(tmp_path, start):
    project = Project(tmp_path, HELPED, environment={"python": "3.6"}, start=start, claim={"margin": "50%"}, rounds=8)
    assert project.run("--backend", "local")["verdict"] == "not_reproduced"
    assert project.trials()[0].ran_on.python.startswith("3.6.")


def test_the_helper_works_alone_without_repro(tmp_path):
    shutil.copy(PYTHON_PATH / "repro_helper.py", tmp_path)
    code = "import repro_helper as h; h.report(value=h.params(n=3)['n'] + h.seed())"
    assert subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, env={}) == b'{"value": 3}\n'


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "patterns"),
    [
        ('{"step": %d, "value": %s}', []),
        ("Step %d; acc: %s;", [r"Step (?P<step>\d+); acc: (?P<value>[\d.]+)"]),
        ("Step %d; acc: %s;", [r"Step (?P<step>\d+); acc: (?P<value>\d+\.\d+)"]),
    ],
)
def test_a_curve_that_turns_to_nan_does_not_end_at_its_last_number(tmp_path, line, patterns):
    script = f"for step in (1, 2): print({line!r} % (step, float('nan') if step * P['side'] == 2 else 0.5))"
    claim = Project(tmp_path, script, patterns=patterns).run()
    assert (claim["verdict"], "gave NaN" in claim["notes"][0]) == ("reproduced", True)


@pytest.mark.slow
def test_a_summary_needs_a_curve_and_survives_its_thinning(tmp_path):
    assert "gave no curve" in Project(tmp_path / "a", "say(value=1)", claim={"at": "max"}).run()["reason"]
    script = "for step in range(20_005): say(step=step, value=1 + 99 * P['side'] * (step == 7))"
    assert Project(tmp_path / "b", script, claim={"at": "max"}).run()["candidate"] == 100


@pytest.mark.slow
def test_if_one_environment_cannot_fork_none_does(tmp_path):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nsleep 20 >/dev/null 2>&1 &\nexec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    project = Project(tmp_path, "say(value=1)", claim={"candidate": {"side": 1, "environment": "wrapped"}})
    project.matrix["environments"]["wrapped"] = {"interpreter": str(wrapper)}
    project.save()
    assert project.run()["verdict"] == "not_reproduced"
    assert {trial.start for trial in project.trials()} == {"cold"}


@pytest.mark.slow
def test_a_relative_python_path_and_a_long_artifact_name(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/mine.py").write_text("VALUE = 3")
    script = "import mine\nopen(os.environ['REPRO_ARTIFACTS'] + '/' + 'a' * 250, 'w').close()\nsay(value=mine.VALUE)"
    assert Project(tmp_path, script, files=["src"], env={"PYTHONPATH": "src"}).run()["baseline"] == 3
