"""Put one statement on each line, however the report was laid out or flattened."""

import re
from collections.abc import Callable

from repro.intake.bug_reports.vocabulary import VERSION

# Where two labels start at the same place the first wins, so a longer one stands before its own beginning.
_LABELS = (
    r"(?:CUDA|ROCM|XPU) used to build PyTorch|How you installed PyTorch|Build command you used|Is debug build"
    r"|Is \w{1,12} available|(?:CUDA|HIP|MIOpen) (?:runtime|toolkit) version|CUDA[ _]\w{1,20}(?: set to)?"
    r"|(?:Py)?Torch (?:CUDA|HIP) version|CUDA ?/ ?cuDNN version"
    r"|GPU models? (?:and|&) (?:configuration|memory)|GPU (?:[\d,]{1,200}|type|model|name|count)"
    r"|Intel GPU [a-z ]{1,20}|(?:Nvidia |GPU )?driver version|Nvidia driver|Python platform|Operating system"
    r"|Versions of relevant libraries|Any other relevant information|Using \w{1,12} [\w -]{0,30}in script\??"
    r"|version of \w{1,20}"
    r"|Caching allocator config|PyTorch[ -]Lightning(?: version)?|PyTorch compiling details|Model name|Architecture"
    r"|(?<!required )(?<!minimum )(?<!supported )(?<!recommended )(?<!expected )"
    r"(?:[\w-]{1,30} version|(?:Py)?Torch|Python|CUDA|cuDNN|Driver|Platform|OS|GPUs?|CPU|GCC|NVCC)"
)
_LABEL = re.compile(rf"(?<![^\s,;])(?:(?:{_LABELS})(?: ?\([^()\n]{{0,40}}\))? ?:|\[(?:pip3?|conda)\] )", re.I)


def _lightning(block: re.Match[str]) -> str:
    cards = filter(None, map(str.strip, re.split(r"(?:^|\s)[-*•] ", block["cards"])))
    lines = [f"GPU {number}: {card}" for number, card in enumerate(cards)]
    return "\n".join(["", "tool_output: lightning", *lines, f"torch.version.cuda: {block['cuda']}", ""])


_SHAPES: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (
        r"CUDA:\s+[-*•] GPU:(?P<cards>[^:]{0,2000}?)[-*•] available:\s+\w+\s+[-*•] version: ?(?P<cuda>[\w.]*)",
        _lightning,
    ),
    (r" \.{4,60} ", ": "),
    (r"(?<=\d\.\d)-(?=cu\d{2,3}\b)|(?<=\d\.\d\d)-(?=cu\d{2,3}\b)", "+"),
    (r"System Info\s+={5,80}\s+(?=OS ?:)", "\ntool_output: sections\n"),
    (r"PyTorch version ?: ?(?=[^\n:]{0,80}\s{1,4}(?:[-*•] )?Is debug build)", "\ntool_output: collect_env\n\\g<0>"),
    (r"sys\.platform:? (linux|win32|darwin)", "\ntool_output: table\nplatform: \\1\n"),
    (r"(?<![\w-])[\w-]{1,30} version: ?\S{1,40}\s{1,4}(?:[-*•] )?Platform:", "\ntool_output: bullets\n\\g<0>"),
    (r"Driver Version: ?([\d.]{1,12})\s+CUDA Version: ?([\w./]{1,8})", "\nsmi_driver: \\1\nsmi_cuda: \\2\n"),
    (r"\| (\d{1,2}) ([A-Z][\w -]{2,40}) O(?:n|ff) \|", "\nsmi card \\1: \\2\n"),
    (r"Using CUDA [\d.]+ driver version [\d.]+ with kernel driver version ([\d.]+\d)", "\nsmi_driver: \\1\n"),
    (r"Cuda compilation tools, release [\d.]{1,8}, V([\d.]{1,12})", "\nCUDA runtime version: \\1\n"),
    (r"[-*•] CUDA Runtime ([\d.]{1,8})\s+[-*•] NVCC architecture", "\ntorch.version.cuda: \\1\n"),
    (r"(?<![\w-])Name: ([\w.-]{1,60})\s+Version: ?(\S{1,60})", "\n\\1==\\2\n"),
    (r"torch\.(__version__|version\.cuda)\)? ?(?:[=:]\s|\n)(?:Out ?\[\d+\]: )?'?(?=\d|None)", "\ntorch.\\1: "),
    (rf"\btorch @ \S{{1,300}}/torch-({VERSION})(?:%2B(\w{{1,20}}))?-cp\S*", lambda wheel: _wheel_pin(*wheel.groups())),
    (
        r"== PyTorch ==[\s=]{1,60}NVIDIA Release (\d\d\.\d\d)\b",
        "\nimage: nvcr.io/nvidia/pytorch:\\1-py3\n",
    ),
    (rf"\(build [\w<>]{{1,20}}\)\s+PyTorch Version ({VERSION})", "\nPyTorch version: \\1\n"),
    (r"nvcr\.io/nvidia/pytorch:\d\d\.\d\d-py3(?:-igpu)?", "\nimage: \\g<0>\n"),
    (r"pytorch/pytorch:([\d.]{3,8})-cuda([\d.]{3,6})-", "\nimage_torch: \\1\nimage_cuda: \\2\n"),
    (r"(?m)^\| ?([^|\n]{1,60}?) ?\| ?([^|\n]{1,200}?) ?\|$", "\\1: \\2"),
    (r" #{2,4} | ={5,80}(?= |$)| [-*•] (?=[\w`][\w ./?()-]{0,60}:)", "\n"),
]
_REWRITES = [(re.compile(shape), replacement) for shape, replacement in _SHAPES]


def _wheel_pin(version: str, local: str | None) -> str:
    return f"torch=={version}+{local}" if local else f"torch=={version}"


def statements(words: str) -> list[str]:
    """Shapes that span lines or need their neighbours become labelled lines, and each label starts a line."""
    for shape, replacement in _REWRITES:
        words = shape.sub(replacement, words)
    words = _LABEL.sub("\n\\g<0>", words)
    return [line for part in words.split("\n") if (line := part.strip(" ,;").rstrip(" -*•")) and re.search(r"\w", line)]
