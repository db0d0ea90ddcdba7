"""What is read from a project's own metadata, and what decides its build."""

import textwrap

import pytest

from repro.environments.building.tree_builds import build_key, source_of
from repro.environments.projects.project_metadata import read_project
from repro.environments.projects.trees import Blob
from repro.errors import BadInput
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


def files(texts):
    return {name: Blob(textwrap.dedent(text).encode()) for name, text in texts.items()}


@pytest.mark.parametrize("kind", PROJECTS)
def test_dependencies_and_what_the_tests_need(kind):
    project = read_project(tree := files(PROJECTS[kind]), ".")
    assert [str(one) for one in project.requirements([])] == ["six>=1"]
    assert [one.name for one in requirements_of_tests(project, tree, ["pytest"])] == ["mock", "pytest"]
    assert (project.is_package, project.remarks) == (kind != "no package", [])


def test_what_cannot_be_read_is_said():
    assert "install_requires" in read_project(files({"setup.py": "setup(install_requires=f())"}), ".").remarks[0]
    with pytest.raises(BadInput, match=r"pyproject\.toml of git:main"):
        read_project(files({"pyproject.toml": "[project"}), "git:main")


def test_plugins_that_the_tests_cannot_do_without_are_added():
    tree = files({"tox.ini": "[pytest]\naddopts = -q\n  --cov=calc", "tests/test_a.py": "def test_a(benchmark): ..."})
    needed = requirements_of_tests(read_project(tree, "."), tree, ["pytest"])
    assert [one.name for one in needed] == ["pytest", "pytest-benchmark", "pytest-cov"]


def test_a_pin_takes_the_place_of_a_requirement():
    tree = files({"requirements.txt": "numpy>=2\nsix\ntorch>=2\ntorchvision"})
    stated = with_requirements(
        {"pip": ["numpy==1.26"]}, read_project(tree, ".").requirements([]), ">=3.9.2,<3.13", "2.5.1"
    )
    assert stated == {
        "pip": ["numpy==1.26", "six"],
        "torch": "2.5.1",
        "companions": ["torchvision"],
        "packages": ["python >=3.9,<3.13"],
    }


@pytest.mark.parametrize(
    ("base", "edit", "is_shared"),
    [
        ({}, {"calc/a.py": "x = 2"}, True),
        ({}, {"tests/test_new.py": ""}, True),
        ({}, {"calc/a.py": "__version__ = '2'"}, False),
        ({}, {"calc/b.py": ""}, False),
        ({}, {"setup.py": "setup(name='b')"}, False),
        ({"calc/fast.c": ""}, {"calc/a.py": "x = 2"}, False),
        ({"setup.py": "setup(scripts=['bin/go.py'])", "bin/go.py": "x = 1"}, {"bin/go.py": "x = 2"}, False),
        ({"setup.cfg": "console_scripts = go = calc.a:go"}, {"calc/a.py": "x = 2"}, True),
        ({"setup.py": "setup(package_dir={'': 'src'})"}, {"calc/a.py": "x = 2"}, True),
        ({"setup.py": "setup(package_dir={'other': 'calc'})"}, {"calc/a.py": "x = 2"}, False),
        ({"pyproject.toml": "[build-system]\nrequires = ['mypy']"}, {"calc/a.py": "x = 2"}, False),
    ],
)
def test_a_build_is_shared_only_if_the_edit_cannot_change_it(base, edit, is_shared):
    before = {"setup.py": "setup()", "calc/a.py": "x = 1"} | base
    assert (build_key(files(before)) == build_key(files(before | edit))) == is_shared


def test_c_among_the_tests_needs_no_compiler():
    assert not source_of(files({"setup.py": "", "tests/a.c": ""}), None).tree.compiled
