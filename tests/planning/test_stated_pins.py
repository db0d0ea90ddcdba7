"""No pin of a requirements file is dropped without a word, by `verify`, `import` or `compare`."""

import pytest

from repro.planning.pins import read_spec
from repro.planning.question import Question

HEADER = (
    '# /// script\n# requires-python = "==3.11.*"\n# dependencies = ["torch==2.5.1", "einops==0.8.0", "six<2"]\n# ///\n'
)
FILES = {
    "requirements.txt": "torch==2.5.1  # the bad one\neinops==0.8.0\nsix<2\n",
    "environment.yml": "dependencies:\n  - python=3.11\n  - pytorch=2.5.1\n  - pip\n  - pip: [einops==0.8.0, six<2]\n",
    "pyproject.toml": '[project]\nname = "x"\ndependencies = ["torch==2.5.1", "einops==0.8.0", "six<2"]\n',
    "script.py": HEADER + "import torch\nprint(1)\n",
}
KEPT = ["einops==0.8.0", "six<2"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (FILES | {"plain.py": "import torch\nprint(1)\n"}).items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize("name", FILES)
def test_import_keeps_every_pin(repro, name):
    [offer] = repro("import", name, "--dry-run")["offers"]
    assert (offer["torch"], offer["pip"]) == ("2.5.1", KEPT)


@pytest.mark.parametrize("name", FILES)
def test_verify_keeps_every_pin_of_a_pasted_file(repro, tmp_path, name):
    (tmp_path / "report.md").write_text(
        f"It fails.\n```\n{FILES[name]}```\nRun:\n```python\nimport torch\nprint(2)\n```"
    )
    found = repro("verify", "report.md", "--dry-run")
    assert found["bad"] == "2.5.1"
    assert found["packages"].items() >= {"einops": "==0.8.0", "six": "<2"}.items()


@pytest.mark.parametrize("name", [name for name in FILES if name != "script.py"])
def test_a_side_of_compare_may_be_a_file(tmp_path, name):
    side = read_spec(name, Question(tmp_path / "plain.py", offline=True))
    assert (side.spec.torch, side.spec.pip, side.notes) == ("2.5.1", KEPT, ())


def test_the_scripts_header_fills_what_a_side_leaves_open(tmp_path):
    question = Question(tmp_path / "script.py", offline=True)
    side = read_spec("torch=2.4.1", question)
    assert (side.spec.python, side.spec.torch, side.spec.pip) == ("3.11", "2.4.1", KEPT)
    assert "torch==2.5.1" in side.notes[0]
    assert "not used" in read_spec("host", question).notes[0]


def test_what_is_no_pin_is_named(repro, tmp_path):
    extra = ["--index-url https://example.invalid", "-e .", "x @ https://example.invalid/x.zip", 'y; os_name == "nt"']
    (tmp_path / "more.txt").write_text("\n".join(["torch==2.5.1", *extra]))
    unused = repro("import", "more.txt", "--dry-run")["unused"]
    assert all(entry in said for entry, said in zip(extra, unused, strict=True))


def test_conda_entries_keep_their_versions_and_never_name_a_channel(repro, tmp_path):
    entries = ["pytorch=2.5.1=cpu_0", "other::scipy=1.13", "six>=1.1,<2", "numpy of today", "pytorch-cuda=12.1"]
    (tmp_path / "more.yml").write_text(
        "channels: [other]\ndependencies:\n" + "".join(f"  - {entry}\n" for entry in entries)
    )
    found = repro("import", "more.yml", "--dry-run")
    assert (found["conda"], len(found["unused"])) == (["torch=2.5.1", "scipy=1.13", "six>=1.1,<2"], 3)


def test_import_reads_an_upgrade_in_a_sentence(repro, tmp_path):
    (tmp_path / "report.txt").write_text("It is slow after upgrading from PyTorch 2.4.1 to 2.5.1, with Python 3.10.")
    found = repro("import", "report.txt", "--dry-run")
    assert [(one["torch"], one["python"]) for one in found["environments"]] == [("2.4.1", "3.10"), ("2.5.1", "3.10")]
    assert found["change"] == {"package": "torch", "good": "2.4.1", "bad": "2.5.1"}
