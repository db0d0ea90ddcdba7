"""What decides a project's build."""

import pytest

from repro.environments.building.tree_builds import build_key, source_of
from repro.environments.projects.trees import Blob


def files(texts):
    return {name: Blob(text.encode()) for name, text in texts.items()}


@pytest.mark.parametrize(
    ("base", "edit", "is_shared"),
    [
        ({}, {"calc/a.py": "x = 2"}, True),
        ({}, {"tests/test_new.py": ""}, True),
        ({}, {"calc/b.py": ""}, False),
        ({"calc/fast.c": ""}, {"calc/a.py": "x = 2"}, False),
        ({"setup.py": "from calc.a import x"}, {"calc/a.py": "x = 2"}, False),
        ({"setup.py": "setup()", "tox.ini": "tests"}, {"tests/test_new.py": ""}, True),
        ({"setup.py": "open('docs/table.csv')"}, {"docs/table.csv": "1"}, False),
        ({"setup.py": "glob('**/*.c')"}, {"tests/a.c": ""}, False),
        ({"setup.cfg": "console_scripts = go = calc.a:go"}, {"calc/a.py": "x = 2"}, True),
        ({"setup.cfg": "version = attr: calc.a.x"}, {"calc/a.py": "x = 2"}, False),
        ({"pyproject.toml": "[project]\ndynamic = ['version']"}, {"calc/a.py": "x = 2"}, False),
        ({"pyproject.toml": "[tool.pytest]\ntestpaths = ['tests']"}, {"tests/test_new.py": ""}, True),
        ({"pyproject.toml": "[build-system]\nrequires = ['some-plugin']"}, {"calc/a.py": "x = 2"}, False),
    ],
)
def test_a_build_is_shared_only_if_the_edit_cannot_change_it(base, edit, is_shared):
    before = {"pyproject.toml": "[project]", "calc/a.py": "x = 1"} | base
    assert (build_key(files(before)) == build_key(files(before | edit))) == is_shared


def test_c_among_the_tests_needs_no_compiler():
    assert not source_of(files({"setup.py": "", "tests/a.c": ""}), None).tree.compiled
