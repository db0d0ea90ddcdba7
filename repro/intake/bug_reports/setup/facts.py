"""What a report says of the machine and its software: in labelled lines, in lists of packages and in sentences."""

import re
from collections.abc import Callable, Iterable, Iterator

from repro.intake.bug_reports.claim.mentions import SENTENCE, versions_in
from repro.intake.bug_reports.vocabulary import (
    BLOCK,
    CARD,
    COMMIT,
    GPU,
    PACKAGE,
    REPOSITORIES,
    SYSTEM,
    Fact,
    Rank,
    is_absent,
    is_card,
    is_plausible,
    package_name,
)
from repro.intake.text import split_bullet
from repro.model.intake import MentionedCommit
from repro.model.versions import VERSION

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
    (r"== PyTorch ==[\s=]{1,60}NVIDIA Release (\d\d\.\d\d)\b", "\nimage: nvcr.io/nvidia/pytorch:\\1-py3\n"),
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


_KEYS: dict[str, tuple[str, Rank]] = {
    label: (key, rank)
    for key, rank, labels in [
        ("torch", Rank.TYPED, "torch|pytorch|torch.__version__"),
        ("torch", Rank.PROSE, "image_torch"),
        ("python", Rank.TYPED, "python|python3"),
        ("cuda", Rank.COLLECTED, "cuda used to build pytorch|torch.version.cuda|torch cuda|pytorch cuda"),
        ("cuda_stated", Rank.TYPED, "cuda|cuda/cudnn|cuda / cudnn"),
        ("cuda_stated", Rank.PROSE, "image_cuda"),
        ("cuda_runtime", Rank.TYPED, "cuda runtime|cuda toolkit|nvcc"),
        ("cuda_driver", Rank.COLLECTED, "smi_cuda"),
        ("driver", Rank.TYPED, "driver|nvidia driver|gpu driver|cuda driver|smi_driver"),
        ("rocm", Rank.COLLECTED, "rocm used to build pytorch"),
        ("xpu", Rank.COLLECTED, "xpu used to build pytorch"),
        ("os", Rank.TYPED, "os|operating system|os platform and distribution|操作系统"),
        ("os", Rank.LISTED, "platform|system|系统"),
        ("processor", Rank.TYPED, "python platform|processor|architecture"),
        ("gpus", Rank.TYPED, "gpu|gpus|gpu type|gpu model|gpu name|gpu models and configuration|accelerator|显卡"),
        ("gpus", Rank.TYPED, "gpu count and types|gpu model and memory|gpu model and configuration"),
        ("cpu", Rank.TYPED, "cpu|model name"),
        ("installer", Rank.TYPED, "how you installed pytorch"),
        ("image", Rank.LISTED, "image"),
        (BLOCK, Rank.COLLECTED, "tool_output"),
    ]
    for label in labels.split("|")
}
_HINT = re.compile(r"^([^:(]{1,60}?) ?\([^()]{0,60}\)\??(?= ?:| v?\d|$)")
_LABELLED = re.compile(r"([^:=]{1,60}?) ?(?::|==?| - ) ?(.*)")
_BARE = re.compile(rf"([^:=]{{1,60}}?) (v?{VERSION}(?: [(|@\[].*)?)\.?")
_NUMBERED = re.compile(r"(?:GPU|smi card) (\d{1,3}(?:,\d{1,3}){0,63})(?: ?: ?| )(.{1,120})")
_LEADING_VERSION = re.compile(rf"['\"]?(?:(?:py)?torch|python|cuda|version)?[ =-]{{0,3}}[vV]?({VERSION})(.*)", re.I)
_PROCESSOR = re.compile(r"x86[_-]64|amd64|aarch64|arm64|armv\d|ppc64(?:le)?|s390x", re.I)
_END_OF_SYSTEM = re.compile(r"\. (?=[A-Z])|[,;]? (?:with |and |/ )?(?=(?i:python|(?:py)?torch|cuda) ?v?\d)")
_CPU = re.compile(r"intel|amd|apple|xeon|epyc|ryzen|neoverse|cortex|power\d", re.I)
_COUNT = re.compile(r"(\d{1,2}) ?[x×*] ?(?=\S{2})(.+)|(.+?) ?(?<![A-Za-z])[x×*] ?(\d{1,2})")


def read_lines(lines: list[str], packages: set[str]) -> tuple[list[Fact], list[str]]:
    """The labelled and listed facts, in order, and the text that is neither."""
    facts, sentences = [], []
    bare = [line if line.startswith(("[pip", "[conda")) else split_bullet(line)[1] for line in lines]
    for line, following in zip(bare, [*bare[1:], ""], strict=False):
        if found := _read_listing(line) or _read_flattened_rows(line, packages):
            rest = re.sub(r"(?<!\S)[^\s=]+ ?== ?\S+", "", line) if "==" in line else ""
        else:
            found, rest = _read_field(line, following, packages)
        facts += found
        sentences.append(rest)
    return facts, list(filter(None, sentences))


def _read_field(line: str, following: str, packages: set[str]) -> tuple[list[Fact], str]:
    """The facts on a line, and what is left of it as prose. A label alone may have its value on the next line."""
    if (numbered := _NUMBERED.fullmatch(line)) and is_card(numbered[2]):
        rank = Rank.LISTED if line.startswith("smi") else Rank.COLLECTED
        card = re.sub(r" \((?:arch=|UUID:).*", "", numbered[2])
        return [Fact(f"{GPU}{number}", card, f"{GPU}{number}", rank) for number in numbered[1].split(",")], ""
    if re.fullmatch(rf"(?:{SYSTEM} ?){{1,3}}[\d.]{{0,10}}(?: LTS)?", line, re.I):
        return [Fact("os", line, "system alone", Rank.PROSE)], ""
    bare = _HINT.sub(r"\1", line)
    parts = _LABELLED.fullmatch(bare) or _BARE.fullmatch(bare)
    label, value = (parts[1], parts[2]) if parts else (bare, "")
    name = re.sub(r"[ _]?(?:versions?|版本)$|^version of ", "", label.lower().strip(" ?"))
    if name not in _KEYS and package_name(name) not in packages:
        return [], line
    key, rank = _KEYS.get(name, (PACKAGE + package_name(name), Rank.TYPED))
    if not value and _stands_alone(key, following):
        value = following
    return _read(key, value.strip(), line.partition(":")[0].lower() if ":" in line else label.lower(), rank)


def _stands_alone(key: str, line: str) -> bool:
    if len(line) > 60 or ":" in line or _NUMBERED.fullmatch(line):
        return False
    if key == "os":
        return bool(re.match(SYSTEM, line, re.I))
    if key in ("gpus", "cpu"):
        return len(line.split()) < 7 and bool(is_card(line) if key == "gpus" else _CPU.match(line))
    return bool(re.fullmatch(rf"v?{VERSION}", line))


def _read(key: str, value: str, label: str, rank: Rank) -> tuple[list[Fact], str]:
    def facts(**found: str | None) -> list[Fact]:
        return [Fact(name, text[:200], label, rank) for name, text in found.items() if text]

    processor = next(iter(_PROCESSOR.findall(value)), None)
    if key == "cuda" and re.match(r"None\b", value):
        return facts(cuda="none"), ""
    if is_absent(value):
        return [], ""
    match key:
        case "os" if rank == Rank.TYPED or re.search(SYSTEM, value, re.I):
            system, *prose = _END_OF_SYSTEM.split(value, maxsplit=1)
            return facts(os=system, processor=processor), "".join(prose)
        case "processor":
            return facts(processor=processor), ""
        case "gpus" if is_card(value) or (label == "gpu models and configuration" and value[0].isupper()):
            return facts(gpus=value), value
        case "cpu" if _CPU.search(value):
            return facts(cpu=value), ""
        case "installer":
            return facts(installer="source" if re.match(r"(?:built )?(?:from )?source", value, re.I) else None), ""
        case "rocm" | "xpu":
            return facts(build=key), ""
        case "image" if value.startswith("nvcr.io/nvidia/pytorch:"):
            return facts(image=value), ""
        case "block":
            return facts(block=value), ""
        case "os" | "gpus" | "cpu" | "image":
            return [], value
    version = _LEADING_VERSION.match(value)
    if not version or not is_plausible(key, version[1]):
        return [], value
    unreleased = key == "torch" and re.match(r"[ (-]*(?:built )?(?:from )?(source|nightly)", version[2], re.I)
    return facts(**{key: version[1]}, installer=unreleased[1].lower() if unreleased else None), version[2]


def cards_in(value: str) -> list[str]:
    """`2x RTX 3090` is two cards."""
    value = re.sub(r",? \d{4,6} MiB.*", "", value)
    if counted := _COUNT.fullmatch(value):
        return [counted[2] or counted[3]] * int(counted[1] or counted[4])
    parts = re.split(r", ?| and ", value)
    return parts if all(map(is_card, parts)) else [value]


CONDA_TORCH = "conda torch"
"""The key of torch's own conda row: its version, build and channel."""

_NAME = r"[A-Za-z][\w.-]{0,60}"
_BUILD = r"(?=[\w.]{0,60}(?:_\d|\d_|py\d))[\w.]{1,60}|\d{1,3}|<develop>"
_PIN = re.compile(rf"({_NAME})(?:\[[\w,-]{{1,40}}\])?(==?)({VERSION})(?:=([\w.]{{1,60}}))?")
_CONDA_ROW = re.compile(rf"({_NAME}) ({VERSION}) ({_BUILD})(?: (\S{{1,200}}))?")
_PIP_ROW = re.compile(rf"({_NAME}) ({VERSION})(?: [/~]\S*)?")
_TOOL = re.compile(r"\[(pip3?|conda)\] (.*)")
_LISTED_KEYS = {
    "torch": "torch",
    "python": "python",
    "cudatoolkit": "cuda_runtime",
    "cuda-toolkit": "cuda_runtime",
    "pytorch-cuda": "cuda_stated",
    "cuda": "cuda_stated",
}


def _read_listing(line: str) -> list[Fact]:
    tool = _TOOL.fullmatch(line)
    # collect_env's own first line says which torch is imported. Its lists may show others beside it.
    rank = Rank.PROSE if tool else Rank.LISTED
    row = tool[2] if tool else line
    if conda := _CONDA_ROW.fullmatch(row):
        return _facts(conda[1], conda[2], rank, conda[3], conda[4])
    if tool and (listed := _PIP_ROW.fullmatch(row)):
        return _facts(listed[1], listed[2], rank)
    words = re.split(r"[ ,;]+", re.sub(r" ?== ?", "==", row.partition(" #")[0]))
    pins = [pin for word in words if (pin := _PIN.fullmatch(word))]
    if not pins or (not tool and len(pins) < min(len(words), 4)):
        return []
    # `lr=0.001` is a setting, unless it has a conda build or a name that only a package has.
    pins = [pin for pin in pins if pin[2] == "==" or pin[4] or package_name(pin[1]) in _LISTED_KEYS]
    return [fact for pin in pins for fact in _facts(pin[1], pin[3], rank, pin[4])]


def _read_flattened_rows(line: str, packages: set[str]) -> list[Fact]:
    """`conda list` or `pip list` that has lost its line ends."""
    rows = re.findall(rf"(?<!\S)({_NAME}) ({VERSION})(?: ({_BUILD}))?(?!\S)", line)
    if (len(rows) < 5 and sum(bool(row[2]) for row in rows) < 2) or sum(
        len(" ".join(row).split()) for row in rows
    ) < 0.6 * len(line.split()):
        return []
    wanted = [row for row in rows if row[2] or (name := package_name(row[0])) in packages or name in _LISTED_KEYS]
    return [fact for name, version, build in wanted for fact in _facts(name, version, Rank.LISTED, build)]


def _facts(typed: str, version: str, rank: Rank, build: str | None = None, channel: str | None = None) -> list[Fact]:
    name = package_name(typed)
    if name == "cpuonly":
        return [Fact("build", "cpu", name, Rank.PROSE)]
    key = _LISTED_KEYS.get(name, PACKAGE + name)
    if not is_plausible(key, version):
        return []
    facts = [Fact(key, version, f"listed {name}", rank)]
    if key == "torch" and build and channel != "pypi":
        facts.append(Fact(CONDA_TORCH, f"{version} {build} {channel or ''}", CONDA_TORCH, rank))
    return facts


_NOT_INSTALLED = re.compile(
    r"\b(?:requires?|required|needs?|at least|since|until|before|after|prior to|supports?|deprecated|removed"
    r"|fixed|added|introduced|(?:newer|older|higher|lower|later) than"
    r"|try|should|recommends?|recommended|minimum|if you)\b(?: [\w'-]+){0,2} ?$",
    re.I,
)
_NOT_ITS_OWN = re.compile(r"[<>~]|from|of|was")
_CUDA_OF = {"toolkit": "cuda_runtime", "runtime": "cuda_runtime", "driver": "cuda_driver"}
_WHOSE_CUDA = (
    ("cuda_driver", r"nvidia-smi|driver(?: \w+){0,2} (?:supports?|shows?|says|reports?)"),
    ("cuda_runtime", r"nvcc|compiler|toolkit|runtime|system"),
    ("cuda", r"torch\S*(?: \S+){0,3} (?:built|compiled) (?:with|for|against)"),
)
_SPOKEN_KEYS = {
    "torch": "torch",
    "python": "python",
    "cuda": "cuda_stated",
    "driver": "driver",
    "cudatoolkit": "cuda_runtime",
}
_SYSTEM = re.compile(rf"(?<![\w/.-])(?!windows)(?i:(?:linux )?{SYSTEM}(?: ?\d[\d.]{{0,8}}(?<!\.))?(?: LTS)?)(?![\w/-])")
_ADDRESS = re.compile(
    rf"(?:(?P<name>[\w.-]{{1,60}}) @ )?(?:git\+)?(?P<git>https://[\w.-]{{1,60}}/[\w.-]{{1,60}}/(?P<repo>[\w.-]{{1,80}}?))"
    rf"(?:\.git)?(?:@|/commit/)(?P<commit>{COMMIT})(?:#egg=(?P<egg>[\w.-]{{1,60}}))?"
)
_NAMED = "|".join(["pytorch", *REPOSITORIES])
_COMMIT = re.compile(
    rf"(?:\b(?P<named>{_NAMED})(?: ?@ ?| \(| at |:? )"
    r"|\b(?:commits?|revision|rev|sha|hash|checkout)(?: id| hash)?[ :=]{1,3})"
    rf"(?P<commit>{COMMIT})(?: (?:and|to) (?P<second>{COMMIT}))?(?: (?:of|in) (?P<of>{_NAMED})\b)?",
    re.I,
)
_SUBJECT = re.compile(rf"(?<![\w/.-])({_NAMED})\b(?![\w.-])(?! v?\d+\.\d)(?:'s)?:?(?: \(?[A-Za-z]+){{0,5}} \(?$", re.I)


def sentences(lines: Iterable[str], packages: set[str]) -> Iterator[list[Fact]]:
    """The facts of each sentence that has any."""
    for line in lines:
        for sentence in SENTENCE.split(line):
            systems = [Fact("os", system, rank=Rank.PROSE) for system in _SYSTEM.findall(sentence)]
            if facts := [*_versions(sentence, packages), *systems]:
                yield facts


def _versions(sentence: str, packages: set[str]) -> Iterator[Fact]:
    """Those that stand right after a name, and that are neither a bound nor a wish."""
    for token, typed, named, before in versions_in(sentence):
        name, after = package_name(typed), sentence[token.end() : token.end() + 12].lower()
        key = _SPOKEN_KEYS.get(name, PACKAGE + name if name in packages else None)
        if named and not token["name"]:
            before, key = before[: named.start()], None if _NOT_ITS_OWN.search(named["filler"]) else key
        if key == "cuda_stated":
            clause = re.split(r"[,;] |\bbut\b", before)[-1]
            key = next((key for key, cue in _WHOSE_CUDA if re.search(cue, clause, re.I)), key)
            key = _CUDA_OF.get(after[:9].strip(" .,"), key)
        is_bound = token["series"] or after.startswith(("+", " or later", " or newer", " or higher", " or above"))
        is_installed = not is_bound and not before.endswith(("/", ".")) and not _NOT_INSTALLED.search(before)
        if key and is_installed and "." in token["version"] and is_plausible(key, token["version"]):
            yield Fact(key, token["version"], rank=Rank.PROSE)


def cards(lines: Iterable[str]) -> list[str]:
    """Each model once, in its fullest spelling."""
    found: dict[str, str] = {}
    for line in lines:
        for card in CARD.findall(line):
            found[model_of(card)] = max(found.get(model_of(card), ""), card, key=len)
    return list(found.values())


def model_of(card: str) -> str:
    return re.sub(r"nvidia|geforce|tesla|amd|radeon|[rg]tx|-(?:sxm|pcie).*|\W", "", card.lower())


def commits(words: str) -> list[MentionedCommit]:
    """A commit belongs to a package only where its address or its own clause names one."""
    found: dict[str, MentionedCommit] = {}
    for address in _ADDRESS.finditer(words):
        known = next((name for name, git in REPOSITORIES.items() if git.lower() == address["git"].lower()), None)
        package = known or package_name(address["name"] or address["egg"] or address["repo"])
        # A link to a commit is something to look at. Only a requirement says what is installed.
        linked = "/commit/" in address[0] and not _SUBJECT.search(words[max(0, address.start() - 80) : address.start()])
        commit = address["commit"].lower()
        found.setdefault(
            commit, MentionedCommit(commit=commit, package=None if linked else package, git=address["git"])
        )
    for mention in _COMMIT.finditer(words):
        before = words[max(0, mention.start() - 80) : mention.start()]
        subject = None if _NOT_INSTALLED.search(re.sub(r" (?:in|by) $", " ", before)) else _SUBJECT.search(before)
        named = mention["named"] or mention["of"] or (subject and subject[1])
        name = package_name(named) if named else None
        for commit in map(str.lower, filter(None, (mention["commit"], mention["second"]))):
            if commit not in found or (name and not found[commit].package):
                found[commit] = MentionedCommit(commit=commit, package=name, git=REPOSITORIES.get(name or ""))
    return list(found.values())
