"""What one environment's build lends to the next."""

import os

import pytest

from repro.environments.building import copies, tree_builds
from repro.environments.projects.trees import Blob
from repro.environments.store import cache
from repro.files import write_whole
from repro.model.environment import EnvironmentSpec
from repro.model.lock import CondaPackage, Lock, LockedSource, PipPackage, hashes

SETUP = "from setuptools import setup\nimport os, re as regex\n"
PYTHON = CondaPackage(
    name="python", version="3.11", build="0", url="https://conda.example.org/c/noarch/p.conda", sha256="0" * 64, size=1
)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))


def pip(name, mark):
    return PipPackage(name=name, version="1", url=f"https://wheels.example.org/{mark}/{name}.whl", sha256=mark * 64)


def locked(texts, wheels=()):
    source = tree_builds.source_of({path: Blob(text.encode(), "file") for path, text in texts.items()}, None)
    for path, text in texts.items():
        write_whole(cache.path_of(tree_builds.cache_entry(source.commit)) / path, text)
    facts = {"compiled": source.tree.compiled, "build_requires": source.tree.requires}
    one = LockedSource(name="mine", commit=source.commit, source=source, **facts)
    return Lock(spec=EnvironmentSpec(python="3.11"), conda=[PYTHON], pip=list(wheels), sources=[one]), one


@pytest.mark.parametrize(
    ("texts", "is_shared"),
    [
        ({"setup.py": SETUP}, True),
        ({"pyproject.toml": '[build-system]\nrequires = ["flit_core>=3"]\n[project]\ndynamic = ["version"]'}, True),
        ({"pyproject.toml": '[build-system]\nrequires = ["hatchling", "hatch-vcs"]'}, True),
        ({"setup.py": SETUP + "try: import torch\nexcept ImportError: pass"}, False),
        ({"setup.py": SETUP + "from mine.build import steps"}, False),
        ({"setup.py": SETUP + "from . import steps"}, False),
        ({"setup.py": SETUP + "import importlib.metadata"}, False),
        ({"setup.py": SETUP + "exec(open('steps.py').read())"}, False),
        ({"setup.py": SETUP + "setup(cmdclass={})"}, False),
        ({"setup.py": SETUP, "fast.c": ""}, False),
        ({"pyproject.toml": '[build-system]\nrequires = ["setuptools", "numpy"]'}, False),
        ({"pyproject.toml": '[build-system]\nrequires = ["hatchling"]\n[tool.hatch.build.hooks.custom]'}, False),
    ],
)
def test_a_tree_is_built_once_unless_its_build_can_see_the_packages(texts, is_shared):
    assert tree_builds.needs_only_python(*locked(texts)) == is_shared


def test_another_build_tool_makes_another_build():
    def tools(*wheels):
        return tree_builds.tools_in(*locked({"setup.py": SETUP}, wheels))

    assert tools(pip("numpy", "1")) == tools(pip("numpy", "2")) != tools(pip("setuptools", "3"))


@pytest.mark.parametrize(("other", "lends"), [("numpy", True), ("stranger", False)])
def test_bytecode_comes_only_for_the_same_file_and_from_the_same_authors(tmp_path, other, lends):
    def entry_of(packages):
        return "environments/" + "".join(sha256[0] for sha256 in packages)

    def make(original):
        for name in ("same", "changed"):
            write_whole(original / f"lib/{name}.py", "")
            write_whole(original / f"lib/__pycache__/{name}.cpython-311.pyc", "")
        return {"needs": needs, "publishers": copies.publishers([PYTHON], theirs)}

    theirs, folder = [pip(other, "1")], tmp_path / "new"
    needs, entry = [f"packages/{one}" for one in hashes([PYTHON], theirs)], entry_of(hashes([PYTHON], theirs))
    for package in needs:
        cache.ensure(package, lambda folder: {})
    cache.ensure(entry, make)
    write_whole(folder / "lib/changed.py", "")
    os.link(cache.path_of(entry) / "lib/same.py", folder / "lib/same.py")
    copies.borrow_bytecode([PYTHON], [pip("numpy", "2")], folder, entry_of)
    assert [path.name for path in folder.glob("lib/__pycache__/*")] == ["same.cpython-311.pyc"] * lends
