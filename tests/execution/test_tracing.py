"""Before two sides are called the same, a traced trial of each shows that what differs ran."""

import json
import textwrap

import pytest

from repro.execution.tracing import Tracing
from repro.model.plan import PlannedScenario, Program
from repro.model.reach import Reach, traced
from repro.model.run import RanOn, Trial
from repro.runs.folder import RunFolder
from tests.support import forked
from tests.support.project import Project
from tests.support.trees import HERE, Repo
from tests.support.trials import one_trial

pytestmark = pytest.mark.slow
LOAD = "import json, os, sys\nP = json.loads(os.environ['REPRO_PARAMS'])\n"


def reach_of(tmp_path, script, start="fork", **more):
    request = {"differing": ["lr"], "factors": True, "since": 0, "home": "/none", "not_outside": []}
    request |= {"checkout": None, "against": None}
    cell = {"environment": "here", "lr": 0.5, "size": 2}
    trial = one_trial(tmp_path, script, start, cell=cell, trace=request, **more)
    assert trial.failure is None, trial.log
    return trial.reach


MODEL = "class Model:\n    def __init__(self, size, {}, **rest):\n        {}\n"


@pytest.mark.parametrize(
    ("script", "read"),
    [
        ("P['size']; print(P)", False),
        ("P.get('lr')", True),
        ("for name in P: pass", True),
        ("dict(**P)", True),
        ("import repro_helper; repro_helper.params(a=1)['size']", False),
        ("import repro_helper; repro_helper.params(lr=1)['lr']", True),
        (MODEL.format("rate=1", "self.rate = rate") + "Model(**P)", False),
        (MODEL.format("rate=1", "self.rate = rest.get('lr')") + "Model(**P)", True),
        (MODEL.format("lr", "self.lr = lr") + "Model(**P)", False),
        (MODEL.format("lr", "self.lr = lr") + "Model(**P).lr", True),
        (MODEL.format("lr", "self.rate = 2 * lr") + "Model(**P)", True),
        ("def inner(lr=1, **rest): return -lr\ndef outer(**rest): inner(**rest)\nouter(**P)", True),
        ("os.system('echo $REPRO_PARAMS')", True),
        (f"import subprocess; subprocess.run([sys.executable, '-c', {LOAD + 'P.get(sys.argv[1])'!r}, 'lr'])", True),
        ("import threading; threading.Thread(target=lambda: P['lr']).start()", True),
    ],
)
def test_which_factors_were_read(tmp_path, script, read):
    assert reach_of(tmp_path, LOAD + script).factors == (["lr"] if read else [])


WORK = "import math, shutil, sys\ndef work():\n    return math.factorial(5)\n"
LACKS = "try:\n    import flash_attn\nexcept ImportError:\n    flash_attn = None\n"


@pytest.mark.parametrize(
    ("script", "skips"),
    [
        ("if not shutil.which('absent'):\n    print('Sorry')\n    print('bye')\n    sys.exit(0)\nwork()", True),
        ("try:\n    import absent\n    work()\nexcept ImportError:\n    print('nein')\nprint('fertig')", True),
        (LACKS + "def main():\n    if flash_attn is None:\n        return\n    work()\nmain()\nprint(0)", True),
        (LACKS + "print(math.gcd(2, 4))\nif not flash_attn:\n    raise SystemExit\nwork()\nwork()", True),
        (LACKS + "if flash_attn:\n    work()\nprint('done')", True),
        (LACKS + "if not flash_attn:\n    print('skipping flash_attn')\nwork()", False),
        (LACKS + "work()\nif flash_attn:\n    flash_attn.wait()\nprint('done')", False),
        (LACKS + "print(work())\nif not flash_attn:\n    sys.exit()\nflash_attn.plot()", False),
        ("if work() == 120:\n    print('OK')\n    sys.exit()\nmath.gcd(1, 2)", False),
    ],
)
def test_whether_a_script_left_out_its_work(tmp_path, script, skips):
    assert bool(reach_of(tmp_path, WORK + script, "command").skipped_at) == skips


def test_the_files_that_it_met(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "in").write_text("")
    child = f"open({str(outside / 'out')!r}, 'w')"
    script = f"""
        import glob, os, pathlib, subprocess, sys
        open({str(outside / "in")!r})
        subprocess.run([sys.executable, "-c", {child!r}])
        glob.glob("data/*.json"), pathlib.Path("my.ini").exists(), list(pathlib.Path("rows").rglob("*.csv"))
        os.path.exists("made") or os.mkdir("made")
    """
    reach = reach_of(tmp_path / "project", script)
    assert (reach.read, reach.written) == ([str(outside / "in")], [str(outside / "out")])
    assert {"data/*.json", "my.ini", "rows/**/*.csv"} <= set(reach.sought) and "made" not in reach.sought


FILES = {
    ".gitignore": "data/\n",
    "README.md": "A model",
    "model.py": "def scale(x):\n    return x / 2\n\n\ndef shift(x):\n    return x + 1\n",
    "used.json": "[4]",
    "other.json": "[4]",
    "main.py": "import json, model\nprint(model.scale(*json.load(open('used.json'))))\n",
}
SHIFTED = FILES["model.py"].replace("x + 1", "x + 2")


def compared(folder, base, change, *command, **variables):
    repo = Repo(folder / "project", base)
    repo.write(change)
    sides = ["--baseline", f"git:main,{HERE}", "--candidate", f".,{HERE}", "--out", folder / "run", "--json"]
    command = command or ("--metric", "output", "--", "python", "main.py")
    done = forked.run(["compare", *sides, *command], repo.folder, Project(folder / "unused").env | variables)
    assert done.returncode == 0, done.stderr
    claim = next(iter(json.loads(done.stdout)["claims"]), {"verdict": "not_reproduced", "because": None})
    return claim["because"]["code"] if claim["because"] else claim["verdict"]


@pytest.mark.parametrize(
    ("change", "answer"),
    [
        ({"model.py": SHIFTED.replace("x / 2", "x * 0.5")}, "not_reproduced"),
        (
            {"model.py": f"'''Doc.'''\n# Note\n{FILES['model.py']}def new(x):\n    return -x\n", "README.md": "Ours"},
            "not_reproduced",
        ),
        ({"used.json": "[ 4 ]", "model.py": SHIFTED}, "not_reproduced"),
        ({"other.json": "[5]"}, "change_never_ran"),
    ],
)
def test_a_harmless_change_is_decided(tmp_path, change, answer):
    assert compared(tmp_path, FILES, change) == answer


def test_the_page_shows_the_changed_lines_that_never_ran(tmp_path):
    assert compared(tmp_path, FILES, {"model.py": "import math\n" + SHIFTED}) == "change_never_ran"
    assert "7      return x + 2" in (tmp_path / "run/index.html").read_text()


def test_a_suite_that_never_reaches_the_change_decides_nothing(tmp_path):
    test = {"test_it.py": "import model\ndef test_scale():\n    assert model.scale(4) == 2\n"}
    assert compared(tmp_path, FILES | test, {"model.py": SHIFTED}, "--", "pytest") == "change_never_ran"


@pytest.mark.parametrize(("data", "answer"), [("data", "reproduced"), ("../data", "file_missing")])
def test_a_file_that_only_the_user_has_is_lent_or_named(tmp_path, data, answer):
    main = f"import glob, model\nprint(model.scale(4), [model.shift(1) for _ in glob.glob('{data}/*.json')])"
    change = {"model.py": SHIFTED.replace("x / 2", "x * 0.5"), f"{data}/val.json": "[]"}
    assert compared(tmp_path, FILES | {"main.py": main}, change) == answer


def test_a_file_above_is_looked_for_there_whatever_its_folder_is_called(tmp_path):
    paths = ["../../no-such-data/val.json", "../tmp/val.json", "../cache/val.json"]
    assert set(paths) <= set(reach_of(tmp_path, LOAD + f"[os.path.exists(path) for path in {paths}]").sought)


def test_the_files_of_compiled_code_are_seen_too(tmp_path):
    script = f"""
        import ctypes, os
        system = ctypes.CDLL(None)
        system.fopen(b"../shards/%d.bin" % 7, b"r"), system.fopen(b"../" + b".nettib"[:0:-1].join([b".", b"rc"]), b"r")
        os.system("[ -f ../marker ]; echo 1 > {tmp_path}/out")
    """
    reach = reach_of(tmp_path / "project", script)
    assert {"../shards/7.bin", "../marker"} <= set(reach.sought) and "../.bittenrc" not in reach.sought
    assert (reach.written, reach.only_pythons_files) == ([f"{tmp_path}/out"], False)


CACHES = """
    import json, os, pathlib, model
    cache = pathlib.Path(os.path.expanduser(os.environ["PLACE"]))
    if not cache.exists():
        cache.parent.mkdir(parents=True, exist_ok=True)
        cache.write_text(json.dumps(model.shift(1)))
    print(cache.read_text(), (pathlib.Path.home() / "mine").read_text())
"""


CACHES_IN_A_SHELL = """
    import os, model
    os.system(f"[ -f $PLACE ] || echo {model.shift(1)} > $PLACE; cat $PLACE".replace("$PLACE", os.environ["PLACE"]))
"""


@pytest.mark.parametrize(
    ("script", "place", "answer"),
    [
        (CACHES, "~/.cache/a/b.json", "reproduced"),
        (CACHES, "{}/fixed", "leftovers_shared"),
        (CACHES_IN_A_SHELL, "~/.kept", "reproduced"),
    ],
    ids=["home", "fixed path", "shell"],
)
def test_one_sides_leftovers_never_serve_the_other(tmp_path, script, place, answer):
    (home := tmp_path / "home").mkdir()
    (home / "mine").write_text("settings")
    variables = {"HOME": str(home), "PLACE": place.format(tmp_path)}
    assert compared(tmp_path, FILES | {"main.py": script}, {"model.py": SHIFTED}, **variables) == answer


def test_nothing_that_a_container_reads_is_a_leftover(tmp_path):
    scenario = PlannedScenario(name="s", program=Program(), family=1, rounds=1)
    place = {"scenario": "s", "round": 1, "seed": 1, "started": "", "start": "cold", "cell": traced({}, {"a": 1})}
    for backend, left_over in (("docker", []), ("local", ["/data/new"])):
        trial = Trial(**place, ran_on=RanOn(backend=backend, pinned=True), reach=Reach(left_over=["/data/new"]))
        assert Tracing(scenario, tmp_path, None).completed(trial).reach.left_over == left_over


def test_parallel_trials_that_meet_in_a_file_run_again_one_at_a_time(tmp_path):
    """Trials that overlap read the lowest value that any of them wrote."""
    script = f"""
        path = {str(tmp_path / "fixed")!r}
        with open(path, "w") as stream:
            stream.write("1")
        mine = os.path.join({str(tmp_path)!r}, "%s-%s" % (SEED, P["side"]))
        open(mine, "w").close()
        # A busy machine may start the other side late, so each trial waits for it, until one has waited in vain.
        other, alone = mine[:-1] + str(1 - P["side"]), {str(tmp_path / "alone")!r}
        deadline = time.monotonic() + (0.1 if os.path.isdir(alone) else 4)
        while not (overlaps := os.path.exists(other)) and time.monotonic() < deadline:
            time.sleep(0.01)
        if not overlaps:
            os.makedirs(alone, exist_ok=True)
        time.sleep(0.3 if overlaps else 0)
        os.unlink(mine)
        say(loss=int(open(path).read()) + SEED % 3 / 1000 + (0 if overlaps else P["side"]))
    """
    project = Project(tmp_path / "project", textwrap.dedent(script), claim={"metric": "loss"}, parallel=2, rounds=8)
    assert project.run()["verdict"] == "reproduced"
    assert sum(bool(one.reach and one.reach.starts_over) for one in RunFolder(project.out).read().trials) == 1
