"""From submit to the published report, with every job in a real container that can reach only this test's servers."""

import asyncio
import functools
import io
import json
import re
import tarfile
import urllib.request
from contextlib import closing
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from rattler.index import index_fs

from repro.environments.building.images import image_stack
from repro.environments.locking.locks import obtain_lock
from repro.environments.store import downloads, engine
from repro.files import write_whole
from repro.model.environment import EnvironmentSpec
from repro.progress import SILENT
from repro.remote.cloud.aws import runner
from repro.runs.folder import RunFolder
from tests.support.aws import SITE, STACK, closed_network, emulated, refusal
from tests.support.environments import tiny_lock
from tests.support.image_registry import registry
from tests.support.slurm import until
from tests.support.webhook import serving, webhook

pytestmark = [
    pytest.mark.docker,
    pytest.mark.registry,
    pytest.mark.image_registry,
    pytest.mark.xdist_group("runner-image"),
]
PATIENCE = 900
DIAL = """\
import json, os, sys

dial = int(open(os.path.join(sys.prefix, "dial")).read())
print(json.dumps({"cost": dial if json.loads(os.environ["REPRO_PARAMS"])["level"] > 1 else 1}))
"""


@pytest.fixture(scope="module")
def docker():
    with closing(engine.connect()) as client:
        yield client


@pytest.fixture(scope="module")
def repository(docker, tmp_path_factory):
    with registry(tmp_path_factory.mktemp("registry"), docker) as address:
        yield address


@pytest.fixture
def aws(docker, repository, monkeypatch):
    """Images stay in the engine, where moto finds them. Pushing and pulling them is slow, so
    `test_an_image_is_pushed_once` does that with a small one."""

    def built(builder, kind, files, build):
        if not engine.inspect_image(docker, address := builder._address(kind, files)):
            build(address)
        return address

    remove = engine.remove_image
    monkeypatch.setattr(engine, "remove_image", lambda tag, *rest: tag.startswith(repository) or remove(tag, *rest))
    monkeypatch.setattr(runner._RunnerImages, "_pushed", built)
    monkeypatch.setenv("REPRO_TO", SITE)
    with (
        closed_network(docker) as (network, gateway),
        emulated(repository, gateway, network, Outbound="ALL") as emulator,
    ):
        emulator.gateway = gateway
        yield emulator
        assert emulator.complaints == []


class Channel(ThreadingHTTPServer):
    """A conda channel on the containers' network: the tiny environment, and releases of a package named dial."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            self.server.asked.append(self.path)

    def __init__(self, host, folder):
        super().__init__((host, 0), functools.partial(self.Handler, directory=folder))
        self.asked, self.folder, self.url = [], folder, f"http://{host}:{self.server_port}"
        packages = [*tiny_lock().conda, *tiny_lock().system]
        for package, path in zip(packages, downloads.fetch(packages, SILENT), strict=True):
            write_whole(folder / package.url.split("/")[-2] / downloads.file_name(package.url), path.read_bytes())
        self.release_dial(1)

    def release_dial(self, version):
        about = {"name": "dial", "version": str(version), "build": "0", "build_number": 0, "subdir": "noarch"}
        paths = {"paths": [{"_path": "dial", "path_type": "hardlink"}], "paths_version": 1}
        files = {"info/index.json": about | {"noarch": "generic"}, "info/paths.json": paths, "dial": version}
        with tarfile.open(self.folder / f"noarch/dial-{version}-0.tar.bz2", "w:bz2") as archive:
            for name, content in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(json.dumps(content))
                archive.addfile(member, io.BytesIO(json.dumps(content).encode()))
        asyncio.run(index_fs(self.folder, write_zst=False, write_shards=False))


@pytest.fixture
def channel(aws, tmp_path):
    with serving(Channel(aws.gateway, tmp_path / "channel")) as server:
        yield server


def fetched(repro, run, folder):
    repro("status", run, "--out", folder)
    return RunFolder(folder).read(), json.loads((folder / "results.json").read_text())["claims"]


def logs(aws):
    client, group = aws.client("logs"), {"logGroupName": "/aws/batch/job"}
    return "\n".join(event["message"] for event in client.filter_log_events(**group)["events"])


def test_an_image_is_pushed_once(docker, repository):
    builder, builds = runner._RunnerImages(docker, repository, SILENT), []
    files = {"Dockerfile": b"FROM scratch\nCOPY note /\nLABEL kind=small\n", "note": b"small"}

    def build(address):
        builds.append(address)
        builder._build(address, files)

    address = builder._pushed("small", files, build)
    assert not engine.inspect_image(docker, address)
    assert [builder._pushed("small", files, build)] == builds == [address]
    assert docker.images.pull(address).labels["kind"] == "small"


def test_a_run_with_one_job_killed_and_one_failing_is_published(aws, docker, channel, project, repro, tmp_path):
    claims = {
        "fine": project.claim(across={"case": ["fine"]}),
        "denied": project.claim(across={"case": ["denied"]}),
        "killed": project.claim(across={"case": ["killed"]}, params={"stall": True}),
    }
    environments = {"tiny": {"python": "3.11", "channels": [channel.url]}}
    project.write(environments, one=project.scenario(claims, params={"environment": "tiny"}))
    committed = obtain_lock("tiny", EnvironmentSpec(**environments["tiny"]), project.folder / "images", SILENT)
    channel.asked.clear()

    def deny(call, answer):
        denied = call.action == "s3:putobject" and re.search("/one-denied-.*/trials/", call.resources[0])
        return refusal(403, "AccessDenied") if denied else answer()

    aws.fault = deny
    run = repro("submit", "--poll", "1s")["run"]
    stalled = until(lambda: stalled_job(repro, run), PATIENCE)
    (container,) = docker.containers.list(filters={"name": stalled["id"].replace(":", "-")})
    container.kill()
    status = repro("status", run, "--wait")

    assert [job["state"] for job in status["jobs"]] == ["done", "failed", "failed"], logs(aws)
    with urllib.request.urlopen(status["url"]) as answer:
        page = answer.read().decode()
    assert "The job ended unfinished" in page
    stored, (fine, denied, killed) = fetched(repro, run, tmp_path / "fetched")
    assert [claim["verdict"] for claim in (fine, denied, killed)] == ["reproduced", "not_run", "not_run"]
    assert "access is denied" in denied["reason"]
    assert ("Batch says FAILED" in killed["reason"], killed["rounds"]) == (True, 2)
    assert stored.locks["tiny"].key == committed.key
    assert {(trial.ran_on.python[:4], trial.ran_on.pinned) for trial in stored.trials} == {("3.11", True)}
    assert len(channel.asked) == len(committed.conda), "the coordinator downloads once, and jobs unpack from S3"


def stalled_job(repro, run):
    job = repro("status", run)["jobs"][2]
    assert job["state"] in ("waiting", "running"), job
    return job["trials"] >= 4 and job


def test_a_schedule_locks_anew_runs_once_for_a_time_and_tells_of_a_change(aws, channel, project, repro, tmp_path):
    (project.folder / "dial.py").write_text(DIAL)
    environments = {"newest": {"python": "latest", "packages": ["dial"], "channels": [channel.url]}}
    project.write(environments, one=project.scenario(script="dial.py", params={"environment": "newest"}))

    def deliver(time, times):
        """As Scheduler would: the stored input, with the time filled in, under the schedule's role."""
        target = aws.client("scheduler").get_schedule(Name="nightly", GroupName=STACK)["Target"]
        request = small_letters(json.loads(target["Input"].replace("<aws.scheduler.scheduled-time>", time)))
        for _ in range(times):
            aws.client("batch", target["RoleArn"].rpartition("/")[2]).submit_job(**request)
        until(lambda: not any(job.is_alive() for job in aws.jobs), PATIENCE)
        assert {job.status for job in aws.jobs} == {"SUCCEEDED"}, logs(aws)

    with webhook(aws.gateway) as hook:
        watchers = ["--notify", hook.url, "--notify", aws.outputs["Topic"]]
        repro("schedule", "add", "nightly", "--cron", "30 2 * * *", "--poll", "1s", *watchers)
        deliver("2027-01-04T02:30:00Z", times=1)
        assert hook.messages == []
        channel.release_dial(2)
        deliver("2027-01-05T02:30:00Z", times=2)

    runs = repro("status")["runs"]
    assert runs == ["20270104-023000-nightly", "20270105-023000-nightly"]
    assert len(aws.jobs) == 3 + 2, "three coordinators, and one job for each time"
    nights = [fetched(repro, run, tmp_path / run) for run in runs]
    assert [(stored.locks["newest"].versions()["dial"], claims[0]["verdict"]) for stored, claims in nights] == [
        ("1 0", "not_reproduced"),
        ("2 0", "reproduced"),
    ]
    assert [sent["Message"] for sent in aws.made("sns:Publish")] == hook.messages
    (message,) = hook.messages
    head, change, link = message.splitlines()
    assert head == f"repro {runs[1]}: 1 verdict changed"
    assert change == "one/dearer: not_reproduced -> reproduced. The cause is dial 1 -> 2."
    with urllib.request.urlopen(link.split()[0]) as answer:
        page = answer.read().decode()
    assert runs[1] in page
    assert "s3cr3t" not in page


def small_letters(request):
    if not isinstance(request, dict):
        return request
    assert all(key[0].isupper() for key in request)
    return {
        key[0].lower() + key[1:]: value if key == "Tags" else small_letters(value) for key, value in request.items()
    }


def test_an_image_environment_runs_in_its_own_image(aws, docker, repository, project, repro, tmp_path):
    vendor = f"{repository}-vendor:1"
    dockerfile = f"FROM {image_stack(docker, tiny_lock(), SILENT).image}\nENV PATH=/opt/env/bin:/usr/bin\n"
    docker.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=vendor, forcerm=True)
    project.write({"vendor": {"image": vendor}}, one=project.scenario(params={"environment": "vendor"}))
    run = repro("submit", "--poll", "1s", "--wait")["run"]
    stored, (claim,) = fetched(repro, run, tmp_path / "fetched")
    assert claim["verdict"] == "reproduced", logs(aws)
    pinned = docker.images.get(vendor).id
    assert stored.locks["vendor"].images == {vendor: pinned}
    assert {(trial.ran_on.python[:4], trial.ran_on.image) for trial in stored.trials} == {("3.11", pinned)}
