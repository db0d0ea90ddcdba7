"""A file that the user neither committed nor named does not leave the machine. All secrets here are made up."""

import gzip
import json
import stat
import zipfile

import pytest

import repro
from repro.cli.main import build_parser
from repro.errors import BadInput
from repro.matrix.load import load_matrix
from repro.planning.matrices import plan_matrix
from repro.remote.sandbox import Terms, admit
from repro.runs.folder import RunFolder
from tests.support.sharing import SCRIPT, add_rounds, start_run
from tests.support.trees import HERE, Repo

TRAIN = """\
import shutil, traceback
import creds
print(creds.WANDB, open("patients.csv").read().split("\\n")[1].split(","), open(".env").read())
shutil.copy("pin.txt", "copy.txt")
try:
    creds.login()
except KeyError:
    traceback.print_exc()
"""
UNTRACKED = {
    ".env": "DB_PASSWORD=MADEUPc0rrect7Horse\n",
    "patients.csv": "name,diagnosis\nMADEUP Jane,flu\n",
    "pin.txt": "MADEUP",
    "talks/MADEUP-layoffs.txt": "Nothing opens this.",
    "creds.py": 'WANDB = "MADEUP0123456789abcdef"\ndef login():\n    return {}[0] or "MADEUP in a traceback"\n',
}


def everything_in(folder):
    with zipfile.ZipFile(folder / "replay.zip") as archive:
        packed = b"".join(map(archive.read, archive.namelist()))
    return packed + b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_of_a_working_tree_only_what_git_tracks_is_published(tmp_path, monkeypatch):
    project = Repo(tmp_path / "project", {"train.py": TRAIN, ".gitignore": "creds.py", "conf/db.yaml": "a: 1"})
    project.write(UNTRACKED | {"train.py": TRAIN + "# an edit\n", "conf/db.yaml": "password: MADEUPcommitted"})
    (project.folder / ".env").chmod(0o600)
    monkeypatch.chdir(project.folder)
    sides = {"baseline": f"git:main,{HERE}", "candidate": f".,{HERE}"}
    run = repro.compare(command=["python", "train.py"], **sides, metric="output", rounds=3, out=tmp_path / "run")

    published = repro.publish(run, out=tmp_path / "public")

    sent = everything_in(tmp_path / "public")
    assert b"MADEUP" not in sent and b"# an edit" in sent and b"(hidden:patients.csv-2)" in sent
    private, secret = published.warnings
    assert ".env, creds.py, patients.csv, pin.txt, talks/MADEUP-layoffs.txt" in private and "--include .env" in private
    assert secret.startswith("conf/db.yaml was left out: it holds a credential on line 1")
    [copy] = run.folder.rglob(".env.stored")
    assert (stat.S_IMODE(copy.stat().st_mode), stat.S_IMODE(run.folder.stat().st_mode)) == (0o600, 0o700)
    replayed = repro.replay(tmp_path / "public/replay.zip", trust=True, out=tmp_path / "replay")
    assert [(claim.verdict, "patients.csv" in claim.reason) for claim in replayed.claims] == [("not_run", True)]

    repro.publish(run, out=tmp_path / "more", include=["*.csv", ".env"])
    sent = everything_in(tmp_path / "more")
    assert b"MADEUP Jane,flu" in sent and b"MADEUPc0rrect" not in sent


@pytest.mark.slow
def test_a_packed_private_file_that_the_program_adds_to_is_not_published(tmp_path, monkeypatch):
    script = "import gzip\nwith gzip.open('rows.gz', 'at') as rows: rows.write('more')"
    project = Repo(tmp_path / "project", {"add.py": script})
    (project.folder / "rows.gz").write_bytes(gzip.compress(b"MADEUP Jane,flu\n"))
    monkeypatch.chdir(project.folder)
    sides = {"baseline": f".,{HERE},env.A=1", "candidate": f".,{HERE},env.A=2"}
    run = repro.compare(command=["python", "add.py"], **sides, metric="output", rounds=3, out=tmp_path / "run")
    repro.publish(run, out=tmp_path / "public")
    assert "MADEUP" in (run.folder / "trials.jsonl").read_text()
    assert b"MADEUP" not in everything_in(tmp_path / "public")


@pytest.mark.parametrize("old_format", [False, True])
def test_outside_git_an_imported_module_is_published_only_when_included(tmp_path, old_format):
    folder = add_rounds(start_run(tmp_path, script="import model\n" + SCRIPT, beside={"model.py": "x = 'MADEUP 1'"}))
    if old_format:
        plan = json.loads((folder.path / "plan.json").read_text()) | {"format": 2}
        del plan["scenarios"][0]["program"]["private"]
        (folder.path / "plan.json").write_text(json.dumps(plan))

    for name, include, obstacles in (("without", [], ["withheld"]), ("with", ["./model.py"], [])):
        repro.publish(folder.path, out=tmp_path / name, include=include)
        assert (b"MADEUP" in everything_in(tmp_path / name)) == bool(include)
        assert [one.code for one in admit(RunFolder(tmp_path / name).read(), Terms()).obstacles] == obstacles
    with pytest.raises(BadInput, match=r"Did you mean 'model\.py'"):
        repro.publish(folder.path, out=tmp_path / "wrong", include="modle.py")


def test_a_repository_inside_the_project_is_public_only_as_a_submodule(tmp_path):
    project = Repo(tmp_path / "project", {"train.py": "import cloned, linked"})
    for name in ("cloned", "linked"):
        Repo(project.folder / name, {"__init__.py": ""})
    project.git("add", "linked")
    planned = plan_matrix(load_matrix(write_matrix(project, script="train.py")))
    assert planned.plan.scenarios[0].program.private == ["cloned/__init__.py"]


def test_the_address_may_follow_a_flag():
    args = build_parser().parse_args(["publish", "run", "--include", "a.py", "s3://bucket/prefix"])
    assert (args.run, args.include, args.address) == ("run", ["a.py"], "s3://bucket/prefix")


def write_matrix(project, **scenario):
    claims = {"c": {"metric": "x", "baseline": {"environment": "a"}, "candidate": {"environment": "b"}}}
    environments = {"a": {"python": "3.11"}, "b": {"python": "3.12"}}
    matrix = {"version": 2, "environments": environments, "scenarios": {"s": scenario | {"claims": claims}}}
    (project.folder / "matrix.yaml").write_text(json.dumps(matrix))
    return project.folder / "matrix.yaml"


@pytest.mark.parametrize(
    ("scenario", "private"),
    [
        ({"script": "new.py"}, ["ignored.py", "linked.py"]),
        ({"script": "new.py", "files": ["ignored.py", "linked.py", "conf"]}, ["conf/local.ini"]),
        ({"command": "python tracked.py", "files": ["*.py"]}, ["ignored.py"]),
        ({"command": "python tracked.py conf/local.ini"}, []),
    ],
)
def test_a_file_is_named_by_its_path_or_a_pattern_and_not_by_its_folder(tmp_path, scenario, private):
    project = Repo(tmp_path / "project", {"tracked.py": "", "conf/base.ini": "", ".gitignore": "ignored.py"})
    (tmp_path / "elsewhere.py").touch()
    (project.folder / "linked.py").symlink_to(tmp_path / "elsewhere.py")
    project.commit({})
    project.write({"new.py": "import tracked, ignored, linked", "ignored.py": "", "conf/local.ini": ""})
    assert plan_matrix(load_matrix(write_matrix(project, **scenario))).plan.scenarios[0].program.private == private


@pytest.mark.slow
def test_a_file_that_only_a_shell_script_mentions_is_not_named(tmp_path, monkeypatch):
    project = Repo(tmp_path / "project", {"run.sh": ". ./local.env\n"})
    project.write({"local.env": "SITE=MADEUP"})
    monkeypatch.chdir(project.folder)
    sides = {"baseline": f"{HERE},param.n=1", "candidate": f"{HERE},param.n=2"}
    run = repro.compare(command=["sh", "run.sh", "{n}"], **sides, rounds=3, out=tmp_path / "run")
    assert RunFolder(run.folder).read_plan().scenarios[0].program.private == ["local.env"]


@pytest.mark.parametrize("site", ["aws:stack", "slurm:shared"])
def test_submit_sends_no_private_file_and_no_credential(tmp_path, site):
    project = Repo(tmp_path / "project", {"train.py": "import local"})
    project.write({"local.py": "SIZE = 1"})
    given = {"file": write_matrix(project, script="train.py"), "to": site, "dry_run": True}
    with pytest.raises(BadInput, match=r"neither committed nor named: local\.py"):
        repro.submit(**given)
    assert repro.submit(**given, include="local.py").submission.plan.scenarios[0].program.private == []
    project.write({"local.py": 'db_password = "MADEUPword"'})
    with pytest.raises(BadInput, match="holds a credential on line 1"):
        repro.submit(**given, include="local.py", **({"publish": "s3://b/p"} if "slurm" in site else {}))


@pytest.mark.slow
def test_a_replay_does_without_untracked_files_that_no_trial_opened(tmp_path, monkeypatch):
    project = Repo(tmp_path / "project", {"test_it.py": "def test_it(): ...\n"})
    project.write({"MADEUP-notes.txt": "to do"})
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    run = repro.compare(command=["pytest"], baseline=f"git:main,{HERE}", candidate=f".,{HERE}", out=tmp_path / "run")
    repro.publish(run, out=tmp_path / "public")
    assert b"MADEUP" not in everything_in(tmp_path / "public")
    replayed = repro.replay(tmp_path / "public/replay.zip", trust=True, out=tmp_path / "replay")
    assert "The test suite has the same verdict" in (replayed.folder / "side-by-side.html").read_text()
