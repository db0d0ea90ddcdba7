"""Whose build of torch an environment gets, and what comes with it."""

import pytest
from pydantic import ValidationError

from repro.environments.building.local import local_stack
from repro.environments.locking.locks import supplied
from repro.errors import BadInput, Unavailable
from repro.model.environment import EnvironmentSpec
from repro.model.supplies import Supply
from repro.planning.pins import read_spec
from repro.planning.question import Question
from repro.progress import SILENT
from tests.support.environments import conda_package, fake_torch, fake_torch_files, sdist, wheel


@pytest.fixture(autouse=True)
def _releases(pypi):
    for version, vision, cuda, day in (
        ("1.12.1", "0.13.1", "10.2", "2022-08-05"),
        ("2.4.0", "0.19.0", "12.1", "2024-07-24"),
    ):
        wheel(pypi, "torch", version, files=fake_torch_files(version, cuda), tag="cp39-cp39-linux_x86_64", day=day)
        wheel(pypi, "torchvision", vision, requires=[f"torch=={version}"], day=day)
    wheel(pypi, "torchvision", "0.2.2", requires=["torch"], day="2019-03-01")
    for version, day in (("1.21.5", "2021-12-20"), ("1.26.4", "2024-02-05"), ("2.1.0", "2024-08-18")):
        wheel(pypi, "numpy", version, day=day)
    for version, day in (("1.0", "2022-01-01"), ("2.0", "2024-01-01"), ("3.0", "2025-01-01")):
        wheel(pypi, "leaf", version, day=day)


@pytest.mark.slow
def test_pypis_wheel_needs_no_stated_cuda(lock_of):
    lock = lock_of(torch="2.4.0+cu121", torch_from="pypi")
    assert [package.name for package in lock.pip] == ["numpy", "torch"]
    with local_stack(lock.spec, lock, SILENT) as stack:
        assert (stack.facts.torch, stack.facts.cuda) == ("2.4.0", "12.1")


@pytest.mark.parametrize(
    ("pins", "words"),
    [
        ({"torch": "2.4.0+cpu"}, r"is for CUDA, so it is not 2\.4\.0\+cpu"),
        ({"torch": "2.4.0+cu118"}, r"That release is there for CUDA 12\.1"),
        ({"torch": "2.4.1"}, r"PyPI has no wheel of torch 2\.4\.1"),
        ({"torch": "2.4.0", "cuda": "11.8"}, r"PyPI has no torch 2\.4\.0 for CUDA 11\.8"),
    ],
)
def test_no_other_build_takes_the_place_of_pypis(lock_of, pins, words):
    with pytest.raises(Unavailable, match=words):
        lock_of(torch_from="pypi", **pins)


def test_the_new_keys_leave_an_environments_key_as_it_was():
    assert EnvironmentSpec(torch="2.4.0").pins() == {"torch": "2.4.0"}
    with pytest.raises(ValidationError, match="goes with 'torch'"):
        EnvironmentSpec(python="3.9", torch_from="pypi")


@pytest.mark.parametrize(
    ("torch", "expected"), [("1.12.1", ["0.13.1", "1.0", "1.21.5"]), ("2.4.0", ["0.19.0", "2.0", "1.26.4"])]
)
@pytest.mark.slow
def test_companions_are_of_their_torchs_day(lock_of, torch, expected):
    versions = lock_of(torch=torch, torch_from="pypi", companions=["torchvision", "leaf"]).versions()
    assert [versions[name] for name in ("torchvision", "leaf", "numpy")] == expected


@pytest.mark.slow
def test_a_companion_that_came_later_is_taken_early(pypi, lock_of):
    wheel(pypi, "late", "1.0", day="2023-01-01")
    wheel(pypi, "late", "2.0", day="2025-01-01")
    assert lock_of(torch="1.12.1", torch_from="pypi", companions=["late"]).versions()["late"] == "1.0"


@pytest.mark.slow
def test_without_torch_the_day_is_that_of_the_pins(lock_of):
    assert lock_of(pip=["leaf==2.0"], companions=["numpy", "leaf"]).versions()["numpy"] == "1.21.5"


@pytest.mark.slow
def test_beside_condas_torch_a_compiled_companion_is_condas(channel, lock_of):
    for version, torch in (("0.19.0", "2.4.0"), ("0.19.1", "2.4.1")):
        conda_package(channel, "torchvision", version, "cpu_py_0", depends=[f"pytorch {torch}"])
    versions = lock_of(torch="2.4.0", companions=["torchvision", "leaf"]).versions()
    assert [versions[name] for name in ("torchvision", "leaf", "numpy")] == ["0.19.0 cpu_py_0", "2.0", "1.26.4 py_0"]


@pytest.mark.slow
@pytest.mark.parametrize(("built_for", "leaf"), [("2.4.0", "3.0 cpu_py_0"), ("2.4.1", "2.0")])
def test_a_companion_that_conda_lacks_for_this_torch_is_the_wheel_of_its_day(channel, lock_of, built_for, leaf):
    conda_package(channel, "leaf", "0.1", "py_0", depends=["pytorch"], subdir="noarch")
    conda_package(channel, "leaf", "3.0", "cpu_py_0", depends=[f"pytorch {built_for}"])
    assert lock_of(torch="2.4.0", companions=["leaf"]).versions()["leaf"] == leaf


@pytest.mark.slow
def test_torch_gets_a_setuptools_of_its_time(channel, lock_of, spec_of):
    for version in ("69.5.1", "75.8.0", "84.0.0"):
        conda_package(channel, "setuptools", version, "py_0")
    assert lock_of(torch="1.12.1", torch_from="pypi").versions()["setuptools"] == "69.5.1 py_0"
    assert lock_of(torch="2.4.0", torch_from="pypi").versions()["setuptools"] == "75.8.0 py_0"


def test_condas_triton_gets_cudas_headers(channel, lock_of):
    for name in ("triton", "cuda-cudart", "cuda-cudart-dev"):
        conda_package(channel, name, "12.6")
    fake_torch(channel, "2.5.1", "cuda126_mkl_py311h0_1", "3.11", "12.6", depends=["triton", "cuda-cudart"])
    assert "cuda-cudart-dev" in lock_of(torch="2.5.1", cuda="12.6").versions()


def test_a_spec_names_the_packager_and_the_companions(tmp_path):
    question = Question(tmp_path / "script.py")
    spec = read_spec("torch=2.4.0,torch_from=pypi,companions=torchvision+leaf", question).spec
    assert spec == EnvironmentSpec(torch="2.4.0", torch_from="pypi", companions=["torchvision", "leaf"])
    for typed, words in (("torch_from=pip", "pypi or conda"), ("companions=a@https://b/c.whl", "not a package's name")):
        with pytest.raises(BadInput, match=words):
            read_spec(f"torch=2.4.0,{typed}", question)


def test_a_package_that_is_added_later_is_of_torchs_time_and_moves_no_other(lock_of, pypi):
    for version, day in (("1.0", "2022-01-01"), ("2.0", "2025-01-01")):
        wheel(pypi, "sidekick", version, day=day)
    lock = lock_of(torch="1.12.1", torch_from="pypi", pip=["leaf"])
    more = supplied(lock, Supply("the package sidekick", wheel="sidekick"))
    assert more.versions() == lock.versions() | {"leaf": "3.0", "sidekick": "1.0"}
    wheel(pypi, "second", "1.0", day="2022-01-01")
    assert supplied(more, Supply("second", wheel="second")).versions() == more.versions() | {"second": "1.0"}


def test_a_compiled_companion_that_had_no_wheel_at_the_time_is_taken_from_later(lock_of, pypi):
    sdist(pypi, "native", "1.0", {"setup.py": "", "native.c": ""}, day="2020-01-01")
    wheel(pypi, "native", "2.0", tag="cp39-cp39-win_amd64", day="2021-01-01")
    for version, day in (("3.0", "2023-01-01"), ("4.0", "2025-01-01")):
        wheel(pypi, "native", version, tag="cp39-cp39-linux_x86_64", day=day)
    assert lock_of(torch="1.12.1", torch_from="pypi", companions=["native"]).versions()["native"] == "3.0"
