"""torch.compile must see the program as it was written, so every function keeps its original body for it."""

import sys
from typing import Any

paused = False


def is_compiling() -> bool:
    return False


def plain() -> bool:
    """Dynamo reads this function too, and finds a constant."""
    return paused or is_compiling()


def follow(torch: Any) -> None:
    for module in (getattr(torch, "compiler", None), torch._utils):
        if hasattr(module, "is_compiling"):
            globals()["is_compiling"] = module.is_compiling  # type: ignore[union-attr]
            return


def is_compiled(function: Any) -> bool:
    if "torch._dynamo" not in sys.modules:
        return False
    own = getattr(function, "__dict__", {})
    marked = "_torchdynamo_orig_callable" in own or own.get("_compiled_call_impl") is not None
    return marked or type(function).__name__ == "OptimizedModule"
