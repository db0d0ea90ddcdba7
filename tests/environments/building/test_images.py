import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from repro.environments.building.dockerfile import stages
from repro.environments.building.images import image_stack
from repro.environments.locking.locks import obtain_lock
from repro.environments.store import engine
from repro.environments.store.eviction import clean
from repro.errors import MachineFailure, Unavailable
from repro.model.environment import EnvironmentSpec, Source
from repro.progress import SILENT
from tests.support.environments import C_BUILD, C_EXTENSION, commit, python_package, says, tiny_lock

pytestmark = [pytest.mark.docker, pytest.mark.registry]
SYSTEM = r"""
import locale, os, pwd, subprocess
locale.setlocale(locale.LC_ALL, "")
print(pwd.getpwuid(1000).pw_name, os.environ["NVIDIA_DRIVER_CAPABILITIES"], os.path.isdir("/etc/ld.so.conf.d"))
print(subprocess.getoutput("/usr/bin/env /sbin/ldconfig -p | grep -o 'libc.so.6 ' | sed s/libc/found/"))
"""


@pytest.fixture(scope="module")
def client():
    return engine.connect()


@pytest.fixture(scope="module")
def tiny(client):
    return image_stack(client, tiny_lock(), SILENT)


@pytest.fixture
def with_source(client, tiny, tmp_path):
    """Lock an environment with one source, and afterwards remove the images that are that commit's alone."""
    locks = []

    def make(files, pins, **options):
        head = commit(tmp_path / "source", files | {"unique": uuid.uuid4().hex})
        sources = {"source": Source(git=str(tmp_path / "source"), commit=head, **options)}
        locks.append(obtain_lock("test", EnvironmentSpec(**pins, sources=sources), None, SILENT))
        return locks[-1]

    yield make
    for stage in (stage for lock in locks for stage in reversed(stages(lock)) if stage.kind in ("wheel", "final")):
        engine.remove_image(stage.tag)


def test_an_image_has_a_shell_a_user_and_what_the_nvidia_toolkit_needs(client, tiny):
    assert says(tiny, SYSTEM, client).split() == ["repro", "compute,utility", "True", "found.so.6"]


def test_an_unchanged_image_is_not_built_again(client, tiny, monkeypatch):
    monkeypatch.setattr(client.api, "build", pytest.fail)
    assert image_stack(client, tiny_lock(), SILENT, offline=True) == tiny


def test_an_image_is_checked_against_its_pins(client, tiny):
    with pytest.raises(Unavailable, match="has no torch"):
        image_stack(client, tiny_lock().model_copy(update={"spec": EnvironmentSpec(torch="2.1")}), SILENT)


def test_a_named_image_is_pinned_and_used_as_it_is(client, tiny):
    container = client.containers.create(tiny.image)
    vendor = container.commit("repro-test-vendor", uuid.uuid4().hex, changes="ENV PATH=/opt/env/bin:/usr/bin")
    container.remove()
    try:
        lock = obtain_lock("vendor", EnvironmentSpec(image=vendor.tags[0]), None, SILENT, offline=True)
        stack = image_stack(client, lock, SILENT)
        assert (stack.image, stack.facts) == (vendor.id, tiny.facts)
        assert says(stack, "import sys; print(sys.prefix)", client) == "/opt/env"
    finally:
        vendor.remove()
    with pytest.raises(Unavailable, match="in no registry"):
        image_stack(client, lock, SILENT)


def test_a_c_extension_is_compiled_in_a_stage_of_its_own(client, with_source):
    lock = with_source(C_EXTENSION, {"python": "3.11"}, build=C_BUILD, modules=["answer_C"])
    stack = image_stack(client, lock, SILENT)
    code = "import answer_C, os, shutil; print(answer_C.VALUE, shutil.which('gcc'), sorted(os.listdir('/opt')))"
    assert says(stack, code, client) == "42 None ['env', 'repro', 'sources', 'system']"


def test_two_threads_build_an_image_once(client, with_source, monkeypatch):
    lock = with_source(python_package("pure", "VALUE = 1"), {"python": "3.11"})
    assert [stage.kind for stage in stages(lock)] == ["environment", "wheel", "final"]
    tagged, tag = [], client.api.tag
    monkeypatch.setattr(client.api, "tag", lambda *names: tagged.append(names[-1]) or tag(*names))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: image_stack(client, lock, SILENT), range(2))
    assert first == second
    assert sum(name.startswith("final") for name in tagged) == 1
    assert says(first, "import pure; print(pure.VALUE)", client) == "1"


def test_a_failed_build_shows_its_log_and_leaves_no_image(client, with_source, monkeypatch):
    lock = with_source({"setup.py": "raise SystemExit('the complaint')"}, {"python": "3.11"})
    removed, remove = [], engine.remove_image
    monkeypatch.setattr(engine, "remove_image", lambda name, *rest: removed.append(name) or remove(name, *rest))
    with pytest.raises(Unavailable, match="the complaint"):
        image_stack(client, lock, SILENT)
    assert len(removed) == 1
    assert [engine.inspect_image(client, name) for name in (*removed, stages(lock)[1].tag)] == [None, None]


def test_clean_leaves_the_images_of_another_cache(client, tiny, own_cache):
    assert image_stack(client, tiny_lock(), SILENT, offline=True) == tiny
    clean()
    assert engine.inspect_image(client, tiny.image)


def test_an_engine_that_goes_away_is_the_machines_failure(monkeypatch):
    import docker

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=lambda: [server.accept()[0].close() for _ in range(2)], daemon=True).start()
        address = f"tcp://127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(MachineFailure, match="went away"):
            image_stack(docker.DockerClient(address, version="1.41"), tiny_lock(), SILENT)
        monkeypatch.setenv("DOCKER_HOST", address)
        assert not engine.engine_answers()
