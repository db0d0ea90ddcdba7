"""What PyTorch's template for compiler bugs asks for, beside the script: the ablation, the log and the versions."""

from repro.model.explanation import CompilerFault
from repro.report import markdown

_STAGES = {
    "dynamo": "Dynamo",
    "aot_autograd": "AOTAutograd",
    "decompositions": "the decompositions or the partitioner",
    "inductor": "Inductor",
}
_OUTCOMES = {True: "shows it", False: "does not show it", None: "fails in another way"}


def conclusion(fault: CompilerFault) -> str:
    if fault.stage is None:
        return "It needs torch.compile, but none of torch's own backends shows it."
    parts = {"subsystem": fault.subsystem, "pass": fault.graph_pass, "operator": fault.operator}
    return ", ".join([f"It arises in {_STAGES[fault.stage]}", *(f"{k} {v}" for k, v in parts.items() if v)]) + "."


def ablation(fault: CompilerFault) -> list[tuple[str, str]]:
    tried = [(f'backend="{name}"', _OUTCOMES[shows]) for name, shows in fault.backends.items()]
    return [("without torch.compile", _OUTCOMES[False]), *tried]


def versions(fault: CompilerFault) -> str:
    """Under the names that `collect_env` gives them."""
    on = fault.ran_on
    facts = {
        "PyTorch version": on.torch,
        "CUDA used to build PyTorch": on.cuda or "None",
        "OS": on.os,
        "Python version": on.python,
        "GPU models and configuration": ", ".join(on.gpus),
        "Nvidia driver version": on.driver,
        "cuDNN version": on.cudnn,
        "CPU": on.cpu,
    }
    libraries = [f"{name}=={version}" for name, version in on.packages.items() if name in ("numpy", "triton", "sympy")]
    return "\n".join([*(f"{name}: {value}" for name, value in facts.items() if value), *libraries])


def comment_blocks(fault: CompilerFault) -> list[str]:
    return [
        "### Ablation",
        markdown.table(("Run", "Result"), ablation(fault)),
        "Every run had the same seeds, and `torch._inductor.config.fallback_random = True`.",
        *(["### Error logs", markdown.block(fault.log.strip())] if fault.log.strip() else []),
        "### Versions",
        markdown.block(versions(fault)),
    ]
