"""Whether a claim can run on a machine, decided before anything is resolved or built for it."""

from collections.abc import Mapping, Sequence

from repro.errors import Unavailable
from repro.model.cuda_builds import cards_for, newest_capability
from repro.model.environment import EnvironmentSpec, Facts, Source
from repro.model.machine import Gpu, Machine
from repro.model.matrix import DEVICE
from repro.model.plan import PlannedClaim
from repro.model.units import show_bytes
from repro.model.versions import numbers

ELSEWHERE = "Run it on a machine that has one, or send it to one with `repro submit`."

# NVIDIA's CUDA release notes. From CUDA 11, any driver of the major release runs all its minor ones.
_LEAST_DRIVER = {
    (8, 0): "367.48",
    (9, 0): "384.81",
    (9, 1): "390.46",
    (9, 2): "396.26",
    (10, 0): "410.48",
    (10, 1): "418.39",
    (10, 2): "440.33",
    (11, 0): "450.36.06",
    (11, 1): "450.80.02",
    (12, 0): "525.60.13",
    (13, 0): "580.65.06",
}


def gpus_needed(claim: PlannedClaim, specs: Mapping[str, EnvironmentSpec]) -> int:
    requires, devices = claim.requires, {claim.baseline.get(DEVICE), claim.candidate.get(DEVICE)}
    if devices == {"cpu"}:
        return 0
    if requires.gpus is not None:
        return requires.gpus
    about_card = requires.capability or requires.gpu_memory or requires.tensor_cores is not None
    return int(bool(about_card or "cuda" in devices or any(specs[name].cuda for name in claim.environments)))


def check_machine(claim: PlannedClaim, specs: Mapping[str, EnvironmentSpec], machine: Machine) -> None:
    """Raises Unavailable. `machine.gpus` are the cards on offer, all of one model."""
    requires, needed = claim.requires, gpus_needed(claim, specs)
    if requires.memory and machine.memory < requires.memory * 0.95:
        wanted, there = show_bytes(requires.memory), show_bytes(machine.memory)
        raise Unavailable(f"It needs {wanted} of memory; this machine has {there}.", "Run it on a larger machine.")
    if not needed:
        for name in claim.environments:
            for package, source in specs[name].sources.items():
                _check_compiles(f"{package} in {name}", source, source.build.nvcc or specs[name].cuda)
        return
    if not machine.gpus:
        raise Unavailable(f"It needs {_cards(needed)}, and this machine has none.", _elsewhere(needed))
    if len(machine.gpus) < needed:
        raise Unavailable(f"It needs {_cards(needed)}, and this machine has {len(machine.gpus)}.", _elsewhere(needed))
    gpu = machine.gpus[0]
    if requires.capability and numbers(gpu.capability or "") < numbers(requires.capability):
        has = gpu.capability or "one that the driver does not state"
        raise Unavailable(f"It needs compute capability {requires.capability}; the {gpu.name} has {has}.", ELSEWHERE)
    if requires.tensor_cores is not None and gpu.tensor_cores != requires.tensor_cores:
        kind = "with" if requires.tensor_cores else "without"
        raise Unavailable(f"It needs a card {kind} tensor cores, which the {gpu.name} is not.", ELSEWHERE)
    # A "24 GiB" card reports a little less.
    if requires.gpu_memory and gpu.memory and gpu.memory < requires.gpu_memory * 0.9:
        wanted, there = show_bytes(requires.gpu_memory), show_bytes(gpu.memory)
        raise Unavailable(f"It needs a card with {wanted}; the {gpu.name} has {there}.", ELSEWHERE)
    for name in claim.environments:
        _check_pins(name, specs[name], gpu)


def _cards(count: int) -> str:
    return "an NVIDIA GPU" if count == 1 else f"{count} NVIDIA GPUs"


def _elsewhere(count: int) -> str:
    return ELSEWHERE if count == 1 else f"Run it on a machine that has {count}, or use `repro submit`."


def _check_pins(name: str, spec: EnvironmentSpec, gpu: Gpu) -> None:
    if spec.cuda:
        check_cuda(name, spec.cuda, gpu)
        _check_card_is_known(name, spec, spec.cuda, gpu)
    for package, source in spec.sources.items():
        _check_source(f"{package} in {name}", source, source.build.nvcc or spec.cuda, gpu)


def _too_new(cuda: str | None, gpu: Gpu) -> str | None:
    """The newest capability that this CUDA knows, if the card is of a later generation."""
    newest = newest_capability(cuda) if cuda else None
    return newest if newest and numbers(gpu.capability or "0")[:1] > numbers(newest)[:1] else None


def _check_card_is_known(name: str, spec: EnvironmentSpec, cuda: str, gpu: Gpu) -> None:
    """PyTorch's wheels hold no PTX, and the cuDNN of CUDA 10 and earlier does not work on later cards."""
    newest = _too_new(cuda, gpu)
    wheel = bool(spec.index or spec.torch_from == "pypi") and spec.torch_from != "conda" and not spec.builds_torch
    if newest and (wheel or numbers(cuda) < (11, 0)):
        stated = {package: ", ".join(source.build.architectures) for package, source in spec.sources.items()}
        sources = "".join(f", and {package} is built for {cards}" for package, cards in stated.items() if cards)
        raise Unavailable(
            f"The {gpu.name} (compute capability {gpu.capability}) is too new for {name}: "
            f"its torch for CUDA {cuda} is built for {newest} at most{sources}.",
            f"Run it on {cards_for(newest)}, or add a stand-in with a later CUDA.",
        )


def _check_compiles(what: str, source: Source, nvcc: str | None) -> None:
    newest = newest_capability(nvcc) if nvcc else None
    for architecture in source.build.architectures:
        capability = architecture.removesuffix("+PTX")
        # 8.7 is the one capability that came between the rows of the table.
        if newest and numbers(capability.rstrip("a")) > numbers(newest) and capability != "8.7":
            raise Unavailable(
                f"{what} is to be built for {capability}, and the nvcc of CUDA {nvcc} compiles for {newest} at most.",
                f"State {newest}+PTX in its build.architectures, which the driver compiles for later cards.",
            )


def _check_source(what: str, source: Source, nvcc: str | None, gpu: Gpu) -> None:
    _check_compiles(what, source, nvcc)
    stated, newest = source.build.architectures, newest_capability(nvcc) if nvcc else None
    flags = []
    for architecture in stated:
        number = architecture.removesuffix("+PTX").replace(".", "")
        flags += [f"sm_{number}", f"compute_{number}"] if architecture.endswith("+PTX") else [f"sm_{number}"]
    if flags and gpu.capability and code_for(gpu.capability, flags) is None:
        remedy = f"Add {gpu.capability} to its build.architectures, or run it on a card that it is built for."
        if newest and numbers(gpu.capability) > numbers(newest):
            remedy = (
                f"CUDA {nvcc} cannot compile for {gpu.capability}. Add {newest}+PTX to its build.architectures, "
                f"which the driver compiles on first use, or run it on {cards_for(newest)}."
            )
        reason = f"{what} is built for {', '.join(stated)}, and the {gpu.name} has compute capability {gpu.capability}."
        raise Unavailable(reason, remedy)


def cap_holds_card(torch: str | None) -> bool:
    """Whether this torch has no cap of its own, so that `limits.gpu_memory` takes the rest of the card."""
    return (0,) < numbers((torch or "").partition("+")[0]) < (1, 8)


def cautions(spec: EnvironmentSpec, gpu: Gpu, *, capped: bool) -> list[str]:
    """What is worth knowing about an environment that can run on this card."""
    found = []
    torch = numbers((spec.torch or "").partition("+")[0])
    if capped and cap_holds_card(spec.torch):
        found.append(f"torch {spec.torch} cannot apply limits.gpu_memory, so each trial holds the rest of the card.")
    if newest := _too_new(spec.cuda, gpu):
        found.append(
            f"CUDA {spec.cuda} is older than the {gpu.name}, so torch runs there only if its build holds PTX. "
            f"The first call then takes minutes, and timings are not those of {cards_for(newest)}."
        )
    if torch and torch[0] == 2 and torch < (2, 7) and numbers(gpu.capability or "0") >= (10, 0):
        found.append(f"The Triton of torch {spec.torch} does not know the {gpu.name}, so torch.compile fails there.")
    return found


def check_cuda(name: str, cuda: str, gpu: Gpu) -> None:
    least = max((release for release in _LEAST_DRIVER if release <= numbers(cuda)), default=None)
    if least and numbers(gpu.driver) < numbers(_LEAST_DRIVER[least]):
        raise Unavailable(
            f"{name} has CUDA {cuda}, which needs driver {_LEAST_DRIVER[least]} or later; this is {gpu.driver}.",
            "Upgrade the driver, or pin an older CUDA.",
        )
    if not gpu.capability:
        return
    dropped = {11: (3, 5), 12: (5, 0), 13: (7, 5)}.get(min(numbers(cuda)[0], 13), (0, 0))
    if numbers(gpu.capability) < dropped:
        reason = f"{name} has CUDA {cuda}, which has no code for the {gpu.name} (compute capability {gpu.capability})."
        raise Unavailable(reason, "Pin an older CUDA, or run it on a newer card.")


def check_build(name: str, facts: Facts, gpu: Gpu) -> None:
    """The same checks on what was really built. An environment without torch answers for itself."""
    if facts.torch is None:
        return
    if facts.cuda is None:
        raise Unavailable(f"It needs a GPU, and torch {facts.torch} in {name} is a CPU build.", "Pin 'cuda' there.")
    check_cuda(name, facts.cuda, gpu)
    if facts.architectures and gpu.capability and code_for(gpu.capability, facts.architectures) is None:
        raise Unavailable(
            f"torch {facts.torch} in {name} is built for {', '.join(facts.architectures)}, "
            f"and the {gpu.name} has compute capability {gpu.capability}.",
            f"Run it on {_card_among(facts.architectures)}, or add a stand-in with a torch that knows this card.",
        )


def _card_among(flags: Sequence[str]) -> str:
    built = [int(digits) for flag in flags if (digits := flag.partition("_")[2].rstrip("af")).isdigit()]
    return cards_for("{}.{}".format(*divmod(max(built, default=0), 10)))


def code_for(capability: str, flags: Sequence[str]) -> str | None:
    """How a build runs on a card: "binary", "ptx", or None if it does not.

    Binary code runs on later cards of the same major capability; PTX runs on all later cards. Code whose flag ends
    in `a` runs on exactly that capability.
    """
    card, ways = numbers(capability), set()
    for flag in flags:
        kind, _, target = flag.partition("_")
        digits = target.rstrip("af")
        if not digits.isdigit():
            continue
        built = divmod(int(digits), 10)
        if target.endswith("a") and built != card:
            continue
        if built <= card and (built[0] == card[0] or (kind == "compute" and not target.endswith("f"))):
            ways.add("binary" if kind == "sm" else "ptx")
    return min(ways, default=None)
