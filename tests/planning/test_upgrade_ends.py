"""What people have as the ends of an upgrade."""

import sys
from pathlib import Path

import pytest

from repro.errors import BadInput
from repro.intake.pin_files import load_pins
from repro.planning.bisecting import Range
from repro.planning.comparing import read_comparison
from repro.planning.imported_pins import imported_packages
from repro.planning.pins import read_spec
from repro.planning.question import Question
from repro.planning.upgrading import is_between_environments
from repro.progress import SILENT
from tests.support.environments import commit

UV = """version = 1
requires-python = ">=3.10"
[[package]]
name = "mine"
version = "0.1"
source = { editable = "." }
dependencies = [{ name = "click", extra = ["more"] }, { name = "pywin32", marker = "sys_platform == 'win32'" }]
optional-dependencies = { docs = [{ name = "sphinx" }] }
[[package]]
name = "click"
version = "8.1.7"
dependencies = [{ name = "dataclasses", marker = "python_full_version < '3.7'" }]
optional-dependencies = { more = [{ name = "six" }] }
""" + "".join(
    f'[[package]]\nname = "{name}"\nversion = "1.16.0"\n' for name in ("six", "pywin32", "sphinx", "dataclasses")
)
POETRY = """[[package]]
name = "click"
version = "8.1.7"
dependencies = { six = "*", pywin32 = { version = "*", markers = 'platform_system == "Windows"' } }
[[package]]
name = "six"
version = "1.16.0"
[[package]]
name = "pywin32"
version = "306"
[[package]]
name = "sphinx"
version = "7.0"
optional = true
[metadata]
python-versions = "^3.10"
"""
PYLOCK = """lock-version = "1.0"
[[packages]]
name = "click"
version = "8.1.7"
[[packages]]
name = "six"
version = "1.16.0"
[[packages]]
name = "pywin32"
version = "306"
marker = "sys_platform == 'win32'"
"""
EXPORT = "# platform: linux-64\nlibffi=3.4.2=h7f98852_5\nclick=8.1.7=unix_pyh707e725_0\nsix=1.16.0=pypi_0\n"
EXPLICIT = "@EXPLICIT\n" + "".join(
    f"https://conda.example/noarch/{stem}\n" for stem in ("click-8.1.7-pyh7_0.conda#ab12", "six-1.16.0-py_0.tar.bz2")
)
LOCKS = {
    "uv.lock": UV,
    "old.lock": UV,
    "poetry.lock": POETRY,
    "pylock.toml": PYLOCK,
    "list.txt": EXPORT,
    "spec.txt": EXPLICIT,
}
JOB = Question(Path("job.py"), offline=True)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("job.py").write_text("import click\n")


@pytest.mark.parametrize("name", LOCKS)
@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_lock_gives_what_would_be_installed_on_linux(name, saved):
    Path(name).write_bytes(saved(LOCKS[name]).encode())
    assert {pin.name: pin.exact for pin in load_pins(name).pins if pin.name != "python"} == {
        "click": "8.1.7",
        "six": "1.16.0",
    }


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("list.txt", "pyyaml=6.0=py311h2582759_5\n", "pyyaml==6.0"),
        ("spec.txt", "@EXPLICIT\nhttps://conda.example/linux-64/pyyaml-6.0-py311h2582759_5.conda\n", "pyyaml==6.0"),
        ("export.yml", "dependencies:\n- pyyaml=6.0=py311h2582759_5\n", "pyyaml==6.0"),
        ("by-hand.yml", "dependencies:\n- pyyaml=6.0\n", "pyyaml=6.0"),
    ],
)
def test_an_export_of_conda_names_one_release_and_no_series(name, text, wanted):
    Path(name).write_text(text)
    assert read_spec(name, JOB).spec.packages == [wanted]


FROM_GIT = '[[package]]\nname = "kit"\nversion = "1"\nsource = {{ git = "https://me:token@git.example/kit#{0}" }}\n'


@pytest.mark.parametrize(
    ("suffix", "text", "lost"),
    [
        (".txt", "six=={1}\nkit @ git+https://me:token@git.example/kit@{0}\n", "kit"),
        (".txt", "six=={1}\n-e git+https://me:token@git.example/kit@{0}\n", "a package from an address or a file"),
        (".txt", "six={1}.0.0=py_0\nmkl=202{0}.1=h1_0\nlibffi=3.4.2=h7_5\n", "mkl"),
        (".lock", '[[package]]\nname = "six"\nversion = "{1}"\n' + FROM_GIT, "kit"),
    ],
)
def test_files_that_differ_in_what_is_not_installed_are_not_called_the_same(suffix, text, lost):
    def label(*versions):
        for name, own in (("old", (1, 1)), ("new", versions)):
            Path(name + suffix).write_text(text.format(*own))
        read = read_comparison(JOB, [f"old{suffix}", f"new{suffix}"], JOB.measures(), SILENT, None)
        return read.sides[1].spec.stand_in

    assert label(1, 2) is None
    assert label(2, 2).startswith(f"The files also differ in {lost}, which")
    with pytest.raises(BadInput, match=f"The files differ only in {lost}, which"):
        label(2, 1)


def test_the_libraries_of_an_export_take_one_sentence():
    Path("list.txt").write_text(EXPORT + "".join(f"lib{number}=1.0.0=h0_0\n" for number in range(20)))
    [note] = read_spec("list.txt", JOB).notes
    assert note.endswith("and 18 more, each of which comes with the build.")


def test_a_frozen_torch_does_not_bring_its_cuda_to_another_build():
    Path("frozen.txt").write_text("torch==2.5.1\nnvidia-cublas-cu12==12.4.5.8\ntriton==3.1.0\nnvidia-ml-py==12.5\n")
    found = load_pins("frozen.txt")
    assert [pin.name for pin in found.pins] == ["torch", "nvidia-ml-py"]
    assert [pin.name for pin in found.constraints] == ["nvidia-cublas-cu12", "triton"]


def test_a_lock_as_it_was_at_a_commit(tmp_path):
    commit(tmp_path, {"uv.lock": UV.replace("8.1.7", "8.1.3"), ".python-version": "3.10\n"})
    commit(tmp_path, {"uv.lock": UV, ".python-version": "3.12\n"})
    old, new = (read_spec(typed, JOB).spec for typed in ("HEAD~1:uv.lock", "git:HEAD:uv.lock"))
    assert (old.python, old.pip[0], new.python, new.pip[0]) == (
        "3.10",
        "click[more]==8.1.3",
        "3.12",
        "click[more]==8.1.7",
    )
    with pytest.raises(BadInput, match="HEAD has no file poetry"):
        read_spec("HEAD:poetry.lock", JOB)


def test_a_venv_is_used_as_it_is(tmp_path):
    Path("envs/a/bin").mkdir(parents=True)
    Path("envs/a/bin/python").symlink_to(sys.executable)
    side = read_spec("envs/a/", JOB)
    assert (side.name, side.spec.interpreter) == ("envs-a", str(tmp_path / "envs/a/bin/python"))
    with pytest.raises(BadInput, match="without bin/python"):
        read_spec("envs", JOB)


def test_a_date_takes_the_packages_of_the_programs_imports():
    Path("job.py").write_text("import os, yaml, parts.net\ntry:\n    import apex\nexcept ImportError:\n    pass\n")
    for folder in ("parts", "wandb"):
        Path(folder).mkdir()
    Path("parts/net.py").write_text("import wandb\nfrom . import layers\n")
    Path("parts/layers.py").write_text("from sklearn import svm\n")
    assert imported_packages(JOB) == ["pyyaml", "scikit-learn", "wandb"]
    assert read_spec("as_of=2024-03-01", JOB).spec.pip == ["pyyaml", "scikit-learn", "wandb"]


@pytest.mark.parametrize(
    ("over", "expected"),
    [
        (Range("old.txt", "new.txt"), True),
        (Range("2024-03-01", "2024-09-01"), True),
        (Range("image=a", "image=b"), True),
        (Range("v1:uv.lock", "uv.lock"), True),
        (Range("v1", "main"), False),
        (Range("2024-03-01", "2024-09-01", git="."), False),
    ],
)
def test_which_ends_are_environments(over, expected):
    assert is_between_environments(JOB, over) is expected
