import shutil
import sys

import pytest

from tests.support.project import PRELUDE, ROOT, Project


@pytest.fixture
def with_torch(tmp_path):
    """A project whose script begins by importing a stand-in for torch.

    `on_import` adds environments, each with the code that its torch runs as it is imported.
    """

    def make(script, on_import=None, **options):
        site = tmp_path / "site"
        site.mkdir(exist_ok=True)
        shutil.copy(ROOT / "tests/support/fake_torch.py", site / "torch.py")
        project = Project(
            tmp_path / "project", script, prelude="import torch\n" + PRELUDE, env={"PYTHONPATH": str(site)}, **options
        )
        for name, code in (on_import or {}).items():
            (site / f"{name}.py").write_text(code)
            python = tmp_path / name
            python.write_text(f"#!/bin/sh\nON_IMPORT='import {name}' exec {sys.executable} \"$@\"\n")
            python.chmod(0o755)
            project.matrix["environments"][name] = {"interpreter": str(python)}
        project.save()
        return project

    return make
