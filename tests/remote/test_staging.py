import gzip
import io
import shutil
import tarfile
import zipfile

import pytest

from repro.analysis.results import analyse
from repro.errors import BadInput
from repro.model.environment import Source
from repro.model.lock import LockedSource
from repro.model.manifest import Original
from repro.model.run import Failure, Obstacle
from repro.privacy import contents as screen
from repro.progress import SILENT
from repro.remote.publish import publish
from repro.remote.staging import stage
from repro.remote.store import Store
from repro.runs.folder import RunFolder
from repro.runs.history import read_original
from tests.support import s3
from tests.support.sharing import CLAIMS, SCRIPT, add_rounds, finished_run, start_run, write_lock

ROWS = b"patient,diagnosis\n17,confidential\n"


@pytest.fixture
def home(tmp_path, monkeypatch):
    home = tmp_path / "ada lovelace"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LAB_TOKEN", "token-of-the-lab")
    monkeypatch.setenv("LAB_CLUSTER", "basement-rack-9")
    return home


@pytest.fixture
def corpus(tmp_path):
    (tmp_path / "clinic/2026").mkdir(parents=True)
    (tmp_path / "clinic/2026/rows.csv").write_bytes(ROWS)
    return tmp_path / "clinic"


def staged(folder):
    copy = RunFolder(folder.path.with_name("public"))
    return copy, stage(folder, copy.path, (), SILENT)


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("inner", content)
    return packed.getvalue()


def tarred(content):
    packed, member = io.BytesIO(), tarfile.TarInfo("inner")
    member.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.mark.s3
def test_nothing_private_is_in_any_stored_object(tmp_path, home, corpus, monkeypatch):
    address = s3.fresh_prefix(monkeypatch)
    git = "https://ada:git-password-1@git.example.org/apex"
    folder = start_run(
        tmp_path,
        environment={"python": "3.11", "sources": {"apex": {"git": git, "commit": "1d77111"}}},
        data={"corpus": str(corpus)},
        env={"WANDB_API_KEY": "key-in-the-matrix", "DB_PASSWORD": "hunter2"},
        params={"cache": f"{home}/cache"},
    )
    source = LockedSource(name="apex", commit="1" * 40, source=Source(git=git, commit="1d77111"))
    write_lock(folder, url="https://ada:index-password-2@index.example.org/torch.whl", sources=[source])
    private = [
        *("token-of-the-lab", "basement-rack-9", "key-in-the-matrix", "git-password-1", "index-password-2"),
        *(s3.SECRET, "hunter2", str(home), str(corpus), ROWS.decode().strip()),
    ]
    said = " ".join(private)
    add_rounds(
        folder,
        log=b"\xff begins " + said.encode(),
        artifacts={"notes.txt": said.encode(), "sample.csv": ROWS, "token-of-the-lab.txt": b""},
        failure=Failure(kind="exception", type="OSError", message=said),
        warnings=[said],
        metrics={"cost": 2.0, "text": said},
        curves={"text": [(1, said)]},
    )
    folder.add_obstacle(Obstacle(environment="other", reason=said, remedy=f"Look in {home}."))
    (folder.path / ".env").write_text(said)

    published = publish(folder, address)

    store = Store(address)
    objects = {key: store.get(key) for key in store.list()}
    with zipfile.ZipFile(io.BytesIO(next(body for key, body in objects.items() if key.endswith(".zip")))) as archive:
        objects |= {name: archive.read(name) for name in archive.namelist()}
    leaks = [
        (key, word)
        for key, body in objects.items()
        for word in (*private, "confidential")
        if word.encode() in key.encode() + body
    ]
    assert leaks == []
    assert b"\xff begins (hidden:LAB_TOKEN) (hidden:LAB_CLUSTER)" in b"".join(objects.values())
    assert b"https://git.example.org/apex" in objects["locks/env.json"]
    assert b"(hidden:corpus)" in objects["matrix.yaml"]
    assert any("sample.csv was left out: it holds a copy of the data 'corpus'" in line for line in published.warnings)


def test_the_public_copy_is_a_run_with_the_same_verdicts(tmp_path, home):
    claims = {"dearer": CLAIMS["dearer"] | {"across": {"cache": [f"{home}/a", f"{home}/b"]}}}
    folder = add_rounds(start_run(tmp_path, claims=claims))
    blocked = folder.read_plan().scenarios[0].claims[1]
    folder.add_obstacle(Obstacle(scenario="cost", claim=blocked.id, reason="No GPU.", remedy="Find one."))

    copy, _ = staged(folder)

    copy.check_scripts(copy.read_plan())
    verdicts = [(claim.across["cache"], claim.verdict) for claim in analyse(copy.read()).claims]
    assert verdicts == [("~/a", "reproduced"), ("~/b", "not_run")]


def test_what_a_replay_remembers_of_its_original_is_scrubbed_too(tmp_path, home, monkeypatch):
    monkeypatch.setenv("LAB_MODE", "interval")
    theirs = start_run(tmp_path, "theirs")
    theirs.add_obstacle(Obstacle(reason="No basement-rack-9.", remedy=f"See {home}."))
    folder = finished_run(tmp_path)
    (folder.path / "original.json").write_text(Original(results=analyse(theirs.read())).model_dump_json())

    copy, manifest = staged(folder)

    [claim] = read_original(copy).results.claims
    assert (claim.reason, claim.remedy) == ("No (hidden:LAB_CLUSTER).", "See ~.")
    assert manifest.entry.replay_of == "theirs"


def test_a_run_whose_verdict_scrubbing_would_change_is_refused(tmp_path, home):
    claims = {"dearer": {"metric": "cost", "baseline": {"cache": "/home/a"}, "candidate": {"cache": "/home/b"}}}
    with pytest.raises(BadInput, match="would change a verdict"):
        staged(add_rounds(start_run(tmp_path, claims=claims)))


@pytest.mark.parametrize("line", ["token-of-the-lab", "{home}/model.pt", "{corpus}/2026"])
def test_a_script_that_holds_something_private_is_refused_by_line(tmp_path, home, corpus, line):
    script = SCRIPT + f"x = '{line.format(home=home, corpus=corpus)}'\n"
    with pytest.raises(BadInput, match=r"scripts/cost/cost\.py holds .* on line 4") as refusal:
        staged(start_run(tmp_path, script=script, data={"corpus": str(corpus)}))
    assert "token-of-the-lab" not in str(refusal.value)


def test_a_copy_of_the_data_beside_the_script_is_refused(tmp_path, corpus):
    folder = start_run(tmp_path, beside={"rows.csv": ROWS.decode()}, files=["rows.csv"], data={"corpus": str(corpus)})
    with pytest.raises(BadInput, match=r"rows\.csv holds a copy of the data 'corpus'"):
        staged(folder)


def test_a_script_may_lie_in_its_own_data_folder(tmp_path):
    _, manifest = staged(start_run(tmp_path, data={"here": "."}))
    assert "scripts/cost/cost.py" in manifest.files


def test_what_is_not_text_goes_unchanged_or_not_at_all(tmp_path, home, corpus, monkeypatch):
    monkeypatch.setattr(screen, "LARGEST", 100_000)
    kept = {"plot.png": b"\x89PNG\0\xff", "trace.json.gz": gzip.compress(b"{}"), "near.csv": ROWS.upper()}
    private = {
        "core": b"\0token-of-the-lab\0",
        "trace.gz": gzip.compress(f"{home}/train.py".encode()),
        "rows.zip": zipped(ROWS),
        "rows.tar.xz": tarred(ROWS),
        "bomb.gz": gzip.compress(bytes(200_000)),
        "cut.gz": gzip.compress(ROWS)[:-9],
    }
    copy, manifest = staged(add_rounds(start_run(tmp_path, data={"corpus": str(corpus)}), artifacts=kept | private))

    listed = copy.read().trials[-1].artifacts
    assert {path.rpartition("/")[2]: (copy.path / path).read_bytes() for path in listed} == kept
    assert {path.rpartition("/")[2] for path in manifest.withheld} == private.keys()
    assert not manifest.withheld.keys() & manifest.files.keys()


def test_artifacts_stay_back_where_the_data_is_not_there_to_compare_with(tmp_path, corpus):
    folder = add_rounds(start_run(tmp_path, data={"corpus": str(corpus)}), artifacts={"sample.csv": ROWS})
    plan = folder.path / "plan.json"
    plan.write_text(plan.read_text().replace('"fingerprint": null', '"fingerprint": "abc"'))
    shutil.rmtree(corpus)

    assert ["not on this machine" in reason for reason in staged(folder)[1].withheld.values()] == [True]


def test_a_link_in_the_folder_is_not_followed(tmp_path):
    folder = finished_run(tmp_path)
    (tmp_path / "diary").write_text("not for the world")
    log = folder.read().trials[0].log
    (folder.path / log).unlink()
    (folder.path / log).symlink_to(tmp_path / "diary")

    copy, manifest = staged(folder)

    assert list(manifest.withheld) == [log]
    assert copy.read().trials[0].log is None


@pytest.mark.parametrize("has_data", [False, True])
def test_the_explanation_is_scrubbed_or_stays_with_the_data(tmp_path, home, corpus, has_data):
    folder = add_rounds(start_run(tmp_path, data={"corpus": str(corpus)} if has_data else {}), rounds=1)
    (folder.path / "explain").mkdir()
    (folder.path / "explain/comment.md").write_text(f"library.load('{home}/a', 'token-of-the-lab')")

    copy, manifest = staged(folder)

    assert ("explain/comment.md" in manifest.withheld, "explain/comment.md" in manifest.files) == (
        has_data,
        not has_data,
    )
    if not has_data:
        text = (copy.path / "explain/comment.md").read_text()
        assert text.startswith("library.load('~/a'") and "token-of-the-lab" not in text
