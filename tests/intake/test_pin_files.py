import pytest

from repro.errors import BadInput
from repro.intake.pin_files import conda_pin, load_pins, read_pins


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("pyproject.toml", '```toml\n[project]\ndependencies = ["six"]\n```\n', "not valid TOML.*line 1"),
        ("environment.yml", "name: a\ndependencies:\n  - six\n - torch\n", r"environment.yml\D*4"),
        ("requirements.txt", "six==1.16.0\ntorch version 2\n", "'torch version 2' is not a requirement"),
        ("requirements.txt", "# Nothing yet.\n", "has no pins"),
    ],
)
def test_a_file_of_pins_that_is_not_whole_is_refused_with_the_cause(tmp_path, name, text, said):
    (tmp_path / name).write_text(text)
    with pytest.raises(BadInput, match=said):
        load_pins(str(tmp_path / name))


@pytest.mark.parametrize(
    ("stated", "versions"),
    [
        ('"~1"', "<2,>=1"),
        ('"~1.2"', "<1.3,>=1.2"),
        ('"^0.2.3"', "<0.3.0,>=0.2.3"),
        ('"1.0 || ^3"', "<4,>=3"),
        ('{version = "2.5.1+cpu", source = "torch"}', "==2.5.1+cpu"),
        ('[{version = "1", platform = "linux"}, {version = "2", platform = "darwin"}]', "==1"),
    ],
)
@pytest.mark.slow
def test_poetrys_ranges(stated, versions):
    [pin] = read_pins(f"[tool.poetry.dependencies]\nsix = {stated}").pins
    assert set(pin.versions.split(",")) == set(versions.split(","))


@pytest.mark.parametrize(
    ("entry", "pin"),
    [("pytorch=2.5.1=cpu_0", "torch==2.5.1"), ("other::a 1.2", "a==1.2.*"), ("a>=1,<2", "a>=1,<2"), ("a b c", "None")],
)
def test_condas_entries(entry, pin):
    assert str(conda_pin(entry)) == pin


def test_a_named_file_brings_those_that_it_includes_and_keeps_a_pin_for_each_python(tmp_path):
    (tmp_path / "a.txt").write_text("-r b.txt\n-c c.txt\n-i https://download.pytorch.org/whl/cu118")
    (tmp_path / "b.txt").write_text("-r a.txt\nx==1; python_version<'3.9'\nx==2; python_version>='3.9'", "utf-16")
    (tmp_path / "c.txt").write_text("y<2")
    found = load_pins(str(tmp_path / "a.txt"))
    assert ([pin.exact for pin in found.pins], str(*found.constraints), found.build) == (["1", "2"], "y<2", "cu118")
