import sys

import pytest

from repro.environments.building.local import local_stack
from repro.environments.locking.locks import obtain_lock
from repro.environments.locking.sources import lock_source
from repro.environments.locking.toolchains import build_requirements, toolchain_specs
from repro.errors import Unavailable
from repro.files import write_whole
from repro.guest.build_wheel import architecture_list, check_nvcc
from repro.model.environment import Build, EnvironmentSpec, Source
from repro.model.lock import Lock, LockedSource, PipPackage
from repro.progress import SILENT
from tests.support.environments import C_BUILD, C_EXTENSION, commit, fake_torch_files, git, python_package, says


def source_of(folder, files, **options):
    return Source(git=str(folder), commit=commit(folder, files)[:8], **options)


def on_this_python(**sources):
    return local_stack(EnvironmentSpec(interpreter=sys.executable, sources=sources), None, SILENT)


@pytest.mark.registry
def test_a_c_extension_builds_once_with_an_interpreters_own_compiler(own_cache, tmp_path):
    counted = C_EXTENSION | {"setup.py": C_EXTENSION["setup.py"] + f"open('{tmp_path}/built', 'w')"}
    source = source_of(tmp_path / "answer", counted, build=C_BUILD, modules=["answer_C"])
    with on_this_python(answer=source) as stack:
        assert says(stack, "import answer_C; print(answer_C.VALUE)") == "42"
    (tmp_path / "built").unlink()
    with on_this_python(answer=source) as again:
        assert again == stack
    assert not (tmp_path / "built").exists()
    changed = source.model_copy(update={"build": Build(args=C_BUILD.args, env={"ANSWER": "7"})})
    with on_this_python(answer=changed) as stack:
        assert says(stack, "import answer_C; print(answer_C.VALUE)") == "7"


@pytest.mark.registry
@pytest.mark.parametrize(
    ("files", "build", "words"),
    [
        (C_EXTENSION, Build(), "installed without answer_C"),
        (C_EXTENSION | {"answer.c": "#error the compiler's complaint"}, C_BUILD, "the compiler's complaint"),
        (python_package("answer_C", "import absent"), Build(), "No module named 'absent'"),
    ],
    ids=["not compiled", "does not compile", "does not import"],
)
def test_a_failed_build_says_why_and_leaves_nothing(own_cache, tmp_path, files, build, words):
    source = source_of(tmp_path / "answer", files, build=build, modules=["answer_C"])
    with pytest.raises(Unavailable, match=words), on_this_python(answer=source):
        pass
    assert not list(own_cache.glob("wheels/*"))


@pytest.mark.registry
def test_sources_build_in_order_with_their_build_requirements(tmp_path):
    """The first is torch itself. The second imports it to build, and needs a backend that the environment lacks."""
    torch = fake_torch_files("2.2.0a0", None) | {"setup.py": "import setuptools\nsetuptools.setup(name='torch')"}
    user = {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "six", "torch==0.1"]\n',
        "setup.py": "import setuptools, six, torch\nopen('user.py', 'w').write(f'SAW = {torch.__version__!r}')\n"
        "setuptools.setup(name='user', py_modules=['user'])",
    }
    sources = {"torch": source_of(tmp_path / "torch", torch), "user": source_of(tmp_path / "user", user)}
    spec = EnvironmentSpec(python="3.11", sources=sources)
    lock = obtain_lock("ordered", spec, None, SILENT)
    assert lock.toolchain == []
    assert [source.commit for source in lock.sources] == [git(tmp_path / name, "rev-parse", "HEAD") for name in sources]
    with local_stack(spec, lock, SILENT) as stack:
        assert says(stack, "import importlib.util as u, user; print(user.SAW, u.find_spec('six'))") == "2.2.0a0 None"
    assert stack.facts.torch == "2.2.0a0"


@pytest.mark.registry
def test_torch_is_imported_before_its_extensions(own_cache, tmp_path, monkeypatch):
    for path, text in fake_torch_files("2.11.0", "13.0").items():
        write_whole(tmp_path / "site" / path, text)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    files = python_package("linked", "import sys\nsys.modules['torch']")
    with on_this_python(linked=source_of(tmp_path / "linked", files, modules=["linked"])) as stack:
        assert stack.facts.architectures == ["sm_70", "sm_86", "compute_86"]


def test_old_arguments_and_old_torch_get_tools_that_know_them():
    source = Source(git="a", commit="1", build=Build(args=["--global-option=--cuda_ext"]))
    locked = LockedSource(name="a", commit="1" * 40, source=source, build_requires=["setuptools"])
    torch = PipPackage(name="torch", version="1.12.1+cu113", url="", sha256="0" * 64)
    packaging = PipPackage(name="packaging", version="21.3", url="", sha256="0" * 64)
    wanted = build_requirements(locked, Lock(spec=EnvironmentSpec(torch="1.12.1"), pip=[torch, packaging]))
    assert wanted[-1].startswith("packaging>=24.2")
    assert {"pip<23.1; python_version < '3.12'", "setuptools<70"} <= set(wanted)


def test_a_branch_is_locked_anew_each_time(own_cache, tmp_path):
    spec = EnvironmentSpec(interpreter="host", sources={"a": Source(git=str(tmp_path / "a"), branch="main")})
    for code in ("1", "2"):
        head = commit(tmp_path / "a", python_package("a", code))
        assert obtain_lock("a", spec, tmp_path / "images", SILENT).sources[0].commit == head


@pytest.mark.slow
def test_the_toolchain_has_the_nvcc_of_the_environments_cuda(own_cache, tmp_path):
    def specs(cuda, build):
        source = source_of(tmp_path / f"{cuda}{build.image}", {"setup.py": "", "csrc/a.cu": ""}, build=build)
        return toolchain_specs(Lock(spec=EnvironmentSpec(torch="2", cuda=cuda), sources=[lock_source("a", source)]))

    assert "cuda-nvcc 12.6.*" in specs("12.6", Build())
    assert specs("11.3", Build(image="devel")) == []
    with pytest.raises(Unavailable, match=r"build: \{image"):
        specs("11.3", Build())


def test_a_mismatched_nvcc_is_refused(tmp_path):
    (tmp_path / "nvcc").write_text("#!/bin/sh\necho 'Cuda compilation tools, release 11.8, V11.8.89'")
    (tmp_path / "nvcc").chmod(0o755)
    variables = {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    check_nvcc(variables, "11.8")
    with pytest.raises(SystemExit, match=r"needs nvcc 11\.3, and has 11\.8"):
        check_nvcc(variables, "11.3")


def test_torchs_own_architectures_are_the_default():
    flags = ["sm_50", "sm_90a", "compute_120", "sm_120", "sm_86"]
    assert architecture_list(flags) == ["5.0", "8.6", "9.0a", "12.0+PTX"]
