import pytest

from repro.intake.bug_reports.sources import Source
from repro.intake.bug_reports.understand import read_report
from repro.intake.drafts.draft import Draft
from repro.intake.drafts.draft_import import draft_import
from tests.support.intake import FIXTURES, FUSED_ADAM


def offered(text):
    return draft_import(read_report(Source(text)), Draft("report"), None)[1][0]


def block(name):
    return (FIXTURES / "env-blocks" / f"{name}.txt").read_text()


def test_the_fused_adam_report_is_pinned_as_reported():
    spec = offered(FUSED_ADAM).spec
    assert (spec.python, spec.torch, spec.cuda, spec.stand_in) == ("3.9.13", "1.12.1", "11.3", None)
    assert (spec.packages, spec.pip, spec.channels[0]) == (["numpy=1.21.5"], [], "pytorch")
    assert (spec.sources["apex"].git, spec.sources["apex"].commit) == ("https://github.com/NVIDIA/apex", "1d77111")


@pytest.mark.parametrize(
    ("text", "pins"),
    [
        (block("ngc_banner"), {"image": "nvcr.io/nvidia/pytorch:22.10-py3"}),
        (block("template_bullets"), {"python": "3.7", "torch": "1.4", "cuda": "10.1", "torch_from": "pypi"}),
        ("torch==2.1.0+cpu", {"torch": "2.1.0"}),
        ("torch==2.1.0+cu121", {"torch": "2.1.0", "cuda": "12.1", "torch_from": "pypi"}),
        ("torch==2.11.0+cu130", {"torch": "2.11.0", "cuda": "13.0", "torch_from": "pypi"}),
        ("torch==2.1.0+cu118", {"torch": "2.1.0", "cuda": "11.8", "index": "/no/index/cu118"}),
        ("torch==2.1.0+cpu\neinops==0.7.0\nsix==1.16.0\n\nimport einops", {"torch": "2.1.0", "pip": ["einops==0.7.0"]}),
        (
            "torch: 2.1.0+cpu\n```\npip install six==1.16.0 torchvision==0.16.0+cpu\n```",
            {"torch": "2.1.0", "pip": ["six==1.16.0"], "packages": ["torchvision=0.16.0"]},
        ),
    ],
    ids=range(8),
)
def test_what_can_be_had_is_no_stand_in(text, pins):
    assert (offered(text).spec.pins(), offered(text).gaps) == (pins, [])


@pytest.mark.parametrize(
    ("text", "torch", "cuda", "named"),
    [
        (block("nightly_cu118_conda_rows"), "2.1.0", "11.8", ["nightly"]),
        (block("rocm_nightly"), "2.4.0", None, ["nightly", "ROCm"]),
        (block("two_blocks_macos_linux"), "2.0.1", None, ["macOS"]),
        (block("flattened_ngc_style"), "2.2.0", "12.1", ["aarch64", "source build", "CUDA 12.3"]),
        (block("freeform_pins"), "2.6.0", None, ["does not say which CUDA"]),
        ("torch: 1.14.0a0+410ce96", "2.0.0", None, ["source build"]),
        ("torch: 2.0.1+cu117\nOS: Microsoft Windows 10 专业版", "2.0.1", "11.7", ["Windows"]),
        ("torch: 1.4.0+cpu\nHow you installed PyTorch (conda, pip, source): source", "1.4.0", None, ["source build"]),
        ("torch: 2.1.0\nCUDA: 11.8", "2.1.0", "11.8", ["without saying that it is torch's"]),
        ("torch: 1.2.0+cpu\nPython: 2.7.15", "1.2.0", None, ["Python 2.7.15"]),
        ("torch: 2.1.0+cpu\ntransformers version: 4.38.0.dev0", "2.1.0", None, ["4.38.0.dev0"]),
        ("torch==1.5.0+cu101\napex==0.1\n\nfrom apex import amp", "1.5.0", "10.1", ["no commit of apex"]),
        (
            "torch: 1.2.0+cu92\napex commit 4a8c4ac is good, apex commit 7fa7492 bad",
            "1.2.0",
            "9.2",
            ["several commits"],
        ),
        ("Python: 3.11.2", "latest", None, ["no version of torch"]),
    ],
    ids=range(14),
)
def test_what_cannot_be_had_is_named_and_the_nearest_is_labelled(text, torch, cuda, named):
    spec = offered(text).spec
    assert (spec.torch, spec.cuda) == (torch, cuda)
    assert [words for words in named if words in spec.stand_in] == named
    assert offered(text).name.endswith("-stand-in")
    assert not any("apex" in requirement for requirement in spec.pip)
