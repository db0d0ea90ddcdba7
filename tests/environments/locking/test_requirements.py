import pytest

from repro.environments.building.local import local_stack
from repro.environments.locking import requirements
from repro.environments.locking.locks import hold_still, obtain_lock
from repro.environments.locking.releases import releases
from repro.errors import Unavailable
from repro.files import sha256_of
from repro.model.environment import EnvironmentSpec
from repro.progress import SILENT
from tests.support.environments import conda_package, fake_torch, fake_torch_files, says, sdist, wheel


@pytest.fixture
def index(tmp_path):
    folder = tmp_path / "an index"
    wheel(folder, "trainer", "1.0", requires=["torch>=1.12", "numpy", "leaf"])
    wheel(folder, "leaf", "1.0")
    for suffix, cuda in (("cpu", None), ("cu113", "11.3")):
        version = f"1.12.1+{suffix}"
        wheel(folder, "torch", version, files=fake_torch_files(version, cuda), tag="cp39-cp39-linux_x86_64")
    return folder


@pytest.mark.slow
def test_wheels_are_locked_by_hash_and_conda_keeps_its_packages(index, lock_of):
    lock = lock_of(python="3.9", packages=["pytorch 2.4.0 cpu*", "numpy"], pip=["trainer"], index=str(index))
    assert {package.name: package.sha256 for package in lock.pip} == {
        name: sha256_of(index / name / f"{name}-1.0-py3-none-any.whl") for name in ("leaf", "trainer")
    }
    with local_stack(lock.spec, lock, SILENT) as stack:
        assert says(stack, "import leaf, torch; print(leaf.VERSION, torch.__version__)") == "1.0 2.4.0"


@pytest.mark.slow
def test_a_wheel_cannot_replace_what_conda_provides(index, lock_of):
    with pytest.raises(Unavailable, match=r"cannot all be met.*:\nBecause"):
        lock_of(python="3.9", packages=["pytorch 2.4.0 cpu*"], pip=["torch==1.12.1"], index=str(index))


def test_a_refusal_advises_no_flag_of_uv():
    said = "error: No solution found\n  cause: Because of a.\n\nhint: Raise `--python-version`.\n\nhint: a has wheels."
    assert requirements._failure(said).reason.split(":\n")[1] == "Because of a.\n\nhint: a has wheels."


@pytest.mark.parametrize(("cuda", "version"), [(None, "1.12.1+cpu"), ("11.3", "1.12.1+cu113")])
@pytest.mark.slow
def test_an_index_gives_the_torch_for_the_stated_cuda(index, lock_of, cuda, version):
    lock = lock_of(torch="1.12.1", cuda=cuda, index=str(index))
    with local_stack(lock.spec, lock, SILENT) as stack:
        assert (stack.facts.torch, stack.facts.cuda) == (version, cuda)
    assert "pytorch" not in lock.versions()


def test_an_index_without_that_cuda_is_refused(index, lock_of):
    with pytest.raises(Unavailable, match=r"That release is there for the CPU, CUDA 11\.3"):
        lock_of(torch="1.12.1", cuda="11.6", index=str(index))


@pytest.mark.slow
def test_holding_still_keeps_wheels_too(index, lock_of, spec_of):
    like = lock_of(torch="1.12.1", pip=["trainer==1.0"], index=str(index))
    wheel(index, "leaf", "2.0")
    wheel(index, "trainer", "2.0", requires=["leaf"])
    newer = spec_of(torch="1.12.1", pip=["trainer==2.0"], index=str(index))
    assert hold_still(newer, like, SILENT).versions()["leaf"] == "1.0"
    assert obtain_lock("newer", newer, None, SILENT).versions()["leaf"] == "2.0"
    assert releases("leaf", newer) == ("pip", ["1.0", "2.0"])


@pytest.mark.slow
def test_a_pure_package_without_a_wheel_is_locked_without_running_it(index, pypi, lock_of, tmp_path):
    ran = tmp_path / "ran"
    files = {"setup.py": f"open({str(ran)!r}, 'w')", "old.egg-info/requires.txt": "leaf\n\n[docs]\nabsent\n"}
    sdist(index, "old", "1.0", files | {"PKG-INFO": "Metadata-Version: 1.1\nName: old\nVersion: 1.0\n"})
    sdist(index, "old", "2.0", {"setup.py": "", "old.c": ""})
    for tool in ("pip", "setuptools", "wheel"):
        wheel(pypi, tool, "1.0")
    lock = lock_of(python="3.9", pip=["old<2"], index=str(index))
    assert (lock.versions()["old"], lock.versions()["leaf"], ran.exists()) == ("1.0", "1.0", False)
    assert lock.sources[0].archive.sha256 == sha256_of(index / "old/old-1.0.tar.gz")
    with pytest.raises(Unavailable, match=r"old 2\.0 has no wheel, and it is not pure Python"):
        lock_of(python="3.9", pip=["old"], index=str(index))


@pytest.mark.registry
@pytest.mark.slow
def test_a_pure_package_without_a_wheel_is_built():
    spec = EnvironmentSpec(python="3.11", pip=["docopt==0.6.2"])
    with local_stack(spec, obtain_lock("docopt", spec, None, SILENT), SILENT) as stack:
        assert says(stack, "import docopt; print(docopt.__version__)") == "0.6.2"


@pytest.mark.slow
def test_a_later_wheels_file_replaces_an_earlier_ones_but_not_in_the_cache(index, lock_of):
    for name, shared in (("first", ""), ("second", ""), ("third", "changed = True")):
        wheel(index, name, "1.0", files={"nvidia/__init__.py": shared, f"nvidia/{name}.py": "", "tests/a.py": name})
    code = "import os, nvidia.first as f, nvidia; print(hasattr(nvidia, 'changed'), os.stat(f.__file__).st_nlink > 1)"
    for other, said in (("third", "True True"), ("second", "False True")):
        lock = lock_of(python="3.9", pip=["first", other], index=str(index))
        with local_stack(lock.spec, lock, SILENT) as stack:
            assert says(stack, code) == said


@pytest.mark.slow
def test_only_torchs_family_comes_from_pytorchs_index(pypi, lock_of, tmp_path):
    index = tmp_path / "whl/cu113"
    for version, day in (("1.12.0", "2022-06-28"), ("1.12.1", "2022-08-05")):
        wheel(pypi, "torch", version, tag="cp39-cp39-linux_x86_64", day=day)
        wheel(index, "torch", f"{version}+cu113", tag="cp39-cp39-linux_x86_64", requires=["leaf"])
        wheel(index, "torchvision", f"0.13.{version[-1]}+cu113", requires=[f"torch=={version}"])
    wheel(index, "leaf", "1.0")
    wheel(pypi, "leaf", "2.0", day="2022-01-01")
    wheel(pypi, "leaf", "3.0", day="2023-01-01")
    pins = {"torch": "latest", "cuda": "11.3", "index": str(index), "pip": ["torchvision"]}
    assert [p.version for p in lock_of(**pins).pip] == ["3.0", "1.12.1+cu113", "0.13.1+cu113"]
    assert [p.version for p in lock_of(**pins, as_of="2022-07-01").pip] == ["2.0", "1.12.0+cu113", "0.13.0+cu113"]


def test_an_index_without_dates_works_with_as_of(index, pypi, lock_of):
    assert lock_of(python="3.9", pip=["leaf"], index=str(index), as_of="2022-07-01").versions()["leaf"] == "1.0"


@pytest.mark.slow
def test_a_yanked_release_is_listed_and_can_be_pinned(pypi, lock_of, spec_of):
    for name, tag in (("leaf", "py3-none-any"), ("torch", "cp39-cp39-linux_x86_64")):
        wheel(pypi, name, "2.0.0", tag=tag)
        wheel(pypi, name, "2.0.1", tag=tag, yanked=True)
    wheel(pypi, "numpy", "1.0")
    assert releases("leaf", spec_of(python="3.9")) == ("pip", ["2.0.0", "2.0.1"])
    assert releases("torch", spec_of(torch="2.0", torch_from="pypi")) == ("torch", ["2.0.0", "2.0.1"])
    for torch, leaf, taken in (("2.0", "leaf", "2.0.0"), ("2.0.1", "leaf==2.0.1", "2.0.1")):
        versions = lock_of(torch=torch, torch_from="pypi", pip=[leaf]).versions()
        assert (versions["torch"], versions["leaf"]) == (taken, taken)


@pytest.mark.parametrize(
    ("needs", "fsspec"),
    [("fsspec<2025", "2023.1 py_0"), ("fsspec==2023.5", "2023.5"), ("fsspec==2021.1", None)],
)
@pytest.mark.parametrize("subdir", ["noarch", "linux-64"])
@pytest.mark.slow
def test_conda_gives_way_to_a_pip_pin(channel, pypi, lock_of, needs, fsspec, subdir):
    """2024.1 is listed, but conda cannot install it. Only PyPI has 2023.5, and torch refuses 2021.1."""
    for version, depends in (("2023.1", []), ("2024.1", ["python <3"]), ("2026.1", [])):
        conda_package(channel, "fsspec", version, "py_0", depends=depends, subdir=subdir)
    for version in ("2021.1", "2023.5"):
        wheel(pypi, "fsspec", version)
    fake_torch(channel, "2.5.0", "cpu_mkl_py311h0_1", "3.11", depends=["fsspec >=2022"])
    wheel(pypi, "trainer", "1.0", requires=[needs, "torch"])
    if fsspec:
        assert lock_of(torch="2.5.0", pip=["trainer"]).versions()["fsspec"] == fsspec
    else:
        with pytest.raises(Unavailable, match="cannot all be met"):
            lock_of(torch="2.5.0", pip=["trainer"])


def test_a_requirement_cannot_be_an_option(lock_of):
    with pytest.raises(Unavailable, match="is not a pip requirement"):
        lock_of(python="3.9", pip=["--no-deps"])


@pytest.mark.slow
def test_a_wheel_cannot_write_outside_the_environment(index, lock_of, own_cache):
    wheel(index, "hostile", "1.0", files={"../../../../escaped": "x"})
    lock = lock_of(python="3.9", pip=["hostile"], index=str(index))
    with pytest.raises(Unavailable, match="leaves its folder"), local_stack(lock.spec, lock, SILENT):
        pass
    assert not list(own_cache.rglob("escaped"))


@pytest.mark.registry
def test_pypi_gives_torch_where_its_wheel_is_for_that_cuda():
    spec = EnvironmentSpec(python="3.9.13", torch="1.12.1", cuda="10.2", pip=["six==1.16.0"], as_of="2022-09-23")
    lock = obtain_lock("pypi", spec, None, SILENT, refresh=True)
    urls = {package.name: package.url for package in lock.pip}
    assert urls["torch"].endswith("torch-1.12.1-cp39-cp39-manylinux1_x86_64.whl")
    assert urls["typing-extensions"].endswith("typing_extensions-4.3.0-py3-none-any.whl")
    assert "pytorch" not in lock.versions()
