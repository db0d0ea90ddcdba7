"""What commits, cards, systems and packages look like in a report, and the fact that readers make of them."""

import re
from dataclasses import dataclass
from enum import IntEnum

from packaging.utils import canonicalize_name

COMMIT = r"(?=\d{0,39}[a-fA-F]|\d{7}\b)(?=[a-fA-F]{0,39}\d)[0-9a-fA-F]{7,40}\b"
SYSTEM = (
    r"(?:linux|ubuntu|debian|centos|rhel|red ?hat|fedora|rocky|almalinux|(?:open)?suse|manjaro|wsl2?|windows"
    r"|win ?(?:7|10|11|32)|mac ?os(?: ?x)?|os ?x|darwin)(?![a-z])"
)
CARD = re.compile(
    r"(?<![\w./-])(?:(?:NVIDIA|GeForce|Tesla|Quadro|AMD|Radeon|Instinct) ){0,3}"
    r"(?:(?:RTX|GTX)[ -]?A?\d{3,4}(?: ?(?:Ti|Super|Ada))?|(?:10[5-8]|20[6-8]|[345]0[6-9])0 ?Ti"
    r"|(?-i:[VPAHB]100|[AH]800|G?[HB]200|K80|A10G|L40S?|A[456]000|MI\d{2,3}X?)|(?<=Tesla )[A-Z]\d{1,2}"
    r"|(?<=NVIDIA )[A-Z]\d{1,2}|RX ?\d{3,4}(?: XTX?)?|Titan (?:RTX|Xp?|V)|Jetson (?:AGX )?(?:Xavier|Orin|Nano|TX2))"
    r"(?:-(?:SXM\d?|PCIE)(?:-\d{2}GB)?)?(?=s?\b)",
    re.I,
)
_CARD_WORD = re.compile(
    r"nvidia|geforce|tesla|quadro|titan|radeon|instinct|\b(?:[rg]tx|amd|intel|apple|grid|cmp|orin|xavier|graphics)"
    r"|\b[A-Z]{1,2}\d{1,4}[A-Z]?\b|\b[1-5]0[5-9]0\b(?! ?M)",
    re.I,
)
_ABSENT = re.compile(
    r"\W*$|(?:n/?a|none|no|not|nil|null|unknown|false|true|yes|could not|any|all|cpu|_no response_)\b|<|\[e\.g", re.I
)

MODULES = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    "onmt": "opennmt-py",
    "skimage": "scikit-image",
    "bs4": "beautifulsoup4",
    "dateutil": "python-dateutil",
    "attr": "attrs",
    "mpl_toolkits": "matplotlib",
    "pkg_resources": "setuptools",
    "pyro": "pyro-ppl",
    "google": "protobuf",
}
"""Packages whose module has another name."""
FRAMEWORKS = {"accelerate", "diffusers", "lightning", "pytorch-lightning", "transformers"}
LIBRARIES = FRAMEWORKS | {"apex", "bitsandbytes", "deepspeed", "fairseq", "flash-attn", "numpy", "opennmt-py", "peft"}
LIBRARIES |= {"scipy", "timm", "torchaudio", "torchvision", "triton", "vllm", "xformers"}
"""Names that are taken for a package wherever a version follows them."""
NEIGHBOURS = {"datasets", "huggingface-hub", "jax", "jaxlib", "keras", "matplotlib", "mypy", "numba", "onnx"}
NEIGHBOURS |= {"onnxruntime", "pandas", "pillow", "pyarrow", "safetensors"}
NEIGHBOURS |= {"scikit-learn", "setuptools", "tensorflow", "tokenizers"}
"""More such names, whose versions must not be taken for those of the package that a report is about."""
REPOSITORIES = {
    "accelerate": "https://github.com/huggingface/accelerate",
    "apex": "https://github.com/NVIDIA/apex",
    "deepspeed": "https://github.com/deepspeedai/DeepSpeed",
    "diffusers": "https://github.com/huggingface/diffusers",
    "fairseq": "https://github.com/facebookresearch/fairseq",
    "opennmt-py": "https://github.com/OpenNMT/OpenNMT-py",
    "torch": "https://github.com/pytorch/pytorch",
    "torchvision": "https://github.com/pytorch/vision",
    "transformers": "https://github.com/huggingface/transformers",
}

PACKAGE = "package "
GPU = "gpu "
BLOCK = "block"


class Rank(IntEnum):
    """How far a fact is trusted against another about the same thing."""

    PROSE = 0
    LISTED = 1
    TYPED = 2
    COLLECTED = 3


@dataclass(frozen=True)
class Fact:
    key: str
    """A field of `ReportedSetup`, or PACKAGE or GPU and a name, or BLOCK where a tool's output starts."""
    value: str
    label: str = ""
    rank: Rank = Rank.TYPED


def package_name(typed: str) -> str:
    name = canonicalize_name(MODULES.get(typed, typed).replace(" ", "-"))
    return "torch" if name == "pytorch" else name


def is_absent(value: str) -> bool:
    return bool(_ABSENT.match(value))


def is_card(value: str) -> bool:
    return not is_absent(value) and bool(_CARD_WORD.search(value))


def is_plausible(key: str, version: str) -> bool:
    """Keeps a container's 22.10 from being taken for torch's version, and the like."""
    low, high = {"torch": (0, 4), "python": (2, 3), "driver": (300, 999)}.get(key, (0, 9999))
    if key.startswith("cuda"):
        low, high = 7, 19
    return low <= int(version.partition(".")[0]) <= high
