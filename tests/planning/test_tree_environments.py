"""What is read from a project's own files, and the environment that it gives."""

import textwrap

import pytest

from repro.environments.projects.trees import Blob
from repro.errors import BadInput
from repro.intake.pin_files import read_project
from repro.planning.tree_environments import requirements_of_tests, with_requirements

PROJECTS = {
    "extra": {
        "pyproject.toml": """
        [project]
        name = "My_Calc"
        dependencies = ["six>=1"]
        [project.optional-dependencies]
        tests = ["my-calc[more]"]
        more = ["mock"]
        dev = ["black"]
    """
    },
    "group": {
        "pyproject.toml": """
        [project]
        name = "calc"
        dynamic = ["dependencies"]
        [tool.setuptools.dynamic]
        dependencies = {file = ["needs.txt"]}
        [dependency-groups]
        test = [{include-group = "base"}]
        base = ["mock"]
    """,
        "needs.txt": "six>=1  # why\n",
    },
    "poetry": {
        "pyproject.toml": """
        [tool.poetry]
        name = "calc"
        [tool.poetry.dependencies]
        python = "^3.9"
        six = ">=1"
        big = {version = "*", optional = true}
        [tool.poetry.group.dev.dependencies]
        mock = "*"
    """
    },
    "setup.cfg": {
        "setup.py": "import setuptools; setuptools.setup()",
        "setup.cfg": """
        [options]
        install_requires =
            six>=1
        [options.extras_require]
        testing = mock
    """,
    },
    "setup.py": {
        "setup.py": """
        import torch
        from setuptools import setup
        base = []
        base += ["six>=1"]
        extras = {"docs": compute()}
        extras["test"] = ["mock"]
        if __name__ == "__main__":
            setup(name="calc", version=torch.x(), install_requires=base, extras_require=extras)
    """
    },
    "setup.py that reads a file": {
        "setup.py": """
        with open("needs.txt") as stream:
            needs = [line.strip() for line in stream]
        arguments = dict(install_requires=needs, tests_require=["mock"])
        setup(**arguments)
    """,
        "needs.txt": "-r more.txt",
        "more.txt": "six>=1",
    },
    "no package": {"pyproject.toml": "[tool.ruff]", "requirements.txt": "six>=1", "requirements-dev.txt": "mock"},
}


def read(texts):
    return read_project({name: textwrap.dedent(text) for name, text in texts.items()}.get, "git:main")


def environment(texts, stated=None, torch=None):
    project = read(texts)
    return with_requirements(stated or {}, project, project.requirements(), "it", True, torch)[0]


@pytest.mark.parametrize("kind", PROJECTS)
def test_dependencies_and_what_the_tests_need(kind):
    project = read(PROJECTS[kind])
    assert [str(one) for one in project.requirements() if one.name != "python"] == ["six>=1"]
    assert [one.name for one in requirements_of_tests(project, {}, ["pytest"])] == ["mock", "pytest"]
    assert (project.is_package, project.skipped) == (kind != "no package", [])


def test_what_cannot_be_read_is_said():
    assert "install_requires" in read({"setup.py": "setup(install_requires=f())"}).skipped[0]
    with pytest.raises(BadInput, match=r"pyproject\.toml of git:main"):
        read({"pyproject.toml": "[project"})


def test_plugins_that_the_tests_cannot_do_without_are_added():
    tree = {"tox.ini": Blob(b"[pytest]\naddopts = -q\n  --cov=calc"), "test_a.py": Blob(b"def test_a(benchmark): ...")}
    needed = requirements_of_tests(read({}), tree, ["pytest"])
    assert [one.name for one in needed] == ["pytest", "pytest-benchmark", "pytest-cov"]


def test_a_pin_takes_the_place_of_a_requirement():
    texts = {
        "requirements.txt": "numpy>=2\nsix\ntorch>=2\ntorchvision",
        "setup.cfg": "[options]\npython_requires = >=3.9.2,<3.13",
    }
    assert environment(texts, {"pip": ["numpy==1.26"]}, "2.5.1") == {
        "pip": ["numpy==1.26", "six"],
        "torch": "2.5.1",
        "companions": ["torchvision"],
        "packages": ["python >=3.9,<3.13"],
    }


DECLARED = {"pyproject.toml": '[project]\nname = "calc"\ndependencies = ["top>=1", "torch==2.5.*"]'}
LOCKED = (("top", "1.5"), ("below", "2.0"), ("torch", "2.5.1+cpu"))


@pytest.mark.parametrize(
    "texts",
    [
        {"requirements.txt": "".join(f"{name}=={version}\n" for name, version in LOCKED)},
        {"requirements.txt": "-c a/c.txt", "a/c.txt": "top==1.5\n-r d.txt", "a/d.txt": "below==2.0\ntorch==2.5.1"},
        *(
            {file: "".join(f'[[{key}]]\nname = "{name}"\nversion = "{version}"\n' for name, version in LOCKED)}
            for file, key in (("uv.lock", "package"), ("poetry.lock", "package"), ("pylock.toml", "packages"))
        ),
    ],
)
def test_a_packages_pins_constrain_what_it_declares(texts):
    found = environment(DECLARED | texts)
    assert (found["torch"], found["pip"], found["constraints"]) == ("2.5.1", ["top>=1"], ["below==2.0", "top==1.5"])
    assert environment(DECLARED | texts, {"torch": "2.4.1"})["constraints"] == ["top==1.5"]


def test_a_stale_pin_gives_way_to_what_is_declared():
    assert "constraints" not in environment(DECLARED | {"requirements.txt": "top==0.9"}, {"torch": "2.5.1"})
