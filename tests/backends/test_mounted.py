"""Environments that are mounted into a small image, beside those that an image holds."""

import io
import json
import os
import subprocess
import sys
import tarfile
import uuid
from contextlib import closing

import docker
import pytest

from repro.backends.choose import open_backend
from repro.environments.building.mounted import place_bytecode
from repro.environments.locking.locks import resolve
from repro.environments.store import cache, engine
from repro.errors import Unavailable
from repro.files import cache_folder, write_whole
from repro.model.base import digest
from repro.model.environment import Source
from repro.progress import SILENT
from tests.support.containers import SANDBOXES, contained
from tests.support.environments import TINY, commit, python_package, tiny_lock
from tests.support.image_registry import registry
from tests.support.project import Project, wait_until

SURVEY = """
import ctypes.util, importlib.util, json, os, pwd, sys
folders = ["/bin", "/sbin", "/lib64", "/usr/lib64", "/usr/lib/locale", "/opt", "/opt/repro", "/opt/env/bin"]
print(json.dumps({
    "files": {folder: sorted(os.listdir(folder)) for folder in folders},
    "variables": {name: value for name, value in os.environ.items() if name != "HOSTNAME"},
    "python": [sys.executable, sys.path, sys.getfilesystemencoding(), pwd.getpwuid(1000).pw_name],
    "libc": ctypes.util.find_library("c"),
}))
"""


@pytest.mark.docker
@pytest.mark.registry
def test_a_program_cannot_tell_a_mounted_environment_from_a_complete_image():
    def survey(complete):
        with backend.build(TINY, tiny_lock(), complete=complete) as stack:
            assert bool(stack.mounts) != complete
            volumes = [f"{path}:{place}:ro" for place, path in stack.mounts.items()]
            options = {"entrypoint": [*stack.python, "-c", SURVEY], "volumes": volumes, "network_mode": "none"}
            return stack.facts, json.loads(docker.from_env().containers.run(stack.image, remove=True, **options))

    with closing(open_backend("docker", SILENT)) as backend:
        assert survey(complete=False) == survey(complete=True)


@pytest.mark.registry
@pytest.mark.parametrize("backend", SANDBOXES)
def test_a_source_is_built_in_the_sandbox_and_nothing_is_compiled_in_a_trial(tmp_path, backend):
    files = python_package("answer", "VALUE = 42")
    files["setup.py"] = f"import os\nassert not os.path.exists({str(tmp_path)!r})\n" + files["setup.py"]
    source = {"git": str(tmp_path / "answer"), "commit": commit(tmp_path / "answer", files), "modules": ["answer"]}
    script = """
        import importlib.machinery
        importlib.machinery.SourceFileLoader.source_to_code = None
        import answer, asyncio, decimal
        say(value=answer.VALUE)
    """
    project = contained(tmp_path, script)
    project.matrix["environments"]["here"]["sources"] = {"answer": source}
    project.save()
    claim = project.run("--backend", backend)
    assert (claim["verdict"], claim["candidate"]) == ("not_reproduced", 42), claim
    assert all(trial.ran_on.mounted for trial in project.trials())


@pytest.mark.registry
@pytest.mark.apptainer
def test_a_build_that_fails_shows_its_log(tmp_path):
    files = {"setup.py": "raise SystemExit('needs a left-handed compiler')"}
    source = Source(git=str(tmp_path), commit=commit(tmp_path, files))
    spec = TINY.model_copy(update={"sources": {"broken": source}})
    with (
        closing(open_backend("apptainer", SILENT)) as backend,
        pytest.raises(Unavailable, match="left-handed compiler"),
        backend.build(spec, resolve(spec)),
    ):
        pass


@pytest.mark.apptainer
@pytest.mark.docker
@pytest.mark.registry
@pytest.mark.image_registry
def test_apptainer_pulls_a_base_image_by_its_digest(tmp_path):
    client = docker.from_env()
    with registry(tmp_path, client) as repository:
        with closing(open_backend("docker", SILENT)) as backend, backend.build(TINY, tiny_lock()) as stack:
            client.images.get(stack.image).tag(repository, "1")
        pushed = [
            event["aux"] for event in client.images.push(repository, "1", stream=True, decode=True) if "aux" in event
        ]
        base = f"{repository}@{pushed[0]['Digest']}"
        spec = TINY.model_copy(update={"base": base})
        lock = tiny_lock().model_copy(update={"spec": spec, "system": [], "images": {base: base}})
        with closing(open_backend("apptainer", SILENT)) as backend, backend.build(spec, lock) as built:
            assert (built.image, built.facts) == (base, stack.facts)
    for entry in (built.mounts["/opt/env"].name, f"image-{digest(base)[:16]}"):
        cache.remove(f"environments/{entry}")


def test_only_bytecode_is_put_in_place_and_never_through_a_link(tmp_path):
    folder, shared = tmp_path / "env", tmp_path / "package.pyc"
    (folder / "lib/__pycache__").mkdir(parents=True)
    (folder / "outside").symlink_to(tmp_path)
    shared.write_text("the cache's")
    os.link(shared, folder / "lib/__pycache__/a.pyc")
    names = ["lib/__pycache__/a.pyc", "lib/b.py", "outside/__pycache__/c.pyc", "../__pycache__/d.pyc"]
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for member in map(tarfile.TarInfo, names):
            member.size = 3
            archive.addfile(member, io.BytesIO(b"new"))
    content.seek(0)
    with tarfile.open(fileobj=content) as archive:
        place_bytecode(archive, folder)
    written = [os.path.join(parent, name) for parent, _, names in os.walk(tmp_path) for name in names]
    assert {path: open(path).read() for path in written} == {  # noqa: SIM115
        str(shared): "the cache's",
        str(folder / "lib/__pycache__/a.pyc"): "new",
    }


@pytest.mark.docker
@pytest.mark.registry
@pytest.mark.mount
def test_an_engine_that_cannot_see_our_files_gets_a_complete_image_and_copies(tmp_path):
    script = """
        open(os.path.join(os.environ["TRITON_CACHE_DIR"], "kernel"), "a").write("x")
        say(value=len(open(P["corpus"]).read() + open(P["folder"] + "/more").read()))
    """
    write_whole(tmp_path / "corpus.txt", "words")
    write_whole(tmp_path / "folder/more", "!")
    project = contained(tmp_path, script, data={"corpus": "corpus.txt", "folder": "folder"}, cache="shared")
    # In a mount namespace of its own, the command's cache is at a path where the engine finds an empty folder.
    (tmp_path / "elsewhere").mkdir()
    hide = f'mount --bind "{cache_folder()}" "{tmp_path}/elsewhere"; exec "$@"'
    with closing(open_backend("docker", SILENT)) as backend, backend.build(TINY, tiny_lock(), complete=True) as stack:
        project.launcher = ["unshare", "--mount", "sh", "-ec", hide, "sh"]
        project.env["REPRO_CACHE"] = str(tmp_path / "elsewhere")
        process = project.start("run", "--out", project.out, "--backend", "docker")
        assert process.wait() == 0, process.communicate()
    assert {(t.ran_on.image, t.ran_on.mounted, t.metrics["value"]) for t in project.trials()} == {
        (stack.image, False, 6)
    }
    volumes = docker.from_env().api.volumes(filters={"label": "repro.worker"})["Volumes"] or []
    assert not [volume for volume in volumes if volume["Labels"]["repro.worker"].endswith(f":{process.pid}")]


@pytest.mark.parametrize("backend", SANDBOXES)
def test_this_machines_own_python_runs_in_the_sandbox(tmp_path, backend):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "home/venv"], check=True)
    (site,) = tmp_path.glob("home/venv/lib/*/site-packages")
    write_whole(site / "installed.py", "VALUE = 40")
    write_whole(tmp_path / "home/code/on_path.py", "VALUE = 2")
    write_whole(tmp_path / "home/private", "")
    script = f"""
        import installed, on_path
        say(
            value=installed.VALUE + on_path.VALUE,
            sees=os.path.exists("{tmp_path}/home/private") or "API_TOKEN" in os.environ,
            writes=os.access(installed.__file__, os.W_OK),
            routes=len(open("/proc/net/route").readlines()[1:]),
        )
    """
    project = Project(
        tmp_path, script, environment={"interpreter": f"{tmp_path}/home/venv/bin/python", "sandbox": True}
    )
    home = str(tmp_path / "home")
    project.env |= {"API_TOKEN": "hunter2", "REPRO_CACHE": str(cache_folder()), "HOME": home}
    project.env["PYTHONPATH"] = os.pathsep.join([home, f"{home}/code"])
    claim = project.run("--backend", backend)
    assert (claim["verdict"], claim["because"]["code"]) == ("inconclusive", "file_missing")
    assert claim["because"]["data"] == {"files": f"{home}/private"}
    for trial in project.trials():
        assert (trial.ran_on.backend, trial.ran_on.pinned, trial.ran_on.mounted) == (backend, False, True)
        assert [trial.metrics[name] for name in ("value", "sees", "writes", "routes")] == [42, 0, 0, 0]
    assert "own, mounted into the container" in (project.out / "index.html").read_text()


@pytest.mark.slow
def test_an_interpreter_that_asks_for_a_sandbox_never_runs_without_one(tmp_path):
    project = Project(tmp_path, "say(value=1)", environment={"interpreter": sys.executable, "sandbox": True})
    claim = project.run("--backend", "local")
    assert (claim["verdict"], "asks for a sandbox" in claim["reason"], project.trials()) == ("not_run", True, [])


@pytest.mark.docker
def test_a_build_in_a_mounted_environment_ends_with_a_killed_run(tmp_path):
    mark, client = uuid.uuid4().hex, docker.from_env()
    source = {"git": "slow", "commit": commit(tmp_path / "slow", {"setup.py": "import time; time.sleep(600)"})}
    sources = {"slow": source | {"build": {"env": {"MARK": mark}}}}
    project = Project(tmp_path, environment={"interpreter": sys.executable, "sandbox": True, "sources": sources})

    def building(**options):
        return [found for found in client.api.containers(**options) if mark in found["Command"]]

    process = project.start("run", "--out", project.out, "--backend", "docker")
    try:
        wait_until(lambda: building() or process.poll() is not None)
        assert building()
        process.kill()
        wait_until(lambda: not building(), 60)
    finally:
        process.kill()
        process.communicate()
        for found in building(all=True):
            engine.remove_container(client, found["Id"])
