"""Which build, Python and packages each side of a report gets."""

from contextlib import nullcontext
from datetime import date
from types import SimpleNamespace

import pytest

from repro.environments.locking.companions import release_day
from repro.environments.registries import channels, indexes
from repro.errors import Unavailable
from repro.execution.environments import refuse_builds_for_report
from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import Overrules, understand
from repro.intake.pin_files import Pin, Pins
from repro.model.lock import Lock, LockedSource, PipPackage
from repro.planning.question import Question
from repro.planning.verifying import plan_verification
from repro.progress import SILENT
from tests.support.environments import fake_channel, wheel


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.setenv("REPRO_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(indexes, "PYPI", str(tmp_path / "pypi"))
    monkeypatch.setenv("REPRO_TORCH_INDEX", str(tmp_path / "pytorch"))
    monkeypatch.setattr(channels, "DEFAULT_CHANNEL", str(fake_channel(tmp_path / "channel")))
    for version in ("2.4.0", "2.4.1", "2.5.0"):
        wheel(tmp_path / "pypi", "torch", version, tag="cp39-cp39-manylinux1_x86_64")
    wheel(tmp_path / "pytorch/cpu", "torch", "2.4.1+cpu", tag="cp39-cp39-linux_x86_64")

    def planned(words, code="import torch\nprint(1)", **flags):
        report = understand(Source(f"It fails. {words}\nPython 3.9\n```python\n{code}\n```"), Overrules(**flags))
        (tmp_path / "reported.py").write_text(report.script)
        vouched_for = Overrules(**flags).vouched_for()
        return plan_verification(report, Question(tmp_path / "reported.py"), SILENT, vouched_for=vouched_for).plan

    return planned


@pytest.mark.parametrize(
    ("words", "source", "stand_in"),
    [
        ("torch 2.4.1+cu121", "pypi", False),
        ("torch 2.4.1", "conda", False),
        ("torch 2.5.0", "pypi", False),
        ("torch 2.4.1+cpu", "cpu", False),
        ("torch 2.4.0+cpu", "conda", True),
        ("torch 2.4.1+cu118", "pypi", True),
        ("torch 2.4.1+cpu\nOS: Windows 10", "conda", True),
        ("torch 2.4.0.dev20240501+cu121", "conda", True),
    ],
)
def test_the_reporters_build_is_used_and_any_other_is_a_stand_in(plan, words, source, stand_in):
    planned = plan(words)
    [claim] = planned.scenarios[0].claims
    spec = planned.environments[claim.candidate["environment"]]
    assert (spec.torch_from or spec.index[-3:], bool(claim.stand_in), claim.requires.gpus) == (source, stand_in, 0)


@pytest.mark.parametrize(
    ("day", "tried"), [("01", ["2.5.0.dev20240801", "2.4.1", "2.5.0"]), ("02", ["2.4.1", "2.5.0"])]
)
def test_a_nightly_comes_before_its_stand_ins_while_the_index_has_it(plan, tmp_path, day, tried):
    wheel(tmp_path / "pytorch/nightly/cpu", "torch", "2.5.0.dev20240801+cpu", tag="cp39-cp39-linux_x86_64")
    planned = plan(f"torch 2.5.0.dev202408{day}+cpu")
    found, is_listed = planned.scenarios[0].verification, day == "01"
    assert [found.bad, *(one.label for one in found.stand_ins)] == tried
    assert (found.other_version, bool(planned.scenarios[0].claims[0].stand_in)) == (not is_listed, not is_listed)
    assert (planned.environments[f"torch-{found.bad}"].index or "").endswith("/nightly/cpu") == is_listed


@pytest.mark.parametrize(("build", "stand_in"), [("conda", True), ("pypi", False)])
def test_a_flag_for_another_build_than_the_reporters_makes_a_stand_in(plan, build, stand_in):
    assert bool(plan("torch 2.4.1+cu121", build=build).scenarios[0].claims[0].stand_in) == stand_in


def test_a_script_that_calls_cuda_needs_a_gpu(plan, monkeypatch):
    monkeypatch.setattr("repro.planning.verifying.describe_machine", lambda: SimpleNamespace(gpus=["a card"]))
    planned = plan("torch 2.4.1", "torch.ones(1).cuda()")
    assert (planned.environments["torch-2.4.1"].torch_from, planned.scenarios[0].claims[0].requires.gpus) == ("pypi", 1)


@pytest.mark.parametrize(("gpus", "device", "build"), [([], "cpu", "conda"), (["a card"], None, "pypi")])
def test_the_cpu_stands_in_where_there_is_no_gpu(plan, monkeypatch, gpus, device, build):
    monkeypatch.setattr("repro.planning.verifying.describe_machine", lambda: SimpleNamespace(gpus=gpus))
    planned = plan("torch 2.4.1", "torch.compile(abs)(torch.ones(1).cuda())")
    claim = planned.scenarios[0].claims[0]
    assert (claim.candidate.get("mode.device"), bool(claim.stand_in)) == (device, bool(device))
    assert (planned.environments["torch-2.4.1"].torch_from, planned.scenarios[0].cache) == (build, "shared")


def test_torchvision_goes_with_each_torch_and_an_unused_package_is_left_out(plan):
    planned = plan(
        "From torch 2.4 to 2.5.\n[pip3] torchvision==0.20.0\n[pip3] timm==1.0.9", "import torch, torchvision\nprint(1)"
    )
    assert {name: spec.companions for name, spec in planned.environments.items()} == {
        "torch-2.4.1": ["torchvision", "numpy"],
        "torch-2.5.0": ["torchvision", "numpy"],
    }
    assert planned.scenarios[0].verification.understood.left_out == ["timm"]


@pytest.mark.parametrize("pins", [None, Pins([Pin("plain", "")])])
def test_only_a_package_that_the_user_names_is_built_outside_a_container(plan, pins):
    planned = plan("torch 2.4.1", "import torch, plain\nprint(1)", pins=pins)
    source = LockedSource.model_construct(name="plain", archive=PipPackage.model_construct(version="1.0"))
    refused = pytest.raises(Unavailable, match="plain has no wheel") if pins is None else nullcontext()
    with refused:
        refuse_builds_for_report(planned, Lock.model_construct(sources=[source]))


def test_what_a_package_depends_on_is_of_its_own_time(plan, tmp_path):
    wheel(tmp_path / "pypi", "frames", "1.2.0", day="2021-04-12")
    [spec] = plan("frames 1.2.0", "import frames\nprint(1)").environments.values()
    assert release_day(spec, None) == date(2021, 4, 12)


@pytest.mark.parametrize(("given", "runs"), [("sentence-transformers/mini", True), ("other/mini", False)])
def test_a_models_full_name_meets_the_bare_one_of_a_script(tmp_path, given, runs):
    code = "from sentence_transformers import SentenceTransformer\nSentenceTransformer('mini')"
    report = understand(Source(f"It fails. torch 2.4.1\n```python\n{code}\n```"), Overrules())
    (tmp_path / "reported.py").write_text(report.script)
    question = Question(tmp_path / "reported.py", offline=True, stated={"models": [given]})
    [scenario] = plan_verification(report, question, SILENT).plan.scenarios
    assert bool(scenario.verification.blocking_needs) != runs


@pytest.mark.parametrize(("named", "tried"), [("2.3.0", ["2.4.0"]), ("2.4.2", ["2.4.1", "2.5.0"]), ("3.10", ["2.5.0"])])
def test_a_release_that_no_registry_has_gets_stand_ins_unless_a_flag_names_it(plan, named, tried):
    found = plan(f"torch {named}").scenarios[0].verification
    assert ([found.bad, *(one.label for one in found.stand_ins)], found.other_version) == (tried, True)
    assert plan("", bad=named).scenarios[0].verification.bad == named


@pytest.mark.parametrize(("code", "python"), [("torch.compile(abs)", "3.10"), ("torch.ones(1)", "3.11")])
def test_a_script_that_compiles_gets_a_python_on_which_that_works(plan, tmp_path, code, python):
    for tag in ("cp310-cp310", "cp311-cp311"):
        wheel(tmp_path / "pypi", "torch", "2.0.1", tag=f"{tag}-manylinux1_x86_64")
    assert plan("torch 2.0.1+cu117", code).environments["torch-2.0.1"].python == python
