import pytest

from repro.environments.locking.locks import hold_still, obtain_lock
from repro.environments.locking.packages import resolve_packages
from repro.environments.locking.releases import common_python, releases
from repro.errors import Unavailable
from repro.model.environment import EnvironmentSpec
from repro.model.lock import lock_difference
from repro.progress import SILENT
from tests.support.environments import conda_package, fake_torch


@pytest.mark.parametrize(
    ("pins", "python", "torch"),
    [
        ({"torch": "1.12.1"}, "3.9.20", "1.12.1 cpu_py39h0_1"),
        ({"torch": "1.12.1", "python": "3.9.13"}, "3.9.13", "1.12.1 cpu_py39h0_1"),
        ({"torch": "1.12.1+cpu"}, "3.9.20", "1.12.1 cpu_py39h0_1"),
        ({"torch": "1.12.1", "cuda": "11.3"}, "3.9.20", "1.12.1 py3.9_cuda11.3_cudnn8.3.2_0"),
        ({"torch": "1.12.1", "cuda": "11.2"}, "3.9.20", "1.12.1 cuda112py39h0_1"),
        ({"torch": "2.4.0"}, "3.11.4", "2.4.0 cpu_mkl_py311h0_1"),
        ({"torch": "2.4"}, "3.9.20", "2.4.1 cpu_mkl_py39h0_1"),
        ({"torch": "2.4.1", "python": "3.11"}, "3.11.4", "2.4.1 cpu_generic_py311h0_1"),
        ({"torch": "latest"}, "3.12.1", "2.10.0 cpu_mkl_py312_h0_1"),
        ({"torch": "2.4.0", "python": "latest"}, "3.11.4", "2.4.0 cpu_mkl_py311h0_1"),
    ],
)
def test_pins_choose_exactly_one_build(lock_of, pins, python, torch):
    versions = lock_of(**pins).versions()
    assert (versions["python"], versions["pytorch"]) == (f"{python} 0", torch)


@pytest.mark.parametrize(
    ("pins", "words"),
    [
        ({"torch": "2.4.2"}, "Releases for the CPU: 1.12.1, 2.4.0, 2.4.1, 2.10.0."),
        ({"torch": "2.1"}, "no torch 2.1 for the CPU"),
        ({"torch": "2.4.1", "cuda": "12.9"}, "That release is there for the CPU."),
        ({"torch": "1.12.1", "cuda": "11.6"}, "the CPU, CUDA 11.2, CUDA 11.3"),
        ({"torch": "1.12.1", "cuda": "11.6"}, "index: /no/index/cu116"),
        ({"torch": "1.12.1+cu113"}, "State `cuda: 11.3`"),
        ({"torch": "latest", "python": "3.9"}, "It has builds for Python 3.12."),
        ({"python": "3.9.14"}, "It has: 3.9.13, 3.9.20."),
        ({"python": "3.9", "packages": ["numpy=0.1"]}, "numpy"),
        ({"python": "3.9", "packages": ["numpy=[=1"]}, "is not a conda package"),
    ],
)
def test_what_does_not_exist_is_refused_with_what_does(lock_of, pins, words):
    with pytest.raises(Unavailable) as refusal:
        lock_of(**pins)
    assert words in str(refusal.value)


def test_old_torch_gets_a_numpy_that_it_can_use(lock_of):
    assert lock_of(torch="1.12.1").versions()["numpy"] == "1.26.4 py_0"
    assert lock_of(torch="2.4.0").versions()["numpy"] == "2.1.0 py_0"


def test_as_of_binds_only_what_is_not_pinned(lock_of):
    assert lock_of(torch="2.4.0", as_of="2024-02-01").versions()["numpy"] == "1.26.4 py_0"
    assert lock_of(torch="2.4.0", as_of="2024-01-31").versions()["numpy"] == "1.21.5 py_0"
    assert lock_of(torch="2.4.0", as_of="2023-01-01", packages=["numpy=2.1.0"]).versions()["numpy"] == "2.1.0 py_0"


def test_python_gives_way_to_the_other_pins(channel, lock_of):
    conda_package(channel, "old", "1", depends=["python 3.9.*"])
    assert lock_of(torch="2.4.0", packages=["old"]).versions()["python"] == "3.9.20 0"


def test_a_channel_that_is_not_there_is_unavailable(own_cache, tmp_path):
    with pytest.raises(Unavailable, match="cannot be read"):
        obtain_lock("gone", EnvironmentSpec(python="3.9", channels=[str(tmp_path / "gone")]), None, SILENT)


def test_holding_still_changes_only_the_package(lock_of, spec_of):
    like = lock_of(torch="1.12.1", python="3.9.13", packages=["numpy=1.21.5"])
    held = hold_still(spec_of(torch="2.4.0"), like, SILENT)
    assert [change.package for change in lock_difference(like, held)] == ["pytorch"]


def test_holding_still_lets_go_of_what_cannot_stay(lock_of, spec_of):
    like = lock_of(torch="1.12.1")
    held = hold_still(spec_of(torch="2.10.0"), like, SILENT)
    assert [change.package for change in lock_difference(like, held)] == ["python", "pytorch"]


def test_a_source_leaves_the_packages_of_a_conda_torch_as_they_are(channel, lock_of, spec_of):
    conda_package(channel, "libstdcxx-ng", "13")
    sources = {"a": {"git": "unused", "commit": "1"}}
    assert resolve_packages(spec_of(torch="2.4.0", sources=sources)).conda == lock_of(torch="2.4.0").conda
    assert "libstdcxx-ng" in resolve_packages(spec_of(python="3.9", sources=sources)).versions()


def test_releases_are_final_and_in_order(channel, spec_of):
    fake_torch(channel, "2.11.0rc1", "cpu_mkl_py312_h0_1", "3.12")
    assert releases("torch", spec_of(python="3.9")) == ("torch", ["1.12.1", "2.4.0", "2.4.1", "2.10.0"])
    assert releases("torch", spec_of(cuda="12.9")) == ("torch", ["2.10.0"])
    assert releases("python", spec_of(python="3.9")) == ("python", ["3.9.13", "3.9.20", "3.11.4", "3.12.1"])
    assert releases("numpy", spec_of(packages=["numpy<2"])) == ("conda", ["1.21.5", "1.26.4", "2.1.0"])


def test_a_common_python_suits_all_or_is_none(spec_of):
    assert common_python([spec_of(torch="1.12.1"), spec_of(torch="2.4.0")]) == "3.9"
    assert common_python([spec_of(torch="2.4.0"), spec_of(torch="2.4.1")]) == "3.9"
    assert common_python([spec_of(torch="2.4.0"), spec_of(torch="2.4.0", packages=["numpy"])]) == "3.11"
    assert common_python([spec_of(torch="1.12.1"), spec_of(torch="2.10.0")]) is None
