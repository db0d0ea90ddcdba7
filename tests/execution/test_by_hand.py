"""A trial measures what a person would get by running the program by hand."""

import importlib
import json
import subprocess
import sys

import pytest

from repro.backends.base import PYTHON_PATH
from repro.errors import BadInput
from tests.support.project import Project
from tests.support.trials import one_trial

MIB = 2**20
starts = pytest.mark.parametrize("start", ["fork", "cold"])


@pytest.fixture
def read(monkeypatch):
    monkeypatch.syspath_prepend(PYTHON_PATH)

    def read(text, *patterns):
        output = importlib.import_module("_repro.output").Output(list(patterns))
        output.feed(text.encode(), True)
        return output.close()["metrics"]

    return read


@pytest.mark.parametrize(
    ("text", "metrics"),
    [
        ('training... {"loss": 0.1}\n', {"loss": 0.1}),
        ('\r 33%|███ | 1/3 [00:00<00:00, 6.6it/s]{"loss": 0.1}\n', {"loss": 0.1}),
        ('\x1b[32m{"loss": 0.1}\x1b[0m\n', {"loss": 0.1}),
        ('{"a": 1}{"b": 2}\n\n', {"a": 1, "b": 2}),
        ('rank 0: {"a": nan, "b": {"c": 1}} {"d": 2}', {"a": "NaN", "b.c": 1, "d": 2}),
        ('[{"a": 1}, {"a": 2}]\n', {}),
        ('{"a": 1}\nresult: {\n  "a": 2,\n  "b": {\n    "c": 3\n  }\n}\n', {"a": 2, "b.c": 3}),
        ('Model {\n  {"a": 1}\n{"b": 2}\nloop {\n  {"c": 3}', {"a": 1, "b": 2, "c": 3}),
        ('{"a": tensor(1), "b": {"c": 1}}\n', {}),
        ('{"time": "2.5 ms", "memory": "2 KiB", "x": "3 cats"}', {"time": 0.0025, "memory": 2048, "x": '"3 cats"'}),
    ],
)
def test_a_metric_is_found_wherever_it_stands_in_a_line(read, text, metrics):
    assert read(text) == metrics


@pytest.mark.parametrize(
    ("pattern", "line", "value"),
    [
        (r"Median: (?P<time>[\d.]+)", "Median: 900.00 us", 0.0009),
        (r"Median: (?P<time>[\d.]+)", "Median: 2.70 ms", 0.0027),
        (r"Median: (?P<time_ms>[\d.]+)", "Median: 900 µs ± 3 µs", 0.9),
        (r"Median: (?P<time>[\d.]+) ms", "Median: 2.70 ms", 2.7),
        (r"Median: (?P<time>[\d.]+)\s*(us|ms)", "Median: 900 us", 0.0009),
        (r"Median: (?P<time>[\d.]+) \w+", "Median: 2 sec per loop", 2),
        (r"took (?P<time>\S+)", "took 12ms", 0.012),
        (r"Wall time: (?P<time>\d+)", "Wall time: 1min 3s", 63),
        (r"peak (?P<memory>[\d.]+)", "peak 1.5 GiB", 1.5 * 2**30),
        (r", (?P<speed>[\d.]+)", "[00:01, 4.00s/it]", 0.25),
        (r", (?P<speed>[\d.]+)", "[00:01, 4.00it/s]", 4),
        (r"took (?P<time_ms>[\d.]+)", "took 1,900 ms", 1900),
        (r"took (?P<time_ms>[\d.,]+)", "took 1,900.5 ms", 1900.5),
        (r"(?P<time>[\d.]+) ms", "took 1,900 ms", 1900),
        (r"(?P<time>[\d.]+) ms", "took 1.9e-03 ms", 0.0019),
        (r"(?P<first>\d+),\d+", "1,900", 1),
        (r"\d+,(?P<second>\d+)", "1,900", 900),
        (r"epoch (?P<time>\d+)", "epoch 1m 56s", 116),
        (r"epoch (?P<time>\d+)", "epoch 1h2m3s", 3723),
        (r"rate (?P<rate>[\d.]+)", "rate 1.2k tokens/s", 1200),
        (r"peak (?P<rss_mib>[\d.]+)", "peak 1.5G", 1536),
        (r"size (?P<size>[\d.]+)M", "size 1.5M", 1.5),
        (r"loss (?P<loss>[\d.]+)", "loss 1.5e-05", 1.5e-5),
        (r"loss (?P<loss>[\d.]+)", "loss 1.5 min: 0.3", 1.5),
        (r"loss (?P<loss>[\d.]+)", "loss 1.5 seconds_left=3", 1.5),
    ],
)
def test_units_are_read(read, pattern, line, value):
    assert list(read(line, pattern).values()) == [pytest.approx(value)]


@pytest.mark.slow
def test_a_pattern_that_backtracks_is_refused_by_name(tmp_path):
    script = "print('Loading the pretrained checkpoint from the local cache folder now')"
    with pytest.raises(BadInput, match=r"The pattern '\(\\w\+ \?\)\+: \(\?P<loss>.*Loading the pretrained"):
        one_trial(tmp_path, script, patterns=[r"x(?P<x>\d)", r"(\w+ ?)+: (?P<loss>[\d.]+)"])


@pytest.mark.slow
def test_so_is_one_that_names_a_failure(tmp_path):
    claim = {"metric": "failed", "fails_with": {"message": r"(\w+ ?)+: shape"}}
    script = "raise ValueError('Loading the pretrained checkpoint from the local cache folder failed')"
    assert "takes too long" in Project(tmp_path, script, claim=claim).repro("run", code=2).stderr


@starts
@pytest.mark.slow
def test_two_processes_that_print_lose_no_point(tmp_path, start):
    script = """
        import json, multiprocessing
        def count(barrier):
            for step in range(200):
                barrier.wait(); print(json.dumps({"step": step, "loss": 0.1}))
        barrier = multiprocessing.Barrier(2)
        for _ in range(2): multiprocessing.Process(target=count, args=(barrier,)).start()
    """
    assert len(one_trial(tmp_path, script, start, env={"PYTHONUNBUFFERED": "1"}).curves["loss"]) == 400


@starts
def test_output_is_buffered(tmp_path, start, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    assert one_trial(tmp_path, "import os\nprint('late')\nos.write(1, b'early\\n')", start).log == "early\nlate\n"


@starts
@pytest.mark.slow
def test_memory_covers_all_processes_and_counts_a_shared_page_once(tmp_path, start):
    script = """
        import multiprocessing, time
        shared = b"s" * (60 << 20)
        def hold(barrier):
            block = b"x" * (30 << 20)
            barrier.wait(); time.sleep(0.5)
        barrier = multiprocessing.Barrier(4)
        for _ in range(4): multiprocessing.Process(target=hold, args=(barrier,)).start()
    """
    assert one_trial(tmp_path, script, start).metrics["peak_rss_bytes"] == pytest.approx(185 * MIB, abs=20 * MIB)


@starts
def test_files_that_were_never_closed_are_written(tmp_path, start):
    script = """
        import os, sys, logger
        class Tee:
            def __init__(self): self.out, self.file = sys.stdout, open(os.environ["REPRO_ARTIFACTS"] + "/tee.log", "w")
            def write(self, text): self.out.write(text); self.file.write(text)
            def flush(self): pass
        sys.stdout = Tee()
        print('{"loss": 1}')
    """
    logger = "import os\nfile = open(os.environ['REPRO_ARTIFACTS'] + '/module.log', 'w')\nfile.write('kept')"
    trial = one_trial(tmp_path, script, start, files={"logger.py": logger})
    assert (trial.artifacts, trial.metrics["loss"]) == ({"tee.log": b'{"loss": 1}\n', "module.log": b"kept"}, 1)


def test_the_users_module_is_imported_where_the_worker_has_one_of_that_name(tmp_path):
    files = {"select.py": "MINE = 1", "json.py": "MINE = 2"}
    script = "import json, select\nprint(select.MINE, json.MINE)"
    assert "named as json.py" in one_trial(tmp_path, script, files=files).unsafe
    assert one_trial(tmp_path, script, "cold", files=files).log == "1 2\n"


@pytest.mark.slow
def test_a_module_that_the_script_does_not_import_never_runs(tmp_path):
    project = Project(tmp_path, "say(value=1)")
    for name in ("platform", "json", "shutil"):
        (tmp_path / f"{name}.py").write_text(f"open({str(tmp_path / 'it-ran')!r}, 'w').close()")
    project.script.write_text("import os\nos.environ['REPRO_PARAMS']\nprint('{\"value\": 1}')")
    assert project.run()["baseline"] == 1
    assert not (tmp_path / "it-ran").exists()


@pytest.mark.slow
def test_modules_beside_the_script_are_found(tmp_path):
    project = Project(
        tmp_path, "from models import net\nimport importlib\nimportlib.import_module('late')\nsay(value=1)"
    )
    prints = "print('{\"value\": 1}')"
    files = {"models/net.py": "", "late.py": "", "real/t.py": "import helper\n" + prints, "real/helper.py": ""}
    files |= {"pk/__init__.py": "", "pk/train.py": "from . import part\nimport late\n" + prints, "pk/part.py": ""}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "link.py").symlink_to("real/t.py")
    rest = {key: value for key, value in project.case.items() if key != "script"}
    project.matrix["scenarios"] |= {"link": rest | {"script": "link.py"}, "m": rest | {"command": "python -m pk.train"}}
    project.save()
    project.repro("run", "--out", project.out)
    assert {(trial.scenario, trial.metrics.get("value")) for trial in project.trials()} == {
        ("case", 1),
        ("link", 1),
        ("m", 1),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "code"),
    [
        ({}, "factors_unread"),
        ({"start": "cold"}, "factors_unread"),
        ({"command": "python script.py {side}"}, None),
        ({"claim": {"baseline": {"environment": "here"}, "candidate": {"environment": "twin"}}}, "same_environment"),
    ],
)
def test_sides_that_the_program_cannot_tell_apart_are_not_called_the_same(tmp_path, how, code):
    project = Project(tmp_path, "print('{\"seconds\": 1}')", prelude="", rounds=8, **how)
    project.case["claims"]["worse"]["metric"] = "seconds"
    project.matrix["environments"]["twin"] = {"interpreter": sys.executable}
    project.save()
    claim = project.run()
    assert (claim["verdict"], claim["because"] and claim["because"]["code"]) == (
        "inconclusive" if code else "not_reproduced",
        code,
    )


@pytest.mark.registry
def test_an_interpreter_and_a_pinned_environment_get_the_same_variables(tmp_path):
    script = "say(value=int(os.environ.get('OMP_NUM_THREADS', 99)), given=int(os.environ['GIVEN']))"
    project = Project(tmp_path, script, claim={"candidate": {"side": 0, "environment": "pinned"}}, env={"GIVEN": "1"})
    project.matrix["environments"]["pinned"] = {"python": "3.11"}
    project.env["OMP_NUM_THREADS"] = "1"
    project.save()
    said = project.repro("run", "--backend", "local", "--out", project.out).stderr
    assert {(trial.metrics["value"], trial.metrics["given"]) for trial in project.trials()} == {(99, 1)}
    assert "neither side gets your OMP_NUM_THREADS" in " ".join(said.split())


PYPROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "mylib"
version = "1.0"
[tool.setuptools]
py-modules = ["mylib"]
"""


@pytest.mark.registry
def test_each_side_imports_the_version_that_it_is_named_for(tmp_path):
    project = Project(tmp_path, "import mylib, helper\nsay(seconds=mylib.COST)", rounds=8)
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    (tmp_path / "helper.py").write_text("")
    git = "git -c user.name=a -c user.email=a@example.invalid"
    for cost in (1, 2):
        (tmp_path / "mylib.py").write_text(f"COST = {cost}")
        commands = f"git init -q && git add mylib.py pyproject.toml && {git} commit -qm c && git tag c{cost}"
        subprocess.run(commands, shell=True, cwd=tmp_path, check=True)
        source = {"lib": {"git": ".", "commit": f"c{cost}"}}
        project.matrix["environments"][f"c{cost}"] = {"interpreter": sys.executable, "sources": source}
    sides = {"baseline": {"environment": "c1"}, "candidate": {"environment": "c2"}}
    base = {"claims": {"worse": {"metric": "seconds", **sides}}, "rounds": 8}
    (tmp_path / "pushes.py").write_text(
        f"import sys\nsys.path.insert(0, {str(tmp_path)!r})\n{project.script.read_text()}"
    )
    (tmp_path / "ignores.py").write_text("print('{\"seconds\": 1}')")
    project.matrix["scenarios"] = {name: base | {"script": f"{name}.py"} for name in ("script", "pushes", "ignores")}
    project.save()
    claims = json.loads(project.repro("run", "--json", "--backend", "local", "--out", project.out).stdout)["claims"]
    assert [(claim["verdict"], claim["because"] and claim["because"]["code"]) for claim in claims] == [
        ("reproduced", None),
        ("inconclusive", "wrong_version"),
        ("inconclusive", "never_imported"),
    ]
