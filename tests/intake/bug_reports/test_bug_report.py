import json
import random
import textwrap

import pytest

from repro.errors import BadInput
from tests.support.intake import FIXTURES, FUSED_ADAM, imported, setup, setups

BLOCKS = {
    name: ((FIXTURES / "env-blocks" / name).read_text(), answer["environments"])
    for name, answer in json.loads((FIXTURES / "env-blocks" / "expected.json").read_text()).items()
}
BLOCKS["fused_adam"] = (
    FUSED_ADAM,
    [
        setup(
            python="3.9.13",
            torch="1.12.1",
            cuda="11.3",
            driver="515.65.01",
            os="Ubuntu 22.04.1 LTS (x86_64)",
            gpus=["NVIDIA GeForce RTX 3090"],
        )
    ],
)
PASTED = {
    "as it is": lambda text: text,
    "quoted": lambda text: textwrap.indent(text, "> "),
    "quoted twice": lambda text: textwrap.indent(text, "> > "),
    "indented": lambda text: textwrap.indent(text, "    "),
    "fenced": lambda text: f"````text\n{text}\n````",
    "folded": lambda text: f"<details><summary>Versions</summary><pre>{text}</pre></details>",
    "flattened": lambda text: " ".join(text.split()),
    "twice": lambda text: f"{text}\n\n{text}",
    "hard spaces": lambda text: text.replace(" ", "\u00a0"),
    "wide colons": lambda text: text.replace(": ", "："),
    "double spaced": lambda text: text.replace("\n", "  \n\n"),
    "html": lambda text: text.replace("\n", "<br>\n"),
    "under a comment": lambda text: f"<!-- For example,\nPyTorch version: 1.0\n-->\n{text}",
}


@pytest.mark.parametrize("paste", PASTED.values(), ids=PASTED)
@pytest.mark.parametrize("name", BLOCKS)
def test_each_block_is_read_however_it_is_pasted(name, paste):
    text, expected = BLOCKS[name]
    assert setups(paste(text)) == expected


KINDS = {
    "transformers": (
        "- `transformers` version: 4.41.0\n- Platform: Linux-6.1.0-x86_64-with-glibc2.36\n- Python version: 3.11.2\n"
        "- PyTorch version (GPU?): 2.3.0+cu121 (True)\n- Tensorflow version (GPU?): 2.15.0 (True)\n"
        "- Using GPU in script?: <fill in>\n- GPU type: NVIDIA L4",
        setup(
            python="3.11.2",
            torch="2.3.0+cu121",
            cuda="12.1",
            os="Linux-6.1.0-x86_64-with-glibc2.36",
            gpus=["NVIDIA L4"],
        ),
    ),
    "collect_env in sections": (
        "======\n System Info\n======\nOS      : Debian 12 (x86_64)\n======\n PyTorch Info\n======\n"
        "PyTorch version  : 2.7.0\nIs debug build  : False\nCUDA used to build PyTorch  : 12.6\n"
        "CUDA runtime version : 12.9.41\nGPU models and configuration :\nGPU 0: NVIDIA L40S\nGPU 1: NVIDIA A10\n",
        setup(torch="2.7.0", cuda="12.6", os="Debian 12 (x86_64)", gpus=["NVIDIA L40S", "NVIDIA A10"]),
    ),
    **{
        system: (
            f"PyTorch version: 2.2.1+cpu\nIs debug build: False\nOS: {system}\nGCC version: Could not collect",
            setup(torch="2.2.1+cpu", os=system),
        )
        for system in ("Microsoft Windows 11 家庭中文版", "Майкрософт Windows 10 Pro", "Microsoft Windows 10 Éducation")
    },
    "a collector's table": (
        "sys.platform   linux\nPython   3.8.3 (default) [GCC 7.3.0]\nPyTorch   1.6.0 @/env/lib/python3.8/torch\n"
        "GPU 0,1   Tesla T4 (arch=7.5)\nPyTorch built with:\n - CUDA Runtime 10.2\n - NVCC architecture flags:",
        setup(python="3.8.3", torch="1.6.0", cuda="10.2", os="linux", gpus=["Tesla T4"] * 2),
    ),
    "dotted leaders": (
        "torch version ........ 2.0.1\ntorch cuda version ..... 11.7\nnvcc version ........ 12.2",
        setup(torch="2.0.1", cuda="11.7"),
    ),
    "old lightning": (
        "* CUDA:\n\t- GPU:\n\t- available: False\n\t- version: 10.2\n* Packages:\n\t- pyTorch_debug: False\n"
        "\t- pyTorch_version: 1.6.0\n* System:\n\t- OS: Linux\n\t- python: 3.7.9\n\t- version: #1 SMP",
        setup(python="3.7.9", torch="1.6.0", cuda="10.2", os="Linux"),
    ),
    "pip freeze": (
        "functorch==0.2.1\npytorch-lightning==1.7.0\ntorch==1.12.0+cu116\ntorchvision==0.13.0",
        setup(torch="1.12.0+cu116", cuda="11.6"),
    ),
    "pip list": ("Package  Version\n------- -----\nnumpy   1.24.0\ntorch   2.0.1\ntqdm  4.6.0", setup(torch="2.0.1")),
    "pip show": ("Name: torch\nVersion: 1.8.1+cu111\nSummary: Tensors", setup(torch="1.8.1+cu111", cuda="11.1")),
    "wheel": (
        "torch @ https://example.org/whl/torch-2.1.0%2Bcu118-cp310-cp310-linux_x86_64.whl",
        setup(torch="2.1.0+cu118", cuda="11.8"),
    ),
    "conda list": (
        "# Name  Version  Build  Channel\ncudatoolkit  11.7.0  hd8887f6_10  conda-forge\n"
        "python  3.10.4  h12debd9_0\npytorch  1.13.0  cuda112py310he33e0d6_200  conda-forge",
        setup(python="3.10.4", torch="1.13.0", cuda="11.2"),
    ),
    "environment.yml": (
        "dependencies:\n  - python=3.8.5=h7579374_1\n  - pytorch=1.7.1=py3.8_cuda11.0.221_cudnn8.0.5_0",
        setup(python="3.8.5", torch="1.7.1", cuda="11.0"),
    ),
    "issue form": (
        "### PyTorch version\n\n2.4.1\n\n### Python version\n\n_No response_\n\n### GPU\n\n2x RTX 3060",
        setup(torch="2.4.1", gpus=["RTX 3060"] * 2),
    ),
    "markdown table": (
        "| Item | Version |\n|---|---|\n| **PyTorch** | 1.9.0 |\n| Python | 3.8 |\n| OS | CentOS 7 |",
        setup(python="3.8", torch="1.9.0", os="CentOS 7"),
    ),
    "transcript": (
        ">>> torch.__version__\n'1.10.2'\n>>> torch.version.cuda\n'11.3'",
        setup(torch="1.10.2", cuda="11.3"),
    ),
    "prose": (
        "It hangs on Ubuntu 20.04 with Python 3.8.10 and PyTorch 1.11.0+cu113, on a V100. It requires torch 1.8.",
        setup(python="3.8.10", torch="1.11.0+cu113", cuda="11.3", os="Ubuntu 20.04", gpus=["V100"]),
    ),
    "a template above collect_env": (
        "- PyTorch Version (e.g., 1.0): 1.7\n- OS (e.g., Linux): Linux\n- CUDA/cuDNN version: 11.0\n\n"
        "PyTorch version: 1.7.1\nIs debug build: False\nCUDA used to build PyTorch: 10.2\nOS: Ubuntu 18.04\n"
        "[conda] pytorch 1.4.0 py3.7_cuda10.1.243_cudnn7.6.3_0 pytorch",
        setup(torch="1.7.1", cuda="10.2", os="Ubuntu 18.04"),
    ),
}


@pytest.mark.parametrize(("text", "expected"), KINDS.values(), ids=KINDS)
def test_each_kind_of_statement_is_read(text, expected):
    assert setups(text) == [expected]


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("| NVIDIA-SMI 530.30.02  Driver Version: 530.30.02  CUDA Version: 12.1 |", "cuda_driver", "12.1"),
        ("nvidia-smi shows CUDA 12.1.", "cuda_driver", "12.1"),
        ("Cuda compilation tools, release 12.1, V12.1.66", "cuda_runtime", "12.1.66"),
        ("CUDA runtime version: 11.8.89", "cuda_runtime", "11.8.89"),
        ("My nvcc is from CUDA 11.8.", "cuda_runtime", "11.8"),
        ("cudatoolkit  11.8.0  h6a678d5_0", "cuda_runtime", "11.8.0"),
        ("CUDA: 12.4", "cuda_stated", "12.4"),
    ],
)
def test_no_other_cuda_is_taken_for_torchs(text, key, value):
    [found] = imported(f"torch: 2.1.0\n{text}").environments
    assert (found.cuda, found.build, getattr(found, key)) == (None, None, value)


def test_two_machines_with_the_same_torch_stay_apart():
    other = FUSED_ADAM.replace("RTX 3090", "GTX 1650")
    assert [one["gpus"] for one in setups(FUSED_ADAM + other)] == [
        ["NVIDIA GeForce RTX 3090"],
        ["NVIDIA GeForce GTX 1650"],
    ]


def test_each_torch_in_a_sentence_keeps_its_own_cuda():
    assert setups("On Python 3.9, torch 1.13.1 with CUDA 11.7 is slower than torch 1.12.1 with CUDA 11.3.") == [
        setup(python="3.9", torch="1.13.1", cuda="11.7"),
        setup(python="3.9", torch="1.12.1", cuda="11.3"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        'File "/env/lib/python3.8/site-packages/torch/nn/module.py", line 3',
        "This needs torch>=1.8, and was fixed in PyTorch 2.1.",
        "Step 100/50000; acc: 3.55; lr: 0.00002",
        "I use the PyTorch 22.10 container.",
    ],
)
def test_what_is_not_a_set_up_gives_none(text):
    assert setups(text) == []


def test_cards_of_several_people_are_listed_and_given_to_no_one():
    report = imported("Quick on an RTX 2080 and a Jetson Xavier, slow on a GTX 1650. Slow on my V100 too.")
    assert (report.environments, report.gpus_mentioned) == ([], ["RTX 2080", "Jetson Xavier", "GTX 1650", "V100"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(apex was built on commit 1d77111)", [("apex", "1d77111")]),
        ("I have apex@1234e56 and commit 7654321 of transformers", [("apex", "1234e56"), ("transformers", "7654321")]),
        ("-e git+https://example.org/me/tool.git@abc1234#egg=my_tool", [("my-tool", "abc1234")]),
        ("The old FusedAdam, from commit 4a8c4ac, needs less memory than master.", [(None, "4a8c4ac")]),
        ("With PyTorch 1.2.0 and commit 4a8c4ac", [(None, "4a8c4ac")]),
        ("Blame https://github.com/NVIDIA/apex/commit/15648029e9", [(None, "15648029e9")]),
        ("688b2c892903: Pull complete, at 0x7f3a2b1c, and the commit defaced it", []),
    ],
)
def test_a_commit_belongs_to_a_package_only_where_the_report_says_so(text, expected):
    assert [(commit.package, commit.commit) for commit in imported(text).commits] == expected


@pytest.mark.parametrize("line", ["torch: 1.{}.0", "I tried torch 1.{}.0."])
def test_too_many_set_ups_are_refused(line):
    with pytest.raises(BadInput, match="limit of 50 set-ups"):
        setups("\n".join(map(line.format, range(51))))


@pytest.mark.parametrize("seed", range(40))
def test_generated_blocks_come_back_as_they_were_written(seed):
    rng = random.Random(seed)
    stated = [
        setup(
            python=f"3.{rng.randrange(6, 14)}.{rng.randrange(20)}",
            torch=f"2.{minor}.{rng.randrange(3)}",
            cuda=rng.choice([None, "11.8", "12.4"]),
            driver=rng.choice([None, "550.54.14", "462.31"]),
            os=rng.choice(["Fedora Linux 40 (x86_64)", "Microsoft Windows 10 企业版", "macOS 14.2 (arm64)"]),
            gpus=rng.choices(["NVIDIA A100-SXM4-80GB", "Quadro P2000", "TITAN Xp"], k=rng.randrange(12)),
        )
        for minor in rng.sample(range(12), rng.randint(1, 3))
    ]
    text = "\n".join(
        f"PyTorch version: {one['torch']}\nIs debug build: False\nCUDA used to build PyTorch: {one['cuda']}\n"
        f"OS: {one['os']}\nLibc version: N/A\nPython version: {one['python']} (64-bit runtime)\n"
        f"CUDA runtime version: 10.1.243\nGPU models and configuration: "
        + ("".join(f"\nGPU {number}: {card}" for number, card in enumerate(one["gpus"])) or "No CUDA")
        + f"\nNvidia driver version: {one['driver'] or 'Could not collect'}\n"
        for one in stated
    )
    assert setups(rng.choice(list(PASTED.values()))(text)) == stated
