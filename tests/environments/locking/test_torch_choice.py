"""A project's requirements of torch give the release that pip would install, from the best place that has it."""

import functools
import re
import shutil
import threading
from collections import Counter
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from repro.environments.locking.packages import resolve_packages
from repro.environments.locking.releases import releases
from repro.environments.locking.torch_choice import of_one_build, with_wheels
from repro.environments.registries import channels, indexes
from repro.errors import BadInput, Unavailable
from repro.files import sha256_of
from repro.model.environment import EnvironmentSpec
from tests.support.environments import conda_package, wheel

pytestmark = pytest.mark.slow
TAG = "cp311-cp311-linux_x86_64"
RELEASES = (
    ("2.2.2", "0.17.2", "nvidia-cuda-runtime-cu12==12.1.105", "2024-03-27"),
    ("2.4.0", "0.19.0", "nvidia-cuda-runtime-cu12==12.1.105", "2024-07-24"),
    ("2.16.0", "0.31.0", "cuda-toolkit[cublas]==13.2.2", "2026-12-01"),
)


@pytest.fixture(autouse=True)
def pytorch(pypi, channel, tmp_path, monkeypatch):
    """PyTorch's index. conda has torch 2.4.0 and 2.4.1 for this Python, and a torchvision only for the first."""
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", str(channel))
    monkeypatch.setenv("REPRO_TORCH_INDEX", str(top := tmp_path / "whl"))
    conda_package(channel, "torchvision", "0.19.0", "cpu_py_0", depends=["pytorch 2.4.0"])
    wheel(pypi, "numpy", "1.26.4", day="2020-01-01")
    for torch, vision, cuda, day in RELEASES:
        wheel(pypi, "torch", torch, tag=TAG, requires=[f"{cuda}; sys_platform == 'elsewhere'"], day=day)
        wheel(pypi, "torchvision", vision, requires=[f"torch=={torch}"], day=day)
        for suffix in ("cpu", "cu118"):
            wheel(top / suffix, "torch", f"{torch}+{suffix}", tag=TAG, day="2026-12-30")
            wheel(top / suffix, "torchvision", f"{vision}+{suffix}", requires=[f"torch=={torch}"])
    wheel(pypi, "trainer", "1.0", requires=["torch<2.4"])
    return top


class Ranges(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not (asked := re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))):
            self.server.sent[self.path] += 0
            return super().do_GET()
        part = Path(self.translate_path(self.path)).read_bytes()[int(asked[1]) : int(asked[2]) + 1]
        self.server.sent[self.path] += len(part)
        self.send_response(206)
        self.end_headers()
        self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path):
    """Serves the indexes. `sent` has each path that was asked for, with the bytes that were asked for in parts."""
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Ranges, directory=tmp_path)) as server:
        server.address, server.sent = f"http://127.0.0.1:{server.server_port}", Counter()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def locked(requirements, **stated):
    spec = EnvironmentSpec(**with_wheels(stated, list(map(Requirement, requirements.split(" & ")))))
    versions = resolve_packages(spec).versions()
    return versions.get("torch") or versions["pytorch"], versions.get("torchvision"), bool(spec.stand_in)


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        ("torch & torchvision", ("2.16.0+cpu", "0.31.0+cpu", False)),
        ("torch==2.4.0+cu118 & torchvision", ("2.4.0+cu118", "0.19.0+cu118", False)),
        ("torchvision==0.17.2", ("2.2.2+cpu", "0.17.2+cpu", False)),
        ("torch & trainer", ("2.2.2+cpu", None, False)),
        ("torch==2.4.0+cpu; sys_platform=='linux' & torch==2.2.2; os_name=='nt'", ("2.4.0+cpu", None, False)),
    ],
)
def test_pytorchs_index_comes_first(requirements, expected):
    assert locked(requirements) == expected


@pytest.mark.parametrize(
    ("requirements", "expected"),
    [
        ("torch & torchvision", ("2.4.0 cpu_mkl_py311h0_1", "0.19.0 cpu_py_0", False)),
        ("torch==2.2.2 & torchvision", ("2.2.2", "0.17.2", False)),
        ("torch & torchvision>0.19", ("2.16.0", "0.31.0", False)),
        ("torch==2.4.0+cpu", ("2.4.0 cpu_mkl_py311h0_1", None, True)),
        ("torch==2.2.2+cu118 & torchvision==0.17.2+cu118", ("2.2.2", "0.17.2", True)),
        ("torch==2.16.0+cu132", ("2.16.0", None, False)),
    ],
)
def test_without_it_another_build_is_taken_and_labelled(pytorch, requirements, expected):
    shutil.rmtree(pytorch)
    assert locked(requirements) == expected


def test_a_stand_in_lasts_only_until_the_index_answers(pytorch, tmp_path):
    pytorch.rename(tmp_path / "away")
    assert locked("torch==2.4.0+cpu")[2]
    (tmp_path / "away").rename(pytorch)
    assert locked("torch==2.4.0+cpu") == ("2.4.0+cpu", None, False)


def test_another_requirement_does_not_move_torch(pytorch):
    assert locked("torch")[0] == "2.16.0+cpu"
    wheel(pytorch / "cpu", "torch", "2.17.0+cpu", tag=TAG)
    assert locked("torch & numpy")[0] == "2.16.0+cpu"


def test_where_conda_lacks_one_sides_release_both_are_pypis(pytorch):
    shutil.rmtree(pytorch)
    specs = {v: EnvironmentSpec(**with_wheels({}, [Requirement(f"torch=={v}")])) for v in ("2.4.0", "2.2.2")}
    assert [resolve_packages(spec).versions()["torch"] for spec in of_one_build(specs, offline=True).values()] == list(
        specs
    )


@pytest.mark.parametrize(
    ("pins", "expected"),
    [
        (("2.4.0", "2.4.1"),) * 2,
        (("2.2", "2.4.0"), ("2.2.2+cpu", "2.4.0+cpu")),
        (("2.4.0+cu118", "2.4.0+cpu"),) * 2,
        (("2.2.2+cu118", "2.4.0"),) * 2,
    ],
)
def test_sides_stay_with_conda_only_if_it_has_every_pin(pins, expected):
    specs = of_one_build({pin: EnvironmentSpec(torch=pin) for pin in pins}, offline=False)
    assert tuple(spec.torch for spec in specs.values()) == expected


def test_a_constraint_moves_condas_package_too(pypi, lock_of):
    wheel(pypi, "needy", "1.0", requires=["numpy"])
    versions = lock_of(torch="2.4.0", pip=["needy"], constraints=["numpy==1.21.5", "absent==1"]).versions()
    assert (versions["numpy"], "absent" in versions) == ("1.21.5 py_0", False)


def test_a_release_that_is_nowhere_is_bad_input():
    with pytest.raises(BadInput, match=r"(?s)torch==9\.9.*whl/cpu.*a channel.*PyPI"):
        locked("torch==9.9")


def test_a_wheels_cuda_is_that_of_its_metadata(lock_of):
    assert lock_of(torch="2.16.0+cu132", torch_from="pypi").versions()["torch"] == "2.16.0"
    assert releases("torch", EnvironmentSpec(cuda="13.2")) == ("torch", ["2.16.0"])
    with pytest.raises(Unavailable, match=r"That release is there for CUDA 13\.2"):
        lock_of(torch="2.16.0", cuda="13.0", torch_from="pypi")


def test_the_highest_build_number_wins(pypi, lock_of):
    for build in ("", "10", "3"):
        wheel(pypi, "rebuilt", "1.0", build=build)
    assert lock_of(python="3.11", pip=["rebuilt"]).pip[0].url.endswith("-10-py3-none-any.whl")


def test_the_times_on_pytorchs_index_are_not_those_of_its_releases(pytorch, lock_of):
    assert lock_of(torch="latest", index=str(pytorch / "cpu"), as_of="2024-08-01").versions()["torch"] == "2.4.0+cpu"


def test_nightlies_can_be_listed_and_an_expired_one_is_explained(pytorch, spec_of, lock_of):
    nightlies, index = ["2.17.0.dev20261130", "2.17.0.dev20261201"], str(pytorch / "nightly/cpu")
    for version in nightlies:
        wheel(pytorch / "nightly/cpu", "torch", f"{version}+cpu", tag=TAG)
    assert releases("torch", spec_of(torch="latest", index=index)) == ("torch", nightlies)
    with pytest.raises(Unavailable, match=" to ".join(nightlies)):
        lock_of(torch="2.17.0.dev20260101", index=index)


def test_a_wheel_without_a_hash_is_measured_and_those_for_other_pythons_are_not(pytorch, lock_of, server):
    wheel(pytorch / "cpu", "torch", "2.4.0+cpu", tag="cp311-cp311-manylinux_2_28_x86_64")
    [torch] = lock_of(torch="2.4.0", index=f"{server.address}/whl/cpu").pip
    file = pytorch / "cpu/torch/torch-2.4.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl"
    assert (torch.sha256, torch.size) == (sha256_of(file), file.stat().st_size)
    assert not [path for path in server.sent if "cp311-linux" in path]


def test_a_wheels_metadata_is_read_from_a_small_part_of_it(pypi, server):
    wheel(pypi, "large", "1.0", files={"large.so": "x" * 2**22}, requires=["cuda-toolkit==13.2.2"])
    [file] = indexes.files(f"{server.address}/pypi", "large")
    assert list(map(str, indexes.requires(file))) == ["cuda-toolkit==13.2.2"]
    assert 0 < server.sent.total() < 2**19
