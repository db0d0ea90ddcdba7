"""Inside a project, a trial sees what the command would see by hand, and leaves the checkout as it was."""

import json
import os

import pytest

from repro.execution.lending import Lending
from repro.model.plan import LENT, Program, Project
from repro.progress import SILENT
from repro.runs.folder import RunFolder
from tests.support import forked
from tests.support.trees import HERE, Repo

SIDES, PINNED = ((side, f"{side},env.SIDE=new") for side in (HERE, "python=3.11"))
LARGE = "7" * 2**21
TRAIN = """
    import os, subprocess, sys
    exec(open("conf/base.py").read())
    assert len(open("data/" + "train.bin").read()) == 2**21 and not os.path.exists(".env")
    print("first row:", open("rows.txt").read())
    assert not os.path.exists("data/cache") and open("out/last.pt").read(1) == "7"
    open("data/cache", "w").close()
    open("out/log.txt", "a").write("more")
    subprocess.run("echo new > out/last.pt", shell=True, check=True)
    sys.exit(lr != 0.1 or os.environ.get("SIDE") == "new")
"""


@pytest.fixture
def repo(tmp_path):
    tracked = {"train.py": TRAIN, "conf/base.py": "lr = 0.1", "notes.md": "plans", "data/prepare.py": "pass"}
    repo = Repo(tmp_path / "project", tracked | {".gitignore": "*.bin\nrows.txt\nout\n.env\nreports\n"})
    repo.write({"data/train.bin": LARGE, "out/last.pt": LARGE, "out/log.txt": "old", "rows.txt": "Jane Roe, 1970"})
    repo.write({".env": "API_KEY=abcd1234efgh5678"})
    return repo


def repro(repo, *arguments, code=0):
    done = forked.run(arguments, repo.folder, dict(os.environ))
    assert done.returncode == code, done.stderr
    return done


def compare(repo, out, sides=SIDES, backend="local", *more, code=0):
    flags = ["--baseline", sides[0], "--candidate", sides[1], "--backend", backend, "--out", out, "--json", *more]
    return repro(repo, "compare", *flags, "--", "python", "train.py", code=code)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sides", "backend"),
    [
        ((f"git:main,{HERE}", f".,{HERE}"), "local"),
        pytest.param(PINNED, "docker", marks=pytest.mark.docker),
        pytest.param(PINNED, "apptainer", marks=pytest.mark.apptainer),
    ],
)
def test_a_trial_reads_ignored_data_and_writes_to_its_own_layer(repo, tmp_path, sides, backend):
    repo.write({} if sides == PINNED else {"conf/base.py": "lr = 0.2"})
    before = contents(repo.folder)
    assert json.loads(compare(repo, tmp_path / "run", sides, backend).stdout)["claims"][0]["verdict"] == "reproduced"
    assert contents(repo.folder) == before
    assert LARGE.encode() not in contents(tmp_path / "run").values()


@pytest.mark.slow
def test_what_was_lent_is_fingerprinted_and_stays_private(repo, tmp_path):
    run, public, before = tmp_path / "run", tmp_path / "public", contents(repo.folder)
    assert json.loads(compare(repo, run).stdout)["claims"][0]["verdict"] == "reproduced"
    assert contents(repo.folder) == before
    trial = RunFolder(run).read().trials[-1]
    assert (sorted(trial.data), trial.opened) == (["data/train.bin", "out", "rows.txt"], ["conf/base.py"])

    repro(repo, "publish", run, "--out", public)
    published = b"".join(contents(public).values())
    assert b"lr = 0.1" in published
    assert not any(text.encode() in published for text in ("Jane Roe", "notes.md", str(repo.folder)))

    replay = ["replay", public, "--trust", "--backend", "local", "--json", "--out"]
    verdicts = [
        json.loads(repro(repo, *replay, tmp_path / name, *data).stdout)["claims"][0]["verdict"]
        for name, data in (("without", []), ("with", ["--data", "project=."]))
    ]
    assert verdicts == ["not_run", "reproduced"]

    repo.write({"data/train.bin": LARGE[1:] + "8"})
    assert "data/train.bin is not what" in compare(repo, run, SIDES, "local", "--resume", code=2).stderr


def test_credentials_environments_and_runs_are_not_lent(tmp_path):
    files = {
        "data/a.bin": "1",
        "data/more/b.bin": "2",
        "data/kaggle.json": "{}",
        "venv/pyvenv.cfg": "",
        "tokens.txt": "a",
    }
    files |= {"old/plan.json": "", "old/trials.jsonl": "", "local.yaml": "password: hunter2hunter2", ".aws/config": ""}
    repo = Repo(tmp_path / "project")
    repo.write(files)
    (tmp_path / "elsewhere").mkdir()
    (repo.folder / "images").symlink_to(tmp_path / "elsewhere")
    (repo.folder / "up").symlink_to(tmp_path)
    (repo.folder / "settings").symlink_to("data/kaggle.json")
    inputs = Lending("case", Program(project=Project(path=str(repo.folder))), tmp_path / "own", SILENT).inputs()
    small, _, _ = map(inputs.pop, ("-small", "-git", "-git-objects"))
    assert inputs == {f"{LENT}data/more": repo.folder / "data/more", f"{LENT}images": tmp_path / "elsewhere"}
    assert sorted(contents(small)) == [small / "data/a.bin", small / "tokens.txt"]
