"""Read a line of the form `label: value`, as environment collectors and issue templates write them."""

import re

from repro.intake.bug_reports.vocabulary import (
    BLOCK,
    GPU,
    PACKAGE,
    SYSTEM,
    VERSION,
    Fact,
    Rank,
    is_absent,
    is_card,
    is_plausible,
    package_name,
)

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


def read_field(line: str, following: str, packages: set[str]) -> tuple[list[Fact], str]:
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
