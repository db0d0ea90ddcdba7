"""The time of a tree's own code counts, wherever in the run it is spent."""

import json
import os

import pytest

from tests.support import forked
from tests.support.trees import BACKEND, HERE, PYPROJECT, Repo

pytestmark = pytest.mark.slow

FILES = {
    "pyproject.toml": PYPROJECT,
    "backend.py": BACKEND,
    "src/calc/__init__.py": "",
    "tests/conftest.py": "import calc",
    "tests/test_a.py": "import time\ndef test_a(): time.sleep(0.1)",
    "use.py": "import calc, time\ntime.sleep(0.1)",
}
AT_IMPORT, AT_EXIT = "import time\ntime.sleep(1.5)", "import atexit, time\natexit.register(time.sleep, 1.5)"


@pytest.mark.parametrize(
    ("slower", "command"), [(AT_IMPORT, "pytest"), (AT_EXIT, "pytest"), (AT_IMPORT, "python use.py")]
)
def test_a_slower_import_or_exit_is_a_regression(tmp_path, slower, command):
    Repo(tmp_path, FILES).write({"src/calc/__init__.py": slower})
    sides = ["--baseline", f"git:main,{HERE}", "--candidate", f".,{HERE}", "--env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"]
    done = forked.run(
        ["compare", *sides, "--metric=time", "--json", "--", *command.split()], tmp_path, dict(os.environ)
    )
    (claim,) = json.loads(done.stdout)["claims"]
    assert (claim["verdict"], claim["measured"]) == ("reproduced", "wall clock"), done.stderr
