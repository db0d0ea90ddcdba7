import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from repro.cli.main import main
from repro.model.environment import EnvironmentSpec
from repro.model.plan import Bisection, Version
from repro.remote import replay as replaying
from repro.remote.publish import publish
from repro.remote.store import Store
from repro.runs.execute import Options, execute
from repro.runs.finish import finish
from repro.runs.folder import RunFolder
from tests.support import s3
from tests.support.browser import PHONE, chromium, visit
from tests.support.environments import TINY, tiny_lock
from tests.support.sharing import CLAIMS, SCRIPT, add_rounds, fetch, links_in, start_run, write_lock

MINE = {"interpreter": sys.executable}


@pytest.fixture
def replay(repro):
    return partial(repro, "replay")


def really_run(folder):
    execute(folder, Options(backend="local"))
    finish(folder)
    return folder


def tracer(tmp_path):
    """A script that leaves a trace if it runs outside a container."""
    return SCRIPT + f"if os.path.isdir({str(tmp_path)!r}): open({str(tmp_path / 'trace')!r}, 'w')\n"


@pytest.mark.s3
def test_the_link_alone_is_enough_and_the_replay_joins_the_history(tmp_path, monkeypatch, replay):
    address = s3.fresh_prefix(monkeypatch)
    original = really_run(start_run(tmp_path / "theirs", environment=MINE))
    link, trials = publish(original, address).url, original.read().trials
    shutil.rmtree(tmp_path / "theirs")

    with monkeypatch.context() as stranger:
        stranger.delenv("AWS_ACCESS_KEY_ID")
        stranger.delenv("AWS_SECRET_ACCESS_KEY")
        document = replay(link, "--trust")

    folder = RunFolder(Path(document["folder"]))
    assert [claim["verdict"] for claim in document["claims"]] == ["reproduced"]
    assert [pair["agrees"] for pair in document["side_by_side"]] == [True]
    assert (document["original"]["run"], folder.read_plan().run) == ("run-1", document["run"])
    assert [(t.seed, t.cell, t.metrics["cost"]) for t in folder.read().trials] == [
        (t.seed, t.cell, t.metrics["cost"]) for t in trials
    ]
    assert "Signature" not in (folder.path / "plan.json").read_text()
    assert document["run"] in Path("reports/index.html").read_text()

    page = fetch(publish(folder, address).url).text
    assert "a replay of run-1" in fetch(next(link for link in links_in(page) if "side-by-side" in link)).text
    assert 'replay of <a href="#run-run-1">' in Store(address).get("index.html").decode()
    assert replay(f"{address}/runs/run-1", "--trust", "--out", "third")["original"]["run"] == "run-1"


@pytest.mark.slow
def test_another_verdict_is_set_beside_the_original(tmp_path, capsys):
    original = add_rounds(start_run(tmp_path, environment=MINE), ratio=1.0, gpu="GTX <1650>")

    assert main(["replay", str(original.path), "--trust", "--out", "again"]) == 0

    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "cost / dearer: DIFFERENT VERDICT"
    assert lines[1].startswith("  original  Not reproduced") and lines[1].endswith("on GTX <1650>")
    assert lines[2].startswith("  replay    Reproduced")
    assert "GTX &lt;1650&gt;" in Path("again/side-by-side.html").read_text()


@pytest.mark.browser
def test_the_side_by_side_reads_on_a_phone(tmp_path, replay):
    original = add_rounds(start_run(tmp_path, environment=MINE), ratio=1.0, gpu="NVIDIA GeForce GTX 1650")
    replay(original.path, "--trust", "--out", "again")

    with chromium() as browser, visit(browser, Path("again/side-by-side.html"), viewport=PHONE) as seen:
        assert seen.page.inner_text("h1") == "1 claim with a different verdict"
        assert seen.page.locator("table .verdict").all_inner_texts() == ["Not reproduced", "Reproduced"]
        assert "GTX 1650" in seen.text
        assert (seen.overflow, seen.errors) == (0, [])


@pytest.mark.parametrize(("environment", "backend"), [(MINE, "auto"), (MINE, "docker"), (None, "local")])
def test_outside_a_container_it_needs_trust(tmp_path, replay, environment, backend):
    original = start_run(tmp_path, environment=environment, script=tracer(tmp_path))

    refusal = replay(original.path, "--backend", backend, "--out", "again", code=2)

    assert "--trust" in refusal["remedy"]
    assert not Path("again").exists()
    assert not Path("trace").exists()


def test_with_no_engine_it_does_not_fall_back_to_running_locally(tmp_path, replay, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert "No Docker engine answers" in replay(start_run(tmp_path).path, code=2)["error"]


def test_what_needs_trust_is_not_run_and_stays_in_the_plan(tmp_path, replay, monkeypatch):
    monkeypatch.setattr(replaying, "sandbox_backend", lambda name, remedy: "docker")
    claims = {
        "dearer": CLAIMS["dearer"] | {"across": {"environment": ["env", "host"]}},
        "on-many-cards": CLAIMS["dearer"] | {"across": {"environment": ["env"]}, "requires": {"gpus": 99}},
    }
    original = start_run(tmp_path, script=tracer(tmp_path), claims=claims)
    write_lock(original, url="file:///wheels/torch.whl")

    document = replay(original.path, "--out", "again")

    assert [claim["verdict"] for claim in document["claims"]] == ["not_run"] * 3
    for claim, says in zip(document["claims"], ("files of this machine", "outside a container", "GPU"), strict=True):
        assert says in claim["reason"]
    assert [pair["agrees"] for pair in document["side_by_side"]] == [None] * 3
    assert RunFolder(Path("again")).read().locks == original.read().locks
    assert not Path("trace").exists()


@pytest.mark.slow
def test_data_is_named_by_the_user_and_must_be_the_same(tmp_path, replay):
    for name, text in (("theirs", "the corpus"), ("copy", "the corpus"), ("other", "another corpus")):
        Path(name).write_text(text)
    original = really_run(start_run(tmp_path, environment=MINE, data={"corpus": str(tmp_path / "theirs")}))

    [unnamed] = replay(original.path, "--trust")["claims"]
    [other] = replay(original.path, "--trust", "--data", "corpus=other")["claims"]
    [same] = replay(original.path, "--trust", "--data", "corpus=copy")["claims"]

    assert [claim["verdict"] for claim in (unnamed, other, same)] == ["not_run", "not_run", "reproduced"]
    assert "--data corpus=PATH" in unnamed["remedy"]


@pytest.mark.docker
@pytest.mark.registry
class TestInContainers:
    @pytest.fixture
    def original(self, tmp_path):
        folder = start_run(tmp_path, script=tracer(tmp_path), environment=TINY.pins())
        folder.write_lock("env", tiny_lock())
        return folder

    def test_a_locked_run_needs_no_trust(self, original, replay):
        document = replay(add_rounds(original).path, "--out", "again")

        again = RunFolder(Path("again")).read()
        assert [pair["agrees"] for pair in document["side_by_side"]] == [True]
        assert {trial.ran_on.backend for trial in again.trials} == {"docker"}
        assert again.locks == original.read().locks
        assert not Path("trace").exists()

    def test_a_bisection_resolves_nothing(self, original, replay):
        plan = original.read_plan()
        [scenario] = plan.scenarios
        sides = {"baseline": {"environment": "env", "size": 1}, "candidate": {"environment": "next", "size": 1}}
        versions = [Version(label="3.11", environment="env"), Version(label="3.12", environment="next")]
        claim = scenario.claims[0].model_copy(update=sides)
        bisection = Bisection(package="python", versions=versions, good="3.11", bad="3.12", claim=claim)
        changes = {
            "environments": plan.environments | {"next": EnvironmentSpec(python="3.12")},
            "scenarios": [scenario.model_copy(update={"claims": [], "bisection": bisection})],
        }
        original.write_plan(plan.model_copy(update=changes))

        ends = replay(original.path, "--out", "again")["bisection"]["ends"]

        assert ends["verdict"] == "not_run"
        assert "--trust" in ends["remedy"]
        assert list(RunFolder(Path("again")).read().locks) == ["env"]
